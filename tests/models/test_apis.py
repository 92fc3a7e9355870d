"""The three APIs: the same results through each, and what each one must send."""

import json
from pathlib import Path

import pytest
from anthropic.types.message_create_params import MessageCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pandas.testing import assert_frame_equal

import planfirst
from planfirst.experiments.analysis.results import LATENCIES
from planfirst.experiments.setup.settings import read_settings
from planfirst.runtime.models import read_models
from tests.conftest import notes, traces, write_tasks
from tests.scripted import (
    Raw,
    ScriptedServer,
    atlas_reader,
    by_role,
    calls,
    completion,
    error,
    events,
    in_turn,
    role_of,
    tokens,
)

APIS = ["chat", "responses", "messages"]
SUM = ("Calculator", {"expression": "1800 + 2"})
PLAN = "Plan: Add.\n#E1 = Calculator[1800 + 2]\nPlan: Again.\n#E2 = Calculator[#E1]"

each_api = pytest.mark.parametrize("api", APIS)


def test_one_grid_gives_the_same_rows_through_all_three(compare, server):
    reader, results = atlas_reader(), {}

    def script(body):
        # A model that runs on, as real ones do: the Responses API has no stop strings to prevent it.
        reply = reader(body)
        if role_of(body) == "react" and not body.get("stop"):
            reply += "\nObservation: It is 7.\nAction: Finish[7]"
        reply = completion(reply) if isinstance(reply, str) else reply
        details = {
            "prompt_tokens_details": {"cached_tokens": 100},
            "completion_tokens_details": {"reasoning_tokens": 0},
        }
        return Raw(reply.body | {"usage": tokens(len(body["messages"]) * 300, 20, **details)})

    grid = {"agents": "direct,react,rewoo,llmcompiler,tool-calling", "faults": "none,empty@0.5", "price": "1,4,0.1"}
    for api in APIS:
        server.reset()
        rows = compare(script, tasks="atlas", limit=6, api=api, **grid).episodes()
        results[api] = rows.drop(columns=LATENCIES).sort_values(["task_id", "agent", "fault"], ignore_index=True)
        assert set(server.paths) == {"/v1/chat/completions" if api == "chat" else f"/v1/{api}"}
    working = results["chat"].query("fault == 'none' and agent != 'direct'")
    assert (len(results["chat"]), set(working["score"])) == (60, {1})
    assert_frame_equal(results["responses"], results["chat"])
    assert_frame_equal(results["messages"], results["chat"])


@pytest.mark.parametrize(
    ("api", "fields"), [("responses", ResponseCreateParamsBase), ("messages", MessageCreateParamsBase)]
)
def test_only_fields_that_the_sdk_knows_are_sent(compare, server, api, fields):
    given = {"agents": "react,rewoo:json=true,llmcompiler,tool-calling", "tasks": "atlas", "limit": 1}
    compare(in_turn("1802"), api=api, reasoning_effort="low", **given)
    # Claude's newest models take no temperature, so its SDK has dropped the field. The older ones still do.
    assert {name for body in server.sent for name in body} <= {*fields.__annotations__, "stream", "temperature"}


@each_api
def test_a_plans_lines_arrive_as_they_are_streamed(play, api):
    trace = play("llmcompiler", by_role(planner=PLAN + "\n", joiner="Answer: 1802"), tools="calculator", api=api)
    assert (trace.answer, len(trace.model_calls[0].reply.line_seconds)) == ("1802", 4)


@pytest.mark.parametrize(
    ("api", "schema_of"),
    [
        ("chat", lambda body: body["response_format"]["json_schema"]["schema"]),
        ("responses", lambda body: body["text"]["format"]["schema"]),
        ("messages", lambda body: body["output_config"]["format"]["schema"]),
    ],
)
def test_structured_output_is_asked_for(play, server, api, schema_of):
    play("rewoo:json=true", in_turn("{}"), tools="calculator", api=api)
    assert "steps" in schema_of(server.sent[0])["properties"]


