"""What particular providers are reported to do, each played by a loopback server."""

import asyncio
import json

import pytest

from planfirst.messages import Request, say
from planfirst.models.failures import classify
from planfirst.models.prices import listed_price
from planfirst.models.providers import EXAMPLE_MODEL
from tests.conftest import ROOT, many_tasks, notes, traces
from tests.scripted import Raw, Stream, atlas_reader, calls, completion, error, in_turn, role_of, text_of, tokens

SUM = ("Calculator", {"expression": "1800 + 2"})
FINISH = "Action: Finish[1802]"


def test_gpt_5_4_takes_tools_with_reasoning_only_through_responses(compare, server):
    message = (
        "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
    )

    def script(body):
        if "tools" in body and "input" not in body:
            return error(400, message, param="reasoning_effort")
        return FINISH if role_of(body) == "react" else "1802"

    given = {"agents": "react,tool-calling", "tools": "calculator", "reasoning_effort": "low", "concurrency": 1}
    assert "--api responses" in compare(script, **given).stopped
    assert {body.get("reasoning_effort") for body in server.sent} == {"low"}
    assert list(compare(script, api="responses", **given).episodes()["score"]) == [1, 1]


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"reasoning_effort": "minimal"}, "'reasoning_effort' does not support 'minimal'. Supported values: 'low'."),
        ({"temperature": 0.7}, "'temperature' does not support 0.7. Only the default (1) is supported."),
        ({"extra_body": {"seed": 1}}, "Unknown name 'seed'."),
        ({"service_tier": "flex"}, "Invalid service_tier argument."),
    ],
)
def test_a_setting_that_the_user_gave_is_never_dropped(compare, server, api, given, message):
    stopped = compare(in_turn(error(400, message), "1802"), agents="direct", api=api, **given).stopped
    assert message in stopped
    assert f"You set `{next(iter(given.get('extra_body', given)))}`" in stopped
    assert len(server.requests) == 1


def test_a_setting_is_not_changed_for_one_agent_after_another_has_run_with_it(compare, server):
    def script(body):
        if "tools" in body and "temperature" in body:
            return error(400, "temperature is not supported with tools")
        return "1802"

    given = {"agents": "direct,tool-calling", "tools": "calculator", "tasks": many_tasks(3), "concurrency": 1}
    compare(script, **given | {"agents": "direct"}, out="run")
    assert ":temperature=default" in compare(script, **given, out="run").stopped
    assert all("temperature" in body for body in server.sent)
    assert compare(script, model="scripted:temperature=default", **given).stopped is None


def test_a_reply_from_before_a_setting_was_given_up_is_asked_for_again(compare, server):
    adapted = asyncio.Event()

    async def script(body):
        if "tools" in body:
            if "temperature" in body:
                return error(400, "temperature is not supported with tools")
            asyncio.get_running_loop().call_later(0.3, adapted.set)
            return "default"
        await adapted.wait()
        return "zero" if "temperature" in body else "default"

    run = compare(script, agents="direct,tool-calling", tools="calculator")
    assert [trace.answer for trace in traces(run)] == ["default", "default"]


def test_openais_error_for_reaching_the_cap_truncates_that_episode(compare, server):
    at_cap = error(400, "Could not finish the message because max_tokens or model output limit was reached.")
    rows = compare(in_turn(at_cap, "1802"), agents="direct", tasks=many_tasks(2), concurrency=1).episodes()
    assert sorted(zip(rows["status"], rows["output_tokens"], strict=True)) == [("answered", 2), ("truncated", 32_000)]
    assert [body["max_tokens"] for body in server.sent] == [32_000, 32_000]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_every_array_in_a_schema_has_items(play, server, api):
    def plot(point: tuple[int, int], named: list[tuple[str, float]], anything: list):
        """Plots."""

    def arrays(schema):
        if isinstance(schema, dict) and schema.get("type") == "array":
            yield schema
        for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
            yield from arrays(part)

    play("tool-calling", in_turn("x"), tools=[plot], api=api)
    found = list(arrays(server.requests[0]["tools"]))
    assert (len(found), found[0]["items"]) == (4, {"type": "integer"})
    assert all(isinstance(array["items"], dict) for array in found)


