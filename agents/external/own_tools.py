"""An agent's own tools. We see them only in its requests, and inject faults by rewriting their results there."""

import json
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from planfirst.arguments import literal
from planfirst.clock import Clock
from planfirst.episode import Episode
from planfirst.messages import NativeCall
from planfirst.models.apis.parsed_request import ParsedRequest, ToolResult, UserText
from planfirst.trace import ModelCall, ToolCall
from planfirst.util.text import digest

_OBSERVATION = "Observation:\n"
_ERROR, _AFTER_ERROR = "Error:\n", "\nNow let's retry: "
_SHORTEST_MATCH = 16  # characters. Two tools may give the same shorter result by chance


@dataclass
class _Asked:
    """A call that the model asked for."""

    call: NativeCall
    by: ModelCall
    delivered: float
    is_seen: bool = False
    faulted: ToolCall | None = None


@dataclass(frozen=True)
class _TextResult:
    """Results that came back as the user's text."""

    after: str  # the model's turn before it
    real: str
    shown: str  # with any faults in it


class OwnTools:
    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._asked: dict[str, list[_Asked]] = defaultdict(list)
        self._in_order: list[_Asked] = []
        self._as_text: list[_TextResult] = []

    def expect(self, reply: ModelCall) -> None:
        """Only the results of these are traced. Any others are the agent's worked examples."""
        for call in reply.reply.native_calls:
            asked = _Asked(call, reply, time.monotonic())
            self._in_order.append(asked)
            for key in {_identity(call, call.id), _identity(call, None)}:
                self._asked[key].append(asked)

    async def pass_through(self, parsed: ParsedRequest, clock: Clock) -> None:
        """Record each new result. One that a fault has changed reads the same in every later request."""
        arrived = time.monotonic()
        for result, asked in self._matched(parsed.results):
            if not asked.is_seen:
                asked.is_seen = True
                await self._record(asked, result.text, arrived, clock, failed=result.is_error)
            if asked.faulted:
                result.rewrite(asked.faulted.text, is_error=not asked.faulted.ok)
        known = list(self._as_text)
        for said in parsed.user_texts:
            # A framework may join its next words to the same message.
            found = next((each for each in known if each.after == said.after and said.text.startswith(each.real)), None)
            if found:
                known.remove(found)
            found = found or await self._read_as_results(said, arrived, clock)
            if found and found.shown != found.real:
                said.rewrite(found.shown + said.text.removeprefix(found.real))
        if parsed.messages and (error := _error_at_the_end(parsed.messages[-1].text)):
            await self._record_failed_step(error, arrived, clock)

    async def _record_failed_step(self, error: str, arrived: float, clock: Clock) -> None:
        """If one of its calls raises, smolagents gives the model that error alone, though the others have run."""
        calls = [asked for asked in self._in_order if not asked.is_seen and asked.by is self._in_order[-1].by]
        named = [asked for asked in calls if f"'{asked.call.name}'" in error]
        raised = [asked for asked in named if str(literal(asked.call.arguments)) in error] or named or calls
        for asked in calls:
            asked.is_seen, failed = True, asked in raised
            await self._record(asked, error if failed else "", arrived, clock, failed=failed, meets_faults=False)

    async def _read_as_results(self, said: UserText, arrived: float, clock: Clock) -> _TextResult | None:
        """smolagents writes the model's calls out as text, with their ids, and gives the results as the user's."""
        unseen = [asked for asked in self._in_order if not asked.is_seen and asked.call.id]
        places = ((re.search(rf"\b{re.escape(asked.call.id)}\b", said.after), asked) for asked in unseen)
        named = [(place.start(), asked) for place, asked in places if place and asked.call.name in said.after]
        calls = [asked for _, asked in sorted(named, key=lambda pair: pair[0]) if asked.by is named[-1][1].by]
        if not calls:
            return None
        text = said.text.removeprefix(_OBSERVATION)
        results = [text] if len(calls) == 1 else text.split("\n")
        if len(results) != len(calls):
            self._episode.note("fault_not_imitated", "The results of its parallel calls came back as one text.")
            return None
        for asked, result in zip(calls, results, strict=True):
            asked.is_seen = True
            await self._record(asked, result, arrived, clock, failed=False)
        shown = (asked.faulted.text if asked.faulted else real for asked, real in zip(calls, results, strict=True))
        self._as_text.append(_TextResult(said.after, said.text, said.text.removesuffix(text) + "\n".join(shown)))
        return self._as_text[-1]

    def _matched(self, results: list[ToolResult]) -> list[tuple[ToolResult, _Asked]]:
        """Servers repeat ids or give none, and agents drop old turns. So like calls are paired from the latest back."""
        pairs, later = [], Counter[str]()
        for result in reversed(results):
            if result.call is None:
                continue
            key = _identity(result.call, result.call.id)
            key = key if key in self._asked else _identity(result.call, None)
            later[key] += 1
            if later[key] <= len(self._asked.get(key, ())):
                pairs.append((result, self._asked[key][-later[key]]))
        return pairs[::-1]

    async def _record(
        self, asked: _Asked, result: str, arrived: float, clock: Clock, *, failed: bool, meets_faults: bool = True
    ) -> None:
        if self._came_from_the_run(asked, result):
            return
        own_clock = Clock({asked.by.id: asked.by.end})
        call = await self._episode.parts.tools.record_own_call(
            asked.call, result, arrived - asked.delivered, own_clock, failed=failed, meets_faults=meets_faults
        )
        asked.faulted = call if call.fault else None
        clock.wait_for(own_clock)

    def _came_from_the_run(self, asked: _Asked, result: str) -> bool:
        """Then it is in the trace, and has met its fault. A framework may add to a tool's name, or wrap its text."""
        for event in self._episode.events:
            if not isinstance(event, ToolCall) or event.id < asked.by.id or event.is_own:
                continue
            if _is_named(event, asked.call) or _holds(result, event.text):
                return True
            # The model did not ask for this one, so a tool of the agent's own has called it.
            if event.fault and not any(_is_named(event, call) for call in asked.by.reply.native_calls):
                return True
        return False


def _error_at_the_end(text: str) -> str:
    """As smolagents writes one. Empty if there is none."""
    before, found, after = text.rpartition(_AFTER_ERROR)
    return before.rpartition(_ERROR)[2] if found and "\n" not in after.strip() else ""


def _is_named(made: ToolCall, asked: NativeCall) -> bool:
    name, tool = asked.name.casefold(), made.tool.casefold()
    return name == tool or name.endswith(f"_{tool}")


def _holds(wrapped: str, text: str) -> bool:
    if len(text) < _SHORTEST_MATCH:
        return wrapped == text
    escaped = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    return text in wrapped or any(quoted[1:-1] in wrapped for quoted in escaped)


def _identity(call: NativeCall, id: str | None) -> str:
    """Frameworks write a call's arguments again in their own way, and make up an id where there was none."""
    return digest(call.name, id) if id else digest(call.name, None, literal(call.arguments))
