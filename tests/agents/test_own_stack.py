"""A user's agent gets its own errors, and its embeddings and results in text are measured."""

import json
import re
import shlex
from pathlib import Path

import pytest

import planfirst
from tests.agents.test_external import external
from tests.conftest import many_tasks, notes, traces
from tests.scripted import Raw, as_luna, calls, completion, error, events, in_turn, last, tokens
from tests.wire_formats import WIRE_FORMATS

TOOLS = "[{'type': 'function', 'function': {'name': 'find', 'parameters': {'type': 'object'}}}]"
RETRIES_AS_CREWAI_DOES = f"""
def answer(question):
    try:
        return chat(question, tools={TOOLS})["content"]
    except urllib.error.HTTPError as refusal:
        assert (refusal.code, json.load(refusal)["error"]["param"]) == (400, "reasoning_effort")
        return chat(question, tools={TOOLS}, reasoning_effort="none")["content"]
"""
HIDES_IT = f"""
def answer(question):
    try:
        return chat(question, tools={TOOLS}, stop=["Observation"], top_p=0.9)["content"]
    except urllib.error.HTTPError:
        return chat(question)["content"]
"""


def test_it_gets_the_servers_own_error_and_may_recover(compare, server):
    run = compare(as_luna(server, lambda body: "x"), agents=external(RETRIES_AS_CREWAI_DOES), tasks=many_tasks(3))
    assert (run.stopped, list(run.episodes()["score"])) == (None, [1, 1, 1])


def test_one_that_does_not_recover_is_not_scored_and_the_command_that_is_given_works(cli, server):
    server.script = as_luna(server, lambda body: "x")
    flags = ["--tasks", many_tasks(2), "--model", "m", "--base-url", server.url, "--faults", "none", "--no-report"]
    stopped = cli("compare", *flags, "--agents", f"{external(HIDES_IT)},direct", "--out", "run")
    assert stopped.code == 1 and planfirst.load("run").episodes().query("agent != 'direct'").empty
    command = shlex.split(re.search(r"planfirst (compare --reuse .*)", stopped.err)[1])
    assert command[-4:] == ["--reasoning-effort", "none", "--agents", "external:call=mine.py:answer:drop=stop,direct"]
    assert cli(*command).code == 0
    assert list(planfirst.load("run-new").episodes()["score"]) == [1] * 4
    assert any("tools" in body and body.get("top_p") == 0.9 for body in server.sent[-4:])


def test_check_tries_each_agent_on_one_task_and_one_failure_hides_no_other(cli, server):
    server.script = as_luna(server, lambda body: "x")
    agents = [
        external(HIDES_IT),
        external("def answer(q): return 'x'", name="alone"),
        external("1 +", name="bad"),
        "direct",
    ]
    settings = {"tasks": many_tasks(9), "agents": agents, "model": "m", "base-url": server.url, "repeats": 3}
    Path("e.toml").write_text("\n".join(f"{name} = {json.dumps(value)}" for name, value in settings.items()))
    done = cli("check", "e.toml")
    assert (done.code, re.findall(r"(?m)^(ok|failed) ", done.out)) == (1, ["failed", "failed", "failed", "ok"])
    assert all(words in done.words for words in ("with: --reasoning-effort none", "come to the proxy", "SyntaxError"))
    assert len({last(body)[-12:] for body in server.requests}) <= 2 and not Path("runs").exists()
    assert cli("check", "e.toml", "--agents", "direct").code == 0


EMBEDS = """
def embed(text):
    return post("embeddings", model="text-embedding-3-small", input=text)["data"][0]["embedding"]
INDEX = embed(["a long document"] * 10)
def answer(question):
    return chat(f"{question} {embed([question])}")["content"]
"""


def test_embeddings_are_passed_on_and_billed_and_an_index_is_paid_for_once(compare, server):
    script = lambda body: completion("x" if "[0.5, 1.0]" in last(body) else "no", usage=tokens(1000, 1))  # noqa: E731
    given = {"tasks": many_tasks(3), "model": "openai/gpt-6-luna", "price": "1,0", "budget": 1, "repeats": 2}
    run = compare(script, agents=external(EMBEDS), **given)
    rows = run.episodes()
    assert (set(rows["score"]), set(rows["embedding_tokens"]), set(rows["input_tokens"])) == ({1}, {50_000}, {1000})
    for column in ("cost_usd", "cost_uncached_usd", "cost_expected_usd"):
        assert list(rows[column]) == pytest.approx([0.001 + 0.001] * 6)
    assert [body["model"] for body in server.embedded] == ["text-embedding-3-small"] * 4
    assert run._results.spending.dollars == pytest.approx(6 * 0.001 + 13 * 0.001)
    assert "refused" not in notes(run)


