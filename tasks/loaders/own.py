"""A user's own questions: a file, a DataFrame or a list."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.scorers.catalogue import names_scorer
from planfirst.tasks.loaders.choices import FirstChoice, find_naming, with_choices
from planfirst.tasks.loaders.columns import Columns, plain_name
from planfirst.tasks.loaders.formats import file_records
from planfirst.tasks.loaders.rows import Row, columns_read, read_rows
from planfirst.tasks.loaders.unused import (
    warn_of_another_gold,
    warn_of_unchecked_columns,
    warn_of_unread_conversations,
    warn_of_unused_columns,
)
from planfirst.tasks.suite import Suite, Task
from planfirst.util.records import LocatedRecord
from planfirst.util.text import fold

MAY_DECLINE = 'If the question cannot be answered, the final answer must say so, as "unknown" does.'

_WITHHELD = ("?",)  # the answers of a test split


def own_file(
    path: Path,
    *,
    question: str | None = None,
    answer: str | None = None,
    id: str | None = None,
    choices: str | None = None,
    history: str | None = None,
    turns: str | None = None,
    user: str | None = None,
    context: str | None = None,
    must_call: str | None = None,
    may_call: str | None = None,
    first_choice: FirstChoice | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Suite:
    """Your own CSV, TSV, JSON, JSON Lines, YAML, Parquet or xlsx file. Options name its columns.

    A nested field has a dotted name, such as `inputs.text`. An option with no value says that there is no such column.

    - `context=A+B`: columns to show the agents above the question.
    - `first_choice`: the number of the first option, if answers are numbers. Give `none` if they are the options' text.
    - `sheet`, `encoding`: a workbook's sheet, or a text file's encoding.

    Of promptfoo's assertions, these apply, with or without `not-`: `equals`, `starts-with`, `regex`, `contains`,
    `icontains`, their `-any` and `-all` forms, `is-json` and `contains-json`. `llm-rubric`, `g-eval`,
    `model-graded-closedqa` and `factuality` become a rubric. Any other, a `threshold` or a `transform` is refused.
    """
    chosen = {
        "question": question,
        "answer": answer,
        "id": id,
        "choices": choices,
        "history": history,
        "turns": turns,
        "user": user,
        "context": context,
        "must_call": must_call,
        "may_call": may_call,
    }
    columns = Columns(str(path), {role: name for role, name in chosen.items() if name is not None})
    return _suite(file_records(path, columns.header_score, sheet, encoding), columns, first_choice)


def own_values(values: Any) -> Suite:
    """A DataFrame, or a list of questions, of (question, answer) pairs or of dictionaries."""
    if hasattr(values, "notna") and hasattr(values, "columns"):
        values = values.astype(object).where(values.notna(), None).to_dict("records")
    if isinstance(values, Mapping) or not isinstance(values, Iterable):
        raise InputError(f"tasks cannot be a {type(values).__name__}. Give a path, a DataFrame or a list.")
    records = ((f"item {number}", value) for number, value in enumerate(values, 1))
    return _suite(records, Columns("tasks", {}))


def _suite(records: Iterable[LocatedRecord], columns: Columns, first_choice: FirstChoice | None = None) -> Suite:
    rows = list(read_rows(records, columns))
    _check_named_columns(rows, columns)
    _check_ids(rows, columns)
    tasks, scorer = _with_choices(rows, columns, first_choice), "auto"
    if all(task.answers == _WITHHELD for task in tasks):
        tasks = [replace(task, answers=()) for task in tasks]
    tasks = _with_scorers(tasks, columns.source)
    if rows and all(row.choices for row in rows):
        scorer = "choice"
    else:
        tasks = [
            replace(t, scorer=t.scorer or "choice") if row.choices and t.answers else t
            for row, t in zip(rows, tasks, strict=True)
        ]
    _check_answers(rows, tasks, columns)
    warn_of_unused_columns(rows, columns)
    warn_of_unread_conversations(rows, columns)
    warn_of_another_gold(rows, columns)
    warn_of_unchecked_columns(rows, columns)
    instructions = MAY_DECLINE if any(task.is_unanswerable for task in tasks) else ""
    return Suite(tasks, scorer, instructions=instructions, columns_read=columns_read(rows))


def _with_choices(rows: list[Row], columns: Columns, first_choice: FirstChoice | None) -> list[Task]:
    try:
        naming = find_naming([(row.task, row.choices) for row in rows if row.choices], first_choice)
    except ValueError as error:
        hint = f"Write {columns.naming('first_choice', '0')}, or =1; or =none if they are the choices' own text."
        raise InputError(f"{columns.source}: {error}. {hint}") from None
    tasks = []
    for row in rows:
        try:
            if row.choices and row.task.dialogue:
                raise ValueError("a conversation cannot have choices. Write them in the user's message.")
            tasks.append(with_choices(row.task, row.choices, naming) if row.choices else row.task)
        except ValueError as error:
            raise InputError(f"{columns.source}, {row.place}: {error}") from None
    return tasks


def _with_scorers(tasks: list[Task], source: str) -> list[Task]:
    """The `scorer` column stays among the others, so that results can be sliced by it."""
    specs = [next((cell for name, cell in task.columns.items() if fold(name) == "scorer"), "") for task in tasks]
    if any(specs) and not any(map(names_scorer, specs)):  # it may hold the names of people
        warnings.warn(f"The scorer column of {source} names no scorer of planfirst's, so it is not used.", stacklevel=1)
        return tasks
    return [replace(task, scorer=spec) if spec else task for task, spec in zip(tasks, specs, strict=True)]


def _check_named_columns(rows: list[Row], columns: Columns) -> None:
    """Only some tasks need have these, but one must."""
    names = {name: None for row in rows for name in (*row.used, *row.unused)}
    filled = set(map(plain_name, names))
    for role in ("choices", "history", "turns", "user", "context"):
        for name in columns.chosen.get(role, "").split("+"):
            if name and rows and plain_name(name) not in filled:
                raise unknown(f"column in {columns.source}:", name, names)


def _check_ids(rows: list[Row], columns: Columns) -> None:
    blank = [row for row in rows if row.has_blank_id]
    if blank and any("id" in row.used.values() for row in rows):
        raise InputError(f"{columns.source}, {blank[0].place}: the id is empty. Give every task one, or none.")


def _check_answers(rows: list[Row], tasks: list[Task], columns: Columns) -> None:
    has_answers = any(task.answers or task.assertions for task in tasks)
    for row, task in zip(rows, tasks, strict=True):
        # A blank in a column of answers may be a slip, a footer or an unanswerable question: never guess.
        if has_answers and not task.is_scored:
            raise InputError(
                f"{columns.source}, {row.place} has no answer, and others do: {task.question[:60]!r}. "
                "Give it one, remove it, or mark it in an `unanswerable` column."
            )
    if tasks and tasks[0].columns and not any(task.is_scored for task in tasks):
        warnings.warn(
            f"{columns.source} has no answers, so only cost and latency are compared. If one of "
            f"{', '.join(tasks[0].columns)} holds them, write {columns.naming('answer')}.",
            stacklevel=1,
        )
