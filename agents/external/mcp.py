"""The run's tools as an MCP server with no session: each message is answered by itself."""

from typing import Any

from planfirst.agents.external.relay import Relay
from planfirst.chat_format import tool_definitions
from planfirst.toolspec import Tool

_METHOD_NOT_FOUND, _INVALID_PARAMS = -32601, -32602


async def answer_mcp(relay: Relay, message: dict[str, Any]) -> dict[str, Any] | None:
    """None for a notification."""
    if "id" not in message:
        return None
    answer, given = {"jsonrpc": "2.0", "id": message["id"]}, message.get("params") or {}
    match message.get("method"), given:
        case "initialize", {"protocolVersion": asked}:
            result = _introduction(asked, relay.episode.instructions)
        case "ping", _:
            result = {}
        case "tools/list", _:
            result = {"tools": _listed([tool for tool in relay.episode.tools if tool.needs != "episode"])}
        case "tools/call", {"name": str(name)} if isinstance(arguments := given.get("arguments") or {}, dict):
            call = await relay.tool_call(name, arguments)
            # Text alone: structured content would let a model read past the observation limit.
            result = {"content": [{"type": "text", "text": call.text}], "isError": not call.ok}
        case "initialize" | "tools/call", _:
            return answer | {"error": {"code": _INVALID_PARAMS, "message": "Invalid params"}}
        case _:
            return answer | {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
    return answer | {"result": result}


def _introduction(asked: str, instructions: str) -> dict[str, Any]:
    from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS  # it is slow to load, and few runs need it

    return {
        "protocolVersion": asked if asked in HANDSHAKE_PROTOCOL_VERSIONS else max(HANDSHAKE_PROTOCOL_VERSIONS),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "planfirst", "version": "1"},
        "instructions": instructions,
    }


def _listed(tools: list[Tool]) -> list[dict[str, Any]]:
    return [
        {
            "name": offered.name,
            "description": offered.description,
            "inputSchema": {"type": "object", **offered.parameters},
            "annotations": {"readOnlyHint": not tool.may_write, "idempotentHint": tool.idempotent},
        }
        for tool, offered in zip(tools, tool_definitions(tools), strict=True)
    ]
