"""Answer an agent's tool calls from recordings. A write is captured, and is sent nowhere."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from planfirst.arguments import without_prose
from planfirst.tasks.agreement import comparable
from planfirst.tasks.recording import RecordedCall
from planfirst.tool_use import Observed, Use
from planfirst.tool_wrappers import Next
from planfirst.toolspec import Result
from planfirst.util.values import data_of

CAPTURED = '{"status": "ok"}'  # for a write whose real result no recording holds
UNRECORDED = Observed(Result("Error: the result of this call is not available."), failure="unrecorded")

_AN_ID = re.compile(r"[1-9@]")
_LONG_RESULT = 80  # characters

Key = tuple[str, str]  # a tool, and its arguments
Calls = Sequence[Sequence[RecordedCall]]  # of a conversation, by turn


def key_of(tool: str, arguments: Any) -> Key:
    return tool, json.dumps(comparable(arguments))


class _Seen(NamedTuple):
    call: RecordedCall
    turn: int
    writes_before: tuple[Key, ...]  # in its conversation


def _sightings(conversation: Calls) -> Iterator[tuple[Key, _Seen]]:
    written: tuple[Key, ...] = ()
    for turn, calls in enumerate(conversation):
        for call in calls:
            key = key_of(call.tool, call.arguments)
            yield key, _Seen(call, turn, written)
            if call.has_written:
                written += (key,)


def shared_reads(conversations: Sequence[Calls]) -> dict[Key, RecordedCall]:
    """The reads that may answer for other conversations.

    Their tool must be shown to give everyone the same, and no write anywhere may name what they ask for.
    """
    seen: dict[Key, list[RecordedCall]] = defaultdict(list)
    askers: Counter[Key] = Counter()
    written: set[str] = set()
    for conversation in conversations:
        keys = set()
        for key, each in _sightings(conversation):
            if each.call.writes:
                written |= _what_it_touched(each.call)
            elif not (each.writes_before or each.call.failed or each.call.result is None):
                seen[key].append(each.call)
                keys.add(key)
        askers.update(keys)
    varying = {tool for (tool, _), calls in seen.items() if len({call.result for call in calls}) > 1}
    steady = {key[0] for key, calls in seen.items() if askers[key] > 1 and _is_telling(calls[0])} - varying
    shared = {}
    for key, (call, *_) in seen.items():
        asked_for = set(_values_in(call.arguments))
        # A read that names no id, such as of "my profile", may be answered by who asks.
        if call.tool in steady and any(map(_AN_ID.search, asked_for)) and written.isdisjoint(asked_for):
            shared[key] = call
    return shared


def _what_it_touched(write: RecordedCall) -> set[str]:
    """Its arguments, and the fields of the record that it gave back, such as an order's owner."""
    record = data_of(write.result or "")
    fields = [value for value in record.values() if isinstance(value, str | int)] if isinstance(record, dict) else []
    return set(_values_in([write.arguments, fields]))


def _is_telling(read: RecordedCall) -> bool:
    """Two users may both get an empty list, or a balance of 0."""
    result = read.result or ""
    for value in _values_in(read.arguments):
        result = result.replace(value, "")
    return len(result) > _LONG_RESULT or bool(_AN_ID.search(result))


def _values_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _values_in(part)
    elif data is not None and not isinstance(data, bool):
        yield str(data)


@dataclass
class Replay:
    """One episode's wrapper of tool calls. It passes on only those misses that a live tool may answer."""

    conversation: Calls
    turn: int
    shared: dict[Key, RecordedCall]
    live_tools: Collection[str] = ()
    _times_asked: Counter[tuple[Key, int]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._own: dict[Key, list[_Seen]] = defaultdict(list)
        self._earlier_writes: tuple[Key, ...] = ()
        for key, each in _sightings(self.conversation):
            self._own[key].append(each)
            if each.turn < self.turn and each.call.writes and not each.call.failed:
                self._earlier_writes += (key,)
        self._written = self._earlier_writes

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        if use.tool.needs == "episode":  # the model itself, as a worker
            return await call_next(use)
        observed = self.answer(use.tool.name, use.tool.defaults | use.arguments, writes=use.tool.may_write)
        # A live tool knows nothing of the writes that were captured.
        if observed is UNRECORDED and use.tool.name in self.live_tools and self._written == self._earlier_writes:
            return await call_next(use)
        return observed

    def answer(self, tool: str, arguments: Any, *, writes: bool) -> Observed:
        key = key_of(tool, arguments)
        call = self._find(key)
        if writes and not (call and call.failed):
            self._written += (key,)
        if writes and call is None:
            call = self._find_like_write(tool, arguments)
        if call is None or call.result is None:
            return Observed(Result(CAPTURED)) if writes else UNRECORDED
        if call.failed:
            return Observed(Result(call.result), call.seconds, "real", outcome="failed")
        return Observed(Result(call.result), call.seconds)

    def _find_like_write(self, tool: str, arguments: Any) -> RecordedCall | None:
        """Its result after other writes is still the best guess, and so is that with another reason, if it worked."""
        made = [call for call in self.conversation[self.turn] if call.tool == tool]
        same = (call for call in made if key_of(tool, call.arguments) == key_of(tool, arguments))
        wanted = key_of(tool, without_prose(arguments))
        alike = (call for call in made if not call.failed and key_of(tool, without_prose(call.arguments)) == wanted)
        return next(chain(same, alike), None)

    def _find(self, key: Key) -> RecordedCall | None:
        """Only among the calls that followed the very same writes, since any other write may have changed it."""
        valid = [each for each in self._own.get(key, ()) if each.writes_before == self._written]
        if in_this_turn := [each.call for each in valid if each.turn == self.turn]:
            times = self._times_asked[key, len(self._written)]  # a retry, or a poll, gets the next result
            self._times_asked[key, len(self._written)] += 1
            return in_this_turn[min(times, len(in_this_turn) - 1)]
        if valid:
            return min(valid, key=lambda each: (each.call.result is None, abs(each.turn - self.turn))).call
        return None if self._written else self.shared.get(key)
