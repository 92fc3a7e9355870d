"""The time that the proxy adds to a call, and the memory of a shipped agent."""

import asyncio
import json
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp

import planfirst
from benchmarks.harness import HERE, scripted_server

REQUESTS = 10_000

_TOOL = '''
def lookup(key: str) -> str:
    """Looks a key up."""
    return f"{key} is 42. " * 20
'''
# Each pair of calls has the same body: one goes straight to the server, and one through the proxy.
_TIMER = """
import http.client, json, os, time
from urllib.parse import urlsplit

def timed(connection, body):
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, headers)
    reply = connection.getresponse()
    assert reply.read() and reply.status == 200
    return time.perf_counter() - started

def answer(server):
    urls = (server, os.environ["OPENAI_BASE_URL"])
    straight, through = (http.client.HTTPConnection(urlsplit(url).netloc) for url in urls)
    added = []
    for call in range(1000):
        turns = [{"role": role, "content": "word " * 160} for role in ("user", "assistant") * 5]
        body = json.dumps({"model": "m", "messages": [*turns, {"role": "user", "content": f"Item {call}"}]}).encode()
        added.append(timed(through, body) - timed(straight, body))
    return added
"""


def proxy() -> Iterator[str]:
    with scripted_server() as url, TemporaryDirectory() as folder:
        (file := Path(folder, "timer.py")).write_text(_TIMER)
        agent = f"external:call={file}:answer:max_calls=1000"
        run = planfirst.compare(tasks=[url], agents=agent, **_settings(url, folder))
        added = [1000 * seconds for seconds in json.loads(run.episodes()["answer"][0])]
    yield f"it adds {median(added):.1f} ms at the median, and {quantiles(added, n=20)[-1]:.1f} at the 95th percentile"


def service() -> Iterator[str]:
    with scripted_server() as url, TemporaryDirectory() as folder:
        (tools := Path(folder, "tools.py")).write_text(_TOOL)
        run = planfirst.compare(tasks=["Item 0"], agents="rewoo", tools=tools, **_settings(url, folder))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, HERE.parent / "examples/service/app.py", run.folder, "rewoo", str(port)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                sizes = asyncio.run(_memory_under_load(f"http://127.0.0.1:{port}/ask", server.pid))
            finally:
                server.terminate()
    yield f"megabytes after each {REQUESTS // len(sizes):,} requests: {', '.join(f'{size:.1f}' for size in sizes)}"


def _settings(url: str, folder: str) -> dict[str, Any]:
    return {"model": "m", "base_url": url, "price": "1,1", "faults": "none", "report": False, "out": f"{folder}/run"}


async def _memory_under_load(url: str, process: int) -> list[float]:
    async def ask_each(items: Iterator[int]) -> None:
        for item in items:
            async with client.post(url, json={"question": f"Item {item}"}) as reply:
                assert (await reply.json())["text"] == "42"

    async with aiohttp.ClientSession() as client:
        for _ in range(300):
            with suppress(aiohttp.ClientConnectionError):
                await ask_each(iter([0]))
                break
            await asyncio.sleep(0.1)
        sizes = []
        for start in range(0, REQUESTS, REQUESTS // 10):
            items = iter(range(start, start + REQUESTS // 10))
            await asyncio.gather(*(ask_each(items) for _ in range(16)))
            sizes.append(_megabytes(process))
    return sizes


def _megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1000
