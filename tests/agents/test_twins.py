"""Agents that do the same get the same score, whatever their architecture, the size of a result or the fault."""

import json
import re
import shutil
from pathlib import Path

import pytest

from planfirst.faults.kinds import KINDS
from planfirst.models.tokens import counter_for
from tests.agents.test_external import external
from tests.conftest import ROOT, notes, write_tasks
from tests.scripted import calls, completion, last, role_of, text_of

BUILT_IN = ["react", "tool-calling", "rewoo", "llmcompiler", "code-plan", "codeact"]

STORE = '''
import planfirst
from typing_extensions import TypedDict

refunded = []

class Order(TypedDict):
    notes: str
    colour: str

@planfirst.tool(read_only=True)
def order_details(id: str) -> {returns}:
    """Gets an order."""
    return {{"notes": "word " * {words}, "colour": ["red", "blue", "green"][int(id[1:]) % 3]}}

@planfirst.tool(reset=refunded.clear, state=lambda: {{"refunded": refunded}})
def refund(id: str) -> str:
    """Refunds an order."""
    refunded.append(id)
    return "Done."
'''
OWN_TOOLS = """
import store
def answer(question):
    def run(call):
        result = getattr(store, call["function"]["name"])(**json.loads(call["function"]["arguments"]))
        return result if isinstance(result, str) else json.dumps(result)
    return loop(question, run)
"""


