"""The proxy: one server on loopback, which hands each request to the episode whose key it carries."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from aiohttp import web

from planfirst.agents.external.mcp import answer_mcp
from planfirst.agents.external.options import ExternalOptions
from planfirst.agents.external.relay import Refusal, Relay
from planfirst.episode import Agent, Episode
from planfirst.models.apis.catalogue import ApiName
from planfirst.util.background import start_loop
from planfirst.util.text import scrub

LONGEST_BLOCK = 10.0  # seconds for which an agent in this process may keep the run from answering it

_LARGEST_REQUEST = 64 << 20  # bytes
_PATHS: dict[str, ApiName] = {"chat/completions": "chat", "responses": "responses", "messages": "messages"}
_COUNTING_PATHS: dict[str, ApiName] = {"responses/input_tokens": "responses", "messages/count_tokens": "messages"}
_WRONG_KEY = (
    "This is planfirst's proxy, and that is not the key of an episode under way. "
    "Use the OPENAI_API_KEY or ANTHROPIC_API_KEY that the process was started with, or `episode.api_key`."
)
_BLOCKED = "This call is blocking the run, which must answer it. Use an async client, or `asyncio.to_thread`."


def new_key() -> str:
    return f"planfirst-{secrets.token_hex(16)}"


class Proxy:
    """It starts when it is first needed, and ends with the run. It has its own thread, and episodes have the run's."""

    def __init__(self) -> None:
        self.url = ""
        self._relays: dict[str, Relay] = {}

    @contextmanager
    def serving(self, relay: Relay, key: str) -> Iterator[Relay]:
        if not self.url:
            self._start()
        self._relays[key] = relay
        try:
            yield relay
        finally:
            del self._relays[key]
            relay.close()

    async def run_in_process(self, agent: Agent, episode: Episode) -> object:
        """Run a user's agent, which may point a client of its own at `episode.base_url`."""
        key = new_key()
        with self.serving(Relay(episode, ExternalOptions(max_calls=1000), in_process=True), key) as relay:
            episode.base_url, episode.api_key = f"{self.url}/v1", key
            try:
                answer, failure = await agent(episode), None
            except Exception as error:
                answer, failure = None, relay.last_refusal or error
            await relay.check_not_refused()
        if ending := relay.ending or failure:
            raise ending
        return answer

    def _start(self) -> None:
        app = web.Application(client_max_size=_LARGEST_REQUEST, middlewares=[_refusals_as_errors])
        for path, api in _PATHS.items():
            # Anthropic's SDK adds /v1 itself, and may be given `episode.base_url`.
            app.router.add_post(f"/{{v1:(v1/)*}}{path}", partial(self._model_call, api))
        for path, api in _COUNTING_PATHS.items():
            app.router.add_post(f"/{{v1:(v1/)*}}{path}", partial(self._count_tokens, api))
        app.router.add_post("/{v1:(v1/)*}embeddings", self._embed)
        app.router.add_route("*", "/{key}/mcp", self._mcp)
        app.router.add_route("*", "/{path:.*}", self._not_served)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)

        async def listen() -> int:
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
            return int(runner.addresses[0][1])

        self._run_loop, (loop, thread) = asyncio.get_running_loop(), start_loop()
        self.url = f"http://127.0.0.1:{asyncio.run_coroutine_threadsafe(listen(), loop).result()}"

        async def close_with_the_run() -> None:
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(runner.cleanup(), loop))
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                loop.close()

        self._keeper = asyncio.create_task(close_with_the_run())

    async def _model_call(self, api: ApiName, request: web.Request) -> web.Response:
        relay, body = self._relay_of(request), await _json_of(request)
        beta = ",".join(request.headers.getall("anthropic-beta", ()))
        call = partial(relay.model_call, api, body, beta, lambda: request.transport is None)
        reply = await self._on_the_run(relay, call)
        return web.Response(
            text=reply.body, content_type="text/event-stream" if reply.is_stream else "application/json"
        )

    async def _embed(self, request: web.Request) -> web.Response:
        relay, body = self._relay_of(request), await _json_of(request)
        reply = await self._on_the_run(relay, partial(relay.embed, body))
        return web.Response(text=reply.body, content_type="application/json")

    async def _count_tokens(self, api: ApiName, request: web.Request) -> web.Response:
        relay, body = self._relay_of(request), await _json_of(request)
        return web.json_response({"input_tokens": await self._on_the_run(relay, partial(relay.count, api, body))})

    async def _mcp(self, request: web.Request) -> web.Response:
        relay = self._relay_of(request)
        if request.method != "POST":  # it has no session to end, and nothing to say unasked
            return web.Response(status=405, headers={"Allow": "POST"})
        answer = await self._on_the_run(relay, partial(answer_mcp, relay, await _json_of(request)))
        return web.json_response(answer) if answer else web.Response(status=202)

    async def _not_served(self, request: web.Request) -> web.Response:
        relay = self._relay_of(request)
        message = (
            f"planfirst's proxy serves Chat Completions, Responses, Messages and embeddings, and not {request.path}. "
            "Give the client that needs it a base URL and a key of its own."
        )
        if request.method == "POST":  # a client may look for a list of models, and does as well without
            await self._on_the_run(relay, partial(relay.refuse, scrub(request.path[:100]), message, 404))
        raise Refusal(message, status=404)

    def _relay_of(self, request: web.Request) -> Relay:
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        for key in (bearer, request.headers.get("X-Api-Key"), request.match_info.get("key")):
            if key and (relay := self._relays.get(key)):
                return relay
        raise Refusal(_WRONG_KEY, status=401)

    async def _on_the_run(self, relay: Relay, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        has_begun: Future[None] = Future()

        async def begin() -> Any:
            if not has_begun.set_running_or_notify_cancel():
                return None
            has_begun.set_result(None)
            return await relay.handle(work)

        outcome = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(begin(), self._run_loop))
        if relay.in_process:
            await asyncio.wait([outcome], timeout=LONGEST_BLOCK)
            if has_begun.cancel():
                raise Refusal(_BLOCKED)
        return await outcome


async def _json_of(request: web.Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.read())
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal("The request's body is not a JSON object.")
    return body


@web.middleware
async def _refusals_as_errors(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """In a form that both SDKs read. Neither may retry it, since the run has done any retrying."""
    try:
        return await handler(request)
    except Refusal as refusal:
        headers = {"x-should-retry": "false"}
        return web.json_response({"type": "error", "error": refusal.error}, status=refusal.status, headers=headers)
