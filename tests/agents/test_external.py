"""Agents that know nothing of planfirst: their workers, the proxy, and what the report says of them."""

import asyncio
import json
import re
import signal
import sys
import urllib.error
import urllib.request
import venv
from pathlib import Path
from textwrap import dedent

import openai
import pytest

import planfirst
from planfirst.agents.external import proxy
from planfirst.agents.external.unseen_input import most_unseen_tokens
from planfirst.messages import Usage
from tests.conftest import PLANFIRST, is_running, many_tasks, notes, traces, wait_until, write_tasks
from tests.processes import Forked
from tests.scripted import Stream, calls, completion, delta, error, in_turn, last, tokens

# An agent with no framework starts in a moment.
PLAIN = """
import json, os, sys, time, urllib.error, urllib.request

def post(path="chat/completions", base=None, headers={}, **body):
    url = f"{base or os.environ['OPENAI_BASE_URL']}/{path}"
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", **headers}
    request = urllib.request.Request(url, json.dumps({"model": "theirs", **body}).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return reply.read().decode() if body.get("stream") else json.load(reply)

def chat(messages, **body):
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return post(messages=messages, **body)["choices"][0]["message"]

def loop(question, run_tool, history=()):
    messages = [*history, {"role": "user", "content": question}]
    while (reply := chat(messages)).get("tool_calls"):
        results = [{"role": "tool", "tool_call_id": c["id"], "content": run_tool(c)} for c in reply["tool_calls"]]
        messages += [reply, *results]
    return reply["content"]
"""
ASKS = "def answer(question):\n    return chat(question)['content']"
HAS_A_TOOL = "def answer(question):\n    return loop(question, lambda call: 'Velm was founded in 1802.')"


def external(code=ASKS, options="", name="mine"):
    Path(f"{name}.py").write_text(PLAIN + dedent(code))
    return f"external:call={name}.py:answer{options}"


def looks_up(times=1):
    """Calls a tool so many times, always with the same id, and then repeats the first result."""

    def script(body):
        start = max(n for n, message in enumerate(body["messages"]) if message["role"] == "user")
        results = [message["content"] for message in body["messages"][start:] if message["role"] == "tool"]
        return completion(results[0]) if len(results) == times else calls(("find", {"name": "Velm"}))

    return script


def test_a_function_may_print_read_and_be_async(play):
    agent = external("""
        print("loading")
        async def answer(question):
            print('{"answer": "no"}', sys.stdin.read())
            os.system("echo noise")
            return chat(question)["content"]
        if __name__ == "__main__":
            sys.exit("not as a script")
    """)
    assert play(agent, in_turn("1802 年")).answer == "1802 年"


def test_a_command_gets_the_question_and_prints_the_answer(compare, server):
    external("print(chat(sys.stdin.read().strip())['content']) if 'x' in sys.argv else sys.exit('It broke.')")
    tasks = write_tasks(("Où est $(Velm)?", "x"))
    good, bad = (f"external:command={sys.executable} mine.py {word}" for word in "xy")
    rows = compare(last, tasks=tasks, agents=[good, bad]).episodes()
    assert (rows["answer"][0], rows["input_tokens"][0] > 0) == ("Où est $(Velm)?", True)
    assert (rows["status"][1], rows["detail"][1]) == (
        "agent_error",
        "RuntimeError: it ended with exit code 1. It broke.",
    )


def test_the_users_own_python_needs_no_planfirst(play):
    venv.create("env", symlinks=True)
    code = "import importlib.util\ndef answer(q):\n    return [sys.prefix, bool(importlib.util.find_spec('openai'))]"
    trace = play(external(code, ":python=env/bin/python"), None)
    assert json.loads(trace.answer) == [str(Path("env").absolute()), False]


def test_real_keys_never_reach_it(play, monkeypatch, server):
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY", "MY_GATEWAY", "A_COPY"):
        monkeypatch.setenv(name, "sk-real-0123456789")
    monkeypatch.setenv("SHOP_TOKEN", "its own")
    agent = external("def answer(q):\n    chat(q)\n    return [os.environ['SHOP_TOKEN'], 'sk-real' in str(os.environ)]")
    assert play(agent, None, model="m:key_env=MY_GATEWAY").answer == '["its own", false]'
    assert server.headers[0]["Authorization"] == "Bearer sk-real-0123456789"


