import subprocess
from pathlib import Path
from typing import Annotated

import pytest

import planfirst
from planfirst.tools.tool_files import tools_in_file
from planfirst.util.user_code import UserCode
from tests.conftest import PLANFIRST, traces, write_tasks
from tests.processes import run_forked
from tests.scripted import by_role, completion, in_turn

HEADER = """
from __future__ import annotations
import collections, enum, functools, itertools, sqlite3, types
from typing import TYPE_CHECKING, Annotated, TypedDict
import numpy as np, pandas as pd
from pydantic import BaseModel, Field
import planfirst
if TYPE_CHECKING:
    from elsewhere import Unknown
"""

SIGNATURES = {
    'def f(city: str, unit: str = Field(default="celsius")): return unit': ("Velm", "celsius"),
    "def f(tags: list[str] = Field(default_factory=list)): return tags": ("", "[]"),
    "def f(n: int = Field(description='How many', gt=0)): return n": (
        "0",
        "Error: n: Input should be greater than 0. Write f[n]",
    ),
    "def f(a: str, n: Annotated[int, Field(default=7)]): return n": ("x", "7"),
    "def f(*amounts: float): return sum(amounts)": ("1, 2.5", "3.5"),
    "def f(unit: str, *amounts: int, sep='+'): return [unit, amounts]": (
        '{"unit": "m", "amounts": ["1"]}',
        '["m", [1]]',
    ),
    "def f(table: str, **filters): return [table, filters]": ('{"table": "t", "age": 3}', '["t", {"age": 3}]'),
    "def f(**limits: int): return limits": ('{"a": "1"}', '{"a": 1}'),
    "def f(query, *args, **kwargs): return query": ("Velm", "Velm"),
    "def f(record: dict, **options): return record": ('{"a": 1}', '{"a": 1}'),
    "def f(**kwargs): return kwargs": ("today", "{}"),
    "class ToolContext(BaseModel):\n    n: int\ndef f(c: ToolContext): return c.n": ('{"n": 1}', "1"),
    "def f(top=5): return top + 1": ("3", "4"),
    "def f(a: str, b: str = None): return [b]": ('{"a": "x", "b": null}', "[null]"),
    "_NONE = object()\ndef f(a: str, b=_NONE): return b is _NONE": ("x", "true"),
    "def f(n: int, other: Unknown = None): return n + 1": ('{"n": "1"}', "2"),
    "def f(n: int, db: sqlite3.Connection = None): return n + 1": ("1", "2"),
    "class Box(TypedDict):\n    n: int\ndef f(boxes: list[Box]): return boxes": ('[{"n": "1"}]', '[{"n": 1}]'),
    "class Unit(enum.Enum):\n    C = 'c'\ndef f(unit: Unit): return unit.name": ("c", "C"),
    "def _g(index, q: str, k=1): return [index, q, k]\nf = functools.partial(_g, 'docs', k=2)": (
        "x",
        '["docs", "x", 2]',
    ),
    "def _g(q, k=1): return k\nf = functools.update_wrapper(functools.partial(_g, k=2), _g)": ("x", "2"),
    "def g(db: sqlite3.Connection, q: str): return q\nf = functools.partial(g, None)": ("x", "x"),
    "class Shop:\n    async def price(self, n: int): return 2 * n\nf = Shop().price": ("2", "4"),
    "class Twice:\n    async def __call__(self, n: int): return 2 * n\nf = Twice()\nTOOLS = [f]": ("2", "4"),
    "class Shop:\n    def f(self, n: int): return 2 * n\nTOOLS = [Shop().f]": ("2", "4"),
}

