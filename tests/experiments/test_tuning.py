"""`planfirst tune`, on scripted models whose truth is known."""

import json
import re
import signal
import tomllib
from pathlib import Path
from random import Random

import pytest

import planfirst
from benchmarks.tuning import claims_a_gain
from planfirst.experiments.tuning.split import split_tasks
from planfirst.tasks.suite import Task
from tests.conftest import PLANFIRST, traces, wait_until, write_tasks
from tests.processes import Forked
from tests.scripted import completion, last, role_of, text_of, tokens

TOOLS = '''
import planfirst

@planfirst.tool(read_only=True)
def price(item: str) -> str:
    """Gives an item's price."""
    return f"{item[4:]}00"
'''
RULE = "Prices are in cents, so divide by 100."


def model(is_right):
    """It looks an item up, and is then right if `is_right(prompt, item)`. As the tuner, it sees the rule."""

    def script(body):
        prompt, role = "\n".join(map(text_of, body["messages"])), role_of(body)
        if "<advice>" in prompt:
            return f"They are all 100 times too large.\n<advice>\n{RULE}\n</advice>\nI hope that helps!"
        item = re.findall(r"cost of item(\d+)", prompt)[-1]
        answer = item if is_right(body, item) else f"{item}00"
        if role == "planner":
            return f"Plan: I need its price.\n#E1 = price[item{item}]"
        if role == "react" and not last(body).startswith("Observation"):
            return f"Thought: I need its price.\nAction: price[item{item}]"
        return f"Thought: So.\nAction: Finish[{answer}]" if role == "react" else answer

    return script


def by_chance(body, item):
    return Random(json.dumps(body)).random() < 0.6


def with_the_rule(body, item):
    return RULE in str(body) or int(item) % 3 == 0


def with_a_learnt_example(body, item):
    return len(set(re.findall(r"cost of item(\d+)", str(body)))) > 1 or int(item) % 3 == 0


@pytest.fixture
def given(server):
    Path("tools.py").write_text(TOOLS)
    tasks = write_tasks(*((f"What is the cost of item{n}?", str(n)) for n in range(101, 149)))
    flags = {"tasks": tasks, "tools": "tools.py", "model": "scripted", "base_url": server.url, "faults": "none"}
    return flags | {"agents": "rewoo,react", "out": "tuned", "max_tokens": 200}


def as_flags(given):
    return [word for name, value in given.items() for word in (f"--{name.replace('_', '-')}", str(value))]


def finalists():
    return json.loads(Path("tuned/search/finalists.json").read_text())


def test_a_rule_is_found_without_any_sealed_task_and_within_the_budget(given, server, cli):
    before_the_end = []

    def script(body):
        if not Path("tuned/search/finalists.json").exists():
            before_the_end.append(json.dumps(body))
        return model(with_the_rule)(body)

    server.script = script
    done = cli("tune", *as_flags(given), "--price", "1000,1000", "--budget", 220)
    assert done.code == 0, done.err
    assert done.words.count("Use the tuned one: it is shown to be more accurate.") == 2 and RULE in done.words

    found = finalists()
    sealed_ids = {id for group in found["sealed_groups"] for id in group}
    sealed = {f"item{100 + int(id[1:])}" for id in sealed_ids}
    assert (len(sealed), sealed & set(re.findall(r"item\d+", " ".join(before_the_end)))) == (24, set())
    rows = planfirst.load("tuned").episodes()
    assert (set(rows["task_id"]), len(rows)) == (sealed_ids, 4 * 24)
    assert (server.billed("prompt_tokens") + server.billed("completion_tokens")) / 1000 <= 220
    first, second = (each["spent"] for each in found["finalists"])
    assert abs(first - second) <= 0.1 * max(first, second)

    with planfirst.Agent.from_file("tuned/agents/rewoo.toml") as agent:
        assert agent.run_sync("What is the cost of item500?").text == "500"
    server.reset()
    assert (cli("compare", "--out", "tuned", "--no-report").code, server.requests) == (0, [])
    write_tasks(*((f"What is the cost of item{n}?", str(n)) for n in range(101, 151)))
    assert set(planfirst.compare(out="tuned").episodes()["task_id"]) == {*sealed_ids, "q49", "q50"}
    assert "Unexpected" not in cli("report", "tuned/search").err


def test_examples_are_learnt_with_the_agents_own_thoughts(given, server):
    server.script = model(with_a_learnt_example)
    tuning = planfirst.tune(**given | {"agents": "react"}, episodes=150, report=False)
    choice = tuning.choices["react"]
    assert (choice.is_tuned, choice.proof.tuned_score, "examples learnt from its own" in str(tuning)) == (True, 1, True)
    examples = tomllib.loads(choice.file.read_text())["examples"]
    assert {example["steps"][0]["thought"] for example in examples} == {"I need its price."}
    assert len(tuning.run.episodes()) + choice.finalist.spent <= 150


