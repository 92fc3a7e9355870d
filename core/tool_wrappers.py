"""What a tool call passes on its way to the tool. Each wrapper does one thing, and may call the next."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from planfirst.arguments import names_prose
from planfirst.errors import EpisodeEnded, ModelError, Reason, RunStopped
from planfirst.tool_use import Observed, Use, failed, timed_out
from planfirst.toolspec import Arguments, Fault, Result, Tool
from planfirst.trace import Failure
from planfirst.util.stopwatch import Stopwatch
from planfirst.util.text import fold, scrub
from planfirst.util.unfinished import Work, tracking
from planfirst.util.values import NO_RESULT, check_size

LONGEST_OVERRUN = 30.0  # seconds that a write may go on after its time-out

_LONGEST_SECRET = 4096  # characters
_JSON_OPENS = re.compile(r'[\s\[]*+\{\s*+"|\s*+\[\s*+"')


Next = Callable[[Use], Awaitable[Observed]]
Wrapper = Callable[[Use, Next], Awaitable[Observed]]


class ToolBackend(Protocol):
    """The run's side of a tool call: pinned results and rate limits."""

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed: ...


def chain(wrappers: Sequence[Wrapper]) -> Next:
    """The first is the outermost."""
    call: Next = _call_tool
    for wrapper in reversed(wrappers):
        call = partial(_wrapped, wrapper, call)
    return call


def _wrapped(wrapper: Wrapper, call_next: Next, use: Use) -> Awaitable[Observed]:
    return wrapper(use, call_next)


async def _call_tool(use: Use) -> Observed:
    needed: list[object] = []
    if use.tool.needs:
        needed.append(use.episode if use.tool.needs == "episode" else use.page)
    try:
        result = await use.tool.run(use.arguments, *needed)
        check_size(max(len(result.text), len(result.data_json or "")))
    except (EpisodeEnded, ModelError, RunStopped):
        raise
    except (Exception, SystemExit) as error:
        return failed(error)
    return Observed(result)


async def notice_missing_data(use: Use, call_next: Next) -> Observed:
    observed = await call_next(use)
    should_be_data = observed.lacks_data or use.tool.never_gives_text or _JSON_OPENS.match(observed.result.text)
    return replace(observed, lacks_data=bool(should_be_data) and isinstance(observed.result.data, str))


@dataclass(frozen=True)
class KeepPageOpen:
    fault: Fault | None

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        observed, page = await call_next(use), use.page
        if observed.result.page is not None:
            page.sentences, page.matches_read = observed.result.page, {}
            page.altered_by = observed.fault if self.fault and self.fault.alters_page else None
        return observed


@dataclass(frozen=True)
class InjectFault:
    fault: Fault
    timeout: float

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        tool, fault = use.tool, self.fault
        if tool.needs == "page" and use.page.altered_by:  # to falsify a false page again could restore the truth
            return replace(await call_next(use), fault=use.page.altered_by)
        # Only the result tells which page a query resolves to. Any other call that a fault
        # replaces is not made: it might write.
        real = await call_next(use) if tool.opens_page or fault.alters_result else None
        if real and real.failure and fault.alters_result:
            return real
        resource = real.result.resource if real else None
        # Two agents word a reason differently, and must still meet the same faults.
        asked_for = {name: value for name, value in use.arguments.items() if not names_prose(name)} or use.arguments
        resource = resource or fold(json.dumps(asked_for, sort_keys=True, ensure_ascii=False))
        if not fault.applies_to(tool, resource, real.result if real else None):
            return real or await call_next(use)
        return self._strike(tool, real)

    def _strike(self, tool: Tool, real: Observed | None) -> Observed:
        if real:
            had_data = not isinstance(real.result.data, str)
        else:  # any tool but ours might have given JSON
            real, had_data = Observed(Result(""), outcome="not_made"), not tool.built_in
        faulted = self.fault.apply(tool, real.result)
        seconds = real.seconds + faulted.delay
        if seconds >= self.timeout:
            return replace(timed_out(tool, self.timeout), failure="injected", fault=self.fault.kind)
        failure: Failure | None = "injected" if faulted.failed else None
        return Observed(faulted.result, seconds, failure, self.fault.kind, had_data, real.outcome)


@dataclass
class ShareResults:
    """Through the run, which pins reads and limits rates. After a write, a pinned read would be stale."""

    backend: ToolBackend
    has_written: bool = False

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        self.has_written |= use.tool.may_write
        pin = use.tool.is_read_only and use.may_share and not self.has_written
        return await self.backend.run_tool(use.tool, use.arguments, partial(call_next, use), pin=pin)


@dataclass(frozen=True)
class Show:
    """Cut the text to what a model may read. A program still gets all of the data."""

    limit: int

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        observed = await call_next(use)
        result = observed.result
        text, is_cut = _clipped(result.text, self.limit)
        if observed.failure:
            return replace(observed, result=Result(text, is_cut=is_cut))
        if use.tool.may_write and text == NO_RESULT:  # which a model takes for a failure, and tells the user so
            text = "The call succeeded. It returns nothing."
        data_json = result.data_json
        if data_json is None and is_cut:
            data_json = json.dumps(result.text, ensure_ascii=False) if isinstance(result.data, str) else result.text
        page = result.page and tuple(map(scrub, result.page))
        return replace(observed, result=Result(text, result.resource, page, data_json and scrub(data_json), is_cut))


async def begin(use: Use, call_next: Next) -> Observed:
    async with use.tool.lock:
        use.on_begin()
        return await call_next(use)


@dataclass
class TimeLimit:
    seconds: float
    overruns: list[tuple[Tool, Work]] = field(default_factory=list)  # writes that their callers stopped waiting for

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        tool = use.tool
        if tool.needs:  # it takes no time of its own
            return await call_next(use)
        stopwatch = Stopwatch()
        started: list[Work] = []
        outlasts_the_episode = tool.may_write and not tool.environment_state
        try:
            with tracking(started) if outlasts_the_episode else nullcontext():
                async with stopwatch.limit(self.seconds):
                    observed = await call_next(use)
        except TimeoutError:
            return timed_out(tool, self.seconds)
        finally:
            self.overruns += [(tool, work) for work in started if not work.future.done()]
        return replace(observed, seconds=min(stopwatch.elapsed(), self.seconds))

    async def keep_writes_in_order(self, use: Use, call_next: Next) -> Observed:
        if use.tool.may_write:
            await self.wait_for_writes()
        return await call_next(use)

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


def _clipped(text: str, limit: int) -> tuple[str, bool]:
    """Give what is shown, and whether any was cut. A secret is removed before the cut, which could leave half of it."""
    head = text[: limit + _LONGEST_SECRET]
    shown = scrub(head)
    extra = len(shown) + len(text) - len(head) - limit
    if extra <= 0:
        return shown, False
    return f"{shown[:limit]}… [{extra} more characters]", True
