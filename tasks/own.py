"""A user's own questions."""

from pathlib import Path

from planfirst.errors import InputError
from planfirst.tasks.records import read_records
from planfirst.tasks.suite import Suite, Task


def own_tasks(path: Path) -> Suite:
    tasks = []
    for number, record in enumerate(read_records(path), 1):
        if not isinstance(record, dict) or not record.get("question"):
            raise InputError(f"{path}, row {number} has no question. Each row needs id, question and answer.")
        answers = (str(record["answer"]),) if "answer" in record else ()
        tasks.append(Task(str(record.get("id", number)), str(record["question"]), answers))
    return Suite(tasks)
