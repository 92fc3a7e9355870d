"""Python as capable models write it."""

import sqlite3
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from planfirst.planners.scripts import fenced
from tests.scripted import by_role, last, text_of

EMPTY_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop")

@server.tool()
def list_lost():
    return []

@server.tool()
def list_typed() -> list[str]:
    return []

server.run()
"""


@pytest.fixture
def run(serve, shop):
    def run(reply, worker="", tools=()):
        script = by_role(script=reply, worker=worker)
        return serve("code-plan", script, tools=[*shop.tools, *tools])

    return run


@pytest.mark.parametrize("reply", ['{"n": 3}', '```json\n{"n": 3}\n```'])
def test_the_worker_gives_text(run, reply):
    code = 'text = LLM("Count, as JSON.")\nprint(type(text).__name__, json.loads(text)["n"])'
    assert run(fenced(code), reply).answer == "str 3"


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ('print(json.loads(get_order("O1"))["status"])', "delivered"),
        ('refund("O1")\nprint("done")\nexit()\nprint("no")', "done"),
        ('import sys\nprint("done")\nsys.exit(0)', "done"),
        ("totals = {'a': 1, 'b': 2}\nprint(max(totals, key=totals.get), max('abb', key='abb'.count))", "b b"),
        ("import operator, math\nprint(max([(1, 5), (2, 3)], key=operator.itemgetter(1)))", "(1, 5)"),
        ("from operator import itemgetter\nprint(sorted([{'n': 2}, {'n': 1}], key=itemgetter('n'))[0])", "{'n': 1}"),
        ("d, e = {'a': 1, 'b': 2}, [1, 2]\ndel d['a'], e[0]\nprint(d, e)\ndel d", "{'b': 2} [2]"),
        ("from datetime import datetime\nprint(datetime.strptime('2026-03-04', '%Y-%m-%d').month)", "3"),
        ("import datetime\nprint(datetime.datetime.strptime('2026-03-04', '%Y-%m-%d').day)", "4"),
        ('text = """Write:\n```\nx\n```\n"""\nprint(len(text))', "17"),
    ],
    ids=lambda text: text[:20],  # an id is in the environment, where "key=..." would be taken for a secret
)
def test_a_script(run, code, printed):
    assert run(fenced(code)).answer == printed


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ('(datetime.strptime("2026-01-30", "%Y-%m-%d") + timedelta(days=len(#E1.items) + 1)).month', "2"),
        ("(date(2026, 1, 3) - date.fromisoformat('2026-01-01')).days * #E1.total", "40"),
        ("datetime(2026, 1, 3).year + len(#E1.items)", "2027"),
        ("statistics.mean([#E1.total, 10])", "15"),
        ("Counter(#E1.items)['pen']", "1"),
    ],
)
def test_a_plans_step_needs_no_import(serve, shop, expression, result):
    script = by_role(planner=f"#E1 = get_order[O1]\n#E2 = {expression}", solver=last)
    assert f"Result: {result}\n" in serve("rewoo", script, tools=shop.tools).answer


def test_every_module_that_the_prompt_names_is_there_and_a_tool_fails_as_it_says(run, server):
    run("x")
    system = text_of(server.requests[0]["messages"][0])
    modules = system.partition("can be imported: ")[2].partition(".")[0].replace(" and", ",")
    assert "raises an exception if it fails" in system
    assert (
        run(fenced(f"import {modules}\ntry:\n    get_order('O9')\nexcept Exception:\n    print('ok')")).answer == "ok"
    )


def test_a_fence_may_open_after_prose(run):
    assert run("Sure, here it is: ```python\nprint(6 * 7)\n```").answer == "42"


@pytest.mark.parametrize("between", ["\n\n", "\nThen tell the user:\n", "\n**Step 2:** report it.\n"])
def test_a_block_that_carries_on_from_another_runs_after_it(run, shop, between):
    assert run(fenced('refund("O1")') + between + fenced('print("refunded")')).answer == "refunded"
    assert shop.writes == ["O1"]


@pytest.mark.parametrize(
    ("between", "second"),
    [
        ("\nWait, that order is pending.\n", 'print("refused")'),
        ("\nNow I see that I shouldn't.\n", 'print("refused")'),
        ("\nNow that I think of it, a note is due:\n", 'add_note("asked")'),
        ("\nOr:\n", 'add_note("asked")'),
        ("\n\n", 'add_note("asked")'),
        ("\nNow with a message:\n", 'print(refund("O1", 5))'),
    ],
)
def test_one_that_may_replace_it_makes_no_write(run, shop, between, second):
    assert run(fenced('refund("O1")') + between + fenced(second)).status == "script_error"
    assert shop.writes == []


def test_what_the_prompt_shows_can_be_called(serve, server):
    from langchain_core.tools import StructuredTool

    properties = {"from": {"type": "string"}, "api-version": {"type": "integer"}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    tool = StructuredTool(name="get_trip", description="A trip.", args_schema=schema, func=lambda **given: str(given))
    trace = serve("code-plan", by_role(script=fenced('print(get_trip(from_="Velm", api_version=2))')), tools=[tool])
    assert "get_trip(from_: string, api_version: integer)" in text_of(server.requests[0]["messages"][0])
    assert trace.answer == "{'from': 'Velm', 'api-version': 2}"


class Row(BaseModel):
    price: Decimal


@pytest.mark.parametrize("kind", [dict, Row])
def test_decimals_are_numbers(run, server, kind):
    def list_rows() -> list[kind]:
        return [kind(price=Decimal("9.50")), kind(price=Decimal("120.00"))]

    assert run(fenced('print(max(row["price"] for row in list_rows()))'), tools=[list_rows]).answer == "120.0"
    assert '"price": string' not in text_of(server.requests[0]["messages"][0])


def test_an_empty_list_is_empty(run):
    def list_late() -> list:
        return []

    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    Path("server.py").write_text(EMPTY_SERVER)
    tools = [list_late, "sql:path=shop.db", f"mcp:command={sys.executable} server.py"]
    code = 'print(len(list_late()), len(SQL("SELECT * FROM orders")), len(list_lost()), len(list_typed()))'
    assert run(fenced(code), tools=tools).answer == "0 0 0 0"
