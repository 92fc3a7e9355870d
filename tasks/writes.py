"""What an episode's writes did: which of them the task did not call for, and what they left undone."""

import asyncio
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from planfirst.errors import Reason, RunStopped
from planfirst.faults.kinds import KINDS
from planfirst.tasks.states import StateReader, holds
from planfirst.tasks.suite import Task
from planfirst.tasks.tool_rules import CALL_LISTS, rules_of
from planfirst.tool_use import Observed, Use
from planfirst.tool_wrappers import Next
from planfirst.toolspec import Tool, name_only_reads
from planfirst.trace import Move, StateChange, ToolCall, Trace

Path = tuple[str, ...]

_MOST_PATHS = 50  # that are kept of one write
_CHECKSUM = re.compile("[0-9a-f]{32,}")  # it tells that something differs, and not what did it
_SAYS_IT_FAILED = re.compile(  # as some tools do in place of raising an error
    r"""(?i)\W{0,4}(?:(?:error|failed)\b(?!["']?:\s?(?:null|none|false|0|""|\[\]))|sorry|invalid|cannot|can't|unable"""
    r"""|could ?n.t|no such|there is no|not (?:found|allowed|eligible)|(?:ok|success)["']?:\s?false)\b"""
)


@dataclass
class WatchState:
    """A wrapper of tool calls, which reads the state before and after each write."""

    read_state: StateReader
    expected: Any
    world_tools: Sequence[Tool]
    start: Any = None  # the state before the first write
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        if not use.tool.may_write:
            return await call_next(use)
        async with self._turn:  # or one write would be blamed for another's change
            before = await self.read_state()
            if self.start is None:
                self.start = before
            observed = await call_next(use)
            after = await self.read_state()
        moves = (Move(path, _at(before, path), _at(after, path)) for path, _ in _leaves(self.expected))
        is_in_view = use.tool.read_state or any(tool.name == use.tool.name for tool in self.world_tools)
        changed = before != after
        named = tuple(move for move in moves if move.before != move.after)
        paths = tuple(islice(_differences(before, after), _MOST_PATHS))
        has_succeeded = not (observed.failure or says_it_failed(observed.result.text))
        if has_succeeded and not changed and use.tool.check and use.tool.read_state and not holds(after, self.expected):
            warnings.warn(
                f"{use.tool.name} succeeded, and the state did not change. If it should have, make state= and reset= "
                "reach the server's own data: they run in planfirst's process, and not in the server's.",
                stacklevel=1,
            )
        return replace(observed, change=StateChange(named, paths, changed if changed or is_in_view else None))


def refuse_unclear_removal(task: Task, trace: Trace, start: Any) -> None:
    """A write has removed a key, and left just what is expected. Nothing says if that is the task, or harm.

    To go on would pass an agent that did nothing, and fail one that did as the task's writer may have meant.
    """
    rules = [rule for kind in CALL_LISTS for rule in rules_of(task, kind)]
    for call in writes_in(trace):
        if not call.change or call.change.moves or any(rule.matches(call) for rule in rules):
            continue
        for *place, key in filter(None, call.change.paths):
            if _at(start, (*place, key)) is None:  # the agent added it too
                continue
            left, expected = _at(trace.end_state, tuple(place)), _at(task.expected_state, tuple(place))
            are_mappings = isinstance(left, Mapping) and isinstance(expected, Mapping)
            if are_mappings and key not in left and left.keys() == expected.keys() and holds(left, expected):
                raise RunStopped(
                    Reason.USER_CODE,
                    f"{call.tool} removed {'.'.join([*place, key])}, which the expected state of task {task.id} leaves "
                    f'out, so it cannot be scored. If that should be removed, write "{key}": null. If not, give its '
                    "value. Then start a new run, with --reuse.",
                )


def writes_in(trace: Trace) -> list[ToolCall]:
    """Those of its last try. Earlier ones were undone."""
    since = max((note.id for note in trace.notes("restart")), default=-1)
    return [call for call in trace.tool_calls if call.writes and call.id > since]


def took_effect(call: ToolCall) -> bool:
    """By the state where that tells, and else by how the call ended. A reply that was lost undoes nothing."""
    if call.change and call.change.changed_anything:
        return True
    if call.fault and not KINDS[call.fault].alters_result and not call.is_own:  # the fault took the call's place
        return False
    return call.outcome in ("done", "unknown") and not (call.ok and says_it_failed(call.text))


def says_it_failed(result: str) -> bool:
    return bool(_SAYS_IT_FAILED.match(result))


def has_unseen_writes(trace: Trace) -> bool:
    """An external agent's own tools may have done anything."""
    return any(call.is_own and not (call.writes or name_only_reads(call.tool)) for call in trace.tool_calls)


def says_what_should_change(task: Task, trace: Trace, writers: Collection[str] = ()) -> bool:
    """`writers` names the run's tools that write. Those that the trace shows need not be given."""
    names = {name.casefold() for name in (*writers, *(call.tool for call in writes_in(trace)))}
    return task.expected_state is not None or any(rule.tool.casefold() in names for rule in rules_of(task, "must_call"))


