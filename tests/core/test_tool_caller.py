"""A write is made once, and is on the record from the moment that it begins."""

import asyncio
import threading
from contextvars import ContextVar

import pytest

import planfirst
from planfirst.planners.scripts import fenced
from tests.scripted import by_role, in_turn, last, role_of

REFUND, DONE = "Action: refund[O17]", "Action: Finish[Refunded.]"


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    def refund(order: str) -> str:
        refunds.append(order)
        return f"Refunded {order}."

    return refund


def test_an_undeclared_tool_is_a_write_in_a_shipped_script(ship):
    account = {"balance": 100}

    def pay(amount: int) -> None:
        account["balance"] -= amount

    @planfirst.tool(read_only=True)
    def balance() -> int:
        return account["balance"]

    fails, reads = fenced("pay(10)\nprint(1 / 0)"), fenced("before = balance()\npay(10)\nprint(before, balance())")
    agent = ship("code-plan", in_turn(fails, reads), tools=[pay, balance])
    assert (agent.run_sync("Pay.").status, account["balance"]) == ("script_error", 90)
    assert agent.run_sync("Pay.").text == "90 80"


@pytest.mark.parametrize("history", [None, []])
def test_a_later_trial_is_told_of_a_write_and_cannot_repeat_it(ship, server, refund, refunds, history):
    agent = ship("reflexion", by_role(react=[REFUND, DONE] * 3, review="No."), tools=[refund])
    trace = agent.run_sync("Refund O17.", history=history).trace
    assert (refunds, len(trace.tool_calls), len(trace.notes("not_repeated"))) == (["O17"], 1, 2)
    second_trial = [body for body in server.requests if role_of(body) == "react"][2]
    assert "still stand:\nrefund[O17] gave: Refunded O17." in last(second_trial)


@pytest.mark.parametrize(
    ("agent", "script"),
    [
        ("llmcompiler", {"planner": "#E1 = refund[O17]", "joiner": ["Replan[Is it done?]", "Done."]}),
        ("rewoo-react", {"planner": "#E1 = refund[O17]\n#E2 = nope[x]", "react": [REFUND, DONE]}),
        ("codeact", {"codeact": [fenced("refund('O17')\n1 / 0"), fenced("print(refund('O17'))"), "Done."]}),
        ("code-plan", {"script": [fenced("refund('O17')"), fenced("print(refund(order='O17'))")]}),
        ("react:summarise_every=1", {"react": [REFUND, REFUND, DONE], "summary": "Nothing yet."}),
    ],
)
def test_no_second_attempt_repeats_a_write(ship, refund, refunds, agent, script):
    assert ship(agent, by_role(**script), tools=[refund]).run_sync("Refund O17.").status == "answered"
    assert refunds == ["O17"]


def test_a_write_in_other_words_is_the_same_write_and_the_model_is_told(ship, server, refunds):
    def refund(order: str, reason: str) -> str:
        refunds.append(order)
        return "Refunded."

    actions = [f'Action: refund[{{"order": "O17", "reason": "{reason}"}}]' for reason in ("late", "very late")]
    agent = ship(
        "reflexion:trials=2", by_role(react=[actions[0], DONE, actions[1], DONE], review="No."), tools=[refund]
    )
    agent.run_sync("Refund O17.")
    assert (refunds, "It was not made again." in last(server.requests[-1])) == (["O17"], True)


def test_a_write_that_is_asked_for_twice_is_made_twice(ship, refund, refunds):
    agent = ship("rewoo", by_role(planner="#E1 = refund[O17]\n#E2 = refund[O17]", solver="Done."), tools=[refund])
    first = agent.run_sync("Twice.", history=[])
    agent.run_sync("And twice more.", history=first.history)
    assert refunds == ["O17"] * 4


@pytest.mark.parametrize(
    ("error", "declared", "outcomes"),
    [
        (TimeoutError, {}, ["failed"]),
        (ConnectionError, {"stateful": True}, ["failed"]),
        (ConnectionError, {"idempotent": True}, ["failed"] * 3),
        (planfirst.NothingWritten, {}, ["not_made"] * 3),
    ],
)
def test_a_shipped_write_is_retried_only_if_that_is_safe(ship, refunds, error, declared, outcomes):
    @planfirst.tool(**declared)
    def refund(order: str) -> str:
        refunds.append(order)
        raise error("The reply was lost.")

    trace = ship("react", in_turn(REFUND, DONE), tools=[refund], tool_retries=2).run_sync("Refund O17.").trace
    assert ([call.outcome for call in trace.tool_calls], len(refunds)) == (outcomes, len(outcomes))


