"""Answer requests outside any run. Each is an episode with a budget of its own, and nothing outlives it."""

import asyncio
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from planfirst.conversation import Conversation
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded, Reason, RunStopped
from planfirst.messages import Reply, Request
from planfirst.models.ledger import NoLedger
from planfirst.models.limits import Budget
from planfirst.models.providers import Address
from planfirst.models.quirks import ServerQuirks
from planfirst.playing import play
from planfirst.runtime.backend import TaskBackend
from planfirst.runtime.runtime import Connections, Runtime
from planfirst.runtime.shipment import Shipment
from planfirst.tool_use import Observed
from planfirst.tool_wrappers import LONGEST_OVERRUN
from planfirst.toolbox import Toolbox
from planfirst.trace import Trace
from planfirst.util.text import scrub

NO_REPLY = "(no reply)"


class Service:
    def __init__(self, shipment: Shipment, addresses: Mapping[str, Address]) -> None:
        settings = shipment.settings
        is_limited = "concurrency" in settings.model_fields_set  # a run's default would throttle a service
        ledger = _QuirksLedger(dict(shipment.agent.definition.quirks))
        self._agent = shipment.agent
        self._connections = Connections(shipment.models, settings, ledger, settings.concurrency if is_limited else None)
        self._connections.open(addresses)
        self._requests: set[asyncio.Task[Trace]] = set()
        self._overruns: set[Future[Any]] = set()  # writes that have outlasted their requests

    async def answer(
        self,
        question: str,
        earlier: Conversation | None,
        seconds: float | None,
        budget: float | None,
        cancelled: Future[None],
    ) -> tuple[Trace, Conversation]:
        """Give the conversation too, with this exchange in it. However the request ends, both hold its writes."""
        agent, runtime = self._agent, Runtime(self._connections, Budget(budget), _Memory())
        messages = iter([scrub(question)])

        async def user(_: Conversation) -> str | None:
            return next(messages, None)

        toolbox = agent.toolbox(runtime)
        episode = Episode(
            agent.task_input(scrub(question)),
            agent.definition.server.model[0],
            _Uncounted(runtime, "request", 0),
            toolbox,
            agent.prompts,
            user=None if earlier is None else user,
            conversation=earlier,
        )

        async def respond() -> Trace:
            try:
                return await play(episode, agent.config.agent)
            finally:
                self._keep_overruns(toolbox)

        try:
            trace = await self._play(respond(), seconds, budget, cancelled)
        except EpisodeEnded as ended:
            trace = Trace(ended.status, None, tuple(sorted(episode.events, key=lambda event: event.id)), ended.detail)
        finally:
            await runtime.close(wait_for_replies=False)
        if earlier is not None and trace.answer is not None:
            return trace, episode.conversation
        reply = trace.answer or _in_place_of_a_reply(trace)
        return trace, (earlier or Conversation()).after(episode.question, trace.tool_calls, reply)

    async def _play(
        self, episode: Coroutine[Any, Any, Trace], seconds: float | None, budget: float | None, cancelled: Future[None]
    ) -> Trace:
        """Raises `EpisodeEnded` if it is stopped from outside."""
        playing, loop = asyncio.create_task(episode), asyncio.get_running_loop()
        self._requests.add(playing)
        playing.add_done_callback(self._requests.discard)
        cancelled.add_done_callback(lambda _: loop.call_soon_threadsafe(playing.cancel))
        try:
            async with asyncio.timeout(seconds):
                return await playing
        except TimeoutError:
            raise EpisodeEnded("timeout", f"There was no answer within {seconds:g} s.") from None
        except asyncio.CancelledError:
            raise EpisodeEnded("cancelled", "The request was cancelled, or the agent was closed.") from None
        except RunStopped as stopped:
            if stopped.reason is Reason.BUDGET:
                detail = f"One more call could pass this request's budget of ${budget:g}."
                raise EpisodeEnded("over_budget", detail) from None
            is_ours = stopped.reason in (Reason.USER_CODE, Reason.TOOL_UNAVAILABLE)
            raise EpisodeEnded("agent_error" if is_ours else "model_error", str(stopped)) from None

    def _keep_overruns(self, toolbox: Toolbox) -> None:
        for _, work in toolbox.time_limit.overruns:
            if not work.needs_users_loop:  # `close` may be what blocks that loop
                self._overruns.add(work.future)
                work.future.add_done_callback(self._overruns.discard)

    async def close(self) -> None:
        """End the requests under way, but let their writes finish."""
        for request in self._requests:
            request.cancel()
        await asyncio.gather(*self._requests, return_exceptions=True)
        if writes := [asyncio.wrap_future(future) for future in self._overruns.copy()]:
            await asyncio.wait([asyncio.gather(*writes, return_exceptions=True)], timeout=LONGEST_OVERRUN)
        await self._connections.close()


def _in_place_of_a_reply(trace: Trace) -> str:
    """It names the writes, since a history that is kept as chat messages holds no tool's result."""
    writes = [f"{call.tool}[{call.input}] gave: {call.text}" for call in trace.tool_calls if call.may_have_written]
    return "\n".join([NO_REPLY, *writes])


class _Uncounted(TaskBackend):
    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]:
        """Only a report needs our own counts, and a service should not wait for a tokenizer."""
        return ()


@dataclass
class _Memory:
    """A read-only result is pinned for one request, as it would be within an episode."""

    _replies: dict[str, Reply] = field(default_factory=dict)
    _pins: dict[str, Observed] = field(default_factory=dict)

    def reply(self, key: str) -> Reply | None:
        return self._replies.get(key)

    def save_reply(self, key: str, reply: Reply) -> None:
        self._replies[key] = reply

    def pinned(self, key: str) -> Observed | None:
        return self._pins.get(key)

    def pin(self, key: str, observed: Observed) -> None:
        self._pins[key] = observed


class _QuirksLedger(NoLedger):
    def __init__(self, known: dict[str, ServerQuirks]) -> None:
        self._known = known

    def quirks(self, model: str) -> ServerQuirks | None:
        return self._known.get(model)

    def save_quirks(self, model: str, quirks: ServerQuirks) -> None:
        self._known[model] = quirks
