"""A user's own environment, and what holds for all of them."""

import runpy
import sqlite3
from pathlib import Path

import pytest

import planfirst
from tests.conftest import ROOT, traces
from tests.scripted import by_role, error, in_turn, last

Safe = runpy.run_path(ROOT / "examples/environment/safe.py")["Safe"]


class One(Safe):
    tasks = ({"question": "Open it.", "code": 3},)


def guesses(*numbers):
    return [f"Action: guess[{number}]" for number in numbers]


@pytest.fixture
def run(compare):
    return lambda agent, tasks=One, given=None, **scripts: compare(
        by_role(**scripts), agents=[agent], tasks=tasks, concurrency=1, **given or {}
    )


def outcome(run):
    row = run.episodes().iloc[0]
    return row["status"], row["score"], row["model_calls"], row["tool_calls"]


def test_the_environment_ends_and_scores_the_episode_whatever_the_agent_says(run):
    assert outcome(run("react", react=guesses(5, 3, 1))) == ("answered", 1, 2, 2)
    assert outcome(run("react", react="Action: Finish[The safe opens.]")) == ("answered", 0, 1, 0)
    assert outcome(run("react", react=guesses(5))) == ("step_limit", 0, 6, 6)
    assert outcome(run("react-cot-sc", react=guesses(3))) == ("answered", 1, 1, 1)


def test_a_thought_may_stand_alone_and_costs_a_step(run, server):
    assert outcome(run("react", react=["Thought: Hm.", "Action: think[Three?]", *guesses(3)])) == ("answered", 1, 3, 1)
    assert last(server.requests[-1]) == "Observation: OK."


def test_a_plans_actions_keep_their_order_and_stop_when_it_is_over(run):
    done = run("rewoo", planner="\n".join(f"#E{n} = guess[{n}]" for n in range(1, 6)))
    assert [call.input for call in traces(done)[0].tool_calls] == ["1", "2", "3"]
    assert outcome(done) == ("answered", 1, 1, 3)


def test_a_plan_gets_no_more_actions_than_react(run):
    plan = "\n".join(f"#E{n} = guess[{10 - n}]" for n in range(1, 9))
    assert outcome(run("rewoo", planner=plan)) == ("step_limit", 0, 1, 6)


def test_a_malformed_action_is_repaired_and_not_taken_for_a_thought(run):
    assert traces(run("react", react=["Thought: So.\nAction: guess 3", *guesses(3)]))[0].notes("format_repair")


def test_an_environment_stays_on_one_thread(run):
    class Ledger(One):
        def __init__(self, task):
            self.database, self.over = sqlite3.connect(":memory:"), False

        @property
        def score(self):
            return self.database.execute("PRAGMA user_version").fetchone()[0]

        def guess(self, number: int) -> None:
            self.over = self.database.execute("PRAGMA user_version = 1")

    assert outcome(run("react", Ledger, react=guesses(1))) == ("answered", 1, 1, 1)


class Counting:
    tasks = tuple({"question": f"Count {n}."} for n in range(6))

    def __init__(self, task):
        self.count, self.over = 0, False

    @property
    def score(self):
        return self.count / 8

    async def add(self) -> int:
        self.count += 1
        return self.count


def counts_to_two(body):
    return "Action: Finish[done]" if "Observation: 2" in last(body) else "Action: add[]"


def test_each_episode_and_trial_has_a_fresh_one_and_is_scored_by_itself(compare):
    script = by_role(react=counts_to_two, review="no")
    run = compare(script, tasks=Counting, agents="react,reflexion", repeats=2)
    assert set(run.episodes()["score"]) == {0.25}
    assert list(run.trials()["accuracy"]) == [0.25] * 3
    assert list(run.summary()["success"]) == [0, 0]


def test_a_later_trial_does_not_keep_an_earlier_ones_score(run):
    done = run("reflexion:trials=2", react=[*guesses(3), "Action: Finish[no]"], review="no")
    assert list(done.trials()["accuracy"]) == [1, 0]


def test_the_heuristic_cuts_a_stuck_trial_short_and_passes_one_that_ends(run):
    done = run("reflexion:evaluator=heuristic", react=guesses(5, 5, 5, 5, 5, 3), review="Go lower.")
    assert [call.role for call in traces(done)[0].model_calls] == ["react"] * 4 + ["reflection"] + ["react"] * 2
    assert list(done.trials()["accuracy"]) == [0, 1]


def test_resuming_rebuilds_its_state(compare, server):
    given = {"tasks": Counting, "limit": 1, "agents": "react", "out": "run"}
    assert compare(in_turn("Action: add[]", error(401, "no")), **given).stopped
    server.reset()
    assert outcome(compare(counts_to_two, **given)) == ("answered", 0.25, 3, 2)
    assert len(server.requests) == 2


@pytest.mark.parametrize(("fault", "score"), [("error", 0), ("wrong", 1), ("slow:seconds=99", 1)])
def test_a_fault_changes_what_is_seen_or_done_and_never_the_score_of_what_was(run, fault, score):
    assert outcome(run("react", given={"faults": fault}, react=guesses(3)))[1] == score


def test_the_example_runs_and_is_forecast(compare):
    def halves(body):
        seen = [m["content"] for m in body["messages"]]
        own = seen[max(n for n, text in enumerate(seen) if text.startswith("Open the safe")) :]
        low, high = 1, int(own[0].rstrip(".").split()[-1])
        for result in own[2::2]:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if "higher" in result else (low, middle - 1)
        return f"Action: guess[{(low + high) // 2}]"

    given = {"tasks": f"{ROOT}/examples/environment/safe.py:Safe", "agents": "react,rewoo"}
    assert list(compare(dry_run=True, **given)["episodes"]) == [6, 6]
    run = compare(by_role(react=halves, planner="#E1 = guess[3]"), **given, report=True)
    assert list(run.summary()["accuracy"]) == pytest.approx([1, 1 / 6])
    assert list(run.tools()["tool"][:2]) == ["guess", "LLM"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class World: ...", "list of dictionaries"),
        ("class World:\n tasks = [{'question': 'q'}]", "no public method"),
        ("class Word: ...", "Did you mean 'Word'"),
    ],
)
def test_a_class_that_is_no_environment_is_explained(compare, source, message):
    Path("mine.py").write_text(source)
    with pytest.raises(planfirst.InputError, match=message):
        compare(tasks="mine.py:World")


def test_a_score_out_of_range_stops_the_run(compare):
    class Generous(Counting):
        score = 7

    assert "from 0 to 1" in compare(tasks=Generous).stopped
