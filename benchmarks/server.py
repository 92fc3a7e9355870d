"""A scripted model on loopback, in a process of its own. An episode makes three tool calls, then answers."""

import asyncio
import json
import re
import socket
import time
from random import Random
from typing import Any

from aiohttp import web


def message(body: dict[str, Any]) -> dict[str, Any]:
    texts = [str(item.get("content")) for item in body["messages"]]
    asked = next(place for place, text in enumerate(texts) if "Item " in text)
    item, step = re.findall(r"Item (\d+)", texts[asked])[0], (len(texts) - asked) // 2
    if body.get("tools") and step < 3:
        is_cancelled = step == 2 and int(item) % 3 == 0 and "cancel" in str(body["tools"])
        function = {"name": "cancel" if is_cancelled else "lookup", "arguments": json.dumps({"key": f"{item}-{step}"})}
        return {"content": None, "tool_calls": [{"id": f"call{step}", "type": "function", "function": function}]}
    # An agent is known by the notation that its system prompt teaches.
    if "#E1 = " in texts[0]:
        return {"content": "\n".join(f"Plan: Look it up.\n#E{n + 1} = lookup[{item}-{n}]" for n in range(3))}
    if "Python" in texts[0] and step == 0:
        return {"content": f"```python\nfor n in range(3):\n    print(lookup(f'{item}-{{n}}'))\n```"}
    if "Action: " in texts[0]:
        action = f"lookup[{item}-{step}]" if step < 3 else f"Finish[{answer(body, texts)}]"
        return {"content": f"Thought: Next.\nAction: {action}"}
    return {"content": answer(body, texts)}


def answer(body: dict[str, Any], texts: list[str]) -> str:
    """A model whose name holds "fickle" is often wrong, and more so when a tool has failed."""
    if "fickle" not in body["model"]:
        return "42"
    chance = 0.55 if "Error" in "".join(texts[1:]) or len(texts[0]) < 200 else 0.15
    return "I think that it is 41." if Random(f"{body['model']}{texts}").random() < chance else "42"


async def stream(request: web.Request, said: dict[str, Any], usage: dict[str, int]) -> web.StreamResponse:
    """In place of the answer, it writes the time."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def send(delta: dict[str, Any], finish: str | None = None) -> None:
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage}
        await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
        await asyncio.sleep(0.01)

    text = said["content"] or ""
    before, answer, after = text.partition("42") if text.endswith(("42", "Finish[42]")) else (text, "", "")
    await send(said | {"content": before})
    await send({"content": answer and str(time.time())})
    await send({"content": after}, "stop")
    return response


async def complete(request: web.Request) -> web.StreamResponse:
    body = await request.json()
    if body["model"] == "slow":
        await asyncio.sleep(1)
    said, read = message(body), (request.content_length or 0) // 4
    choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": "stop"}
    usage = {"prompt_tokens": read, "completion_tokens": 12, "total_tokens": read + 12}
    if body.get("stream"):
        return await stream(request, said, usage)
    envelope = {"id": "scripted", "object": "chat.completion", "created": 0, "model": body["model"]}
    return web.json_response({**envelope, "choices": [choice], "usage": usage})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, backlog=2048, print=None, access_log=None)
