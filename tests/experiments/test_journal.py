"""A run whose writes nothing undoes never makes one again."""

import json
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import planfirst
from tests.conftest import PLANFIRST, many_tasks, traces, wait_until
from tests.processes import Forked
from tests.scripted import error, last

TOOLS = """
import os, time

def get_status(order: str) -> str:
    return "refunded" if order in open("refunds").read().split() else "paid"

def refund(order: str) -> str:
    with open("refunds", "a") as file:
        file.write(order + "\\n")
    while order == "O0" and os.path.exists("hang"):
        time.sleep(0.05)
    return "sent"
"""


def refunds():
    return sorted(Path("refunds").read_text().split())


def agent_that_stops_at(observation):
    def script(body):
        order = "O" + last(body).rpartition("Question ")[2].strip("?\n")
        if observation and f"Observation: {observation}" in last(body):
            return error(500, "down")
        if "Observation: paid" in last(body):
            return f"Action: refund[{order}]"
        return "Action: Finish[x]" if "Observation" in last(body) else f"Action: get_status[{order}]"

    return script


@pytest.fixture(autouse=True)
def tools():
    Path("tools.py").write_text(TOOLS)
    Path("refunds").touch()


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM])
def test_a_run_that_is_killed_and_resumed_makes_no_write_again(server, cli, death):
    Path("hang").touch()
    server.script = agent_that_stops_at("sent")
    flags = f"--tasks {many_tasks(6)} --tools tools.py --agents react --faults none --no-report --out run --retries 99"
    command = [PLANFIRST, "compare", *flags.split(), "--model=scripted", f"--base-url={server.url}"]
    with Forked(*command, "--allow-side-effects") as process:
        wait_until(lambda: len({last(body) for body in server.requests if "Observation: sent" in last(body)}) == 5)
        wait_until(lambda: len(refunds()) == 6)
        process.send_signal(death)
    Path("hang").unlink()
    server.script = agent_that_stops_at(None)
    resumed = cli("compare", "--out", "run")
    assert (resumed.code, refunds()) == (0, [f"O{number}" for number in range(6)])
    assert "A call to refund had begun when the run was stopped" in resumed.err
    outcomes = [trace.tool_calls[-1].outcome for trace in traces(planfirst.load("run"))]
    assert sorted(outcomes) == ["done"] * 5 + ["unknown"]


@pytest.fixture
def unfinished(compare, server):
    given = {"tasks": many_tasks(2), "tools": "tools.py", "read_only": None, "allow_side_effects": True}
    run = compare(agent_that_stops_at("sent"), agents="react", retries=0, **given)
    server.script = agent_that_stops_at(None)
    return run.folder


def test_neither_a_failed_episode_nor_a_steered_one_writes_again(unfinished, cli, server):
    assert cli("compare", "--out", unfinished).code == 0
    server.script = lambda body: "Action: Finish[x]"
    assert cli("steer", unfinished, "q1", "--step", 3, "--thought", "Check again.").code == 0
    assert refunds() == ["O0", "O1"]


def test_a_run_that_kept_no_journal_needs_permission_again(unfinished, cli):
    with closing(sqlite3.connect(unfinished / "run.sqlite")) as database, database:
        manifest = json.loads(database.execute("SELECT manifest FROM manifest").fetchone()[0])
        manifest["playing_rules"] = 0
        database.execute("UPDATE manifest SET manifest = ?", (json.dumps(manifest),))
    refused = cli("compare", "--out", unfinished)
    assert (refused.code, "--allow-side-effects" in refused.err) == (2, True)


def test_a_read_that_failed_fails_again_when_its_episode_is_replayed(compare):
    made, is_down = [], [True]

    @planfirst.tool(read_only=True)
    def status() -> str:
        if is_down:
            raise OSError("down")
        return "late"

    def refund(why: str) -> None:
        made.append(why)

    async def agent(episode):
        await episode.call("refund", (await episode.call("status")).text)
        return await episode.ask("Done?")

    given = {"agents": [agent], "tools": [status, refund], "read_only": None, "allow_side_effects": True, "out": "run"}
    compare(lambda body: error(500, "down"), retries=0, **given)
    is_down.clear()
    assert (traces(compare(lambda body: "x", **given))[0].status, made) == ("answered", ["Error: OSError: down"])


def test_a_write_whose_arguments_have_changed_is_not_made_again(compare):
    made, times = [], iter(["9:00", "9:01"])

    def add_note(text: str) -> None:
        made.append(text)

    async def agent(episode):
        await episode.call("add_note", f"Refunded at {next(times)}")
        return await episode.ask("Done?")

    given = {"agents": [agent], "tools": [add_note], "read_only": None, "allow_side_effects": True, "out": "run"}
    compare(lambda body: error(500, "down"), retries=0, **given)
    with pytest.warns(UserWarning, match="Refunded at 9:00"):
        (trace,) = traces(compare(lambda body: "x", **given))
    assert (made, "Refunded at 9:00" in trace.tool_calls[0].text) == (["Refunded at 9:00"], True)
