"""A slow step says what it is doing, in a log and at a terminal."""

import asyncio
import os
import pty
import re
import subprocess
from contextlib import redirect_stderr, suppress
from pathlib import Path
from queue import Queue
from types import SimpleNamespace

import pytest

import planfirst
from planfirst.util import activity
from tests.conftest import PLANFIRST, many_tasks

SLOW_TOOLS = """
import time
print("API key: ", end="", flush=True)
time.sleep(0.6)
print("tools loaded")
def find(name: str) -> str:
    return name
"""


async def slow_reply(body):
    await asyncio.sleep(0.3)
    return "x"


@pytest.fixture
def slow_run(server, monkeypatch):
    monkeypatch.delenv("PLANFIRST_QUIET")
    server.script = slow_reply
    Path("slow.py").write_text(SLOW_TOOLS)
    return ["--tools=slow.py", "--agents=direct", "--faults=none", "--model=m", f"--base-url={server.url}"]


@pytest.fixture
def impatient(monkeypatch):
    for name in ("LONGEST_SILENCE", "QUICK_STEP", "SECONDS_BETWEEN_LINES"):
        monkeypatch.setattr(activity, name, 0.02)


def test_a_log_hears_of_each_slow_step_even_before_an_episode_has_ended(cli, slow_run, impatient):
    done = cli("compare", "--tasks", many_tasks(2), "--concurrency=1", *slow_run)
    steps = [
        "Loading the tasks, tools and agents...",
        "Running 2 episodes...",
        "1/2 episodes, ",
        "Writing the report...",
    ]
    assert sorted(steps, key=done.err.index) == steps
    assert "Opening the run" not in done.err[done.err.index(steps[1]) : done.err.index(steps[2])]
    assert "..." not in done.out


def test_it_can_be_silenced(cli, slow_run, impatient, monkeypatch):
    monkeypatch.setenv("PLANFIRST_QUIET", "1")
    assert "..." not in cli("ask", "Who?", *slow_run).err


def test_a_program_hears_of_a_comparison_but_not_of_reading_a_run_or_loading_an_agent(server, impatient, monkeypatch):
    monkeypatch.delenv("PLANFIRST_QUIET")
    server.script = slow_reply
    written = []
    with redirect_stderr(SimpleNamespace(write=written.append, flush=lambda: None)):  # as a logger's adapter is
        given = {"agents": "direct", "faults": "none", "model": "m", "base_url": server.url, "report": False}
        run = planfirst.compare(tasks=[("Who?", "x")], **given)
        assert "Running 1 episode..." in written
        written.clear()
        run.report()
        run.agent("direct").close()
    assert not written


def test_a_steps_text_cannot_steer_the_terminal(impatient, monkeypatch):
    monkeypatch.delenv("PLANFIRST_QUIET")
    written = Queue()
    log = SimpleNamespace(write=written.put, flush=lambda: None)
    with redirect_stderr(log), activity.narrating(), activity.working("Loading \x1b[2Jmodel"):
        line = written.get(timeout=30)
    assert line.startswith("Loading") and "\x1b" not in line


def test_a_terminal_has_a_spinner_that_is_gone_before_any_result_is_printed(slow_run):
    ours, theirs = pty.openpty()
    terminal = {"stdout": theirs, "stderr": theirs, "env": {**os.environ, "TERM": "xterm", "NO_COLOR": "1"}}
    written = b""
    with subprocess.Popen([PLANFIRST, "ask", "Who?", *slow_run], **terminal) as process, suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):  # this raises once the command has ended
            written += chunk
    os.close(ours)
    assert process.wait() == 0
    assert b"Waiting for the model" in written
    # What is left on the screen, once each line that was erased has gone.
    screen = re.sub(r"[^\n]*(\n(\x1b\[\?25h)?\r\x1b\[1A|\r)\x1b\[2K", "", written.decode().replace("\r\n", "\n"))
    assert "API key: " in screen and "tools loaded" in screen and "Answer: x" in screen
    assert "Waiting" not in screen and "Starting" not in screen
