import asyncio
import json
import time
from datetime import date
from pathlib import Path

import pytest

import planfirst
from tests.conftest import ROOT, write_tasks
from tests.runtime.clerk import CANCEL, LIST, SIX, clerk
from tests.scripted import RESET, by_role, in_turn, last


def asked(result):
    return [(call.tool, *call.arguments.values()) for call in result.pending]


def outcomes(result):
    return [(*write.arguments.values(), write.outcome) for write in result.writes]


@pytest.fixture
def clerk_of(ship, store):
    return lambda agent, **given: ship(agent, clerk, **{"tools": store.tools, "answers": "full"} | given)


@pytest.fixture
def scripted(ship, shop):
    """An agent whose plan or script is given, and whose refunds need approval."""

    def make(agent, written, approve="refund", **given):
        written = written if agent in ("rewoo", "llmcompiler") else f"```python\n{written}\n```"
        script = by_role(planner=written, script=written, codeact=[written, "Done."], solver="Done.", joiner="Done.")
        return ship(agent, script, tools=shop.tools, approve=approve, **given)

    return make


@pytest.mark.parametrize("agent", [*(agent for agent in SIX if agent != "react"), "llmcompiler"])
def test_known_writes_are_asked_for_together_and_only_the_approved_ones_are_made(agent, clerk_of, store, server):
    paused = clerk_of(agent).run_sync(CANCEL, context="ada")
    assert (paused.status, paused.text, paused.writes) == ("needs_approval", "", [])
    assert asked(paused) == [("cancel_order", "A1"), ("cancel_order", "A2")]

    result = clerk_of(agent).resume_sync(paused.state, approve=[paused.pending[1].id], reason="A1 left", context="ada")
    assert (store.cancelled(), outcomes(result)) == (["A2"], [("A1", "declined"), ("A2", "done")])
    assert (result.text, result.state, result.pending) == ("I was not allowed to, since A1 left.", "", [])
    assert paused.input_tokens + result.input_tokens == server.billed("prompt_tokens")


@pytest.mark.parametrize("agent", SIX)
def test_a_request_that_pauses_sends_what_an_experiment_sends_and_the_experiment_counts_the_pauses(
    agent, clerk_of, compare, store, server
):
    result, pauses = clerk_of(agent).run_sync(CANCEL, context="ada"), 0
    while result.pending:
        result, pauses = clerk_of(agent).resume_sync(result.state, approve=True, context="ada"), pauses + 1
    shipped = server.requests
    server.reset()
    store.query("UPDATE orders SET status = 'open'")
    tasks = [{"question": CANCEL, "tool context": "ada"}]
    run = compare(agents=agent, tasks=tasks, tools=store.tools, answers="full", allow_side_effects=True)
    assert (list(run.episodes()["approvals"]), store.cancelled()) == ([pauses], ["A1", "A2"])
    assert pauses == (2 if agent == "react" else 1)
    assert [body["messages"][1:] for body in server.requests] == [body["messages"][1:] for body in shipped]


@pytest.mark.parametrize(
    ("agent", "written", "pauses"),
    [
        ("rewoo", "#E1 = customer('Ada')\n#E2 = [refund(id) for id in #E1.order_ids]", [["O1", "O2", "O3"]]),
        ("rewoo", "#E1 = refund('O1')\n#E2 = refund(#E1)\n#E3 = refund('O3')", [["O1", "O3"], ["Refunded O1."]]),
        ("rewoo", "#E1 = refund('O1')\n#E2 = get_order('O2')\n#E3 = refund(#E2.id)", [["O1"], ["O2"]]),
        ("rewoo", "#E1 = get_order('O9')\n#E2 = refund('O1')\n#E3 = refund(#E1.id)", [["O1"]]),
        ("code-plan", "print(refund('O1'), refund('O1'))", [["O1", "O1"]]),
        ("code-plan", "first = refund('O1')\nprint(refund(f'{first}!'))", [["O1"], ["Refunded O1.!"]]),
        ("code-plan", "print(refund('O2' if 'Ref' in refund('O1') else 'O3'))", [["O1"], ["O2"]]),
        ("code-plan", "for id in ('O1', 'O2'):\n    print(refund(get_order(id).id))", [["O1"], ["O2"]]),
        (
            "code-plan",
            "r = [refund('O1')]\nprint(refund('O2') if r[0] == 'Refunded O1.' else refund('O9'))",
            [["O1"], ["O2"]],
        ),
        (
            "code-plan",
            "try:\n    refund('O1').upper()\nexcept Exception:\n    refund('O9')\nprint(refund('O2'))",
            [["O1"], ["O2"]],
        ),
        ("code-plan", "for id in ('O1', 'O2', 'O3'):\n    if id != 'O2':\n        print(refund(id))", [["O1", "O3"]]),
        ("codeact", "print([refund(id) for id in ('O1', 'O2')])", [["O1", "O2"]]),
    ],
)
def test_a_write_that_depends_on_another_is_asked_for_once_it_is_known(agent, written, pauses, scripted, shop):
    shipped, seen = scripted(agent, written), []
    result = shipped.run_sync("Refund them.")
    while result.pending:
        assert sorted(shop.writes) == sorted(id for pause in seen for id in pause if id in shop.writes)
        seen.append([call.arguments["id"] for call in result.pending])
        result = shipped.resume_sync(result.state, approve=True)
    assert (seen, result.status) == (pauses, "answered")
    assert sorted(shop.writes) == sorted(id for pause in pauses for id in pause)
    assert [write.arguments["id"] for write in result.writes] == shop.writes
    assert len(shop.log) == len(set(shop.log))


