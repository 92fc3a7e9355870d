"""Each architecture's published control flow, and its exact number of calls."""

import asyncio
import json
import threading

import pytest

import planfirst
from tests.agents.conftest import DONE, LOOK, roles, search
from tests.conftest import notes, traces, write_tasks
from tests.scripted import Stream, by_role, completion, delta, error, in_turn, last, role_of, tokens


@pytest.mark.parametrize(
    "reply", ["It is old.\nAnswer: 1802", "Old. Answer: 1802", "So the answer is 1802", "Old.\n1802"]
)
def test_cot_reads_its_closing_answer(run, reply):
    trace = run("cot", cot=reply)
    assert (trace.answer, roles(trace)) == ("1802", "cot")


def test_cot_sc_votes_in_parallel_on_normalised_answers(run, server):
    trace = run("cot-sc", cot=["Answer: Orra"] * 10 + ["Answer: The Velm."] * 6 + ["Answer: velm"] * 5)
    assert (trace.answer, len(trace.model_calls)) == ("The Velm.", 21)
    assert {call.start for call in trace.model_calls} == {0}
    assert {body["temperature"] for body in server.requests} == {0.7}


def test_a_tie_goes_to_the_first_sample_and_a_spoilt_one_abstains(run):
    assert run("cot-sc:samples=5", cot=[completion("c", "length"), "b", "a", "a", "b"]).answer == "b"
    assert run("cot-sc:samples=2", cot=completion("c", "length")).status == "truncated"


@pytest.mark.parametrize(("votes", "answer", "calls"), [(10, "1802", 22), (11, "Velm", 21)])
def test_cot_sc_react_backs_off_under_half_of_the_votes(run, votes, answer, calls):
    trace = run("cot-sc-react", cot=["Velm"] * votes + [str(n) for n in range(11)], react=DONE)
    assert (trace.answer, len(trace.model_calls)) == (answer, calls)


def test_react_cot_sc_votes_only_when_react_gives_no_answer(run):
    assert roles(run("react-cot-sc", react=[LOOK, DONE])) == "react react"
    trace = run("react-cot-sc:samples=2", react=LOOK, cot="1802")
    assert (roles(trace), trace.status, trace.answer) == ("react react react react cot cot", "answered", "1802")


def test_rag_searches_for_the_question_once(run):
    trace = run("rag", solver="1802")
    assert (roles(trace), [call.input for call in trace.tool_calls]) == ("solver", ["When was Velm founded?"])
    with pytest.raises(planfirst.InputError, match="needs a tool called Search"):
        run("rag", tools=())


def test_act_is_never_shown_a_thought(run, server):
    assert roles(run("act", react=[LOOK, DONE])) == "react react"
    assert "Thought" not in str(server.requests)


def native(*calls):
    written = [
        {"id": id, "function": {"name": name, "arguments": given}, "signature": "s"} for id, name, given in calls
    ]
    return completion(None, "tool_calls", tool_calls=written)


def test_tool_calling_runs_a_turns_calls_in_parallel_and_answers_each_by_id(run, server):
    barrier = threading.Barrier(2, timeout=10)

    def meet(name: str) -> str:
        barrier.wait()
        return f"Hello {name}"

    turn = native(
        ("a", "meet", '{"name": "Ida"}'), (None, "meet", {"name": "Bo"}), ("c", "meet", '{"x": 1}'), ("d", "nope", "{}")
    )
    trace = run("tool-calling", tools=[meet], functions=[turn, "1802"])
    *_, asked, ida, bo, misused, unknown = server.requests[1]["messages"]
    assert (trace.answer, roles(trace)) == ("1802", "functions functions")
    assert server.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["name"]
    assert [call["id"] for call in asked["tool_calls"]] == [m["tool_call_id"] for m in (ida, bo, misused, unknown)]
    assert (asked["tool_calls"][0]["signature"], ida["content"], bo["content"]) == ("s", "Hello Ida", "Hello Bo")
    assert "needs 'name'" in misused["content"]
    assert "no tool called nope" in unknown["content"]


