import asyncio
import threading
from contextlib import aclosing

import pytest

from tests.conftest import wait_until
from tests.runtime.clerk import CANCEL, LIST, SIX, clerk, in_pieces
from tests.scripted import Stream, by_role, delta, in_turn, role_of

PLAN = "#E1 = customer('Ada')"


def events_of(stream):
    async def read():
        return [event async for event in stream]

    return asyncio.run(read())


def said(events, type="text"):
    return [event.text for event in events if event.type == type]


def on_screen(events):
    shown = ""
    for event in events:
        shown = "" if event.type == "discard" else shown + event.text * (event.type in ("text", "unconfirmed"))
    return shown


@pytest.mark.parametrize("agent", [*SIX, "llmcompiler"])
def test_a_stream_gives_the_plan_the_calls_and_the_answer_and_sends_what_a_run_sends(agent, ship, store, server):
    shipped = ship(agent, clerk, tools=store.tools, answers="full")
    whole = shipped.run_sync(LIST, context="ada")
    sent = [{**body, "stream": None, "stream_options": None} for body in server.requests]
    server.reset()
    events = events_of(shipped.stream(LIST, context="ada"))
    assert [{**body, "stream": None, "stream_options": None} for body in server.requests] == sent
    assert "".join(said(events)) == on_screen(events) == events[-1].result.text == whole.text
    assert len(said(events, "text" if agent in ("react", "rewoo", "code-plan") else "unconfirmed")) > 5
    start, end = (event for event in events if event.tool)
    assert (start.type, end.type, end.id, end.outcome, "kettle" in end.text) == (
        "tool_start",
        "tool_end",
        start.id,
        "done",
        True,
    )
    assert ["list_orders" in plan for plan in said(events, "plan")] == [True] * (
        agent not in ("tool-calling", "react", "codeact")
    )


def test_a_resumed_stream_tells_only_of_what_is_new(ship, store):
    agent = ship("rewoo", clerk, tools=store.tools, answers="full")
    paused = events_of(agent.stream(CANCEL, context="ada"))
    assert [event.type for event in paused] == ["plan", "tool_start", "tool_end", "result"]
    events = events_of(agent.resume_stream(paused[-1].result.state, approve=["call_1"], context="ada"))
    told = [(event.type, event.outcome) for event in events if event.type != "text"]
    assert told == [
        ("tool_start", None),
        ("tool_end", "done"),
        ("tool_start", None),
        ("tool_end", "declined"),
        ("result", None),
    ]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_text_arrives_in_every_api_before_the_reply_has_ended(api, ship, shop, server):
    first_text = threading.Event()
    stream = server._stream

    async def wait_before_the_end(request, reply):
        if role_of(server.requests[-1]) == "solver":
            reply.chunks.insert(-1, lambda: asyncio.to_thread(first_text.wait, 30))
        return await stream(request, reply)

    async def read():
        async for event in agent.stream("Who?"):
            if event.type == "text" and not first_text.is_set():
                assert server.in_flight == 1
                first_text.set()
        return event.result.text

    server._stream = wait_before_the_end
    agent = ship("rewoo", by_role(planner=PLAN, solver="It is Ada."), tools=shop.tools, answers="full", api=api)
    assert (asyncio.run(read()), first_text.is_set()) == ("It is Ada.", True)


REPLIES = [
    "**Answer:** It is Ada.\n\nShe is a VIP.\n",
    "Final answer: Ada, it is.",
    "Answers vary, but it is Ada.",
    '"It is Ada."',
    '"Ada" is the name, and "Bob" is not.',
    "Finish[It is Ada.]",
    "<think>It may be Bob.</think>\n\nIt is Ada.",
    "# Ada\n\n* See [her page](https://example.com).\nAnswer: yes",
]
ACTIONS = [
    "Thought: Not Finish[Bob].\nAction: Finish[It is Ada [1], see [this](x).]\nObservation: Bob",
    "**Thought:** Bob?\n**Action:** `Finish[It is Ada.\nAction: none needed.]`",
    'Action: Finish["It is Ada."]',
    "Thought: Bob?\nFinal Answer: It is Ada.\nTruly.\nObservation: Bob",
    "<think>Action: Finish[Bob]</think>Action 2: finish [It is Ada.] I hope that helps Bob.",
    "Action: Finish[Steps: a] first, b] then Ada.]",
]


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize(("agent", "reply"), [*(("direct", r) for r in REPLIES), *(("react", r) for r in ACTIONS)])
def test_the_pieces_of_an_odd_reply_add_up_to_the_answer(agent, reply, size, ship, server):
    shipped = ship(agent, lambda body: reply, answers="full")
    answer = shipped.run_sync("Who?").text
    server.script = lambda body: in_pieces(reply.partition("\nObservation")[0] if "stop" in body else reply, size)
    events = events_of(shipped.stream("Who?"))
    assert ("".join(said(events)), {event.type for event in events}) == (answer, {"text", "result"})


def test_reasoning_with_no_opening_tag_is_never_the_answer(ship):
    agent = ship("direct", lambda body: in_pieces("It may be Bob.\n</think>\nIt is Ada, I am sure."), answers="full")
    first, second = events_of(agent.stream("Who?")), events_of(agent.stream("Who?"))
    assert "".join(said(first)) == "".join(said(second)) == on_screen(first) == "It is Ada, I am sure."
    assert (len(said(second)) > 3, said(second, "unconfirmed")) == (True, [])


def test_a_draft_and_a_short_answers_reasoning_are_never_the_answer(ship):
    script = by_role(cot=["Answer: Bob", "Answer: Ada"], review="Wrong.")
    assert said(events_of(ship("self-correct", script, answers="full").stream("Who?"))) == ["Ada"]
    agent = ship("direct", lambda body: in_pieces("It is not Bob.\nAnswer: Ada"))
    assert [said(events_of(agent.stream("Who?"))) for _ in range(2)] == [["Ada"], ["Ada"]]


def test_text_is_withdrawn_if_its_stream_breaks_or_is_cut_off(ship):
    broken, cut = Stream([delta("It is Bob, ")], done=False), Stream([delta("It is Bob, "), delta("", "length")])
    agent = ship("direct", in_turn("Hello.", broken, in_pieces("It is Ada."), cut), answers="full")
    agent.run_sync("Hello.")
    assert on_screen(events_of(agent.stream("Who?"))) == "It is Ada."
    events = events_of(agent.stream("Who?"))
    assert (on_screen(events), events[-1].result.status) == ("", "truncated")


def test_to_close_a_stream_ends_its_request(ship, shop, server):
    agent = ship("rewoo", by_role(planner=PLAN, solver=Stream([delta("It is "), 60])), tools=shop.tools, answers="full")

    async def read_a_little():
        async with aclosing(agent.stream("Who?")) as events:
            return await anext(event.text async for event in events if event.type == "text")

    assert asyncio.run(read_a_little()) == "It is"
    wait_until(lambda: server.in_flight == 0)
