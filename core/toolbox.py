"""One episode's tools: find the tool, read its input, run it in time, and apply the fault."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from planfirst.arguments import read_arguments
from planfirst.chat_format import tool_definitions
from planfirst.errors import BadToolInput, EpisodeEnded, ModelError, NothingWritten, Reason, RunStopped, ToolError
from planfirst.secrecy import REDACTED
from planfirst.toolspec import Arguments, Fault, PageState, Result, Tool
from planfirst.trace import Failure, WriteOutcome
from planfirst.util.stopwatch import Stopwatch
from planfirst.util.text import fold, scrub
from planfirst.util.unfinished import Work, tracking
from planfirst.util.values import LARGEST_VALUE, check_size

LONGEST_OVERRUN = 30.0  # seconds that a write may go on after its time-out

OUTCOME_UNKNOWN = "Its outcome is unknown: it may have been made."

_LONGEST_SECRET = 4096  # characters
_JSON_OPENS = re.compile(r'[\s\[]*+\{\s*+"|\s*+\[\s*+"')


@dataclass(frozen=True, slots=True)
class Observed:
    result: Result
    seconds: float = 0.0
    failure: Failure | None = None
    fault: str | None = None
    lacks_data: bool = False
    outcome: WriteOutcome = "done"  # if the call was a write
    exception: str | None = None  # the built-in class of the error that the tool raised

    @classmethod
    def cut_short(cls, reason: str) -> "Observed":
        """A write whose end was not seen."""
        return cls(Result(f"Error: {reason} {OUTCOME_UNKNOWN}"), failure="real", outcome="unknown")


@dataclass(frozen=True, slots=True)
class Use:
    """A call whose input has been read."""

    tool: Tool
    arguments: Arguments
    context: Sequence[object] = ()  # what the tool `needs`
    on_begin: Callable[[], None] = lambda: None  # runs just before the tool does


class ToolBackend(Protocol):
    """The run's side of a tool call: pinned results and rate limits."""

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed: ...


