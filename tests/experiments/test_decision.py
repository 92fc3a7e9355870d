"""The sentence that says what to ship, and what could change it."""

import pytest

from planfirst.experiments.report import figures
from tests.conftest import many_tasks
from tests.experiments.contests import agent


@pytest.mark.parametrize(
    ("tasks", "agents", "sentence"),
    [
        (40, [("a", 36, 300), ("b", 20, 100)], "Ship a: it is the most accurate."),
        (40, [("a", 30, 100), ("b", 28, 300)], "Ship a: no agent scored higher, and none that might be as accurate"),
        (
            40,
            [("a", 30, 110), ("b", 28, 100)],
            "Ship a: no agent scored higher, and none that might be as accurate costs much",
        ),
        (200, [("a", 150, 300), ("b", 149, 100)], "Ship b: it is within 5 points of a, and costs less."),
        (
            40,
            [("a", 30, 900), ("b", 29, 800), ("c", 27, 100)],
            "before you choose: c costs less than a, but may be up to",
        ),
        (4, [("a", 4, 100), ("b", 0, 300)], "Run more tasks before you ship: a is in front, but on only 4 tasks."),
        (12, [("a", 0, 100), ("b", 0, 300)], "no agent got any task right"),
        (12, [("a", 9, 100)], "Run another agent beside a"),
    ],
)
def test_it_names_what_to_ship_or_what_to_run_next(contest, tasks, agents, sentence):
    run = contest(tasks, *(agent(name, range(right), cost) for name, right, cost in agents), price="1,1")
    assert sentence in run.decision()


@pytest.mark.parametrize(
    ("given", "third", "sentence"),
    [
        ({"faults": "empty"}, False, "Add --faults none before you choose"),
        ({"max_cost": 0.2}, False, "b meets them, but got no task right"),
        ({"until_decided": "a,b", "max_cost": 0.2}, False, "and not your limits"),
        ({"until_decided": "a,b"}, True, "Run a against the other agents before you ship"),
    ],
)
def test_it_ships_nothing_on_evidence_that_falls_short(contest, given, third, sentence):
    agents = [agent("a", range(36), 900), agent("b", ()), *([agent("c", range(40))] if third else [])]
    assert sentence in contest(40, *agents, price="1,1", **given).decision()


def test_nothing_is_said_to_cost_less_than_an_agent_that_was_not_metered(contest):
    async def free(episode):
        return "x"

    assert contest(20, free, agent("b", range(19)), price="1,1").decision().startswith("Measure free fully")


def test_the_terminal_gives_the_same_with_at_most_three_risks(contest, cli):
    run = contest(40, agent("a", range(36), 300, needs_tool=True), agent("b", range(20)), faults="none,empty")
    shown = cli("report", run.folder).words
    risks = shown.partition("What could change it")[2].partition("Really sent")[0]
    assert f"Verdict {run.decision()}" in shown and risks.count("- ") == 3
    assert "Failing tools: under empty (all tool calls come back empty), a scores 0% and b 50%." in risks
    assert "A tight budget: b costs 66% less than a, and scores 50% to its 90%." in risks


def test_no_agent_is_called_cheaper_than_one_with_no_price(compare):
    run = compare(lambda body: "x", agents="direct", model="priced,other", price="priced=1,1", tasks=many_tasks(40))
    for said in (run.decision(), run.verdict(), run.verdict(margin=20)):
        assert "no price is known for other" in said and "cheaper" not in said and "Recommendation:" not in said


def test_with_no_answers_the_verdict_stays_short(compare):
    agents = "direct,cot,rewoo,react,act,code-plan,codeact"
    assert compare(lambda body: "Answer: x", agents=agents, tasks=["a", "b"]).verdict().count(". ") <= 5


def test_figures_add_up_and_none_rounds_to_nothing():
    assert figures.scores_and_gap(56 / 60, 52 / 60) == ("93.3%", "86.7%", "6.6")
    assert figures.scores_and_gap(0.9, 0.5) == ("90%", "50%", "40")
    assert figures.times(0.003) == "<0.01×"
