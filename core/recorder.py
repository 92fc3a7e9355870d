"""Record an episode's events, and decide how it ended."""

from itertools import count
from typing import Literal

from planfirst.clock import Clock
from planfirst.errors import EpisodeEnded, ModelError, RunStopped, with_location
from planfirst.hooks import CallStart, Hooks, current_call
from planfirst.messages import Usage
from planfirst.toolspec import Arguments
from planfirst.trace import Event, ModelCall, ToolCall, Trace
from planfirst.util.text import scrub


class Recorder:
    """One episode's events, failures and time-outs. An agent that catches a failure cannot hide it."""

    def __init__(self, timeout: float | None = None, hooks: Hooks | None = None) -> None:
        self.events: list[Event] = []
        self.embeddings: list[Usage] = []
        self.failure: ModelError | RunStopped | None = None
        self._timed_out: EpisodeEnded | None = None
        self._timeout = timeout
        self.hooks = hooks or Hooks()
        self._ids = count()

    def next_id(self) -> int:
        return next(self._ids)

    def start(
        self, kind: Literal["model", "tool"], name: str, input: str = "", arguments: Arguments | None = None
    ) -> CallStart:
        start = CallStart(kind, name, input, arguments, current_call.get())
        self.hooks.on_start(start)
        return start

    def add(self, event: Event, start: CallStart | None = None) -> None:
        self.events.append(event)
        self.hooks.on_event(event, start)

    def add_call(self, call: ModelCall | ToolCall, clock: Clock, start: CallStart | None = None) -> None:
        """Record a call, and move the caller's clock to its end."""
        self.add(call, start)
        clock.advance_to(call.id, call.end)
        self.check_running(clock)

    def check_running(self, clock: Clock) -> None:
        if self.failure:
            raise self.failure
        # Each branch goes by its own clock, so that parallel branches end alike in any order.
        if self._timeout is not None and clock.now > self._timeout:
            self._timed_out = EpisodeEnded("timeout", f"The episode took over {self._timeout:g} s; see --timeout.")
            raise self._timed_out

    def trace(self, ending: BaseException, *, oracle: bool) -> Trace:
        """Build the trace of an episode that ended in this way. Raises `RunStopped` if it must not be scored."""
        match self.failure or self._timed_out or ending:
            case RunStopped() as stopped:
                raise stopped
            case EpisodeEnded() as ended:
                pass
            case ModelError() as failure:
                ended = EpisodeEnded("model_error", str(failure))
            case crash:
                ended = EpisodeEnded("agent_error", with_location(crash))
        events = tuple(sorted(self.events, key=lambda event: event.id))
        detail, embeddings = scrub(ended.detail), tuple(self.embeddings)
        return Trace(ended.status, ended.answer, events, detail, oracle, reason=ended.reason, embeddings=embeddings)