def wrong_writes(task: Task, trace: Trace, *, calls_for_no_other: bool) -> list[ToolCall] | None:
    """None if it wrote, and nothing tells whether it should have."""
    spoilers = set(_spoilers(task, trace))
    towards = [call for call in writes_in(trace) if call.change and call.change.moves and call.id not in spoilers]
    wrong, is_known = [], not has_unseen_writes(trace)
    for call in filter(took_effect, writes_in(trace)):
        if call.id in spoilers or any(rule.matches(call) for rule in rules_of(task, "must_not_call")):
            wrong.append(call)
        elif is_allowed(task, call, towards):
            continue
        elif not calls_for_no_other or (task.expected_state is not None and call.change is None):
            is_known = False
        elif _does_something_else(call, towards, trace.end_state):
            wrong.append(call)
    return wrong if wrong or is_known else None


def _does_something_else(call: ToolCall, towards: Sequence[ToolCall], end_state: Any) -> bool:
    """It changed nothing that is named. To change nothing at all is no fault, and nor is to write only a log."""
    change = call.change
    if change is None or change.changed_anything is None:
        return True
    shared = {path for other in towards if other.change for path in other.change.paths}
    only_logs = all(path in shared and isinstance(_at(end_state, path), list | str) for path in change.paths)
    return not (change.moves or only_logs)


def is_allowed(task: Task, call: ToolCall, towards: Sequence[ToolCall] = ()) -> bool:
    """A `must call` that a write `towards` the expected state has met asks for no further one.

    Every action in an environment counts as a write, even one that only looks.
    """
    rules = [rule for rule in rules_of(task, "must_call") if not any(map(rule.matches, towards))]
    return bool(call.environment_state) or any(rule.matches(call) for rule in [*rules, *rules_of(task, "may_call")])


def left_undone(task: Task, trace: Trace) -> list[Any]:
    """The expected values and items that the end state lacks, each with the keys that lead to it."""
    missing = []
    for path, expected in _leaves(task.expected_state) if task.expected_state is not None else ():
        value = _at(trace.end_state, path)
        if isinstance(expected, list):
            missing += [(*path, item) for item in _unmatched(expected, _items(value), are_expected=True)]
        elif not holds(value, expected) and expected != {}:
            missing.append((*path, expected))
    return missing


def _spoilers(task: Task, trace: Trace) -> Iterator[int]:
    """The ids of the writes that left something named at a value that is neither its first nor the expected one."""
    writes = writes_in(trace)
    was_cut_short = not all(map(took_effect, writes))
    for path, expected in _leaves(task.expected_state) if task.expected_state is not None else ():
        moves = [(call.id, move) for call in writes if call.change for move in call.change.moves if move.path == path]
        if not moves:
            continue
        first, last = moves[0][1].before, moves[-1][1].after
        if last == first or holds(last, expected):
            continue
        if isinstance(expected, list) and isinstance(last, list):
            yield from _spoilers_of_list(moves, expected)
        elif not (was_cut_short and _is_between(first, last, expected)):
            yield moves[-1][0]


def _spoilers_of_list(moves: Sequence[tuple[int, Move]], expected: list[Any]) -> Iterator[int]:
    """To be on the way to the expected list is no fault. To add another item, or to remove an expected one, is."""
    first, last = _items(moves[0][1].before), moves[-1][1].after
    unwanted = _without(_unmatched(last, expected), first)
    lost = _without(_unmatched(expected, last, are_expected=True), _unmatched(expected, first, are_expected=True))
    for id, move in reversed(moves):
        before, after = _items(move.before), _items(move.after)
        still_unwanted = _without(unwanted, _without(after, before))
        has_removed = any(holds(item, wanted) for item in _without(before, after) for wanted in lost)
        if len(still_unwanted) < len(unwanted) or has_removed:
            yield id
        unwanted = still_unwanted


def _leaves(expected: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(expected, Mapping) and expected:
        for key, value in expected.items():
            yield from _leaves(value, (*path, key))
    elif not (isinstance(expected, str) and _CHECKSUM.fullmatch(expected)):
        yield path, expected


def _differences(before: Any, after: Any, path: Path = ()) -> Iterator[Path]:
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in {**before, **after}:
            yield from _differences(before.get(key), after.get(key), (*path, key))
    elif before != after:
        yield path


def _at(state: Any, path: Path) -> Any:
    for key in path:
        state = state.get(key) if isinstance(state, Mapping) else None
    return state


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _unmatched(items: list[Any], others: list[Any], *, are_expected: bool = False) -> list[Any]:
    """Those that have no partner among the others. One of the two lists is the expected one."""
    free, unmatched = list(others), []
    for item in items:
        partners = (other for other in free if (holds(other, item) if are_expected else holds(item, other)))
        for partner in partners:
            free.remove(partner)
            break
        else:
            unmatched.append(item)
    return unmatched


def _without(items: list[Any], others: list[Any]) -> list[Any]:
    left = list(items)
    for other in others:
        if other in left:
            left.remove(other)
    return left


def _is_between(first: Any, value: Any, expected: Any) -> bool:
    """As a balance is after the first of two refunds."""
    are_numbers = all(type(each) in (int, float) for each in (first, value, expected))
    return are_numbers and min(first, expected) < value < max(first, expected)
