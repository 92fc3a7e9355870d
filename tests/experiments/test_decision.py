"""From a run to its conclusion, and the sentence that says what to ship. test_rule.py has the rule."""

import pytest

from planfirst.experiments.report import figures
from tests.conftest import many_tasks
from tests.experiments.contests import agent, notices


@pytest.mark.parametrize(
    ("tasks", "agents", "action", "chosen", "sentence"),
    [
        (40, [("a", 36, 300), ("b", 20, 100)], "ship", "a", "Ship a: it is the most accurate."),
        (40, [("a", 30, 110), ("b", 28, 100)], "ship", "a", "and no close rival costs much less."),
        (200, [("a", 150, 300), ("b", 149, 100)], "ship", "b", "Ship b: it is within 5 points of a, and costs less."),
        (40, [("a", 30, 900), ("b", 29, 800), ("c", 27, 100)], "run_more_tasks", None, "c costs less but may be up"),
        (4, [("a", 4, 100), ("b", 0, 300)], "run_more_tasks", None, "a is in front, but on only 4 tasks."),
        (12, [("a", 0, 100), ("b", 0, 300)], "read_traces", None, "no agent got any task right"),
        (12, [("a", 9, 100)], "change_setup", None, "Run another agent beside a"),
    ],
)
def test_it_names_what_to_ship_or_what_to_run_next(contest, tasks, agents, action, chosen, sentence):
    run = contest(tasks, *(agent(name, range(right), cost) for name, right, cost in agents), price="1,1")
    conclusion = run.conclusion()
    assert (conclusion.action, conclusion.agent, conclusion.model) == (action, chosen, chosen and "scripted")
    assert sentence in run.decision()


def test_a_program_may_give_requirements_of_its_own(contest):
    run = contest(40, agent("a", range(36), 300), agent("b", range(20)), price="1,1", margin=70)
    assert run.conclusion().agent == "b"
    assert run.decision() == "Ship b, the cheapest agent shown to be within 70 points of the best."
    assert run.conclusion(margin=10).agent == run.conclusion(min_score=60).agent == "a"
    assert run.conclusion(margin=10, max_cost=0.2).agent == "b"
    assert run.conclusion(max_latency=0).action == "change_requirements"


@pytest.mark.parametrize(
    ("given", "third", "reason"),
    [
        ({"faults": "empty"}, False, "only_faults"),
        ({"max_cost": 0.2}, False, "choice_never_right"),
        ({"until_decided": "a,b", "max_cost": 0.2}, False, "limits_untested"),
        ({"until_decided": "a,b"}, True, "others_untested"),
    ],
)
def test_it_ships_nothing_on_evidence_that_falls_short(contest, given, third, reason):
    agents = [agent("a", range(36), 900), agent("b", ()), *([agent("c", range(40))] if third else [])]
    conclusion = contest(40, *agents, price="1,1", **given).conclusion()
    assert (conclusion.decision.reason, conclusion.agent) == (reason, None)


def test_an_agent_that_is_inside_the_limits_but_harmful_is_not_said_to_be_outside(contest):
    run = contest(40, agent("a", range(36), 900), agent("b", range(20), wrong="y"), price="1,1", max_cost=0.2)
    assert run.decision().startswith("No recommendation: each agent inside $0.200 for 1,000 questions is passed over")


def test_nothing_is_said_to_cost_less_than_an_agent_that_was_not_metered(contest):
    async def free(episode):
        return "x"

    run = contest(20, free, agent("b", range(19)), price="1,1")
    assert run.conclusion().decision.reason == "not_fully_measured"
    assert notices(run)["unmetered"].subject == "free"


def test_the_terminal_gives_the_same_with_at_most_three_risks(contest, cli):
    run = contest(40, agent("a", range(36), 300, needs_tool=True), agent("b", range(20)), faults="none,empty")
    assert list(notices(run, "risk")) == ["overtaken", "wide_interval", "bargain"]
    shown = cli("report", run.folder, "--details").words
    risks = shown.partition("What could change it")[2].partition("Really sent")[0]
    assert run.decision() in shown and risks.count("- ") == 3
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
