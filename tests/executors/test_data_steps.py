"""Plans over JSON: fields, fan-outs and conditions."""

import json
import threading

import pytest

import planfirst
from tests.conftest import notes, traces
from tests.scripted import by_role, last

both_planners = pytest.mark.parametrize("agent", ["rewoo", "llmcompiler"])


@pytest.fixture
def run(serve, shop, server):
    """Runs a plan, and gives the trace and what the solver read."""

    def run(plan, agent="rewoo", tools=(), **given):
        script = by_role(planner=plan + "\n", solver="x", joiner="x", worker=lambda body: f"read: {last(body)}")
        trace = serve(agent, script, tools=[*shop.tools, *tools], **given)
        assert trace.status == "answered", trace.detail
        return trace, last(server.requests[-1])

    return run


@both_planners
@pytest.mark.parametrize(
    ("step", "written"),
    [
        ('add_note[{"note": "Refund for #E1.id"}]', "Refund for O2"),
        ('add_note[{"note": #E1.id, "tags": #E1.items}]', ("O2", ["ink", "nib"])),
        ('add_note[{"note": "#E1["id"]", "tags": "#E1.items"}]', ("O2", ["ink", "nib"])),
        (r'add_note[{"note": "#E1[\"id\"]: #E1.items[-1]."}]', "O2: nib."),
        ("add_note[{'note': '#E1['items'][0] at #E1.total'}]", "ink at 5.5"),
        ("add_note[#E1.items[0]]", "ink"),
        ("add_note[退款#E1.id的钱]", "退款O2的钱"),
        ("add_note(#E1.id)", "O2"),
        ('add_note("Refund for #E1.id")', "Refund for O2"),
        ('add_note(note=f"{#E1.id} {#E1.total * 2:.0f}", tags=E1["items"])', ("O2 11", ["ink", "nib"])),
        ('add_note({"note": #E1.id.lower()})', "o2"),
        ("`ADD_NOTE(\n  #E1.id,\n  #E1.items,\n)`", ("O2", ["ink", "nib"])),
        ("add_note(#E1.id)  # as #E7 would", "O2"),
    ],
)
def test_a_field_gives_its_value_however_it_is_written(run, shop, agent, step, written):
    run(f"Plan: Look.\n#E1 = get_order[O2]\nPlan: Note.\n#E2 = {step}", agent)
    assert shop.writes == [written]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            'add_note[{"note": "Refund for #E1.order_id"}]',
            "no field order_id. Its fields are: id, status, total, items.",
        ),
        ('add_note("Refund for #E1.order_id", [])', "no field order_id. Its fields are: id, status, total, items."),
        ("add_note(#E1.order_id)", "no field order_id. The fields are: id, status, total, items."),
        ('add_note(#E1["order_id"])', "no field order_id. The fields are: id, status, total, items."),
        ("add_note[#E1.items[2]]", "It is a list of 2."),
        ("add_note[#E1.items.name]", "It is a list of 2."),
        ("add_note[#E1.id.name]", 'it is not a record but "O2"'),
        ("add_note(#E1.items.name)", "not a record but a list of 2"),
        ("[refund(i) for i in #E1.id]", "A list was expected, but this is text: 'O2'"),
    ],
)
def test_a_missing_field_fails_its_step_and_nothing_is_called(run, shop, step, message):
    trace, evidence = run(f"#E1 = get_order[O2]\n#E2 = {step}\n#E3 = add_note[#E2]")
    assert (shop.writes, len(trace.tool_calls)) == ([], 1)
    assert message in evidence
    assert "Skipped, because #E2 failed" in evidence


@pytest.mark.parametrize("fault", ["empty", "error", "truncated", "irrelevant", "schema-drift"])
@pytest.mark.parametrize("on_failure", ["skip", "continue", "pass_error"])
@pytest.mark.parametrize("hint", [dict, str, None])
def test_no_field_of_a_result_that_a_fault_spoiled_reaches_a_tool(run, shop, fault, on_failure, hint):
    def find(name):
        return json.dumps({"id": "O1", "ids": ["O1"]})

    find.__annotations__ = {"return": hint} if hint else {}
    plan = "#E1 = find[Ida]\n#E2 = add_note[For #E1.id]\n#E3 = refund(#E1.id)\n#E4 = [refund(i) for i in #E1.ids]"
    run(plan, f"rewoo:on_failure={on_failure}", [find], faults=f"{fault}:tools=find")
    assert shop.writes == []


def test_after_text_such_characters_stay_text(run, shop):
    def name_of(number: int) -> str:
        return "report"

    run("#E1 = name_of[1]\n#E2 = add_note[#E1.pdf and #E1[0]]", tools=[name_of])
    assert shop.writes == ["report.pdf and report[0]"]


@pytest.mark.parametrize("step", ["Calculator(#E1 + #E2)", "Calculator(max(#E1, #E2) + 24)", "#E1 + #E2"])
def test_numbers_that_came_as_text_are_added_and_not_joined(run, step):
    _, evidence = run(f"#E1 = Calculator[24]\n#E2 = Calculator[137]\n#E3 = {step}", tools=["calculator"])
    assert "Result: 161" in evidence


