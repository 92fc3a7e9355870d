"""One function for each row of the table of speeds in README.md."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from random import Random
from shutil import which
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import networkx as nx

import planfirst
from benchmarks.harness import HERE, PLANFIRST, Took, measured, scripted_server
from benchmarks.subjects import lookup
from planfirst.executors.dag import execute
from planfirst.experiments.analysis.results import LATENCIES
from planfirst.experiments.runner import grid
from planfirst.planners.parsing import parse_steps
from planfirst.planners.plan import Plan, Step
from planfirst.util.machine import cores

CALLS = 4  # an episode
PEERS = {"langgraph": ["langgraph", "langchain-openai"], "inspect": ["inspect-ai", "openai"]}

_TOOL_FILE = f"""import planfirst
@planfirst.tool(read_only=True)
def lookup(key: str) -> str: return key + {asyncio.run(lookup(""))!r}
def get_sum(key: str) -> int: return sum(n * n for n in range(3_000_000))
"""
_RECORDS_FILE = """import os, random, planfirst
WORDS = ["".join(random.Random(n).choices("aeioubcdfghklmnprst", k=3 + n % 6)) for n in range(3000)]
@planfirst.tool(read_only=True)
def lookup(key: str) -> list[dict]:
    draw, count = random.Random(key), int(os.environ["SIZE"]) // 105 if key.endswith("-0") else 0
    notes = (" ".join(draw.choices(WORDS, k=9)) for _ in range(count + 1))
    return [{"id": f"{key}-{n}", "price": draw.randrange(9999) / 100, "note": note} for n, note in enumerate(notes)]
"""


def _slope(python: object, subject: str, url: str, sizes: tuple[int, int]) -> float:
    """Milliseconds of CPU a call. Starting up cancels out."""
    few, many = (measured(python, HERE / "subjects.py", subject, url, "fast", size, 32).cpu for size in sizes)
    return 1000 * (many - few) / (CALLS * (sizes[1] - sizes[0]))


def cpu_a_call() -> Iterator[str]:
    """The two take turns on one core, many times a second, so that a change in the machine's speed meets both."""
    # The first size only warms up. The bare loop has more to do, so that the two end together.
    sizes = {"bare": (600, 400, 2900), "ours": (20, 200, 2200)}
    with scripted_server() as url, ThreadPoolExecutor() as pool:
        rounds = [list(pool.map(partial(_slope_on_one_core, url), sizes, sizes.values())) for _ in range(5)]
    bare, ours = map(median, zip(*rounds, strict=True))
    ratios = [ours / bare for bare, ours in rounds]
    shown = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    yield f"bare SDK {bare:.2f} ms, planfirst {ours:.2f} ms: {median(ratios):.2f} times (rounds: {shown})"


def _slope_on_one_core(url: str, subject: str, sizes: tuple[int, int, int]) -> float:
    pinned = ("taskset", "-c", max(os.sched_getaffinity(0)), sys.executable)
    took = measured(*pinned, HERE / "subjects.py", subject, url, "fast", ",".join(map(str, sizes)), 32)
    _, few, many = map(float, took.output.split())
    return 1000 * (many - few) / (CALLS * (sizes[2] - sizes[1]))


def peers() -> Iterator[str]:
    uv = which("uv") or HERE.parent / ".uv/bin/uv"
    with scripted_server() as url, TemporaryDirectory() as folder:
        bare = _slope(sys.executable, "bare", url, (200, 2200))
        for name, packages in PEERS.items():
            subprocess.run([uv, "venv", "-q", name], cwd=folder, check=True)
            python = Path(folder, name, "bin/python")
            subprocess.run([uv, "pip", "install", "-q", "-p", python, *packages], cwd=folder, check=True)
            measured(python, HERE / "subjects.py", name, url, "fast", 1, 1)  # compiles its modules
            cpu = _slope(python, name, url, (50, 350))
            yield f"{name} {cpu:.1f} ms, bare SDK {bare:.2f} ms: {cpu / bare:.1f} times"


