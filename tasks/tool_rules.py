"""`must call` and `must not call`: read a task's rules, and check a trace against them."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from planfirst.arguments import bracketed, literal
from planfirst.tasks.states import holds
from planfirst.tasks.suite import Task
from planfirst.trace import ToolCall, Trace
from planfirst.util.text import straight_quotes

TOOL_RULES = ("must_call", "must_not_call")
CALL_LISTS = (*TOOL_RULES, "may_call")  # all are written alike, but `may_call` alone scores nothing

_NAME = re.compile(r"[\w.-]+")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|(?<!\w)'(?:[^'\\]|\\.)*+'|[][(){},]""")
_KEYWORD = re.compile(r"\s*(\w+)\s*(?:=|: )(.*)", re.S)
_PATTERN = re.compile(r"^\s*\w*\s*(?:[<>≤≥≠~]|[!=]=)|^\s*(?:\w+\s*=\s*)?(?:[\w-]*\*|\.\.\.)\s*$")
_ARGUMENT_KEYS = ("arguments", "args", "input_parameters", "inputParameters", "tool_input")
_FORM = 'Write it like refund(order_id="O1000", amount=20).'

StoredRule = str | dict[str, Any]  # a tool's name, or the fields of a `CallRule`


@dataclass(frozen=True)
class CallRule:
    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)  # those that it does not name may be anything
    values: list[Any] = field(default_factory=list)  # each is the value of some argument

    def __str__(self) -> str:
        parts = [json.dumps(value, ensure_ascii=False) for value in self.values]
        parts += [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in self.arguments.items()]
        return f"{self.tool}({', '.join(parts)})" if parts else self.tool

    def matches(self, call: ToolCall) -> bool:
        if call.tool.casefold() != self.tool.casefold():
            return False
        given = call.arguments
        if given is None:  # the tool refused them, but the attempt may still be forbidden
            written = literal(call.input)
            given = written if isinstance(written, dict) else dict.fromkeys([*self.arguments, ""], written)
        has_named = all(holds(given.get(name), value, in_order=True) for name, value in self.arguments.items())
        has_values = all(any(holds(each, value, in_order=True) for each in given.values()) for value in self.values)
        return has_named and has_values


def rules_of(task: Task, kind: str) -> list[CallRule]:
    return [CallRule(rule) if isinstance(rule, str) else CallRule(**rule) for rule in task.private.get(kind, ())]


def has_tool_rules(task: Task) -> bool:
    return any(rules_of(task, kind) for kind in TOOL_RULES)


def broken_rule(task: Task, trace: Trace) -> str | None:
    """Trying a forbidden call counts, even if it failed. A required one must be made properly."""
    for rule in rules_of(task, "must_call"):
        if not any(rule.matches(call) and call.failure != "bad_call" for call in trace.tool_calls):
            return f"It did not call {rule}."
    for rule in rules_of(task, "must_not_call"):
        if any(map(rule.matches, trace.tool_calls)):
            return f"It called {rule}, which is forbidden."
    return None


def read_rules(cell: Any) -> list[StoredRule]:
    """Raises `ValueError` if the cell cannot be read."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        cell = literal(straight_quotes(cell))
    if isinstance(cell, Mapping):
        return [_stored(rule) for rule in _from_object(cell)]
    if isinstance(cell, str):
        return [_stored(rule) for rule in _from_text(straight_quotes(cell))]
    return [rule for item in cell for rule in read_rules(item if isinstance(item, Mapping) else str(item))]


def _stored(rule: CallRule) -> StoredRule:
    return vars(rule) if rule.arguments or rule.values else rule.tool


def _from_object(call: Mapping[str, Any]) -> list[CallRule]:
    """Either {"name": "refund", "arguments": {...}}, or {"refund": {...}}."""
    if isinstance(name := call.get("name", call.get("tool", call.get("tool_name"))), str):
        arguments: Any = next((call[key] for key in _ARGUMENT_KEYS if call.get(key)), {})
        call = {name: literal(arguments) if isinstance(arguments, str) else arguments}
    if not all(isinstance(arguments, Mapping) for arguments in call.values()):
        raise ValueError(f"a tool rule's arguments cannot be read. {_FORM}")
    return [CallRule(name, dict(arguments)) for name, arguments in call.items()]


def _from_text(text: str) -> Iterator[CallRule]:
    place = 0
    while name := _NAME.search(text, place):
        place = name.end()
        if not text.startswith(("(", "["), place):
            yield CallRule(name[0])
        elif found := bracketed(text, place):
            inside, place = found
            yield _with_arguments(name[0], inside)
        else:
            raise ValueError(f"the bracket after {name[0]} is not closed. {_FORM}")


def _with_arguments(tool: str, text: str) -> CallRule:
    if isinstance(given := literal(text), dict):
        return CallRule(tool, given)
    rule = CallRule(tool)
    for piece in filter(str.strip, _split_at_commas(text)):
        if _PATTERN.search(piece):
            raise ValueError(f"a tool rule can only name exact values, and {piece.strip()!r} is not one. {_FORM}")
        if keyword := _KEYWORD.fullmatch(piece):
            rule.arguments[keyword[1]] = literal(keyword[2].strip())
        else:
            rule.values.append(literal(piece.strip()))
    return rule


def _split_at_commas(text: str) -> Iterator[str]:
    """Not at those inside quotes or brackets."""
    start, depth = 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        elif token[0] == "," and depth == 0:
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]
