"""The time that the proxy adds to a call, and a shipped agent under load."""

import asyncio
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

import planfirst
from benchmarks.harness import scripted_server

REQUESTS = 10_000
AT_ONCE = 200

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
    with scripted_server() as url, _agent("rewoo", "fast", url) as agent:
        sizes = asyncio.run(_memory_under_load(agent))
    yield f"megabytes after each {REQUESTS // len(sizes):,} requests: {', '.join(f'{size:.1f}' for size in sizes)}"


def crowd() -> Iterator[str]:
    for name in ("code-plan", "codeact"):
        with scripted_server() as url, _agent(name, "slow", url) as agent:
            seconds, processes = asyncio.run(_ask_at_once(agent))
        yield f"{name}: {AT_ONCE} requests at once take {seconds:.1f} s, and at most {processes} processes"


def first_text() -> Iterator[str]:
    for name in ("rewoo", "react", "tool-calling"):
        with scripted_server() as url, _agent(name, "clock", url) as agent:
            lags = [asyncio.run(_lag_of_first_text(agent, item)) for item in range(101)][1:]
        yield f"{name}: {median(lags):.1f} ms at the median, and {max(lags):.1f} at most"


def lookup(key: str) -> str:
    """Looks a key up."""
    return f"{key} is 42. " * 20


def _agent(name: str, model: str, url: str) -> planfirst.Agent:
    return planfirst.Agent(name, model=model, base_url=url, tools=[lookup], answers="full", shots=0)


def _settings(url: str, folder: str) -> dict[str, Any]:
    return {"model": "m", "base_url": url, "price": "1,1", "faults": "none", "report": False, "out": f"{folder}/run"}


async def _memory_under_load(agent: planfirst.Agent) -> list[float]:
    async def ask_each(items: Iterator[int]) -> None:
        for item in items:
            assert (await agent.run(f"Item {item}")).text == "42"

    sizes = []
    for start in range(0, REQUESTS, REQUESTS // 10):
        items = iter(range(start, start + REQUESTS // 10))
        await asyncio.gather(*(ask_each(items) for _ in range(16)))
        sizes.append(_megabytes())
    return sizes


def _megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 1000


async def _ask_at_once(agent: planfirst.Agent) -> tuple[float, int]:
    others, most, started = _count_children(), 0, time.perf_counter()
    asking = asyncio.gather(*(agent.run(f"Item {item}") for item in range(AT_ONCE)))
    while not asking.done():
        most = max(most, _count_children() - others)
        await asyncio.sleep(0.01)
    assert {(result.text, len(result.trace.tool_calls)) for result in asking.result()} == {("42", 3)}
    return time.perf_counter() - started, most


def _count_children() -> int:
    count = 0
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            text = status.read_text()
            count += f"\nPPid:\t{os.getpid()}\n" in text and "zombie" not in text
    return count


async def _lag_of_first_text(agent: planfirst.Agent, item: int) -> float:
    """In milliseconds. The server's first word is the time at which it sent that."""
    pieces = (event.text async for event in agent.stream(f"Item {item}") if event.type in ("text", "unconfirmed"))
    arrivals = [(time.time(), text) async for text in pieces]
    arrived, text = arrivals[0]
    return 1000 * (arrived - float(text))
