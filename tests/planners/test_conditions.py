"""A write runs only from the planner's final, whole, accepted plan."""

import asyncio
import json

import pytest

from tests.scripted import Stream, by_role, completion, delta, last, tokens

READ = "Plan: Look at the order.\n#E1 = get_order[O2]\n"
MENDED = READ + 'Plan: Refund it if it is delivered.\n#E2 = refund("O2") if #E1.status == "delivered" else None\n'
both_planners = pytest.mark.parametrize("agent", ["rewoo", "llmcompiler"])


@pytest.fixture
def run(serve, shop):
    def run(agent, *plans, **given):
        script = by_role(planner=list(plans), solver="x", joiner="x", worker="x")
        return serve(agent, script, tools=shop.tools, **given)

    return run


@both_planners
@pytest.mark.parametrize(
    "rest",
    [
        "Plan: Only if #E1 is delivered, refund it.\n#E2 = refund[O2]",
        "Plan: Refund it.\n#E2 = refund[O2]\nOnly if #E1 is delivered.",
        "Plan: Refund it.\n#E2 = refund[O2]\n(skip this unless it was delivered)\nPlan: Sum up.\n#E3 = LLM[#E1]",
        'Plan: If so, pay it back.\n#E2 = refund(id="O2", amount=5)',
        "Plan: Pay it back, provided that it has arrived.\n#E2 = refund(#E1.id)",
        "**Step 2:** When the status is 'delivered', pay it back.\n#E2 = refund[#E1.id]",
        "Plan: Should it be delivered, pay it back.\n#E2 = refund[O2]",
        "Plan: Check if it is delivered and refund it.\n#E2 = refund[O2]",
        "Plan: If it is delivered, sum it up and pay.\n#E2 = LLM[#E1]\n#E3 = refund[O2]",
        "Plan: Pay it back.\n#E2 = refund[O2]\n\nNote: #E2 applies only when the order is delivered.",
        "Plan: Refund each order if it is delivered.\n#E2 = [refund(order.id) for order in [#E1]]",
        '#E2 = refund("O2", 5)  # if delivered',
        "Plan: Pay it back.\n#E2 = refund[O2]\n(only if the order was successfully delivered)",
        "Plan: Pay it back.\n#E2 = refund[O2]\nRun this only if the payment failed.",
        "Plan: Pay it back.\n#E2 = refund[O2]\n\nOnly if #E1 is delivered.",
        "Plan: Check if #E1 is delivered before refunding.\n#E2 = refund[O2]",
        "Plan: Once it is delivered, pay it back.\n#E2 = refund[O2]",
        "Plan: Refund only delivered orders.\n#E2 = refund[O2]",
        '# #E2 = refund("O2")',
        '~~#E2 = refund("O2")~~',
        'I am leaving out `#E2 = refund("O2")`, since they only asked for the status.',
        '#E2 = refund("O2")\nActually, scratch #E2. Use this:\n#E3 = refund("O3")',
        "Plan: Pay it back (delivered orders only).\n#E2 = refund[O2]",
        "#E2 = if delivered: refund[O2]\n#E3 = add_note[Refunded.]",
    ],
)
def test_a_condition_in_words_is_sent_back_and_never_run(run, shop, agent, rest):
    for second_plan in (MENDED, READ + rest):
        trace = run(agent, READ + rest + "\n", second_plan)
        assert (shop.writes, len(trace.notes("plan_repair"))) == ([], 1)


def test_a_condition_in_a_json_plans_words_counts_too(run, shop):
    step = {"id": "E1", "plan": "If it is delivered, refund it.", "tool": "refund", "input": "O2"}
    assert (run("rewoo:json=true", json.dumps({"steps": [step]})).status, shop.writes) == ("answered", [])


@both_planners
@pytest.mark.parametrize(
    "plan",
    [
        "Plan: Check if the order exists.\n#E1 = get_order[O2]\nPlan: Refund it, as asked.\n#E2 = refund[O2]",
        "Sure! Here is the plan.\n\nPlan: Refund it.\n#E1 = refund[O2]\nLet me know if you need anything else!",
        "Plan: Refund it.\n#E1 = refund[O2]\n\nIf the refund fails, I will say so.",
        "Plan: Refund it.\n#E1 = refund[O2]\nPlan: If it is a gift, say so.\n#E2 = LLM[#E1]",
        "Plan: Refund O2, which was broken when it arrived.\n#E1 = refund[O2]",
        "### Refund it, even if it has shipped, and tell them to contact us if it happens again\n#E1 = refund[O2]",
        'Plan: The user wrote "refund it if you can".\n#E1 = refund[O2]',
        '#E1 = [i for i in ["O1", "O2"] if i > "O1"]\nPlan: Refund them, if any.\n#E2 = [refund(i) for i in #E1]',
    ],
)
def test_other_wordy_plans_run_as_they_are(run, shop, agent, plan):
    assert (run(agent, plan + "\n").notes("plan_repair"), shop.writes) == ([], ["O2"])


@both_planners
@pytest.mark.parametrize(
    "plans",
    [
        ["#E1 = refund[O1]\n#E2 = LLM[#E9]\n", "On reflection, no refund may be made."],
        ["#E1 = refund[O1]\nNo, that is the wrong order.\n#E1 = refund[O2]\n"],
        ["".join(f"#E{number} = refund[O{number}]\n" for number in range(1, 301))],
    ],
    ids=["withdrawn", "redrafted", "too long"],
)
def test_a_plan_that_was_rejected_writes_nothing_and_the_solver_is_told(run, shop, server, agent, plans):
    run(agent, *plans)
    assert shop.writes == []
    assert "Not run, and nor was any other step that writes" in last(server.requests[-1])


def test_a_plan_that_was_cut_off_reads_and_does_not_write(run, shop):
    run("rewoo", completion("#E1 = get_order[O1]\n#E2 = refund[O1]\nWait, first I", "length"))
    assert (shop.log, shop.writes) == (["O1"], [])


def test_a_write_never_runs_on_a_failed_input(run, shop):
    run("rewoo:on_failure=pass_error", "#E1 = get_order[O9]\n#E2 = add_note[#E1]")
    assert shop.writes == []


def test_a_streamed_draft_writes_nothing_though_its_reads_start_early(run, shop):
    async def once_it_has_read():
        while not shop.log:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)

    draft = ["#E1 = get_order[O1]\n", "#E2 = refund[O71]\n", "No, O17.\n", "#E3 = refund[O17]\n"]
    final = [delta("</think>\n"), delta("#E1 = refund[O17]\n"), delta("", "stop", usage=tokens(9, 9))]
    run("llmcompiler", Stream([*map(delta, draft), once_it_has_read, *final]))
    assert (shop.log, shop.writes) == (["O1"], ["O17"])
