"""Each format's traps, in the smallest file that has them."""

import json

import pytest

import planfirst
from tests.traces.logs import Log, counts, save, shop_log

ASKED = "Where is A-17?"
RESULT = "Error: 429 Too Many Requests"
CHAT = [
    {"role": "user", "content": ASKED},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "track", "arguments": '{"id": "A-17"}'}}]},
    {"role": "tool", "tool_call_id": "c", "content": RESULT},
    {"role": "assistant", "content": "I cannot tell."},
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": ASKED}]},
    {"type": "function_call", "call_id": "c", "name": "track", "arguments": '{"id": "A-17"}'},
    {"type": "function_call_output", "call_id": "c", "output": RESULT},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "I cannot tell."}]},
]
MESSAGES = [
    {"role": "user", "content": ASKED},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "track", "input": {"id": "A-17"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": RESULT}]},
    {"role": "assistant", "content": [{"type": "text", "text": "I cannot tell."}]},
]
GENAI = [
    {"role": "user", "parts": [{"type": "text", "content": ASKED}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "track", "arguments": {"id": "A-17"}}]},
    {"role": "user", "parts": [{"type": "tool_call_response", "id": "c", "response": RESULT}]},
    {"role": "assistant", "parts": [{"type": "text", "content": "I cannot tell."}]},
]


# Each writes the model call that gave message `n`: 2,000 tokens in, of which 1,500 cached, and 10 out.
def chat_completions(n):
    usage = {"prompt_tokens": 2000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 1500}}
    return [{"request": {"messages": CHAT[:n]}, "response": {"choices": [{"message": CHAT[n]}], "usage": usage}}]


def responses(n):
    usage = {"input_tokens": 2000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 1500}}
    output = [{"type": "reasoning", "summary": []}, RESPONSES[n]]
    return [{"request": {"input": RESPONSES[:n]}, "response": {"id": f"r{n}", "output": output, "usage": usage}}]


def responses_kept_by_the_server(n):
    (record,) = responses(n)
    return [record | {"request": {"input": [RESPONSES[2]], "previous_response_id": "r1"}} if n == 3 else record]


def responses_in_a_conversation(n):
    (record,) = responses(n)
    return [record | {"request": {"input": [RESPONSES[n - 1]], "conversation": "conv_1"}}]


def messages(n):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 1500, "cache_creation_input_tokens": 400}
    return [{"request": {"messages": MESSAGES[:n]}, "response": MESSAGES[n] | {"usage": usage | {"output_tokens": 10}}}]


def genai_attributes(n):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(GENAI[:n]),
        "gen_ai.output.messages": json.dumps([GENAI[n]]),
        "gen_ai.usage.input_tokens": 2000,
        "gen_ai.usage.cache_read.input_tokens": 1500,
        "gen_ai.usage.output_tokens": 10,
    }


def flat_spans(n):
    return [{"context": {"trace_id": "t", "span_id": f"s{n}"}, "attributes": genai_attributes(n)}]


def otlp_with_a_span_round_each_call(n):
    typed = [
        {"key": key, "value": {"stringValue": value} if isinstance(value, str) else {"intValue": str(value)}}
        for key, value in genai_attributes(n).items()
    ]
    spans = [
        {"traceId": "t", "spanId": f"outer{n}", "attributes": typed},
        {"traceId": "t", "spanId": f"http{n}", "parentSpanId": f"outer{n}", "attributes": []},
        {"traceId": "t", "spanId": f"inner{n}", "parentSpanId": f"http{n}", "attributes": typed},
    ]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in spans]


def jaeger(n):
    tags = [{"key": key, "type": "string", "value": value} for key, value in genai_attributes(n).items()]
    return [{"data": [{"traceID": "t", "spans": [{"traceID": "t", "spanID": f"s{n}", "tags": tags}]}]}]


