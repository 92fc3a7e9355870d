"""`planfirst.Agent`: an architecture to put in a service."""

import asyncio
import logging
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from planfirst.conversation import Conversation
from planfirst.errors import InputError, Status
from planfirst.models.model import serving_models
from planfirst.models.prices import billed, total_bill
from planfirst.runtime.config import AgentSpec
from planfirst.runtime.history import read_history
from planfirst.runtime.serving import Service
from planfirst.runtime.settings import AgentSettings
from planfirst.runtime.shipment import Shipment, ship_file, ship_spec
from planfirst.trace import Trace
from planfirst.util.background import BackgroundLoop
from planfirst.util.threads import start_thread, users_loop
from planfirst.util.variables import setting

History = Conversation | Sequence[Mapping[str, Any]]

_log = logging.getLogger("planfirst")


@dataclass(frozen=True)
class AgentResult:
    text: str  # empty if it gave no answer
    status: Status
    detail: str  # why the status is not `answered`
    input_tokens: int
    output_tokens: int
    cost_usd: float | None  # None if a model has no known price
    trace: Trace = field(repr=False)
    history: Conversation = field(repr=False)  # to give with the user's next message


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
        timeout: float | None = None,  # noqa: ASYNC109
        budget: float | None = None,
    ) -> AgentResult:
        """Answer one question. A failure is not raised, but given as the status.

        In a conversation, `history` is that of the last result, or chat messages, or [] for the first message.
        To cancel this stops its calls, and the `CancelledError` has the result so far as its `result`.
        """
        cancelled: Future[None] = Future()
        with setting(users_loop, asyncio.get_running_loop()):
            answering = asyncio.wrap_future(self._submit(question, history, timeout, budget, cancelled))
        try:
            return await asyncio.shield(answering)
        except asyncio.CancelledError as error:
            cancelled.set_result(None)
            vars(error)["result"] = await asyncio.shield(answering)
            raise

    def run_sync(
        self,
        question: str,
        *,
        history: History | None = None,
        timeout: float | None = None,
        budget: float | None = None,
    ) -> AgentResult:
        """`run`, for code that is not async."""
        cancelled: Future[None] = Future()
        with setting(users_loop, None):
            answering = self._submit(question, history, timeout, budget, cancelled)
        try:
            return answering.result()
        except KeyboardInterrupt as interrupt:
            cancelled.set_result(None)
            vars(interrupt)["result"] = answering.result()
            raise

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

    def _submit(
        self,
        question: str,
        history: History | None,
        timeout: float | None,
        budget: float | None,
        cancelled: Future[None],
    ) -> Future[AgentResult]:
        if not (isinstance(question, str) and question.strip()):
            raise InputError("The question must be text, and not empty.")
        if not self._close.alive:
            raise InputError("This agent has been closed. Make a new one.")
        if os.getpid() != self._process:
            raise InputError("This agent was made before the process forked. Make it in each worker process.")
        timeout, budget = self._limits(timeout, budget)
        earlier = self._first_history if history is None else history
        if not (earlier is None or isinstance(earlier, Conversation)):
            earlier, rules = read_history(earlier)
            question = "\n\n".join([*rules, question])
        answering = self._answer(question, earlier, timeout or self._timeout, budget or self._budget, cancelled)
        return self._loop.submit(answering)

    async def _answer(
        self,
        question: str,
        earlier: Conversation | None,
        seconds: float | None,
        budget: float | None,
        cancelled: Future[None],
    ) -> AgentResult:
        trace, history = await self._service.answer(question, earlier, seconds, budget, cancelled)
        if trace.status == "cancelled":
            _log_writes(trace)
        calls, models = trace.model_calls, self._models
        return AgentResult(
            trace.answer or "",
            trace.status,
            trace.detail,
            sum(call.reply.usage.input for call in calls),
            sum(call.reply.usage.output for call in calls),
            total_bill(billed(call.reply.usage, models[call.model].price) for call in calls),
            trace,
            history,
        )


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
