import asyncio
import contextlib
import contextvars
import sys
import threading
from pathlib import Path

import pytest

import planfirst
from planfirst.clock import Clock
from planfirst.errors import InputError
from planfirst.messages import Request, say
from planfirst.spec import split_spec
from tests.conftest import traces, write_tasks
from tests.scripted import atlas_reader, error, in_turn, last


@pytest.mark.parametrize(
    ("spec", "name", "options"),
    [
        ("ollama/qwen3:8b", "ollama/qwen3:8b", {}),
        (r"hotpotqa:path=C:\data", "hotpotqa", {"path": r"C:\data"}),
        ("mcp:url=http://host:80/a?b=c:x=1", "mcp", {"url": "http://host:80/a?b=c", "x": "1"}),
    ],
)
def test_a_spec_splits_only_before_a_key(spec, name, options):
    assert split_spec(spec) == (name, options)


def test_an_option_given_twice_is_refused():
    with pytest.raises(InputError, match="twice"):
        split_spec("react:a=1:a=2")


def test_parallel_chains_are_timed_by_what_each_waited_for_live_and_replayed(compare, server):
    async def script(body):
        await asyncio.sleep(0.15 if last(body) == "slow" else 0)
        return "ok"

    async def agent(episode):
        async def fan_then_one():
            await asyncio.gather(episode.ask("left"), episode.ask("right"))
            await episode.ask("joined")

        await asyncio.gather(episode.ask("slow"), fan_then_one())
        return await episode.ask("end")

    async def twin(episode):
        return await agent(episode)

    compare(script, agents=[agent], out="run")
    live, replayed = traces(compare(script, agents=[agent, twin], out="run"))
    assert len(server.requests) == 5
    assert live.latency == replayed.latency
    for trace in (live, replayed):
        calls = {call.messages[0].text: call for call in trace.model_calls}
        assert calls["joined"].start == max(calls["left"].end, calls["right"].end)
        assert calls["end"].start == max(calls["slow"].end, calls["joined"].end)
        assert calls["slow"].id in calls["end"].after
        assert calls["slow"].id not in calls["joined"].after


async def in_given_contexts(episode):
    context = contextvars.copy_context()
    tasks = [asyncio.create_task(episode.ask(str(n)), context=context) for n in range(3)]
    await asyncio.gather(*tasks)
    return await episode.ask("end")


async def with_explicit_clocks(episode):
    """It awaits each call in turn, as a server of requests might, and says itself that they were parallel."""
    clocks = [Clock() for _ in range(3)]
    for number, clock in enumerate(clocks):
        await episode.call("LLM", str(number), clock=clock)
    joined = Clock()
    joined.wait_for(*clocks)
    return await episode.send(Request((say("user", question="end"),)), "agent", clock=joined)


@pytest.mark.parametrize("agent", [in_given_contexts, with_explicit_clocks])
def test_calls_are_parallel_in_any_context_or_by_an_explicit_clock_live_and_replayed(compare, server, agent):
    async def twin(episode):
        return await agent(episode)

    compare(agents=[agent], out="run")
    both = traces(compare(agents=[agent, twin], out="run"))
    assert (len(both), len(server.requests)) == (2, 4)
    for trace in both:
        *parallel, end = trace.model_calls
        assert [call.start for call in parallel] == [0, 0, 0]
        assert end.start == max(call.end for call in parallel)


def test_a_judge_that_an_oracle_asks_is_not_on_the_agents_clock(play):
    trace = play("reflexion:actor=direct:evaluator=gold:trials=2", in_turn("INCORRECT"), scorer="judge")
    first, reflection, _ = trace.model_calls
    assert (reflection.after, reflection.start) == ((first.id,), first.end)


def test_a_note_of_an_unknown_kind_is_kept_as_custom(play):
    async def agent(episode):
        episode.note("my kind", "text")
        return "x"

    assert [(note.kind, note.text) for note in play(agent, None).events] == [("custom", "my kind: text")]


def test_time_in_our_queue_is_not_latency(play, server):
    async def agent(episode):
        return (await asyncio.gather(*(episode.ask(str(n)) for n in range(5))))[0]

    server.delay = 0.02
    trace = play(agent, None, concurrency=1)
    assert trace.latency == max(call.reply.seconds for call in trace.model_calls)
    assert server.most_in_flight == 1


