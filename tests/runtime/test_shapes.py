"""Planners are shown the shape of a result that its tool does not declare."""

import json
from pathlib import Path

import pytest

import planfirst
from planfirst.runtime.shapes import infer_shapes
from planfirst.schemas import results_in_words
from planfirst.tools.functions import function_tool
from tests.conftest import many_tasks, traces
from tests.scripted import by_role, last, role_of, text_of

TOOLS = '''
def get_item(id: str) -> dict:
    """Gets an item."""
    return {"price_cents": 950, "owner": "Ina Morrow", "tags": ["rare"]}
'''
SHAPE = 'Returns {"price_cents": integer, "owner": string, "tags": [string, ...]}.'


def guesses_unless_told(body):
    role = role_of(body)
    if role == "react":
        return "Action: Finish[950]" if last(body).startswith("Observation") else "Action: get_item[I1]"
    if role == "planner":
        field = "price_cents" if SHAPE in text_of(body["messages"][0]) else "price"
        return f"#E1 = get_item[I1]\n#E2 = #E1.{field}"
    return "950" if "Result: 950" in last(body) else "unknown"


@pytest.fixture
def run(compare):
    Path("tools.py").write_text(TOOLS)
    return lambda **given: compare(guesses_unless_told, tasks=many_tasks(12, "950"), tools="tools.py", **given)


def systems(server, role):
    return {text_of(body["messages"][0]) for body in server.requests if role_of(body) == role}


def test_a_loops_first_reads_give_it_and_it_is_then_fixed_and_shipped(run, server, cli):
    done = run(agents="rewoo,react")
    assert done.episodes()["score"].min() == 1 and len(done.episodes()) == 24
    ((planners,), (loops,)) = systems(server, "planner"), systems(server, "react")
    assert SHAPE in planners and "Morrow" not in planners.partition("get_item")[2] and SHAPE not in loops
    assert "handicapped" not in done.verdict()
    cli("export", done.folder, "--agent", "rewoo", "-o", "agent.toml")
    for agent in (planfirst.Agent.from_file("agent.toml"), done.agent("rewoo")):
        with agent:
            assert agent.run_sync("How much?").text == "950"
    assert run(agents="rewoo,llmcompiler:rounds=1", out=done.folder).episodes()["score"].min() == 1


def test_where_none_can_be_had_the_verdict_says_so_and_an_earlier_run_then_gives_it(run):
    first = run(agents="rewoo,rewoo:serial=true")
    assert "plans were handicapped" in first.verdict() and "get_item" in first.verdict()
    assert first.episodes()["score"].max() == 0
    second = run(agents="rewoo,rewoo:serial=true", reuse=first.folder)
    assert second.episodes()["score"].min() == 1 and "handicapped" not in second.verdict()
    Path("tools.py").write_text(TOOLS.replace("price_cents", "cents"))
    assert "handicapped" in run(agents="rewoo,rewoo:serial=true", reuse=second.folder).verdict()


def test_a_users_example_gives_it(run, ship):
    observation = json.dumps({"price_cents": 1, "owner": "Per", "tags": ["a"]})
    step = {"thought": "Get it.", "tool": "get_item", "input": "I7", "observation": observation}
    Path("examples.json").write_text(json.dumps([{"question": "Cost of I7?", "answer": "1", "steps": [step]}]))
    assert run(agents="rewoo", examples="examples.json").episodes()["score"].min() == 1
    assert ship("rewoo", tools="tools.py", examples="examples.json").run_sync("How much?").text == "950"


@pytest.mark.parametrize("wrong", ["#E2 = #E1.price", "#E2 = LLM[Say #E1.price]", '#E2 = #E1["price"] / 100'])
def test_rewoo_repairs_a_plan_that_failed_on_a_field(play, server, wrong):
    Path("tools.py").write_text(TOOLS)
    plans = [f"#E1 = get_item[I1]\n{wrong}", "#E1 = get_item[I1]\n#E2 = #E1.price_cents"]
    trace = play("rewoo", by_role(planner=plans, solver=guesses_unless_told), tools="tools.py")
    assert trace.answer == "950" and "price_cents, owner, tags" in last(server.requests[1])


def test_but_not_after_a_write_or_for_a_tools_failure(compare, shop):
    written = by_role(planner="#E1 = refund[O1]\n#E2 = get_order[O1]\n#E3 = #E2.price", solver="x")
    (trace,) = traces(compare(written, agents="rewoo", tools=shop.tools))
    assert (len(trace.model_calls), shop.writes) == (2, ["O1"])
    reads = by_role(planner="#E1 = get_order[O1]\n#E2 = #E1.total\n#E3 = get_order('O2').total", solver="x")
    run = compare(reads, agents="rewoo", tools=shop.tools, faults="no-evidence,error,truncated")
    assert set(run.episodes()["model_calls"]) == {2}


def get_it() -> dict: ...


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ([{"price_cents": 1, "stock": 2}], '{"price_cents": integer, "stock": integer}'),
        ([{"a": 1}, {"a": 2.5, "b": "x"}, "Not found."], '{"a": number, "b": string}'),
        ([[{"Last Seen": "x"}, {"Last Seen": None}]], '[{"Last Seen": string or null}, ...]'),
        (
            [{"error": "Not found"}, {"temperature": 20.1, "humidity": 40}],
            '{"temperature": number, "humidity": integer}',
        ),
        ([{"Alice Smith": 3, "Bob Jones": "away"}], "{any key: string or integer}"),
        ([{"alice": 3, "bob": 4}], "{any key: integer}"),
        ([{"Mexico City": 3, "Paris": 4}] * 2, "{any key: integer}"),
        ([{"O1001": {"id": "O1001", "n": 1}}], '{any key: {"id": string, "n": integer}}'),
        ([{"total": 2, "ok": True, "ina@example.com": 1}], '{"total": integer, "ok": boolean}'),
        ([{"name": "x", "by_day": {"2026-01-02": 1}}], '{"name": string, "by_day": {any key: integer}}'),
    ],
)
def test_a_shape_holds_names_and_types_and_never_values(samples, words):
    shapes = infer_shapes([function_tool(get_it)], (("get_it", sample) for sample in samples))
    assert results_in_words(shapes) == {"get_it": f"Returns {words}."}
