"""What a resumed run keeps, and which changes to the user's own code it notices."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import planfirst
from tests.conftest import write_tasks
from tests.scripted import in_turn


def write(**files):
    for name, text in files.items():
        path = Path(f"{name.replace('__', '/', 1)}.py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


@pytest.mark.parametrize("tasks", ["atlas", "gsm8k:path=sums.jsonl", "own.csv"])
def test_an_upgrade_changes_new_runs_and_not_resumed_ones(compare, server, upgrade, tasks):
    Path("sums.jsonl").write_text(2 * (json.dumps({"question": "1+1?", "answer": "#### 2"}) + "\n"))
    Path("own.csv").write_text("question,answer,unanswerable\na?,x,no\nb?,,yes")
    Path("rules.txt").write_text("Be brief.")
    given = {"tasks": tasks, "agents": "react,rewoo,tool-calling", "tools": "calculator", "instructions": "rules.txt"}
    compare(in_turn("#E1 = LLM[x]\nAction: Calculator[1]"), limit=2, **given)
    before_upgrade = sorted(map(str, server.requests))
    server.reset()
    compare(limit=1, out="run", **given)
    upgrade()
    compare(limit=2, out="run", **given)
    assert sorted(map(str, server.requests)) == before_upgrade
    server.reset()
    compare(limit=1, **given)
    assert all("Reworded." in body["messages"][0]["content"] for body in server.requests)


def test_stored_defaults_do_not_hide_a_change_of_the_users_own(compare):
    Path("mine.toml").write_text('[direct]\nquestion = "Q: {{ question }}"')
    Path("rules.txt").write_text("Be brief.\nUse metres.")
    given = {"agents": "direct", "prompts": "mine.toml", "instructions": "rules.txt", "out": "run"}
    compare(tools="calculator", **given)
    for change, named in [({"prompts": None}, "the prompt direct.question"), ({"shots": 0}, "--examples")]:
        with pytest.raises(planfirst.InputError, match=named):
            compare(tools="calculator", **given | change)
    Path("rules.txt").write_text("Use metres.")
    with pytest.raises(planfirst.InputError, match="--instructions"):
        compare(tools="calculator", **given)


SOURCES = {
    "tools": ("mine.py", "def look(): return helper.word()"),
    "agents": ("mine.py:agent", "async def agent(episode): return helper.word()"),
    "scorer": ("mine.py:check", "def check(answer): return answer == helper.word()"),
    "tasks": (
        "mine.py:Room",
        "class Room:\n tasks = [{'question': 'q'}]\n score = over = 0\n"
        " def __init__(self, task): pass\n def look(self): return helper.word()",
    ),
}


@pytest.mark.parametrize("setting", SOURCES)
def test_a_change_to_a_module_that_is_imported_through_another_is_refused_by_name(compare, setting):
    spec, source = SOURCES[setting]
    write(mine=f"import helper\n{source}", helper="def word():\n from backend.words import WORD\n return WORD")
    write(backend____init__="", backend__words="from .data import WORD", backend__data="WORD = 'a'", unused="")
    given = {"agents": "direct", setting: spec, "out": "run"}
    compare(**given)
    write(backend__data="# A comment.\nWORD = 'a'", unused="CHANGED = True")
    assert compare(**given).stopped is None
    write(backend__data="WORD = 'b'")
    with pytest.raises(planfirst.InputError, match=r"the module backend\.data, which .* uses, has changed"):
        compare(**given)


def test_a_new_run_in_the_same_process_uses_the_edited_module(compare):
    write(mine="import helper\nasync def agent(episode): return helper.WORD")
    for word in "ab":
        write(helper=f"WORD = '{word}'")
        assert compare(agents="mine.py:agent").episodes()["answer"][0] == word
    sys.modules["helper"].WORD = "patched"
    assert compare(agents="mine.py:agent").episodes()["answer"][0] == "patched"


def test_rescoring_replaces_what_the_scorer_depends_on(compare):
    write(mine="import helper\ndef check(answer): return helper.SCORE", helper="SCORE = 0")
    given = {"agents": "direct", "scorer": "mine.py:check", "out": "run"}
    run = compare(**given)
    write(helper="SCORE = 1")
    run.rescore("mine.py:check")
    assert list(compare(repeats=2, **given).episodes()["score"]) == [1, 1]


async def says(episode, word="a", ending=""):
    return word + ending


def test_a_partial_with_other_arguments_is_refused(compare):
    compare(agents=[partial(says, word="a")], out="run")
    assert compare(agents=[partial(says, word="a")], out="run").stopped is None
    for changed in (partial(says, word="b"), partial(says, word="a", ending="!")):
        with pytest.raises(planfirst.InputError, match=r"the arguments that functools\.partial gives says"):
            compare(agents=[changed], out="run")


def test_a_function_given_in_python_is_followed_to_its_helpers_modules_and_values(compare, monkeypatch):
    def load(helper="'a'", module="'a'", value="a"):
        write(
            library=f"WORD = {module}",
            script=f"import library\nTOKEN = '{value}'\ndef helper(): return {helper}\n"
            "async def agent(episode): return helper() + library.WORD + TOKEN",
        )
        for name in ("library", "script"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.syspath_prepend(Path.cwd())
        return [__import__("script").agent]

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    compare(agents=load(), out="run")
    with pytest.raises(planfirst.InputError, match="the function helper, which the agent agent uses"):
        compare(agents=load(helper="'bb'"), out="run")
    with pytest.raises(planfirst.InputError, match="the module library, which the agent agent uses"):
        compare(agents=load(module="'bb'"), out="run")
    with pytest.warns(match="TOKEN, which the agent agent reads, has a new value"):
        assert compare(agents=load(value="bb"), out="run").stopped is None


async def toolformer(episode):
    return "mine"


def test_a_function_with_a_built_in_agents_name_has_episodes_of_its_own(compare):
    compare(in_turn("built in"), agents="toolformer", out="run")
    for agents in ([toolformer], ["toolformer", toolformer]):
        run = compare(agents=agents, out="run")
        answers = run.episodes().set_index("agent")["answer"].to_dict()
        assert answers == {"toolformer": "built in", "toolformer (own)": "mine"}


def test_a_built_in_agent_does_not_inherit_from_a_function_of_its_name(compare):
    assert compare(agents=[toolformer], out="run").verdict().startswith("toolformer scores")  # not "(prompted)"
    with pytest.raises(planfirst.InputError, match="toolformer was a function of your own"):
        compare(agents="toolformer", out="run")


@pytest.mark.parametrize("agent", ["shop.py:buy", "buyer.py:buy"])
def test_a_file_runs_once_for_an_experiment_however_it_is_reached(compare, agent):
    buy = "async def buy(episode):\n await episode.call('order')\n return len(ORDERS)"
    write(shop=f"ORDERS = []\ndef order(): ORDERS.append(1)\ndef check(answer): return ORDERS == [1]\n{buy}")
    write(buyer=f"from shop import ORDERS\n{buy}", marker="import shop\ndef check(answer): return shop.check(answer)")
    for scorer in ("shop.py:check", "marker.py:check"):
        row = compare(tools="shop.py", agents=agent, scorer=scorer).episodes().iloc[0]
        assert (row["answer"], row["score"]) == ("1", 1)


def test_an_experiment_file_finds_each_of_several_agents_beside_it(server):
    write(study__mine="async def a(episode): return 'x'")
    write_tasks(("q?", "x"), name="study/tasks.jsonl")
    Path("study/e.toml").write_text('tasks = "tasks.jsonl"\nagents = "direct, mine.py:a"\nfaults = "none"')
    run = planfirst.compare("study/e.toml", model="m", base_url=server.url, report=False)
    assert list(run.episodes()["agent"]) == ["direct", "study/mine.py:a"]


async def takes(episode, words=(), log=None, file=None):
    if log is not None:
        log.append(episode.question)
    return next(iter(words), "none")


def test_a_partials_iterators_and_files_are_not_read(compare):
    with Path("log.txt").open("a") as file:
        run = compare(agents=[partial(takes, words=iter("ab"), file=file)])
    assert run.episodes()["answer"][0] == "a"


def test_a_partials_list_may_change_as_it_runs(compare):
    agent = partial(takes, log=[])
    compare(agents=[agent], out="run")
    with pytest.warns(match="the argument log of takes, which .* has a new value"):
        assert compare(agents=[agent], out="run").stopped is None


def test_a_partials_set_has_the_same_hash_in_every_process():
    script = (
        "from functools import partial; from planfirst.experiments.setup.dependencies import dependencies;"
        "print(dependencies(partial(print, set('abcdef'), frozenset('abcdef')), None))"
    )
    seeded = (os.environ | {"PYTHONHASHSEED": seed} for seed in "12")
    first, second = (subprocess.check_output([sys.executable, "-c", script], env=env) for env in seeded)
    assert first == second


@pytest.mark.parametrize(
    "script",
    [
        "import backend\nDB = backend.Database()\nasync def agent(episode): return DB.get()",
        "async def agent(episode):\n    import backend\n    return backend.PRICES['a']",
        "from backend import PRICES\nasync def agent(episode): return PRICES['a']",
    ],
)
def test_a_module_is_followed_through_its_objects_its_data_and_local_imports(compare, monkeypatch, script):
    def load(price):
        write(backend=f"PRICES = {{'a': {price}}}\nclass Database:\n    def get(self): return {price}", script=script)
        for name in ("backend", "script"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.syspath_prepend(Path.cwd())
        return [__import__("script").agent]

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    compare(agents=load(1), out="run")
    with pytest.raises(planfirst.InputError, match="the module backend"):
        compare(agents=load(22), out="run")
