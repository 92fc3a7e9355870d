"""Read files of any known format, and say what was read and what was left out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from planfirst.errors import InputError
from planfirst.traces.files import Broken, read_documents
from planfirst.traces.formats import langfuse, langsmith, logs, mlflow, otel
from planfirst.traces.messages import Pool
from planfirst.traces.record import Span
from planfirst.util.text import plural

UNKNOWN = "unknown format"

# What a record of the wrong shape raises, wherever in it the fault lies.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
_LISTS = ("data", "spans", "runs", "traces", "result")  # where APIs and exports keep their records
_DEEPEST = 4


class Format(Protocol):
    NAME: str

    def knows(self, document: dict[str, Any], /) -> bool: ...
    def read(self, document: dict[str, Any], pool: Pool, /) -> Iterator[Span]: ...


FORMATS: tuple[Format, ...] = (mlflow, langsmith, otel, langfuse, logs)


@dataclass
class Skipped:
    unit: str  # such as "record"
    reason: str
    first: str  # where, if that is known
    count: int = 0

    def __str__(self) -> str:
        where = f", such as {self.first}" if self.count > 1 else f": {self.first}"
        return f"{plural(self.count, self.unit)} ({self.reason}{where if self.first else ''})"


@dataclass
class Reading:
    """All that has been read so far."""

    pool: Pool = field(default_factory=Pool)
    spans: list[Span] = field(default_factory=list)
    files: Counter[str] = field(default_factory=Counter)  # by format
    skipped: dict[tuple[str, str], Skipped] = field(default_factory=dict)

    def skip(self, unit: str, reason: str, where: str = "", count: int = 1) -> None:
        if count:
            self.skipped.setdefault((unit, reason), Skipped(unit, reason, where)).count += count

    def read_file(self, path: Path) -> None:
        formats: set[str] = set()
        problems: dict[str, Skipped] = {}
        try:
            for line, document in read_documents(path):
                for problem in self.read_document(document, formats):
                    problems.setdefault(problem, Skipped("record", problem, f"{path}, line {line}")).count += 1
        except InputError as error:
            self.skip("file", str(error).rstrip("."))
            return
        self.files.update(formats)
        if not formats:
            self.skip("file", UNKNOWN if UNKNOWN in problems else next(iter(problems), "empty"), str(path))
            return
        for each in problems.values():
            self.skip(each.unit, each.reason, each.first, each.count)

    def read_document(self, document: Any, formats: set[str], depth: int = 0) -> list[str]:
        """Adds to `formats` those that it held. Gives a reason for each record that was left out."""
        if isinstance(document, Broken):
            return [document.reason]
        if isinstance(document, list) and _is_a_chat(document):
            document = {"messages": document}
        if isinstance(document, dict):
            if format := next((format for format in FORMATS if format.knows(document)), None):
                formats.add(format.NAME)
                try:
                    self.spans += list(format.read(document, self.pool))
                except _MALFORMED:
                    return [f"not well-formed for {format.NAME}"]
                return []
            document = next((document[name] for name in _LISTS if isinstance(document.get(name), list | dict)), None)
            document = [document] if isinstance(document, dict) else document
        if not isinstance(document, list) or depth > _DEEPEST:
            return [UNKNOWN]
        return [problem for record in document for problem in self.read_document(record, formats, depth + 1)]


def _is_a_chat(records: list[Any]) -> bool:
    return bool(records) and isinstance(records[0], dict) and "role" in records[0]