def write_store(size=100, returns="Order"):
    Path("store.py").write_text(STORE.format(words=size // 5, returns=returns))


def colour_tasks(count):
    return write_tasks(*((f"What colour is order A{n}?", ["red", "blue", "green"][n % 3]) for n in range(count)))


def flawless(body):
    """It gets the order, and gives the colour if it was shown one. In a plan it names the field if it was told it."""
    texts = [text_of(message) for message in body["messages"]]
    asked = max(n for n, text in enumerate(texts) if re.search(r"order A\d+", text))
    order, role = re.search(r"order (A\d+)", texts[asked])[1], role_of(body)
    seen = re.findall(r'colour["\']: ["\'](\w+)|(?:Output|Result): (\w+)\n', last(body))
    answer = "".join(seen[-1]) if seen else "unknown"
    is_told = '"colour": string' in texts[0]
    if role == "planner":
        return f'Plan: Get it.\n#E1 = order_details("{order}")' + ("\n#E2 = #E1.colour" if is_told else "")
    if role == "script" or (role == "codeact" and "Output:" not in last(body)):
        return f'```python\nprint(order_details("{order}")["colour"])\n```'
    if role == "react":
        return f"Action: Finish[{answer}]" if "Observation" in last(body) else f"Action: order_details[{order}]"
    if role in ("functions", "other") and body["messages"][-1]["role"] == "user":
        return calls(("refund" if "Refund" in last(body) else "order_details", {"id": order}))
    return completion(answer)


def scores(run):
    return run.episodes().groupby("agent")["score"].mean().to_dict()


@pytest.mark.parametrize("returns", ["Order", "dict"])
@pytest.mark.parametrize("size", [100, 2400, 50_000])
def test_one_flawless_policy_scores_the_same_in_every_architecture(compare, size, returns):
    write_store(size, returns)
    agents = [*BUILT_IN, external(OWN_TOOLS, ":name=theirs")]
    run = compare(flawless, tasks=colour_tasks(3), tools="store.py", agents=agents)
    assert scores(run) == dict.fromkeys([*BUILT_IN, "theirs"], 1)
    assert not run.episodes()["results_cut"].any()
    assert "handicapped" not in run.verdict()


FAULTS = [kind if kind == "no-evidence" else f"{kind}@0.5" for kind in KINDS]


def test_under_every_fault_the_external_twin_ties_or_is_not_measured(compare):
    write_store()
    agents = ["tool-calling", external(OWN_TOOLS, ":name=theirs")]
    run = compare(flawless, tasks=colour_tasks(8), tools="store.py", agents=agents, faults=["none", *FAULTS])
    by_fault = run.summary().pivot(index="fault", columns="agent", values="accuracy")
    measured = by_fault.dropna()
    assert set(by_fault.index) - set(measured.index) == {"timeout@0.5", "slow@0.5", "lost-reply@0.5"}
    assert list(measured["theirs"]) == list(measured["tool-calling"])
    assert 0 < measured.loc["error@0.5", "theirs"] < 1


def test_a_write_that_really_ran_under_a_fault_is_not_measured(compare):
    write_store()
    # Its own tool acts on the same database as the run's.
    shared = "import json, pathlib\nfile = pathlib.Path('refunded.json')\n"
    shared += "@planfirst.tool(reset=lambda: file.write_text('[]'), "
    shared += "state=lambda: {'refunded': json.loads(file.read_text())})\n"
    shared += "def refund(id: str) -> str:\n    file.write_text(json.dumps([id]))\n    return 'Done.'\n"
    Path("store.py").write_text(Path("store.py").read_text() + shared)
    rows = [{"question": f"Refund order A{n}.", "expected_state": {"refunded": [f"A{n}"]}} for n in range(8)]
    agents = ["tool-calling", external(OWN_TOOLS, ":name=theirs")]
    run = compare(flawless, tasks=rows, tools="store.py", agents=agents, faults="none,error@0.5")
    accuracy = run.summary().set_index(["fault", "agent"])["accuracy"]
    assert accuracy["none"].to_dict() == {"tool-calling": 1, "theirs": 1}
    assert list(accuracy["error@0.5"].index) == ["tool-calling"] and accuracy["error@0.5", "tool-calling"] < 1
    assert "error@0.5: not measured for theirs. Its own refund had run" in notes(run)


@pytest.mark.parametrize(("read_only", "is_measured"), [(None, False), ("weather", True), ("all", True)])
def test_an_own_tool_is_struck_in_time_only_if_it_is_known_to_read(compare, read_only, is_measured):
    def asks_thrice(body):
        made = sum(message["role"] == "tool" for message in body["messages"])
        return calls(("weather", {"day": made, "asked": body["messages"][0]["content"]})) if made < 3 else "x"

    agent = external("def answer(question):\n    return loop(question, lambda call: 'Rain.')")
    run = compare(asks_thrice, tasks=colour_tasks(6), agents=agent, faults="none,error@0.5", read_only=read_only)
    assert ("error@0.5" in set(run.summary()["fault"])) == is_measured


def test_an_agent_that_caches_its_answers_is_not_measured(compare):
    write_store()
    cached = external(OWN_TOOLS.replace("def answer", "import functools\n@functools.cache\ndef answer"), ":name=theirs")
    given = {"tools": "store.py", "faults": "none,error", "price": "1,1"}
    run = compare(flawless, tasks=colour_tasks(12), agents=["tool-calling", cached], **given)
    theirs = run.summary().query("agent == 'theirs'")
    assert list(theirs["fault"]) == ["none"] and theirs["tokens"].isna().all()
    assert run.conclusion().agent != "theirs"
    assert "it keeps a cache" in notes(run)


def test_tool_calling_sends_what_langgraph_sends(compare, server):
    shutil.copytree(ROOT / "examples/external", ".", dirs_exist_ok=True)
    Path("rules.txt").write_text(re.search('PROMPT = "(.*)"', Path("shop.py").read_text())[1])
    tasks = write_tasks(("Which depot has order A10?", "Ghent"))

    def clerk(body):
        made = sum(message["role"] == "tool" for message in body["messages"])
        call = [("get_order", {"order_id": "A10"}), ("get_carrier", {"carrier_id": "K1"}), None][made]
        reply = calls(call) if call else completion("Ghent")
        reply.body["choices"][0]["index"] = 0
        reply.body["usage"]["total_tokens"] = 110
        return reply

    sent = {}
    for agent in ("tool-calling", "external:call=with_langgraph.py:answer"):
        server.reset()
        given = {"tools": "shop.py", "instructions": "rules.txt", "model": "deepseek/scripted"}
        assert scores(compare(clerk, tasks=tasks, agents=agent, **given)) == {agent: 1}
        sent[agent] = server.requests
    ours, theirs = sent.values()
    for our_request, their_request in zip(ours, theirs, strict=True):
        assert list(map(text_of, our_request["messages"])) == list(map(text_of, their_request["messages"]))
        assert count_tokens(our_request) == pytest.approx(count_tokens(their_request), rel=0.1)


def count_tokens(request):
    return counter_for(hosted=True).count(json.dumps([request["messages"], request["tools"]]))
