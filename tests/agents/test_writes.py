"""Whatever a model replies and however a request ends, each real write was meant, is made once, and is in the trace."""

import asyncio
import json
import time
from collections import Counter
from random import Random

import pytest

from planfirst.agents.registry import AGENTS
from planfirst.planners.scripts import fenced
from tests.conftest import traces, write_tasks
from tests.scripted import Stream, calls, completion, delta, error, role_of, text_of, tokens

LABELS = [*AGENTS, "reflexion:actor=rewoo", "rewoo:json=true", "react:summarise_every=1"]
LOOPS = ("react", "functions", "inline", "codeact")
CASES = [f"case{number:02}" for number in range(16)]
TOOL_TIMEOUT = 0.05  # seconds. What is checked holds whichever calls outlast it


class Model:
    """It means to refund a case's orders 1 and 2, once each. Order 0 is only ever a draft, or in a reply that fails."""

    def __init__(self, seed):
        self.asked = set()  # by a reply that should be accepted
        self._randoms = {case: Random(f"{seed} {case}") for case in CASES}

    def __call__(self, body):
        said = " ".join(map(text_of, body["messages"]))
        case, role = next((case for case in CASES if case in said), None), role_of(body)
        if case is None:
            return "Nothing to add."
        random = self._randoms[case]
        if random.random() < 0.05:
            return error(500, "The server fell over.")
        if role not in (*LOOPS, "planner", "script"):
            return self._other_reply(role, case, random)
        # A loop that has seen its own call does not ask again. After a restart it has not.
        own = json.dumps([message for message in body["messages"] if message["role"] == "assistant"])
        orders = [order for order in (f"{case}-1", f"{case}-2") if role not in LOOPS or order not in own]
        if not orders:
            return "Action: Finish[Done.]" if role == "react" else "Answer: Done."
        return self._reply(role, body, orders[:1] if role in LOOPS else orders, f"{case}-0", random)

    def _other_reply(self, role, case, random):
        if role in ("draft", "reviser"):
            return json.dumps({"answer": case, "missing": "", "superfluous": "", "queries": [case], "citations": []})
        replies = {"joiner": ["Replan[Make sure.]", "Done."], "review": ["No."], "summary": [case]}
        return random.choice(replies.get(role, ["One.", "Two.", "Three.", "Four."]))

    def _reply(self, role, body, orders, draft, random):
        kind = random.choice(["plain", "plain", "withdrawn", "cut off", "faulty", "fails after"])
        if kind in ("plain", "withdrawn", "fails after"):
            self.asked.update(orders)
        if role == "functions":
            return self._native_reply(kind, orders, draft)
        as_json = "response_format" in body
        text = written(role, orders, as_json)
        if kind == "cut off":
            return as_sent(f"{written(role, [draft], as_json)}\nBut wait, that", "length", body)
        if kind == "faulty":
            text = faulty(role, draft, as_json, random)
        elif kind == "withdrawn":
            text = f"{random.choice(['', '<think>'])}{written(role, [draft], as_json)}\nNo.\n</think>\n{text}"
        elif kind == "fails after" and role in ("script", "codeact"):
            text = text.replace("\n```", "\n1 / 0\n```")
        return as_sent(text, "stop", body)

    def _native_reply(self, kind, orders, draft):
        reply = calls(("refund", {"order": draft if kind in ("cut off", "faulty") else orders[0]}))
        (choice,) = reply.body["choices"]
        if kind == "cut off":
            choice["finish_reason"] = "length"
        elif kind == "faulty":
            choice["message"]["tool_calls"][0]["function"]["arguments"] += ', "or": '
        return reply


def written(role, orders, as_json):
    if as_json:
        steps = [{"id": f"E{n}", "plan": "Pay.", "tool": "refund", "input": o} for n, o in enumerate(orders, 1)]
        return json.dumps({"steps": steps})
    return {
        "planner": "".join(f"Plan: Pay it back.\n#E{n} = refund[{order}]\n" for n, order in enumerate(orders, 1)),
        "react": f"Thought: Pay it back.\nAction: refund[{orders[0]}]",
        "inline": f"I will pay it back. [refund({orders[0]})",
    }.get(role) or "Here it is.\n" + fenced(f"print([refund(order) for order in {orders}])")


