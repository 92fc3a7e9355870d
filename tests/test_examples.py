import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import planfirst
from planfirst.experiments.setup.experiment_file import read_experiment
from tests.conftest import ROOT
from tests.scripted import atlas_reader, by_role, last, role_of


@pytest.fixture
def run_example(server):
    shutil.copytree(ROOT / "examples", "examples")

    def run(experiment, script):
        server.script = script
        return planfirst.compare(experiment, model="scripted", base_url=server.url, report=False)

    return run


def one_call(call_for):
    """Both agents make one call, and answer with its result."""

    def question(body):
        return last(body).rpartition("uestion: ")[2].rstrip(")")

    def react(body):
        if not last(body).startswith("Observation: "):
            return f"Action: {call_for(question(body))}"
        return f"Final Answer: {last(body).removeprefix('Observation: ').rpartition(chr(10))[0]}"

    return by_role(
        direct="73",
        react=react,
        planner=lambda body: f"#E1 = {call_for(question(body))}",
        solver=lambda body: last(body).partition("#E1: ")[2].rpartition("\n")[0],
    )


def test_documents(run_example):
    run = run_example("examples/documents/experiment.toml", one_call(lambda question: f"Search[{question}]"))
    sliced = run.summary(by="kind").set_index(["slice", "agent"])["accuracy"]
    assert list(sliced["one page"]) == [0, 1, 1]


def test_orders_exposes_the_agent_that_answers_without_querying(run_example, server):
    queries = runpy.run_path("examples/orders/make_orders.py", run_name="__main__")["QUESTIONS"]
    run = run_example("examples/orders/experiment.toml", one_call(lambda question: f"SQL[{queries[question]} LIMIT 1]"))
    summary = run.summary()
    assert (list(summary["accuracy"]), list(summary["unsupported"])) == ([0, 1, 1], [1, 0, 0])
    assert all("last month was 2025-03" in body["messages"][0]["content"] for body in server.requests)


def test_mcp_server(run_example, monkeypatch):
    monkeypatch.chdir("examples/mcp_server")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    rows = run_example("experiment.toml", one_call(lambda question: "depot_of[P-88]")).episodes()
    assert set(rows.loc[rows["fault"] == "none", "answer"]) == {"Lindow"}


def test_own_agent(run_example):
    reader = atlas_reader(kinds=("chain",))
    run = run_example(
        "examples/own_agent/experiment.toml", lambda body: "x" if role_of(body) == "other" else reader(body)
    )
    own = run.summary().iloc[2]
    assert (own["agent"].endswith("two_searches.py:agent"), own["model_calls"], own["tool_calls"]) == (True, 2, 2)
    assert 0 < own["struck"] < 1


def test_external_finds_its_agents_beside_the_experiment_file(run_example):
    settings = read_experiment(Path("examples/external/experiment.toml"))
    assert settings["agents"][0] == "external:call=examples/external/with_langgraph.py:answer"
    assert list(planfirst.compare(**settings | {"model": "openai/m", "agents": "rewoo"}, dry_run=True)["episodes"]) == [
        16
    ]
    Path("examples/t.toml").write_text('agents = "external:command=python external/shop.py -v 1.5:idle=9"')
    (agent,) = read_experiment(Path("examples/t.toml"))["agents"]
    assert agent == "external:command=python examples/external/shop.py -v 1.5:idle=9"
