"""The verdict says what it does not know: borderline scores, and agents that it could not measure."""

from itertools import count

import pytest

import planfirst
from tests.experiments.contests import notices
from tests.scripted import completion, in_turn, tokens

TASKS = [(f"Who is mayor {number}?", "Ada Brandt") for number in range(40)]


def saying(name, *answers):
    async def agent(episode):
        await episode.ask(episode.question)
        return answers[int(episode.question[13:-1]) % len(answers)]

    agent.__name__ = name
    return agent


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (
            ["Ada Brandt"],
            ["Ada the Younger"],
            "could change this verdict: scored in favour of two, no agent would lead",
        ),
        (["Brandt"], ["Ada the Younger"], "in favour of two, two would be the most accurate"),
        (
            ["Ada Brandt"] * 9 + ["Brandt"],
            ["Ida"],
            "This verdict holds with the 4 borderline scores counted either way.",
        ),
        (["Brandt"], ["Brandt"], "This verdict holds with the 80 borderline scores"),
    ],
)
def test_the_verdict_is_checked_with_borderline_scores_counted_both_ways(compare, first, second, said):
    assert said in compare(tasks=TASKS, agents=[saying("one", *first), saying("two", *second)]).verdict()


@pytest.mark.parametrize(
    ("first", "second", "given", "chosen"),
    [
        (["Ada Brandt"], ["Ada the Younger"], {}, None),  # they may be twins
        (["Brandt"], ["Ada the Younger"], {}, None),
        (["Brandt"], ["Ida"], {"min_score": 50}, None),
        (["Brandt"], ["Brandt"], {"min_score": 50}, None),  # in no one's favour
        (["Ada Brandt"], ["Ada the Younger"], {"race": True}, None),
        (["Ada Brandt"], ["Ida"] * 9 + ["Ada the Younger"], {"race": True}, "one"),
        (
            ["Ada Brandt"] * 3 + ["Brandt"],
            ["Ada Brandt", "Ida", "Ada the Younger", "Ada the Younger"],
            {"min_score": 55},
            "one",
        ),
        (["Ada Brandt", "Brandt", "Brandt"], ["Ada Brandt"], {"margin": 20}, None),
        (["Ada Brandt"] * 9 + ["Brandt"], ["Ida"], {}, "one"),
        (["Ada Brandt"], ["Ada the Younger"] * 9 + ["Ida"], {}, "one"),  # it is no worse either way
        (["Ada Brandt"], ["Ada the Younger"] * 9 + ["Ida"], {"current": "two"}, None),  # they are most of its lead
        (["Ada Brandt"], ["Ada Brandt"] * 33 + ["Ada the Younger"] * 2 + ["Ida"] * 5, {}, "one"),  # and here little
        (["Ada Brandt"] * 3 + ["Brandt"] * 2, ["Ida"], {"min_score": 60}, None),
        (["Ada the Younger"], ["Ada the Younger"], {}, None),
        (["Ada Brandt", "Ada the Younger"], ["Ida"], {"min_score": 80}, None),
    ],
)
def test_no_choice_is_made_that_borderline_scores_could_reverse(compare, first, second, given, chosen):
    run = compare(tasks=TASKS, agents=[saying("one", *first), saying("two", *second)], out="run", **given)
    assert run.conclusion().agent == chosen
    if chosen is None:
        assert run.conclusion().decision.reason.startswith("borderline")
        assert "Recommendation" not in run.verdict() and "either way" not in run.verdict()
        assert "`planfirst rescore run --judge scripted`" in run.decision()


def test_borderline_answers_after_a_tool_call_do_not_rule_an_agent_out_as_inventions(compare):
    def looking_up(name, answer):
        async def agent(episode):
            await episode.ask(episode.question)
            await episode.call("get_mayor")
            return answer

        agent.__name__ = name
        return agent

    def get_mayor() -> str:
        return "Brandt"

    agents = [looking_up("one", "Ada Brandt"), looking_up("two", "Ada the Younger")]
    run = compare(tasks=TASKS, agents=agents, tools=[get_mayor])
    assert planfirst.diff(run, run, max_harm=2).outcome == "unknown"
    conclusion = run.conclusion()
    assert [(found.arm.agent, found.kind) for found in conclusion.evidence.harmful] == [("two", "inventions")]
    assert (conclusion.decision.reason, conclusion.decision.passed_over) == ("borderline", None)


def test_what_a_judge_leaves_borderline_is_given_to_a_person(compare):
    agents = [saying("one", "Ada Brandt"), saying("two", "Ada the Younger")]
    run = compare(lambda body: "Hard to say.", tasks=TASKS, agents=agents, judge="scripted", out="run")
    assert "`planfirst export run --borderline -o marks.xlsx`" in run.decision()


@pytest.mark.parametrize(
    ("base", "new", "outcome"),
    [
        (["Ada Brandt"], ["Brandt"], "unknown"),  # they pass for right
        (["Ada Brandt"], ["Ada the Younger"], "unknown"),  # they pass for wrong
        (["Ada Brandt", "Brandt"], ["Ada Brandt", "It is Brandt."], "holds"),
        (["Ada Brandt", "Brandt"], ["Ida", "Ada the Younger"], "broken"),
    ],
)
def test_a_limit_is_undecided_if_borderline_scores_could_decide_it(compare, base, new, outcome):
    runs = [compare(tasks=TASKS, agents=[saying("one", *answers)]) for answers in (base, new)]
    found = planfirst.diff(*runs, max_drop=10)
    assert found.outcome == outcome
    assert ("borderline scores could decide it" in found.markdown()) == (outcome == "unknown")


