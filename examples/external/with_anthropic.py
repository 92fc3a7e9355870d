"""A loop written by hand with the anthropic SDK. It streams the Messages API."""

import json

import anthropic
from shop import PROMPT, get_carrier, get_order

client = anthropic.Anthropic()
FUNCTIONS = {"get_order": get_order, "get_carrier": get_carrier}
TOOLS = [anthropic.beta_tool(function).to_dict() for function in FUNCTIONS.values()]


def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        with client.messages.stream(
            model="claude-haiku-5-5", max_tokens=1024, system=PROMPT, tools=TOOLS, messages=messages
        ) as stream:
            reply = stream.get_final_message()
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": json.dumps(FUNCTIONS[call.name](**call.input))}
            for call in calls
        ]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
