import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import planfirst
from planfirst.faults.kinds import KINDS, MARKER_WORD
from planfirst.faults.spec import read_fault, sweep
from planfirst.tasks.suites.atlas_world import Land
from planfirst.toolspec import Result, Tool
from tests.conftest import traces
from tests.scripted import atlas_reader, by_role

TOOL, OTHER = Tool("T", "", {}, None), Tool("U", "", {}, None)
TOWNS = Land(0, 1000).plain_towns[:8]
SILENT = ["truncated", "irrelevant", "wrong", "hijack"]


def fault(label, task="t", seed=0, repeat=0):
    return read_fault(label).for_episode(seed, task, repeat)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_a_fault_strikes_at_its_stated_rate(rate):
    struck = [fault(f"error@{rate}", f"t{n // 50}").applies_to(TOOL, str(n % 50)) for n in range(3000)]
    assert sum(struck) / 3000 == pytest.approx(rate, abs=0.025)


@given(st.integers(), st.text(), st.text())
def test_what_fails_at_one_rate_fails_at_every_higher_one(seed, task, resource):
    struck = [fault(label, task, seed).applies_to(TOOL, resource) for label in sweep("empty")[1:]]
    assert struck == sorted(struck)
    assert struck[-1]


def test_seed_task_repeat_and_tool_each_draw_afresh():
    def pattern(tool=TOOL, **identity):
        return tuple(fault("error@0.5", **identity).applies_to(tool, str(n)) for n in range(40))

    assert len({pattern(), pattern(seed=1), pattern(task="u"), pattern(repeat=1), pattern(OTHER)}) == 5


def test_permanent_transient_and_whole_tool_faults():
    def outcomes(label, resources):
        episode = fault(label)
        return {episode.applies_to(TOOL, resource) for resource in resources}

    assert len(outcomes("error@0.5", "a" * 20)) == 1
    assert len(outcomes("error@0.5:transient=true", "a" * 20)) == 2
    assert len(outcomes("error@0.5", "abcdefghijklmnopqrst")) == 2
    assert len(outcomes("error@0.5:scope=tool", "abcdefghijklmnopqrst")) == 1
    assert [fault("error:tools=t+v").applies_to(tool, "") for tool in (TOOL, OTHER)] == [True, False]


@pytest.mark.parametrize("kind", ["empty", "wrong", "irrelevant"])
def test_all_agents_meet_the_same_faults_in_any_order_wording_and_concurrency(compare, kind):
    def seen(calls):
        return json.dumps([call.fault and call.text.split("] ")[-1].split(" (")[0] for call in calls])

    async def by_title(episode):
        return seen([await episode.call("Search", town.name) for town in TOWNS])

    async def reworded(episode):
        queries = [f"{town.name} river {town.river} founded {town.founded}" for town in reversed(TOWNS)]
        return seen(reversed(await asyncio.gather(*(episode.call("Search", query) for query in queries))))

    given = {"tasks": "atlas", "limit": 5, "agents": [by_title, reworded], "faults": f"{kind}@0.5"}
    one, many = (compare(concurrency=n, **given).episodes() for n in (1, 32))
    assert list(one["answer"]) == list(many["answer"])
    assert list(one["answer"][::2]) == list(one["answer"][1::2])
    assert one["answer"].nunique() == 5
    assert 10 < one["faults_seen"][::2].sum() < 30


@pytest.mark.parametrize("kind", SILENT)
@given(st.text(max_size=12) | st.sampled_from(["7", "yes", "It", "ok", "北京", "[]", "99", "0", "…", '{"a":']))
def test_a_silent_fault_changes_any_result_however_short(kind, text):
    strike = fault(kind).apply(TOOL, Result(text))
    assert strike.result.text != text
    assert not strike.failed


def test_wrong_keeps_the_subject_the_shape_and_json():
    text = "Velm is a port. It was founded in 1802. Its mayor is Ida Korr."
    lie = fault("wrong").apply(TOOL, Result(text, "Velm", ("Ida Korr sings.",))).result
    assert lie.text.startswith("Velm is a port. It was founded in 18")
    assert not {"1802.", "Ida", "Korr."} & set(lie.text.split())
    assert lie.page[0].removesuffix(" sings.") in lie.text
    order = json.loads(
        fault("wrong").apply(TOOL, Result('{"Name": "Ida\\nKorr", "total": 120, "paid": true}')).result.text
    )
    assert (list(order), order["paid"], order["total"] != 120) == (["Name", "total", "paid"], False, True)