@each_api
@pytest.mark.parametrize(("finish", "status"), [("length", "truncated"), ("content_filter", "refused")])
def test_why_a_reply_ended(play, api, finish, status):
    assert play("direct", in_turn(completion("18", finish)), api=api).status == status


@each_api
def test_cached_written_and_reasoning_tokens_are_read(play, api):
    details = {"prompt_tokens_details": {"cached_tokens": 800, "cache_write_tokens": 150}}
    reported = tokens(1000, 50, completion_tokens_details={"reasoning_tokens": 40}, **details)
    usage = play("direct", in_turn(completion("x", usage=reported)), api=api).model_calls[0].reply.usage
    assert (usage.input, usage.cached, usage.cache_written, usage.output, usage.reasoning) == (1000, 800, 150, 50, 40)


@each_api
def test_errors_mean_the_same(compare, play, api):
    assert play("direct", in_turn(error(529, "Overloaded"), Raw("{"), "1802"), api=api).answer == "1802"
    assert play("direct", in_turn(error(400, "prompt is too long")), api=api).status == "context_overflow"
    assert "Set OPENAI_API_KEY" in compare(in_turn(error(401, "Who?")), api=api).stopped


@pytest.mark.parametrize(
    ("api", "stream"),
    [
        ("responses", events({"type": "response.created", "response": {}})),
        ("responses", events({"type": "error", "code": "server_error", "message": "Oops"})),
        ("responses", events({"type": "response.failed", "response": {"error": {"code": "server_error"}}})),
        ("messages", events({"type": "message_start", "message": {"usage": {"input_tokens": 9}}})),
        ("messages", events({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})),
    ],
)
def test_a_stream_that_fails_before_its_first_line_is_tried_again(play, api, stream):
    trace = play("llmcompiler", in_turn(stream, PLAN, "Answer: 1802"), tools="calculator", api=api)
    assert (trace.answer, len(trace.tool_calls)) == ("1802", 2)


def test_encrypted_reasoning_goes_back_unchanged_and_nothing_is_stored_at_openai(play, server):
    script = in_turn(calls(SUM, reasoning_content="Add them"), "1802")
    trace = play("tool-calling", script, tools="calculator", api="responses", reasoning_effort="low")
    first, second = server.sent
    assert (first["store"], first["include"]) == (False, ["reasoning.encrypted_content"])
    assert first["reasoning"] == {"effort": "low"}
    reasoning, call, result = second["input"][-3:]
    assert (reasoning["encrypted_content"], call["call_id"]) == ("meht ddA", result["call_id"])
    assert (trace.answer, trace.model_calls[0].reply.reasoning) == ("1802", "Add them")


def test_signed_thinking_goes_back_unchanged_and_parallel_results_share_a_turn(play, server):
    script = in_turn(calls(SUM, SUM, content="Twice.", reasoning_content="Add them"), "1802")
    play("tool-calling", script, tools="calculator", api="messages", reasoning_effort="low")
    assert (server.sent[0]["thinking"], server.sent[0]["output_config"]) == ({"type": "adaptive"}, {"effort": "low"})
    made, results = server.sent[1]["messages"][-2:]
    assert made["content"][0] == {"type": "thinking", "thinking": "Add them", "signature": "meht ddA"}
    assert [block["type"] for block in made["content"]] == ["thinking", "text", "tool_use", "tool_use"]
    assert [block["tool_use_id"] for block in results["content"]] == [block["id"] for block in made["content"][2:]]


@each_api
def test_reasoning_still_goes_back_when_a_run_is_resumed_between_turns(compare, server, api):
    given = {"agents": "tool-calling", "tools": "calculator", "api": api, "out": "run"}
    compare(in_turn(calls(SUM, reasoning_content="Add them"), error(402, "Pay")), **given)
    unanswered = server.sent[-1]
    server.reset()
    assert traces(compare(in_turn("1802"), **given))[0].answer == "1802"
    assert server.sent == [unanswered]


