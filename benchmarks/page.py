"""The report of a run of a real size: how large it is, and how soon it can be used. It needs Chromium."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from benchmarks.harness import PLANFIRST, measured, scripted_server

_TOOL_FILE = '''
from random import Random

import planfirst

@planfirst.tool(read_only=True)
def lookup(key: str) -> str:
    """Looks an item up."""
    random = Random(key)
    words = ("".join(random.choices("aeioubcdfghklmnprst", k=random.randint(2, 9))) for _ in range(200))
    return f"The value of item {key} is 42. {' '.join(words)}."
'''
_GRID = (
    "--agents=direct,react,rewoo,llmcompiler,tool-calling",
    *("--model=fickle-large-instruct-2026-11-20", "--price=fickle-large-instruct-2026-11-20=2,8"),
    *("--model=fickle-small", "--price=fickle-small=0.1,0.4"),
    *("--faults=none,error@0.3,wrong@0.3", "--repeats=3", "--concurrency=32"),
)


def make_run(folder: str) -> Path:
    """5,400 episodes. Each task has three documents of its own, of 1.3 kB of random words, which pack badly."""
    Path(folder, "tasks.csv").write_text("question,answer\n" + "".join(f"Item {n}?,42\n" for n in range(60)))
    Path(folder, "mine.py").write_text(_TOOL_FILE)
    with scripted_server() as url:
        given = ("--tasks=tasks.csv", "--tools=mine.py", f"--base-url={url}", "--out=run")
        measured(PLANFIRST, "compare", *_GRID, *given, folder=folder)
    return Path(folder, "run/report.html")


def opening(report: Path) -> Iterator[str]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        lists, traces = [], []
        for _ in range(5):
            page, started = browser.new_page(), time.perf_counter()
            page.goto(report.as_uri())
            page.wait_for_selector("#list tbody tr")
            lists.append(time.perf_counter() - started)
            page.locator("#list tbody a").first.click()
            page.wait_for_selector("#task article .event")
            traces.append(time.perf_counter() - started - lists[-1])
        held = page.locator("script[id^=traces-]").count()
    yield f"{report.stat().st_size / 1e6:.1f} MB, with the traces of {held} of 60 tasks"
    yield f"usable after {median(lists):.2f} s; a task opens in {median(traces):.2f} s more"


def figures() -> Iterator[str]:
    with TemporaryDirectory() as folder:
        yield from opening(make_run(folder))