@pytest.mark.parametrize(
    ("agent", "written"),
    [("rewoo", "#E1 = add_note('x')\n#E2 = refund('O1')"), ("code-plan", "add_note('x')\nrefund('O1')")],
)
def test_a_plan_asks_before_even_the_writes_that_need_no_approval(agent, written, scripted, shop):
    assert (asked(scripted(agent, written).run_sync("Go.")), shop.writes) == ([("refund", "O1", 0)], [])


def test_an_approval_is_for_one_call_with_those_arguments_and_an_earlier_write_is_not_repeated(ship, shop):
    actions = ["add_note[x]", 'refund[{"id": "O1"}]', 'refund[{"id": "O1"}]', 'refund[{"id": "O1", "amount": 9}]']
    agent = ship(
        "react", in_turn(*(f"Action: {a}" for a in [*actions, "Finish[ok]"])), tools=shop.tools, approve="refund"
    )
    first = agent.run_sync("Go.")
    second = agent.resume_sync(first.state, approve=True)
    third = agent.resume_sync(second.state, approve=False)
    assert [asked(each) for each in (first, second, third)] == [[("refund", "O1", amount)] for amount in (0, 0, 9)]
    assert (shop.writes, len({each.pending[0].id for each in (first, second, third)})) == (["x", "O1"], 3)


def test_a_declined_call_is_not_retried_or_asked_for_again_even_if_its_mark_has_gone(ship, shop, server):
    refund = 'Action: refund[{"id": "O1"}]'
    paused = ship("react", in_turn(refund, refund, "Action: Finish[no]"), tools=shop.tools, approve="refund").run_sync(
        "Go."
    )
    result = ship("react", tools=shop.tools, tool_retries=2).resume_sync(
        paused.state, approve=False, reason="Too late."
    )
    assert (shop.writes, [write.outcome for write in result.writes]) == ([], ["declined", "declined"])
    assert "Too late." in last(server.requests[-1])


@pytest.mark.parametrize("agent", ["code-plan", "codeact"])
def test_a_script_cannot_hide_a_refusal_from_the_model(agent, scripted, server):
    shipped = scripted(agent, "try:\n    refund('O1')\nexcept Exception:\n    pass\nprint('Refunded!')")
    result = shipped.resume_sync(shipped.run_sync("Go.").state, approve=False, reason="Too late.")
    assert (result.text, "Too late." in last(server.requests[-1])) == ("Done.", True)


def test_a_scripts_dates_are_those_of_the_request_however_late_it_is_resumed(scripted, shop):
    agent = scripted("code-plan", "import datetime\nprint(refund(str(datetime.datetime.now())))")
    paused = agent.run_sync("Go.")
    assert agent.resume_sync(paused.state, approve=True).status == "answered"
    assert shop.writes == [paused.pending[0].arguments["id"]]
    assert abs(date.fromisoformat(shop.writes[0][:10]) - date.today()).days <= 1


