"""TriviaQA (Joshi et al., 2017), in the hub's layout."""

from pathlib import Path
from typing import Any

from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.tasks.suites.published import on_hub, read_tasks


def triviaqa(draw: Draw, *, path: Path | None = None) -> Suite:
    """Trivia questions with aliases (validation set), answered from live Wikipedia."""
    path = path or on_hub("triviaqa", "mandarjoshi/trivia_qa", "rc.nocontext/validation-00000-of-00001.parquet")
    return Suite(
        read_tasks(path, "TriviaQA", _task), "em", built_in_examples("multihop"), shots=4, tools=("wikipedia",)
    )


def _task(number: int, record: Any) -> Task:
    """A question's id repeats in the hub's files, so rows are numbered."""
    return Task(str(number), record["question"], (record["answer"]["value"], *record["answer"]["aliases"]))
