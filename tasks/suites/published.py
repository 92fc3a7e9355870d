"""What the loaders of published question sets share."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from planfirst.errors import InputError
from planfirst.tasks.suite import Task
from planfirst.tools.corpus import Page, Source
from planfirst.util.downloads import hub_file, web_file
from planfirst.util.extras import require_extra
from planfirst.util.files import read_bytes
from planfirst.util.records import placed_records, read_records
from planfirst.util.text import digest

T = TypeVar("T")

_MISREAD = (LookupError, TypeError, AttributeError, ValueError)
_MOST_NAMED = 10


def on_hub(suite: str, repository: str, name: str) -> Path:
    if name.endswith(".parquet"):
        require_extra("parquet", f"--tasks {suite}")
    return hub_file(repository, name, kind="dataset", hint=f"Get the file yourself, and write {suite}:path=FILE.")


def on_web(suite: str, url: str) -> Path:
    return web_file(url, hint=f"Get the file yourself, and write {suite}:path=FILE.")


@contextmanager
def reading(path: Path, what: str) -> Iterator[list[Any]]:
    """A file's records. One that lacks what the loader asks of it means the wrong file."""
    records = read_records(path.expanduser())
    try:
        yield records
    except InputError:
        raise
    except _MISREAD as error:
        raise _wrong_file(path, what, error) from error


def read_each(path: Path, what: str, read: Callable[[int, Any], T]) -> list[T]:
    """`read` takes each record with its number. A few that it cannot read are named and left out."""
    results: list[T] = []
    bad: dict[str, Exception] = {}
    for number, (place, record) in enumerate(placed_records(read_bytes(path.expanduser()), path), 1):
        try:
            results.append(read(number, record))
        except _MISREAD as error:
            bad[place] = error
    if len(bad) > len(results):
        first = next(iter(bad.values()))
        raise first if isinstance(first, InputError) else _wrong_file(path, what, first)
    if bad:
        shown = [f"{place} ({_cause(error)})" for place, error in list(bad.items())[:_MOST_NAMED]]
        more = f" and {len(bad) - _MOST_NAMED:,} more" if len(bad) > _MOST_NAMED else ""
        warnings.warn(f"Left out of {path}, since they cannot be read: {', '.join(shown)}{more}.", stacklevel=1)
    return results


def read_tasks(path: Path, what: str, read: Callable[[int, Any], Task | None]) -> list[Task]:
    """`read` gives None for a record that is meant to be left out."""

    def read_checked(number: int, record: Any) -> Task | None:
        task = read(number, record)
        return task and checked(task)

    return [task for task in read_each(path, what, read_checked) if task]


def checked(task: Task) -> Task:
    if not (isinstance(task.question, str) and task.question.strip()):
        raise ValueError("its question is empty")
    if not all(isinstance(answer, str) for answer in task.answers) or (task.answers and not any(task.answers)):
        raise ValueError("its answer is empty, or is not text")
    return task


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it has no {error}"
    return str(error) if isinstance(error, ValueError) else "a field is empty, or of another form"


def _wrong_file(path: Path, what: str, error: Exception) -> InputError:
    return InputError(
        f"{path} is not laid out like {what} ({_cause(error)}). For questions of your own, write --tasks {path}."
    )


def pooled(pages: Iterable[Page]) -> Source:
    """One corpus from the paragraphs of many questions. Different paragraphs under one title are joined."""
    by_title: dict[str, dict[tuple[str, ...], None]] = {}
    for page in pages:
        by_title.setdefault(page.title, {})[page.sentences] = None
    joined = [Page(title, tuple(s for part in parts for s in part)) for title, parts in by_title.items()]
    return Source(digest([(page.title, page.sentences) for page in joined]), lambda: joined)