def test_a_request_without_the_episodes_key_is_refused(compare, server):
    statuses, keys = [], []

    def status(url, key):
        body = json.dumps({"messages": [{"role": "user", "content": "x"}], "id": 1, "method": "ping"}).encode()
        try:
            return urllib.request.urlopen(urllib.request.Request(url, body, {"Authorization": f"Bearer {key}"})).status
        except urllib.error.HTTPError as refused:
            return refused.status

    async def agent(episode):
        await episode.call("last", "x")  # a write, so that the episodes run in turn
        root = episode.base_url.removesuffix("/v1")
        for key in ("", "planfirst-wrong", *keys):  # the last is that of an episode that has ended
            for path in ("v1/chat/completions", "v1/responses", "v1/messages", f"{key or 'x'}/mcp"):
                statuses.append(await asyncio.to_thread(status, f"{root}/{path}", key))
        keys.append(episode.api_key)
        return await asyncio.to_thread(status, f"{episode.base_url}/chat/completions", episode.api_key)

    tools = [planfirst.tool(stateful=True, reset=list)(last)]
    assert list(compare(tasks=many_tasks(2), agents=[agent], tools=tools).episodes()["answer"]) == ["200", "200"]
    assert (statuses, len(server.requests)) == ([401] * 20, 2)


@pytest.mark.parametrize(
    ("trouble", "status", "detail"),
    [
        (
            "print('Out of memory', file=sys.stderr, flush=True); os._exit(3)",
            "agent_error",
            "exit code 3. Out of memory",
        ),
        ("time.sleep(999)", "timeout", "did nothing for 1.5 s"),
        ("while True: pass", "timeout", "raise idle="),
        ("while True: chat(question)", "step_limit", "after 3 model calls"),
        (
            "while True:\n                    try: chat(question)\n                    except Exception: pass",
            "step_limit",
            "max_calls=",
        ),
        ("1 / 0", "agent_error", "ZeroDivisionError: division by zero (mine.py, line"),
        ("return object()", "agent_error", "Return the text of its answer"),
    ],
)
def test_a_worker_that_crashes_hangs_or_loops_costs_one_episode(compare, trouble, status, detail):
    code = f"""
        def answer(question):
            open("pids", "a").write(f"{{os.getpid()}} ")
            if "1" in question:
                {trouble}
            return chat(question)["content"]
    """
    agent = external(code, ":idle=1.5:max_calls=3")
    rows = compare(in_turn("x"), tasks=many_tasks(6), agents=agent, concurrency=1).episodes().set_index("task_id")
    assert (rows["status"]["q2"], rows["score"].sum()) == (status, 5)
    assert detail in rows["detail"]["q2"]
    pids = set(Path("pids").read_text().split())
    assert len(pids) <= 3, "workers are used again"
    assert not any(map(is_running, pids))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_the_run(server, how):
    agent = external("""
        import subprocess
        def answer(question):
            child = subprocess.Popen(["sleep", "999"])
            open("pids", "w").write(f"{os.getpid()} {child.pid} done")
            time.sleep(999)
    """)
    command = [PLANFIRST, "compare", "--tasks", many_tasks(1), "--faults", "none", "--agents", agent]
    with Forked(*command, "--model", "m", "--base-url", server.url) as process:
        wait_until(lambda: Path("pids").exists() and "done" in Path("pids").read_text())
        process.send_signal(how)
    wait_until(lambda: not any(map(is_running, Path("pids").read_text().split()[:2])))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import not_installed", ":python=PATH"),
        ("def answer(question, user): ...", "with the question alone"),
        ("def other(question): ...", "no attribute 'answer'"),
        ("os._exit(9)", "exit code 9"),
    ],
)
def test_an_agent_that_cannot_load_stops_the_run_unscored(compare, code, message):
    run = compare(agents=external(code))
    assert message in run.stopped
    assert run.episodes().empty


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("external", "external:call=FILE.py:function"),
        ("external:call=mine.py", "names no function"),
        ("external:call=other.py:answer", "no file other.py"),
        ("external:call=mine.py:answer:python=nowhere", "not a program"),
        ("external:command=nowhere x", "not a program"),
        ("external:command=sh 'x", "cannot be read"),
        ("mine.py:answer", "write external:call="),
    ],
)
def test_a_mistake_in_the_spec_is_named(compare, spec, message):
    external()
    with pytest.raises(planfirst.InputError, match=re.escape(message)):
        compare(agents=spec)


