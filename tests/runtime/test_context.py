import asyncio
import json
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest

import planfirst
from tests.conftest import wait_until
from tests.runtime.clerk import LIST, clerk
from tests.scripted import in_turn


@dataclass
class User:
    name: str


async def ask_whose(episode):
    """Its question is the arguments."""
    return await episode.call("whose", json.loads(episode.question))


def test_a_model_neither_sees_nor_sets_the_context(ship, server):
    def whose(user: planfirst.Context[User], thing: str = "", **others: str):
        return f"{user.name}'s"

    script = in_turn('Action: whose[{"thing": "x", "user": "mallory"}]', "Action: Finish[ok]")
    result = ship("react", script, tools=[whose]).run_sync("Whose?", context=User("Ada"))
    assert result.trace.tool_calls[0].text == "Ada's"
    assert 'whose[{"thing": string (optional), "any other name"' in server.requests[0]["messages"][0]["content"]
    assert "Ada" not in str(server.requests[0])


@pytest.mark.parametrize(
    "hint",
    [
        "planfirst.Context",
        "planfirst.Context | None",
        "'Context[Unknown]'",
        "'pf.Context'",
        "'planfirst.Context[dict]'",
    ],
)
def test_each_way_to_write_the_type_is_hidden_and_a_missing_context_is_named(hint, ship):
    Path("tools.py").write_text(f"import planfirst\nasync def whose(user: {hint}):\n    return user['name']")
    agent = ship(ask_whose, tools="tools.py")
    assert agent.run_sync("{}", context={"name": "Ada"}).text == "Ada"
    assert agent.run_sync('{"user": {"name": "Mallory"}}', context={"name": "Ada"}).text != "Mallory"
    assert "whose needs a context, and has none" in agent.run_sync("{}").detail


def test_a_context_with_a_default_may_be_missing(ship):
    def whose(user: planfirst.Context = "nobody"):
        return user

    assert ship(ask_whose, tools=[whose]).run_sync("{}").text == "nobody"


def frameworks_tools():
    import pydantic_ai
    from langchain.tools import ToolRuntime
    from langchain_core import tools as lc
    from langchain_core.runnables import RunnableConfig

    def deps(ctx: pydantic_ai.RunContext[dict]):
        return ctx.deps["name"]

    def runtime(runtime: ToolRuntime[dict]):
        return runtime.context["name"]

    def config(config: RunnableConfig):
        return config["configurable"]["name"]

    def injected(name: Annotated[str, lc.InjectedToolArg]):
        return name

    yield pydantic_ai.Tool(deps, name="whose")
    yield from (lc.tool("whose", description="Whose.")(function) for function in (runtime, config, injected))
    for function in (deps, runtime):
        function.__name__ = "whose"
        yield function


def test_a_frameworks_tool_gets_it_as_its_own_run_context(ship):
    for tool in frameworks_tools():
        agent = ship(ask_whose, tools=[tool])
        assert agent.run_sync("{}", context={"name": "Ada"}).text == "Ada", tool
        assert agent.run_sync('{"name": "Mallory"}', context={"name": "Ada"}).text != "Mallory", tool


SDK_SERVICE = """
import agents, planfirst

@agents.function_tool(needs_approval=True)
def whose(ctx: agents.RunContextWrapper):
    return ctx.context["name"]

async def ask_whose(episode):
    return await episode.call("whose")

with planfirst.Agent(ask_whose, model="m", base_url="http://127.0.0.1:1/v1", tools=[whose]) as agent:
    print(agent.resume_sync(agent.run_sync("Whose?").state, approve=True, context={"name": "Ada"}).text)
"""


def test_a_tool_of_the_agents_sdk_gets_it_too_and_keeps_its_mark():
    """In a process of its own, since our folder agents/ has that package's name."""
    assert subprocess.run([sys.executable, "-c", SDK_SERVICE], capture_output=True, text=True).stdout == "Ada\n"