@dataclass
class Toolbox:
    tools: Sequence[Tool]
    backend: ToolBackend
    fault: Fault | None
    timeout: float
    observation_limit: int
    retries: int = 0
    pins_whole: bool = False  # so that episodes with different observation limits can share a result
    overruns: list[tuple[Tool, Work]] = field(default_factory=list)  # writes that their callers stopped waiting for
    _state_changed: bool = False

    def find(self, name: str) -> Tool | None:
        """By its own name, or else by the one that it has in native calls."""
        if found := next((tool for tool in self.tools if tool.name.casefold() == name.casefold()), None):
            return found
        offered = zip(self.tools, tool_definitions(self.tools), strict=True)
        return next((tool for tool, definition in offered if definition.name == name), None)

    async def wait_for_writes(self) -> None:
        """A call that has timed out may still write, into whatever comes next."""
        while self.overruns:
            overrun = tool, work = self.overruns[-1]  # it stays listed, since this wait may be cancelled
            done, _ = await asyncio.wait([asyncio.wrap_future(work.future)], timeout=LONGEST_OVERRUN)
            if not done:
                raise RunStopped(
                    Reason.USER_CODE,
                    f"{tool.name} is still running {LONGEST_OVERRUN:g} s after its time-out, and could write into "
                    "whatever comes next. Make it end sooner, or raise --tool-timeout in a new run.",
                )
            await asyncio.gather(*done, return_exceptions=True)  # its caller has been told of the time-out already
            if overrun in self.overruns:
                self.overruns.remove(overrun)

    async def reset(self) -> None:
        await self.wait_for_writes()
        for reset in dict.fromkeys(tool.reset for tool in self.tools if tool.reset):
            try:
                await reset()
            except RunStopped:
                raise
            except Exception as error:
                raise RunStopped(
                    Reason.USER_CODE, f"A tool's reset failed ({error!r}). Fix it, then resume."
                ) from error

    def read(self, name: str, given: str | Mapping[str, Any]) -> Use:
        """Raises `BadToolInput` if there is no such tool, or the input does not fit it."""
        if (tool := self.find(name)) is None:
            names = ", ".join(tool.name for tool in self.tools) or "none"
            raise BadToolInput(f"There is no tool called {name}. The tools are: {names}.")
        arguments = read_arguments(tool, given)
        if tool.may_write and REDACTED in str(arguments):
            raise BadToolInput(f"{REDACTED} stands for a secret that was withheld, so it cannot be written anywhere.")
        return Use(tool, arguments)

    async def observe(self, use: Use, page: PageState, episode: object) -> Observed:
        observed = await self._observe(use, page, episode)
        should_be_data = observed.lacks_data or use.tool.never_gives_text or _JSON_OPENS.match(observed.result.text)
        return replace(observed, lacks_data=bool(should_be_data) and isinstance(observed.result.data, str))

    async def imitate_fault(self, name: str, arguments: Arguments, real: Observed) -> Observed | None:
        """Strike the result of a tool that an agent ran for itself. None if this fault cannot be imitated."""

        async def result(_: Arguments) -> Result:
            return real.result

        async def run() -> Observed:
            return real

        tool = Tool(name, "", {}, result, "read_only", built_in=False)  # all that is touched is its result
        observed = await self._under_fault(tool, arguments, run)
        return None if observed.fault and self.fault and not self.fault.can_be_imitated else observed

    async def _observe(self, use: Use, page: PageState, episode: object) -> Observed:
        tool = use.tool
        if tool.needs:
            use = replace(use, context=[episode if tool.needs == "episode" else page])
        if tool.needs == "page" and page.altered_by:  # to falsify a false page again could restore the truth
            return replace(await self._run(use), fault=page.altered_by)
        observed = await self._under_fault(tool, use.arguments, lambda: self._run(use))
        if observed.result.page is not None:
            page.sentences, page.matches_read = observed.result.page, {}
            page.altered_by = observed.fault if self.fault and self.fault.alters_page else None
        return observed

    async def _under_fault(self, tool: Tool, arguments: Arguments, run: Callable[[], Awaitable[Observed]]) -> Observed:
        fault = self.fault
        if fault is None:
            return await run()
        # Only the result tells which page a query resolves to. Any other call that a fault
        # replaces is not made: it might write.
        real = await run() if tool.opens_page or fault.alters_result else None
        resource = real and real.result.resource
        if real and real.failure and fault.alters_result:
            return real
        resource = resource or fold(json.dumps(arguments, sort_keys=True, ensure_ascii=False))
        if not fault.applies_to(tool, resource, real.result if real else None):
            return real or await run()
        # If the call was not made, any tool but ours might have given JSON.
        had_data = not isinstance(real.result.data, str) if real else not tool.built_in
        real = real or Observed(Result(""), outcome="not_made")
        faulted = fault.apply(tool, real.result)
        seconds = real.seconds + faulted.delay
        if seconds >= self.timeout:
            return replace(self._timed_out(tool), failure="injected", fault=fault.kind)
        failure: Failure | None = "injected" if faulted.failed else None
        return Observed(faulted.result, seconds, failure, fault.kind, had_data, real.outcome)

    async def _run(self, use: Use) -> Observed:
        tool = use.tool
        self._state_changed |= tool.may_write
        pin = tool.is_read_only and not self._state_changed
        if tool.may_write:
            await self.wait_for_writes()

        async def call() -> Observed:
            async with tool.lock:
                use.on_begin()
                return _shown(await self._timed(use), LARGEST_VALUE if self.pins_whole else self.observation_limit)

        observed = await self.backend.run_tool(tool, use.arguments, call, pin=pin)
        return _shown(observed, self.observation_limit) if self.pins_whole else observed

    async def _timed(self, use: Use) -> Observed:
        tool = use.tool
        if tool.needs:  # it takes no time of its own
            return await _call_tool(use)
        stopwatch = Stopwatch()
        started: list[Work] = []
        outlasts_the_episode = tool.may_write and not tool.environment_state
        try:
            with tracking(started) if outlasts_the_episode else nullcontext():
                async with stopwatch.limit(self.timeout):
                    observed = await _call_tool(use)
        except TimeoutError:
            return self._timed_out(tool)
        finally:
            self.overruns += [(tool, work) for work in started if not work.future.done()]
        return replace(observed, seconds=min(stopwatch.elapsed(), self.timeout))

    def _timed_out(self, tool: Tool) -> Observed:
        reason = f"{tool.name} gave no result within {self.timeout:g} seconds."
        observed = Observed.cut_short(reason) if tool.may_write else failed(ToolError(reason))
        return replace(observed, seconds=self.timeout, exception="TimeoutError")


async def _call_tool(use: Use) -> Observed:
    try:
        result = await use.tool.run(use.arguments, *use.context)
        check_size(max(len(result.text), len(result.data_json or "")))
    except (EpisodeEnded, ModelError, RunStopped):
        raise
    except (Exception, SystemExit) as error:
        return failed(error)
    return Observed(result)


def failed(error: BaseException) -> Observed:
    """What an agent is given for an error."""
    if not isinstance(error, ToolError):
        built_in = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        result = Result(scrub(f"Error: {type(error).__name__}: {error}"))
        return Observed(result, failure="real", outcome="failed", exception=built_in.__name__)
    result = Result(scrub(f"Error: {error}"))
    if isinstance(error, BadToolInput):
        return Observed(result, failure="bad_call", outcome="not_made")
    return Observed(result, failure="real", outcome="not_made" if isinstance(error, NothingWritten) else "failed")


def _shown(observed: Observed, limit: int) -> Observed:
    result = observed.result
    if observed.failure:
        return replace(observed, result=Result(_clipped(result.text, limit)))
    page = result.page and tuple(map(scrub, result.page))
    shown, data_json = _clipped(result.text, limit), result.data_json
    if data_json is None and limit < len(result.text):
        data_json = json.dumps(result.data, ensure_ascii=False)
    data_json = scrub(data_json) if data_json else None
    return replace(observed, result=replace(result, text=shown, page=page, data_json=data_json))


def _clipped(text: str, limit: int) -> str:
    """A secret is removed before the cut, which could leave half of it."""
    head = text[: limit + _LONGEST_SECRET]
    shown = scrub(head)
    extra = len(shown) + len(text) - len(head) - limit
    return f"{shown[:limit]}… [{extra} more characters]" if extra > 0 else shown
