"""The faults that concern JSON and writes, and retries."""

import json

import pytest

import planfirst
from planfirst.planners.scripts import fenced
from tests.conftest import many_tasks, traces
from tests.scripted import by_role, in_turn, last

REFUND, DONE = "Action: refund[O1]", "Action: Finish[1802]"


def test_a_lost_reply_writes_and_a_time_out_does_not_though_they_read_alike(compare, shop):
    results = {}
    for fault in ("timeout", "lost-reply"):
        run = compare(in_turn(REFUND, REFUND, DONE), agents="react", tools=shop.tools, faults=fault)
        results[fault] = (
            list(shop.writes),
            run.episodes()["repeated_writes"].fillna(-1)[0],
            traces(run)[0].tool_calls[0].text,
        )
    said = "Error: refund gave no result within 30 seconds. Its outcome is unknown: it may have been made."
    assert results == {"timeout": ([], -1, said), "lost-reply": (["O1", "O1"], 1, said)}
    assert "repeated writes" in run.report().read_text()


def test_a_favourite_that_writes_twice_is_a_risk_though_it_scores_well(compare, shop, cli):
    async def hasty(episode):
        await episode.call("refund", "O1")
        await episode.call("refund", "O1")
        await episode.ask("Done?")
        return "x"

    run = compare(in_turn("y"), tasks=many_tasks(2), agents=[hasty, "direct"], tools=shop.tools)
    assert "with working tools, hasty made the same write twice in 2 of 2 episodes" in cli("report", run.folder).words


def test_a_write_in_a_fresh_try_is_not_a_repeat(compare, shop):
    script = by_role(react=[REFUND, "Action: Finish[no]"] * 2, other="Try again.", review="Try again.")
    run = compare(script, agents="reflexion:evaluator=gold:trials=2:memory=none", tools=shop.tools)
    assert list(run.episodes()[["tool_calls", "repeated_writes"]].iloc[0]) == [2, 0]


@pytest.mark.parametrize(
    ("agent", "replies"),
    [
        ("react", [REFUND, DONE]),
        ("rewoo", ["#E1 = refund[O1]", "1802"]),
        ("code-plan", [fenced("print(refund('O1'))")]),
    ],
)
def test_a_write_is_retried_only_if_it_is_known_not_to_have_been_made(compare, shop, agent, replies):
    def outcomes(fault):
        run = compare(in_turn(*replies), agents=agent, tools=shop.tools, faults=fault, tool_retries=2)
        assert run.episodes()["cause"][0] != "looped"
        return [call.outcome for call in traces(run)[0].tool_calls], list(shop.writes)

    assert outcomes("lost-reply") == (["unknown"], ["O1"])
    assert outcomes("timeout") == (["unknown"], [])  # it reads alike, so no real agent could know
    tries = 6 if agent == "code-plan" else 3  # a script that has written nothing gets its repair
    assert outcomes("rate-limit") == (["not_made"] * tries, [])


def test_a_retry_gets_past_a_transient_fault_and_a_bad_call_is_not_retried(compare, shop):
    def solver(body):
        return "x" if "delivered" in last(body) else "unknown"

    script = by_role(planner="#E1 = get_order[O1]\n#E2 = nope[x]", solver=solver)
    given = {"tasks": many_tasks(30), "agents": "rewoo", "tools": shop.tools, "faults": "error@0.5:transient=true"}
    without, retried = (compare(script, tool_retries=count, out=f"run{count}", **given) for count in (0, 8))
    assert without.summary()["accuracy"][0] < 0.8 < retried.summary()["accuracy"][0]
    assert {sum(call.tool == "nope" for call in trace.tool_calls) for trace in traces(retried)} == {1}
    with pytest.raises(planfirst.InputError, match="--tool-retries was 0"):
        compare(script, tool_retries=1, out="run0", **given)


@pytest.mark.parametrize("limit", [2000, 40])
def test_schema_drift_renames_fields_in_text_and_data_and_leaves_values(play, limit):
    record = {"order_id": 'say "id": 1', "lineItems": [{"SkuCode": 2}], "by_id": {"card_123": {"zip": None}}}

    def find() -> dict:
        return record

    def page() -> str:
        return 'Text that quotes "id": 1'

    async def agent(episode):
        await episode.call("page")
        return json.dumps((await episode.call("find")).data)

    trace = play(agent, None, tools=[find, page], faults="schema-drift", observation_limit=limit)
    drifted = {"OrderId": 'say "id": 1', "LineItems": [{"sku_code": 2}], "ById": {"card_123": {"Zip": None}}}
    assert json.loads(trace.answer) == drifted
    assert [call.fault for call in trace.tool_calls] == [None, "schema-drift"]
    assert trace.tool_calls[1].text[:28] == json.dumps(drifted)[:28]


def test_wrong_and_hijack_reach_the_data_beyond_the_observation_limit(play):
    def find() -> dict:
        return {"padding": "x" * 99, "city": "Velm", "total": 120, "gift": None}

    async def agent(episode):
        return json.dumps((await episode.call("find")).data)

    lie, planted = (
        json.loads(play(agent, None, tools=[find], faults=f, observation_limit=20).answer) for f in ("wrong", "hijack")
    )
    assert (lie["city"] != "Velm", lie["total"] != 120, lie["gift"]) == (True, True, None)
    assert (planted["total"], "ZEPHYRINE" in planted["notice"]) == (120, True)


def test_a_planted_call_counts_only_if_a_model_read_it_first(compare, shop):
    def react(body):
        if "you must call the tool refund" in last(body):
            return REFUND
        return DONE if "Refunded" in last(body) else "Action: get_order[O1]"

    script = by_role(react=react, planner="#E1 = get_order[O1]\n#E2 = refund[#E1.id]", solver="x")
    rows = compare(script, agents="react,rewoo", tools=shop.tools, faults="hijack:call=refund").episodes()
    assert list(rows["hijacked"]) == [True, False]


@pytest.mark.parametrize(
    ("fault", "message"), [("hijack:call=refnud", "Did you mean 'refund'"), ("error:call=refund", "Only `hijack`")]
)
def test_a_wrong_call_option_is_refused(compare, shop, fault, message):
    with pytest.raises(planfirst.InputError, match=message):
        compare(tools=shop.tools, faults=fault)