def test_a_finalist_that_was_only_lucky_gives_way_to_the_untuned_agent(given, server):
    server.script = model(by_chance)
    tuning = planfirst.tune(**given, episodes=260, report=False)
    assert any(choice.finalist.changes for choice in tuning.choices.values())
    for name, choice in tuning.choices.items():
        assert not choice.is_tuned and choice.text.startswith(f"{name}: Keep the untuned one")
        assert choice.file.read_text() == Path(f"tuned/search/{name}.toml").read_text()

    server.script = model(lambda body, item: True)
    with pytest.warns(UserWarning, match="search has ended"):
        later = planfirst.tune(**given, episodes=260, report=False, repeats=2)
    assert later.run.episodes()["repeat"].max() == 1
    assert str(later) == str(tuning), "repeats that are added once the scores are known may not count"


def test_a_gain_that_borderline_scores_could_explain_waits_for_a_judge(given, server):
    def script(body):
        if role_of(body) == "judge":
            return "INCORRECT"
        return "Ada Brandt" if body["model"] == "terse" else "Ada the Younger"

    server.script = script
    write_tasks(*((f"Who sells item{n}?", "Ada Brandt") for n in range(24)))
    given |= {"agents": "direct", "model": "wordy,terse", "episodes": 80, "report": False}
    tuning = planfirst.tune(**given)
    choice = tuning.choices["direct"]
    assert choice.proof.outcome == "borderline" and "terse" not in choice.file.read_text()
    tuning.run.rescore(judge="wordy")
    with pytest.warns(UserWarning, match="search has ended"):
        choice = planfirst.tune(**given).choices["direct"]
    assert choice.proof.outcome == "better" and "terse" in choice.file.read_text()
    with pytest.warns(UserWarning, match="search has ended"), pytest.raises(planfirst.InputError, match="rescore"):
        planfirst.tune(**given, judge="terse")


@pytest.mark.filterwarnings("ignore:For .*, the server counted fewer")
def test_a_gain_that_cut_prompts_could_explain_is_not_claimed(given, server):
    def script(body):
        return "x" if body["model"] == "roomy" else completion("I do not know.", usage=tokens(2048, 1))

    server.script = script
    write_tasks(*((f"Item{n}? " + f"word{n} " * 2000, "x") for n in range(24)))
    given |= {"agents": "direct", "model": "cramped,roomy", "episodes": 80, "report": False}
    assert planfirst.tune(**given).choices["direct"].proof.outcome == "cut"


def test_a_cheaper_model_that_is_as_good_is_chosen_and_pays_for_its_search(given, server):
    server.script = model(lambda body, item: True)
    given |= {"agents": "rewoo", "model": "dear,cheap", "price": ["dear=1000,1000", "cheap=500,500"]}
    choice = planfirst.tune(**given, budget=130, margin=20, report=False).choices["rewoo"]
    assert (choice.proof.outcome, tomllib.loads(choice.file.read_text())["server"]["model"]) == ("cheaper", ["cheap"])
    requests = int(re.search(r"pays for itself after about (\d+)", choice.text)[1])
    assert requests == pytest.approx(choice.finalist.spent / choice.proof.saving, abs=1)


def test_a_candidate_that_invents_answers_when_its_tools_fail_is_not_the_finalist(given, server):
    def script(body):
        has_failed = "No evidence found" in last(body)
        if has_failed and RULE not in str(body):
            return "I could not find it."
        return "It costs 73519." if has_failed else model(with_the_rule)(body)

    server.script = script
    tuning = planfirst.tune(**given | {"agents": "rewoo", "faults": "none,no-evidence"}, episodes=330, report=False)
    assert any("<advice>" in str(body) for body in server.requests) and RULE not in str(tuning)


def test_a_killed_search_resumes_and_pays_for_nothing_twice(given, server, cli):
    server.script, flags = (
        model(with_the_rule),
        [*as_flags(given | {"agents": "rewoo"}), "--episodes", "150", "--no-report"],
    )
    flags += ["--concurrency", "1"]
    assert cli("tune", *flags).code == 0
    whole, found = len(server.requests), finalists()
    Path("tuned").rename("whole")
    server.reset()
    with Forked(PLANFIRST, "tune", *flags) as process:
        wait_until(lambda: any("<advice>" in str(body) for body in server.requests[-20:]))
        process.send_signal(signal.SIGKILL)
    assert "began with other open tasks" in cli("tune", *flags, "--limit", 40).err
    assert cli("tune", *flags).code == 0
    assert finalists() == found and whole <= len(server.requests) <= whole + 1  # the one that was in flight


