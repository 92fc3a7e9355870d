"""One episode, as an agent reaches it over HTTP."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NoReturn, TypeVar

from planfirst.agents.external.options import ExternalOptions
from planfirst.agents.external.own_tools import OwnTools
from planfirst.agents.external.remedies import Remedy, find_remedy
from planfirst.agents.external.unseen_input import most_unseen_tokens
from planfirst.clock import Clock
from planfirst.episode import Episode
from planfirst.errors import AgentRefused, EpisodeEnded, ModelError, Reason, RunStopped
from planfirst.messages import Forwarded, ForwardedReply, Message, Request, Usage
from planfirst.models.apis.catalogue import ApiName
from planfirst.models.apis.parsed_request import ParsedRequest, parse_request
from planfirst.models.providers import split_model
from planfirst.trace import ModelCall, ToolCall

T = TypeVar("T")

TOOL_CALLS_FOR_EACH = 20  # model call that is allowed
# A stored result would come back before its parallel requests had all arrived, and they would look serial.
LONGEST_HOLD = 0.1  # seconds

# With OpenAI's codes.
_RECOVERABLE = {"context_overflow": "context_length_exceeded", "refused": "content_filter", "agent_error": None}
_STOPPED_WAITING = (
    "The agent stopped waiting for a model call, which may have been queued behind other episodes. "
    "Raise its client's time-out, or lower --concurrency."
)


class Refusal(Exception):
    """The agent is sent this as an HTTP error."""

    def __init__(self, message: str, *, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.error = {"type": "invalid_request_error", "code": code, "message": message}

    @classmethod
    def passing_on(cls, ended: EpisodeEnded) -> "Refusal":
        """The server's own error, since a framework may know how to mend it."""
        refusal = cls(str(ended), code=_RECOVERABLE[ended.status])
        if ended.response:
            refusal.status = ended.response.status
            refusal.error |= {name: value for name, value in json.loads(ended.response.error).items() if value}
        return refusal


@dataclass(eq=False)
class _Undelivered:
    key: str
    reply: asyncio.Task[ForwardedReply]
    client_has_left: Callable[[], bool]