class SlowRefunds:
    """Each is in two halves, and waits between them until it is released."""

    def __init__(self, *, is_async):
        self.halves, self.has_begun, self.release, self.has_ended = [], *(threading.Event() for _ in range(3))

        def plain(order: str) -> None:
            self._half(self.has_begun)
            self.release.wait(20)
            self._half(self.has_ended)

        async def awaited(order: str) -> None:
            self._half(self.has_begun)
            await asyncio.to_thread(self.release.wait, 20)
            self._half(self.has_ended)

        self.tool = awaited if is_async else plain
        self.tool.__name__ = "refund"

    def _half(self, event):
        self.halves.append(len(self.halves) + 1)
        event.set()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("ending", ["timeout", "cancelled"])
def test_a_write_that_outlasts_its_request_finishes_and_is_recorded(ship, server, caplog, is_async, ending):
    slow = SlowRefunds(is_async=is_async)
    agent = ship("react", in_turn(DONE, REFUND, DONE), tools=[slow.tool])
    agent.run_sync("Warm up.")

    async def ask():
        request = asyncio.create_task(agent.run("Refund O17.", history=[], timeout=1 if ending == "timeout" else None))
        await asyncio.to_thread(slow.has_begun.wait, 20)
        if ending == "cancelled":
            request.cancel()
        try:
            return await request
        except asyncio.CancelledError as error:
            return error.result
        finally:
            slow.release.set()
            await asyncio.to_thread(slow.has_ended.wait, 20)

    result = asyncio.run(ask())
    (call,) = result.trace.tool_calls
    assert (result.status, call.input, call.outcome, slow.halves) == (ending, "O17", "unknown", [1, 2])
    assert ("refund with 'O17'" in caplog.text) == (ending == "cancelled")
    for history in (result.history, result.history.as_chat()):
        agent.run_sync("Did it work?", history=history)
        assert "refund[O17] gave: Error: refund had begun" in last(server.requests[-1])
        assert "outcome is unknown" in last(server.requests[-1])


@pytest.mark.parametrize("is_async", [False, True])
def test_close_waits_for_a_write(ship, is_async):
    slow = SlowRefunds(is_async=is_async)
    agent = ship("react", in_turn(DONE, REFUND), tools=[slow.tool])
    agent.run_sync("Warm up.")
    assert agent.run_sync("Refund O17.", timeout=1).status == "timeout"
    threading.Timer(0.3, slow.release.set).start()
    agent.close()
    assert slow.halves == [1, 2]


def test_a_write_that_an_agent_stops_waiting_for_is_in_the_trace(play):
    slow = SlowRefunds(is_async=True)

    async def impatient(episode):
        call = asyncio.create_task(episode.call("refund", "O17"))
        await asyncio.to_thread(slow.has_begun.wait, 20)
        call.cancel()
        slow.release.set()
        return "Nothing happened."

    trace = play(impatient, None, tools=[slow.tool], read_only=None, allow_side_effects=True)
    assert [(call.tool, call.outcome) for call in trace.tool_calls] == [("refund", "unknown")]


@pytest.mark.parametrize("is_sync", [False, True])
def test_plain_and_async_tools_see_their_own_requests_context_variables(ship, is_sync):
    user = ContextVar("user", default=None)

    def get_plain() -> str:
        return user.get()

    async def get_async() -> str:
        return user.get()

    agent = ship("code-plan", in_turn(fenced("print(get_plain(), get_async())")), tools=[get_plain, get_async])

    async def ask(name):
        user.set(name)
        return (await (asyncio.to_thread(agent.run_sync, "Who?") if is_sync else agent.run("Who?"))).text

    async def ask_all():
        return await asyncio.gather(*map(ask, "abcdef"))

    assert asyncio.run(ask_all()) == [f"{name} {name}" for name in "abcdef"]