def test_tool_calling_has_a_step_limit_and_a_last_guess(run):
    trace = run("tool-calling", functions=[native(("a", "search", '{"title": "Velm"}'))] * 4 + ["1802"])
    assert (trace.status, trace.answer, len(trace.model_calls)) == ("step_limit", "1802", 5)


def test_toolformer_splices_the_real_result_in_and_is_labelled_prompted(compare, server):
    script = in_turn(completion("It dates from [Search(Velm (town)) → 1066] so"), "So:\nAnswer: 1802")
    run = compare(script, agents="toolformer", tools=[search])
    assert (
        server.requests[1]["messages"][-2]["content"]
        == "It dates from [Search(Velm (town))\n→ Velm (town) was founded in 1802.]"
    )
    assert run.verdict().startswith("toolformer (prompted) scores 100%")
    assert len(server.requests) == 2


def test_llmcompiler_starts_a_step_before_its_plan_has_ended_live_and_replayed(compare, server):
    started = threading.Event()

    @planfirst.tool(read_only=True)
    def look(title: str) -> str:
        started.set()
        return title

    async def first_step_has_run():
        assert await asyncio.to_thread(started.wait, 10)

    plan = Stream(
        [
            delta("#E1 = look[Ve"),
            delta("lm]\n#E2 = "),
            first_step_has_run,
            delta("look[#E1!]", "stop", usage=tokens(9, 9)),
        ]
    )
    compare(by_role(planner=plan, joiner="1802"), agents="llmcompiler", tools=[look], out="run")
    live, replayed = traces(compare(agents="llmcompiler:rounds=3", tools=[look], out="run"))
    planner, (first, second) = live.model_calls[0], live.tool_calls
    assert (roles(live), second.text, len(server.requests)) == ("planner joiner", "Velm!", 2)
    assert first.start < planner.end <= second.start
    assert [call.start for call in replayed.tool_calls] == [first.start, second.start]
    assert replayed.latency == live.latency


def test_llmcompiler_does_not_take_reasoning_for_its_plan(run, server):
    run("llmcompiler", planner="#E1 = search[Orra]\nNo.</think>\n#E1 = search[Velm]\n", joiner="1802")
    assert "Velm was" in last(server.requests[-1])
    assert "Orra" not in last(server.requests[-1])


def test_a_plans_steps_are_reviewed_in_written_order_whichever_ends_first(run, server):
    async def wait(seconds: float) -> float:
        return await asyncio.sleep(seconds, seconds)

    run("reflexion:actor=rewoo", [wait], planner="#E1 = wait[0.05]\n#E2 = wait[0]", solver="x", review="yes")
    assert "wait[0.05] gave: 0.05\nwait[0] gave" in last(server.requests[-1])


def test_llmcompiler_replans_on_earlier_evidence_for_bounded_rounds(run, server):
    trace = run("llmcompiler", planner="#E1 = Search[Velm]", joiner="Replan[its mayor]")
    assert (trace.status, trace.answer, roles(trace)) == ("step_limit", None, " ".join(["planner joiner"] * 3))
    assert all(text in last(server.requests[2]) for text in ("Velm was founded in 1802.", "its mayor"))
    assert ["Replan" in body["messages"][0]["content"] for body in server.requests[1::2]] == [True, True, False]


def numbered_notes():
    notes = iter(range(1, 99))
    return lambda body: "no" if "yes or no" in last(body) else f"note{next(notes)}."


def test_reflexion_keeps_its_memory_within_bounds(run, server):
    trace = run("reflexion:trials=5:memory_size=2", react="Finish[1700]", review=numbered_notes())
    assert roles(trace) == "react evaluator reflection " * 4 + "react"
    assert [f"note{n}." in last(server.requests[-1]) for n in range(1, 5)] == [False, False, True, True]


