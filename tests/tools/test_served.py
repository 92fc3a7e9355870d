"""What servers send and models write, read by what it means."""

import shlex
import sys
from pathlib import Path

import pytest

from planfirst.tools.served import as_result
from tests.scripted import calls, error, in_turn


@pytest.mark.parametrize(
    ("texts", "data"),
    [
        (["[{'a': None, 'b': True}]"], [{"a": None, "b": True}]),
        (["[(1, 'x')]"], [[1, "x"]]),
        (['{"a": 1}\n{"a": 2}\n'], [{"a": 1}, {"a": 2}]),
        (['{\n"a": 1\n}', '{\n"a": 2\n}'], [{"a": 1}, {"a": 2}]),
        ([str([{"n": n} for n in range(20_000)])], [{"n": n} for n in range(20_000)]),
        (["[FILE] a.txt\n[DIR] b"], "[FILE] a.txt\n[DIR] b"),
        (["{name} is a template"], "{name} is a template"),
    ],
    ids=range(7),
)
def test_text_that_is_plainly_data_is_data(texts, data):
    assert as_result(texts).data == data


def test_a_python_tools_near_misses_are_read_by_its_schema_too(use):
    def find(tags: list[str], limit: int = 5, note: str | None = "usual", sizes: dict[str, int] | None = None):
        return [tags, limit, note, sizes]

    near, wrong = use(
        [find],
        ("find", {"tags": "a", "limit": None, "note": None, "sizes": '{"s": 1}'}),
        ("find", {"tags": [], "limit": "few"}),
    )
    assert (near.data, wrong.failure) == ([["a"], 5, None, {"s": 1}], "bad_call")


SERVER = """
import json, sys
EITHER = [{"properties": {name: {"type": "string"}, "depth": {"type": "integer"}}, "required": [name, "depth"]}
          for name in ("id", "path")]
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": "Ids are short.",
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "get_node", "inputSchema": {"type": "object", "oneOf": EITHER}}]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(asked.get("params", {}).get("arguments"))}]},
    }
    if "id" in asked:
        known = asked["method"] in results
        reply = {"result": results[asked["method"]]} if known else {"error": {"code": -32601, "message": "No"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


def test_a_schema_of_alternatives_is_accepted_by_anthropic_and_a_servers_instructions_are_passed_on(play, server):
    def claude(body):
        schemas = [tool["input_schema"] for tool in server.sent[-1]["tools"]]
        if any(key in schema for schema in schemas for key in ("oneOf", "anyOf", "allOf")):
            return error(400, "tools.0: input_schema does not support oneOf, allOf, or anyOf at the top level")
        return replies(body)

    replies = in_turn(calls(("get_node", {"path": "a", "depth": "2"})), "1802")
    Path("server.py").write_text(SERVER)
    trace = play("tool-calling", claude, api="messages", tools=f"mcp:command={shlex.quote(sys.executable)} server.py")
    assert (trace.answer, trace.tool_calls[0].data) == ("1802", {"path": "a", "depth": 2})
    assert server.sent[0]["tools"][0]["input_schema"]["required"] == ["depth"]
    assert "Ids are short." in str(server.sent[0]["system"])