def test_a_change_to_its_code_or_what_that_imports_is_refused_on_resume(compare):
    Path("helper.py").write_text("WORD = 'a'")
    agent = external(f"import helper\n{ASKS}")
    compare(agents=agent, out="run")
    Path("helper.py").write_text("WORD = 'a'  # a comment")
    compare(agents=agent, out="run", repeats=2)
    Path("helper.py").write_text("WORD = 'b'")
    with pytest.raises(planfirst.InputError, match="the code of external"):
        compare(agents=agent, out="run", repeats=3)


def test_the_runs_settings_replace_some_of_its_own_and_the_report_says_which(compare, server):
    agent = external("""
        def answer(question):
            chat(question, temperature=0.7, max_completion_tokens=9999, seed=1, service_tier="priority")
            return chat(question, max_tokens=5)["content"]
    """)
    run = compare(agents=agent, max_tokens=50, reasoning_effort="low")
    first, second = ({name: body[name] for name in body if name != "messages"} for body in server.sent)
    assert first == {"model": "scripted", "temperature": 0.7, "seed": 1, "max_tokens": 50, "reasoning_effort": "low"}
    assert second == {"model": "scripted", "temperature": 0, "max_tokens": 5, "reasoning_effort": "low"}
    assert "kept: temperature, seed, max_tokens; replaced by the run's: model, max_tokens, service_tier" in notes(run)


def test_a_server_that_refuses_our_temperature_is_adapted_to(play):
    def script(body):
        return error(400, "Unsupported value: 'temperature'.") if "temperature" in body else "1802"

    assert play(external(), script).answer == "1802"


def test_a_stream_is_metered_and_passed_on_without_the_usage_that_it_did_not_ask_for(play, server):
    agent = external("def answer(q):\n    return post(messages=[{'role': 'user', 'content': q}], stream=True)")
    trace = play(agent, in_turn(Stream([delta("18"), delta("02", "stop"), {"choices": [], "usage": tokens(7, 2)}])))
    chunks = [line.removeprefix("data: ") for line in trace.answer.split("\n\n")]
    assert chunks == [json.dumps(delta("18")), json.dumps(delta("02", "stop")), "[DONE]"]
    assert (trace.model_calls[0].reply.usage.input, server.sent[0]["stream_options"]) == (7, {"include_usage": True})


def test_messages_keep_their_beta_header_and_signed_thinking_and_are_cached(play, server):
    agent = external("""
        def answer(question):
            body = {"messages": [{"role": "user", "content": question}], "thinking": {"type": "adaptive"}}
            size = post("messages/count_tokens", **body)["input_tokens"]
            reply = post("messages?beta=true", headers={"anthropic-beta": "new"}, **body)
            return [size > 0, reply["content"][0]["signature"], reply["usage"]["cache_read_input_tokens"]]
    """)
    usage = tokens(100, 5, prompt_tokens_details={"cached_tokens": 60})
    trace = play(agent, in_turn(completion("x", usage=usage, reasoning_content="abc")))
    assert (trace.answer, trace.model_calls[0].reply.usage.cached) == ('[true, "cba", 60]', 60)
    (sent,), (headers,) = server.sent, server.headers
    assert (headers["anthropic-beta"], sent["cache_control"], "temperature" in sent) == (
        "new",
        {"type": "ephemeral"},
        False,
    )