def test_the_model_that_is_suggested_has_a_price_and_no_retiring_one_is_named():
    assert listed_price(EXAMPLE_MODEL)
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.toml")]
    sources = [path for folder in ("core", "models", "experiments", "tasks") for path in (ROOT / folder).rglob("*.py")]
    lines = [line for path in [*pages, *sources] for line in path.read_text().splitlines()]
    naming = [line for line in lines if any(name in line for name in ("gpt-4o", "gpt-4.1", "gpt-5-mini", "gpt-5-nano"))]
    assert [line for line in naming if "recorded" not in line] == []


@pytest.mark.parametrize(
    ("field", "state", "complaint"),
    [
        ("reasoning_content", "Add them.", "Missing `reasoning_content` field in the assistant message at index 2."),
        ("reasoning_content", "Add them.", "thinking is enabled but reasoning_content is missing in assistant message"),
        (
            "reasoning_details",
            [{"type": "reasoning.encrypted", "data": "c2lnbmVk", "format": "google-gemini-v1"}],
            "Gemini models require OpenRouter reasoning details to be preserved. A thought_signature is missing.",
        ),
        ("reasoning", "Add them.", "reasoning is required in an assistant message with tool calls"),
    ],
    ids=["DeepSeek", "Kimi", "OpenRouter", "Ollama"],
)
def test_reasoning_goes_back_with_its_calls_and_worked_examples_get_a_blank(compare, server, field, state, complaint):
    def script(body):
        if any(message.get("tool_calls") and not message.get(field) for message in body["messages"]):
            return error(400, complaint)
        return "1802" if body["messages"][-1]["role"] == "tool" else calls(SUM, **{field: state})

    run = compare(script, agents="tool-calling", tasks="atlas", limit=3, concurrency=1)
    assert list(run.episodes()["status"]) == ["answered"] * 3
    assert server.sent[-1]["messages"][-2][field] == state
    assert len(server.sent) <= 8, "only the calls that were already under way are refused"


def test_streamed_reasoning_details_are_joined_before_they_go_back(play, server):
    def piece(**delta):
        return {"choices": [{"delta": delta}]}

    block = {"type": "reasoning.text", "index": 0}
    call = {"index": 0, "id": "a", "function": {"name": "Calculator", "arguments": '{"expression"'}}
    chunks = [
        piece(reasoning_details=[block | {"text": "Add "}]),
        piece(reasoning_details=[block | {"text": "them.", "signature": "signed"}]),
        piece(tool_calls=[call]),
        piece(tool_calls=[{"index": 0, "function": {"arguments": ': "1800 + 2"}'}}]),
    ]

    async def agent(episode):
        question = say("user", question="x")
        reply = (await episode.send(Request((question,), stream=True), "agent")).reply
        await episode.send(Request((question, reply.as_message())), "agent")
        return reply.native_calls[0].arguments

    assert play(agent, in_turn(Stream(chunks), "x")).answer == '{"expression": "1800 + 2"}'
    assert server.sent[1]["messages"][1]["reasoning_details"] == [block | {"text": "Add them.", "signature": "signed"}]


def test_gemini_3s_temperature_is_in_the_docs():
    (note,) = [line for line in (ROOT / "docs/running.md").read_text().splitlines() if "Gemini 3" in line]
    assert ":temperature=default" in note


def test_vllms_cap_is_lowered_and_not_removed(compare, server):
    complaint = error(400, "max_tokens=4096 cannot be greater than max_model_len=max_total_tokens=2048.")
    run = compare(lambda body: complaint if body["max_tokens"] > 2048 else "1802", agents="direct")
    assert [body["max_tokens"] for body in server.sent] == [32_000, 16_000, 8000, 4096, 2048]
    assert "the output cap was lowered to 2048" in notes(run)