def _compare(url: str, tasks: int, **settings: Any) -> planfirst.Run:
    questions = [(f"Item {number}?", "42") for number in range(tasks)]
    return planfirst.compare(tasks=questions, model="fast", base_url=url, report=False, **settings)


def sweep() -> Iterator[str]:
    with scripted_server() as url, TemporaryDirectory() as out:
        run = _compare(url, 200, tools=[lookup], agents="react,rewoo", sweep="empty", out=out)
        sent, charged = run._results.spending.calls, run.episodes()["model_calls"].sum()
        yield f"{sent:,} calls sent of {charged:,} charged: {sent / charged:.0%}"


def fan_out() -> Iterator[str]:
    walls: dict[int, list[float]] = {1: [], 32: []}

    @planfirst.tool(read_only=True)
    def get_late(number: int) -> int:
        time.sleep(0.1)
        return number

    async def agent(episode: planfirst.Episode) -> str:
        width, first = map(int, episode.question.split())
        steps = parse_steps(f"#E1 = [get_late(n) for n in range({first}, {first + width})]", episode.tools)
        started = time.perf_counter()
        await execute(episode, Plan.of(steps, episode.find_tool))
        walls[width].append(time.perf_counter() - started)
        return "42"

    async def replay(episode: planfirst.Episode) -> str:
        return await agent(episode)

    tasks = [(f"{width} {100 * n + width}", "42") for n in range(5) for width in walls]
    with scripted_server() as url, TemporaryDirectory() as out:
        given: dict[str, Any] = {"model": "m", "base_url": url, "faults": "none", "report": False, "out": out}
        for count in range(1, len(tasks) + 1):  # one episode at a time
            planfirst.compare(tasks=tasks, tools=[get_late], agents=[agent], limit=count, **given)
        one, many = (median(times) for times in walls.values())
        rows = planfirst.compare(tasks=tasks, tools=[get_late], agents=[agent, replay], **given).episodes()
    yield f"32 calls of 100 ms take {many * 1000:.0f} ms: {many / one:.2f} times one call ({one * 1000:.0f} ms)"
    live, replayed = (list(rows.loc[rows["agent"] == name, "latency_s"]) for name in ("agent", "replay"))
    yield f"latency is at most {max(live):.3f} s, and {'the same' if live == replayed else 'DIFFERENT'} when replayed"


def plan() -> Iterator[str]:
    random, graph, wall = Random(0), nx.DiGraph(), {}
    for step in range(1, 201):
        graph.add_node(step, seconds=random.uniform(0.05, 0.2))
        graph.add_edges_from((source, step) for source in random.sample(range(1, step), min(step - 1, 2)))
    seconds, ends = nx.get_node_attributes(graph, "seconds"), {}
    for step in graph:
        ends[step] = seconds[step] + max((ends[source] for source in graph.pred[step]), default=0)

    async def get_late(text: str) -> None:
        await asyncio.sleep(float(text.split()[0]))

    async def agent(episode: planfirst.Episode) -> str:
        steps = [Step(f"E{n}", "get_late", f"{seconds[n]} {' '.join(f'#E{m}' for m in graph.pred[n])}") for n in graph]

        async def by_level() -> None:
            for level in nx.topological_generations(graph):
                await asyncio.gather(*(episode.call("get_late", str(seconds[step])) for step in level))

        ways = {
            "by dependency": lambda: execute(episode, Plan.of(steps, episode.find_tool)),
            "level by level": by_level,
            "in series": lambda: execute(episode, Plan.of(steps, episode.find_tool), serial=True),
        }
        for name, way in ways.items():
            started = time.perf_counter()
            await way()
            wall[name] = time.perf_counter() - started
        return "42"

    with scripted_server() as url, TemporaryDirectory() as out:
        _compare(url, 1, tools=[get_late], agents=[agent], faults="none", out=out)
    critical = max(ends.values())
    yield from (f"{name} {took:.2f} s: {took / critical:.3f} times the critical path" for name, took in wall.items())


