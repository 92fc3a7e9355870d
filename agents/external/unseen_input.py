"""How many input tokens a request may cost beyond its own text, since it can name what only the server holds."""

from collections.abc import Iterator, Mapping
from typing import Any

from planfirst.messages import Usage

LARGEST_IMAGE = 50_000  # tokens, on the model that counts most

_TEXT = {
    *(None, "message", "text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text"),
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
    *("tool_use", "tool_result", "thinking", "redacted_thinking", "reasoning"),
}
_IMAGES = {"image", "image_url", "input_image"}
_OWN_TOOLS = {None, "function", "custom"}  # any other runs on the server, and adds what it finds
_BRING_INPUT = ("prompt", "container", "mcp_servers", "web_search_options", "plugins")


def most_unseen_tokens(body: Mapping[str, Any], responses: Mapping[str, Usage]) -> int | None:
    """None if nothing bounds it. `responses` has the usage of each that the server has stored, by id."""
    if any(body.get(name) is not None for name in _BRING_INPUT):
        return None
    if any(tool.get("type") not in _OWN_TOOLS for tool in body.get("tools") or ()):
        return None
    previous = body.get("previous_response_id")
    if previous and previous not in responses:
        return None
    tokens = responses[previous].input + responses[previous].output if previous else 0
    for part in _parts_in([body.get("system"), body.get("messages"), body.get("input")]):
        kind = part.get("type")
        is_a_reference = kind is None and "role" not in part
        if kind in _IMAGES:
            tokens += LARGEST_IMAGE
        elif kind == "reasoning" and not part.get("encrypted_content"):  # the server has kept its text
            if not responses:
                return None
            tokens += max(usage.output for usage in responses.values())
        elif kind not in _TEXT or is_a_reference:
            return None
    return tokens


def _parts_in(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _parts_in(item)
    elif isinstance(value, Mapping):
        yield value
        yield from _parts_in([value.get("content"), value.get("output")])