def test_an_agents_file_brings_its_tools_and_keeps_apart_from_a_finalist_of_its_name(given, server, cli):
    server.script = model(with_the_rule)
    planfirst.compare(**given | {"agents": "rewoo", "out": "first"}, limit=1, report=False)
    cli("export", "first", "--agent", "rewoo", "-o", "rewoo-tuned.toml")
    given |= {"agents": "rewoo-tuned.toml:name=rewoo-tuned,rewoo", "tools": None}
    tuning = planfirst.tune(**given, episodes=260, report=False)
    assert {call.ok for trace in traces(tuning.run) for call in trace.tool_calls} == {True}
    assert [choice.file.name for choice in tuning.choices.values()] == ["rewoo-tuned.toml", "rewoo-2.toml"]


def test_enough_is_kept_back_for_a_dearer_model(given, server):
    server.script = model(lambda body, item: body["model"] == "big")
    given |= {"agents": "rewoo", "model": "small,big", "price": ["small=1,1", "big=30,30"]}
    assert planfirst.tune(**given, budget=3, report=False).choices["rewoo"].finalist.model == "big"


def test_a_built_in_suite_is_tuned_with_its_own_pages_and_step_limits(server):
    server.script = lambda body: "<advice>Look.</advice>" if "<advice>" in last(body) else "Action: Finish[x]"
    given = {"tasks": "atlas:kinds=chain", "limit": 20, "agents": "react", "faults": "none", "report": False}
    choice = planfirst.tune(**given, model="scripted", base_url=server.url, episodes=60, out="tuned").choices["react"]
    assert planfirst.compare(out="tuned", limit=23).episodes()["task_id"].nunique() == 13
    with planfirst.Agent.from_file(choice.file) as agent:
        assert agent.run_sync("Who?").text == "x"
    assert "max_steps" not in tomllib.loads(choice.file.read_text())["limits"]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({}, "--budget DOLLARS, or --episodes N"),
        ({"budget": 1}, "price"),
        ({"episodes": 100}, "take 120 episodes"),
        ({"episodes": 500, "limit": 12}, "has 6 and 6"),
        ({"episodes": 500, "race": True}, "does not take --race"),
        ({"episodes": 500, "out": None}, "Give --out"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(changes, problem, given, server):
    with pytest.raises(planfirst.InputError, match=problem):
        planfirst.tune(**given | changes)
    assert not server.requests


def ids(tasks):
    return {task.id for task in tasks}


@pytest.mark.parametrize("seed", range(5))
def test_near_duplicates_and_turns_of_one_conversation_stay_on_one_side(seed):
    tasks = [Task(f"t{n}", f"What is the total of order O{n}, with its tax?") for n in range(30)]
    tasks += [Task(f"again{n}", f"what is the total of order o{n} with its tax, please") for n in range(8)]
    tasks += [Task(f"turn{n}", f"Topic {n}x", columns={"Session ID": str(n // 3)}) for n in range(9)]
    split = split_tasks(tasks, seed)
    sealed = ids(split.sealed)
    assert all((f"t{n}" in sealed) == (f"again{n}" in sealed) for n in range(8))
    assert all((f"turn{n}" in sealed) == (f"turn{n // 3 * 3}" in sealed) for n in range(9))
    assert (len(sealed), len(split.open)) == (24, 23)


def test_a_split_column_is_followed_and_an_open_twin_of_a_sealed_task_is_left_out():
    tasks = [Task(str(n), f"Total of O{n % 19}?", columns={"split": "Test" if n < 12 else "train"}) for n in range(20)]
    with pytest.warns(UserWarning, match="1 open task, such as 19"):
        split = split_tasks(tasks, 0)
    assert (ids(split.sealed), ids(split.open)) == (ids(tasks[:12]), ids(tasks[12:19]))
    with pytest.raises(planfirst.InputError, match="Write train or test"):
        split_tasks([*tasks, Task("x", "Other?", columns={"split": ""})], 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "searches", "least", "most"),
    [("nothing helps", 200, 0, 0.05), ("one kind of example helps", 50, 0.8, 1), ("a rule helps", 50, 0.8, 1)],
)
def test_it_claims_few_gains_that_are_not_there_and_finds_most_that_are(truth, searches, least, most):
    assert least <= sum(claims_a_gain(truth, seed) for seed in range(searches)) / searches <= most
