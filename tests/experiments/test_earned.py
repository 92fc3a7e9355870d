"""A choice is made only when it is shown, and says whether to keep or to switch."""

import re
import shlex

import pytest

import planfirst
from benchmarks.calibration import decisions, equal_harm_told_apart
from tests.agents.test_external import external
from tests.conftest import many_tasks, notes
from tests.experiments.contests import agent
from tests.scripted import by_role, completion, last, role_of, tokens


def settle(cli, run):
    """Run the command that the decision gives."""
    done = cli(*shlex.split(re.search(r"`planfirst (.*)`", run.decision())[1]))
    assert done.code == 0, done.err
    return done


def cot_is_better(body):
    is_right = role_of(body) == "cot" or int(re.search(r"\d+", last(body))[0]) % 2
    return completion("Answer: x" if is_right else "Answer: y", usage=tokens(1000, 10))


def test_a_run_that_its_budget_stopped_is_finished_first_by_a_command_that_works(compare, cli):
    given = {"agents": "direct,cot", "price": "10,10", "max_tokens": 20, "concurrency": 1}
    run = compare(cot_is_better, tasks=many_tasks(100), budget=0.6, **given)
    assert run.stopped and len(run.episodes()) > 50
    assert (run.conclusion().action, run.conclusion().agent) == ("resume", None)
    assert run.decision().startswith("Finish the run before you choose: cot is in front")
    assert "Ship cot" in settle(cli, run).out


def test_a_few_missing_episodes_that_could_reverse_nothing_do_not_hold_it_up(compare):
    run = compare(cot_is_better, tasks=many_tasks(60), agents="direct,cot", pilot=57)
    assert run.conclusion().agent == "cot"


def test_no_choice_while_replies_that_were_cut_off_could_reverse_it(compare, cli):
    def script(body):
        is_cut = role_of(body) == "cot" and 50 in body.values() and int(re.search(r"\d+", last(body))[0]) < 20
        return completion("Answer: x", "length" if is_cut else "stop")

    run = compare(script, tasks=many_tasks(30), agents="direct,cot", max_tokens=50, keep_going=True)
    assert (run.conclusion().decision.reason, run.conclusion().agent) == ("cut_off", None)
    assert "is the most accurate" not in run.verdict()
    settle(cli, run)
    assert planfirst.load(f"{run.folder}-new").episodes()["score"].min() == 1


def test_nor_while_one_agent_is_always_refused(compare):
    script = by_role(direct="x", cot=lambda body: completion("", "content_filter"))
    run = compare(script, tasks=many_tasks(30), agents="direct,cot", keep_going=True)
    assert run.decision().startswith("Find out why requests were refused before you choose: direct is in front")


def test_nor_while_the_judge_has_failed_on_half(compare):
    def judge(body):
        if int(re.search(r"Question (\d+)", str(body["messages"]))[1]) % 2:
            return "Hard to say."
        return "CORRECT" if "mark: x" in str(body["messages"]) else "INCORRECT"

    run = compare(
        by_role(direct="y", cot="Answer: x", judge=judge), tasks=many_tasks(40), agents="direct,cot", scorer="judge"
    )
    assert run.conclusion().decision.reason == "unjudged" and "planfirst rescore" in run.decision()


def test_the_leader_is_set_against_the_rival_that_a_person_would_weigh(contest):
    run = contest(40, agent("best", range(38), 174), agent("near", range(1, 38), 94), agent("poor", range(6, 38), 93))
    assert "between best (95%) and near (92" in run.verdict().replace("95.0", "95")
    run = contest(4, agent("best", range(3), 200), agent("dear", range(2), 800), agent("idle", (), 20))
    assert "between best (75%) and dear (50%)" in run.verdict()


def test_a_small_lead_on_a_few_tasks_is_only_in_front(contest):
    run = contest(12, agent("a", range(10)), agent("b", range(2, 11), 200))
    assert run.conclusion().action == "run_more_tasks"
    assert "a is in front, but b could yet be up to" in run.decision()


def test_a_tool_is_not_called_broken_for_ids_that_the_agent_made_up(compare, shop):
    steps = [f"#E{n} = get_order[{id}]" for n, id in enumerate(["O1", "O7", "O8", "O9"], 1)]
    given = {"agents": "rewoo", "tools": shop.tools}
    script = by_role(planner="\n".join(steps), solver="x")
    assert "broken tool" not in notes(compare(script, tasks=[("What of O1?", "x")], **given))
    assert "broken tool" in notes(compare(script, tasks=[("What of O1, O7, O8 and O9?", "x")], **given))


@pytest.mark.parametrize(
    ("tasks", "rival", "action", "chosen", "words"),
    [
        (100, (range(90), 50), "switch", "new", "Switch to new from ours: it saves $0.0500 for 1,000 questions"),
        (
            100,
            (range(100), 300),
            "switch",
            "new",
            "it costs $0.200 more for 1,000 questions. It scores 100% against 90%",
        ),
        (100, (range(90), 90), "keep", "ours", "Keep ours: no other agent is shown"),
        (100, (range(60), 10), "keep", "ours", "Keep ours: it is the most accurate"),
        (20, (range(17), 200), "keep", "ours", "Keep ours: no other agent scored higher"),
        (20, (range(17), 50), "run_more_tasks", None, "Keep ours for now. Run about"),
    ],
)
def test_keep_or_switch(contest, tasks, rival, action, chosen, words):
    run = contest(tasks, agent("ours", range(tasks * 9 // 10)), agent("new", *rival), current="ours", price="1,1")
    assert (run.conclusion().action, run.conclusion().agent) == (action, chosen)
    assert words in run.decision()


def test_the_only_external_agent_is_the_one_in_use(compare):
    script = by_role(other="x", direct="y", cot="Answer: y")
    run = compare(script, tasks=many_tasks(12), agents=["direct", "cot", external(options=":name=ours")])
    assert run.decision().startswith("Keep ours")
    assert run.conclusion(current="direct").action == "switch"
    with pytest.raises(planfirst.InputError, match="--current"):
        run.conclusion(current="react")


@pytest.mark.parametrize("tasks", [10, 30, 100])
def test_the_decision_is_seldom_wrong_and_is_made_where_one_agent_leads(tasks):
    rates = decisions(tasks, experiments=150)
    assert rates["one over 5 points behind"] <= 0.05
    assert tasks < 100 or rates["a choice where one leads by 20"] >= 0.8
    assert equal_harm_told_apart(tasks, experiments=60) <= 0.05


def test_a_run_that_takes_the_settings_of_another_sends_nothing_new(compare, server):
    first = compare(agents="tool-calling", model="deepseek/scripted", tools="calculator")
    server.reset()
    assert len(planfirst.compare(reuse=first.folder, out="again").episodes()) == 1 and not server.requests
