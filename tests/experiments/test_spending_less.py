"""`--pilot`, `--race` and `--min-score`."""

import re

import pytest

import planfirst
from tests.conftest import many_tasks, notes
from tests.scripted import by_role, completion, last, role_of, tokens


def right_on(every, prefix=""):
    """Right on so many tasks in ten."""

    def script(body):
        number = int(re.search(r"Question (\d+)", last(body))[1])
        return prefix + ("x" if number % 10 < every else "y")

    return script


def test_a_pilot_forecasts_what_the_rest_then_costs(compare, server):
    def script(body):
        return completion("x", usage=tokens(1000 + 50 * int(re.search(r"(\d)\?", last(body))[1]), 10))

    given = {"agents": "direct", "tasks": many_tasks(60), "faults": "none,error", "price": "1,1", "out": "run"}
    (row,) = compare(script, pilot=10, **given).forecast.to_dict("records")
    assert (len(server.requests), row["episodes"], row["calls"]) == (10, 100, 50)  # the two faults share each call
    assert compare(dry_run=True, **given).to_dict("records") == [row]
    server.reset()
    compare(**given)
    spent = (server.billed("prompt_tokens") + server.billed("completion_tokens")) / 1e6
    assert row["usd_low"] < spent < row["usd_high"] < 1.3 * row["usd_low"]


def test_the_command_prints_the_forecast_and_how_to_go_on(cli, server):
    given = ["--agents", "direct", "--model", "m", "--base-url", server.url, "--out", "run", "--no-report"]
    shown = cli("compare", "--tasks", many_tasks(30), "--pilot", 4, *given)
    assert shown.code == 0 and "From 4 finished tasks, with 90% intervals" in shown.words
    assert cli("compare", "--out", "run").code == 0 and len(server.requests) == 30


def test_an_agent_or_a_fault_that_the_pilot_lacked_is_only_bounded(compare):
    given = {"tasks": many_tasks(20), "out": "run"}
    compare(agents="direct", pilot=5, **given)
    assert list(compare(agents="direct,cot", dry_run=True, **given)["pilot_tasks"].isna()) == [False, True]
    assert "pilot_tasks" not in compare(agents="direct", faults="none,error", dry_run=True, **given)


def test_a_forecast_is_for_the_variants_and_the_price_that_are_given_now(compare):
    given = {"agents": "direct", "tasks": many_tasks(20), "out": "run"}
    compare(lambda body: completion("x"), vary="max-steps=4,8", pilot=5, price="1,1", **given)
    (row,) = compare(vary="max-steps=8", dry_run=True, price="100,100", **given).to_dict("records")
    assert (row["calls"], row["usd"]) == (15, pytest.approx(15 * 110 * 100 / 1e6))


def test_a_race_stops_paying_for_an_agent_that_is_shown_to_be_worse(compare, cli, server):
    script = by_role(direct=right_on(1), cot=right_on(9, "Answer: "), react=right_on(9, "Final Answer: "))
    given = {"agents": "direct,cot,react", "tasks": many_tasks(100), "race": True, "out": "run"}
    run = compare(script, **given)
    roles = [role_of(body) for body in server.requests]
    assert roles.count("direct") < 40 and roles.count("cot") == roles.count("react") == 100
    assert run.summary()[["agent", "tasks"]].to_numpy().tolist() == [["cot", 100], ["react", 100]]
    assert "worse than another: direct." in run.verdict() and "unfinished" not in notes(run)
    server.reset()
    compare(**given)
    assert not server.requests
    cli("compare", "--out", "run", "--no-race")
    assert list(planfirst.load("run").summary()["tasks"]) == [100] * 3


def test_a_race_keeps_an_agent_that_is_within_the_margin(compare):
    script = by_role(direct=right_on(7), cot=right_on(10, "Answer: "))
    run = compare(script, agents="direct,cot", tasks=many_tasks(100), race=True, margin=30)
    assert list(run.summary()["tasks"]) == [100, 100]


def test_a_race_recommends_nothing_on_terms_that_a_dropped_agent_might_meet(compare):
    given = {"agents": "direct,cot", "tasks": many_tasks(60), "race": True}
    run = compare(by_role(direct=right_on(4), cot=right_on(10, "Answer: ")), **given)
    assert all("Resume with --no-race" in run.verdict(**terms) for terms in ({"min_score": 10}, {"margin": 80}))
    with pytest.raises(planfirst.InputError, match="might drop the one that --min-score"):
        compare(min_score=10, **given)


def test_a_race_needs_rivals(compare):
    with pytest.raises(planfirst.InputError, match="needs two agents"):
        compare(agents="direct", race=True)


def test_the_cheapest_agent_that_is_shown_to_reach_the_score_is_recommended(compare):
    script = by_role(direct=right_on(8), cot=right_on(10, "Let me think about it for a while.\nAnswer: "))
    run = compare(script, agents="direct,cot", tasks=many_tasks(100))
    assert "Recommendation: direct, the cheapest agent shown to score at least 65%" in run.verdict(min_score=65)
    assert "Recommendation: cot" in run.verdict(min_score=78)  # direct's 80% might be less
    assert "no agent is shown to score at least 99%" in run.verdict(min_score=99)
    with pytest.raises(planfirst.InputError, match="such as 80"):
        compare(min_score=0.8)
