"""Let one script serve all three APIs. It reads and writes Chat Completions, and the other two are translated.

Replies are built from the SDKs' own types, so that they have the shape that the providers document.
"""

import json

from anthropic.types import Message
from openai.types.responses import Response


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _tool(name, description, parameters):
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


class Responses:
    @staticmethod
    def as_chat(body):
        messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        items = body["input"]
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            if "role" in item:
                messages.append({"role": item["role"], "content": _text(item["content"])})
            elif item["type"] == "function_call_output":
                messages.append({"role": "tool", "content": _text(item["output"]), "tool_call_id": item["call_id"]})
            elif item["type"] == "function_call":
                if messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                call = _call(item["call_id"], item["name"], item["arguments"])
                messages[-1].setdefault("tool_calls", []).append(call)
        functions = [tool for tool in body.get("tools", ()) if tool["type"] == "function"]
        tools = [_tool(tool["name"], tool["description"], tool["parameters"]) for tool in functions]
        chat = {**body, "messages": messages, "max_tokens": body.get("max_output_tokens")}
        return chat | ({"tools": tools} if tools else {})

    @staticmethod
    def from_chat(completion):
        (choice,), usage = completion["choices"], completion["usage"]
        message, output = choice["message"], []
        if thought := message.get("reasoning_content"):
            summary = [{"type": "summary_text", "text": thought}]
            output.append({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": thought[::-1]})
        if text := message["content"]:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append(
                {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
            )
        for call in message.get("tool_calls", ()):
            output.append({"type": "function_call", "id": "fc", "call_id": call["id"], **call["function"]})
        reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(choice["finish_reason"])
        response = {
            "id": "resp",
            "object": "response",
            "created_at": 0,
            "model": "scripted",
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "service_tier": completion.get("service_tier"),
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage["prompt_tokens"],
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}
                | usage.get("prompt_tokens_details", {}),
                "output_tokens": usage["completion_tokens"],
                "output_tokens_details": {"reasoning_tokens": 0} | usage.get("completion_tokens_details", {}),
                "total_tokens": usage["prompt_tokens"] + usage["completion_tokens"],
            },
        }
        return Response.model_validate(response).to_dict(mode="json")

    @staticmethod
    def events(response):
        yield {
            "type": "response.created",
            "response": {**response, "status": "in_progress", "output": [], "usage": None},
        }
        for index, item in enumerate(response["output"]):
            opening = {name: item[name] for name in ("type", "phase") if name in item}
            yield {"type": "response.output_item.added", "output_index": index, "item": opening}
            for line in _text(item.get("content", "")).splitlines(keepends=True):
                yield {"type": "response.output_text.delta", "output_index": index, "delta": line}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{response['status']}", "response": response}


class Messages:
    @staticmethod
    def as_chat(body):
        messages = [{"role": "system", "content": block["text"]} for block in _blocks(body.get("system", ()))]
        for turn in body["messages"]:
            blocks = _blocks(turn["content"])
            if turn["role"] == "assistant":
                messages.append({"role": "assistant", "content": _text(blocks) or None})
            for block in blocks:
                if block["type"] == "tool_use":
                    call = _call(block["id"], block["name"], json.dumps(block["input"]))
                    messages[-1].setdefault("tool_calls", []).append(call)
                elif block["type"] == "tool_result":
                    messages.append({"role": "tool", "content": block["content"], "tool_call_id": block["tool_use_id"]})
                elif turn["role"] == "user":
                    messages.append({"role": "user", "content": block["text"]})
        tools = [_tool(tool["name"], tool["description"], tool["input_schema"]) for tool in body.get("tools", ())]
        chat = {**body, "messages": messages, "stop": body.get("stop_sequences", ())}
        return chat | ({"tools": tools} if tools else {})

    @staticmethod
    def from_chat(completion):
        (choice,), usage = completion["choices"], completion["usage"]
        message, content = choice["message"], []
        if thought := message.get("reasoning_content"):
            content.append({"type": "thinking", "thinking": thought, "signature": thought[::-1]})
        if text := message["content"]:
            content.append({"type": "text", "text": text})
        for call in message.get("tool_calls", ()):
            name, input = call["function"]["name"], json.loads(call["function"]["arguments"])
            content.append({"type": "tool_use", "id": call["id"], "name": name, "input": input})
        reasons = {"length": "max_tokens", "content_filter": "refusal", "tool_calls": "tool_use", "stop": "end_turn"}
        details = usage.get("prompt_tokens_details", {})
        read, written = details.get("cached_tokens", 0), details.get("cache_write_tokens", 0)
        reply = {
            "id": "msg",
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": content,
            "stop_reason": reasons[choice["finish_reason"]],
            "usage": {
                "input_tokens": usage["prompt_tokens"] - read - written,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "output_tokens": usage["completion_tokens"],
            },
        }
        if reasoning := usage.get("completion_tokens_details"):
            reply["usage"]["output_tokens_details"] = {"thinking_tokens": reasoning["reasoning_tokens"]}
        return Message.model_validate(reply).to_dict(mode="json")

    @staticmethod
    def events(message):
        usage = message["usage"]
        opening = {**message, "content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield {"type": "message_start", "message": opening}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                empty = {"text": ""}
                deltas = [{"type": "text_delta", "text": line} for line in block["text"].splitlines(keepends=True)]
            elif block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(block["thinking"])]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            elif "input" not in block:  # the result of one of the server's own tools
                empty, deltas = {}, []
            else:
                empty = {"input": {}}
                halves = _halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"], "stop_details": message.get("stop_details")}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
        yield {"type": "message_stop"}


WIRE_FORMATS = {"/v1/responses": Responses, "/v1/messages": Messages}
