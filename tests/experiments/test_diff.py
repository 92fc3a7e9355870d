"""`planfirst diff`, as a comparison and as a gate, and `--reuse`."""

import json
import re
import shutil
from pathlib import Path

import pytest

import planfirst
from tests.conftest import many_tasks, notes, write_tasks
from tests.scripted import by_role, completion, error, in_turn, last, role_of, tokens


def answering(wrong=(), output=10):
    def script(body):
        number = int(re.search(r"Question (\d+)", last(body))[1])
        return completion("y" if number in wrong else "x", usage=tokens(100 + number, output))

    return script


@pytest.fixture
def run(compare):
    def run(script, count=100, **given):
        return compare(script, **{"agents": "direct", "tasks": many_tasks(count), "price": "1,10"} | given).folder

    return run


@pytest.mark.parametrize(
    ("new", "limit", "code", "said"),
    [
        (answering(range(30)), ["--max-drop", 5], 3, "accuracy changed by −30 ("),
        (answering(range(4)), ["--max-drop", 5], 4, "the base that needs more"),
        (answering(range(1)), ["--max-drop", 5], 0, "Passed"),
        (answering(range(30)), [], 0, "In all: 30 worse."),
        (answering(output=20), ["--max-cost-rise", 10], 3, "cost changed by +40%"),
        (answering(output=11), ["--max-cost-rise", 10], 0, "Passed"),
    ],
)
def test_the_exit_code_says_whether_the_limits_hold(run, cli, new, limit, code, said):
    done = cli("diff", run(answering()), run(new), *limit)
    assert (done.code, said in done.words) == (code, True), done.out


def test_a_fall_must_be_clearer_where_several_agents_changed(run):
    def script(wrong):
        return lambda body: f"Answer: {answering(wrong)(body).body['choices'][0]['message']['content']}"

    base = run(script(()), 40, agents="direct,cot")
    assert planfirst.diff(base, run(script(range(4)), 40), max_drop=5).outcome == "broken"
    assert planfirst.diff(base, run(script(range(4)), 40, agents="direct,cot"), max_drop=5).outcome == "unknown"


@pytest.mark.parametrize("kept", [[0], range(20, 100)])
def test_a_task_that_the_new_run_lacks_counts_as_lost(run, compare, kept):
    tasks = write_tasks(
        *((f"Question {n}{'?' if n in kept else '!'}", "x") for n in range(max(kept) + 1)), name="t.jsonl"
    )
    base, new = run(answering()), compare(answering(), agents="direct", tasks=tasks, price="1,10")
    found = planfirst.diff(base, new, max_drop=5)
    assert (found.exit_code, found.checks()["value"][0]) == (3, pytest.approx(len(kept) / 100 - 1))
    assert obstacles(base, new, max_cost_rise=5) == obstacles(base, new, max_harm=50) == (4, {"tasks changed"})


def test_a_run_with_unscored_tasks_passes_against_itself_but_may_lose_no_score(compare):
    def judged(unjudged):
        judge = by_role(
            direct="x", judge=lambda body: "Hmm." if unjudged in str(body["messages"]) else '{"verdict": "correct"}'
        )
        return compare(judge, agents="direct", tasks=many_tasks(5), scorer="judge")

    run = judged("Question 1?")
    assert run.episodes()["score"].isna().sum() == 1
    assert planfirst.diff(run, run, max_drop=5).exit_code == 0
    assert obstacles(run, judged("Question 2?")) == (4, {"unscored"})


def test_a_rise_in_latency_breaks_its_limit(run, server):
    base = run(answering(), 12)
    server.delay = 1
    assert planfirst.diff(base, run(answering(), 12), max_latency_rise=10).outcome == "broken"


def test_runs_with_the_same_results_pass_however_small(run):
    base, new = run(answering([1]), 3), run(answering([1]), 3)
    assert planfirst.diff(base, new, max_drop=0, max_cost_rise=0).exit_code == 0


def test_an_episode_that_was_lost_cannot_pass(run):
    def script(body):
        return error(500, "Down") if "Question 7?" in last(body) else answering()(body)

    found = planfirst.diff(run(answering()), run(script, retries=0), max_drop=5)
    assert found.outcome == "unknown" and "1 task did not finish" in found.markdown()


def obstacles(base, new, **limits):
    found = planfirst.diff(base, new, **limits or {"max_drop": 5})
    return found.exit_code, set(found.checks()["obstacle"])


def test_neither_an_early_stop_nor_another_repeat_excuses_a_lost_episode(run):
    def script(body):
        return answering()(body) if role_of(body) == "direct" else "Answer: y"

    stopped = run(script, agents="direct,cot", until_decided="direct,cot")
    assert planfirst.diff(stopped, run(script), max_drop=5).exit_code == 0
    flaky = in_turn(error(500, "Down"), answering()({"messages": [{"content": "Question 0"}]}))
    assert obstacles(stopped, run(flaky, repeats=2, retries=0, concurrency=1)) == (4, {"unfinished"})


def test_what_was_not_compared_like_with_like_cannot_pass(run):
    base = run(answering(), 5, agents="direct,cot")
    assert obstacles(base, run(answering(), 5, scorer="contains", agents="direct,cot")) == (4, {"scored differently"})
    assert obstacles(base, run(answering(), 5, agents="direct,cot-sc")) == (4, {"replaced"})
    assert obstacles(base, run(answering(), 5, model="other", price=None), max_cost_rise=5) == (4, {"no price"})