def test_a_conversation_that_the_server_holds_is_traced_and_struck(play, server):
    agent = external("""
        def answer(question):
            first = post("responses", input=question)
            result = {"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "1802"}
            second = post("responses", input=[result], previous_response_id=first["id"])
            return second["output"][0]["content"][0]["text"]
    """)
    trace = play(
        agent, lambda body: last(body) if "previous_response_id" in body else calls(("find", {})), faults="empty"
    )
    assert (trace.answer, len(trace.model_calls[1].messages)) == ("No evidence found.", 3)


def test_a_server_that_lacks_the_agents_api_is_named(compare):
    agent = external("def answer(q):\n    return post('responses', input=q)")
    assert "speaks the responses API" in compare(in_turn(error(404, "Not found")), agents=agent).stopped


@pytest.mark.parametrize("request_", ["post('images/generations', prompt=q)", "chat(q, n=3)", "post(messages=7)"])
def test_what_cannot_be_metered_is_not_sent(play, server, request_):
    code = f"""
        def answer(q):
            try:
                {request_}
            except urllib.error.HTTPError as error:
                return json.load(error)["error"]["message"]
    """
    assert re.search("not /v1/images|cannot meter|not a request", play(external(code), None).answer)
    assert not server.requests


def test_an_endpoints_failure_is_not_scored_even_if_the_agent_hides_it(compare, server):
    agent = external("def answer(q):\n    try:\n        return chat(q)\n    except Exception:\n        return 'Sorry.'")
    rows = compare(in_turn(error(500, "Down")), agents=agent, retries=1).episodes()
    assert (rows["status"][0], len(server.requests)) == ("model_error", 2)


def test_it_may_recover_from_a_prompt_that_is_too_long(play):
    def script(body):
        return error(400, "maximum context length is 8") if len(last(body)) > 8 else "1802"

    recovers = (
        "def answer(q):\n    try:\n        chat(q)\n    except Exception:\n        return chat('short')['content']"
    )
    assert play(external(recovers), script).answer == "1802"
    assert play(external(), script).status == "context_overflow"


@pytest.mark.parametrize("fault", ["no-evidence", "error", "rate-limit", "truncated", "irrelevant", "wrong", "hijack"])
def test_its_own_tool_meets_the_fault_that_ours_would_and_reads_the_same_ever_after(compare, server, fault):
    ours, theirs = traces(
        compare(looks_up(3), agents=["tool-calling", external(HAS_A_TOOL)], tools=[find], faults=fault, shots=0)
    )
    assert [(call.text, call.fault) for call in theirs.tool_calls] == [
        (call.text, call.fault) for call in ours.tool_calls
    ]
    results = [
        [m["content"] for m in body["messages"] if m["role"] == "tool"]
        for body in server.requests
        if "tools" not in body
    ]
    assert results == [[ours.tool_calls[0].text] * count for count in range(4)]


def test_a_transient_fault_stays_on_the_attempt_that_it_struck(compare, server):
    (trace,) = traces(compare(looks_up(8), agents=external(HAS_A_TOOL), faults="error@0.5:transient=true"))
    texts = [call.text for call in trace.tool_calls]
    assert len(set(texts)) == 2
    for count, body in enumerate(server.requests):
        assert [message["content"] for message in body["messages"] if message["role"] == "tool"] == texts[:count]


def test_its_worked_examples_are_not_taken_for_calls(play, server):
    agent = external("""
        call = {"id": "shown", "type": "function", "function": {"name": "find", "arguments": "{}"}}
        example = [{"role": "assistant", "content": None, "tool_calls": [call]}]
        example += [{"role": "tool", "tool_call_id": "shown", "content": "as shown"}]
        def answer(question):
            return loop(question, lambda call: "1802", example)
    """)
    assert len(play(agent, looks_up(), faults="empty").tool_calls) == 1
    assert server.requests[-1]["messages"][1]["content"] == "as shown"


def test_a_fault_that_cannot_be_imitated_is_shown_as_not_measured(compare):
    run = compare(looks_up(), agents=external(HAS_A_TOOL), faults="none,timeout,slow,lost-reply,error:tools=find")
    assert list(run.summary()["fault"]) == ["none", "error:tools=find"]
    assert "lost-reply, slow, timeout: not measured for external" in notes(run)
    assert "find (its own)" in set(run.tools()["tool"])


