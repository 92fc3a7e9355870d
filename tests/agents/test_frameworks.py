"""The agents in examples/external, unchanged, each in its own framework."""

import asyncio
import json
import re
import shlex
import shutil
import signal
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import planfirst
from planfirst.experiments.runner import grid
from tests.conftest import PLANFIRST, ROOT, notes, traces, write_tasks
from tests.processes import Forked
from tests.scripted import Raw, as_luna, by_role, calls, completion, in_turn, text_of, tokens

FRAMEWORKS = ["with_langgraph", "with_agents_sdk", "with_pydantic_ai", "with_anthropic", "with_smolagents"]
ITEMS = ["kettle", "lamp", "tent", "radio", "skillet", "hammock", "blender", "umbrella"]


@pytest.fixture(autouse=True)
def example(monkeypatch):
    monkeypatch.setattr(grid, "episodes_at_once", lambda experiment: 1)  # each worker takes seconds to start
    shutil.copytree(ROOT / "examples/external", ".", dirs_exist_ok=True)
    write_tasks(*((f"What is the item in order A{n + 10}?", ITEMS[n % 8]) for n in range(12)))


class Clerk:
    """Gets the order, then its carrier, and is right only if the order held the item.

    It keeps a ledger by order, of the requests that show no fault.
    """

    def __init__(self):
        self.billed = defaultdict(Counter)

    def __call__(self, body):
        texts = [text_of(message) for message in body["messages"]]
        start = max(n for n, m in enumerate(body["messages"]) if m["role"] == "user" and "order A" in texts[n])
        order = re.search(r"A\d+", texts[start])[0]
        later = zip(body["messages"][start:], texts[start:], strict=True)
        results = [text for message, text in later if message["role"] == "tool" or text.startswith("Observation:")]
        input, output = len(str(body["messages"])) // 3, int(order[1:]) + len(results)
        if "Error" not in str(results):
            self.billed[order].update(input_tokens=input, output_tokens=output)
        usage = tokens(input, output, total_tokens=input + output)
        if len(results) < 2:
            call = [("get_order", {"order_id": order}), ("get_carrier", {"carrier_id": "K1"})][len(results)]
            reply = calls(call, usage=usage)
        else:
            answer = next((f"It is a {item}." for item in ITEMS if item in results[0]), "Unknown.")
            ends_by_a_call = "final_answer" in str(body["tools"])
            reply = (
                calls(("final_answer", {"answer": answer}), usage=usage)
                if ends_by_a_call
                else completion(answer, usage=usage)
            )
        reply.body["choices"][0]["index"] = 0
        return Raw(reply.body | {"id": "c", "object": "chat.completion", "created": 1, "model": "scripted"})


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_it_is_metered_budgeted_and_given_faults_like_ours(framework, compare, server):
    agent = f"external:call={framework}.py:answer"
    given = {"tasks": "tasks.jsonl", "tools": "shop.py", "price": "0,100", "max_tokens": 40}
    given["faults"] = "none,error@0.5"
    clerk = Clerk()
    ours = compare(Clerk(), agents="tool-calling", **given).episodes()
    server.reset()

    run = compare(clerk, agents=agent, budget=0.07, **given)
    assert "budget" in run.stopped
    assert 0.06 < server.billed("completion_tokens") / 1e4 <= 0.07
    assert {body["model"] for body in server.requests} == {"scripted"}

    rows = run.episodes().query("fault == 'none'")
    assert (len(rows) > 6, rows["score"].min(), set(rows["tool_calls"]), rows["metered"].all()) == (True, 1, {2}, True)
    for row in rows.to_dict("records"):
        billed = clerk.billed[f"A{int(row['task_id'][1:]) + 9}"]
        assert {name: row[name] for name in billed} == billed

    struck = run.episodes().query("fault != 'none'").merge(ours, on=["task_id", "fault"], suffixes=("", "_ours"))
    for column in ("faults_seen", "score"):
        assert list(struck[column]) == list(struck[f"{column}_ours"])
    assert set(struck["faults_seen"]) == {0, 1, 2}
    assert re.search("replaced by the run's: [^;]*model", notes(run))
    assert "cannot be reused" not in notes(run)


@pytest.mark.parametrize("framework", ["with_langgraph", "with_agents_sdk", "with_pydantic_ai", "with_smolagents"])
def test_the_manuals_command_works_on_a_server_that_refuses_what_its_model_does(framework, cli, server):
    command = re.search(r"(?m)^planfirst (compare .*external:.*)", (ROOT / "docs/agents.md").read_text())[1]
    command = command.replace("my_agent", framework).replace("tasks.csv", "tasks.jsonl").replace("tools.py", "shop.py")
    server.script = as_luna(server, by_role(planner="#E1 = LLM[x]", solver="x", worker="x", functions=Clerk()))
    flags = ["--base-url", server.url, "--api", "responses", "--limit", 2, "--no-report"]
    done, out = cli(*command.split(), *flags, "--out", "run"), "run"
    if framework == "with_smolagents":  # it sends stop strings to the model that it names
        done, out = cli(*shlex.split(re.search(r"planfirst (compare --reuse .*)", done.err)[1])), "run-new"
    assert done.code == 0, done.err
    rows = planfirst.load(out).episodes().query("agent != 'rewoo'")
    assert list(rows.sort_values("fault")["score"]) == [0, 0, 1, 1]


def test_a_tool_that_raises_in_smolagents_is_seen_and_so_is_the_call_beside_it(compare):
    with Path("shop.py").open("a") as shop:
        shop.write("\nget_order = lambda order_id: ORDERS[order_id]\n")
    script = in_turn(
        calls(("get_order", {"order_id": "A1"})),
        calls(("get_order", {"order_id": "A10"})),
        calls(("get_order", {"order_id": "A2"}), ("get_order", {"order_id": "A11"})),
        calls(("final_answer", {"answer": "kettle"})),
    )
    run = compare(script, agents="external:call=with_smolagents.py:answer")
    (trace,) = traces(run)
    made = [(call.arguments["order_id"], call.failure) for call in trace.tool_calls]
    assert made == [("A1", "real"), ("A10", None), ("A2", "real"), ("A11", None)]
    assert "KeyError: 'A1'" in trace.tool_calls[0].text and "kettle" in trace.tool_calls[1].text


def test_a_killed_run_resumes_without_paying_twice(server):
    agent, clerk, held = "external:call=with_langgraph.py:answer", Clerk(), []

    async def script(body):
        # The first 20 are answered. Each episode under way then waits, in the middle of its work.
        if len(answering) >= 20 and not is_killed:
            held.append(body)
            await asyncio.Event().wait()
        answering.append(body)
        return clerk(body)

    answering, is_killed, server.script = [], False, script
    flags = ["--tasks", "tasks.jsonl", "--model", "scripted", "--base-url", server.url, "--faults", "none"]
    command = [PLANFIRST, "compare", *flags, "--agents", agent, "--concurrency", "1", "--out", "run"]
    with Forked(*command) as process:
        while not held:
            assert process.is_running()
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    is_killed = True
    rows = planfirst.compare(out="run", report=False).episodes()
    assert (len(rows), rows["score"].min()) == (12, 1)
    assert len({json.dumps(body) for body in answering}) == len(answering) == 12 * 3
