"""From format 1 to format 2. The names and phrases here are format 1's, so they never change."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from planfirst.models.apis.completion import read_native_call
from planfirst.trace import make_note

Document = dict[str, Any]

_ASPECTS = {
    "--tasks": "suite",
    "--corpus": "corpus",
    "--instructions": "instructions",
    "--examples": "examples",
    "--tools": "tools",
    "the code or options of --tools": "tool_code",
    "the code of --tasks": "task_code",
    "--scorer (which `planfirst rescore` can change)": "scorer",
}
_ASPECTS_BY_PREFIX = {
    "the prompt ": "prompt",
    "the prompts of ": "agent_prompts",
    "the --base-url or file of ": "model_location",
    "the code of ": "agent_code",
}
_TOOL_LINE = re.compile(r"(([^\[]+)\[(?:\{.*?\}|[^\]]*)\]): (.*) \((?:read_only|stateful|unknown)\) \S*", re.S)
_SUITES_WITH_INSTRUCTIONS = ("fever", "gsm8k", "physics", "sotu", "sports", "strategyqa", "webshop")
_MAY_DECLINE = 'If the question cannot be answered, answer "unknown".'
_HAS_NATIVE_CALLS = '%"function_calls":"[%'


def migrate(database: sqlite3.Connection) -> None:
    facts = {name: json.loads(value) for name, value in database.execute("SELECT name, value FROM facts")}
    database.execute("DROP TABLE facts")
    database.execute("CREATE TABLE manifest (manifest TEXT NOT NULL)")
    database.execute("CREATE TABLE servers (model TEXT PRIMARY KEY, quirks TEXT NOT NULL)")
    database.execute("CREATE TABLE scorings (number INTEGER PRIMARY KEY, scoring TEXT NOT NULL)")
    database.execute(
        """CREATE TABLE earlier_grades (
        scoring INTEGER, task_id TEXT, agent TEXT, model TEXT, fault TEXT, repeat INTEGER, grade TEXT NOT NULL
        )"""
    )
    if "grid" in facts:
        database.execute("INSERT INTO manifest VALUES (?)", (json.dumps(_manifest(facts)),))
    for name, learnt in facts.items():
        if name.startswith("server "):
            model = name.removeprefix("server ")
            quirks = _quirks(model, learnt, facts["settings"]["max_tokens"])
            database.execute("INSERT INTO servers VALUES (?, ?)", (model, json.dumps(quirks)))
    rewrite(database, "messages", "message", _type_native_calls, _HAS_NATIVE_CALLS)
    rewrite(database, "replies", "reply", _type_native_calls, _HAS_NATIVE_CALLS)
    rewrite(database, "episodes", "trace", _update_events, _HAS_NATIVE_CALLS, '%"standing":{%', '%"type":"note"%')


def _manifest(facts: Document) -> Document:
    settings, grid = facts["settings"], facts["grid"]
    fingerprint = _fingerprint(facts["fixed"], grid["agent"])
    pair = settings.get("until_decided")
    kept = ("started", "versions", "settings", "tasks_hash", "tools", "unisolated_tools", "prices", "shown_price")
    return {
        **{name: facts[name] for name in (*kept, "model_judged", "scored_by_world")},
        "fingerprint": fingerprint,
        "defaults": _defaults(fingerprint, settings),
        "grid": {"agents": grid["agent"], "models": grid["model"], "faults": grid["fault"], "repeats": grid["repeats"]},
        "seed": settings["seed"],
        "temperature": settings["temperature"],
        "stopping_rule": {"agents": pair, "model": settings["model"][0]} if pair else None,
        "tasks_spec": None if settings["tasks"] == "<given in Python>" else settings["tasks"],
        "is_demonstration": settings["tasks"] == "atlas" and settings["limit"] is None,
        "token_counters": facts["token_counter"],
        "requirements": {name: settings.get(name) for name in ("margin", "max_latency", "max_cost")},
        "slice_by": settings.get("by"),
    }


def _fingerprint(fixed: Document, agents: list[str]) -> Document:
    fingerprint: Document = defaultdict(dict, agent_code=dict.fromkeys(agents, "built-in"))
    fingerprint["setting"]["answers"], fingerprint["judge"][""] = "short", None
    for name, value in fixed.items():
        prefix = next((prefix for prefix in _ASPECTS_BY_PREFIX if name.startswith(prefix)), None)
        if name in _ASPECTS:
            fingerprint[_ASPECTS[name]][""] = value
        elif prefix:
            fingerprint[_ASPECTS_BY_PREFIX[prefix]][name.removeprefix(prefix)] = value
        else:
            fingerprint["setting"][name.removeprefix("--").replace("-", "_")] = value
    return dict(fingerprint)


def _defaults(fingerprint: Document, settings: Document) -> Document:
    """Format 1 stored what the models were shown. Whatever of that the user did not supply was a default."""
    tools = (_TOOL_LINE.fullmatch(line) for line in fingerprint["tools"][""])
    suite, instructions = fingerprint["suite"][""], fingerprint["instructions"][""]
    if settings.get("instructions"):  # the user's rules came after the suite's one line, if it had one
        first_line = instructions.partition("\n")[0]
        is_ours = suite[0] in _SUITES_WITH_INSTRUCTIONS or first_line == _MAY_DECLINE
        instructions = first_line if is_ours else ""
    return {
        "prompts": fingerprint.get("prompt", {}),
        "tools": {tool[2]: {"usage": tool[1], "description": tool[3]} for tool in tools if tool},
        "examples": None if settings.get("examples") else fingerprint["examples"][""],
        "instructions": instructions,
    }


def _quirks(model: str, learnt: Document, max_tokens: int | None) -> Document:
    default_cap = 512 if model.partition("/")[0] == "local" else 4096
    asked_cap = default_cap if max_tokens is None else max_tokens or None
    return {"asked_cap": asked_cap, **{name: learnt[name] for name in ("cap", "cap_field", "left_out", "accepted")}}


def rewrite(
    database: sqlite3.Connection, table: str, column: str, update: Callable[[Document], None], *patterns: str
) -> None:
    """Update the JSON of the rows that match a pattern. The others are valid in both formats."""
    condition = " OR ".join(f"{column} LIKE ?" for _ in patterns)
    for (row,) in database.execute(f"SELECT rowid FROM {table} WHERE {condition}", patterns).fetchall():
        document = json.loads(database.execute(f"SELECT {column} FROM {table} WHERE rowid = ?", (row,)).fetchone()[0])
        update(document)
        text = json.dumps(document, separators=(",", ":"))
        database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (text, row))


def _type_native_calls(message_or_reply: Document) -> None:
    written = json.loads(message_or_reply.pop("function_calls", "") or "[]")
    message_or_reply["native_calls"] = [asdict(read_native_call(call)) for call in written]


def _update_events(trace: Document) -> None:
    for event in trace["events"]:
        if event["type"] == "model":
            _type_native_calls(event["reply"])
        elif event["type"] == "tool":
            event["environment_state"] = event.pop("standing", None)
        else:
            event.update(asdict(make_note(event["id"], event["kind"], event["text"])))
