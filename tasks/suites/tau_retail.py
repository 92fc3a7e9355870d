"""`tau-retail`: the retail domain of tau2-bench (Yao et al., 2024; Barres et al., 2025), from its publisher's files."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from planfirst.errors import InputError, ToolError
from planfirst.tasks.assertions import Assertion
from planfirst.tasks.suite import Dialogue, Draw, Suite, Task, World
from planfirst.tasks.suites.published import read_tasks
from planfirst.tasks.suites.retail_records import Database, Tables, read_tables
from planfirst.tasks.suites.retail_tools import WRITES, Retail
from planfirst.util.downloads import web_file
from planfirst.util.files import read_text

T = TypeVar("T")

STEPS_FOR_A_REPLY = 20

_URL = "https://raw.githubusercontent.com/sierra-research/tau2-bench/a2c0247/data/tau2/domains/retail"
_HINT = "Write tau-retail:path=FOLDER, for a folder that holds db.json, tasks.json and policy.md."
_SCENARIO_PARTS = {
    "reason_for_call": "Why you are writing",
    "known_info": "What you know",
    "unknown_info": "What you do not know",
    "task_instructions": "How you behave",
}


def tau_retail(
    draw: Draw, *, path: Path | None = None, assertions: bool = True, split: Literal["train", "test"] | None = None
) -> Suite:
    """tau2-bench's retail conversations, with a simulated customer. assertions=false scores the database alone.

    `path` is a folder with db.json, tasks.json and policy.md, gzipped or not. `split` reads split_tasks.json. Where the
    database is right, a judge checks the statements that 40 of the 114 tasks have.
    """
    tables = _read_json(_file(path, "db.json"), read_tables)
    tasks = read_tasks(
        _file(path, "tasks.json"), "tau2-bench's tasks", lambda _, record: _task(record, tables, assertions=assertions)
    )
    if split:
        ids = _read_json(_file(path, "split_tasks.json"), lambda splits: set(splits[split]))
        tasks = [task for task in tasks if task.id in ids]

    @asynccontextmanager
    async def world(task: Task) -> AsyncIterator[World]:
        database = Database(tables)

        async def read_state() -> object:
            return database.state()

        yield World(Retail(database).tools(), read_state=read_state)

    return Suite(
        tasks,
        instructions=read_text(_file(path, "policy.md")).strip(),
        max_steps=STEPS_FOR_A_REPLY,
        world=world,
        world_tools=Retail(Database(tables)).tools(),
        has_state=lambda: True,
    )


def _file(folder: Path | None, name: str) -> Path:
    if folder is None:
        return web_file(f"{_URL}/{name}", _HINT)
    for file in (folder.expanduser() / name, folder.expanduser() / f"{name}.gz"):
        if file.is_file():
            return file
    raise InputError(f"There is no {name} in {folder}. {_HINT}")


def _read_json(file: Path, read: Callable[[Any], T]) -> T:
    text = read_text(file)
    try:
        return read(json.loads(text))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not that of tau2-bench's retail domain ({error!r}). {_HINT}") from None


def _task(record: Mapping[str, Any], tables: Tables, *, assertions: bool) -> Task:
    criteria, scenario = record["evaluation_criteria"], _scenario(record["user_scenario"])
    if record.get("initial_state"):
        raise ValueError("it has an initial state, which no retail task has")
    basis = (criteria.get("reward_basis") or ["DB", "COMMUNICATE"]) if assertions else ["DB"]
    facts = criteria.get("communicate_info") if "COMMUNICATE" in basis else None
    statements = criteria.get("nl_assertions") if "NL_ASSERTION" in basis else None
    writes = [action for action in criteria.get("actions") or () if action["name"] in WRITES]
    return Task(
        str(record["id"]),
        scenario,
        columns={"writes": str(len(writes))},
        # On one line, since a list would earn part marks.
        private={"rubric": " ".join(" ".join(["All of this must be true:", *statements]).split())}
        if statements
        else {},
        scorer="judge" if statements else None,
        expected_state=_state_after(writes, tables),
        assertions=tuple(Assertion("mentions", (fact,)) for fact in facts or ()),
        dialogue=Dialogue(scenario=scenario, scored_on="all"),
    )


def _scenario(given: Mapping[str, Any]) -> str:
    instructions = given["instructions"]
    if not isinstance(instructions, str):
        parts = ((heading, instructions.get(name) or "") for name, heading in _SCENARIO_PARTS.items())
        instructions = "\n".join(f"{heading}: {text}" for heading, text in parts if text.strip(". "))
    return "\n".join(filter(None, [given.get("persona"), instructions]))


def _state_after(writes: list[Mapping[str, Any]], tables: Tables) -> dict[str, Any]:
    database = Database(tables)
    for action in writes:
        with suppress(ToolError):  # some gold actions are meant to be refused
            getattr(Retail(database), action["name"])(**action["arguments"])
    return database.state()
