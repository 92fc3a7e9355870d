"""Send requests to one server, and to no other."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2

from planfirst.errors import InputError, Reason, RunStopped, ToolError
from planfirst.tools.openapi.requests import Request
from planfirst.tools.served import as_result
from planfirst.toolspec import Result
from planfirst.util.network import http_options
from planfirst.util.text import clipped
from planfirst.util.values import LARGEST_VALUE, check_size

_MOST_REDIRECTS = 5
_LONGEST_ERROR = 2000  # characters
_LARGEST_DESCRIPTION = 50_000_000  # bytes
_SECONDS = 60  # for the description, or a check
_KINDS_OF_TEXT = ("text/", "json", "xml", "yaml", "urlencoded")


class Server:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.username:
            raise InputError("url= takes the API's address, with no query or password, such as http://localhost:8000.")
        self._url, self._headers = url.rstrip("/"), headers
        self._options = http_options(url)
        self._options.setdefault("verify", httpx2.create_ssl_context())  # once, since it is slow to make

    async def send(self, request: Request, own_headers: Mapping[str, str]) -> Result:
        headers = {"Accept": "application/json, */*;q=0.5", **request.headers, **own_headers}
        response, content = await self._exchange(
            request.method, self._url + request.path, params=request.query or None, headers=headers, **request.body
        )
        kind = response.headers.get("content-type", "text/").lower()
        if any(word in kind for word in _KINDS_OF_TEXT):
            text = httpx2.Response(200, headers={"content-type": kind}, content=content).text
        else:
            text = f"({kind}, {len(content):,} bytes, which cannot be shown)" if content else ""
        if not response.is_success:
            followed = " Its redirect was not followed." if response.is_redirect else ""
            raise ToolError(f"HTTP {response.status_code}: {clipped(text.strip(), _LONGEST_ERROR)}{followed}".strip())
        if not text.strip():
            return Result(f"HTTP {response.status_code}, with no content.")
        if "json" in kind and _is_json(text):
            return Result(text, data_json=None if text.lstrip().startswith(("{", "[")) else text)
        return as_result([text])

    async def check(self) -> str:
        response, _ = await self._exchange("HEAD", f"{self._url}/", headers=dict(self._headers), timeout=_SECONDS)
        return f"{self._url} answers, with HTTP {response.status_code} for its root. That tries no operation."

    async def fetch_description(self, address: str) -> str:
        """The run's headers go with it only to this server."""
        is_own = _origin(httpx2.URL(address)) == _origin(httpx2.URL(self._url))
        server = self if is_own else Server(address.partition("?")[0], {})
        response, content = await server._exchange(
            "GET", address, most=_LARGEST_DESCRIPTION, headers=dict(server._headers), timeout=_SECONDS
        )
        if not response.is_success:
            raise InputError(f"{address} answered HTTP {response.status_code}. Give its final address, or a file.")
        return content.decode("utf-8-sig", "replace")

    async def _exchange(
        self, method: str, url: str, most: int = 4 * LARGEST_VALUE, **given: Any
    ) -> tuple[httpx2.Response, bytes]:
        # A client for each call, so that no cookie passes from one episode or user to another.
        async with httpx2.AsyncClient(timeout=None, **self._options) as client:
            request = client.build_request(method, url, **given)
            try:
                for hop in range(_MOST_REDIRECTS + 1):
                    response = await client.send(request, stream=True)
                    if not (hop < _MOST_REDIRECTS and response.next_request and _may_follow(response)):
                        break
                    await response.aclose()
                    request = response.next_request
                return response, await _read(response, most)
            except httpx2.HTTPError as error:
                if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) and hop == 0:
                    message = f"Cannot reach {self._url} ({error!r}). Check the address, and that its server is up."
                    raise RunStopped(Reason.TOOL_UNAVAILABLE, message) from None
                raise ToolError(f"The server's reply was lost ({error!r}).") from None


def _may_follow(response: httpx2.Response) -> bool:
    """After a 301 or a 302 a write would become a read, and seem to have been made."""
    assert response.next_request
    sent, following = response.request, response.next_request
    is_same_call = following.method == sent.method or response.status_code == 303
    return is_same_call and _origin(following.url) == _origin(sent.url)


def _origin(url: httpx2.URL) -> tuple[object, ...]:
    return url.scheme, url.host, url.port


async def _read(response: httpx2.Response, most: int) -> bytes:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > most:
            check_size(len(content))
    return bytes(content)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