def writes() -> Iterator[str]:
    """Forty tasks, of which a third write, with a model that takes 1 s."""
    cancelled: list[str] = []

    @planfirst.tool(reset=cancelled.clear, state=lambda: {"cancelled": cancelled})
    def cancel(key: str) -> str:
        cancelled.append(key)
        return f"{len(cancelled)} cancelled."

    tasks = [
        {"question": f"Item {n}?", "answer": "42", "expected state": {"cancelled": [] if n % 3 else [f"{n}-2"]}}
        for n in range(40)
    ]
    seconds, rows = {}, {}
    with scripted_server() as url:
        for way, at_once in (("one at a time", lambda _: 1), ("together", grid.episodes_at_once)):
            with TemporaryDirectory() as out, patch.object(grid, "episodes_at_once", at_once):
                started = time.perf_counter()
                given: dict[str, Any] = {"agents": "tool-calling", "faults": "none", "shots": 0, "report": False}
                run = planfirst.compare(
                    tasks=tasks, tools=[lookup, cancel], model="slow", base_url=url, out=out, **given
                )
                seconds[way], rows[way] = time.perf_counter() - started, run.episodes()
            score, latency = rows[way][["score", "latency_s"]].mean()
            yield f"{way}: {seconds[way]:.1f} s, score {score:.0%}, latency {latency:.2f} s"
    first, second = (each.drop(columns=LATENCIES) for each in rows.values())
    alike = "the same" if first.equals(second) else "DIFFERENT"
    yield f"{seconds['together'] / seconds['one at a time']:.2f} of the time, and the rows are {alike}"


def in_flight() -> Iterator[str]:
    with scripted_server() as url:
        for name in ("bare", "ours"):
            few, many = (
                measured(sys.executable, HERE / "subjects.py", name, url, "slow", n, 512) for n in (1024, 3072)
            )
            rate = CALLS * 2048 / (many.seconds - few.seconds)
            yield f"{name} {rate:.0f} calls a second: {rate / 512:.0%} of the ideal"


def _write_material(folder: str, tasks: int) -> list[str]:
    Path(folder, "tasks.csv").write_text("question,answer\n" + "".join(f"Item {n}?,42\n" for n in range(tasks)))
    Path(folder, "mine.py").write_text(_TOOL_FILE)
    return ["--tasks=tasks.csv", "--tools=mine.py", "--model=fast", "--no-report"]


def large_results() -> Iterator[str]:
    """Two agents on 50 tasks, each of which has one result of this size."""
    with scripted_server() as url, TemporaryDirectory() as folder:
        flags = [*_write_material(folder, 50), "--agents=react,rewoo", "--faults=none", f"--base-url={url}", "--report"]
        Path(folder, "mine.py").write_text(_RECORDS_FILE)
        took: dict[tuple[str, int], list[Took]] = defaultdict(list)
        for turn, size in product(range(3), (100, 110_000)):
            out = f"run-{size}-{turn}"
            took["compare", size].append(
                measured(PLANFIRST, "compare", *flags, f"--out={out}", folder=folder, SIZE=str(size))
            )
            took["export", size].append(measured(PLANFIRST, "export", out, f"--output={out}.csv", folder=folder))
        for command in ("compare", "export"):
            small, large = (median(each.cpu for each in took[command, size]) for size in (100, 110_000))
            yield f"{command}: {large:.1f} s with results of 110 kB, {small:.1f} s with small ones: {large / small:.2f}"
        yield f"5.5 MB of results make a file of {Path(folder, out, 'run.sqlite').stat().st_size / 1e6:.1f} MB"
        flags = [*_write_material(folder, 160), *flags[4:]]
        Path(folder, "mine.py").write_text(_RECORDS_FILE)
        most = measured(PLANFIRST, "compare", *flags, "--out=largest", folder=folder, SIZE="1000000").megabytes
        yield f"160 results of 1 MB take {most:.0f} MB of memory"


