"""What the three APIs share: one attempt, from a request to a reply or a failure."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

import httpx2

from planfirst.errors import Reason
from planfirst.messages import Finish, LineListener, Reply, Request, Usage
from planfirst.models.apis.completion import Completion, read_native_call
from planfirst.models.apis.forwarding import ReplyRecorder, forwarded_body
from planfirst.models.apis.lines import LineTimer, TextReporter
from planfirst.models.apis.transport import connection_failure
from planfirst.models.apis.wire_request import WireRequest, wire_request
from planfirst.models.failures import Failure, classify
from planfirst.models.model import Model
from planfirst.models.prices import TIER_FACTORS
from planfirst.models.providers import Address
from planfirst.models.quirks import ServerQuirks
from planfirst.models.usage import read_charge, read_usage
from planfirst.util.text import scrub

_BROKEN_OFF = ("error", "abort", "aborted", "cancelled", "canceled", "timeout", "insufficient_system_resource")
# Errors that some servers give where others give a reply.
_FINISH_FOR: dict[Reason, Finish] = {Reason.UNREADABLE_OUTPUT: "malformed", Reason.OUTPUT_CAP: "length"}


class HttpApi(ABC):
    takes_stop_strings: ClassVar[bool] = True

    def __init__(self, model: Model, address: Address) -> None:
        self.address = address
        self._model = model

    @abstractmethod
    def body(self, request: WireRequest) -> dict[str, Any]: ...

    @abstractmethod
    def new_completion(self, request: WireRequest) -> Completion: ...

    @abstractmethod
    async def post(self, body: dict[str, Any], headers: dict[str, str]) -> httpx2.Response: ...

    @abstractmethod
    def events(self, response: httpx2.Response) -> AsyncGenerator[Any]:
        """Parse a stream."""

    @abstractmethod
    def server_failure(self, error: Exception) -> Failure | None:
        """None unless this is how the SDK reports a server's error."""

    @abstractmethod
    async def close(self) -> None: ...

    async def send(self, request: Request, quirks: ServerQuirks, on_line: LineListener | None) -> Reply:
        wire = wire_request(request, self._model, self.address.name, quirks)
        completion, lines = self.new_completion(wire), LineTimer(on_line)
        reporters = (lines, TextReporter(request.on_text))
        if request.forwarded:
            body = forwarded_body(request.forwarded, self._model, self.address.name, quirks)
            recorder = ReplyRecorder(request.forwarded, body)
        else:
            body, recorder = self.body(wire), None
        try:
            async with asyncio.timeout(self._model.request_timeout):
                response = await self.post(body, _headers_of(request))
                await self._read_into(completion, response, reporters, recorder, streamed=bool(body.get("stream")))
            if completion.is_empty or str(completion.finish_reason).lower() in _BROKEN_OFF:
                message = "The server's reply holds no whole completion."
                raise Failure(Reason.SERVER_ERROR, message, possibly_billed=True, is_not_an_api=completion.is_empty)
        except Exception as error:
            failure = self._as_failure(error)
            if failure.reason in _FINISH_FOR:
                return self._reply_in_place_of(failure, request, wire.cap, completion, lines.elapsed())
            if completion.usage and not (usage := self._usage(request, completion)).estimated:
                failure.usage = usage
            raise failure from None
        if recorder:
            return replace(self._reply(request, completion, lines, stop_was_sent=False), forwarded=recorder.reply())
        stop_was_sent = bool(wire.stop and self.takes_stop_strings) or "stop" in body
        reply = self._reply(request, completion, lines, stop_was_sent=stop_was_sent)
        return reply if stop_was_sent else _cut_at_stop(reply, request)

    async def _read_into(
        self,
        completion: Completion,
        response: httpx2.Response,
        reporters: tuple[LineTimer, TextReporter],
        recorder: ReplyRecorder | None,
        *,
        streamed: bool,
    ) -> None:
        if not (streamed and "event-stream" in response.headers.get("content-type", "")):
            document = _as_object(_as_json(await response.aread()))
            if recorder:
                recorder.add_whole(document)
            completion.add(document)
            return
        async with aclosing(self.events(response)) as events:
            async for event in events:
                if recorder:  # first, since reading an event may change it
                    recorder.add_event(_as_object(event))
                completion.add(_as_object(event))
                for reporter in reporters:
                    reporter.report_new(completion)
        if not completion.finish_reason:
            raise ValueError("the stream broke off")

    def _as_failure(self, error: Exception) -> Failure:
        if isinstance(error, Failure):
            return error
        return self.server_failure(error) or connection_failure(error, self._model.request_timeout)

    def _reply(self, request: Request, completion: Completion, lines: LineTimer, *, stop_was_sent: bool) -> Reply:
        (text, reasoning), usage = completion.split(), self._usage(request, completion)
        finish = completion.finish(stop_was_sent=stop_was_sent)
        if finish == "malformed":
            return Reply(
                "", usage, lines.elapsed(), finish, reasoning, parse_error=scrub(str(completion.finish_reason))
            )
        calls = tuple(map(read_native_call, completion.tool_calls))
        state = completion.provider_state()
        kept = scrub(json.dumps(state, ensure_ascii=False)) if state else ""
        reply = Reply(text, usage, lines.elapsed(), finish, reasoning, calls, lines.times_in(text), kept)
        category = scrub(completion.refusal_category)
        return replace(reply, reasoning_was_unmarked=completion.has_unmarked_reasoning, refusal_category=category)

    def _reply_in_place_of(
        self, failure: Failure, request: Request, cap: int | None, completion: Completion, seconds: float
    ) -> Reply:
        """The model ran, so the agent is charged for it, as it would be on any other server."""
        completion.add_text(failure.generation)
        usage, finish = self._usage(request, completion), _FINISH_FOR[failure.reason]
        if finish == "length":
            return Reply("", replace(usage, output=cap) if usage.estimated and cap else usage, seconds, finish)
        return Reply("", usage, seconds, finish, parse_error=str(failure))

    def _usage(self, request: Request, completion: Completion) -> Usage:
        written = completion.written()
        usage = read_usage(completion.usage, 1, len(written))
        if usage.estimated:  # count only then: most servers do it for us
            counter = self._model.counter
            usage = read_usage(completion.usage, counter.request(request), counter.count(written))
        tier, asked = completion.service_tier, self._model.service_tier
        if not tier and TIER_FACTORS.get(asked or "", 1) > 1:  # a discount must be confirmed, but a premium need not
            tier = asked
        charged = read_charge(completion.usage)
        if not tier and charged is None:
            return usage
        return replace(usage, service_tier=scrub(str(tier or ""))[:40], charged=charged)


def _headers_of(request: Request) -> dict[str, str]:
    return {"anthropic-beta": request.forwarded.beta} if request.forwarded and request.forwarded.beta else {}


def _cut_at_stop(reply: Reply, request: Request) -> Reply:
    """Give the text that a server with stop strings would have given. What follows it is paid for all the same."""
    found = [place for stop in request.stop if stop.strip() and (place := reply.text.find(stop)) >= 0]
    if not found or reply.finish not in ("stop", "length"):
        return reply
    return replace(reply, text=reply.text[: min(found)], finish="stop")


def _as_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        if data.lstrip().startswith(b"{"):  # cut off on the way
            raise
        return data[:200].decode(errors="replace")  # such as a login page


def _as_object(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise classify(200, document, {})
    return document
