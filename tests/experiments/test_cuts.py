"""What a model was not shown is counted, and decides no comparison."""

import pytest

import planfirst
from tests.agents.test_twins import colour_tasks, flawless, scores, write_store
from tests.conftest import notes
from tests.scripted import by_role, completion, last, role_of, tokens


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


@pytest.mark.parametrize("given", [{}, {"race": True}])
def test_a_lead_that_they_cannot_explain_stands(run, given):
    def loop_is_idle(body):
        is_idle = role_of(body) == "functions" and "order A0?" not in str(body["messages"])
        return "I do not know." if is_idle else flawless(body)

    done = run(loop_is_idle, **given, concurrency=20)
    assert done.episodes()["results_cut"].sum() == 1 and done.conclusion().agent == "code-plan"


def test_a_limit_that_is_varied_is_what_is_being_compared(run):
    done = run(agents="tool-calling", observation_limit=None, vary="observation-limit=500,5000")
    assert done.conclusion().agent == "tool-calling:observation_limit=5000"


@pytest.mark.parametrize("code", ["print('x' * 3000)", "print(LLM('x' * 5000))"])
def test_what_code_gives_a_model_is_counted_too(run, code):
    script = by_role(codeact=[f"```python\n{code}\n```", "red"], worker="x")
    assert cuts(run(script, agents="codeact", tasks=colour_tasks(1))) == {"codeact": 1}


def reader(name, words):
    async def agent(episode):
        reply = await episode.ask("word " * words)
        return reply.text

    agent.__name__ = name
    return agent


def with_context(size, if_cut="I do not know."):
    """As Ollama does, it drops what does not fit, and counts the rest."""

    def script(body):
        words = last(body).count("word")
        return completion("x" if words <= size else if_cut, usage=tokens(min(words, size), 1))

    return script


NUMBERED = [(str(number), "x") for number in range(100)]


@pytest.mark.filterwarnings("ignore:For scripted, the server counted fewer")
class TestAServerThatCutsPrompts:
    def test_it_does_not_make_the_agent_with_the_shorter_ones_the_most_accurate(self, compare):
        agents = [reader("long", 3000), reader("short", 2000)]
        done = compare(with_context(2048), agents=agents, tasks=NUMBERED[:20])
        assert (done.conclusion().agent, done.conclusion().decision.reason) == (None, "prompts_cut")
        assert done.decision().startswith("Raise the server's context length")
        assert "most accurate" not in done.verdict()
        dropped = done.episodes().groupby("agent")["dropped_tokens"].min()
        assert dropped["long"] >= 3000 - 2048 and dropped["short"] == 0
        assert compare(with_context(8192), agents=agents, tasks=NUMBERED[:20]).episodes()["dropped_tokens"].max() == 0

    def test_it_does_not_make_the_agent_with_the_longer_ones_the_cheapest(self, compare):
        def halves_the_long_one(body):
            return with_context(2000 if len(last(body)) > 20_000 else 4000, if_cut="x")(body)

        done = compare(halves_the_long_one, agents=[reader("long", 6000), reader("short", 3000)], tasks=NUMBERED)
        assert (done.conclusion().agent, done.conclusion().decision.data["arm"].agent) == (None, "long")

    def test_a_choice_that_it_cannot_explain_stands(self, compare):
        agents = [reader("long", 3000), reader("short", 200)]
        done = compare(with_context(2048, if_cut="x"), agents=agents, tasks=NUMBERED)
        assert done.conclusion().agent == "short"

    @pytest.mark.parametrize(("words", "outcome"), [(3000, "holds"), (6000, "unknown")])
    def test_it_does_not_hide_a_rise_in_cost_from_a_gate(self, compare, words, outcome):
        script = with_context(2048, if_cut="x")
        base, new = (compare(script, agents=[reader("one", size)], tasks=NUMBERED[:10]) for size in (3000, words))
        found = planfirst.diff(base, new, max_cost_rise=10)
        assert found.outcome == outcome
        assert ("prompts cut" in set(found.checks()["obstacle"])) == (outcome == "unknown")

    def test_it_does_not_hide_a_fall_in_accuracy_by_cutting_the_base(self, compare):
        base = compare(with_context(2048), agents=[reader("one", 3000)], tasks=NUMBERED[:20])
        new = compare(lambda body: "y", agents=[reader("one", 10)], tasks=NUMBERED[:20])
        assert list(planfirst.diff(base, new, max_drop=5).checks()["obstacle"]) == ["prompts cut"]

    def test_it_does_not_hide_the_loss_of_a_critical_task_by_cutting_the_base(self, compare):
        tasks = [{"question": "0", "answer": "x", "critical": "yes"}, {"question": "1", "answer": "x"}]
        base = compare(with_context(2048), agents=[reader("one", 3000)], tasks=tasks, repeats=3)
        new = compare(lambda body: "y", agents=[reader("one", 10)], tasks=tasks, repeats=3)
        checks = planfirst.diff(base, new, max_drop=100).checks().set_index("measure")
        assert list(checks.loc["critical", ["outcome", "obstacle"]]) == ["unknown", "prompts cut"]
        assert planfirst.diff(base, base, max_drop=100).outcome == "holds"

    @pytest.mark.parametrize("given", [{}, {"race": True}])
    def test_it_does_not_decide_together_with_borderline_scores(self, compare, given):
        async def short(episode):
            await episode.ask("word " * 2000)
            return "Ada Brandt"

        async def long(episode):
            is_long = int(episode.question) % 2
            await episode.ask("word " * (3000 if is_long else 1))
            return "I do not know." if is_long else "Ada the Younger"

        tasks = [(str(number), "Ada Brandt") for number in range(60)]
        assert compare(with_context(2048), agents=[short, long], tasks=tasks, **given).conclusion().agent is None