def test_samples_and_repeats_stay_apart_and_replay_alike(compare, server):
    async def sample(episode):
        return "".join([(await episode.ask("Pick", temperature=1)).text for _ in range(3)])

    async def again(episode):
        return await sample(episode)

    compare(in_turn(*"AABCCD"), agents=[sample], out="run")
    run = compare(agents=[sample, again], repeats=2, out="run")
    assert list(run.episodes()["answer"]) == ["AAB", "CCD", "AAB", "CCD"]
    assert len(server.requests) == 6


def test_the_trace_does_not_depend_on_the_gold_answer(compare, server):
    script = in_turn("#E1 = LLM[When?]\nAction: Finish[1802]")
    for gold in ("1802", "GOLDEN"):
        compare(script, tasks=write_tasks(("When?", gold)), concurrency=1)
    half = len(server.requests) // 2
    assert sorted(map(str, server.requests[:half])) == sorted(map(str, server.requests[half:]))
    assert "GOLDEN" not in str(server.requests)


def test_an_agent_that_crashes_or_returns_nothing_scores_zero_and_the_run_goes_on(compare):
    async def crashes(episode):
        return 1 / 0

    async def forgets(episode):
        await episode.ask("x")

    async def cheats(episode):
        return await episode.ask_oracle("1802")

    async def exits(episode):
        sys.exit(1)

    rows = compare(agents=[crashes, forgets, cheats, exits]).episodes()
    assert list(rows["status"]) == ["agent_error"] * 4
    assert list(rows["score"]) == [0] * 4
    assert rows["detail"][0].startswith("ZeroDivisionError: division by zero (test_episode.py, line ")


def test_an_agent_cannot_turn_an_endpoint_failure_into_a_wrong_answer(compare):
    async def swallows(episode):
        with contextlib.suppress(Exception):
            await episode.ask("x")
        return "no idea"

    rows = compare(in_turn(error(500, "down")), agents=[swallows], retries=0).episodes()
    assert rows["status"][0] == "model_error"
    assert rows["score"].isna().all()


def test_an_episode_times_out_on_its_own_clock(play, server):
    server.delay = 0.05
    trace = play("react", in_turn("Action: Nothing[x]"), timeout=0.04)
    assert (trace.status, len(trace.model_calls)) == ("timeout", 1)


def test_read_only_results_are_pinned_but_errors_and_undeclared_tools_are_not(compare):
    calls = []

    @planfirst.tool(read_only=True)
    def pinned(text: str) -> int:
        calls.append("pinned")
        if len(calls) == 1:
            raise OSError("first time")
        return len(calls)

    def get_plain(text: str) -> None:
        calls.append("plain")

    async def agent(episode):
        return [(await episode.call(name, "x")).text for name in ["pinned"] * 3 + ["get_plain"] * 2][:3]

    rows = compare(agents=[agent], tools=[pinned, get_plain], read_only=None).episodes()
    assert rows["answer"][0] == "['Error: OSError: first time', '2', '2']"
    assert calls == ["pinned", "pinned", "plain", "plain"]


def test_an_async_tool_that_blocks_does_not_hold_up_model_calls(play):
    answered = threading.Event()

    async def blocks() -> bool:
        return answered.wait(20)

    async def agent(episode):
        waiting = asyncio.ensure_future(episode.call("blocks"))
        await episode.ask("x")
        answered.set()
        return await waiting

    assert play(agent, None, tools=[blocks]).answer == "true"


def test_compare_works_inside_a_running_event_loop(compare):
    async def notebook_cell():
        return compare(atlas_reader(), tasks="atlas", limit=4).summary()

    assert list(asyncio.run(notebook_cell())["accuracy"]) == [0, 1, 1]


def test_the_public_names():
    named = [name for name in planfirst.__all__ if name != "Context"]  # which is an alias of a type
    assert [getattr(planfirst, name).__name__ for name in named] == named
    assert Path(planfirst.__file__).with_name("py.typed").exists()