def test_the_runs_tools_are_offered_over_mcp_with_real_faults(compare, shop):
    agent = external("""
        from agents import Agent, Runner
        from agents.mcp import MCPServerStreamableHttp
        async def answer(question):
            async with MCPServerStreamableHttp({"url": os.environ["PLANFIRST_MCP_URL"]}) as tools:
                return (await Runner.run(Agent("a", mcp_servers=[tools]), question)).final_output
    """)

    def script(body):
        assert "LLM" not in [tool["function"]["name"] for tool in body["tools"]]
        return last(body) if body["messages"][-1]["role"] == "tool" else calls(("refund", {"id": "O1"}))

    run = compare(script, agents=agent, tools=shop.tools, faults="none,error,lost-reply")
    seen = {trace.tool_calls[0].fault: trace for trace in traces(run)}
    assert [len(trace.tool_calls) for trace in seen.values()] == [1, 1, 1]
    assert "HTTP 500" in seen["error"].answer
    assert (seen["lost-reply"].latency >= 30, len(run.summary())) == (True, 3)


def test_an_agent_that_goes_round_the_proxy_is_labelled_and_never_recommended(compare, server):
    direct = f"post(base={server.url!r}, messages=[dict(role='user', content=q)])"
    never = external(f"def answer(q):\n    {direct}\n    return 'x'", name="never")
    partly = external(f"def answer(q):\n    {direct}\n    return chat('a')['content']", name="partly")
    run = compare(in_turn("x"), tasks=many_tasks(30), agents=[never, partly, "direct"], price="1,1", concurrency=1)
    rows = run.episodes().groupby("agent")
    assert rows["metered"].all().to_dict() == {never: False, partly: False, "direct": True}
    assert rows["cost_usd"].count().to_dict() == {never: 0, partly: 0, "direct": 30}
    assert "Recommendation: direct" in run.verdict(margin=50)
    assert f"{partly}: it reached 127.0.0.1" in notes(run)


@pytest.mark.parametrize("in_a_world", [False, True])
def test_it_is_not_scored_on_a_state_that_its_own_tools_never_reach(compare, in_a_world):
    @planfirst.tool(reset=lambda: None, state=lambda: {"refunds": []})
    def refund(id: str):
        return "Done."

    tasks = [{"question": "Refund O1.", "expected state": {"refunds": []}}]
    given = {"tasks": "support", "limit": 2} if in_a_world else {"tasks": tasks, "tools": [refund]}
    run = compare(looks_up(), agents=[external(HAS_A_TOOL), "tool-calling"], margin=5, **given)
    assert list(run.summary()["agent"]) == ["tool-calling"] and run.summary()["accuracy"].notna().all()
    assert run.episodes().query("agent != 'tool-calling'")["score"].isna().all()
    assert "is not scored, and is in no table" in notes(run) and "external" not in run.verdict()


@pytest.mark.parametrize("has_a_state_row", [False, True])
def test_it_is_scored_on_the_rows_that_need_no_state(compare, recwarn, has_a_state_row):
    @planfirst.tool(reset=lambda: None, state=lambda: {"refunds": []})
    def refund(id: str):
        return "Done."

    tasks = [{"question": "When?", "answer": "Zanzibar"}]
    tasks += [{"question": "Refund O1.", "expected state": {"refunds": []}}] * has_a_state_row
    run = compare(looks_up(), agents=[external(HAS_A_TOOL), "tool-calling"], tasks=tasks, tools=[refund])
    assert run.summary()["accuracy"].tolist() == [0, 0]  # the row that doing nothing passes counts for neither
    assert ("Every agent's score leaves out 1 task" in notes(run)) is has_a_state_row
    assert any("cannot be scored on the 1 task" in str(each.message) for each in recwarn) is has_a_state_row


def test_it_is_not_scored_by_a_scorer_that_reads_the_state(compare):
    @planfirst.tool(reset=lambda: None, state=lambda: {"refunds": []})
    def refund(id: str):
        return "Done."

    def refunded_nothing(state):
        return not state["refunds"]

    given = {"tasks": ["Refund O1."], "tools": [refund], "scorer": refunded_nothing}
    run = compare(looks_up(), agents=[external(HAS_A_TOOL), "tool-calling"], **given)
    assert list(run.summary()["agent"]) == ["tool-calling"]


