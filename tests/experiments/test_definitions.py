"""An agent's definition: exported from a run, reviewed, shipped and measured again."""

import json
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import planfirst
from planfirst.agents.registry import AGENTS
from planfirst.prompts import Prompts
from tests.conftest import PLANFIRST, ROOT, traces, write_tasks
from tests.experiments.test_shipping import QUESTION, TOOLS, searches_once
from tests.processes import run_forked
from tests.scripted import atlas_reader, by_role, in_turn, text_of


@pytest.fixture
def export(cli):
    def export(run, agent, file="agent.toml"):
        done = cli("export", run.folder, "--agent", agent, "-o", file)
        assert done.code == 0, done.err
        return Path(file)

    return export


@pytest.fixture
def exported(compare, export):
    Path("tools.py").write_text(TOOLS)
    return export(
        compare(searches_once, agents="rewoo:serial=true", tools="tools.py", max_steps=3, read_only=None),
        "rewoo:serial=true",
    )


def requests_of(server):
    sent = Counter(json.dumps(body) for body in server.sent if "temperature" not in body)
    server.reset()
    return sent


@pytest.mark.parametrize("name", AGENTS)
def test_shipped_or_measured_again_it_sends_the_same_requests(compare, export, server, monkeypatch, name):
    Path("tools.py").write_text(TOOLS)
    Path("rules.txt").write_text('Be brief.\r\nSay """no""" to \\ and \'\'\'.\n')
    name += ":samples=2" if "cot-sc" in name else ""
    given = {"tools": "tools.py", "instructions": "rules.txt", "observation_limit": 60, "answers": "full", "shots": 1}
    file = export(compare(searches_once, agents=name, extra_body={"user": None}, **given), name)
    measured = requests_of(server)
    Path("rules.txt").unlink()
    rendered, render = set(), Prompts.render
    monkeypatch.setattr(Prompts, "render", lambda self, t, **values: rendered.add(t) or render(self, t, **values))
    with planfirst.Agent.from_file(file) as agent:
        assert agent.run_sync(QUESTION).text == "1802"
    assert requests_of(server) == measured
    assert rendered <= tomllib.loads(file.read_text())["prompts"].keys()
    planfirst.compare(tasks="tasks.jsonl", agents=file, faults="none", out="again", report=False)
    assert requests_of(server) == measured


def test_it_holds_no_task_gold_answer_or_secret(compare, export, server):
    secret = "zq8w7e6r5t4y3u2i1o"
    tasks = write_tasks(("Who keeps the lighthouse?", "Ondine Varga"))
    file = export(compare(agents="direct", tasks=tasks, extra_body={"api_key": secret}), "direct")
    assert not any(words in file.read_text() for words in ("lighthouse", "Ondine", secret))
    with pytest.raises(planfirst.InputError, match="held a secret"):
        planfirst.Agent.from_file(file)
    with planfirst.Agent.from_file(file, extra_body={"api_key": secret}) as agent:
        assert agent.run_sync("Hello?").status == "answered"


def test_a_suites_pages_go_beside_it_and_an_upgrade_changes_nothing(compare, export, server, upgrade, monkeypatch):
    run = compare(atlas_reader(), tasks="atlas", limit=1, agents="react")
    Path("service").mkdir()
    file, measured = export(run, "react", "service/agent.toml").resolve(), list(server.sent)
    upgrade()
    server.reset()
    with planfirst.Agent.from_file(file) as agent:
        assert agent.run_sync(next(iter(run._results.tasks.values())).question).text == traces(run)[0].answer
    assert server.sent == measured


def test_making_and_running_an_agent_imports_none_of_the_harness(exported, server):
    code = f"""
import sys, planfirst
planfirst.Agent.from_file("agent.toml").run_sync("Why?", history=[("human", "Hi")])
planfirst.Agent("reflexion", model="m", base_url={server.url!r}, tools="tools.py", corpus="page.txt").run_sync("Why?")
harness = ("planfirst.experiments", "planfirst.tasks", "planfirst.scorers")
print([name for name in sys.modules if name.startswith(harness)])
"""
    Path("page.txt").write_text("Velm is a town.")
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60, check=False)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_an_edit_or_a_keyword_changes_what_is_sent(exported, server):
    exported.write_text(exported.read_text().replace("Finds a town.", "Finds a city."))
    Path("rules.txt").write_text("Be kind.")
    server.reset()
    with planfirst.Agent.from_file(exported, instructions="rules.txt", shots=0, max_tokens=77) as agent:
        agent.run_sync(QUESTION)
    system, *others = server.requests[-2]["messages"]
    assert ("Finds a city." in text_of(system), "Be kind." in text_of(system), len(others)) == (True, True, 1)
    assert server.requests[-1]["max_tokens"] == 77


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version 2.*Upgrade it"),
        ("version = 1", "", "is no agent's definition"),
        ("max_steps = 3", "max_step = 3", "limits.max_step"),
        ("serial = true", "serail = true", "Did you mean 'serial'"),
        ("Question: {{ question }}", "Question: {{ qestion }}", "Did you mean 'question'"),
        ('"tools.py",', "", "does not say where these tools are: search"),
    ],
)
def test_a_mistake_in_it_is_named(exported, old, new, message):
    exported.write_text(exported.read_text().replace(old, new))
    with pytest.raises(planfirst.InputError, match=message):
        planfirst.Agent.from_file(exported)


def test_export_does_not_overwrite_an_edited_file(exported, cli):
    exported.write_text(edited := f"# Reviewed.\n{exported.read_text()}")
    assert cli("export", "run0", "--agent", "rewoo:serial=true", "-o", exported).code == 2
    assert exported.read_text() == edited


