"""`planfirst examples`: worked examples that are learnt from a run."""

import json
from pathlib import Path

import pytest

from planfirst.runtime.examples import read_examples
from tests.conftest import write_tasks
from tests.scripted import atlas_reader, by_role, in_turn, last

QUESTION = "What is the total of Ada's second order?"


@pytest.fixture
def run(compare, shop):
    actions = ["get_order[O3]", "customer[Ada]", "get_order[O2]", "Finish[5.5]"]

    turns = in_turn(*(f"Action: {action}" for action in actions))

    def react(body):
        return turns(body) if QUESTION in last(body) else "Action: Finish[4]"

    tasks = write_tasks((QUESTION, "5.5"), ("What is 2 + 2?", "4"))
    return compare(by_role(direct="4", react=react), agents="direct,react", tasks=tasks, tools=shop.tools)


@pytest.mark.parametrize("name", ["learnt.toml", "learnt.json"])
def test_it_keeps_the_useful_calls_and_recovers_what_depends_on_what(run, cli, name):
    assert cli("examples", run.folder, "-o", name).code == 0
    (example,) = read_examples(Path(name))
    steps = [(step.tool, step.input) for step in example.steps]
    assert (example.question, steps) == (QUESTION, [("customer", "Ada"), ("get_order", "#E1.order_ids[1]")])


@pytest.mark.parametrize("agent", ["rewoo", "react", "tool-calling", "code-plan", "codeact"])
def test_every_agent_is_shown_them_and_their_tasks_are_left_out(run, cli, compare, server, shop, agent):
    cli("examples", run.folder, "-o", "learnt.toml")
    server.reset()
    with pytest.warns(UserWarning, match="learnt from them: 1 task"):
        later = compare(lambda body: "4", agents=agent, tasks="tasks.jsonl", tools=shop.tools, examples="learnt.toml")
    assert list(later.episodes()["task_id"]) == ["q2"]
    assert "second order" in json.dumps(server.requests[0]) and "Ada" in json.dumps(server.requests[0])


def test_a_name_that_was_read_off_a_page_gets_a_worker_step(compare, cli):
    run = compare(atlas_reader(kinds=("chain",)), agents="direct,react", tasks="atlas:kinds=chain", limit=2)
    cli("examples", run.folder, "-o", "learnt.toml")
    for example in read_examples(Path("learnt.toml")):
        assert [step.tool for step in example.steps] == ["Search", "LLM", "Search"] and example.steps[2].input == "#E2"


def test_no_file_is_overwritten_and_a_run_with_nothing_to_learn_says_why(run, cli, compare):
    Path("mine.toml").write_text("# mine")
    assert (cli("examples", run.folder, "-o", "mine.toml").code, Path("mine.toml").read_text()) == (2, "# mine")
    assert "no agent used tools" in cli("examples", compare(agents="direct").folder, "-o", "a.toml").err


@pytest.mark.parametrize("agent", ["rewoo", "code-plan"])
def test_with_no_direct_it_keeps_the_agents_own_thoughts_and_loops(agent, compare, cli, shop):
    loop = "sum(get_order(id).total for id in {}.order_ids)"
    script = f"ada = customer('Ada')\nprint({loop.format('ada')})"
    plan = f"Plan: Find her orders.\n#E1 = customer('Ada')\nPlan: Add them up.\n#E2 = {loop.format('#E1')}"
    model = by_role(planner=plan, solver="32.5", script=f"```python\n{script}\n```")
    run = compare(model, agents=agent, tasks=write_tasks(("What has Ada spent?", "32.5")), tools=shop.tools)
    assert cli("examples", run.folder, "-o", "learnt.toml").code == 0
    (example,) = read_examples(Path("learnt.toml"))
    if agent == "code-plan":
        assert example.script.strip() == script
    else:
        assert [step.code for step in example.plan] == ["customer('Ada')", loop.format("#E1")]
        assert (example.plan[1].result, example.steps[0].thought) == ("32.5", "Find her orders.")


def test_the_look_up_that_did_not_match_is_kept_where_the_question_names_both(compare, cli, shop):
    script = in_turn("Action: get_order[O1]", "Thought: Not O1.\nAction: get_order[O2]", "Action: Finish[5.5]")
    tasks = write_tasks(("One of O1 and O2 is pending. What is its total?", "5.5"))
    cli("examples", compare(script, agents="react", tasks=tasks, tools=shop.tools).folder, "-o", "learnt.toml")
    assert [step.input for step in read_examples(Path("learnt.toml"))[0].steps] == ["O1", "O2"]