@both_planners
@pytest.mark.parametrize(
    "refunding",
    [
        '[refund(o.id) for o in #E2 if o.status == "delivered"]',
        "refund(o['id']) for o in #E2 if o['status'] == 'delivered'",
        '[refund[i] for i in #E1.order_ids if get_order(i).status == "delivered"]',
        '[\n  refund(id=o.id, amount=o.total)\n  for o in #E2\n  if o.status != "pending" and #E1.vip == true\n]',
    ],
)
def test_a_fan_out_and_a_conditional_write(run, shop, agent, refunding):
    trace, evidence = run(
        f'```python\n#E1 = customer("Ida")\n#E2 = [get_order(i) for i in #E1.order_ids]\n#E3 = {refunding}\n```', agent
    )
    assert shop.writes == ["O1", "O3"]
    assert 'Result: ["Refunded O1.", "Refunded O3."]' in evidence
    first, second = (call for call in trace.tool_calls if call.tool == "refund")
    assert second.start >= first.end
    assert len({call.after for call in trace.tool_calls if call.step == "E2"}) == 1, "the reads start together"


@pytest.mark.parametrize(
    "step", ['refund(#E1.id) if #E1.status == "delivered"', 'refund[#E1.id] if #E1.status == "delivered" else None']
)
def test_a_condition_holds_back_a_write(run, shop, step):
    run(f"#E1 = get_order[O2]\n#E2 = {step}")
    assert shop.writes == []
    run(f"#E1 = get_order[O1]\n#E2 = {step}")
    assert shop.writes == ["O1"]


@both_planners
@pytest.mark.parametrize(
    "step",
    [
        "refund[#E1.id] only if delivered",
        "refund(#E1.id) (if it is delivered)",
        "refund[#item] for each #E1.items",
        "[refund(i) for i in order_ids]",
        "[refund(i) for i in #E1.items if\n#E3 = customer[Ida]",
    ],
)
def test_a_condition_that_cannot_be_run_is_never_ignored(run, shop, agent, step):
    trace, _ = run(f"#E1 = get_order[O2]\n#E2 = {step}", agent)
    assert shop.writes == []
    assert "#E2" in trace.notes("broken_plan")[0].text


def test_a_result_that_the_planner_imagines_is_not_evidence(run):
    trace, evidence = run('#E1 = ["O1"]\n#E2 = [get_order(i) for i in #E1]\n#E2 = "pending"\n#E3 = 9999')
    assert ("delivered" in evidence, "9999" in evidence, trace.notes("plan_repair")) == (True, False, [])


def test_a_failed_fan_out_tells_the_solver_what_was_done(run, shop):
    _, evidence = run('#E1 = [refund(get_order(i).id) for i in ["O1", "O9", "O3"]]')
    assert shop.writes == ["O1"]
    assert "KeyError: 'O9'" in evidence
    assert "gave: Refunded O1." in evidence


def test_32_calls_run_at_once_and_their_latency_is_the_same_when_replayed(compare):
    barrier = threading.Barrier(32, timeout=10)

    @planfirst.tool(read_only=True)
    def meet(number: int) -> int:
        barrier.wait()
        return number

    script = by_role(planner="#E1 = sum(meet(n) for n in range(64))", solver=last)
    compare(script, agents="rewoo", tools=[meet], out="run")
    live, replayed = traces(compare(script, agents="rewoo,rewoo:on_failure=skip", tools=[meet], out="run"))
    assert "2016" in live.answer
    assert len({call.start for call in live.tool_calls}) == 2
    assert live.latency == replayed.latency


def test_the_observation_limit_cuts_what_a_model_reads_and_not_what_a_step_gets(run, shop):
    def big(name: str) -> dict:
        return {"padding": "x" * 5000, "id": "LAST"}

    def page(name: str) -> str:
        return "y" * 5000

    plan = (
        "#E1 = big[a]\n#E2 = add_note[#E1.id]\n#E3 = add_note(#E1.id)\n#E4 = page[a]\n#E5 = add_note[#E4]\n"
        '#E6 = LLM[#E1 #E1.padding Why?]\n#E7 = LLM(f"{#E1} Why?")\n#E8 = #E1.padding'
    )
    trace, evidence = run(plan, tools=[big, page], observation_limit=100)
    assert shop.writes == ["LAST", "LAST", "y" * 5000]
    requests = [call.messages[-1].text for call in trace.model_calls if call.role == "worker"]
    assert [(len(text) < 300, text.endswith("Why?")) for text in requests] == [(True, True)] * 2
    assert len(evidence) < 1500


def test_the_planner_is_taught_python_only_where_a_tool_returns_data(compare, server, shop, tmp_path):
    def taught(agent, **given):
        server.reset()
        compare(by_role(planner="#E1 = LLM[x]", worker="x", solver="x", other="x"), agents=agent, **given)
        return "Python" in server.requests[0]["messages"][0]["content"]

    (tmp_path / "own.toml").write_text('[planner]\nsystem = "Plan it my way."')
    assert taught("rewoo", tools=shop.tools)
    assert taught("rewoo:notation=python", tasks="atlas", limit=1)
    assert not taught("rewoo", tasks="atlas", limit=1)
    assert not taught("rewoo:notation=paper", tools=shop.tools)
    assert not taught("rewoo", tools=shop.tools, prompts="own.toml")


def test_the_report_says_when_a_plan_had_more_calls_than_a_loop_may_make(compare, shop):
    script = by_role(planner="#E1 = [get_order(i) for i in ['O1', 'O2', 'O3']]", solver="x", react="Finish[x]")
    given = {"agents": "rewoo,react", "tools": shop.tools}
    assert "than it allows: rewoo in 1 episode." in notes(compare(script, max_steps=2, **given))
    assert "than it allows" not in notes(compare(script, max_steps=3, **given))
