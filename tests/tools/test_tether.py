"""No MCP server outlives its run."""

import signal
import sys
from pathlib import Path

import pytest

from tests.conftest import PLANFIRST, is_running, many_tasks, wait_until
from tests.processes import Forked
from tests.scripted import in_turn

BUSY_SERVER = """
import os, signal, subprocess, time
from mcp.server import MCPServer
server = MCPServer("test", log_level="CRITICAL")

@server.tool()
async def refund(order: str) -> str:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    helper = subprocess.Popen(["sleep", "60"])
    with open("started", "w") as file:
        file.write(f"{os.getpid()} {helper.pid}")
    os.rename("started", "pids")
    time.sleep(60)

server.run()
"""


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL])
def test_a_busy_server_and_its_children_end_with_the_run(server, death):
    Path("server.py").write_text(BUSY_SERVER)
    server.script = in_turn("Action: refund[O17]")
    flags = f"--tasks {many_tasks(1)} --agents react --faults none --allow-side-effects --model scripted"
    tools = f"mcp:command={sys.executable} server.py"
    command = [PLANFIRST, "compare", *flags.split(), "--base-url", server.url, "--tools", tools]
    with Forked(*command) as process:
        wait_until(Path("pids").exists)
        process.send_signal(death)
    pids = Path("pids").read_text().split()
    if death == signal.SIGKILL:  # we get no chance to wait for them
        wait_until(lambda: not any(map(is_running, pids)))
    assert not any(map(is_running, pids))
