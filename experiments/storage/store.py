"""Read and write the rows of a run's file. CONTRIBUTING.md describes them."""

import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from planfirst.errors import InputError, Reason, RunStopped
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.experiments.storage.records import Cell, Record
from planfirst.experiments.storage.scorings import ScoringRecord
from planfirst.experiments.storage.texts import Texts
from planfirst.messages import Message, Reply, Usage, say
from planfirst.models.quirks import ServerQuirks
from planfirst.runtime.settings import keep_secrets_of
from planfirst.tasks.grading import Grade
from planfirst.tasks.suite import Task
from planfirst.tool_use import Observed
from planfirst.trace import ModelCall, Note, Trace
from planfirst.util.text import scrub

_TASK, _MESSAGE, _REPLY = TypeAdapter(Task), TypeAdapter(Message), TypeAdapter(Reply)
_OBSERVED, _GRADE, _TRACE = TypeAdapter(Observed), TypeAdapter(Grade), TypeAdapter(Trace)
_MANIFEST, _QUIRKS, _SCORING = TypeAdapter(RunManifest), TypeAdapter(ServerQuirks), TypeAdapter(ScoringRecord)
_CELL = "task_id, agent, model, fault, repeat"
_MOST_REMEMBERED = 4096
_IS_CELL = f"({_CELL}) = (?, ?, ?, ?, ?)"


