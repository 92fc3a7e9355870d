"""On a real Ray cluster, on loopback."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

import planfirst
from planfirst.experiments.analysis.results import LATENCIES
from planfirst.experiments.runner.cluster.bundle import pack
from planfirst.experiments.runner.cluster.connection import connected
from planfirst.experiments.setup.settings import read_settings
from planfirst.util.user_code import UserCode
from tests.scripted import atlas_reader, by_role, completion, in_turn, role_of, tokens

pytestmark = pytest.mark.xdist_group("cluster")

GRID = {"tasks": "atlas", "limit": 8, "agents": "react,rewoo,llmcompiler", "faults": "none,empty@0.5"}


@pytest.fixture(scope="module")
def cluster():
    ray = pytest.importorskip("ray")
    with connected("local"):
        yield ray


def rows(run):
    assert run.stopped is None
    return run.episodes().drop(columns=LATENCIES)


def test_the_rows_are_those_of_one_process_even_if_a_worker_is_killed(cluster, compare, server):
    Path("helper.py").write_text("WORD = 'travelled'")
    Path("mine.py").write_text(
        "import os, helper\n"
        "async def agent(episode):\n"
        "    await episode.ask(f'Question: {episode.question}')\n"
        f"    if os.getpid() != {os.getpid()} and os.path.exists({str(Path('kill').resolve())!r}):\n"
        f"        os.remove({str(Path('kill').resolve())!r})\n"
        "        os.kill(os.getpid(), 9)\n"
        "    return helper.WORD"
    )
    Path("kill").touch()
    given = GRID | {"agents": f"{GRID['agents']},mine.py:agent"}
    alone = rows(compare(atlas_reader(), **given))
    sent = len(server.requests)
    server.reset()
    pd.testing.assert_frame_equal(rows(compare(ray="local", **given)), alone)
    assert not Path("kill").exists()
    assert len(server.requests) == sent
    assert {node["NodeManagerAddress"] for node in cluster.nodes()} == {"127.0.0.1"}


def test_varied_agents_and_a_definitions_file_are_played_as_in_one_process(cluster, compare, cli):
    first = compare(atlas_reader(), **GRID | {"agents": "rewoo", "limit": 1})
    cli("export", first.folder, "--agent", "rewoo", "-o", "agent.toml")
    given = GRID | {"agents": "react,agent.toml", "vary": ["shots=0,2", "observation-limit=90,2000"], "limit": 3}
    alone = rows(compare(**given))
    pd.testing.assert_frame_equal(rows(compare(ray="local", **given)), alone)
    assert alone.groupby("variant")["input_tokens"].sum().nunique() == 8


def test_conversations_with_a_simulated_user_are_those_of_one_process(cluster, compare):
    def user(body):
        return "[END]" if len(body["messages"]) > 4 else "Please look."

    script = by_role(user=user, planner="#E1 = get_order('O1')", solver="Which order?")
    given = {
        "tasks": "support:kinds=conversation:simulated=true",
        "limit": 4,
        "agents": "rewoo",
        "faults": "none,error",
    }
    alone = rows(compare(script, **given))
    pd.testing.assert_frame_equal(rows(compare(ray="local", **given)), alone)
    assert (set(alone["turns"]), alone["user_tokens"].all(), alone["faults_seen"].sum()) == ({2}, True, 8)


def test_the_driver_holds_the_budget_and_the_concurrency_for_all(cluster, compare, server):
    server.delay = 0.02
    limits = {"price": "0,1000", "max_tokens": 100, "budget": 0.55, "concurrency": 1}
    run = compare(in_turn(completion("x", usage=tokens(1, 100))), ray="local", **GRID | {"agents": "direct"}, **limits)
    assert "budget" in run.stopped
    assert (len(server.requests), server.most_in_flight) == (5, 1)
    assert {role_of(body) for body in server.requests} == {"direct"}


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")  # before the model is made
def test_a_worker_serves_the_embedded_model(cluster, small_model):
    given = {"model": f"local/{small_model}", "agents": "direct", "faults": "none", "max_tokens": 12, "report": False}
    run = planfirst.compare(tasks=["What is the capital of France?"], ray="local", **given)
    assert "Paris" in run.events()["text"][0]


def test_files_travel_with_the_modules_that_they_import_but_without_hidden_ones(tmp_path):
    Path("here/docs").mkdir(parents=True)
    files = {"docs/a.txt": "", "docs/.env": "", "q.csv": "q", "my.py": "import companion", "companion.py": ""}
    for name, text in files.items():
        Path("here", name).write_text(text)
    UserCode().module(Path("here/my.py"))
    given = {"tasks": "here/q.csv:answer=a", "corpus": "here/docs", "tools": ["calculator", "here/my.py"]}
    bundle = pack(read_settings(given))
    assert bundle.unpack(tmp_path / "there")["corpus"] == str(tmp_path / "here/docs")
    shutil.rmtree("here")
    moved = bundle.unpack(tmp_path / "there")
    assert Path(moved["tasks"].removesuffix(":answer=a")).read_text() == "q"
    assert [file.name for file in Path(moved["corpus"]).iterdir()] == ["a.txt"]
    assert (moved["tools"][0], Path(moved["tools"][1]).with_name("companion.py").exists()) == ("calculator", True)