def scale() -> Iterator[str]:
    """A sweep of two agents, which is how runs grow this large."""
    with scripted_server() as url:
        for tasks in (455, 4546):
            with TemporaryDirectory() as folder:
                grid = [*_write_material(folder, tasks), "--agents=react,rewoo", "--sweep=empty", "--concurrency=32"]
                run = measured(PLANFIRST, "compare", *grid, f"--base-url={url}", "--out=run", folder=folder)
                report = measured(PLANFIRST, "report", "run", folder=folder)
                file, page = (Path(folder, "run", name).stat().st_size / 1e6 for name in ("run.sqlite", "report.html"))
                yield (
                    f"{22 * tasks:,} episodes: {run.seconds:.0f} s, {run.megabytes:.0f} MB, file {file:.0f} MB; "
                    f"report {report.seconds:.0f} s, {report.megabytes:.0f} MB, page {page:.1f} MB"
                )


def start() -> Iterator[str]:
    commands = {
        "import openai": [sys.executable, "-c", "import openai"],
        "import planfirst": [sys.executable, "-c", "import planfirst"],
        "planfirst --help": [PLANFIRST, "--help"],
    }
    took = {name: median(measured(*command).seconds for _ in range(7)) for name, command in commands.items()}
    yield from (f"{name} {value:.3f} s: {value / took['import openai']:.2f}" for name, value in took.items())


def corpus() -> Iterator[str]:
    random = Random(0)
    words = ["".join(random.choices("aeioubcdfghklmnprst", k=7)) for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    with TemporaryDirectory() as folder, scripted_server() as url:
        with Path(folder, "pages.jsonl").open("w") as pages:
            for number in range(200_000):
                sentences = (" ".join(random.choices(words, cum_weights=weights, k=18)).capitalize() for _ in range(5))
                print(json.dumps({"title": f"Page {number}", "text": ". ".join(sentences)}), file=pages)
        flags = [*_write_material(folder, 1), "--corpus=pages.jsonl", "--agents=rag", f"--base-url={url}"]
        first, second = (measured(PLANFIRST, "compare", *flags, folder=folder, PLANFIRST_CACHE=folder) for _ in "12")
        yield f"first run {first.seconds:.1f} s, second {second.seconds:.1f} s: {second.seconds / first.seconds:.2f}"

        async def watcher(episode: planfirst.Episode) -> str:
            search, stalls = asyncio.ensure_future(episode.call("Search", " ".join(words[:6]))), []
            while not search.done():
                before = time.perf_counter()
                await asyncio.sleep(0.001)
                stalls.append(time.perf_counter() - before)
            return f"a search of {1000 * search.result().seconds:.0f} ms held others up {1000 * max(stalls):.0f} ms"

        with patch.dict(os.environ, PLANFIRST_CACHE=folder):
            run = _compare(url, 1, corpus=f"{folder}/pages.jsonl", agents=[watcher], faults="none", out=f"{folder}/r")
        yield run.episodes()["answer"][0]


def ray() -> Iterator[str]:
    """A tool that holds Python's lock for a tenth of a second or so."""
    with TemporaryDirectory() as folder, scripted_server() as url:
        Path(folder, "agent.py").write_text("async def agent(episode): return await episode.call('get_sum', 'x')")
        flags = [*_write_material(folder, 240), "--agents=agent.py:agent", "--faults=none", f"--base-url={url}"]
        took = {
            name: [measured(PLANFIRST, "compare", *flags, *more, f"--limit={n}", folder=folder) for n in (20, 240)]
            for name, more in {"one process": [], "ray": ["--ray=local"]}.items()
        }
    slopes = {name: many.seconds - few.seconds for name, (few, many) in took.items()}
    yield from (
        f"{name}: {few.seconds:.1f} s for 20, {many.seconds:.1f} s for 240" for name, (few, many) in took.items()
    )
    yield f"speed-up, as the slope: {slopes['one process'] / slopes['ray']:.2f} on {cores()} cores"
