import ast
import json
import re

import networkx as nx
from hypothesis import given
from hypothesis import strategies as st

from planfirst.planners.parsing import parse_steps
from planfirst.planners.plan import MOST_STEPS, Plan, Step
from planfirst.references import StepResult, resolve
from planfirst.toolspec import Tool
from tests.executors.test_replies import NONSENSE

TOOLS = {
    "Search": Tool("Search", "", {}, None, opens_page=True),
    "Lookup": Tool("Lookup", "", {}, None, needs="page"),
    "Write": Tool("Write", "", {}, None, "stateful"),
}


def test_keeps_every_whole_step_through_markdown_and_a_cut():
    text = (
        'Sure.\n### Plan 1: Find both.\n- **#E1** = `Search["Velm"]`\n#E2 = Search[Orra [town]]\n'
        "#E3 = Search[unclosed\n**Plan:** Compare #E1 and #E2.\n＃E4＝LLM【哪个 #E1？】\n#E5 = LLM[Which of"
    )
    assert parse_steps(text) == [
        Step("E1", "Search", "Velm", "Find both."),
        Step("E2", "Search", "Orra [town]"),
        Step("E4", "LLM", "哪个 #E1？", "Compare #E1 and #E2."),
    ]


def texts(**results):
    return {label: StepResult(text, text) for label, text in results.items()}


def test_labels_are_replaced_whole_and_once():
    assert resolve("#E1 then #E10, #E1", texts(E1=r"#E10 \1", E10="ten")) == r"#E10 \1 then ten, #E10 \1"


@given(st.text())
def test_a_json_input_stays_valid_whatever_the_evidence(evidence):
    found = texts(E1=evidence, E2="42")
    wanted = {"a": f"is {evidence}", "n": 42}
    assert json.loads(resolve('{"a": "is #E1", "n": #E2}', found)) == wanted
    assert ast.literal_eval(resolve("{'a': 'is #E1', 'n': #E2}", found)) == wanted
    assert list(json.loads(resolve('{"a": #E1}', found))) == ["a"]


def test_a_step_may_name_a_later_one():
    plan = Plan.of(parse_steps("#E1 = LLM[#E2]\n#E2 = Search[x]"), TOOLS.get)
    assert (plan.problems, list(nx.topological_sort(plan.graph))) == ([], ["E2", "E1"])


def test_a_plan_has_a_longest_length():
    plan = Plan.of((Step(f"E{n}", "Search", "x") for n in range(1000)), TOOLS.get)
    assert (len(plan.steps), plan.problems) == (MOST_STEPS, ["The plan has over 256 steps."])


@given(NONSENSE)
def test_no_text_crashes_the_parser_or_hides_the_step_below_it(text):
    steps = parse_steps(f"{text}\n#E77 = Search[Velm]")
    assert (steps[-1].label, steps[-1].tool, steps[-1].input) == ("E77", "Search", "Velm")
    assert "E77" in Plan.of(steps, TOOLS.get).steps


LABELS = st.integers(1, 7)


@given(st.lists(st.tuples(LABELS, st.sampled_from([*TOOLS, "LLM"]), st.lists(LABELS, max_size=2)), max_size=9))
def test_whatever_is_written_what_is_kept_can_run(written):
    steps = [Step(f"E{n}", tool, " ".join(f"#E{m}" for m in needs)) for n, tool, needs in written]
    plan = Plan.of(steps, TOOLS.get)
    assert nx.is_directed_acyclic_graph(plan.graph)
    assert set(plan.graph) == set(plan.steps)
    for label, step in plan.steps.items():
        assert {*step.references, plan.page_source.get(label)} - {None} <= set(plan.graph.pred[label])


def test_the_recorded_gpt_4o_mini_plans_yield_their_whole_steps(data):
    lines = (data / "recorded/rewoo_plans_gpt4omini.jsonl").read_text().split("\n")
    plans = [json.loads(line)["planner_output"] for line in lines if line]
    for text in plans:
        whole = re.findall(r"#(E\d+) = (\w+)\[[^\n]*\]", text)
        assert [(step.label, step.tool) for step in parse_steps(text)] == whole
    assert (sum(bool(parse_steps(text)) for text in plans), len(plans)) == (91, 95)
