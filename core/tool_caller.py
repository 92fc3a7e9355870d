"""One episode's tool calls. A write is made once, and is on the record from the moment that it begins."""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from planfirst.approval import Approvals
from planfirst.arguments import literal, without_prose
from planfirst.clock import Clock, following
from planfirst.errors import BadToolInput, EpisodeEnded
from planfirst.hooks import CallStart, current_call
from planfirst.messages import NativeCall
from planfirst.recorder import Recorder
from planfirst.tool_use import Observed, Use, failed
from planfirst.toolbox import Toolbox
from planfirst.toolspec import Arguments, PageState, Result, Tool
from planfirst.trace import ToolCall, make_note
from planfirst.util.text import scrub
from planfirst.util.variables import setting

Call = tuple[str, str | Mapping[str, Any]]  # a tool's name, and its input


@dataclass(eq=False)
class _OpenCall:
    name: str
    tool: Tool | None
    input: str
    step: str
    clock: Clock
    arguments: Arguments | None = None
    is_retry: bool = False
    start: CallStart | None = None


class ToolCaller:
    def __init__(self, toolbox: Toolbox, recorder: Recorder, approvals: Approvals) -> None:
        self.approvals = approvals
        self.standing_writes: list[ToolCall] = []  # made for the user's present message, and not undone
        self._toolbox = toolbox
        self._recorder = recorder
        self._earlier_writes: list[ToolCall] = []  # those of them that this attempt has not yet asked for again
        self._begun: dict[_OpenCall, float] = {}  # the writes under way, with the time at which each began
        self._under_way: set[asyncio.Future[None]] = set()
        self._is_closed = False

    def begin_message(self) -> None:
        """A user may well ask for the same thing twice."""
        self.standing_writes, self._earlier_writes = [], []

    def begin_attempt(self, *, after_reset: bool = False) -> None:
        if after_reset:
            kept = {tool.name for tool in self._toolbox.tools if not tool.reset}
            self.standing_writes = [call for call in self.standing_writes if call.tool in kept]
        self._earlier_writes = list(self.standing_writes)

    async def call(
        self, name: str, given: str | Mapping[str, Any], page: PageState, step: str, clock: Clock, episode: object
    ) -> ToolCall:
        tool = self._toolbox.find(name)
        input = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False, default=str)
        pending = _OpenCall(tool.name if tool else name, tool, scrub(input), step, clock)
        try:
            tool, arguments = self._toolbox.read(name, given)
        except BadToolInput as error:
            return self._record(pending, failed(error))
        use = Use(tool, arguments, page, episode)
        pending.arguments = _with_defaults(tool, arguments)
        if earlier := _take_earlier(self._earlier_writes, tool, pending.arguments):
            text = f"{earlier.tool}[{earlier.input}] was called before, and is not called again: {earlier.text}"
            self._recorder.add(make_note(self._recorder.next_id(), "not_repeated", text))
            return replace(earlier, stands_from_before=True)
        decision = tool.needs_approval and self.approvals.take(tool.name, pending.arguments, self._recorder)
        if decision and not decision.is_approved:
            return self._record(pending, Observed(Result(decision.refusal), failure="declined", outcome="not_made"))
        call = await self._make(pending, use)
        for _ in range(self._toolbox.retries):
            if not _may_retry(use.tool, call):
                break
            call = await self._make(replace(pending, is_retry=True), use)
        return call

    def needing_approval(self, calls: Sequence[Call]) -> list[tuple[str, Arguments]]:
        """Those of these calls that would need it, if they were made now."""
        found, earlier = [], list(self._earlier_writes)
        for name, given in calls:
            with suppress(BadToolInput):
                tool, arguments = self._toolbox.read(name, given)
                arguments = _with_defaults(tool, arguments)
                if tool.needs_approval and not _take_earlier(earlier, tool, arguments):
                    found.append((tool.name, arguments))
        return found

    async def record_own_call(
        self, made: NativeCall, text: str, seconds: float, clock: Clock, *, failed: bool, meets_faults: bool
    ) -> ToolCall:
        """Record a tool call that the agent made for itself. If it meets a fault, the result's `text` is new."""
        value = literal(made.arguments)
        arguments = value if isinstance(value, dict) else {}
        real = Observed(Result(text), seconds, "real" if failed else None)
        namesake = self._toolbox.find(made.name)
        writes = bool(namesake and namesake.may_write)
        for attempt in range(1 + self._toolbox.retries):
            observed = await self._toolbox.imitate_fault(made.name, arguments, real) if meets_faults else real
            if observed is None:
                reason = f"{made.name} is the agent's own tool, so it could not be delayed."
                self._recorder.add(make_note(self._recorder.next_id(), "fault_not_imitated", reason))
                observed = real
            call = ToolCall(
                self._recorder.next_id(),
                clock.waited_for,
                clock.now,
                tool=made.name,
                input=made.arguments,
                text=observed.result.text,
                seconds=observed.seconds,
                failure=observed.failure,
                fault=observed.fault,
                arguments=arguments,
                is_retry=attempt > 0,
                is_own=True,
                writes=writes,
                outcome=("failed" if failed else "done") if writes else None,
            )
            self._recorder.add_call(call, clock)
            if call.failure != "injected":  # only a failure of our making can be tried again
                break
        return call

    async def wait_for_calls(self) -> None:
        while self._under_way:
            await asyncio.wait(self._under_way)

    def close(self) -> None:
        """Record the writes that are still under way, and let no other begin."""
        self._is_closed = True
        for pending in list(self._begun):
            self._record_cut_short(pending)

    async def _make(self, pending: _OpenCall, use: Use) -> ToolCall:
        def on_begin() -> None:
            if not use.tool.may_write:
                return
            if self._is_closed:
                raise EpisodeEnded("agent_error", f"{use.tool.name} was called after the episode had ended.")
            self._begun[pending] = time.perf_counter()

        pending.start = self._recorder.start("tool", pending.name, pending.input, pending.arguments)
        self._under_way.add(has_ended := asyncio.get_running_loop().create_future())
        try:
            # The LLM worker calls the model on the same clock, and as a part of this call.
            with following(pending.clock), setting(current_call, pending.start):
                observed = await self._toolbox.observe(replace(use, on_begin=on_begin))
        except BaseException:
            if pending in self._begun:
                self._record_cut_short(pending)
            raise
        finally:
            self._under_way.discard(has_ended)
            has_ended.set_result(None)
        self._begun.pop(pending, None)
        return self._record(pending, observed)

    def _record(self, pending: _OpenCall, observed: Observed) -> ToolCall:
        call = self._finished(pending, observed)
        self._recorder.add_call(call if call.step else replace(call, data_json=None), pending.clock, pending.start)
        return call

    def _record_cut_short(self, pending: _OpenCall) -> None:
        observed = Observed.cut_short(f"{pending.name} had begun when the work was stopped.")
        seconds = time.perf_counter() - self._begun.pop(pending)
        self._recorder.add(self._finished(pending, replace(observed, seconds=seconds)), pending.start)

    def _finished(self, pending: _OpenCall, observed: Observed) -> ToolCall:
        tool = pending.tool
        writes = bool(tool and tool.may_write)
        call = ToolCall(
            self._recorder.next_id(),
            pending.clock.waited_for,
            pending.clock.now,
            tool=pending.name,
            input=pending.input,
            text=observed.result.text,
            seconds=observed.seconds,
            failure=observed.failure,
            fault=observed.fault,
            outside=not (tool and tool.needs == "episode"),
            step=pending.step,
            environment_state=tool.environment_state() if tool and tool.environment_state else None,
            arguments=pending.arguments,
            data_json=observed.result.data_json,
            is_cut=observed.result.is_cut,
            lacks_data=observed.lacks_data,
            writes=writes,
            is_retry=pending.is_retry,
            outcome=observed.outcome if writes else None,
            exception=observed.exception,
            change=observed.change,
            idempotent=bool(tool and tool.idempotent),
        )
        if call.may_have_written and not call.environment_state:  # an action may rightly be taken again
            self.standing_writes.append(call)
        return call


def _take_earlier(writes: list[ToolCall], tool: Tool, arguments: Arguments) -> ToolCall | None:
    """Remove from the list the write that this call would repeat."""
    if tool.idempotent:
        return None
    for call in writes:
        if call.tool == tool.name and without_prose(call.arguments or {}) == without_prose(arguments):
            writes.remove(call)
            return call
    return None


def _may_retry(tool: Tool, call: ToolCall) -> bool:
    if call.failure in (None, "bad_call", "unrecorded") or (call.environment_state and call.environment_state.over):
        return False
    return tool.idempotent or not call.may_have_written


def _with_defaults(tool: Tool, arguments: Arguments) -> Arguments:
    """The arguments as the trace keeps them, with those that were given first."""
    kept: Arguments = json.loads(
        scrub(json.dumps(arguments | tool.defaults | arguments, ensure_ascii=False, default=str))
    )
    return kept