def test_a_graphs_whole_state_is_not_taken_for_an_answer(compare):
    agent = external("def answer(q):\n    return {'messages': [object()]}")
    assert "returned a dict. Return the text" in compare(in_turn("x"), agents=agent).episodes()["detail"][0]


def test_an_agent_that_no_fault_could_reach_is_never_recommended(compare):
    agents = [external(), "direct"]
    run = compare(in_turn("x"), tasks=many_tasks(30), agents=agents, faults="none,error", concurrency=1)
    assert "Faults are not measured for external" in notes(run)
    assert "Recommendation: direct" in run.verdict(margin=50)


@pytest.mark.parametrize(("stamp", "repeats"), [("time.time()", 2), ("time.strftime('%F', time.gmtime())", 1)])
def test_requests_that_change_are_warned_of_with_what_resuming_costs(compare, stamp, repeats):
    agent = external(f"def answer(q):\n    return chat(q + str({stamp}))['content']")
    run = compare(in_turn(completion("x", usage=tokens(1000, 1))), agents=agent, repeats=repeats, price="10,0")
    assert "resuming pays again for those under way: up to 16, at about $0.01" in notes(run)


def test_parallel_calls_take_as_long_when_they_are_replayed(compare, server):
    agent = external("""
        from concurrent.futures import ThreadPoolExecutor
        def answer(question):
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(chat, "abc"))
            return chat(question)["content"]
    """)
    server.delay = 0.3
    compare(agents=agent, out="run")
    live, replayed = traces(compare(agents=agent, out="run", faults="none,empty"))
    assert len(server.requests) == 4
    for trace in (live, replayed):
        assert [len(call.after) for call in trace.model_calls] == [0, 0, 0, 3]
    assert live.latency == replayed.latency


def test_a_dry_run_sends_nothing(compare, server):
    forecast = compare(agents=external(f"open('ran', 'w')\n{ASKS}"), dry_run=True, price="1,1")
    assert (forecast["calls_high"][0], forecast["tokens_low"][0] > 1, server.requests) == (50, True, [])
    assert not Path("ran").exists()


def test_instructions_are_given_only_on_request(compare, server):
    Path("rules.txt").write_text("Be kind.")
    run = compare(last, agents=[external(), external(options=":instructions=true")], instructions="rules.txt")
    assert ["Be kind." in answer for answer in run.episodes()["answer"]] == [False, True]
    assert notes(run).count("instructions were not put in the question") == 1


def find(name: str):
    return "Velm was founded in 1802."


def test_an_agent_in_this_process_may_use_a_client_of_its_own(play):
    async def agent(episode):
        messages = [{"role": "user", "content": episode.question}]
        async with openai.AsyncOpenAI(base_url=episode.base_url, api_key=episode.api_key) as client:
            asked = (await client.chat.completions.create(model="any", messages=messages)).choices[0].message
            result = await episode.call("find", "Velm")
            messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": result.text}]
            return (await client.chat.completions.create(model="any", messages=messages)).choices[0].message.content

    trace = play(agent, looks_up(), tools=[find], faults="truncated")
    assert (trace.answer, [event.after for event in trace.events]) == ("Velm was", [(), (0,), (1,)])


