"""The options of react and rewoo, replaced prompts, and steering."""

from pathlib import Path

import pytest

import planfirst
from tests.agents.conftest import DONE, LOOK, roles
from tests.conftest import write_tasks
from tests.scripted import by_role, completion, in_turn, last


def test_react_on_a_repeated_action(run, server):
    run("react:on_repeat=notice", react=[LOOK, LOOK, DONE])
    assert ["made this call before" in last(body) for body in server.requests] == [False, False, True]
    trace = run("react:on_repeat=stop", react=[LOOK, LOOK, DONE])
    assert (trace.status, trace.answer, len(trace.tool_calls), len(trace.model_calls)) == ("step_limit", "1802", 1, 3)


def test_react_replaces_its_history_with_a_summary(run, server):
    trace = run("react:summarise_every=1", react=[LOOK, LOOK, DONE], summary=["First.", "Second."])
    assert roles(trace) == "react summary react summary react"
    assert "First." in last(server.requests[3])
    assert last(server.requests[4]) == "So far: Second.\nQuestion: When was Velm founded?"
    assert len(server.requests[4]["messages"]) == len(server.requests[0]["messages"])


def test_react_sends_back_an_answer_given_too_early(run):
    trace = run("react:verify=true", react=["Finish[1700]", LOOK, DONE], review=["No.", "Yes."])
    assert (trace.answer, roles(trace)) == ("1802", "react evaluator react react evaluator")


def test_react_hands_off_below_its_threshold(compare, cli):
    script = by_role(react="Finish[a]", review=lambda body: last(body).split()[1])
    tasks = write_tasks(("90%", "a"), ("0.7", "a"), ("75", "b"), ("69", "b"), ("dunno", "b"))
    row = compare(script, tasks=tasks, agents="react:hand_off_below=0.7", out="run").summary().iloc[0]
    assert (row["handed_off"], row["accuracy_when_kept"]) == pytest.approx((0.4, 2 / 3))
    assert "react:hand_off_below=0.7 40% 67%" in cli("report", "run", "--details").words


def test_rewoo_gives_each_role_its_own_model(run, server):
    run("rewoo:planner=big:worker=ollama/small:8b", planner="#E1 = LLM[x]", worker="y", solver="z")
    assert [body["model"] for body in server.requests] == ["big", "small:8b", "scripted"]


def test_rewoo_in_series(run):
    first, second = run("rewoo:serial=true", planner="#E1 = Search[a]\n#E2 = Search[b]", solver="x").tool_calls
    assert (second.after, second.start) == ((0, first.id), first.end)


def test_rewoo_plans_in_json(run, server):
    plan = '{"steps": [{"id": "E1", "tool": "Search", "input": "a"}, '
    plan += '{"id": 2, "tool": "Search", "input": {"title": "#E1"}}, {"id'
    trace = run("rewoo:json=true", planner=completion(plan, "length"), solver="x")
    assert trace.tool_calls[1].text == "a was founded in 1802. was founded in 1802."
    assert server.requests[0]["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize(
    ("policy", "inputs"), [("skip", []), ("continue", ["No evidence found."]), ("pass_error", ["Error: OSError: down"])]
)
def test_what_rewoo_does_with_the_dependants_of_a_failed_step(run, policy, inputs):
    trace = run(f"rewoo:on_failure={policy}", planner="#E1 = Search[broken]\n#E2 = Search[#E1]", solver="x")
    assert [call.input for call in trace.tool_calls[1:]] == inputs


def test_prompts_are_replaced_from_a_file_for_one_agent_or_for_all(compare, cli, server):
    Path("all.toml").write_text(cli("list", "prompts").out.replace("Answer the question.", "All"))
    Path("mine.toml").write_text('[direct]\nquestion = "Q: {{ question }}"')
    compare(agents="direct,direct:prompts=mine.toml", prompts="all.toml", concurrency=1)
    assert [(body["messages"][0]["content"][:3], last(body)[:2]) for body in server.requests] == [
        ("All", "Qu"),
        ("All", "Q:"),
    ]
    Path("mine.toml").write_text('[direct]\nquestion = "{{ qestion }}"')
    with pytest.raises(planfirst.InputError, match="Did you mean 'question'"):
        compare(prompts="mine.toml")


def test_a_person_steers_a_stored_episode_and_the_scores_stay(compare, cli, server):
    Path("mine.py").write_text("def search(title): return title + ' found'")
    before = compare(
        in_turn(LOOK, "Thought: Guess.\nAction: Finish[1700]"), agents="react", tools="mine.py", out="run"
    ).episodes()
    server.reset()
    server.script = in_turn("Action: Search[Orra]", DONE)
    done = cli("steer", "run", "q1", "--step", 2, "--thought", "Try Orra.")
    assert (done.code, len(server.requests), "score 1" in done.words) == (0, 2, True)
    assert server.requests[1]["messages"][-2]["content"] == "Thought: Try Orra.\nAction: Search[Orra]"
    assert "Guess" not in str(server.requests)
    assert planfirst.load("run").episodes().equals(before)
    assert "--step from 1 to 2" in cli("steer", "run", "q1", "--step", 3, "--thought", "x").err


@pytest.mark.parametrize(
    ("agent", "replies"),
    [
        ("react", [LOOK, DONE]),
        ("react", ["Hmm.", LOOK, DONE]),
        ("react", [completion(None, reasoning="Hm"), LOOK, DONE]),
        ("react:final_guess=false", [LOOK]),
    ],
    ids=["last guess", "repair", "asked again", "no last guess"],
)
def test_only_a_real_step_can_be_steered(compare, cli, agent, replies):
    compare(in_turn(*replies), agents=agent, max_steps=1, out="run")
    refused = cli("steer", "run", "q1", "--step", 2, "--thought", "Think.")
    assert (refused.code, "has 1 thought." in refused.err) == (2, True)
    assert "note, steered: Think." in cli("steer", "run", "q1", "--step", 1, "--thought", "Think.").out
