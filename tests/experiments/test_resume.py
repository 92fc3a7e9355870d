import asyncio
import os
import random
import shutil
import signal
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import planfirst
from planfirst.experiments.analysis.results import LATENCIES
from planfirst.experiments.storage import database
from planfirst.experiments.storage.database import reading, writing
from tests.conftest import PLANFIRST, wait_until, write_tasks
from tests.processes import Forked, run_forked
from tests.scripted import RESET, Raw, atlas_reader, error, in_turn, last

GRID = {"tasks": "atlas", "agents": "react,rewoo", "faults": "none,no-evidence"}


def rows(run):
    return run.episodes().drop(columns=LATENCIES)


def command(server, *more):
    flags = [f"--{name}={value}" for name, value in GRID.items()]
    return [
        PLANFIRST,
        "compare",
        *flags,
        "--model=scripted",
        "--no-report",
        f"--base-url={server.url}",
        *map(str, more),
    ]


def test_a_run_killed_at_20_random_moments_ends_the_same_and_resends_only_calls_in_flight(compare, server):
    reader = atlas_reader(size=50)
    unbroken = rows(compare(reader, limit=50, **GRID))
    needed = Counter(map(str, server.requests))
    server.reset()
    moments = random.Random(0)
    for _ in range(20):
        due = threading.Event()
        target = len(server.requests) + moments.randint(1, len(needed) // 25)

        def script(body, due=due, target=target):
            if len(server.requests) >= target:
                due.set()
            return reader(body)

        server.script = script
        with Forked(*command(server, "--limit=50", "--concurrency=4", "--out=killed")) as process:
            assert due.wait(60)
            threading.Event().wait(moments.random() / 200)
            process.send_signal(signal.SIGKILL)
        assert process.code == -signal.SIGKILL
    resumed = compare(reader, limit=50, out="killed", **GRID)
    assert len(unbroken) == 200
    pd.testing.assert_frame_equal(rows(resumed), unbroken)
    sent_again = (Counter(map(str, server.requests)) - needed).total()
    assert sent_again <= resumed._results.spending.unanswered <= 20 * 4


def test_transient_failures_never_become_wrong_answers(compare):
    reader, luck = atlas_reader(), random.Random(0)
    clean = rows(compare(reader, limit=30, **GRID))

    async def flaky(body):
        if luck.random() >= 0.2:
            return reader(body)
        failure = luck.choice([error(429, "slow"), error(500, "oops"), RESET, "stall", Raw('{"choi')])
        return await asyncio.sleep(9) if failure == "stall" else failure

    given = {"limit": 30, "request_timeout": 0.5, "concurrency": 32, "out": "flaky", **GRID}
    met = rows(compare(flaky, retries=1, **given))
    failed = met["status"] == "model_error"
    assert 0 < failed.sum() < 40
    assert met.loc[failed, "score"].isna().all()
    pd.testing.assert_frame_equal(met[~failed].drop(columns="paired"), clean[~failed].drop(columns="paired"))
    pd.testing.assert_frame_equal(rows(compare(flaky, **given)), clean)


def test_a_model_error_leaves_its_task_out_for_every_agent_and_exits_1(cli, server):
    server.script = lambda body: error(500, "oops") if "b?" in last(body) and "stop" in body else "Finish[x]"
    tasks = write_tasks(("a?", "x"), ("b?", "x"))
    flags = ["--model=m", f"--base-url={server.url}", "--agents=direct,react", "--faults=none", "--retries=0"]
    done = cli("compare", "--tasks", tasks, *flags, "--no-report", "--out=my run")
    assert (done.code, "1 episode ended as model_error" in done.words) == (1, True)
    assert "planfirst compare --out 'my run'" in done.err
    assert list(planfirst.load("my run").summary()["tasks"]) == [1, 1]
    server.script = in_turn("Finish[x]")
    assert cli("compare", "--no-report", "--out", "my run").code == 0
    assert list(planfirst.load("my run").summary()["tasks"]) == [2, 2]


def test_a_run_extends_along_every_axis_and_pays_for_nothing_twice(compare, server):
    small = {"tasks": "atlas", "limit": 2, "agents": "react", "out": "run"}
    whole = {**GRID, "limit": 4, "repeats": 2, "model": ["scripted", "other"]}
    compare(atlas_reader(), **small)
    extended = rows(compare(**whole, out="run"))
    sent = len(server.requests)
    server.reset()
    pd.testing.assert_frame_equal(extended, rows(compare(**whole)))
    assert (len(extended), sent) == (64, len(server.requests))


def test_a_larger_limit_keeps_the_tasks_drawn_even_when_the_file_has_grown(compare):
    def drawn(size, limit):
        tasks = write_tasks(*((f"{n}?", "x") for n in range(size)))
        return list(compare(tasks=tasks, limit=limit, agents="direct", out="run").episodes()["task_id"])

    first = drawn(20, 5)
    assert first != [f"q{n}" for n in range(1, 6)]
    assert drawn(200, 8)[:5] == first


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"temperature": 0.5}, "--temperature was 0.0 and is now 0.5"),
        ({"seed": 1}, "--seed"),
        ({"max_steps": 2}, "--max-steps was not set"),
        ({"tools": "calculator"}, "--tools"),
        ({"tasks": "atlas"}, "--tasks"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "--base-url"),
    ],
)
def test_a_setting_that_would_spoil_the_comparison_is_refused_by_name(compare, change, named):
    before = rows(compare(out="run"))
    with pytest.raises(planfirst.InputError, match=named):
        compare(out="run", **change)
    pd.testing.assert_frame_equal(rows(planfirst.load("run")), before)