@pytest.mark.parametrize("changed", [{"agents": "direct,react:keep_last=5"}, {"vary": "max-steps=2,3"}])
def test_an_agent_whose_options_changed_is_still_checked(run, changed):
    base = run(by_role(direct="x", react="Action: Finish[x]"), 20, agents="direct,react")
    new = run(by_role(direct="x", react="Action: Finish[y]"), 20, **{"agents": "direct,react"} | changed)
    assert planfirst.diff(base, new, max_drop=5).exit_code == 3


def test_a_what_if_price_in_one_run_is_no_change_in_cost(run):
    found = planfirst.diff(run(answering(), 3, price_as="openai/gpt-6-sol"), run(answering(), 3))
    assert found.changes()["cost_ratio"][0] == 1


def test_an_agent_or_a_fault_that_has_gone_is_named_beside_the_outcome(run):
    base = run(answering(), 3, agents="direct,cot", faults="none,error")
    found = planfirst.diff(base, run(answering(), 3), max_drop=5)
    assert {"the agent cot is gone", "the fault error is gone"} <= set(found.setup)
    assert "Not compared, since only one run has them: cot, error." in found.markdown()


def test_tasks_are_matched_by_content_and_the_changes_are_named(compare, cli):
    pairs = [(f"Question {n}?", "x") for n in range(4)]
    base = compare(answering(), agents="direct", tasks=write_tasks(*pairs))
    Path("rules.txt").write_text("Be brief.")
    edited = write_tasks(("Question 9?", "x"), *pairs[:0:-1])
    new = compare(answering([1]), agents="direct", tasks=edited, instructions="rules.txt", temperature=0.5)
    found = json.loads(cli("diff", base.folder, new.folder, "--format", "json").out)
    (flip,) = found["flipped"]
    assert (flip["question"], flip["base_task_id"], flip["new_task_id"]) == ("Question 1?", "q2", "q4")
    assert (found["changes"][0]["tasks"], found["changes"][0]["gap"]) == (3, pytest.approx(-1 / 3))
    setup = " ".join(found["setup"])
    assert all(words in setup for words in ("instructions", "--temperature was 0", "1 task only in the new run"))


def test_what_a_model_wrote_stays_text_in_markdown(run, cli):
    new = run(lambda body: "<img src=q> | [a](b)", 2)
    assert r"\<img src=q\> \| \[a\](b)" in cli("diff", run(answering(), 2), new, "--format", "markdown").out


def test_runs_with_nothing_in_common_are_refused(run, compare):
    with pytest.raises(planfirst.InputError, match="no task in common"):
        planfirst.diff(run(answering(), 2), compare(lambda body: "x", agents="direct"))


def test_after_a_change_to_one_agent_only_that_agent_is_paid_for(compare, server):
    script = by_role(direct="x", cot="Answer: x")
    pairs = [(f"Question {n}?", "x") for n in range(3)]
    base = compare(script, agents="direct,cot", tasks=write_tasks(*pairs))
    stored = (base.folder / "run.sqlite").read_bytes()
    server.reset()
    Path("p.toml").write_text('[cot]\nquestion = "Now: {{ question }}"')
    new = compare(script, agents="direct,cot", tasks=write_tasks(*pairs[::-1]), prompts="p.toml", reuse=base.folder)
    assert [role_of(body) for body in server.requests] == ["cot"] * 3
    assert (base.folder / "run.sqlite").read_bytes() == stored and "not sent: 3 calls" in notes(new)
    assert planfirst.diff(base, new).changes().set_index("agent")["latency_ratio"]["direct"] == 1


def test_nothing_is_reused_from_other_sampling_or_from_tools_that_changed(compare, server):
    script = by_role(planner="#E1 = look[a]", solver=last)
    Path("tools.py").write_text('def look(key: str):\n    """Looks."""\n    return "old"')
    base = compare(script, agents="rewoo", tools="tools.py")
    Path("tools.py").write_text('def look(key: str):\n    """Looks."""\n    return "newer"')
    server.reset()
    new = compare(script, agents="rewoo", tools="tools.py", reuse=base.folder)
    assert "newer" in new.episodes()["answer"][0] and [role_of(body) for body in server.requests] == ["solver"]
    server.reset()
    compare(script, agents="rewoo", tools="tools.py", reuse=new.folder, temperature=1)
    assert len(server.requests) == 2


def test_a_resumed_run_goes_on_reusing(compare, server):
    given = {"agents": "direct", "tasks": many_tasks(4)}
    compare(**given, reuse=compare(**given).folder, pilot=2, out="new")
    compare(**given, out="new")
    assert len(server.requests) == 4


def test_a_run_resumes_once_the_run_that_it_reused_is_gone(compare, cli):
    base = compare(agents="direct", tasks=many_tasks(3), limit=1)
    compare(agents="direct", tasks=many_tasks(3), limit=1, reuse=base.folder, out="new")
    shutil.rmtree(base.folder)
    assert cli("compare", "--out", "new", "--limit", 3).code == 0