def test_embeddings_with_no_price_are_not_free_and_may_be_given_a_server_and_a_price(compare, server):
    agent = external(EMBEDS.replace("text-embedding-3-small", "homemade"))
    assert compare(agents=agent, price="1,1").episodes()["cost_usd"].isna().all()
    assert "no price is known for homemade" in compare(agents=agent, price="1,1", budget=1).stopped
    assert compare(agents=f"{agent}:embeddings=other", price="1,1").episodes()["cost_usd"].isna().all()
    run = compare(agents=f"{agent}:embeddings=other", price=["scripted=0,0", "other=2,0"], budget=9)
    assert (server.embedded[-1]["model"], list(run.episodes()["cost_usd"])) == ("other", [pytest.approx(0.1)])


AS_TEXT = """
def answer(question):
    messages = [{"role": "user", "content": question}]
    while made := (reply := chat(messages)).get("tool_calls"):
        results = [RESULT.format(json.loads(call["function"]["arguments"])["name"]) for call in made]
        messages += [{"role": "assistant", "content": f"Calling tools:\\n{made}"}]
        messages += [{"role": "user", "content": [{"type": "text", "text": "Observation:\\n" + "\\n".join(results)}]}]
    return reply["content"]
"""


def asks_twice(body):
    turns = len(body["messages"]) // 2
    return calls(("find", {"name": f"A{turns}"}), ("find", {"name": f"B{turns}"})) if turns < 2 else "1802"


def test_results_that_come_back_as_the_users_text_are_seen_and_struck(compare, server):
    run = compare(asks_twice, agents=external(f"{AS_TEXT}\nRESULT = '{{}} is old'"), faults="none,error@0.5", seed=2)
    working, struck = sorted(traces(run), key=lambda trace: any(call.fault for call in trace.tool_calls))
    assert [call.text for call in working.tool_calls] == ["A0 is old", "B0 is old", "A1 is old", "B1 is old"]
    assert 0 < sum(not call.ok for call in struck.tool_calls) < 4
    shown = "\n".join(message.text for message in struck.model_calls[-1].messages[2::2]).replace("Observation:\n", "")
    assert shown == "\n".join(call.text for call in struck.tool_calls)


def test_parallel_results_that_cannot_be_told_apart_are_not_measured_under_a_fault(compare):
    run = compare(asks_twice, agents=external(f"{AS_TEXT}\nRESULT = '{{}} is\\nold'"), faults="none,error")
    assert list(run.summary()["fault"]) == ["none"]


def test_the_runs_tools_say_which_of_them_only_read(play, shop):
    code = """
    def answer(question):
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()
        listed = json.load(urllib.request.urlopen(os.environ["PLANFIRST_MCP_URL"], request))["result"]["tools"]
        return {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in listed}["wipe"]
    """
    for declared, hint in (({"read_only": True}, "true"), ({"reset": list}, "false")):

        @planfirst.tool(**declared)
        def wipe() -> None: ...

        assert play(external(code), None, tools=[wipe]).answer.lower() == hint


def test_a_policy_stop_ends_one_conversation_and_a_full_queue_of_credit_passes(compare):
    stop = error(403, "This conversation was stopped.", code="misalignment_policy_violation")
    full = error(402, "Add credit.", code=402, metadata={"reason": "in_flight_budget_exhausted"})
    run = compare(in_turn(stop, full, "x"), agents="direct", tasks=many_tasks(2), concurrency=1)
    assert (run.stopped, sorted(run.episodes()["status"])) == (None, ["answered", "refused"])


def with_hosted_tool(wire_format, part):
    reply = wire_format.from_chat(completion("x").body)
    parts = "output" if "output" in reply else "content"
    return reply | {parts: [part, *reply[parts]]}


SEARCHED = {"type": "web_search_call", "id": "ws", "status": "completed"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
FETCHED = {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": {}}
HI = "messages=[{'role': 'user', 'content': question}]"


@pytest.mark.parametrize(
    ("request_", "part", "has_a_fee"),
    [
        ("'responses', input=question, tools=[{'type': 'web_search'}]", SEARCHED, True),
        ("'responses', input=question, tools=[{'type': 'web_search'}], stream=True", SEARCHED, True),
        ("'responses', input=question, tools=[{'type': 'web_search'}]", None, False),  # it was only offered
        (f"'messages', {HI}", FOUND, True),
        (f"'messages', {HI}, stream=True", FOUND, True),
        (f"'messages', {HI}", FETCHED, False),
        (f"{HI}, web_search_options={{}}", None, True),
    ],
)
def test_an_agent_that_pays_a_fee_for_a_hosted_tool_is_not_taken_for_cheap(compare, server, request_, part, has_a_fee):
    def script(body):
        if part is None:
            return "x"
        wire_format = WIRE_FORMATS[server.paths[-1]]
        reply = with_hosted_tool(wire_format, part)
        return events(*wire_format.events(reply)) if body.get("stream") else Raw(reply)

    agent = external(f"def answer(question):\n    post({request_})\n    return '1802'")
    run = compare(script, agents=agent, price="1,1")
    (row,) = run.episodes().to_dict("records")
    assert (row["score"], row["metered"], row["cost_usd"] > 0) == (1, not has_a_fee, not has_a_fee), row["detail"]
    assert ("the provider's own web search" in notes(run)) is has_a_fee