def older_openllmetry(n):
    def flattened(prefix, message):
        fields = {f"{prefix}.{name}": value for name, value in message.items() if name != "tool_calls"}
        for call in message.get("tool_calls", []):
            named = {"id": call["id"], **call["function"]}
            fields |= {f"{prefix}.tool_calls.0.{name}": value for name, value in named.items()}
        return fields

    attributes = {"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 2000, "gen_ai.usage.completion_tokens": 10}
    attributes |= {"gen_ai.usage.cache_read_input_tokens": 1500} | flattened("gen_ai.completion.0", CHAT[n])
    for place in range(n):
        attributes |= flattened(f"gen_ai.prompt.{place}", CHAT[place])
    return [{"trace_id": "t", "span_id": f"s{n}", "attributes": attributes}]


def langfuse_observations(n):
    usage = {"input": 500, "input_cached_tokens": 1500, "output": 10, "total": 2010}
    frame = {"id": f"o{n}", "trace_id": "t", "start_time": f"2026-01-05T10:00:0{n}Z", "type": "GENERATION"}
    return [frame | {"input": json.dumps(json.dumps(CHAT[:n])), "output": json.dumps(CHAT[n]), "usage_details": usage}]


def langsmith_in_two_rows(n):
    (record,) = chat_completions(n)
    frame = {"id": f"run{n}", "trace_id": "t", "dotted_order": f"{n}", "session_id": "project"}
    return [frame | {"run_type": "llm", "inputs": record["request"]}, frame | {"outputs": record["response"]}]


@pytest.mark.parametrize(
    "write",
    [
        *(chat_completions, responses, responses_kept_by_the_server, responses_in_a_conversation, messages),
        *(flat_spans, otlp_with_a_span_round_each_call, jaeger, older_openllmetry),
        *(langfuse_observations, langsmith_in_two_rows),
    ],
)
def test_each_format_gives_the_same_calls(write):
    audit = planfirst.audit(save([*write(1), *write(3)]))
    assert (*counts(audit), audit.totals.cached_tokens, audit.totals.turns) == (1, 2, 1, 4000, 20, 3000, 1)
    assert audit.findings.faults == ["rate-limit@1:tools=track"]


@pytest.mark.parametrize("conversation", [CHAT, RESPONSES, MESSAGES])
def test_a_whole_conversation_has_no_token_counts_and_none_is_made_up(conversation):
    audit = planfirst.audit(save([{"messages": conversation}] * 2))
    assert (*counts(audit), audit.totals.cost_usd) == (2, 4, 2, None, None, None)


def test_conversations_that_open_alike_stay_apart():
    audit = planfirst.audit(save([*chat_completions(1) * 3, *chat_completions(3) * 3]))
    assert counts(audit)[:3] == (3, 6, 3)


def test_a_call_that_failed_is_not_counted():
    failed = {"request": {"messages": CHAT[:3]}, "response": {"error": {"message": "overloaded"}}}
    audit = planfirst.audit(save([*chat_completions(1), failed, *chat_completions(3)]))
    assert counts(audit) == (1, 2, 1, 4000, 20)
    assert "it failed" in str(audit)


def test_a_conversation_whose_opening_is_missing_does_not_join_another():
    log = Log()
    for number in range(5):
        history = log.turn("Hi", reply=f"Hello, number {number}.")
        log.turn("Bye", history=history)
    assert planfirst.audit(save([*log.records[1::2], log.records[4]])).totals.conversations == 5


def test_overlapping_logs_with_no_response_ids_are_told_by_their_times():
    log = shop_log()
    for record in log.records:
        del record["response"]["id"]
    assert counts(planfirst.audit(save(log.records + log.records[5:]))) == counts(log.audit())


def test_a_log_that_holds_a_conversation_each_time_that_it_grows():
    records = shop_log().records
    requests = planfirst.audit(save(record["request"] for record in records))
    assert counts(requests)[:3] == (3, 9, 9)  # no row shows a conversation's last call
    rows = (
        {"messages": [*each["request"]["messages"], each["response"]["choices"][0]["message"]]}
        | {"usage": each["response"]["usage"]}
        for each in records
    )
    assert counts(planfirst.audit(save(rows))) == counts(planfirst.audit(save(records)))


def test_two_tracers_records_of_a_tool_call_are_one_call():
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track", "gen_ai.tool.call.id": "c"}
    tools = [
        {"trace_id": "t", "span_id": f"tool{n}", "start_time": 5 + n, "end_time": 9, "attributes": attributes}
        for n in range(2)
    ]
    assert planfirst.audit(save([*flat_spans(1), *tools, *flat_spans(3)])).totals.tool_calls == 1


STREAMS = {
    "chat": [
        {"choices": [{"delta": {"content": "One"}}], "usage": None},
        {"choices": [], "usage": {"prompt_tokens": 2000, "completion_tokens": 10}},
    ],
    "responses": [
        {"type": "response.output_text.delta", "delta": "One"},
        {"type": "response.completed", "response": {"usage": {"input_tokens": 2000, "output_tokens": 10}}},
    ],
    "messages": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 2000, "output_tokens": 1}}},
        {"type": "content_block_delta", "delta": {"text": "One"}},
        {"type": "message_delta", "usage": {"output_tokens": 10}},
    ],
}


@pytest.mark.parametrize("api", STREAMS)
def test_a_streamed_response_gives_its_usage(api):
    as_sent = "".join(f"data: {json.dumps(event)}\n\n" for event in STREAMS[api]) + "data: [DONE]\n\n"
    records = [{"request": {"messages": CHAT[:1]}, "response": STREAMS[api]}]
    records.append({"request": {"messages": CHAT[:3]}, "response": as_sent})
    assert counts(planfirst.audit(save(records))) == (1, 2, 1, 4000, 20)


def test_a_service_tier_and_an_hours_cache_have_their_own_prices():
    def cost(model, **response):
        record = {"request": {"model": model, "messages": CHAT[:1]}, "response": response}
        return planfirst.audit(save([record])).totals.cost_usd

    usage = {"input_tokens": 10_000, "output_tokens": 0}
    assert cost("gpt-5", usage=usage, service_tier="flex") == pytest.approx(cost("gpt-5", usage=usage) / 2)
    written = {"cache_creation_input_tokens": 10_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}}
    claude = "claude-sonnet-4-5"
    assert cost(claude, usage=usage | written) == pytest.approx(3 * cost(claude, usage=usage))