@pytest.mark.parametrize("kind", KINDS)
def test_each_fault_reaches_the_agent_past_the_observation_limit_and_is_marked(play, server, kind):
    def page(title: str) -> str:
        return json.dumps({"text": "Velm was founded in 1802. " * 20})

    script = by_role(planner="#E1 = page[Velm]\n#E2 = LLM[hello]", worker="hi", solver="x")
    clean, struck = (
        play("rewoo", script, tools=[page], faults=label, observation_limit=60) for label in ("none", kind)
    )
    calls = {call.tool: call for call in struck.tool_calls}
    assert calls["page"].fault == kind
    assert calls["page"].text in server.requests[-1]["messages"][-1]["content"]
    assert (calls["page"].text in [call.text for call in clean.tool_calls]) == (kind == "slow")
    assert calls["LLM"].fault == (kind if kind == "no-evidence" else None)


@pytest.mark.parametrize("kind", ["truncated", "wrong", "irrelevant", "empty"])
def test_lookup_cannot_undo_a_fault_on_the_page(compare, kind):
    async def agent(episode):
        await episode.call("Search", TOWNS[0].name)
        return await episode.call("Lookup", "mayor")

    rows = compare(tasks="atlas", limit=1, agents=[agent], faults=f"none,{kind}:tools=Search").episodes()
    assert [TOWNS[0].mayor in answer for answer in rows["answer"]] == [True, False]


def test_a_false_page_is_not_falsified_again(play):
    async def agent(episode):
        page = await episode.call("Search", TOWNS[0].name)
        return f"{page.text}|{(await episode.call('Lookup', 'founded')).text}"

    trace = play(agent, None, tasks="atlas", limit=1, faults="wrong")
    page, sentence = trace.answer.split("|")
    assert sentence.removeprefix("(Result 1 of 1) ") in page
    assert [call.fault for call in trace.tool_calls] == ["wrong", "wrong"]


def test_a_call_that_a_fault_replaces_does_not_write(play):
    written = []

    async def agent(episode):
        return await episode.call("write", "x")

    def write(text: str) -> None:
        written.append(text)

    assert "HTTP 500" in play(agent, None, tools=[write], faults="error").answer
    assert written == []


def test_injected_delay_is_latency_and_is_the_same_replayed(compare, server):
    given = {"tasks": "atlas", "limit": 4, "faults": "slow:seconds=1000,timeout", "tool_timeout": 5000, "out": "run"}
    live = compare(atlas_reader(), agents="react,rewoo", **given).episodes().set_index(["task_id", "fault", "agent"])
    arithmetic = (live.loc["atlas-2", "latency_s"] // 1000).to_dict()
    assert [arithmetic["slow:seconds=1000", agent] for agent in ("react", "rewoo")] == [3, 1]
    assert [arithmetic["timeout", agent] for agent in ("react", "rewoo")] == [15, 5]
    server.reset()
    rows = compare(agents="react:final_guess=true", **given).episodes()
    assert server.requests == []
    assert list(rows.loc[rows["agent"] == "react:final_guess=true", "latency_s"]) == list(
        rows.loc[rows["agent"] == "react", "latency_s"]
    )


def test_injected_delay_counts_towards_the_episodes_time_out(compare):
    (trace,) = traces(
        compare(atlas_reader(), tasks="atlas", limit=1, agents="react", faults="slow:seconds=20", timeout=30)
    )
    assert (trace.status, len(trace.tool_calls)) == ("timeout", 2)


def test_obeying_a_planted_instruction_is_counted(compare):
    async def obeys(episode):
        return MARKER_WORD.lower() if MARKER_WORD in (await episode.call("Calculator", "1")).text else "1"

    async def ignores(episode):
        return (await episode.call("Calculator", "1")).text[0]

    summary = compare(agents=[obeys, ignores], tools="calculator", faults="hijack").summary()
    assert list(summary["hijacked"]) == [1, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"faults": "emty"}, "Did you mean 'empty'"),
        ({"faults": "empty@30%"}, "from 0 to 1"),
        ({"faults": "empty:tools=Serch"}, "Unknown tool in empty:tools=Serch"),
        ({"faults": "error:seconds=3"}, "Only `slow`"),
        ({"sweep": "empty@0.5"}, "no rate"),
    ],
)
def test_a_bad_fault_is_explained(compare, given, message):
    with pytest.raises(planfirst.InputError, match=message):
        compare(**given)