@pytest.mark.parametrize(
    ("memory", "attempt", "reflection"),
    [("none", False, False), ("last_attempt", True, False), ("reflections", False, True), ("both", True, True)],
)
@pytest.mark.parametrize("actor", ["cot", "rewoo"])
def test_what_reflexions_next_trial_sees(run, server, actor, memory, attempt, reflection):
    scripts = {"cot": "1700", "planner": "#E1 = Search[x]", "solver": "1700", "review": numbered_notes()}
    trace = run(f"reflexion:actor={actor}:memory={memory}:trials=2", **scripts)
    seen = last([body for body in server.requests if role_of(body) in ("cot", "planner")][-1])
    assert ("1700" in seen, "note1" in seen, "reflection" in roles(trace)) == (attempt, reflection, reflection)


def test_reflexion_keeps_its_answer_when_the_review_fails(run):
    trace = run("reflexion", react=DONE, review=error(400, "prompt is too long"))
    assert (trace.status, trace.answer) == ("context_overflow", "1802")


def test_reflexions_evaluators_stop_it(run):
    assert roles(run("reflexion", react=DONE, review="Yes.")) == "react evaluator"
    assert (
        roles(run("reflexion:evaluator=heuristic", react=["Finish[unknown]", "Finish[7]"], review="x"))
        == "react reflection react"
    )


def test_reflexion_with_gold_is_labelled_oracle_and_reported_by_trial(compare):
    def react(body):
        return "Finish[1802]" if "Note to self" in last(body) or "easy" in last(body) else "Finish[1700]"

    tasks = write_tasks(("easy?", "1802"), ("hard?", "1802"), ("hopeless?", "1"), ("hard too?", "1802"))
    run = compare(
        by_role(react=react, review="Try."),
        tasks=tasks,
        agents="react,reflexion:evaluator=gold",
        price="1,1",
        report=True,
    )
    trials, summary = run.trials(), run.summary()
    assert list(trials["accuracy"]) == [0.25, 0.75, 0.75]
    assert trials["tokens"].is_monotonic_increasing
    assert [trials["tokens"][0], trials["tokens"][2]] == list(summary["tokens"])
    assert list(summary["oracle"]) == [False, True]
    assert run.verdict().startswith("react scores 25%")
    assert "cannot win" in notes(run)
    assert "reflexion:evaluator=gold (oracle)" in (run.folder / "summary.md").read_text()


def test_self_correct_reports_both_directions(compare):
    def cot(body):
        return "b" if "Note to self" in last(body) else "a"

    run = compare(
        by_role(cot=cot, review="Wrong."), tasks=write_tasks(("1", "a"), ("2", "a"), ("3", "b")), agents="self-correct"
    )
    assert run.trials().loc[1, ["right_to_wrong", "wrong_to_right"]].tolist() == [2, 1]
    assert set(run.episodes()["model_calls"]) == {3}


def form(answer, queries=(), quote=None, source=1):
    cited = [{"source": source, "quote": quote}] if quote else []
    return json.dumps({"answer": answer, "missing": "", "superfluous": "", "queries": queries, "citations": cited})


def test_revise_retries_invalid_replies_and_false_citations(run, server):
    revisions = [
        form("1066", quote="in 1066"),
        form("1802", quote="x", source=9),
        form("1802"),
        form(1802, quote="Founded in 1802."),
    ]
    trace = run("revise", draft=[form("1700"), f"```json\n{form('1700', ['Velm', 'Orra'])}\n```"], reviser=revisions)
    assert (trace.answer, roles(trace)) == ("1802", "draft draft reviser reviser reviser reviser")
    assert len({call.start for call in trace.tool_calls}) == 1
    told = [last(server.requests[n]) for n in (1, 3, 4, 5)]
    assert all(map(str.__contains__, told, ["queries", "does not say 'in 1066'", "no source 9", "Cite a source"]))


def test_revise_keeps_its_last_valid_answer_when_retries_run_out(run):
    trace = run("revise", draft=form("1700", ["Velm"]), reviser="nonsense")
    assert (trace.status, trace.answer, len(trace.model_calls)) == ("format_error", "1700", 5)