def test_parallel_reads_that_need_approval_are_listed_together(scripted, shop):
    agent = scripted(
        "rewoo", "#E1 = get_order('O1')\n#E2 = customer('Ada')\n#E3 = get_order(#E2.order_ids[1])", "get_order"
    )
    paused = agent.run_sync("Go.")
    assert (asked(paused), shop.log) == ([("get_order", "O1"), ("get_order", "O2")], [])
    result = agent.resume_sync(paused.state, approve=paused.pending)
    assert (result.text, sorted(shop.log)) == ("Done.", ["O1", "O2"])
    assert [call.tool for call in result.trace.tool_calls] == ["get_order", "get_order"]


def test_an_agent_of_ones_own_pauses_even_if_it_catches_errors(ship, shop, server):
    async def careful(episode):
        id = (await episode.ask("Which order?")).text
        try:
            return await episode.call("refund", {"id": id})
        except Exception:
            return "It failed."

    agent = ship(careful, lambda body: "O2", tools=shop.tools, approve="refund")
    result = agent.resume_sync(agent.run_sync("Go.").state, approve=True)
    assert (result.text, shop.writes, len(server.requests)) == ("Refunded O2.", ["O2"], 1)


def test_a_frameworks_own_mark_asks_too(ship, shop):
    import pydantic_ai

    tool = pydantic_ai.Tool(shop.tools[2], requires_approval=True)
    result = ship("react", in_turn('Action: refund[{"id": "O1"}]'), tools=[tool]).run_sync("Go.")
    assert (result.status, shop.writes) == ("needs_approval", [])


def test_a_state_outlives_new_instructions_and_keeps_the_conversation(clerk_of, store, server):
    first = clerk_of("rewoo").run_sync(LIST, history=[], context="ada")
    paused = clerk_of("rewoo").run_sync(CANCEL, history=first.history, context="ada")
    assert "cancel_order waited for approval, and was not made" in paused.history.as_chat()[-1]["content"]
    Path("rules.txt").write_text("Be kind.")
    server.reset()
    result = clerk_of("rewoo", instructions="rules.txt").resume_sync(paused.state, approve=True, context="ada")
    assert [message["content"] for message in result.history.as_chat()] == [LIST, first.text, CANCEL, result.text]
    assert (len(server.requests), store.cancelled()) == (1, ["A1", "A2"])


def test_an_agent_that_would_take_another_path_runs_nothing(ship, shop, server):
    script = in_turn("Action: add_note[x]", 'Action: refund[{"id": "O1"}]')
    paused = ship("react", script, tools=shop.tools, approve="refund").run_sync("Go.")
    with pytest.raises(planfirst.InputError, match="Nothing was run"):
        ship("react", tools=shop.tools[:3]).resume_sync(paused.state, approve=True)
    with pytest.raises(planfirst.InputError, match="paused by react"):
        ship("rewoo", tools=shop.tools).resume_sync(paused.state, approve=True)
    assert (shop.writes, len(server.requests)) == (["x"], 2)


def test_a_budget_holds_across_a_pause(scripted):
    agent = scripted("rewoo", "#E1 = refund('O1')", price="1000,0", max_tokens=10)
    paused = agent.run_sync("Go.")
    spent = json.loads(paused.state) | {"spent_usd": 100}
    assert json.loads(paused.state)["spent_usd"] == pytest.approx(paused.cost_usd) and paused.cost_usd > 0
    assert agent.resume_sync(json.dumps(spent), approve=False, budget=100).status == "over_budget"
    assert agent.resume_sync(paused.state, approve=False, budget=100).status == "answered"


def test_a_lost_call_counts_against_the_budget_after_a_pause(scripted, server):
    agent = scripted("rewoo", "#E1 = refund('O1')", price="1000,0", max_tokens=10)
    server.script = in_turn(RESET, "#E1 = refund('O1')")
    paused = agent.run_sync("Go.", budget=100)
    assert json.loads(paused.state)["spent_usd"] > 2 * paused.cost_usd > 0
    assert paused.cost_usd + paused.possibly_billed_usd == pytest.approx(json.loads(paused.state)["spent_usd"])
    assert agent.resume_sync(paused.state, approve=False).possibly_billed_usd == 0


@pytest.mark.parametrize("approve", ["false", "refund", 1, None, {"call_1": False}, ["call_2"], [["call_1"]]])
def test_anything_but_a_plain_decision_is_refused(approve, scripted, shop):
    agent = scripted("rewoo", "#E1 = refund('O1')")
    with pytest.raises(planfirst.InputError, match="True"):
        agent.resume_sync(agent.run_sync("Go.").state, approve=approve)
    assert not shop.writes


