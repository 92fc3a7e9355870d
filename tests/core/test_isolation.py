"""One episode cannot hurt another, and a run that starts broken does not pay to its end."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

import planfirst
from planfirst import tool_wrappers
from planfirst.executors import streaming
from planfirst.util import side_loop
from tests.conftest import PLANFIRST, traces, write_tasks
from tests.processes import run_forked
from tests.scripted import Stream, by_role, completion, delta, error, in_turn, last

MANY = [(f"Question {number}?", "1") for number in range(60)]


def calling(*names):
    async def agent(episode):
        return " ".join([(await episode.call(name, "")).text for name in names])

    return agent


@pytest.mark.parametrize("is_async", [False, True])
def test_a_write_that_outlives_its_time_out_ends_before_the_next_reset(compare, is_async):
    cart, seen_at_reset = [], []

    def reset():
        seen_at_reset.append(list(cart))
        cart.clear()

    def slowly():
        time.sleep(0.3)
        cart.append("late")

    async def in_a_thread():
        await asyncio.to_thread(slowly)

    function = in_a_thread if is_async else slowly
    tools = [planfirst.tool(reset=reset)(function)]
    compare(agents=[calling(function.__name__)], tools=tools, tool_timeout=0.05, repeats=2)
    assert (seen_at_reset, cart) == ([[], ["late"]], ["late"])


def test_a_write_that_never_ends_stops_the_run(compare, monkeypatch):
    monkeypatch.setattr(tool_wrappers, "LONGEST_OVERRUN", 0.1)
    released = threading.Event()

    @planfirst.tool(reset=lambda: None)
    def stuck():
        released.wait()

    run = compare(agents=[calling("stuck")], tools=[stuck], tool_timeout=0.05, repeats=2)
    released.set()
    assert "stuck is still running" in run.stopped


@pytest.mark.parametrize("raised", [asyncio.CancelledError, KeyboardInterrupt, StopIteration, GeneratorExit])
def test_whatever_a_tool_raises_is_an_observation(play, raised):
    def plain():
        raise raised

    async def awaited():
        raise raised

    trace = play(calling("plain", "awaited"), None, tools=[plain, awaited])
    assert (trace.status, [call.failure for call in trace.tool_calls]) == ("answered", ["real", "real"])


def test_an_async_tool_that_blocks_times_out_no_other(compare):
    async def blocks():
        time.sleep(2)  # noqa: ASYNC251

    async def quick():
        await asyncio.sleep(0.1)
        return "1"

    run = compare(agents=[calling("quick"), calling_blocks], tools=[blocks, quick], tool_timeout=1.5)
    assert [call.ok for trace in traces(run) for call in trace.tool_calls if call.tool == "quick"] == [True]


async def calling_blocks(episode):
    return (await episode.call("blocks", "")).text


def test_an_async_tool_that_blocks_for_good_stops_the_run_and_is_named(compare, monkeypatch):
    monkeypatch.setattr(side_loop, "LONGEST_BLOCK", 0.2)
    released = threading.Event()

    async def get_stuck():
        released.wait()

    run = compare(tasks=MANY, agents=[calling("get_stuck")], tools=[get_stuck], read_only=None)
    released.set()
    assert "get_stuck is async, and has kept every other async function waiting" in run.stopped


def test_an_agent_that_blocks_the_runs_loop_times_out_no_other_episodes_tool(compare):
    async def hog(episode):
        await asyncio.sleep(0.05)
        time.sleep(2)  # noqa: ASYNC251

    async def slow():
        await asyncio.sleep(0.2)

    run = compare(agents=[calling("slow"), hog], tools=[slow], tool_timeout=1.5)
    assert [call.ok for trace in traces(run) for call in trace.tool_calls] == [True]


def test_a_tool_that_stalls_everything_by_its_own_work_is_not_excused(play):
    def spin():
        started = time.thread_time()
        while time.thread_time() - started < 0.7:
            sum(range(10**7))

    (call,) = play(calling("spin"), None, tools=[spin], tool_timeout=0.6).tool_calls
    assert "no result within" in call.text


@pytest.mark.parametrize("is_async", [False, True])
def test_a_block_in_the_middle_of_a_call_does_not_shorten_its_latency(compare, is_async):
    def plain():
        time.sleep(1.2)

    async def awaited():
        await asyncio.sleep(1.2)

    async def blocks():
        await asyncio.sleep(0.1)
        time.sleep(0.6)  # noqa: ASYNC251

    async def hog(episode):
        await (episode.call("blocks", "") if is_async else blocks())

    name = "awaited" if is_async else "plain"
    run = compare(agents=[calling(name), hog], tools=[plain, awaited, blocks])
    assert [call.seconds >= 1.15 for trace in traces(run) for call in trace.tool_calls if call.tool == name] == [True]


def test_an_extension_that_fails_is_not_taken_for_a_broken_model(compare):
    compare(in_turn("1"), tasks=MANY[:12], agents="direct", out="run")
    overflow = in_turn(error(400, "Too long", code="context_length_exceeded"))
    assert compare(overflow, tasks=MANY[:12], agents="cot", out="run").stopped is None


def test_a_plan_that_loops_costs_only_its_own_task(compare, monkeypatch):
    monkeypatch.setattr(streaming, "steps_and_ends", parse := Mock(wraps=streaming.steps_and_ends))

    def look(text: str):
        time.sleep(0.05)
        return "1"

    def plan(body):
        lines = ["#E1 = look[a\n"] * 400 if "Question 0?" in last(body) else ["#E1 = look[a]\n"]
        return Stream([*map(delta, lines), delta("", "stop")]) if body.get("stream") else "".join(lines)

    script = by_role(planner=plan, joiner="Finish[1]", solver="1")
    run = compare(script, tasks=MANY[:6], agents="llmcompiler", tools=[look], tool_timeout=3)
    others = run.episodes().query("task_id != '1'")
    assert (others["score"].tolist(), others["tool_failures"].sum()) == ([1] * 5, 0)
    assert 5 < parse.call_count < 100, "each parse reads all the unfinished steps again"


def test_what_a_tool_or_its_subprocess_prints_is_not_among_the_results(server):
    Path("loud.py").write_text(
        "import os\nprint('loading')\ndef loud():\n    print('\\x1b[2Jcleared')\n    os.system('echo spawned')"
    )
    server.script = by_role(planner="#E1 = loud[]", solver="1")
    flags = f"--tools loud.py --read-only loud --model scripted --base-url {server.url} --agents rewoo --faults none"
    command = [PLANFIRST, "compare", "--tasks", write_tasks(("Q?", "1")), *flags.split(), "--no-report"]
    done = run_forked(*command)
    for word in ("loading", "cleared", "spawned"):
        assert (word in done.out, word in done.err) == (False, True)
    assert (done.code, "rewoo" in done.out, "\x1b" in done.err) == (0, True, False)


def test_a_connection_that_only_its_own_thread_may_use_stops_the_run_early_with_the_fix(compare, server):
    with closing(sqlite3.connect(":memory:")) as connection:

        def count():
            return connection.execute("SELECT 1").fetchone()

        given = {"tasks": MANY, "agents": "rewoo", "tools": [count], "concurrency": 1, "out": "run"}
        run = compare(by_role(planner="#E1 = count[]", solver="unknown"), **given)
        assert "check_same_thread=False" in run.stopped
        assert (len(server.requests) < 25, len(run.episodes()) < 3) == (True, True)
        assert len(compare(**given, keep_going=True).episodes()) == 60


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion("Let me", "length"), "Raise --max-tokens"),
        (completion(None, "content_filter"), "content filter"),
        (completion(""), "every reply was empty"),
        (error(400, "Too long", code="context_length_exceeded"), "context length"),
        (error(503, "down"), "HTTP 503"),
    ],
)
def test_first_episodes_that_all_fail_alike_stop_the_run(compare, reply, cause):
    run = compare(in_turn(reply), tasks=MANY, agents="direct", concurrency=1, retries=0)
    assert ("all failed alike" in run.stopped, cause in run.stopped) == (True, True)


def test_wrong_answers_injected_faults_and_errors_that_vary_stop_nothing(compare):
    def order(id: str):
        raise KeyError(id)

    script = by_role(planner=lambda body: f"#E1 = order[{last(body)}]", solver="2")
    run = compare(script, tasks=MANY[:12], agents="rewoo", tools=[order], faults="none,error")
    assert (run.stopped, len(run.episodes())) == (None, 24)