def test_a_client_that_blocks_the_run_is_told_so(play, monkeypatch, server):
    monkeypatch.setattr(proxy, "LONGEST_BLOCK", 0.1)

    async def agent(episode):
        client = openai.OpenAI(base_url=episode.base_url, api_key=episode.api_key)
        return client.chat.completions.create(model="any", messages=[{"role": "user", "content": "x"}])

    assert "Use an async client" in play(agent, None).detail
    assert not server.requests


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize("as_dictionaries", [False, True])
def test_ask_takes_tools_and_a_history_with_calls(play, api, as_dictionaries):
    async def agent(episode):
        tools = [{"type": "function", "function": {"name": "find"}}] if as_dictionaries else episode.tools
        history = [{"role": "user", "content": episode.question}]
        while (reply := await episode.ask(history, tools=tools)).tool_calls:
            written = [{"id": c.id, "function": {"name": c.name, "arguments": c.arguments}} for c in reply.tool_calls]
            history.append({"role": "assistant", "content": None, "tool_calls": written} if as_dictionaries else reply)
            for call in reply.tool_calls:
                result = await episode.call(call.name, call.arguments)
                history.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
        return reply.text

    def script(body):
        assert body["tools"][0]["function"]["name"] == "find"
        return looks_up(2)(body)

    trace = play(agent, script, tools=[find], api=api)
    assert (trace.answer, len(trace.tool_calls)) == ("Velm was founded in 1802.", 2)


@pytest.mark.parametrize("fault", ["error:tools=Search", "slow"])
def test_a_fault_that_misses_its_tools_does_not_make_it_look_robust(compare, fault):
    def script(body):
        return "x" if len(body["messages"]) > 1 else calls(("find", {}))

    agents = [external(HAS_A_TOOL), "direct"]
    run = compare(script, tasks=many_tasks(30), agents=agents, faults=["none", fault], concurrency=1)
    assert list(run.summary().query("fault != 'none'")["agent"]) == ["direct"]
    assert "No fault of this run could reach external" in notes(run)
    assert "Recommendation: direct" in run.verdict(margin=50)


@pytest.mark.parametrize(("retries", "status"), [(5, "answered"), (0, "model_error")])
def test_a_client_that_times_out_pays_once_and_is_not_blamed(play, server, retries, status):
    async def agent(episode):
        client = openai.AsyncOpenAI(base_url=episode.base_url, api_key=episode.api_key, max_retries=retries)
        try:
            reply = await client.chat.completions.create(
                model="any", messages=[{"role": "user", "content": "x"}], timeout=0.5
            )
        except openai.APITimeoutError:
            await asyncio.sleep(0.2)
            return "Sorry."
        return reply.choices[0].message.content

    server.delay = 1.5
    trace = play(agent, in_turn("1802"))
    assert (trace.status, len(trace.model_calls), len(server.requests)) == (status, 1, 1)


def test_a_refusal_that_it_hides_is_in_the_report(compare):
    code = """
        def answer(q):
            try:
                post("moderations", input=q)
            except Exception:
                return chat(q)["content"]
    """
    run = compare(in_turn("x"), tasks=many_tasks(30), agents=[external(code), "direct"], concurrency=1)
    assert "asked for: /v1/moderations" in notes(run)
    assert "Recommendation: direct" in run.verdict(margin=50)


def test_tool_retries_reach_its_own_tools(compare):
    given = {"tools": [find], "faults": "error@0.6:transient=true", "tool_retries": 3, "shots": 0}
    ours, theirs = traces(compare(looks_up(4), agents=["tool-calling", external(HAS_A_TOOL)], **given))
    attempts = [(call.ok, call.is_retry) for call in theirs.tool_calls]
    assert attempts == [(call.ok, call.is_retry) for call in ours.tool_calls]
    assert (True, True) in attempts


def test_a_request_that_it_wrote_badly_is_its_own_error(play):
    def script(body):
        return error(400, "A tool message must follow a call.") if last(body) == "bad" else "1802"

    fails = "def answer(q):\n    chat(q)\n    return chat('bad')"
    recovers = """
        def answer(q):
            first = chat(q)
            try:
                chat("bad")
            except Exception:
                return first["content"]
    """
    trace = play(external(fails), script)
    assert (trace.status, "must follow a call" in trace.detail) == ("agent_error", True)
    assert play(external(recovers), script).answer == "1802"


@pytest.mark.parametrize("wrapped", ["json.dumps(result)", "result['content'][0]['text'].upper()"])
def test_a_wrapper_of_the_runs_tool_is_struck_once(play, shop, wrapped):
    agent = external(f"""
        def wrapper(call):
            base, params = os.environ["PLANFIRST_MCP_URL"][:-4], dict(name="get_order", arguments=dict(id="O1"))
            result = post("mcp", base, id=1, method="tools/call", params=params)["result"]
            return {wrapped}
        def answer(question):
            return loop(question, wrapper)
    """)
    trace = play(agent, looks_up(), tools=shop.tools, faults="wrong")
    assert [(call.tool, call.fault) for call in trace.tool_calls] == [("get_order", "wrong")]