RESULTS = {
    "pd.DataFrame({'a': ['x' * 60], 'b': [np.nan]})": f'[{{"a": "{"x" * 60}", "b": null}}]',
    "pd.DataFrame({'k': ['a'], 'n': [1]}).groupby('k').sum()": '[{"k": "a", "n": 1}]',
    "pd.DataFrame({'v': [1]}, index=[2020])": '[{"index": 2020, "v": 1}]',
    "np.array(['2026-11-10'], 'datetime64[ns]')": '["2026-11-10T00:00:00.000000000"]',
    "__import__('bs4').BeautifulSoup('<p>a</p>', 'html.parser').p": "<p>a</p>",
    "(lambda loop: loop.append(loop) or loop)([])": "[[...]]",
    "pd.Series({'a': 1})": '{"a": 1}',
    "{'n': np.int64(3), 'v': np.arange(2)}": '{"n": 3, "v": [0, 1]}',
    "sqlite3.connect(':memory:').execute('SELECT 1, 2')": "[[1, 2]]",
    "types.MappingProxyType({'a': collections.deque([1])})": '{"a": [1]}',
    "type('Order', (), {'__init__': lambda self: setattr(self, 'id', 4)})()": '{"id": 4}',
    "'é'.encode()": "é",
    "{'a': 1}.values()": "[1]",
}


def write(source):
    Path("mine.py").write_text(f"{HEADER}{source}\n")
    return "mine.py"


@pytest.mark.filterwarnings("error::UserWarning:planfirst")
@pytest.mark.parametrize("source", SIGNATURES)
def test_every_kind_of_signature_gets_what_its_author_meant(use, source):
    given, result = SIGNATURES[source]
    assert use(write(source), ("f", given))[0].text == result


def test_results_of_any_usual_type_reach_the_model_whole(use):
    file = write("\n".join(f"def f{n}(): return {value}" for n, value in enumerate(RESULTS)))
    calls = use(file, *((f"f{n}", "") for n in range(len(RESULTS))))
    assert dict(zip(RESULTS, (call.text for call in calls), strict=True)) == RESULTS


def test_a_generator_is_read_plain_or_async_and_an_endless_one_is_an_error(use):
    file = write(
        "def endless(): return {'all': itertools.count()}\n"
        "async def stream():\n    yield 1\n    yield 2\n"
        "async def flood():\n    while True: yield 'x' * 1000"
    )
    endless, stream, flood = use(file, ("endless", ""), ("stream", ""), ("flood", ""), observation_limit=10**7)
    assert stream.text == "[1, 2]"
    assert all("at most 2,000,000 characters" in call.text and not call.ok for call in (endless, flood))


def test_what_looks_like_a_tool_and_is_not_offered_is_named():
    file = write(
        "from os.path import join\nimport urllib.request\ndef real(): ...\n"
        "fetch = functools.partial(urllib.request.urlopen)\n"
        "price = {}.get\nother = types.SimpleNamespace(name='a', description='b', run=real)\ntable = pd.DataFrame()\n"
        "class Shop:\n    @planfirst.tool(read_only=True)\n    def stock(self): ..."
    )
    with pytest.warns(UserWarning, match="are not offered: fetch, price, other, Shop\\."):
        assert [tool.name for tool in tools_in_file(Path(file), UserCode())] == ["real"]


def test_a_decorator_that_hides_a_signature_is_pointed_out():
    file = write(
        "def _logged(f):\n    return lambda *args, **kwargs: f(*args, **kwargs)\n@_logged\ndef weather(city): ..."
    )
    with pytest.warns(UserWarning, match="hides the parameters and the docstring of weather"):
        tools_in_file(Path(file), UserCode())


def test_a_tool_that_needs_approval_needs_consent_and_one_that_needs_a_context_stops_the_run(compare):
    import pydantic_ai
    from langchain_core import tools as lc

    def refund(user: Annotated[str, lc.InjectedToolArg]):
        """Refund."""

    with pytest.raises(planfirst.InputError, match="--allow-side-effects"):
        compare(tools=[pydantic_ai.Tool(refund, requires_approval=True)])
    assert (
        "refund needs a context"
        in compare(in_turn("Action: refund[]"), agents="react", tools=[lc.tool(refund)]).stopped
    )


def test_tools_with_names_that_servers_refuse_stay_distinct(play, server):
    def call_second(body):
        call = {"id": "a", "function": {"name": body["tools"][1]["function"]["name"], "arguments": "{}"}}
        return completion(None, "tool_calls", tool_calls=[call]) if len(server.requests) == 1 else "Done."

    trace = play("tool-calling", call_second, tools=write("def 天气(): return 'dry'\ndef 汇率(): return '7.1'"))
    assert [(call.tool, call.text) for call in trace.tool_calls] == [("汇率", "7.1")]


