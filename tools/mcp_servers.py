"""The tools of an MCP server, over stdio or streamable HTTP."""

import asyncio
import json
import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from planfirst.errors import InputError, Reason, RunStopped, ToolError, unknown
from planfirst.schemas import as_one_object
from planfirst.secrecy import keep_secret
from planfirst.tools.served import Headers, as_result, check_arguments
from planfirst.toolspec import Arguments, Effects, Result, Tool, as_tool_name, without_booleans
from planfirst.util.background import BackgroundLoop
from planfirst.util.extras import require_extra
from planfirst.util.machine import split_command
from planfirst.util.network import is_loopback
from planfirst.util.tether import Tether
from planfirst.util.text import plural
from planfirst.util.unfinished import run_on
from planfirst.util.values import NO_RESULT

START_SECONDS = 60


def mcp(
    loop: BackgroundLoop,
    *,
    command: str | None = None,
    url: str | None = None,
    only: tuple[str, ...] = (),
    env: tuple[str, ...] = (),
    header: tuple[str, ...] = (),
    header_env: tuple[str, ...] = (),
    token_env: str | None = None,
    context_header: tuple[str, ...] = (),
) -> list[Tool]:
    """An MCP server's tools. env= names variables to pass to a command; token_env= the one with a URL's token.

    `only=a+b` picks tools, and a URL takes headers as `openapi` does. A tool's `readOnlyHint`, `destructiveHint` or
    `idempotentHint` declares it. The server's instructions are added to the agent's. If it dies, that call fails, and
    the next starts it again.
    """
    require_extra("mcp", "--tools mcp")
    if (command is None) == (url is None):
        raise InputError('Write --tools "mcp:command=python server.py", or --tools mcp:url=URL.')
    if command and (header or context_header):
        raise InputError("Only an MCP server with a url= can be sent headers. Give a command variables, with env=.")
    for name in filter(None, (*env, token_env)):
        if name not in os.environ:
            raise InputError(f"The MCP server is to be given {name}, which is not set. Set it.")
    for _, secret in parse_qsl(urlsplit(url or "").query):
        keep_secret(secret)
    logging.getLogger("mcp").addHandler(logging.NullHandler())
    headers = Headers.read(header, header_env, token_env, context_header)
    has_credentials = any(name.casefold() == "authorization" for name in headers.names)
    if url and has_credentials and not (url.startswith("https:") or is_loopback(url)):
        raise InputError(f"A token would reach {url} unencrypted. Give its https address.")
    server = _Server(command, url, {name: os.environ[name] for name in env}, headers)
    try:
        listed = {tool.name: tool for tool in loop.run(server.list_tools())}
    except RunStopped as error:
        raise InputError(str(error)) from error
    for name in only:
        if name not in listed:
            raise unknown("MCP tool", name, listed)
    if not listed:
        raise InputError(f"The MCP server {command or url} offers no tool. Give one that does.")
    return [server.as_tool(listed[name]) for name in only or listed]


