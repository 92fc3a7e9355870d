"""The first call at which two episodes of one task part ways."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from planfirst.arguments import names_prose
from planfirst.trace import ToolCall, Trace

Kind = Literal["other tool", "other arguments", "other result", "skipped", "extra", "other order", "other ending"]


@dataclass(frozen=True)
class Parting:
    kind: Kind
    base: ToolCall | None  # the call that each made there
    new: ToolCall | None
    shared: int  # how many calls they had in common before it

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of those that differ."""
        if self.kind != "other arguments" or not (self.base and self.new):
            return ()
        old, now = _arguments(self.base), _arguments(self.new)
        return tuple(name for name in old | now if old.get(name) != now.get(name))

    @property
    def group(self) -> tuple[object, ...]:
        """Partings that agree in this are likely to have one cause."""
        return self.kind, self.base and self.base.tool, self.new and self.new.tool, self.arguments


def find_parting(base: Trace, new: Trace) -> Parting:
    """Calls are matched in any order, since those that are made together may end in any."""
    unmatched, only_new, shared = _tool_calls(base), [], 0
    for call in _tool_calls(new):
        twin = next((other for other in unmatched if _identity(other) == _identity(call)), None)
        if twin is None:
            only_new.append(call)
            continue
        unmatched.remove(twin)
        if not only_new and not _end_alike(twin, call):
            return Parting("other result", twin, call, shared)
        shared += not only_new
    if only_new and unmatched:
        first = only_new[0]
        if namesake := next((call for call in unmatched if call.tool == first.tool), None):
            return Parting("other arguments", namesake, first, shared)
        return Parting("other tool", unmatched[0], first, shared)
    if unmatched:
        return Parting("skipped", unmatched[0], None, shared)
    if only_new:
        return Parting("extra", None, only_new[0], shared)
    for old, now in zip(_writes(base), _writes(new), strict=False):
        if _identity(old) != _identity(now):
            return Parting("other order", old, now, shared)
    return Parting("other ending", None, None, shared)


def find_latest_parting(bases: Iterable[Trace], new: Trace) -> Parting:
    """A task may have been done rightly in several ways, and the nearest shows best what went wrong."""
    partings: Sequence[Parting] = [find_parting(base, new) for base in bases]
    return max(partings, key=lambda parting: (parting.shared, parting.kind == "other ending"))


def _tool_calls(trace: Trace) -> list[ToolCall]:
    return [call for call in trace.tool_calls if call.outside and not call.is_retry]


def _writes(trace: Trace) -> list[ToolCall]:
    return [call for call in _tool_calls(trace) if call.writes]


def _arguments(call: ToolCall) -> dict[str, Any]:
    """A model words a reason or a note anew each time, which matters only if the tool refuses it."""
    if call.arguments is None:
        return {"input": call.input}
    return {name: value for name, value in call.arguments.items() if not (call.ok and names_prose(name))}


def _identity(call: ToolCall) -> tuple[str, str]:
    return call.tool, json.dumps(_arguments(call), sort_keys=True)


def _end_alike(old: ToolCall, now: ToolCall) -> bool:
    """A write's result often holds a new id or the time."""
    return old.ok == now.ok and (old.writes or old.text == now.text)
