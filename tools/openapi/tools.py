"""`--tools openapi`."""

import asyncio
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from planfirst.errors import InputError, RunStopped, ToolError, unknown
from planfirst.tools.served import Headers, check_arguments
from planfirst.toolspec import Arguments, Result, Tool, as_tool_name
from planfirst.util.background import BackgroundLoop
from planfirst.util.extras import require_extra
from planfirst.util.files import read_text
from planfirst.util.unfinished import run_on

if TYPE_CHECKING:
    from planfirst.tools.openapi.description import Entry, Operation
    from planfirst.tools.openapi.server import Server

MOST_OPERATIONS = 128  # providers take no more tools in one request

_READS = ("get", "head")


def openapi(
    loop: BackgroundLoop,
    *,
    spec: str,
    url: str,
    only: tuple[str, ...] = (),
    header: tuple[str, ...] = (),
    header_env: tuple[str, ...] = (),
    token_env: str | None = None,
    context_header: tuple[str, ...] = (),
) -> list[Tool]:
    """A REST API's operations. spec= is its OpenAPI file or address; only= picks operations by name or tag.

    GET and HEAD read, and all else writes. Requests go to `url` alone, a redirect is followed only on that server, and
    no cookie is kept. The description must be one file, and needs `only` above 128 operations. An upload can send only
    text. A write with an empty list in its query is not sent, since the server would take that for no filter.

    - `token_env=VARIABLE`: sends a bearer token.
    - `header=X-Api-Key:header_env=VARIABLE`: sends any other header, which no model can set. Join several with `+`.
    - `context_header=X-User-Id=user_id`: sends that key or attribute of the request's context.
    """
    require_extra("openapi", "--tools openapi")
    from planfirst.tools.openapi.description import Description
    from planfirst.tools.openapi.server import Server

    headers = Headers.read(header, header_env, token_env, context_header)
    server = Server(url, headers.fixed)
    if spec.startswith(("http://", "https://")):
        try:
            text = loop.run(server.fetch_description(spec))
        except (RunStopped, ToolError) as error:
            raise InputError(f"Cannot fetch the description {spec}. {error}") from None
    else:
        text = read_text(Path(spec).expanduser())
    description = Description(text, spec)
    chosen = _choose(_by_name(list(description.entries())), only, spec)
    return [_as_tool(name, description.read(entry), server, headers) for name, entry in chosen.items()]


def _by_name(entries: list["Entry"]) -> dict[str, "Entry"]:
    """By its id, or else by its method and path."""
    ids = Counter(as_tool_name(str(entry.id)).casefold() for entry in entries)
    named: dict[str, Entry] = {}
    for entry in entries:
        name = as_tool_name(str(entry.id))
        if not entry.id or ids[name.casefold()] > 1:
            name = "_".join([entry.method, *re.findall(r"\w+", entry.path.replace("{", "by_"))])
        while name in named:
            name += "_"
        named[name] = entry
    return named


def _choose(entries: dict[str, "Entry"], only: tuple[str, ...], spec: str) -> dict[str, "Entry"]:
    labels = {
        name: {label.casefold() for label in (name, str(entry.id), *entry.tags)} for name, entry in entries.items()
    }
    tags = sorted({tag for entry in entries.values() for tag in entry.tags})
    for label in only:
        if not any(label.casefold() in own for own in labels.values()):
            raise unknown("operation or tag", label, [*tags, *entries][:MOST_OPERATIONS])
    wanted = {label.casefold() for label in only}
    chosen = {name: entry for name, entry in entries.items() if not only or wanted & labels[name]}
    if not chosen:
        raise InputError(f"{spec} describes no operation. Give one that does.")
    if len(chosen) > MOST_OPERATIONS:
        raise InputError(
            f"{spec} gives {len(chosen):,} operations, and a model takes at most {MOST_OPERATIONS}. "
            f"Choose some by name or tag, such as :only={'+'.join((tags or list(chosen))[:2])}."
        )
    return chosen


def _as_tool(name: str, operation: "Operation", server: "Server", headers: Headers) -> Tool:
    from planfirst.tools.openapi.requests import Requests

    requests = Requests(operation, headers.names)

    async def run(arguments: Arguments) -> Result:
        check_arguments(tool, arguments)
        return await run_on(asyncio.get_running_loop(), server.send(requests.make(arguments), headers.for_call(name)))

    tool = Tool(
        name,
        operation.description or f"{operation.method.upper()} {operation.path}",
        requests.schema,
        run,
        "read_only" if operation.method in _READS else "stateful",
        version=f"{operation.method} {operation.path}",
        built_in=False,
        returns=operation.result,
        check=server.check,
    )
    return tool
