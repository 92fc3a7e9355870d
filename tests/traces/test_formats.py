"""Each format's traps, in the smallest file that has them."""

import json

import pytest

import planfirst
from tests.traces.logs import counts, save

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
        *(chat_completions, responses, responses_kept_by_the_server, messages),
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