def test_changed_tasks_and_tool_code_are_refused_but_a_comment_is_not(compare):
    def run(question, code):
        Path("mine.py").write_text(code)
        return compare(tasks=write_tasks((question, "x")), tools="mine.py", agents="direct", out="run")

    run("a?", "def f(): return 1")
    assert run("a?", "# Why.\ndef f():\n    return 1").stopped is None
    with pytest.raises(planfirst.InputError, match="code or options of --tools"):
        run("a?", "def f(): return 2")
    with pytest.raises(planfirst.InputError, match="task q1 is different"):
        run("b?", "def f(): return 1")


def test_a_change_to_what_an_agent_uses_is_refused_but_a_second_agent_in_its_file_is_not(compare):
    code = "def word(): return 'a'\nasync def one(episode): return word()\n"
    Path("my.py").write_text(code)
    compare(agents="my.py:one", out="run")
    Path("my.py").write_text(f"{code}async def two(episode): return 'b'")
    assert len(compare(agents="my.py:one,my.py:two", out="run").episodes()) == 2
    Path("my.py").write_text(code.replace("'a'", "'c'"))
    with pytest.raises(planfirst.InputError, match=r"the code of my\.py:one"):
        compare(agents="my.py:one", out="run")


def test_the_folder_alone_finishes_the_whole_grid(compare):
    compare(atlas_reader(), tasks="atlas", limit=3, agents="direct", out="run")
    compare(tasks="atlas", limit=2, agents="rewoo", faults="empty", out="run")
    assert len(planfirst.compare(out="run").episodes()) == 3 * 2 * 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_ctrl_c_leaves_calls_and_a_hung_tool_behind_and_prints_how_to_continue(server, number):
    Path("slow.py").write_text("import time\ndef hang() -> int: time.sleep(600)")
    waiting = threading.Event()

    async def script(body):
        if "stop" in body and not waiting.is_set():
            return "Action: hang[]"
        await asyncio.sleep(0.2)
        waiting.set()
        return await asyncio.sleep(600)

    server.script = script
    flags = command(server, "--tools=slow.py", "--allow-side-effects", "--tool-timeout=600", "--out=run")
    with Forked(*flags, seconds_to_end=30) as process:
        assert waiting.wait(60)
        wait_until(lambda: replies_so_far("run") == len(server.ledger))  # one that is still on its way may be lost
        process.send_signal(number)
    assert process.code == 130
    assert process.err.endswith("To continue: planfirst compare --out run\n")
    assert "Traceback" not in process.err
    assert replies_in_a_copy("run/run.sqlite") == len(server.ledger) > 0


def replies_so_far(folder):
    with reading(Path(folder)) as store:
        return store.spending().calls