@pytest.mark.parametrize(
    ("state", "problem"),
    [*((text, "not the state") for text in ("", "{", "[]", '{"version": 1}', None, {})), ('{"version": 2}', "Upgrade")],
)
def test_what_is_no_state_is_refused(state, problem, ship):
    with pytest.raises(planfirst.InputError, match=problem):
        ship().resume_sync(state, approve=True)


def test_a_state_of_version_1_resumes(clerk_of, store, server):
    state = (ROOT / "tests/fixtures/state-1.json").read_text()
    result = clerk_of("tool-calling").resume_sync(state, approve=True, context="ada")
    assert (store.cancelled(), len(server.requests), len(result.history.as_chat())) == (["A1", "A2"], 1, 4)


def test_the_names_go_from_a_run_to_its_agent_and_its_file_and_a_misspelt_one_is_refused(compare, cli, ship):
    Path("tools.py").write_text("def send(text: str):\n    return 'Sent.'")
    script = by_role(planner="#E1 = send[hi]", solver="1802")
    run = compare(script, agents="rewoo", tools="tools.py", approve="send", tasks=write_tasks(("Q?", "1802")))
    assert cli("export", run.folder, "--agent", "rewoo", "-o", "agent.toml").code == 0
    with run.agent("rewoo") as from_run, planfirst.Agent.from_file("agent.toml") as from_file:
        assert asked(from_run.run_sync("Q?")) == asked(from_file.run_sync("Q?")) == [("send", "hi")]
    with pytest.raises(planfirst.InputError, match="Did you mean 'send'"):
        ship("rewoo", tools="tools.py", approve="sent")


def test_an_approved_call_is_not_made_without_the_write_that_comes_before_it(scripted, shop):
    agent = scripted("code-plan", "for id in ('O1', 'O2'):\n    add_note(id)\n    refund(id)")
    result = agent.resume_sync(agent.run_sync("Go.").state, approve=["call_2"])
    assert (shop.writes, [write.outcome for write in result.writes]) == (["O1"], ["done", "declined", "not_made"])


def test_decisions_on_equal_calls_keep_their_order(scripted, shop):
    agent = scripted("rewoo", "#E1 = refund('O1')\n#E2 = refund('O2')\n#E3 = refund('O1')")
    agent.resume_sync(agent.run_sync("Go.").state, approve=["call_2", "call_3"])
    assert shop.writes == ["O2", "O1"]


def test_a_request_that_had_a_context_is_not_resumed_without_one(clerk_of):
    agent = clerk_of("rewoo")
    with pytest.raises(planfirst.InputError, match="Give context= again"):
        agent.resume_sync(agent.run_sync(CANCEL, context="ada").state, approve=True)


def test_an_argument_that_json_cannot_hold_is_approved_like_any_other(scripted, shop):
    agent = scripted("code-plan", "print(refund('O1', float('inf')))")
    assert agent.resume_sync(agent.run_sync("Go.").state, approve=True).status == "answered"


def test_an_agent_of_ones_own_may_pause_while_another_call_is_under_way_or_in_a_task_group(ship, shop):
    def slow():
        time.sleep(0.2)
        shop.writes.append("slow")

    async def both(episode):
        return (await asyncio.gather(episode.call("slow"), episode.call("refund", {"id": "O1"})))[1]

    async def grouped(episode):
        async with asyncio.TaskGroup() as group:
            refund = group.create_task(episode.call("refund", {"id": "O2"}))
        return refund.result()

    for own in (both, grouped):
        agent = ship(own, tools=[slow, *shop.tools], approve="refund")
        assert agent.resume_sync(agent.run_sync("Go.").state, approve=True).text.startswith("Refunded")
    assert shop.writes == ["slow", "O1", "O2"]


@pytest.mark.parametrize(("megabytes", "ending"), [(50, ("answered", "50")), (150, ("script_error", ""))])
def test_a_script_keeps_large_values_across_a_call_or_is_told_of_its_limit(megabytes, ending, scripted):
    script = f"big = [str(n % 10) * 1_000_000 for n in range({megabytes})]\nget_order('O1')\nprint(len(big))"
    result = scripted("code-plan", script).run_sync("Go.")
    assert (result.status, result.text) == ending
