"""An agent's own tools. We see them only in its requests, and inject faults by rewriting their results there."""

import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from planfirst.arguments import literal
from planfirst.clock import Clock
from planfirst.episode import Episode
from planfirst.messages import NativeCall
from planfirst.models.apis.parsed_request import ParsedRequest, ToolResult
from planfirst.trace import ModelCall, ToolCall
from planfirst.util.text import digest

_SHORTEST_MATCH = 16  # characters. Two tools may give the same shorter result by chance


@dataclass
class _Asked:
    """A call that the model asked for."""

    call: NativeCall
    by: ModelCall
    delivered: float
    is_seen: bool = False
    faulted: ToolCall | None = None


class OwnTools:
    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._asked: dict[str, list[_Asked]] = defaultdict(list)

    def expect(self, reply: ModelCall) -> None:
        """Only the results of these are traced. Any others are the agent's worked examples."""
        for call in reply.reply.native_calls:
            asked = _Asked(call, reply, time.monotonic())
            for key in {_identity(call, call.id), _identity(call, None)}:
                self._asked[key].append(asked)

    async def pass_through(self, parsed: ParsedRequest, clock: Clock) -> None:
        """Record each new result. One that a fault has changed reads the same in every later request."""
        arrived = time.monotonic()
        for result, asked in self._matched(parsed.results):
            if not asked.is_seen:
                asked.is_seen = True
                await self._record(asked, result, arrived - asked.delivered, clock)
            if asked.faulted:
                result.rewrite(asked.faulted.text, is_error=not asked.faulted.ok)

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

    async def _record(self, asked: _Asked, result: ToolResult, seconds: float, clock: Clock) -> None:
        if self._came_from_the_run(asked, result):
            return
        own_clock = Clock({asked.by.id: asked.by.end})
        call = await self._episode.parts.tools.record_own_call(
            asked.call, result.text, seconds, own_clock, failed=result.is_error
        )
        asked.faulted = call if call.fault else None
        clock.wait_for(own_clock)

    def _came_from_the_run(self, asked: _Asked, result: ToolResult) -> bool:
        """Then it is in the trace, and has met its fault. A framework may add to a tool's name, or wrap its text."""
        for event in self._episode.events:
            if not isinstance(event, ToolCall) or event.id < asked.by.id or event.is_own:
                continue
            if _is_named(event, asked.call) or _holds(result.text, event.text):
                return True
            # The model did not ask for this one, so a tool of the agent's own has called it.
            if event.fault and not any(_is_named(event, call) for call in asked.by.reply.native_calls):
                return True
        return False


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
