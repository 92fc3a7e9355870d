"""Send through the openai SDK, which serves both of OpenAI's APIs."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, ClassVar

import httpx2
import openai

from planfirst.models.apis.http_api import HttpApi
from planfirst.models.apis.transport import SDK_OPTIONS, custom_header_names
from planfirst.models.failures import Failure, classify
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.util.network import http_options

END_OF_STREAM = {"type": "[DONE]"}


class OpenAiApi(HttpApi):
    path: ClassVar[str]

    def __init__(self, model: Model, address: Address) -> None:
        super().__init__(model, address)
        self._url = f"{address.base_url}/{self.path}"  # whole, so that the SDK need not join it each time
        self._sdk = openai.AsyncOpenAI(
            base_url=address.base_url,
            api_key=address.key or "none",  # given none, the SDK would send OPENAI_API_KEY to anyone
            default_headers=_headers_to_withhold(address),
            http_client=openai.DefaultAioHttpClient(**http_options(address.base_url)),
            **SDK_OPTIONS,
        )

    async def post(self, body: dict[str, Any], headers: dict[str, str]) -> httpx2.Response:
        streamed = bool(body.get("stream"))
        return await self._sdk.post(
            self._url, cast_to=httpx2.Response, body=body, stream=streamed, options={"headers": headers}
        )

    async def events(self, response: httpx2.Response) -> AsyncGenerator[Any]:
        async with _EventStream(cast_to=object, response=response, client=self._sdk) as events:
            async for event in events:
                yield event
        if events.is_done:
            yield END_OF_STREAM

    def server_failure(self, error: Exception) -> Failure | None:
        if isinstance(error, openai.APIStatusError):
            return classify(error.status_code, error.body or error.response.text, error.response.headers)
        if isinstance(error, openai.APIError) and error.body:  # an error inside a stream
            return classify(200, {"error": error.body}, {})
        return None

    async def close(self) -> None:
        await self._sdk.close()


class _EventStream(openai.AsyncStream[object]):
    """The SDK's stream parser. It also notes `[DONE]`, without which a broken stream can look like a whole one."""

    is_done = False

    async def _iter_events(self) -> AsyncIterator[Any]:
        async with aclosing(super()._iter_events()) as events:  # type: ignore[type-var]
            async for event in events:
                self.is_done = event.data.startswith("[DONE]")
                if event.data:  # an empty event only keeps the connection open
                    yield event


def _headers_to_withhold(address: Address) -> dict[str, Any]:
    """The SDK adds these from the environment. They are meant for OpenAI alone."""
    if address.key_variable == "OPENAI_API_KEY":
        return {}
    names = ["OpenAI-Organization", "OpenAI-Project", *custom_header_names("OPENAI_CUSTOM_HEADERS")]
    return {**dict.fromkeys(names, openai.Omit()), "Authorization": f"Bearer {address.key or 'none'}"}
