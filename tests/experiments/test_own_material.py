from pathlib import Path

import pytest

import planfirst
from tests.conftest import write_tasks
from tests.scripted import in_turn, role_of

EXAMPLES = """
[[examples]]
question = "Is it warm in Oslo?"
answer = "no"
steps = [{ thought = "Ask.", tool = "weather", input = "Oslo", observation = "3 C" }]

[[examples]]
question = "Is it warm in Lima?"
answer = "yes"
steps = [{ thought = "Ask.", tool = "weather", input = "Lima", observation = "25 C" }]
"""


def weather(city: str) -> str:
    """The weather now."""
    return "3 C"


@pytest.fixture
def prompts(compare, server):
    """What each role was sent, as text."""

    def run(**given):
        server.reset()
        compare(in_turn("#E1 = weather[x]\nAction: Finish[x]"), tools=[weather], **given)
        return {role_of(body): str(body["messages"]) for body in server.requests}

    return run


def test_every_agent_gets_the_same_examples_and_rules(prompts):
    async def mine(episode):
        return await episode.ask([{"role": "system", "content": "Mine."}, {"role": "user", "content": "x"}])

    Path("examples.toml").write_text(EXAMPLES)
    Path("rules.txt").write_text("Use {{ metric }} units.")
    sent = prompts(
        agents=["direct", "react", "rewoo", mine], examples="examples.toml", shots=1, instructions="rules.txt"
    )
    assert all("Use {{ metric }} units." in prompt for prompt in sent.values())
    del sent["other"]
    assert [("Oslo" in prompt, "Lima" in prompt) for prompt in sent.values()] == [(True, False)] * 4


def test_with_no_examples_the_format_is_still_shown(prompts):
    for shots, call in [(None, "example_"), (0, "weather[city]")]:
        sent = prompts(shots=shots)
        assert (f"Action: {call}" in sent["react"], f"#E1 = {call}" in sent["planner"]) == (True, True)
        assert "Search" not in sent["react"]


def test_distractors_lengthen_the_tool_list(prompts):
    assert prompts(distractor_tools=200)["react"].count("[tag]: ") == 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXAMPLES.replace('"weather"', '"wether"'), "Did you mean 'weather'"),
        (EXAMPLES.replace('input = "Oslo"', 'input = "#E2"'), "must name an earlier step"),
        (EXAMPLES.replace('answer = "yes"', ""), "examples 2 answer: Field required"),
    ],
)
def test_bad_examples_are_explained(prompts, text, message):
    Path("examples.toml").write_text(text)
    with pytest.raises(planfirst.InputError, match=message):
        prompts(examples="examples.toml")


def test_an_experiment_file_finds_its_files_beside_it_and_flags_win(cli, server):
    Path("study").mkdir()
    write_tasks(("a?", "ok"), ("b?", "x"), name="study/tasks.jsonl")
    Path("study/e.toml").write_text(
        f'tasks = "tasks.jsonl"\nagents = ["react"]\nmodel = "m"\nbase-url = "{server.url}"\n'
        'faults = "none"\nreport = false'
    )
    assert cli("compare", "study/e.toml", "--agents", "direct", "--out", "run").code == 0
    assert planfirst.load("run").summary()[["agent", "accuracy"]].values.tolist() == [["direct", 0.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agnets = []", "Did you mean 'agents'"),
        ("[run]\nlimit = 1", "under no [heading]"),
        ("tasks = atlas", "not valid TOML"),
    ],
)
def test_a_bad_experiment_file_is_explained(cli, text, message):
    Path("e.toml").write_text(text)
    done = cli("compare", "e.toml")
    assert (done.code, message in done.err) == (2, True)


def test_results_are_sliced_by_a_column(cli, compare):
    Path("t.csv").write_text("question,answer,Topic\na,ok,easy\nb,ok,easy\nc,x,hard\n")
    with pytest.raises(planfirst.InputError, match="Did you mean 'Topic'"):
        compare(tasks="t.csv", by="topik")
    compare(tasks="t.csv", agents="direct", out="run")
    words = cli("report", "run", "--by", "topic").words
    assert "topic = easy, 2 tasks direct 100%" in words
    assert "topic = hard, 1 task direct 0%" in words
