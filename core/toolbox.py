"""One episode's tools: find the tool, read its input, run it in time, and apply the fault."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from planfirst.arguments import read_arguments
from planfirst.chat_format import tool_definitions
from planfirst.errors import BadToolInput, EpisodeEnded, ModelError, Reason, RunStopped, ToolError
from planfirst.toolspec import Arguments, Fault, PageState, Result, Tool
from planfirst.trace import Failure
from planfirst.util.stopwatch import Stopwatch
from planfirst.util.text import fold, scrub
from planfirst.util.unfinished import tracking

LONGEST_OVERRUN = 30.0  # seconds that a write may go on after its time-out

MOST_DATA = 2_000_000  # characters. A program gets only the text that is shown of a longer result

_LONGEST_SECRET = 4096  # characters
_JSON_OPENS = re.compile(r'[\s\[]*+\{\s*+"|\s*+\[\s*+"')


@dataclass(frozen=True, slots=True)
class Observed:
    result: Result
    seconds: float = 0.0
    failure: Failure | None = None
    fault: str | None = None
    lacks_data: bool = False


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
    _state_changed: bool = False
    _writes: list[tuple[Tool, list[Future[Any]]]] = field(default_factory=list)  # that may still be going on

    def find(self, name: str) -> Tool | None:
        """By its own name, or else by the one that it has in native calls."""
        if found := next((tool for tool in self.tools if tool.name.casefold() == name.casefold()), None):
            return found
        offered = zip(self.tools, tool_definitions(self.tools), strict=True)
        return next((tool for tool, definition in offered if definition.name == name), None)

    async def wait_for_writes(self) -> None:
        """A call that has timed out may still write, into whatever comes next."""
        while self._writes:
            tool, work = self._writes[-1]  # it stays listed, since this wait may be cancelled
            if not (running := [asyncio.wrap_future(future) for future in work if not future.done()]):
                self._writes.pop()
                continue
            done, _ = await asyncio.wait(running, timeout=LONGEST_OVERRUN)
            for future in done:
                future.exception()  # its caller has been told of the time-out already
            if len(done) < len(running):
                raise RunStopped(
                    Reason.USER_CODE,
                    f"{tool.name} is still running {LONGEST_OVERRUN:g} s after its time-out, and could write into "
                    "another episode. Make it end sooner, or raise --tool-timeout in a new run.",
                )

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

    async def use(
        self, name: str, given: str | Mapping[str, Any], page: PageState, episode: object
    ) -> tuple[Arguments | None, Observed]:
        """Give the arguments that were read, and what the call gave."""
        try:
            if (tool := self.find(name)) is None:
                names = ", ".join(tool.name for tool in self.tools) or "none"
                raise BadToolInput(f"There is no tool called {name}. The tools are: {names}.")
            arguments = read_arguments(tool, given)
        except BadToolInput as error:
            return None, _failed(error, "bad_call")
        defaults = {name: schema["default"] for name, schema in tool.parameters.items() if "default" in schema}
        recorded = json.loads(scrub(json.dumps(defaults | arguments, ensure_ascii=False, default=str)))
        observed = await self._observe(tool, arguments, page, episode)
        should_be_data = observed.lacks_data or tool.never_gives_text or _JSON_OPENS.match(observed.result.text)
        return recorded, replace(observed, lacks_data=bool(should_be_data) and isinstance(observed.result.data, str))

    async def imitate_fault(self, name: str, arguments: Arguments, real: Observed) -> Observed | None:
        """Strike the result of a tool that an agent ran for itself. None if this fault cannot be imitated."""

        async def result(_: Arguments) -> Result:
            return real.result

        async def run() -> Observed:
            return real

        tool = Tool(name, "", {}, result, built_in=False)
        observed = await self._under_fault(tool, arguments, run)
        return None if observed.fault and self.fault and not self.fault.can_be_imitated else observed

    async def _observe(self, tool: Tool, arguments: Arguments, page: PageState, episode: object) -> Observed:
        context = [] if tool.needs is None else [episode if tool.needs == "episode" else page]
        if tool.needs == "page" and page.altered_by:  # to falsify a false page again could restore the truth
            return replace(await self._run(tool, arguments, context), fault=page.altered_by)
        observed = await self._under_fault(tool, arguments, lambda: self._run(tool, arguments, context))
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
        real = real or Observed(Result(""))
        faulted = fault.apply(tool, real.result)
        seconds = real.seconds + faulted.delay
        if seconds >= self.timeout:
            return replace(self._timed_out(tool), failure="injected", fault=fault.kind)
        return Observed(faulted.result, seconds, "injected" if faulted.failed else None, fault.kind, had_data)

    async def _run(self, tool: Tool, arguments: Arguments, context: Sequence[object]) -> Observed:
        self._state_changed |= tool.may_write
        pin = tool.is_read_only and not self._state_changed

        if tool.may_write:
            await self.wait_for_writes()

        async def under_lock() -> Observed:
            async with tool.lock:
                return await self._timed(tool, arguments, context)

        async def shown() -> Observed:
            return _shown(await under_lock(), self.observation_limit)

        async def whole() -> Observed:
            return _shown(await under_lock(), MOST_DATA)

        if self.pins_whole:
            return _shown(await self.backend.run_tool(tool, arguments, whole, pin=pin), self.observation_limit)
        return await self.backend.run_tool(tool, arguments, shown, pin=pin)

    async def _timed(self, tool: Tool, arguments: Arguments, context: Sequence[object]) -> Observed:
        if tool.needs:  # it takes no time of its own
            return await self._attempt(tool, arguments, context)
        stopwatch = Stopwatch()
        work: list[Future[Any]] = []
        try:
            with tracking(work) if self._may_write(tool) else nullcontext():
                async with stopwatch.limit(self.timeout):
                    observed = await self._attempt(tool, arguments, context)
        except TimeoutError:
            return self._timed_out(tool)
        finally:
            if work:
                self._writes.append((tool, work))
        return replace(observed, seconds=min(stopwatch.elapsed(), self.timeout))

    def _may_write(self, tool: Tool) -> bool:
        """To what another episode will use. An environment belongs to one episode."""
        return tool.may_write and not tool.environment_state

    async def _attempt(self, tool: Tool, arguments: Arguments, context: Sequence[object]) -> Observed:
        try:
            return Observed(await tool.run(arguments, *context))
        except (EpisodeEnded, ModelError, RunStopped):
            raise
        except (Exception, SystemExit) as error:
            return _failed(error, "bad_call" if isinstance(error, BadToolInput) else "real")

    def _timed_out(self, tool: Tool) -> Observed:
        error = ToolError(f"{tool.name} gave no result within {self.timeout:g} seconds.")
        return replace(_failed(error, "real"), seconds=self.timeout)


def _shown(observed: Observed, limit: int) -> Observed:
    result = observed.result
    if observed.failure:
        return replace(observed, result=Result(_clipped(result.text, limit)))
    page = result.page and tuple(map(scrub, result.page))
    shown, data_json = _clipped(result.text, limit), result.data_json
    if data_json is None and limit < len(result.text) <= MOST_DATA:
        data_json = json.dumps(result.data, ensure_ascii=False)
    data_json = scrub(data_json) if data_json and len(data_json) <= MOST_DATA else None
    return replace(observed, result=replace(result, text=shown, page=page, data_json=data_json))


def _clipped(text: str, limit: int) -> str:
    """A secret is removed before the cut, which could leave half of it."""
    head = text[: limit + _LONGEST_SECRET]
    shown = scrub(head)
    extra = len(shown) + len(text) - len(head) - limit
    return f"{shown[:limit]}… [{extra} more characters]" if extra > 0 else shown


def _failed(error: BaseException, failure: Failure) -> Observed:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return Observed(Result(scrub(f"Error: {text}")), failure=failure)
