"""What a model was not shown is counted, and decides no comparison."""

import pytest

from tests.agents.test_twins import colour_tasks, flawless, scores, write_store
from tests.conftest import notes
from tests.scripted import by_role, role_of


@pytest.fixture
def run(compare):
    def run(script=flawless, size=2400, **given):
        write_store(size)
        given = {"agents": "tool-calling,code-plan", "observation_limit": 2000, "tasks": colour_tasks(20)} | given
        return compare(script, tools="store.py", **given)

    return run


def cuts(run):
    return run.episodes().groupby("agent")["results_cut"].max().to_dict()


@pytest.mark.parametrize("given", [{}, {"margin": 5}, {"race": True}, {"until_decided": "tool-calling,code-plan"}])
def test_no_winner_is_named_whose_lead_the_cuts_could_explain(run, given):
    done = run(**given)
    assert (scores(done), cuts(done)) == ({"code-plan": 1, "tool-calling": 0}, {"code-plan": 0, "tool-calling": 1})
    assert (done.conclusion().action, done.conclusion().agent) == ("change_setup", None)
    assert done.decision().startswith("Raise --observation-limit")
    assert not any(words in done.verdict() for words in ("most accurate", "more accurate", "Recommendation: code"))
    assert "over --observation-limit: tool-calling in" in notes(done)


def test_the_default_limit_counts_too(run):
    done = run(size=120_000, observation_limit=None, tasks=colour_tasks(1), agents="react,rewoo,code-plan")
    assert cuts(done) == {"code-plan": 0, "react": 1, "rewoo": 1}


def test_a_lead_that_they_cannot_explain_stands(run):
    def loop_is_idle(body):
        is_idle = role_of(body) == "functions" and "order A0?" not in str(body["messages"])
        return "I do not know." if is_idle else flawless(body)

    done = run(loop_is_idle)
    assert done.episodes()["results_cut"].sum() == 1 and done.conclusion().agent == "code-plan"


def test_a_limit_that_is_varied_is_what_is_being_compared(run):
    done = run(agents="tool-calling", observation_limit=None, vary="observation-limit=500,5000")
    assert done.conclusion().agent == "tool-calling:observation_limit=5000"


@pytest.mark.parametrize("code", ["print('x' * 3000)", "print(LLM('x' * 5000))"])
def test_what_code_gives_a_model_is_counted_too(run, code):
    script = by_role(codeact=[f"```python\n{code}\n```", "red"], worker="x")
    assert cuts(run(script, agents="codeact", tasks=colour_tasks(1))) == {"codeact": 1}