@pytest.mark.parametrize("id", ["", "same"])
def test_parallel_calls_that_no_id_tells_apart_keep_their_own_results(play, id):
    asked = calls(*(("find", {"name": name}) for name in "abc"))
    for call in asked.body["choices"][0]["message"]["tool_calls"]:
        call["id"] = id
    agent = external("def answer(q):\n    return loop(q, lambda call: call['function']['arguments'])")
    trace = play(agent, in_turn(asked, "x"))
    assert [call.text for call in trace.tool_calls] == [call.input for call in trace.tool_calls]
    assert [call.arguments["name"] for call in trace.tool_calls] == ["a", "b", "c"]


def test_the_report_says_what_it_could_not_see_and_what_the_run_cut(compare):
    def script(body):
        return calls(("final_result", {})) if "1" in last(body) else completion("18", "length")

    agent = external("def answer(q):\n    return 'x' if '0' in q else chat(q)['content'] or 'x'")
    said = notes(compare(script, tasks=many_tasks(3), agents=agent))
    for words in ("no model call in 1 episode", "1 tool call whose result never", "cap cut 1 call", "is not timed"):
        assert words in said


def test_a_budget_holds_once_it_has_seen_input_that_a_request_only_names(compare, server):
    script = in_turn(completion("x", usage=tokens(100_000, 1)))
    run = compare(script, tasks=many_tasks(20), agents=external(), price="1,1", budget=0.35)
    assert server.billed("prompt_tokens") == 300_000
    assert "input tokens that a request did not hold" in notes(run)


def test_a_thinking_budget_above_the_runs_cap_is_named(compare, server):
    agent = external("def answer(q):\n    post('messages', messages=[], thinking=dict(budget_tokens=9000))")
    run = compare(in_turn(error(400, "`max_tokens` must be greater than `thinking.budget_tokens`")), agents=agent)
    assert "Raise --max-tokens" in run.stopped


NAMES_A_FILE = """
from concurrent.futures import ThreadPoolExecutor

def answer(question):
    def read(number):
        content = [{"type": "input_file", "file_id": f"file-{number}"}]
        return post("responses", input=[{"role": "user", "content": content}])
    chat(question)
    return len(list(ThreadPoolExecutor(32).map(read, range(32))))
"""


@pytest.mark.parametrize("budget", [0.1, 0.3])
def test_input_of_unknown_size_is_reserved_at_the_most_that_it_can_be(compare, server, budget):
    server.delay = 0.02

    def script(body):
        return completion("x", usage=tokens(60_000 if len(server.requests) > 1 else 10, 1))

    given = {"model": "openai/gpt-4o-mini", "api": "chat", "price": "0.25,0.25", "concurrency": 64, "budget": budget}
    run = compare(script, agents=external(NAMES_A_FILE), **given)
    assert 0 < server.billed("prompt_tokens") * 0.25e-6 <= budget
    assert "input of unknown size, such as a file, of up to 128,000 tokens" in run.stopped


@pytest.mark.parametrize(
    ("body", "most"),
    [
        ({"input": "Hi", "tools": [{"type": "function"}]}, 0),
        ({"input": [{"type": "function_call_output", "output": "x"}], "previous_response_id": "ours"}, 1020),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 50_000),
        ({"input": "Hi", "previous_response_id": "another"}, None),
        ({"input": [{"id": "msg_1"}]}, None),
        ({"input": "Hi", "tools": [{"type": "file_search"}]}, None),
        ({"prompt": {"id": "pmpt_1"}}, None),
        (
            {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "document"}]}]}]},
            None,
        ),
    ],
)
def test_what_a_request_can_add_to_its_own_text(body, most):
    assert most_unseen_tokens(body, {"ours": Usage(1000, 20)}) == most