def test_a_context_that_a_model_could_set_and_a_guard_that_would_be_ignored_are_refused(ship):
    import pydantic_ai
    from langchain_core import tools as lc

    def whose(user: planfirst.Context[str]):
        """Whose."""

    class Whose(lc.BaseTool):
        name: str = "whose"
        description: str = "Whose."

        def _run(self, user: planfirst.Context[str]): ...

    @dataclass
    class Query:
        user: planfirst.Context[str]

    def nested(query: Query): ...

    for make in (lambda: lc.tool(whose), Whose, lambda: pydantic_ai.Tool(whose), lambda: nested):
        with pytest.raises(planfirst.InputError, match="the model could write"):
            ship(tools=[make()])
    with pytest.raises(planfirst.InputError, match="has prepare="):
        ship(tools=[pydantic_ai.Tool(lambda: 1, name="one", prepare=lambda context, definition: None)])


def test_an_injected_argument_with_a_default_is_filled_from_an_object_too(ship):
    from langchain_core import tools as lc

    @lc.tool
    def whose(name: Annotated[str, lc.InjectedToolArg] = "guest"):
        """Whose."""
        return name

    assert [ship(ask_whose, tools=[whose]).run_sync("{}", context=each).text for each in (User("Ada"), None)] == [
        "Ada",
        "guest",
    ]


WHOSE_SERVER = """
import json, sys
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import JSONResponse

server = MCPServer("whose", log_level="CRITICAL")

@server.tool()
def whose(ctx: Context) -> str:
    return ctx.request_context.request.headers["x-user"]

@server.custom_route("/whose", methods=["GET"])
async def rest(request):
    return JSONResponse(",".join(request.headers.getlist("x-user")))

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


def test_mcp_and_openapi_tools_take_a_header_from_it(ship):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    operation = {"operationId": "whose", "parameters": [{"name": "x-user", "in": "header"}], "responses": {}}
    description = {"openapi": "3.1.0", "info": {"title": "", "version": ""}, "paths": {"/whose": {"get": operation}}}
    Path("api.json").write_text(json.dumps(description))

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async def ask_at_once(agent, names):
        return await asyncio.gather(*(agent.run("{}", context=User(name)) for name in names))

    with subprocess.Popen([sys.executable, "-c", WHOSE_SERVER, str(port)]) as process:
        try:
            wait_until(is_up)
            for source in (
                f"mcp:url=http://127.0.0.1:{port}/mcp",
                f"openapi:spec=api.json:url=http://127.0.0.1:{port}",
            ):
                agent, names = ship(ask_whose, tools=f"{source}:context_header=X-User=name"), ["ada", "bob", "cy"]
                assert [result.text.strip('"') for result in asyncio.run(ask_at_once(agent, names))] == names
                assert "mallory" not in agent.run_sync('{"x-user": "mallory"}', context=User("ada")).text
                assert "needs `name` from its context" in agent.run_sync("{}", context={}).detail
                assert "no header may have" in agent.run_sync("{}", context=User("a\r\nX-Admin: 1")).detail
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ("mcp:command=x:context_header=X-User=name", "Only an MCP server with a url="),
        ("mcp:url=http://127.0.0.1:1:context_header=X-User", "X-User-Id=user_id"),
        ("mcp:url=http://tools.invalid/mcp:context_header=Authorization=token", "unencrypted"),
    ],
)
def test_a_header_that_cannot_be_sent_is_refused(spec, problem, ship):
    with pytest.raises(planfirst.InputError, match=problem):
        ship(tools=spec)


def test_each_task_has_its_own_context_and_no_pinned_result_passes_between_them(compare, store):
    Path("tasks.csv").write_text(f"question,answer,Tool Context\n{LIST},kettle and lamp,ada\n{LIST},bicycle,bob\n")
    run = compare(clerk, agents="rewoo,tool-calling", tasks="tasks.csv", tools=[store.list_orders], answers="full")
    answers = run.episodes().sort_values("task_id")["answer"]
    assert list(answers) == ["You have ordered: kettle and lamp."] * 2 + ["You have ordered: bicycle."] * 2


@pytest.mark.parametrize(
    ("cell", "given"),
    [("007", "007"), ('{"id": 7}', {"id": 7}), ("{“id”: 7}", {"id": 7}), ({"a": {"b": 1}}, {"a": {"b": 1}})],
)
def test_a_tasks_context_is_text_or_json(cell, given, compare):
    seen = []

    def whose(user: planfirst.Context):
        seen.append(user)

    compare(agents=[ask_whose], tasks=[{"question": "{}", "tool_context": cell}], tools=[whose])
    assert seen == [given]