class _Server:
    """A call during which the server dies fails like any tool's. The next call starts it again."""

    def __init__(self, command: str | None, url: str | None, env: dict[str, str], headers: Headers) -> None:
        self._command, self._url, self._env, self._headers = command, url, env, headers
        self._instructions = ""
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Any]
        self._unanswered = 0  # calls that it may still be working on

    async def list_tools(self) -> list[Any]:
        client, tools, cursor = await self._client(), [], None
        self._instructions = (client.instructions or "").strip()
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools

    def as_tool(self, listed: Any) -> Tool:
        async def run(arguments: Arguments) -> Result:
            check_arguments(tool, arguments)
            if self._headers.from_context:
                return await self._call_alone(listed.name, arguments, self._headers.for_call(tool.name))
            await self._client()  # outside the call, so that one that times out while the server starts is not made
            return await run_on(asyncio.get_running_loop(), self._call(listed.name, arguments))

        hints = listed.annotations
        effects: Effects = "unknown"
        if hints and (hints.read_only_hint is not None or hints.destructive_hint is not None):
            effects = "read_only" if hints.read_only_hint else "stateful"
        name = as_tool_name(listed.name)
        description = " ".join((listed.description or name).split())
        tool = Tool(
            name,
            description,
            as_one_object(without_booleans(listed.input_schema)),
            run,
            effects,
            version=self._instructions,
            built_in=False,
            returns=_result_schema(listed.output_schema),
            idempotent=bool(hints and hints.idempotent_hint),
            instructions=self._instructions,
            check=self._check,
        )
        return tool

    async def _check(self) -> str:
        return f"The MCP server {self._command or self._url} lists {plural(len(await self.list_tools()), 'tool')}."

    async def _call_alone(self, name: str, arguments: Arguments, headers: dict[str, str]) -> Result:
        """On a connection of its own, since a server may keep what it learns of a user in the session."""
        server = _Server(None, self._url, {}, Headers(headers))

        async def call() -> Result:
            try:
                return await server._call(name, arguments)
            finally:
                server._disconnect()

        try:
            await server._client()
        except asyncio.CancelledError:
            server._disconnect()
            raise
        return await run_on(asyncio.get_running_loop(), call())

    def _disconnect(self) -> None:
        if self._holder:
            self._holder.cancel()
        self._holder = None

    async def _call(self, name: str, arguments: Arguments) -> Result:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        client, holder = await self._client(), self._holder
        self._unanswered += 1
        try:
            result = await client.call_tool(name, arguments)
            self._unanswered -= 1
        except Exception as error:
            self._unanswered -= 1
            lost = not isinstance(error, MCPError) or error.code == CONNECTION_CLOSED or "session" in str(error).lower()
            if lost and holder is self._holder:
                self._disconnect()
            raise ToolError(f"The MCP server failed: {error}") from error
        read = _read_result([_text_of(part) for part in result.content], result.structured_content)
        if result.is_error:
            raise ToolError(read.text)
        return read

    async def _client(self) -> Any:
        if self._holder is None or self._holder.done():
            self._ready = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._ready))
        return await asyncio.shield(self._ready)

    async def _hold(self, ready: "asyncio.Future[Any]") -> None:
        """The SDK wants a connection opened and closed in one task, so this one keeps it until cancelled."""
        import mcp as sdk
        from mcp.client.stdio import stdio_client

        with tempfile.TemporaryFile("w+", errors="replace") as log, ExitStack() as held:
            try:
                if self._url:
                    client = sdk.Client(self._url, auth=_auth(self._url, self._headers.fixed))
                else:
                    tether = held.enter_context(closing(Tether(split_command(self._command or ""))))
                    program, *arguments = tether.command
                    launch = sdk.StdioServerParameters(command=program, args=arguments, env=self._env)
                    client = sdk.Client(stdio_client(launch, log))
                async with asyncio.timeout(START_SECONDS) as starting, client:
                    starting.reschedule(None)
                    ready.set_result(client)
                    try:
                        await asyncio.Event().wait()
                    finally:
                        if self._unanswered:  # it would not see its input close, and could write after we have gone
                            held.close()
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                log.seek(0)
                said = " ".join(log.read().strip().splitlines()[-2:]) or repr(error)
                if not ready.done():
                    message = (
                        f"Cannot reach the MCP server {self._command or self._url} ({said}). Check that it starts."
                    )
                    ready.set_exception(RunStopped(Reason.TOOL_UNAVAILABLE, message))


def _auth(url: str, headers: Mapping[str, str]) -> Any:
    """The SDK takes headers in no other way."""
    import httpx2

    if not headers:
        return None
    own = httpx2.URL(url)

    def add_headers(request: httpx2.Request) -> httpx2.Request:
        if (request.url.scheme, request.url.netloc) == (own.scheme, own.netloc):
            request.headers.update(headers)
        return request

    return httpx2.FunctionAuth(add_headers)


def _read_result(texts: list[str], structured: Any) -> Result:
    """Servers send one result as text and again as data. A model reads it once, and a program gets the data."""
    if structured is None or structured == {}:
        return as_result(texts) if "".join(texts) else Result(NO_RESULT, data_json="[]")  # as an empty list is sent
    data = _unwrapped(structured)
    if data == "\n".join(texts):
        return as_result(texts)
    written, read = json.dumps(data, ensure_ascii=False), [_json_or_text(text) for text in texts]
    values = list(structured.values()) if isinstance(structured, dict) else []
    # Servers write a list as one text for each item.
    wholes = [structured, data, *(values if len(values) == 1 else ())]
    if texts and any(same in (texts, read) for whole in wholes for same in ([whole], whole)):
        return Result("\n".join(texts), data_json=written)
    added = [text for text, value in zip(texts, read, strict=True) if text not in values and value not in values]
    return Result("\n".join([*added, json.dumps(structured, ensure_ascii=False)]), data_json=written)


def _unwrapped(data: Any) -> Any:
    """Servers wrap a value that is no object as {"result": value}, and text as {"content": text}."""
    if isinstance(data, dict) and data.keys() == {"result"}:
        return data["result"]
    is_text = isinstance(data, dict) and data.keys() == {"content"} and isinstance(data["content"], str)
    return data["content"] if is_text else data


def _result_schema(declared: Any) -> dict[str, Any] | None:
    schema = without_booleans(declared)
    fields = schema.get("properties", {})
    if fields.keys() == {"result"}:
        return {"$defs": schema.get("$defs", {}), **fields["result"]}
    if fields.keys() == {"content"} and fields["content"].get("type") == "string":
        return None
    return schema or None


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _text_of(content: Any) -> str:
    source = getattr(content, "resource", content)
    if (text := getattr(source, "text", None)) is not None:
        return str(text)
    if uri := getattr(source, "uri", None):
        details = filter(None, (getattr(source, "name", None), getattr(source, "description", None)))
        return " ".join([*details, f"<{uri}>"])
    return f"({content.type}, which cannot be shown)"