FRAMEWORKS = """
import agents, pydantic_ai
from langchain_core import tools as lc

@lc.tool
def lc_table(rows: int, text: str = "x"):
    "Gives a table."
    return pd.DataFrame({"a": [text * 60] * rows})

@planfirst.tool(read_only=True)
@lc.tool
async def lc_async(n: int, id: Annotated[str, lc.InjectedToolCallId]):
    "Doubles."
    return str(2 * n)

def shout(text): return text.upper()

class Count(lc.BaseTool):
    name: str = "lc_class"
    description: str = "Counts."
    def _run(self, text: str): return len(text)

TOOLS = [lc_table, lc.Tool(name="lc old", description="Shouts.", func=shout), Count()]

@agents.function_tool
def sdk(ctx: agents.RunContextWrapper, n: int, by: int = 2):
    "Divides."
    return n // by

def _half(ctx: pydantic_ai.RunContext, n: int): return n // 2
half = pydantic_ai.Tool(_half, name="pai", description="Halves.")

agent = pydantic_ai.Agent()
@agent.tool
def pai_function(ctx: pydantic_ai.RunContext[int], n: int): return n + (ctx.deps if n == 0 else 1)
"""
FRAMEWORK_CALLS = {
    "lc_table[1]": (f'[{{"a": "{"x" * 60}"}}]', None),
    'lc_table[{"rows": "many"}]': ("Error: rows: Input should be a valid integer", "bad_call"),
    "lc_async[4]": ("8", None),
    "lc_old[hey]": ("HEY", None),
    "lc_class[hey]": ("3", None),
    "sdk[8]": ("4", None),
    'sdk[{"n": 8, "by": 0}]': ("Error: ZeroDivisionError", "real"),
    "sdk[many]": ("Error: Invalid JSON input", "bad_call"),
    "pai[8]": ("4", None),
    "pai[many]": ("Error: n: Input should be a valid integer", "bad_call"),
    "pai_function[1]": ("2", None),
    "shout[hey]": ("Error: There is no tool called shout", "bad_call"),
}


def test_the_tools_of_langchain_the_agents_sdk_and_pydantic_ai(server):
    """In a process of its own, since this repository's agents/ hides the SDK's package of that name."""
    plans = ["\n".join(f"#E{n:02} = {call}" for n, call in enumerate(FRAMEWORK_CALLS, 10)), "#E1 = pai_function[0]"]
    server.script = by_role(planner=plans, solver="1")
    flags = (
        f"--model scripted --base-url {server.url} --agents rewoo --faults none --out run --no-report --read-only all"
    )
    command = [PLANFIRST, "compare", "--tasks", write_tasks(("Q?", "1")), "--tools", write(FRAMEWORKS), *flags.split()]
    first = run_forked(*command)
    assert (first.code, "not offered" in first.err) == (0, False), first.err
    (trace,) = traces(planfirst.load("run"))
    calls = sorted(trace.tool_calls, key=lambda call: call.step)
    for call, (text, failure) in zip(calls, FRAMEWORK_CALLS.values(), strict=True):
        assert (call.text[: len(text)], call.failure) == (text, failure), call
    assert "Divides." in server.requests[0]["messages"][0]["content"]
    second = subprocess.run([*command, "--repeats", "2"], capture_output=True, text=True)  # with another hash seed
    assert (second.returncode, "pai_function needs a context" in second.stderr) == (1, True), second.stderr


def test_a_frameworks_tool_may_be_given_in_python_and_a_change_to_it_is_seen(compare):
    from langchain_core.tools import StructuredTool

    def run(function):
        tool = StructuredTool.from_function(function, name="stock", description="Stock.")
        return compare(in_turn("Action: stock[]", "Finish[1]"), agents="react", tools=[tool], out="run")

    def three():
        return 3

    def four():
        return 4

    assert traces(run(three))[0].tool_calls[0].text == "3"
    with pytest.raises(planfirst.InputError, match="the code or options of --tools"):
        run(four)
