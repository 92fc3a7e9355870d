"""One episode's model calls: number them, time them, and charge for each one that was sent."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from planfirst.clock import Clock
from planfirst.errors import EpisodeEnded, ModelError, RunStopped
from planfirst.hooks import CallStart
from planfirst.messages import EMBEDDINGS, Forwarded, ForwardedReply, LineListener, Reply, Request
from planfirst.recorder import Recorder
from planfirst.trace import ModelCall

TimedLineListener = Callable[[str, Clock], None]  # takes a line of a streamed reply, and the clock at its arrival


class ModelBackend(Protocol):
    """The run's side of a model call: the cache, the budget and the rate limits."""

    async def complete(
        self,
        model: str,
        request: Request,
        occurrence: int,
        on_line: LineListener | None,
        start: CallStart | None = None,
    ) -> Reply:
        """`occurrence` counts the identical requests made before, which keeps samples apart in the cache."""

    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]: ...


@dataclass(frozen=True, slots=True)
class _PendingCall:
    id: int
    after: tuple[int, ...]
    start: float
    role: str
    model: str
    request: Request
    occurrence: int
    started: CallStart


class ModelCaller:
    def __init__(self, backend: ModelBackend, recorder: Recorder) -> None:
        self._backend = backend
        self._recorder = recorder
        self._occurrences: Counter[tuple[str, str]] = Counter()
        self._pending: dict[int, _PendingCall] = {}

    async def send(
        self, model: str, request: Request, role: str, clock: Clock, on_line: TimedLineListener | None
    ) -> ModelCall:
        self._recorder.check_running(clock)
        occurrence = self._occurrences[model, request.key]
        self._occurrences[model, request.key] += 1
        id, start = self._recorder.next_id(), clock.now
        started = self._recorder.start("model", role)
        self._pending[id] = _PendingCall(id, clock.waited_for, start, role, model, request, occurrence, started)
        listener = (lambda line, seconds: on_line(line, Clock({id: start + seconds}))) if on_line else None
        call = await self._complete(self._pending[id], listener)
        if self._pending.pop(id, None):
            self._recorder.add_call(call, clock, started)
        return call

    async def embed(self, model: str, body: str, *, is_charged: bool) -> ForwardedReply:
        """`model` says which server gets the request."""
        try:
            reply = await self._backend.complete(model, Request((), forwarded=Forwarded(EMBEDDINGS, body)), 0, None)
        except (ModelError, RunStopped) as error:
            self._recorder.failure = error
            raise
        if is_charged:
            self._recorder.embeddings.append(reply.usage)
        assert reply.forwarded
        return reply.forwarded

    def count_tokens(self, model: str, request: Request) -> int:
        """Our own estimate of its input."""
        return sum(self._backend.part_tokens(model, request))

    async def record_abandoned(self) -> None:
        """Wait for the calls that the agent stopped waiting for, since they are billed all the same."""
        while self._pending and not self._recorder.failure:
            _, pending = self._pending.popitem()
            with suppress(ModelError, RunStopped, EpisodeEnded):
                self._recorder.add(await self._complete(pending, None), pending.started)

    async def _complete(self, call: _PendingCall, on_line: LineListener | None) -> ModelCall:
        try:
            reply = await self._backend.complete(call.model, call.request, call.occurrence, on_line, call.started)
        except (ModelError, RunStopped) as error:
            self._recorder.failure = error
            raise
        except EpisodeEnded:
            self._pending.pop(call.id, None)
            raise
        request, tokens = call.request, self._backend.part_tokens(call.model, call.request)
        return ModelCall(
            call.id,
            call.after,
            call.start,
            call.role,
            call.model,
            request.messages,
            tokens,
            reply,
            may_grow=request.may_grow,
            tools_json=request.tools_json,
        )