def test_ollama_silently_dropping_old_messages_is_warned_of(compare):
    def page(number: int):
        """Reads a page."""
        return f"Page {number}. " + "cat " * 380

    def script(body):
        fitting = min(4090, sum(len(text_of(message).split()) + 10 for message in body["messages"]))
        turn = sum("Page " in text_of(message) for message in body["messages"])
        return completion(f"Action: page[{turn}]" if turn < 12 else FINISH, usage=tokens(fitting, 5))

    with pytest.warns(UserWarning, match="OLLAMA_CONTEXT_LENGTH"):
        run = compare(script, agents="react", tools=[page], max_steps=13, observation_limit=3000, model="ollama/m")
    assert max(sum(call.part_tokens) for call in traces(run)[0].model_calls) < 5500
    assert "OLLAMA_CONTEXT_LENGTH" in notes(run)


def gemini_429(*details):
    message = "You exceeded your current quota, please check your plan and billing details."
    return Raw([{"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}], 429)


def retry_info(delay):
    return {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}


def quota(id):
    return {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": id}]}


def test_geminis_wait_is_read_from_the_body(play, server):
    each_minute = quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier")
    assert play("direct", in_turn(gemini_429(each_minute, retry_info("0.3s")), "1802")).answer == "1802"
    assert server.times[1] - server.times[0] >= 0.3
    assert classify(429, gemini_429(retry_info("55s")).body, {}).retry_after == 55


@pytest.mark.parametrize(
    ("api", "response"),
    [
        ("chat", gemini_429(quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), retry_info("20s"))),
        (
            "messages",
            error(429, "Over.", type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        ),
        ("messages", error(400, "You have reached your specified API usage limits.", type="invalid_request_error")),
    ],
)
def test_a_quota_that_is_used_up_stops_the_run_at_once_and_it_resumes(compare, server, api, response):
    given = {"agents": "direct", "tasks": many_tasks(3, "1802"), "api": api, "concurrency": 1, "out": "run"}
    assert "Raise the account's limit" in compare(in_turn(response), **given).stopped
    assert len(server.requests) <= 2
    assert list(compare(in_turn("1802"), **given).episodes()["score"]) == [1, 1, 1]


@pytest.mark.parametrize("agent", ["react", "rewoo", "tool-calling"])
def test_geminis_filter_is_a_refusal_and_no_repair_is_paid_for(play, server, agent):
    trace = play(agent, in_turn(completion(None, "content_filter: PROHIBITED_CONTENT")), tools="calculator")
    assert (trace.status, len(server.requests)) == ("refused", 1)


MALFORMED_CALLS = {
    "Gemini": completion(None, "function_call_filter: MALFORMED_FUNCTION_CALL"),
    "OpenRouter": Raw(
        {
            "choices": [{"message": {}, "finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}],
            "usage": tokens(100, 10),
        }
    ),
    "Groq": error(400, "Failed to call a function.", code="tool_use_failed", failed_generation="<function=Calculator>"),
    "llama.cpp": error(500, "Failed to parse tool call arguments as JSON: parse error at line 1"),
    "passed on": completion(None, tool_calls=[{"id": "a", "function": {"name": "Calculator", "arguments": '{"e'}}]),
    "as text": completion(f"<tool_call>{json.dumps({'name': 'Calculator', 'arguments': {}})}"),
}


@pytest.mark.parametrize("response", MALFORMED_CALLS.values(), ids=MALFORMED_CALLS)
def test_a_malformed_call_is_the_same_format_fault_on_every_route(play, response):
    repaired = play("tool-calling", in_turn(response, calls(SUM), "1802"), tools="calculator")
    assert (repaired.answer, len(repaired.model_calls), len(repaired.tool_calls)) == ("1802", 3, 1)
    assert repaired.model_calls[0].reply.usage.input > 0
    lost = play("tool-calling", in_turn(response), tools="calculator")
    assert (lost.status, len(lost.model_calls)) == ("format_error", 3)


def test_a_run_stops_early_if_one_agents_calls_all_fail(compare, server):
    reader = atlas_reader()

    def script(body):
        return error(500, "Internal error") if "tools" in body else reader(body)

    run = compare(script, agents="react,rewoo,tool-calling", tasks="atlas", limit=60, retries=0, concurrency=2)
    assert "the agent tool-calling on scripted" in run.stopped
    assert len(run.episodes()) < 40
