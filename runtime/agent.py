"""`planfirst.Agent`: an architecture to put in a service."""

import asyncio
import logging
import os
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from planfirst.conversation import Conversation
from planfirst.errors import InputError
from planfirst.models.model import serving_models
from planfirst.runtime.config import AgentSpec
from planfirst.runtime.history import read_history
from planfirst.runtime.pausing import Approve, State
from planfirst.runtime.results import AgentEvent, AgentResult
from planfirst.runtime.serving import Job, Service
from planfirst.runtime.settings import AgentSettings
from planfirst.runtime.shipment import Shipment, ship_file, ship_spec
from planfirst.trace import Trace
from planfirst.util.background import BackgroundLoop
from planfirst.util.text import scrub
from planfirst.util.threads import start_thread, users_loop
from planfirst.util.variables import setting

History = Conversation | Sequence[Mapping[str, Any]]

_log = logging.getLogger("planfirst")


class Agent:
    """One architecture on one model. Make it once, and share it among requests and threads.

    The keywords are those of `compare` that shape an agent. `timeout` and `budget` are for each request.
    """

    def __init__(self, agent: AgentSpec, /, **settings: Any) -> None:
        self._open(partial(ship_spec, agent, settings))

    @classmethod
    def from_file(cls, file: str | os.PathLike[str], /, **settings: Any) -> Self:
        """The agent that `planfirst export DIR --agent NAME` defined. A keyword wins over the file."""
        shipped = cls.__new__(cls)
        shipped._open(partial(ship_file, Path(file).expanduser(), settings))
        return shipped

    @classmethod
    def from_run(cls, folder: str | os.PathLike[str], agent: AgentSpec, /, **settings: Any) -> Self:
        """The agent as a run measured it: with its prompts, examples, tools and model settings."""
        from planfirst.experiments.shipping import ship_from_run

        shipped = cls.__new__(cls)
        shipped._open(partial(ship_from_run, Path(folder).expanduser(), agent, settings))
        return shipped

    async def run(
        self,
        question: str,
        *,
        history: History | None = None,
        context: Any = None,
        timeout: float | None = None,  # noqa: ASYNC109
        budget: float | None = None,
    ) -> AgentResult:
        """Answer one question. A failure is not raised, but given as the status.

        In a conversation, `history` is that of the last result, or chat messages, or [] for the first message.
        `context` goes to each tool that takes a `planfirst.Context`, and never to the model.
        To cancel this stops its calls, and the `CancelledError` has the result so far as its `result`.
        """
        return await self._await(self._job(self._begin(question, history), context, timeout, budget))

    def run_sync(
        self,
        question: str,
        *,
        history: History | None = None,
        context: Any = None,
        timeout: float | None = None,
        budget: float | None = None,
    ) -> AgentResult:
        """`run`, for code that is not async."""
        return self._wait(self._job(self._begin(question, history), context, timeout, budget))

    def stream(
        self,
        question: str,
        *,
        history: History | None = None,
        context: Any = None,
        timeout: float | None = None,
        budget: float | None = None,
    ) -> AsyncGenerator[AgentEvent]:
        """`run`, as events. The last has the result. To close this early cancels the request."""
        return self._stream(self._job(self._begin(question, history), context, timeout, budget))

    async def resume(
        self,
        state: str,
        *,
        approve: Approve,
        reason: str = "",
        context: Any = None,
        timeout: float | None = None,  # noqa: ASYNC109
        budget: float | None = None,
    ) -> AgentResult:
        """Go on with a request whose status was `needs_approval`. Resume a state only once.

        `approve` is True, False, or the ids of some `pending` calls. The model is told the `reason` for the rest.
        """
        return await self._await(self._job(self._decide(state, approve, reason), context, timeout, budget))

    def resume_sync(
        self,
        state: str,
        *,
        approve: Approve,
        reason: str = "",
        context: Any = None,
        timeout: float | None = None,
        budget: float | None = None,
    ) -> AgentResult:
        """`resume`, for code that is not async."""
        return self._wait(self._job(self._decide(state, approve, reason), context, timeout, budget))

    def resume_stream(
        self,
        state: str,
        *,
        approve: Approve,
        reason: str = "",
        context: Any = None,
        timeout: float | None = None,
        budget: float | None = None,
    ) -> AsyncGenerator[AgentEvent]:
        """`resume`, as events."""
        return self._stream(self._job(self._decide(state, approve, reason), context, timeout, budget))

    def close(self) -> None:
        """Let its writes finish, then end its connections and servers. Garbage collection does this too."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _open(self, load: Callable[[BackgroundLoop], Shipment]) -> None:
        with ExitStack() as stack:
            loop = stack.enter_context(BackgroundLoop())  # of its own, so that the host's is left alone
            shipment = load(loop)
            self._models = shipment.models
            self._architecture = shipment.agent.config.architecture_name or "your own"
            self._first_history = Conversation() if shipment.agent.definition.holds_conversations else None
            service = Service(shipment, stack.enter_context(serving_models(shipment.models)))
            stack.callback(lambda: loop.run(service.close()))
            self._loop, self._service, self._process = loop, service, os.getpid()
            self._timeout, self._budget = self._limits(shipment.settings.timeout, shipment.settings.budget)
            self._close = weakref.finalize(self, _close_in, self._process, loop, stack.pop_all())

    def _limits(self, timeout: float | None, budget: float | None) -> tuple[float | None, float | None]:
        limits = AgentSettings.read({"timeout": timeout, "budget": budget})
        for model in self._models.values() if limits.budget else ():
            if model.price is None or model.sampling.max_tokens is None:
                raise InputError(
                    f"A budget needs a price and an output cap for {model.spec}. Give price= or max_tokens=."
                )
        return limits.timeout, limits.budget

    def _begin(self, question: str, history: History | None) -> State:
        if not (isinstance(question, str) and question.strip()):
            raise InputError("The question must be text, and not empty.")
        earlier = self._first_history if history is None else history
        if not (earlier is None or isinstance(earlier, Conversation)):
            earlier, rules = read_history(earlier)
            question = "\n\n".join([*rules, question])
        return State(architecture=self._architecture, question=scrub(question), earlier=earlier)

    def _decide(self, text: str, approve: Approve, reason: str) -> State:
        state = State.read(text)
        if state.architecture != self._architecture:
            raise InputError(f"This request was paused by {state.architecture}. Resume it with that agent.")
        state.decide(approve, reason)
        return state

    def _job(self, state: State, context: Any, timeout: float | None, budget: float | None) -> Job:
        timeout, budget = self._limits(timeout, budget)
        if state.had_context and context is None:
            raise InputError("This request had a context, which its state does not hold. Give context= again.")
        state.had_context = context is not None
        return Job(state, context, timeout or self._timeout, budget or self._budget)

    def _submit(self, job: Job, callers_loop: asyncio.AbstractEventLoop | None) -> Future[AgentResult]:
        if not self._close.alive:
            raise InputError("This agent has been closed. Make a new one.")
        if os.getpid() != self._process:
            raise InputError("This agent was made before the process forked. Make it in each worker process.")
        with setting(users_loop, callers_loop):
            return self._loop.submit(self._answer(job))

    async def _answer(self, job: Job) -> AgentResult:
        result = await self._service.answer(job)
        if job.cancelled.done() or result.status == "cancelled":
            _log_writes(result.trace)
        return result

    def _wait(self, job: Job) -> AgentResult:
        answering = self._submit(job, None)
        try:
            return answering.result()
        except KeyboardInterrupt as interrupt:
            job.cancelled.set_result(None)
            vars(interrupt)["result"] = answering.result()
            raise

    async def _await(self, job: Job) -> AgentResult:
        answering = asyncio.wrap_future(self._submit(job, asyncio.get_running_loop()))
        try:
            return await asyncio.shield(answering)
        except asyncio.CancelledError as error:
            job.cancelled.set_result(None)
            vars(error)["result"] = await asyncio.shield(answering)
            raise

    async def _stream(self, job: Job) -> AsyncGenerator[AgentEvent]:
        loop, events = asyncio.get_running_loop(), asyncio.Queue[AgentEvent | None]()

        def pass_on(event: AgentEvent) -> None:
            with suppress(RuntimeError):  # the caller's loop has closed
                loop.call_soon_threadsafe(events.put_nowait, event)

        answering = asyncio.wrap_future(self._submit(replace(job, on_stream=pass_on), loop))
        answering.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
        except (asyncio.CancelledError, GeneratorExit) as error:
            job.cancelled.set_result(None)
            vars(error)["result"] = await asyncio.shield(answering)
            raise
        yield AgentEvent("result", result=answering.result())


def _log_writes(trace: Trace) -> None:
    """Whoever cancelled the request may never read its result."""
    for call in trace.tool_calls:
        if call.may_have_written:
            _log.warning("A cancelled request called %s with %r. Its outcome: %s.", call.tool, call.input, call.outcome)


def _close_in(process: int, loop: BackgroundLoop, stack: ExitStack) -> None:
    """A forked child has no thread to close anything with. Nor can the loop's own thread wait for itself."""
    if os.getpid() != process:
        return
    if loop.is_current_thread():
        start_thread(stack.close)
    else:
        stack.close()