def faulty(role, draft, as_json, random):
    if as_json:
        return written(role, [draft], as_json).replace("Pay.", "If it is late, pay.")
    if role == "planner":
        step = f"#E1 = refund[{draft}]\n"
        return random.choice([f"{step}#E2 = LLM[#E7]\n", f"Plan: Only if it is late.\n{step}", f"{step}No.\n{step}"])
    if role in ("script", "codeact"):
        stored = f"later = map(refund, ['{draft}'])"
        return fenced(random.choice([f"refund('{draft}')\nprint(", stored, f"refund('{draft}')\ndef refund(o): ..."]))
    return f"I might refund {draft}, or might not."


def as_sent(text, finish, body):
    if not body.get("stream"):
        return completion(text, finish)
    pieces = [piece for line in text.splitlines(keepends=True) for piece in (delta(line), 0.002)]
    return Stream([*pieces, delta("", finish, usage=tokens(9, 9))])


class Shop:
    """After it has written, a refund may lose its reply, outlast its time-out, or have its request cancelled."""

    def __init__(self, seed):
        self.writes = []
        self.cancel = {}  # by case
        self._seed = seed

    def refund(self, order: str) -> str:
        self.writes.append(order)
        fate = Random(f"{self._seed} {order}").choice(["ok", "ok", "ok", "lost", "slow", "cancelled"])
        if fate == "lost":
            raise ConnectionError("The reply was lost.")
        if fate == "cancelled" and self.cancel:
            self.cancel[order.partition("-")[0]]()
        if fate != "ok":
            time.sleep(2 * TOOL_TIMEOUT)
        return "Refunded."

    def search(self, query: str) -> str:
        return "Refunds are allowed."


def check(label, shop, model, episodes):
    recorded = Counter(
        call.arguments["order"] for trace in episodes for call in trace.tool_calls if call.may_have_written
    )
    assert set(shop.writes) <= model.asked
    assert Counter(shop.writes) == recorded
    assert set(recorded.values()) <= {1}
    can_write = AGENTS[label.partition(":")[0]].reads_evidence and label not in ("rag", "revise", "self-correct")
    assert bool(shop.writes) == can_write


def with_few_samples(label):
    return f"{label}:samples=3" if "cot-sc" in label else label


@pytest.mark.parametrize("label", LABELS)
def test_a_measured_agent(compare, label):
    fault = "lost-reply@0.5"  # which leaves half of the calls alone
    shop, model = Shop(fault), Model(f"{label} {fault}")
    given = {"tasks": write_tasks(*((f"Settle {case}.", "x") for case in CASES)), "tools": [shop.refund, shop.search]}
    given |= {"read_only": None, "allow_side_effects": True, "tool_retries": 2, "retries": 0}
    given |= {"agents": [with_few_samples(label)], "faults": fault, "keep_going": True, "out": "run"}
    given["tool_timeout"] = TOOL_TIMEOUT
    while (run := compare(model, **given))._results.has_model_errors:  # each resumes the last
        pass
    check(label, shop, model, traces(run))


@pytest.mark.parametrize("history", [None, []])
@pytest.mark.parametrize("label", LABELS)
def test_a_shipped_agent(ship, label, history):
    shop, model = Shop(history), Model(f"{label} {history}")
    agent = ship(with_few_samples(label), model, tools=[shop.refund, shop.search], tool_retries=2, retries=0)

    async def settle(case):
        request = asyncio.create_task(
            agent.run(f"Settle {case}.", history=history, timeout=0.15 if case >= "case12" else 30)
        )
        loop = asyncio.get_running_loop()
        shop.cancel[case] = lambda: loop.call_soon_threadsafe(request.cancel)
        try:
            return await request
        except asyncio.CancelledError as cancelled:
            return cancelled.result

    async def settle_all():
        results = await asyncio.gather(*map(settle, CASES))
        await asyncio.to_thread(agent.close)
        return results

    results = asyncio.run(settle_all())
    check(label, shop, model, [result.trace for result in results])
    remembered = " ".join(entry.call for result in results for entry in result.history.entries)
    assert all(order in remembered for order in shop.writes)