def replies_in_a_copy(path):
    """Of that one file, without any that SQLite keeps beside it."""
    with closing(sqlite3.connect(shutil.copy(path, "copy.sqlite"))) as copy:
        return copy.execute("SELECT count(*) FROM replies").fetchone()[0]


def test_sigterm_still_ends_a_users_program_once_the_run_is_closed(server):
    program = (
        "import asyncio, os, planfirst\n"
        "async def agent(episode):\n"
        "    await episode.ask('x')\n"
        "    os.kill(os.getpid(), 15)\n"
        "    await asyncio.sleep(600)\n"
        f"planfirst.compare(tasks=['q'], agents=[agent], model='m', base_url='{server.url}', faults='none', out='run')"
    )
    Path("program.py").write_text(program)
    assert (run_forked("program.py").code, replies_in_a_copy("run/run.sqlite")) == (-signal.SIGTERM, 1)


def test_a_resume_waits_for_a_reader_and_then_says_that_the_run_is_in_use(compare, monkeypatch):
    compare(agents="direct", out="run")
    with closing(sqlite3.connect("run/run.sqlite", check_same_thread=False)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM episodes")
        with monkeypatch.context() as patch, pytest.raises(planfirst.InputError, match="in use by another program"):
            patch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
            compare(agents="cot", out="run")
        threading.Timer(0.5, reader.rollback).start()
        assert len(compare(agents="cot", out="run").episodes()) == 2


def test_runs_that_start_together_get_a_folder_each(compare):
    tasks, together = write_tasks(("a?", "ok")), threading.Barrier(3, timeout=30)

    async def agent(episode):
        return together.wait()

    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: compare(tasks=tasks, agents=[agent], out=None, report=True), range(3)))
    assert sorted(run.folder for run in runs) == sorted(Path.cwd().glob("runs/*"))
    assert sorted(run.episodes()["answer"][0] for run in runs) == ["0", "1", "2"]


def test_a_tool_may_change_the_working_folder(cli, server, tmp_path):
    Path("elsewhere").mkdir()
    Path("mine.py").write_text(f"import os\ndef leave(): os.chdir({str(tmp_path / 'elsewhere')!r})")
    server.script = in_turn("Action: leave[]", "Action: Finish[x]")
    flags = ["--model=m", f"--base-url={server.url}", "--agents=react", "--faults=none", "--limit=1"]
    done = cli("compare", *flags, "--tools=mine.py", "--read-only=leave", "--out=run")
    assert (done.code, "Report: run/report.html" in done.out, Path.cwd().name) == (0, True, "elsewhere")
    assert (tmp_path / "run/report.html").exists()
    assert list(Path().iterdir()) == []


def test_a_second_writer_is_refused_but_a_reader_is_not(compare, server):
    compare(out="run")
    with writing(Path("run")):
        second = run_forked(PLANFIRST, "compare", "--out=run", "--repeats=2")
        assert len(planfirst.load("run").episodes()) == 3
    assert (second.code, "Another process" in second.err) == (2, True)


def test_a_full_disk_stops_the_run_and_harms_nothing(compare, server):
    clean = rows(compare(atlas_reader(), limit=20, **GRID))
    full = run_forked(*command(server, "--limit=20", "--out=run"), largest_file=900_000)
    assert (full.code, "Free some disk space" in full.err) == (1, True)
    pd.testing.assert_frame_equal(rows(compare(limit=20, out="run", **GRID)), clean)


def execute(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged"),
        (lambda path: os.truncate(path, 20_000), "damaged"),
        (lambda path: execute(path, "PRAGMA user_version = 99"), "format 99.*Upgrade"),
        (lambda path: execute(path, "PRAGMA application_id = 1"), "not a planfirst run"),
        (lambda path: execute(path, "UPDATE manifest SET manifest = '{}'"), "damaged"),
        (lambda path: execute(path, "PRAGMA user_version = 1"), "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained_and_left_alone(compare, spoil, message):
    path = compare(out="run").folder / "run.sqlite"
    spoil(path)
    before = path.read_bytes()
    for attempt in (lambda: compare(out="run"), lambda: planfirst.load("run").episodes()):
        with pytest.raises(planfirst.InputError, match=message):
            attempt()
    assert path.read_bytes() == before