class Relay:
    def __init__(self, episode: Episode, options: ExternalOptions, *, in_process: bool = False) -> None:
        self.episode = episode
        self.in_process = in_process
        self.ending: Exception | None = None  # the episode ends so, whatever the agent goes on to do
        self.last_refusal: EpisodeEnded | None = None  # it ends so, unless the agent recovers
        self.has_ended = asyncio.Event()
        self._options, self._max_calls = options, options.max_calls
        self._is_starting = not in_process  # it has not yet been asked anything
        self._refused: tuple[ApiName, dict[str, Any], str, EpisodeEnded] | None = None  # for its settings, and for good
        self._model_calls = self._tool_calls = 0
        self._delivered = episode.clock  # a request waits for all that was delivered before it arrived
        self._own_tools = OwnTools(episode)
        self._on_server: dict[str, tuple[Message, ...]] = {}  # conversations that the Responses API holds, by id
        self._usage_on_server: dict[str, Usage] = {}
        self._handling: set[asyncio.Task[Any]] = set()
        self._last_active = time.monotonic()
        self._undelivered: list[_Undelivered] = []
        self._is_owed_a_reply = False  # none has been delivered since its last request

    def touch(self) -> None:
        self._last_active = time.monotonic()

    def idle_for(self) -> float:
        return 0 if self._handling else time.monotonic() - self._last_active

    def begin_reply(self) -> None:
        """In a conversation, the limits are for each reply."""
        self._model_calls = self._tool_calls = 0
        self._is_starting = False

    async def check_not_refused(self) -> None:
        """An agent that the model's server will not serve has not failed its task, so the run stops."""
        if self._refused is None or self.ending:
            return
        api, body, beta, refusal = self._refused
        remedy = await find_remedy(
            body, str(refusal), lambda changed: self._send(api, changed, beta, self._delivered.copy())
        )
        message = f"Your agent cannot work with this model as it is. {refusal}"
        raise AgentRefused(message, **asdict(remedy or Remedy()))

    def end_reply(self) -> None:
        if self._is_owed_a_reply and any(call.client_has_left() for call in self._undelivered):
            self.ending = self.ending or ModelError(Reason.TIMEOUT, _STOPPED_WAITING)

    def close(self) -> None:
        self.end_reply()
        self.has_ended.set()
        for task in (*self._handling, *(call.reply for call in self._undelivered)):
            task.cancel()

    async def handle(self, work: Callable[[], Awaitable[T]]) -> T:
        if self.has_ended.is_set():
            raise Refusal(f"The episode has ended. {self.ending or ''}".strip())
        task = asyncio.current_task()
        assert task
        self._handling.add(task)
        try:
            return await work()
        except asyncio.CancelledError:
            raise Refusal("The episode has ended.") from None
        except (EpisodeEnded, ModelError, RunStopped) as ending:
            if isinstance(ending, EpisodeEnded) and ending.status in _RECOVERABLE:
                self.last_refusal = ending
                raise Refusal.passing_on(ending) from None
            self.ending = self.ending or ending
            self.has_ended.set()
            raise Refusal(f"The episode has ended. {ending}") from None
        finally:
            self._handling.discard(task)

    async def model_call(
        self, api: ApiName, body: dict[str, Any], beta: str, client_has_left: Callable[[], bool]
    ) -> ForwardedReply:
        """A client that timed out and asks again gets the reply that is already paid for."""
        key = Forwarded(api, json.dumps(body), beta).key
        call = next((call for call in self._undelivered if call.key == key and call.client_has_left()), None)
        if call is None:
            call = _Undelivered(key, asyncio.create_task(self._forward(api, body, beta)), client_has_left)
            self._undelivered.append(call)
        call.client_has_left, self._is_owed_a_reply = client_has_left, True
        try:
            return await asyncio.shield(call.reply)
        finally:
            if call.reply.done() and not client_has_left():
                self._undelivered.remove(call)
                self._is_owed_a_reply = False

    async def refuse(self, what: str, message: str, status: int = 400) -> NoReturn:
        """The agent may hide the error, so the trace keeps it."""
        self.episode.note("not_served", what)
        raise Refusal(message, status=status)

    async def _forward(self, api: ApiName, body: dict[str, Any], beta: str) -> ForwardedReply:
        for name in ("n", "background", "conversation"):
            if body.get(name) and (name, body[name]) != ("n", 1):
                await self.refuse(f"`{name}`", f"planfirst cannot meter `{name}`. Leave that out.")
        self._model_calls += 1
        if self._model_calls > self._max_calls:
            raise EpisodeEnded("step_limit", f"No answer after {self._max_calls} model calls; see max_calls=.")
        arrived, clock = time.monotonic(), self._delivered.copy()
        await self._own_tools.pass_through(self._read(api, body), clock)
        body = {name: value for name, value in body.items() if name not in self._options.drop}
        self.last_refusal = None
        try:
            call, parsed = await self._send(api, body, beta, clock)
        except EpisodeEnded as ended:
            if ended.reason is Reason.SETTING_REFUSED:
                self._refused = api, body, beta, ended
            raise
        if self._refused and bool(self._refused[1].get("tools")) == bool(body.get("tools")):
            self._refused = None  # but to go on with no tools is no recovery
        await self._deliver(call, call.reply.seconds, arrived, clock)
        self._own_tools.expect(call)
        if (reply := call.reply.forwarded) is None:  # the server gave an error, though the model had run
            self.last_refusal = EpisodeEnded.truncated() if call.reply.finish == "length" else None
            raise Refusal(call.reply.parse_error or str(self.last_refusal))
        if api == "responses":
            self._on_server[reply.id] = (*parsed.carried_over, call.reply.as_message())
            self._usage_on_server[reply.id] = call.reply.usage
        return reply

    async def _send(
        self, api: ApiName, body: dict[str, Any], beta: str, clock: Clock
    ) -> tuple[ModelCall, ParsedRequest]:
        parsed = self._read(api, body)
        forwarded = Forwarded(api, json.dumps(body), beta, most_unseen_tokens(body, self._usage_on_server))
        request = Request(parsed.messages, tools=parsed.tools, may_grow=True, forwarded=forwarded)
        return await self.episode.send(request, "agent", clock=clock), parsed

    async def embed(self, body: dict[str, Any]) -> ForwardedReply:
        """What it embeds as it starts, such as its documents, is paid for once and charged to no episode."""
        if not (isinstance(body.get("model"), str) and body.get("input")):
            raise Refusal("A request for embeddings needs a `model` and an `input`.")
        model = self._options.embeddings or self.episode.model
        if self._options.embeddings:
            body = body | {"model": split_model(model)[1]}
        reply = await self.episode.parts.models.embed(model, json.dumps(body), is_charged=not self._is_starting)
        self.touch()
        return reply

    async def count(self, api: ApiName, body: dict[str, Any]) -> int:
        parsed = self._read(api, body)
        return self.episode.parts.models.count_tokens(self.episode.model, Request(parsed.messages, tools=parsed.tools))

    async def tool_call(self, name: str, arguments: Mapping[str, Any]) -> ToolCall:
        self._tool_calls += 1
        if self._tool_calls > (most := TOOL_CALLS_FOR_EACH * self._max_calls):
            raise EpisodeEnded("step_limit", f"No answer after {most} tool calls; see max_calls=.")
        arrived, clock = time.monotonic(), self._delivered.copy()
        call = await self.episode.call(name, arguments, clock=clock)
        await self._deliver(call, call.seconds, arrived, clock)
        return call

    def _read(self, api: ApiName, body: dict[str, Any]) -> ParsedRequest:
        try:
            earlier = self._on_server.get(body.get("previous_response_id") or "", ())
            return parse_request(api, body, self.episode.question, earlier)
        except (LookupError, TypeError, AttributeError) as error:
            raise Refusal(f"This is not a request of the {api} API ({error!r}).") from None

    async def _deliver(self, call: ModelCall | ToolCall, seconds: float, arrived: float, clock: Clock) -> None:
        if (hold := min(seconds, LONGEST_HOLD) - (time.monotonic() - arrived)) > 0:
            await asyncio.sleep(hold)
        others = {id: at for id, at in self._delivered.arrivals.items() if id not in call.after}
        self._delivered.arrivals = others | dict(clock.arrivals)
        self.touch()