@pytest.mark.parametrize(
    ("spec", "given", "api"),
    [
        ("openai/m", {}, "responses"),
        ("azure/m", {}, "responses"),
        ("anthropic/m", {}, "messages"),
        ("gemini/m", {}, "chat"),
        ("local", {}, "chat"),
        ("openai/m", {"base_url": "http://127.0.0.1:1/v1"}, "chat"),
        ("openai/m:base_url=http://127.0.0.1:1/v1", {}, "chat"),
        ("openai/m", {"extra_body": {"store": False}}, "responses"),
        ("anthropic/m", {"extra_body": {"top_k": 1}}, "messages"),
        ("openai/m", {"base_url": "https://eu.api.openai.com/v1"}, "responses"),
        ("openai/m", {"base_url": "https://api.openai.com.example/v1"}, "chat"),
        ("openai/m", {"api": "chat"}, "chat"),
        ("openai/m:api=messages", {"api": "chat"}, "messages"),
    ],
)
def test_the_default_api(monkeypatch, spec, given, api):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.example/")
    assert read_models([spec], read_settings(given))[spec].api == api


def test_anthropics_own_variable_for_a_gateway_is_honoured(compare, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    compare(model="anthropic/m", base_url=None, agents="direct")
    assert server.paths == ["/v1/messages"]


def test_a_write_to_the_cache_for_an_hour_costs_twice_the_input(compare):
    usage = {"input_tokens": 1, "output_tokens": 1, "cache_creation_input_tokens": 20_000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 10_000, "ephemeral_5m_input_tokens": 10_000}
    reply = Raw(
        {"type": "message", "content": [{"type": "text", "text": "x"}], "stop_reason": "end_turn", "usage": usage}
    )
    run = compare(in_turn(reply), api="messages", agents="direct", price="3,0,0.3,3.75")
    assert run.episodes()["cost_usd"][0] == run._results.spending.dollars == pytest.approx(0.060 + 0.0375 + 3e-6)


def test_a_stored_run_keeps_its_api(compare, server):
    given = {"tasks": write_tasks(("a?", "x"), ("b?", "x")), "agents": "direct", "out": "run"}
    compare(api="messages", limit=1, **given)
    compare(**given)
    assert server.paths == ["/v1/messages"] * 2
    with pytest.raises(planfirst.InputError, match="--api of scripted was"):
        compare(api="responses", **given)


def test_models_on_two_servers_and_one_model_at_two_efforts_share_a_grid(compare, server, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "sk-the-other-key")
    other = ScriptedServer(in_turn("1802"))
    models = [
        "m:reasoning_effort=low",
        "m:reasoning_effort=high:max_tokens=99",
        f"m:base_url={other.url}:api=responses:key_env=OTHER_KEY",
    ]
    try:
        run = compare(in_turn("wrong"), model=models, agents="direct", concurrency=1)
    finally:
        other.close()
    assert dict(run.episodes()[["model", "score"]].to_numpy()) == dict(zip(models, [0, 0, 1], strict=True))
    assert {(body["reasoning_effort"], body["max_tokens"]) for body in server.sent} == {("low", 32_000), ("high", 99)}
    assert (other.paths, other.headers[0]["Authorization"]) == (["/v1/responses"], "Bearer sk-the-other-key")
    assert "other-key" not in str([dict(headers) for headers in server.headers])
    assert b"sk-the-other-key" not in Path(run.folder, "run.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("m:effort=low", "reasoning_effort"),
        ("m:api=response", "responses"),
        ("m:key_env=sk-pasted-key-by-mistake", "is not set"),
        ("local:key_env=HOME", "runs on this machine"),
        ("m:api=messages:service_tier=flex", "no flex tier"),
    ],
)
def test_a_wrong_option_is_explained(compare, model, message):
    with pytest.raises(planfirst.InputError, match=message) as caught:
        compare(model=model)
    assert "pasted" not in str(caught.value)


