import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field

from tests.scripted import by_role, in_turn

AGENTS = ["react", "act", "toolformer", "tool-calling", "rewoo", "rewoo:notation=paper", "rewoo:json=true"]
AGENTS += ["llmcompiler", "rewoo-react", "code-plan", "codeact"]


class Address(BaseModel):
    postcode: str = Field(description="As on the envelope", pattern="^[A-Z]")


class Order(BaseModel):
    address: Address
    speed: Literal["slow", "express"] = "slow"


class Receipt(TypedDict):
    tracking_code: Annotated[str, Field(description="For the carrier's site")]
    parts: list["Receipt"]


def ship(order: Order) -> Receipt:
    """Ships it."""


def temp(unit: Literal["celsius", "kelvin"]) -> float:
    """Reads the thermometer."""


def delete_account(name: str, days: int | None = Field(None, description="How long to keep a copy", le=90)):
    """Deletes an account."""


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_is_told_the_same_once(compare, server, agent):
    compare(in_turn("x"), agents=agent, tools=[ship, temp, delete_account], max_steps=1)
    body = server.requests[0]
    told = body["messages"][0]["content"] + json.dumps(body.get("tools"))
    for fact in ("postcode", "express", "kelvin", "^[A-Z]", "90"):
        assert fact in told
    for description in ("As on the envelope", "How long to keep a copy"):
        assert told.count(description) == 1
    knows_results = agent != "tool-calling"  # a framework does not tell its loop of them
    assert ("tracking_code" in told) == ("Returns number" in told) == knows_results
    assert told.count("For the carrier's site") == knows_results


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("tools", [[delete_account], [ship, delete_account]], ids=["text", "data"])
def test_default_examples_invent_no_result_of_a_users_tool(compare, server, agent, tools):
    compare(in_turn("x"), agents=agent, tools=tools, max_steps=1, shots=3)
    examples = json.dumps(server.requests[0]["messages"][1:-1])
    assert not any(tool.__name__ in examples for tool in tools)
    assert examples.count("example_") >= 4


def test_default_examples_show_a_chain_and_a_fan_out(compare, server):
    compare(in_turn("x"), agents="rewoo", tools=[ship])
    plans = [message["content"] for message in server.requests[0]["messages"] if message["role"] == "assistant"]
    assert "example_author(#E1.author_id)" in plans[0]
    assert "for i in #E1.book_ids" in plans[1]
    compare(in_turn("x"), agents="tool-calling", tools=[ship])
    turns = [len(message["tool_calls"]) for message in server.requests[-1]["messages"] if "tool_calls" in message]
    assert turns == [1, 1, 1, 2]


def test_a_result_keeps_its_type(play):
    def give(kind: int):
        return [7, True, None, "7", '{"a": 1}', (1, 2), Address(postcode="A"), iter([1])][kind]

    async def agent(episode):
        return repr([(await episode.call("give", {"kind": kind})).data for kind in range(8)])

    assert play(agent, None, tools=[give]).answer == repr(
        [7, True, None, "7", {"a": 1}, [1, 2], {"postcode": "A"}, [1]]
    )


def test_a_generators_result_is_declared_as_a_list(compare, server):
    def addresses() -> Iterator[Address]:
        yield Address(postcode="A")

    compare(in_turn("x"), agents="code-plan", tools=[addresses])
    assert 'Returns [{"postcode": string}, ...]' in server.requests[0]["messages"][0]["content"]


def test_a_plan_reads_an_mcp_servers_structured_content(play, server):
    Path("server.py").write_text(
        """
from typing import Annotated
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel

server, reads = MCPServer("towns"), ToolAnnotations(read_only_hint=True)

class Town(BaseModel):
    bridges: int

@server.tool(annotations=reads)
def names() -> list[str]:
    return ["Velm", "Orrany"]

@server.tool(annotations=reads)
def town(name: str) -> Annotated[CallToolResult, Town]:
    return CallToolResult(content=[TextContent(text="Found it.")], structured_content={"bridges": len(name)})

server.run()
"""
    )
    script = by_role(planner="#E1 = names()\n#E2 = sum(town(name).bridges for name in #E1)", solver="x")
    trace = play("rewoo", script, tools=f"mcp:command={sys.executable} server.py")
    assert trace.notes("step_result")[0].text == "#E2 is 10"
    assert 'Returns {"bridges": integer}' in server.requests[0]["messages"][0]["content"]
    assert "Returns [string, ...]" in server.requests[0]["messages"][0]["content"]
