"""The verdict says what it does not know: borderline scores, and agents that it could not measure."""

import pytest

from tests.experiments.contests import notices
from tests.scripted import in_turn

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


def test_a_recommendation_that_rests_on_borderline_scores_says_so(compare):
    agents = [saying("one", "Ada Brandt", "Ada Brandt", "Ada Brandt", "Brandt"), saying("two", "Ada Brandt")]
    run = compare(tasks=TASKS, agents=agents, margin=20)
    assert "Recommendation: one" in run.verdict()
    assert notices(run, "risk")["doubtful_leader"].data["leader"].agent == "two"
    assert "Caution: 10 borderline scores could change this verdict" in run.verdict()
    assert run.summary()["accuracy_if_borderline_wrong"].tolist() == [0.75, 1]
    assert run.sample(borderline=True)["answer"].tolist() == ["Brandt"] * 10


def test_a_choice_that_rests_on_borderline_scores_says_so_even_with_no_clear_leader(compare, cli):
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