def test_anthropics_key_goes_only_to_anthropics_models(compare, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-secret")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token-secret")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: header-secret")
    compare(agents="direct", model="vllm/m", api="messages")
    compare(agents="direct", model="anthropic/m", api="messages")
    assert "secret" not in str(dict(server.headers[0]))
    assert "sk-ant-secret" in str(dict(server.headers[1]))


def marked(blocks, mark):
    return [json.dumps(block) for block in blocks if mark in json.dumps(block)]


def test_claude_is_asked_to_cache_by_one_rule_for_all_agents(compare, server):
    agents = "direct,react,rewoo,tool-calling"
    compare(atlas_reader(), tasks="atlas", limit=2, agents=agents, model="anthropic/claude-haiku-4-5", api="messages")
    prefixes = set()
    for sent, body in zip(server.sent, server.requests, strict=True):
        blocks = [*sent["system"], *(block for turn in sent["messages"] for block in turn["content"])]
        end_of_prefix, *end_of_prompt = marked(blocks, "cache_control")
        is_a_loop = role_of(body) in ("react", "functions")
        assert end_of_prompt == ([json.dumps(blocks[-1])] if is_a_loop else [])
        prefixes.add((role_of(body), end_of_prefix))
    assert sorted(role for role, _ in prefixes) == ["direct", "functions", "planner", "react", "solver"]


@pytest.mark.parametrize(("api", "field"), [("chat", "messages"), ("responses", "input")])
@pytest.mark.parametrize(("model", "marks"), [("openai/gpt-5.6", 1), ("openai/gpt-6-luna", 1), ("openai/gpt-5.4", 0)])
def test_from_gpt_5_6_the_fixed_prefix_is_marked_for_all_agents(compare, server, api, field, model, marks):
    compare(atlas_reader(), tasks="atlas", limit=2, agents="direct,react,rewoo,tool-calling", model=model, api=api)
    found = [marked(sent[field], "prompt_cache_breakpoint") for sent in server.sent]
    assert {len(blocks) for blocks in found} == {marks}
    prefixes = {(role_of(body), *blocks) for body, blocks in zip(server.requests, found, strict=True)}
    assert len(prefixes) == 5, "one for each role, whatever the question"


def test_a_server_that_refuses_cache_marks_is_not_sent_them(compare, server):
    def script(body):
        return error(400, "Unknown field: cache_control") if "cache_control" in json.dumps(body) else "1802"

    run = compare(script, agents="direct", model="openrouter/anthropic/claude-haiku-4.5")
    assert run.episodes()["score"][0] == 1
    assert "prompt caching was not asked for" in notes(run)
    assert "has no prompt cache" in notes(run)


def test_anthropics_compatibility_layer_is_warned_of():
    with pytest.warns(UserWarning, match="no prompt cache.*--api messages"):
        read_models(["anthropic/claude-haiku-4-5"], read_settings({"api": "chat"}))


def test_bounds_that_anthropic_refuses_are_moved_out_of_a_schema(compare, server):
    compare(in_turn("x"), agents="revise", tasks="atlas", limit=1, model="anthropic/m", api="messages")
    schema = server.sent[0]["output_config"]["format"]["schema"]
    assert "maxItems" in json.dumps(schema)
    assert '"maxItems"' not in json.dumps(schema)


@pytest.mark.parametrize(
    ("options", "complaint", "named"),
    [
        (
            "temperature=0.5:reasoning_effort=low",
            "`temperature` may only be 1 when thinking is enabled.",
            "temperature",
        ),
        ("reasoning_effort=none", "thinking.type: disabled is not supported for this model.", "reasoning_effort"),
    ],
)
def test_a_clash_with_thinking_names_the_setting_that_the_user_gave(compare, options, complaint, named):
    def script(body):
        return error(400, complaint)

    run = compare(script, agents="direct", model=f"anthropic/m:{options}", api="messages")
    assert f"You set `{named}`" in run.stopped