def test_a_run_resumes_with_a_file_and_refuses_one_that_has_changed(exported):
    planfirst.compare(tasks="tasks.jsonl", agents="agent.toml:name=ours,direct", faults="none", out="again")
    assert list(planfirst.compare(out="again", repeats=2).summary()["agent"]) == ["ours", "direct"]
    exported.write_text(exported.read_text().replace("serial = true", "serial = false"))
    with pytest.raises(planfirst.InputError, match="the definition of ours has changed"):
        planfirst.compare(out="again", repeats=3)


def test_any_agent_takes_a_name_and_its_own_examples_and_instructions(compare, server):
    Path("kind.txt").write_text("Be kind.")
    Path("examples.toml").write_text('[[examples]]\nquestion = "Which way?"\nanswer = "North"\nsteps = []')
    Path("mine.py").write_text("def answer(question): return question")
    agents = ["direct:name=plain:shots=0", "direct:name=coached:instructions=kind.txt:examples=examples.toml"]
    run = compare(in_turn("x"), agents=[*agents, "external:call=mine.py:answer:name=theirs:instructions=kind.txt"])
    plain, coached = sorted((str(body["messages"]) for body in server.requests), key=len)
    assert [words in sent for sent in (plain, coached) for words in ("Be kind.", "Which way?")] == [0, 0, 1, 1]
    assert run.episodes().set_index("agent")["answer"]["theirs"].startswith("Be kind.")
    server.reset()
    with run.agent("coached") as agent:
        agent.run_sync(QUESTION)
    assert str(server.requests[0]["messages"]) == coached
    with pytest.raises(planfirst.InputError, match="the definition of plain has changed"):
        compare(agents="cot:name=plain:shots=0", out=run.folder)


def test_a_definition_of_version_1_still_ships(server):
    server.script = by_role(planner="#E1 = Calculator[6 * 7]", solver=lambda body: text_of(body["messages"][-1]))
    with planfirst.Agent.from_file(ROOT / "tests/fixtures/definition-1.toml", base_url=server.url) as agent:
        assert "#E1: 42" in agent.run_sync("What is six times seven?").text


def test_a_named_agent_is_reported_as_what_it_is_whatever_its_name(compare):
    Path("kind.txt").write_text("Be kind.")
    Path("mine.py").write_text("def answer(question):\n    return 'x'\n")
    agents = ["direct:name=rewoo", "toolformer:name=inline", "external:call=mine.py:answer:name=theirs"]
    run = compare(in_turn("x"), agents=[*agents, "rewoo:name=planned"], instructions="kind.txt", report=True)
    shown = (run.folder / "summary.md").read_text().replace("\\", "")
    assert "inline (prompted)" in shown and "theirs (not metered)" in shown
    assert run.summary().set_index("agent").loc["planned", "token_ratio"] == 1


def test_a_file_with_another_model_is_not_added_to_a_run_as_if_it_had_the_runs(exported):
    planfirst.compare(tasks="tasks.jsonl", agents=str(exported), faults="none", out="again", report=False)
    Path("other.toml").write_text(exported.read_text().replace('"scripted"', '"other"'))
    Path("hot.toml").write_text(exported.read_text().replace("temperature = 0.0", "temperature = 0.9"))
    for file, name in (("other.toml", "model"), ("hot.toml", "temperature")):
        with pytest.raises(planfirst.InputError, match=f"{file} has another {name}"):
            planfirst.compare(out="again", agents=file)
    exported.write_text(Path("other.toml").read_text())
    with pytest.raises(planfirst.InputError, match=r"the definition of agent\.toml has changed"):
        planfirst.compare(out="again")


def test_a_flag_that_no_agent_takes_is_not_dropped_in_silence(exported):
    with pytest.warns(UserWarning, match="--max-steps is not applied"):
        planfirst.compare(tasks="tasks.jsonl", agents=str(exported), faults="none", max_steps=1, report=False)


def test_it_is_not_exported_to_run_other_code_of_the_same_name(compare, export):
    Path("tools.py").write_text(TOOLS)
    Path("v2").mkdir()
    Path("v2/tools.py").write_text(TOOLS + "\nOTHER = True")
    file = export(compare(searches_once, agents="rewoo", tools="tools.py"), "rewoo", "v2/agent.toml")
    assert tomllib.loads(file.read_text())["tools"]["tools"] == ["../tools.py"]


def test_the_answers_stay_out_of_a_corpus_that_was_copied(compare, export, server):
    Path("docs").mkdir()
    Path("docs/velm.txt").write_text("Velm is a town.")
    Path("docs/qa.jsonl").write_text('{"question": "Code?", "answer": "GOLD", "title": "Code", "text": "GOLD"}')
    run = compare(in_turn("x"), tasks="docs/qa.jsonl", corpus="docs", agents="rag")
    shutil.copytree("docs", "copy")
    with planfirst.Agent.from_file(export(run, "rag"), corpus="copy") as agent:
        assert "GOLD" not in agent.run_sync("Code").trace.tool_calls[0].text


def test_a_secret_that_an_earlier_release_stored_is_not_exported(compare):
    run = compare(agents="direct", extra_body={"api_key": "x"})
    with closing(sqlite3.connect(run.folder / "run.sqlite")) as database, database:
        database.execute("""UPDATE manifest SET manifest = replace(manifest, '"[key]"', '"Zq81kLm2Pw7Xv93a"')""")
        database.execute("""UPDATE manifest SET manifest = replace(manifest, '"x"', '"Zq81kLm2Pw7Xv93a"')""")
    exported = run_forked(PLANFIRST, "export", run.folder, "--agent", "direct")
    assert exported.code == 0 and "[key]" in exported.out and "Zq81" not in exported.out
