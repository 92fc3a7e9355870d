"""Answer requests outside any run. Each is an episode with a budget of its own, and nothing outlives it."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from planfirst.approval import Approvals
from planfirst.context import tool_context
from planfirst.conversation import Conversation
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded, InputError, Reason, RunStopped
from planfirst.messages import Reply
from planfirst.models.ledger import NoLedger
from planfirst.models.limits import Budget
from planfirst.models.prices import billed, total_bill
from planfirst.models.providers import Address
from planfirst.models.quirks import ServerQuirks
from planfirst.playing import play
from planfirst.runtime.pausing import CHANGED, Journal, State
from planfirst.runtime.results import AgentEvent, AgentResult, Write
from planfirst.runtime.runtime import Connections, Runtime
from planfirst.runtime.shipment import Shipment
from planfirst.runtime.spans import Spans
from planfirst.runtime.watching import Watcher
from planfirst.tool_use import Observed
from planfirst.tool_wrappers import LONGEST_OVERRUN
from planfirst.toolbox import Toolbox
from planfirst.trace import Trace
from planfirst.util.variables import setting

NO_REPLY = "(no reply)"


@dataclass(frozen=True)
class Job:
    """A request, from its question or from a pause, up to its answer or its next pause."""

    state: State
    context: Any
    seconds: float | None
    budget: float | None  # for the whole request
    cancelled: Future[None] = field(default_factory=Future)
    on_stream: Callable[[AgentEvent], None] | None = None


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
        self._hides_reasoning: dict[str, bool] = {}

    async def answer(self, job: Job) -> AgentResult:
        """However the request ends, its result holds its writes."""
        state = job.state
        budget = Budget(job.budget, state.spent_usd)
        runtime = Runtime(self._connections, budget, _Memory())
        spans = Spans(self._agent.config, state.id, _conversation_id(state))
        watcher = Watcher(self._agent, runtime, Journal(state), spans, self._hides_reasoning, job.on_stream)
        episode = self._episode(state, watcher)
        with spans.during_request(), setting(tool_context, job.context):
            try:
                trace = await self._play(self._respond(episode), job)
            except EpisodeEnded as ended:
                events = tuple(sorted(episode.events, key=lambda event: event.id))
                trace = Trace(ended.status, None, events, ended.detail)
            finally:
                await runtime.close(wait_for_replies=False)
            if watcher.journal.is_replaying and trace.status not in ("timeout", "cancelled"):
                raise InputError(CHANGED)
            spans.end_request(episode, state.earlier, trace)
        committed = budget.committed - state.spent_usd  # with the calls that were lost, which may yet be billed
        state.spent_usd = budget.committed
        watcher.answer.finish(trace.answer or "")
        new = replace(trace, events=tuple(sorted(watcher.new_events, key=lambda event: event.id)))
        history = _history(state, episode, trace)
        return self._result(state, episode, new, history, committed, is_cut_short=watcher.journal.is_replaying)

    def _episode(self, state: State, watcher: Watcher) -> Episode:
        agent, messages = self._agent, iter([state.question])

        async def user(_: Conversation) -> str | None:
            return next(messages, None)

        # A call that was declined stays so, even if its tool has lost its mark since.
        decided = [decision.tool for decision in state.decisions]
        return Episode(
            agent.task_input(state.question),
            agent.definition.server.model[0],
            watcher,
            agent.toolbox(watcher, approve=decided),
            agent.prompts,
            hooks=watcher,
            user=None if state.earlier is None else user,
            conversation=state.earlier,
            approvals=Approvals(state.decisions, can_pause=True),
            now=state.asked_at,
        )

    async def _respond(self, episode: Episode) -> Trace:
        try:
            return await play(episode, self._agent.config.agent)
        finally:
            self._keep_overruns(episode.parts.toolbox)

    def _result(
        self,
        state: State,
        episode: Episode,
        trace: Trace,
        history: Conversation,
        committed: float,
        *,
        is_cut_short: bool,
    ) -> AgentResult:
        calls, models = trace.model_calls, self._connections.models
        cost = total_bill(billed(call.reply.usage, models[call.model].price) for call in calls)
        approvals = episode.parts.tools.approvals
        state.writes += [Write.of(call) for call in trace.tool_calls if call.writes]
        if trace.status == "needs_approval":
            state.pending = approvals.pending
        elif not is_cut_short:  # in its replay, where decisions that were used long ago seem unused
            state.writes += [Write.never_reached(decision) for decision in approvals.unused]
        return AgentResult(
            trace.answer or "",
            trace.status,
            trace.detail,
            sum(call.reply.usage.input for call in calls),
            sum(call.reply.usage.output for call in calls),
            cost,
            trace,
            history,
            state.writes,
            state.pending,
            state.model_dump_json() if state.pending else "",
            None if cost is None else max(0.0, round(committed - cost, 9)),
        )

    async def _play(self, episode: Coroutine[Any, Any, Trace], job: Job) -> Trace:
        """Raises `EpisodeEnded` if it is stopped from outside."""
        playing, loop = asyncio.create_task(episode), asyncio.get_running_loop()
        self._requests.add(playing)
        playing.add_done_callback(self._requests.discard)
        job.cancelled.add_done_callback(lambda _: loop.call_soon_threadsafe(playing.cancel))
        try:
            async with asyncio.timeout(job.seconds):
                return await playing
        except TimeoutError:
            raise EpisodeEnded("timeout", f"There was no answer within {job.seconds:g} s.") from None
        except asyncio.CancelledError:
            raise EpisodeEnded("cancelled", "The request was cancelled, or the agent was closed.") from None
        except RunStopped as stopped:
            if stopped.reason is Reason.BUDGET:
                detail = f"One more call could pass this request's budget of ${job.budget:g}."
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


def _conversation_id(state: State) -> str:
    return (state.earlier and state.earlier.id) or state.id


def _history(state: State, episode: Episode, trace: Trace) -> Conversation:
    """The conversation, with this exchange in it."""
    history = episode.conversation
    if state.earlier is None or trace.answer is None:
        reply = trace.answer or _in_place_of_a_reply(trace, episode.parts.tools.approvals)
        history = (state.earlier or Conversation()).after(state.question, trace.tool_calls, reply)
    return replace(history, id=_conversation_id(state))


def _in_place_of_a_reply(trace: Trace, approvals: Approvals) -> str:
    """It names the writes, since a history that is kept as chat messages holds no tool's result."""
    writes = [f"{call.tool}[{call.input}] gave: {call.text}" for call in trace.tool_calls if call.may_have_written]
    waiting = [f"A call to {call.tool} waited for approval, and was not made." for call in approvals.pending]
    return "\n".join([NO_REPLY, *writes, *waiting])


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