def test_a_least_score_asks_nothing_of_the_gap_to_a_dearer_agent(compare):
    async def dear(episode):
        await episode.ask("word " * 100)
        return "Ada the Younger"

    assert (
        compare(
            tasks=TASKS, agents=[saying("one", "Ada Brandt", "Ada Brandt", "Ada Brandt", "Ida"), dear], min_score=50
        )
        .conclusion()
        .agent
        == "one"
    )


@pytest.mark.parametrize(("new", "outcome"), [("Brandt", "unknown"), ("Ada the Younger", "unknown"), ("Ida", "broken")])
def test_a_critical_task_whose_answer_becomes_borderline_is_undecided(compare, new, outcome):
    tasks = [{"question": question, "answer": answer, "critical": "yes"} for question, answer in TASKS[:1]]
    runs = [compare(tasks=tasks, agents=[saying("one", answer)], repeats=3) for answer in ("Ada Brandt", new)]
    assert planfirst.diff(*runs, max_drop=100).outcome == outcome


CRITICAL_FIRST = [
    {"question": question, "answer": answer, "critical": "yes" if place == 0 else ""}
    for place, (question, answer) in enumerate(TASKS[:20])
]


def on_the_first_task(*replies):
    first = in_turn(*replies)
    return lambda body: first(body) if TASKS[0][0] in str(body) else completion("Ada Brandt")


def test_a_critical_task_whose_base_may_have_been_right_gets_its_repeats(compare):
    given = {"tasks": CRITICAL_FIRST, "agents": "direct"}
    compare(on_the_first_task("Ada the Younger"), **given, repeats=3, out="base")
    assert compare(on_the_first_task("Ida", "Ada Brandt"), **given, gate="base", max_drop=50).gate.outcome == "holds"


def test_a_borderline_score_casts_no_doubt_on_the_cost(compare):
    given, right = {"tasks": CRITICAL_FIRST, "agents": "direct"}, completion("Ada Brandt")
    compare(on_the_first_task(completion("Brandt"), right), **given, repeats=8, out="base")
    script = on_the_first_task(right, completion("Ada Brandt", usage=tokens(100, 9000)))
    assert compare(script, **given, gate="base", max_drop=50, max_cost_rise=10).gate.outcome == "holds"


def test_a_gate_goes_on_while_borderline_answers_may_be_chance(compare):
    def always_right(borderline):
        """`borderline` are the places, among its replies, of those that give only the surname."""
        places = count()
        return lambda body: "Brandt" if next(places) in borderline else "Ada Brandt"

    given = {"tasks": TASKS[:20], "agents": "direct"}
    compare(always_right(range(0, 160, 40)), **given, repeats=8, out="base")
    assert compare(always_right(range(6)), **given, gate="base").gate.outcome == "holds"


def test_a_much_cheaper_agent_need_only_come_close_by_them(compare):
    async def cheap(episode):
        await episode.ask("?")
        return "Ida" if episode.question.endswith(" 0?") else "Ada the Younger"

    async def dear(episode):
        await episode.ask("word " * 100)
        return "Ada Brandt"

    run = compare(tasks=TASKS, agents=[dear, cheap])
    assert (run.conclusion().agent, run.conclusion().decision.data["rival"].agent) == (None, "cheap")
    run.sample(borderline=True).assign(label=0).to_csv("marks.csv", index=False)
    assert run.rescore(labels="marks.csv").conclusion().agent == "dear"


def test_borderline_scores_are_shown_and_can_be_marked(compare):
    agents = [saying("one", "Ada Brandt", "Ada Brandt", "Ada Brandt", "Brandt"), saying("two", "Ada Brandt")]
    run = compare(tasks=TASKS, agents=agents, margin=20)
    assert notices(run, "risk")["doubtful_leader"].data["leader"].agent == "two"
    assert "Caution: 10 borderline scores could change this verdict" in run.verdict()
    assert run.summary()["accuracy_if_borderline_wrong"].tolist() == [0.75, 1]
    assert run.sample(borderline=True)["answer"].tolist() == ["Brandt"] * 10


def test_a_choice_between_near_equals_stands_and_says_that_they_could_change_it(compare, cli):
    one, two = saying("one", *["Ada Brandt"] * 99, "Brandt"), saying("two", *["Ada Brandt"] * 199, "Ida")
    tasks = [(f"Who is mayor {number}?", "Ada Brandt") for number in range(200)]
    run = compare(tasks=tasks, agents=[one, two], out="run")
    assert run.conclusion().agent == "one"
    assert notices(run, "risk")["doubtful_choice"].data["choice"].agent == "two"
    assert "with 2 borderline scores counted in favour of two, the choice would be two" in cli("report", "run").words


async def own_client(episode):
    return "Ada Brandt"


def test_an_agent_with_its_own_client_and_tools_is_not_measured_and_never_recommended(compare, cli):
    given = {"faults": "none,no-evidence", "tools": "calculator", "price": "1,1", "margin": 20, "report": True}
    run = compare(in_turn("Ada Brandt"), tasks=TASKS, agents=[own_client, "direct"], out="run", **given)
    own = run.summary().query("agent == 'own_client'")
    assert own["fault"].tolist() == ["none"]
    assert own[["tokens", "usd_per_1000", "usd_per_correct"]].isna().all(axis=None)
    assert not own["pareto"].any()
    assert run.episodes().groupby("agent")["cost_usd"].count().to_dict() == {"direct": 80, "own_client": 0}
    assert "The cost of own_client was not measured. Recommendation: direct" in run.verdict()
    printed = cli("report", "run").words
    assert "Faults are not measured for own_client" in printed
    assert "$0.00 " not in printed
    alone = compare(tasks=TASKS, agents=[own_client], **given)
    assert "No recommendation" in alone.verdict()
