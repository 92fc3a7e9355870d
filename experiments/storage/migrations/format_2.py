"""From format 2 to format 3, in which no field is missing. The values here are format 2's, so they never change."""

import re
import sqlite3
from typing import Any

from planfirst.experiments.storage.migrations.format_1 import Document, rewrite

_MANIFEST = {
    "scoring_rules": 1,
    "answers": "short",
    "cache_hit_rate": None,
    "concurrency": 8,
    "has_world": False,
    "holds_conversations": False,
    "variants": {},
    "is_race": False,
    "has_reused": False,
    "playing_rules": 0,
}
_DEFAULTS: Document = {"prompts": {}, "tools": {}, "examples": None, "instructions": None, "max_steps": None}
_SETTINGS: Document = {"service_tier": None, "tool_retries": 0, "vary": []}
_EXAMPLE: Document = {"plan": [], "script": "", "made_up_tools": {}, "learnt": False}
# With these, a run that began before the templates were added sends what it sent then.
_PROMPTS = {
    "functions.thought": "",
    "functions.reminder": "",
    "functions.answer": "{{ answer }}",
    "functions.repair": "",
    "functions.brevity": "",
}
_EMBEDDED = re.compile(r"local(?:$|[/:])")
_BEFORE_OPTION = re.compile(r":(?=[A-Za-z_][\w-]*=)")


def migrate(database: sqlite3.Connection) -> None:
    database.execute(
        "CREATE TABLE texts (id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, head TEXT NOT NULL, text TEXT NOT NULL)"
    )
    database.execute("CREATE INDEX texts_by_head ON texts (head)")
    rewrite(database, "manifest", "manifest", _fill_manifest, "%")
    signs = ('%"writes":true%', '%"detail":"The user had not finished%', '% more characters]"%')
    rewrite(database, "episodes", "trace", _fill_trace, *signs)


def _fill_manifest(manifest: Document) -> None:
    defaults, fingerprint = manifest["defaults"], manifest["fingerprint"]
    _fill(manifest, _MANIFEST | {"reader_version": defaults.pop("reader_version", 1)})
    _fill(defaults, _DEFAULTS | {"shots": None, "examples_are_optional": False, "shapes": {}})
    for text in defaults["tools"].values():
        text["names_fields"] = '{"' in text.get("result", "")
    if defaults["prompts"]:
        _fill(defaults["prompts"], _PROMPTS)
    _fill(fingerprint["setting"], _SETTINGS)
    # The default cap is a part of each reply's key, so a judge would otherwise be paid again.
    if manifest["settings"].get("max_tokens") is None and not any(map(_EMBEDDED.match, manifest["prices"])):
        manifest["settings"]["max_tokens"] = fingerprint["setting"]["max_tokens"] = 4096
    _fill(fingerprint.setdefault("model_api", {}), dict.fromkeys(manifest["prices"], "chat"))
    for example in fingerprint["examples"][""]:
        _fill(example, _EXAMPLE)
    has_stateful_tools = any("(stateful)" in tool for tool in fingerprint["tools"][""])
    manifest["may_write"] = bool(has_stateful_tools or manifest["scored_by_world"] or manifest["unisolated_tools"])
    manifest["read_only"] = [tool.partition("[")[0] for tool in fingerprint["tools"][""] if "(read_only)" in tool]
    manifest["agents"] = {label: _agent(label, manifest) for label in manifest["grid"]["agents"]}


def _agent(label: str, manifest: Document) -> Document:
    """A label was the agent as it was typed, followed by what --vary gave it."""
    spec = manifest["variants"][label]["agent"] if label in manifest["variants"] else label
    name = _BEFORE_OPTION.split(spec)[0]
    is_built_in = manifest["fingerprint"].get("agent_code", {}).get(label, "built-in") == "built-in"
    architecture = name if is_built_in or name == "external" else None
    known = [tool for tool, text in manifest["defaults"]["tools"].items() if text["names_fields"]]
    return {"spec": spec, "architecture": architecture, "knows_fields_of": known}


def _fill_trace(trace: Document) -> None:
    if trace["detail"].startswith("The user had not finished"):
        trace["reason"] = "user_stayed"
    for event in trace["events"]:
        if event.get("writes"):
            _fill(event, {"outcome": _outcome(event)})
        if event["type"] == "tool" and re.search(r"… \[\d+ more characters\]$", event["text"]):
            event["is_cut"] = True


def _outcome(call: Document) -> str:
    if call["failure"] and re.fullmatch(r"Error: .* gave no result within \S+ seconds\.", call["text"]):
        return "unknown"
    if call["failure"] == "bad_call" or call["fault"] in ("no-evidence", "empty", "error", "rate-limit"):
        return "not_made"
    return "failed" if call["failure"] else "done"


def _fill(document: Document, values: dict[str, Any]) -> None:
    for name, value in values.items():
        document.setdefault(name, value)
