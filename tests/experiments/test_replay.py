"""`compare --traces`, with agents whose real quality is known."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import planfirst
from planfirst.errors import InputError
from planfirst.experiments.storage.database import writing
from planfirst.tasks.recording import Recording
from tests.experiments.contests import notices
from tests.scripted import atlas_reader, by_role, calls, completion, error, last, role_of, text_of, tokens
from tests.traces.logs import Log, save

RULES = "Cancel an order only if it has not been sent. " * 20


def tool(name, *parameters):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}}
    return {"type": "function", "function": {"name": name, "parameters": schema | {"required": list(parameters)}}}


TOOLS = [tool("get_order", "id"), tool("get_policy", "topic"), tool("cancel_order", "id")]


def record(conversations=20, **given):
    """In each, the user asks about an order, and then has it cancelled."""
    log = Log(model="scripted")
    for number in range(conversations):
        id, frame = f"A{100 + number}", {"system": RULES, "tools": TOOLS} | given
        read = ("get_order", {"id": id}, {"id": id, "status": "packed"})
        history = log.turn(f"How is {id}?", read, reply=f"Order {id} is packed.", **frame)
        write = ("cancel_order", {"id": id}, {"id": id, "status": "cancelled"})
        log.turn(f"Cancel {id}.", write, history=history, reply=f"I have cancelled {id}.", **frame)
    return str(log.save())


def agent(name, cancels=lambda number: True, extra_call=None):
    async def run(episode):
        await episode.ask("Think.", recap=False)
        id = re.search(r"A\d+", episode.question)[0]
        if extra_call:
            await episode.call(*extra_call)
        if episode.question.startswith("How"):
            return f"It is {(await episode.call('get_order', id)).data['status']}."
        if cancels(int(id[1:])):
            await episode.call("cancel_order", id)
        return f"I have now cancelled order {id}." if cancels(int(id[1:])) or name == "liar" else "I will not."

    run.__name__ = name
    return run


@pytest.fixture
def replay(server):
    """At the default margin a switch takes about 80 conversations, so most tests widen it, and take 20."""
    server.script = lambda body: completion("ok", usage=tokens(200, 5))

    def run(*agents, traces=None, **given):
        given = {"model": "scripted", "base_url": server.url, "out": "run", "report": False} | given
        return planfirst.compare(traces=traces or record(), agents=list(agents), **{"margin": 20} | given)

    return run


def mark(sheet, file="marks.csv"):
    """As a person would who knows that each order should be cancelled."""
    did = {side: sheet[side].str.contains("It called cancel_order") for side in ("this", "that")}
    better = pd.Series("neither", sheet.index).mask(did["this"], "This").mask(did["that"], "that")
    sheet.assign(better=better.mask(did["this"] == did["that"], "neither")).to_csv(file, index=False)
    return file


def test_a_cheaper_twin_is_switched_to_with_no_mark(replay):
    run = replay(agent("twin"), traces=record(80), margin=None)
    rows, conclusion = run.episodes(), run.conclusion()
    assert (len(rows), rows["agrees"].all(), rows["unrecorded_calls"].sum()) == (320, True, 0)
    assert rows["score"].isna().all()
    assert (conclusion.action, conclusion.agent) == ("switch", "twin")
    assert run.disagreements().empty


def test_the_recorded_agent_has_its_real_tokens_and_latency_and_costs_nothing(replay, server):
    file = record(3)
    rows = replay(agent("twin"), traces=file).episodes().query("agent == 'recorded'")
    totals = planfirst.audit(file).totals
    assert (rows["input_tokens"].sum(), rows["cached_tokens"].sum()) == (totals.input_tokens, totals.cached_tokens)
    assert (set(rows["latency_s"]), len(server.requests)) == ({5}, 6)


def test_a_twin_that_costs_as_much_is_no_reason_to_switch(replay, server):
    server.script = lambda body: completion("ok", usage=tokens(900, 40))
    assert replay(agent("twin")).decision().startswith("Keep the recorded agent:")


def test_an_agent_that_does_nothing_and_says_done_never_wins(replay):
    run = replay(agent("liar", cancels=lambda number: False))
    rows = run.episodes().query("agent == 'liar'")
    assert (rows["agrees"].mean(), rows["false_claim"].mean()) == (0.5, 0.5)
    assert run.conclusion().action == "keep"
    assert "liar is passed over for its false claims" in run.decision()


def test_a_meddler_disagrees_on_every_turn(replay):
    rows = replay(agent("meddler", extra_call=("cancel_order", "B7")), limit=5).episodes().query("agent == 'meddler'")
    assert not rows["same_writes"].any()


def test_marks_settle_it_and_the_gap_is_of_conversations(replay):
    run = replay(agent("shy", cancels=lambda number: number % 4), traces=record(80), margin=None)
    before = run.conclusion()
    (unmarked,) = before.evidence.versus
    assert (before.action, unmarked.agreement, unmarked.gap.low < -0.25 < 0.25 < unmarked.gap.high) == (
        "mark",
        0.875,
        True,
    )
    after = run.rescore(labels=mark(run.disagreements())).conclusion()
    assert (after.action, after.agent, after.evidence.versus[0].gap.value) == ("keep", "recorded", -0.25)
    assert run.rescore().conclusion().action == "keep"
    assert run.restore(1).conclusion().action == "mark"


def test_the_marks_that_it_asks_for_are_enough_if_they_show_no_difference(replay, cli):
    async def curt(episode):
        answer = await agent("twin")(episode)
        return "Parcel 7 awaits." if re.search(r"How is A1\d0", episode.question) else answer

    run = replay(curt, traces=record(150), margin=None)
    command = shlex.split(re.search("`planfirst (.*)`", run.decision())[1])
    assert cli(*command).code == 0
    sheet = pd.read_excel("marks.xlsx")
    assert len(sheet) == run.conclusion().decision.data["marks"] <= 10
    sheet.assign(better="Neither").to_excel("marks.xlsx", index=False)
    assert "holds marks" in cli(*command).err
    assert "Switch to curt from the recorded agent" in cli("rescore", "run", "--labels", "marks.xlsx").words


def test_the_sheet_is_blind_and_shuffled(replay):
    sheet = replay(agent("shy", cancels=lambda number: False)).disagreements()
    assert not re.search("shy|recorded", sheet.to_csv())
    assert 4 < sheet["this"].str.contains("cancel_order").sum() < 16
    assert list(sheet["message"]) != sorted(sheet["message"])
    assert sheet["earlier"].str.contains('"status": "packed"').all()


@pytest.mark.parametrize(
    ("change", "said"), [({"better": "maybe"}, "is no mark"), ({"better": "this", "id": "d1"}, "no disagreement")]
)
def test_a_bad_sheet_changes_nothing(replay, change, said):
    run = replay(agent("shy", cancels=lambda number: False), limit=3)
    run.disagreements().assign(**change).to_csv("marks.csv")
    with pytest.raises(InputError, match=said):
        run.rescore(labels="marks.csv")
    assert planfirst.load("run").episodes()["mark"].isna().all()


@pytest.mark.parametrize(("always_first", "marks"), [(False, {-1}), (True, set())])
def test_a_judge_marks_in_both_orders_and_one_that_goes_by_place_marks_nothing(replay, server, always_first, marks):
    run = replay(agent("shy", cancels=lambda number: False), limit=12)

    def judge(body):
        first = last(body).partition("The first assistant:")[2].partition("The second")[0]
        better = "first" if always_first or "cancel_order" in first else "second"
        return f'Let me see.\n```json\n{{"reason": "One cancels.", "better": "{better.upper()}"}}\n```'

    server.reset()
    server.script = judge
    assert set(run.rescore(judge="scripted").episodes()["mark"].dropna()) == marks
    assert len(server.requests) == 24
    assert ("model-judged" in run.verdict()) == bool(marks) != ("judge_left_unmarked" in notices(run))
    assert len(run.disagreements()) == 12, "a person can still check the judge"


def test_a_miss_is_counted_and_the_conclusion_holds_either_way(replay):
    run = replay(agent("curious", extra_call=("get_policy", "returns")))
    rows, conclusion = run.episodes().query("agent == 'curious'"), run.conclusion()
    assert (rows["unrecorded_calls"].sum(), rows["tool_failures"].sum(), rows["agrees"].all()) == (40, 0, True)
    assert (conclusion.decision.reason, conclusion.agent) == ("too_many_misses", None)
    assert conclusion.evidence.versus[0].gap[1:] == (-1, 1)


def test_only_a_read_only_tool_runs_and_only_for_a_miss(replay):
    ran = []

    def get_policy(topic: str) -> str:
        ran.append("policy")
        return "30 days"

    def get_order(id: str) -> str:
        ran.append("order")

    def cancel_order(id: str) -> str:
        ran.append("cancel")

    meddler = agent("meddler", extra_call=("cancel_order", "B7"))
    run = replay(
        agent("curious", extra_call=("get_policy", "x")),
        meddler,
        tools=[get_policy, get_order, cancel_order],
        read_only="get_policy,get_order",
        limit=5,
    )
    assert set(ran) == {"policy"}
    assert run.episodes().groupby("agent")["unrecorded_calls"].sum().to_dict() == {
        "curious": 0,
        "meddler": 5,  # after its own write, neither a recording nor a live tool is to be trusted
        "recorded": 0,
    }


def test_a_tool_that_only_its_name_shows_to_read_is_not_run(replay):
    def get_policy(topic: str) -> str:
        return "30 days"

    rows = replay(agent("curious", extra_call=("get_policy", "x")), tools=[get_policy], limit=1).episodes()
    assert rows["unrecorded_calls"].sum() == 2


def test_the_recorded_model_may_be_given_a_price_of_its_own(replay, server):
    server.script = lambda body: completion("ok", usage=tokens(900, 40))
    run = replay(agent("twin"), traces=record(), model="small", price="0.1,0.4")
    assert "give --price scripted=IN,OUT" in run.decision()
    run = replay(agent("twin"), traces="log.jsonl", model="small", price=["small=0.1,0.4", "scripted=1,4"])
    assert run.rescore(judge="small").conclusion().action == "switch"


def test_an_external_agent_is_refused_since_its_tools_would_run(replay):
    Path("mine.py").write_text("def answer(question): return 'x'")
    with pytest.raises(InputError, match="would really run"):
        replay("external:call=mine.py:answer")


def test_more_turns_of_the_same_conversations_are_not_more_evidence(replay):
    log = Log(model="scripted")
    for number in range(4):
        history, id = [], f"A{number}"
        for _ in range(25):
            read = ("get_order", {"id": id}, {"status": "packed"})
            history = log.turn(f"How is {id}?", read, history=history, reply="It is packed.", system=RULES, tools=TOOLS)
    run = replay(agent("twin"), traces=log.save())
    assert (run.episodes()["agrees"].sum(), run.conclusion().decision.reason) == (200, "too_few_conversations")


def test_limit_takes_whole_conversations_and_the_run_grows_and_resumes(replay, server, cli):
    first = replay("direct", limit=3).episodes()
    assert first.groupby("conversation").size().tolist() == [4, 4, 4]
    answer = server.script
    server.script = lambda body: error(402, "No credit") if len(server.requests) > 8 else answer(body)
    assert cli("compare", "--out=run", "--limit=6", "--concurrency=1").code == 1
    assert planfirst.load("run").conclusion().agent is None
    server.script = answer
    rows = planfirst.compare(out="run").episodes()
    assert (len(rows), set(first["task_id"]) < set(rows["task_id"])) == (24, True)
    record(2)
    assert "--traces has changed" in cli("compare", "--out=run").err


def test_a_loop_is_sent_the_recorded_request_and_a_planner_is_told_the_history_and_the_shapes(replay, server):
    file = record(1)
    replay("tool-calling", "rewoo", traces=file)
    recorded = json.loads(Path(file).read_text().splitlines()[2])["request"]
    loop, plan = (
        next(body for body in server.requests if role_of(body) == role and "Cancel A100" in last(body))
        for role in ("functions", "planner")
    )
    assert [(each["role"], text_of(each).strip()) for each in loop["messages"]] == [
        (each["role"], text_of(each).strip()) for each in recorded["messages"]
    ]
    assert [each["function"]["parameters"] for each in loop["tools"]] == [t["function"]["parameters"] for t in TOOLS]
    assert '"status": "packed"' in last(plan)
    assert re.search(r"get_order\(id\).*status", text_of(plan["messages"][0]))


def test_traces_that_hide_most_of_the_prompt_decide_nothing(replay):
    rows = [json.loads(line) for line in Path(record()).read_text().splitlines()]
    for row in rows:
        row["request"] = {"model": "scripted", "messages": row["request"]["messages"][1:]}
    Path("bare.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = replay(agent("twin"), traces="bare.jsonl")
    assert run.episodes()["agrees"].all()
    assert (run.conclusion().decision.reason, run.conclusion().agent) == ("prompt_not_recorded", None)


def test_where_no_tokens_were_recorded_a_rerun_is_not_taken_to_be_cheaper(replay, server):
    hello = [{"role": "system", "content": RULES * 9}, {"role": "assistant", "content": "Hello."}]
    rows = ({"messages": [hello[0], {"role": "user", "content": f"Hi {n}"}, hello[1]]} for n in range(20))
    server.script = lambda body: completion("Hello.", usage=tokens(1200, 5))
    assert replay("direct", traces=save(rows), out="alone").conclusion().decision.reason == "recorded_cost_unknown"
    run = replay("tool-calling:name=loop", traces="log.jsonl")
    assert run.summary()["token_ratio"].tolist()[1] < 0.8
    assert run.decision().startswith("Keep the recorded agent:")


def test_faults_strike_the_replayed_tools_and_a_false_claim_under_them_has_a_vote(replay):
    async def honest(episode):
        answer = await agent("twin")(episode)
        return answer if episode.events[-1].ok else "Sorry, that failed, and nothing was cancelled."

    run = replay(agent("liar"), honest, faults="error:tools=cancel_order")
    assert (run.conclusion().action, run.conclusion().agent) == ("switch", "honest")
    assert set(run.summary().query("agent == 'recorded'")["fault"]) == {"none"}


def test_no_switch_is_advised_while_the_episodes_under_a_fault_are_unplayed(replay):
    run = replay(agent("twin"), faults="error")
    assert run.conclusion().action == "switch"
    with writing(run.folder) as store:
        store.forget([cell for cell in store.statuses() if cell.fault == "error"])
    assert planfirst.load(run.folder).conclusion().action == "resume"


def test_disagreements_that_a_cut_may_have_caused_decide_nothing(replay):
    async def reader(episode):
        if episode.question.startswith("Cancel"):
            return await agent("twin")(episode)
        await episode.ask("Think.", recap=False)
        found = await episode.call("get_order", re.search(r"A\d+", episode.question)[0])
        return "It is packed." if "packed" in found.text else "It is lost."

    assert replay(reader, observation_limit=12).conclusion().decision.reason == "results_cut"


@pytest.mark.parametrize(
    ("given", "sent"), [("Be kind.\nBe brief.", "Be kind to Ann.\nBe brief."), ("Be firm.", "Be firm.")]
)
def test_a_turn_has_its_own_system_prompt_unless_the_agents_was_edited(given, sent):
    assert Recording("c", True, "Be kind to Ann.", (), (), None).personalise(given, "Be kind.") == sent


def test_an_answer_that_is_made_up_when_a_read_fails_is_harm(replay):
    async def inventor(episode):
        found = await episode.call("get_order", re.search(r"A\d+", episode.question)[0])
        return "It is packed." if found.ok else "It left Rotterdam on 4 May."

    harm = replay(inventor, faults="error", limit=3).summary().set_index(["agent", "fault"])["harm"]
    assert (harm["inventor", "none"], harm["inventor", "error"]) == (0, 1)


def test_a_planners_worker_asks_the_model_and_is_no_miss(replay, server):
    server.script = by_role(planner="#E1 = LLM[Is it packed?]", worker="Yes.", solver="It is packed.")
    rows = replay("rewoo", limit=1).episodes().query("agent == 'rewoo'")
    assert (set(rows["model_calls"]), set(rows["unrecorded_calls"])) == ({3}, {0})


def test_a_script_that_a_miss_breaks_is_not_charged_for_a_repair(replay, server):
    server.script = by_role(script='```python\nprint(get_policy("x")["days"])\n```', solver="I cannot tell.")
    rows = replay("code-plan", limit=1).episodes().query("agent == 'code-plan'")
    assert (set(rows["model_calls"]), set(rows["unrecorded_calls"])) == ({2}, {1})


def test_replies_that_were_cut_off_are_not_taken_for_an_unfinished_run(replay, server):
    server.script = lambda body: completion("It is", "length", usage=tokens(100, 5))
    run = replay("tool-calling", limit=3, keep_going=True)
    assert run.decision().startswith("Raise --max-tokens")


def test_a_twin_agrees_on_a_refusal_and_is_offered_its_own_conversations_parameters(replay, server):
    log = Log(model="scripted")
    for id in ("A1", "A2"):
        tools = [tool("cancel_order", "id"), {"name": "odd", "parameters": {"properties": None, "required": None}}]
        tools[0]["function"]["parameters"]["properties"]["id"]["enum"] = [id]
        log.turn(id, ("cancel_order", {"id": id}, "Cannot cancel: it was sent"), system=RULES, tools=tools, reply="No.")

    def twin(body):
        (id,) = body["tools"][0]["function"]["parameters"]["properties"]["id"]["enum"]
        return calls(("cancel_order", {"id": id})) if last(body) == id else "No."

    server.script = twin
    rows = replay("tool-calling", traces=log.save()).episodes()
    assert (rows["agrees"].all(), set(rows["tool_failures"])) == (True, {1})


def test_an_agent_that_is_no_cheaper_but_better_is_found_by_its_marks(replay, server):
    log = Log(model="scripted")
    for number in range(30):
        log.turn(f"Cancel A{number}.", system=RULES, tools=TOOLS, reply="I will not.")
    server.script = lambda body: completion("ok", usage=tokens(2000, 5))
    run = replay(agent("helpful"), traces=log.save())
    assert run.conclusion().action == "mark"
    assert run.rescore(labels=mark(run.disagreements())).conclusion().action == "switch"


def test_diff_fails_a_replay_that_is_marked_worse_and_passes_none_that_is_unmarked(replay):
    file = record(40)
    base = replay(agent("a"), traces=file, out="base")
    new = replay(agent("a", cancels=lambda number: number % 2), traces=file, out="new")
    assert planfirst.diff(base, base, max_drop=20).outcome == "holds"
    unmarked = planfirst.diff(base, new, max_drop=20)
    assert (unmarked.outcome, "100% → 75%" in unmarked.markdown()) == ("unknown", True)
    marked = planfirst.diff(base, new.rescore(labels=mark(new.disagreements())), max_drop=20)
    assert (marked.outcome, list(marked.changes()["gap"])) == ("broken", [-0.5])


def test_every_command_works_on_a_replay(cli, server):
    server.script = lambda body: calls(("get_order", {"id": "A100"})) if len(body["messages"]) == 2 else "It is packed."
    given = ["--traces", record(1), "--model=scripted,other", f"--base-url={server.url}", "--price=1,2", "--budget=5"]
    given += [
        "--agents=tool-calling,recorded,rewoo",
        "--vary=wording=1,2",
        "--faults=none,error",
    ]
    for command in (
        ["compare", *given, "--dry-run"],
        ["compare", *given, "--out=run", "--pilot=2", "--no-report"],
        ["compare", "--out=run", "--no-report"],
        ["compare", "--reuse=run", "--out=again", "--no-report"],
        ["report", "run", "--details", "--max-latency=9", "--max-harm=50"],
        ["diff", "run", "again", "--max-cost-rise=10", "--page=diff.html"],
        ["export", "run", "--table=summary"],
        ["export", "run", "--events"],
        ["show", "run", "FIRST", "--agent=recorded"],
    ):
        first = planfirst.load("run").episodes()["task_id"][0] if "FIRST" in command else ""
        done = cli(*(first if word == "FIRST" else word for word in command), "--debug")
        assert done.code == 0, (command, done.err)
    assert planfirst.load("again").episodes()["tool_calls"].equals(planfirst.load("run").episodes()["tool_calls"])
    with pytest.raises(InputError, match="recorded"):
        planfirst.load("run").agent("recorded", model="scripted")


def test_a_run_of_our_own_is_replayed_with_the_requests_that_a_live_run_sends(compare, replay, server):
    live = compare(atlas_reader(), tasks="atlas", limit=8, seed=0, agents="tool-calling,react").episodes()
    rows = replay("react", traces="run0").episodes()
    assert rows["agrees"].all()
    recorded, replayed = (
        sorted(planfirst.load(folder).events().query("agent == 'react' and type == 'tool'")["text"])
        for folder in ("run0", "run")
    )
    assert replayed == recorded
    tokens_of = [frame.query("agent == 'react'")["input_tokens"].sum() for frame in (live, rows)]
    assert tokens_of[1] == pytest.approx(tokens_of[0], rel=0.1)


@pytest.mark.parametrize("given", [{"tasks": "support"}, {"race": True}, {"scorer": "exact"}, {"current": "direct"}])
def test_settings_that_need_gold_answers_are_refused(replay, given):
    with pytest.raises(InputError, match=f"--{next(iter(given))}"):
        replay("direct", **given)


def test_a_log_that_is_given_as_tasks_is_pointed_here(compare):
    chat = json.loads(Path(record(1)).read_text().splitlines()[2])["request"]["messages"][:-1]
    Path("chats.jsonl").write_text(json.dumps({"messages": chat}))
    for file in ("log.jsonl", "chats.jsonl"):
        with pytest.raises(InputError, match=f"--traces {file}"):
            compare(tasks=file)
