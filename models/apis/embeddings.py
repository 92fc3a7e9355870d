"""OpenAI's embeddings, which only an agent of the user's asks for."""

import asyncio
import json
import time
from dataclasses import replace

from planfirst.messages import ForwardedReply, LineListener, Reply, Request
from planfirst.models.apis.chat_completions import ChatCompletions
from planfirst.models.prices import billed
from planfirst.models.quirks import ServerQuirks
from planfirst.models.usage import read_charge, read_usage


class Embeddings(ChatCompletions):
    path = "embeddings"

    async def send(self, request: Request, quirks: ServerQuirks, on_line: LineListener | None) -> Reply:
        assert request.forwarded
        body, started = json.loads(request.forwarded.body), time.perf_counter()
        try:
            async with asyncio.timeout(self._model.request_timeout):
                response = await self.post(body | {"model": self.address.name}, {})
                text = (await response.aread()).decode()
            reported = json.loads(text).get("usage")
        except Exception as error:
            failure = self._as_failure(error)
            failure.hint = "If it has no such embeddings, name a model that has, with :embeddings=MODEL on your agent."
            raise failure from None
        usage = read_usage(reported, 0, 0)
        if not usage.input:
            usage = read_usage(None, self._count(body.get("input")), 0)
        usage = replace(usage, charged=billed(replace(usage, charged=read_charge(reported)), self._model.price))
        return Reply("", usage, time.perf_counter() - started, forwarded=ForwardedReply(text))

    def _count(self, given: object) -> int:
        """The input is text, or tokens, or a list of either."""
        if isinstance(given, list):
            return sum(map(self._count, given))
        return self._model.counter.count(given) if isinstance(given, str) else 1