class NotStarted(InputError):
    """The file was made, and its process ended before it held anything."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"The run in {folder} has not started. Run `planfirst compare` again.")


@dataclass(frozen=True)
class Spending:
    """What was really sent, as opposed to what episodes are charged."""

    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float | None
    unanswered: int
    possibly_billed: float | None

    @property
    def against_budget(self) -> float:
        return (self.dollars or 0) + (self.possibly_billed or 0)


class Store:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database = database
        self._path = path
        self._texts = Texts(database, self._write)
        self._message_ids: dict[str, int] = {}  # of recent ones, by key
        self._stored_message = lru_cache(maxsize=4096)(self._read_message)
        # It holds every agent's prompts, and each step of a command asks for it.
        self._read_manifest = lru_cache(maxsize=1)(_parse_manifest)
        self._in_transaction = False

    @property
    def folder(self) -> Path:
        return self._path.parent

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The writes inside it are kept together or not at all. One inside another is part of the outer one."""
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            with self._database:
                yield
        except sqlite3.Error as error:
            self._message_ids.clear()  # those ids were rolled back
            self._texts = Texts(self._database, self._write)
            message = f"Cannot write to {self._path} ({error}). All earlier work is safe. Free some disk space."
            raise RunStopped(Reason.DISK, message) from error
        finally:
            self._in_transaction = False

    def has_manifest(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM manifest").fetchone())

    def manifest(self) -> RunManifest:
        if (row := self._database.execute("SELECT manifest FROM manifest").fetchone()) is None:
            raise NotStarted(self._path.parent)
        try:
            manifest = self._read_manifest(row[0])
        except ValueError as error:
            raise sqlite3.DatabaseError("its manifest cannot be read") from error
        for name in ("agents", "tools", "extra_body"):  # earlier releases stored their secrets
            keep_secrets_of(manifest.settings.get(name))
        return manifest

    def set_manifest(self, manifest: RunManifest) -> None:
        document = json.dumps(_MANIFEST.dump_python(manifest))
        with self.transaction():
            self._write("REPLACE INTO manifest (rowid, manifest) VALUES (1, ?)", (document,))
            self._redact_agents()

    def quirks(self, model: str) -> ServerQuirks | None:
        row = self._database.execute("SELECT quirks FROM servers WHERE model = ?", (model,)).fetchone()
        return _QUIRKS.validate_json(row[0]) if row else None

    def all_quirks(self) -> dict[str, ServerQuirks]:
        return {model: learnt for model in self.manifest().prices if (learnt := self.quirks(model))}

    def save_quirks(self, model: str, quirks: ServerQuirks) -> None:
        self._write("REPLACE INTO servers VALUES (?, ?)", (model, _QUIRKS.dump_json(quirks).decode()))

    def tasks(self) -> list[Task]:
        return [
            _TASK.validate_json(row[0]) for row in self._database.execute("SELECT task FROM tasks ORDER BY position")
        ]

    def set_tasks(self, tasks: Iterable[Task]) -> None:
        with self.transaction():
            self._database.execute("DELETE FROM tasks")
            for task in tasks:
                self._write("INSERT INTO tasks VALUES (NULL, ?, ?)", (task.id, _TASK.dump_json(task).decode()))

    def reply(self, key: str) -> Reply | None:
        row = self._database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return _REPLY.validate_json(row[0]) if row else None

    def save_reply(self, key: str, reply: Reply) -> None:
        self._write("REPLACE INTO replies VALUES (?, ?)", (key, _REPLY.dump_json(reply).decode()))

    def pinned(self, key: str) -> Observed | None:
        row = self._database.execute("SELECT observed FROM pins WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        document = from_json(row[0])
        self._texts.unpack_result(document["result"])
        return _OBSERVED.validate_python(document)

    def pin(self, key: str, observed: Observed) -> None:
        document = _OBSERVED.dump_python(observed)
        with self.transaction():
            self._texts.pack_result(document["result"])
            self._write("REPLACE INTO pins VALUES (?, ?)", (key, to_json(document).decode()))

    def unpin(self, key: str) -> None:
        self._write("DELETE FROM pins WHERE key = ?", (key,))

    def begin_attempt(self, model: str, reserved: float | None) -> int:
        """Written before the request leaves, so that even a killed process leaves it counted."""
        with self.transaction():
            sql = "INSERT INTO attempts (model, answered, dollars) VALUES (?, 0, ?)"
            return self._database.execute(sql, (model, reserved)).lastrowid or 0

    def drop_attempt(self, attempt: int) -> None:
        self._write("DELETE FROM attempts WHERE id = ?", (attempt,))

    def settle_attempt(self, attempt: int, usage: Usage, dollars: float | None) -> None:
        sql = "UPDATE attempts SET answered = 1, input_tokens = ?, output_tokens = ?, dollars = ? WHERE id = ?"
        self._write(sql, (usage.input, usage.output, dollars, attempt))

    def spending(self) -> Spending:
        sql = """SELECT count(*), total(input_tokens), total(output_tokens),
                 CASE WHEN count(dollars) = count(*) THEN total(dollars) END FROM attempts WHERE answered = ?"""
        calls, input, output, dollars = self._database.execute(sql, (1,)).fetchone()
        unanswered, _, _, reserved = self._database.execute(sql, (0,)).fetchone()
        return Spending(calls, int(input), int(output), dollars, unanswered, reserved)

    def reused_replies(self) -> int:
        """Those that no attempt of this run paid for."""
        (stored,) = self._database.execute("SELECT count(*) FROM replies").fetchone()
        return max(0, int(stored) - self.spending().calls)

    def models_that_answered(self) -> set[str]:
        return {row[0] for row in self._database.execute("SELECT DISTINCT model FROM attempts WHERE answered")}

    def has_scored_episodes(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM episodes WHERE status != 'model_error' LIMIT 1").fetchone())

    def has_work(self) -> bool:
        """Whether it holds anything that later episodes must stay comparable with."""
        return bool(self.models_that_answered()) or self.has_scored_episodes()

    def statuses(self) -> dict[Cell, str]:
        sql = f"SELECT {_CELL}, status FROM episodes"
        return {Cell(*map(_interned, row[:5])): _interned(row[5]) for row in self._database.execute(sql)}

    def scores(self) -> dict[Cell, float | None]:
        sql = f"SELECT {_CELL}, coalesce(json_extract(grade, '$.label'), json_extract(grade, '$.score')) FROM episodes"
        return {Cell(*map(_interned, row[:5])): row[5] for row in self._database.execute(sql)}

    def oracles(self) -> set[str]:
        """The agents that could ask whether an answer was right."""
        sql = "SELECT agent, json_extract(trace, '$.oracle') FROM episodes GROUP BY agent"
        return {agent for agent, is_oracle in self._database.execute(sql) if is_oracle}

    def save(self, record: Record) -> None:
        with self.transaction():
            self._insert(record)

    def forget(self, cells: Iterable[Cell]) -> None:
        """Their replies stay, so playing them again is free."""
        with self.transaction():
            self._database.executemany(f"DELETE FROM episodes WHERE {_IS_CELL}", cells)

    def grades(self, scoring: int | None = None) -> dict[Cell, Grade]:
        """The grades in force, or those of an earlier scoring."""
        source, values = ("episodes", ()) if scoring is None else ("earlier_grades WHERE scoring = ?", (scoring,))
        rows = self._database.execute(f"SELECT {_CELL}, grade FROM {source}", values)
        return {Cell(*map(_interned, row[:5])): _GRADE.validate_json(row[5]) for row in rows}

    def earlier_scorings(self) -> dict[int, ScoringRecord]:
        rows = self._database.execute("SELECT number, scoring FROM scorings ORDER BY number")
        return {number: _SCORING.validate_json(scoring) for number, scoring in rows}

    def replace_grades(self, grades: Mapping[Cell, Grade], scoring: ScoringRecord) -> None:
        """The grades in force are kept as an earlier scoring."""
        manifest, database = self.manifest(), self._database
        with self.transaction():
            earlier = _SCORING.dump_json(ScoringRecord.of(manifest)).decode()
            number = self._write("INSERT INTO scorings VALUES (NULL, ?)", (earlier,)).lastrowid
            database.execute(f"INSERT INTO earlier_grades SELECT ?, {_CELL}, grade FROM episodes", (number,))
            for cell, grade in grades.items():
                self._write(
                    f"UPDATE episodes SET grade = ? WHERE {_IS_CELL}", (_GRADE.dump_json(grade).decode(), *cell)
                )
            self.set_manifest(scoring.applied_to(manifest))

    def records(self, task_id: str | None = None) -> Iterator[Record]:
        return self._records("") if task_id is None else self._records("WHERE task_id = ?", task_id)

    def record(self, cell: Cell) -> Record:
        return next(self._records(f"WHERE {_IS_CELL}", *cell))

    def _records(self, where: str, *values: object) -> Iterator[Record]:
        sql = f"SELECT {_CELL}, grade, trace FROM episodes {where}"
        for *cell, grade, trace in self._database.execute(sql, values):
            try:
                record = Record(Cell(*map(_interned, cell)), self._read_trace(trace), _GRADE.validate_json(grade))
            except (ValueError, LookupError, TypeError) as error:
                raise sqlite3.DatabaseError(f"the trace of {cell[0]} cannot be read") from error
            yield record

    def _write(self, sql: str, values: Iterable[object]) -> sqlite3.Cursor:
        """All text is stored through here, so that no secret is, wherever it came from."""
        with self.transaction():
            return self._database.execute(sql, [scrub(value) if isinstance(value, str) else value for value in values])

    def _redact_agents(self) -> None:
        """A run may hold a secret in an agent's label. When its manifest loses that, so must its episodes."""
        for (label,) in self._database.execute("SELECT DISTINCT agent FROM episodes").fetchall():
            if scrub(label) != label:
                for table in ("episodes", "earlier_grades"):
                    self._database.execute(f"UPDATE {table} SET agent = ? WHERE agent = ?", (scrub(label), label))

    def _insert(self, record: Record) -> None:
        stored_elsewhere: Any = {"messages": True, "reply": {"forwarded": {"body"}}}
        document = _TRACE.dump_python(record.trace, exclude={"events": {"__all__": stored_elsewhere}})
        events = document["events"]
        results = [whole for event in events if event["type"] == "tool" for whole in self._texts.pack_result(event)]
        results = list(dict.fromkeys(results))
        for event, stored in zip(record.trace.events, events, strict=True):
            if isinstance(event, ModelCall):
                stored["messages"] = [self._save_message(message, results) for message in event.messages]
                if event.tools_json:  # they repeat as messages do
                    stored["tools_json"] = self._save_message(say("system", instructions=event.tools_json), ())
            elif isinstance(event, Note):
                stored["text"] = self._texts.pack(event.text, results)
        row = (*record.cell, record.trace.status, _GRADE.dump_json(record.grade).decode())
        trace = json.dumps(document, separators=(",", ":"))
        self._write("REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, trace))

    def _save_message(self, message: Message, results: Sequence[str]) -> int:
        """Prompts repeat from call to call, so each message is stored once."""
        if known := self._message_ids.get(message.key):
            return known
        if row := self._database.execute("SELECT id FROM messages WHERE key = ?", (message.key,)).fetchone():
            id = int(row[0])
        else:
            document = _MESSAGE.dump_python(message)
            for part in document["parts"]:
                part["text"] = self._texts.pack(part["text"], results)
            id = (
                self._write(
                    "INSERT INTO messages VALUES (NULL, ?, ?)", (message.key, to_json(document).decode())
                ).lastrowid
                or 0
            )
        if len(self._message_ids) >= _MOST_REMEMBERED:
            self._message_ids.clear()
        self._message_ids[message.key] = id
        return id

    def _read_trace(self, stored: str) -> Trace:
        document, messages = json.loads(stored), dict[int, Message]()
        for event in document["events"]:
            if event["type"] == "model":
                messages |= {id: self._message(id) for id in event["messages"] if id not in messages}
                event["messages"] = [messages[id] for id in event["messages"]]
                if event.get("tools_json"):
                    event["tools_json"] = self._message(event["tools_json"]).text
            elif event["type"] == "tool":
                self._texts.unpack_result(event)
            else:
                event["text"] = self._texts.unpack(event["text"])
        return _TRACE.validate_python(document)

    def _message(self, id: int) -> Message:
        key, stored = self._stored_message(id)
        if isinstance(stored, Message):
            return stored
        parts = [part | {"text": self._texts.unpack(part["text"])} for part in stored["parts"]]
        return _MESSAGE.validate_python(stored | {"parts": parts}).with_key(key)

    def _read_message(self, id: int) -> tuple[str, Message | dict[str, Any]]:
        """One that holds a long result stays packed, since thousands are kept in memory."""
        key, stored = self._database.execute("SELECT key, message FROM messages WHERE id = ?", (id,)).fetchone()
        document = from_json(stored)
        if all(isinstance(part["text"], str) for part in document["parts"]):
            return key, _MESSAGE.validate_python(document).with_key(key)
        return key, document


def _interned(value: Any) -> Any:
    """A large run repeats each name many thousands of times."""
    return sys.intern(value) if isinstance(value, str) else value


def _parse_manifest(document: str) -> RunManifest:
    return _MANIFEST.validate_python(json.loads(document))
