"""Servers as they really vary, met through the real SDK."""

import asyncio
import json
import socket
from email.utils import formatdate
from pathlib import Path

import pytest

import planfirst
from planfirst.messages import Request, Usage, say
from planfirst.models.failures import classify
from planfirst.models.model import Model
from planfirst.models.providers import PROVIDERS, base_urls, locate
from planfirst.models.tokens import TokenCounter
from planfirst.models.usage import read_usage
from tests.conftest import notes, write_tasks
from tests.scripted import RESET, Raw, Stream, completion, delta, error, in_turn, last, tokens

FINISH = "Action: Finish[1802]"
THREE_TASKS = [("a?", "1802"), ("b?", "1802"), ("c?", "1802")]


@pytest.mark.parametrize(
    ("field", "message", "recorded"),
    [
        ("stop", "Unsupported parameter: 'stop' is not supported with this model.", "`stop` was not sent"),
        ("stop", "stopSequences is not enabled", "`stop` was not sent"),
        ("temperature", "'temperature' does not support 0.0 with this model.", "`temperature` was not sent"),
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens'.", "as `max_completion_tokens`"),
        ("temperature", "Bad request.", "`temperature` was not sent"),
    ],
)
def test_a_rejected_field_is_adapted_once_and_reported(compare, server, field, message, recorded):
    given = {"agents": "react", "concurrency": 1, "reasoning_effort": "low", "extra_body": {"seed": 1}, "out": "run"}
    given["tasks"] = write_tasks(*THREE_TASKS)
    compare(lambda body: error(400, message) if field in body else FINISH, limit=1, **given)
    server.reset()
    run = compare(**given)
    assert list(run.episodes()["score"]) == [1, 1, 1]
    assert len(server.requests) == 2
    assert recorded in notes(run)
    assert notes(run).count("was not sent") == 1, "nothing else was given up"


def test_a_reasoning_model_works_with_the_defaults(compare, server):
    def script(body):
        for field in ("max_tokens", "temperature", "stop"):
            if field in body:
                return error(400, f"Unsupported parameter: '{field}'", param=field)
        if body["messages"][0]["role"] == "system":
            return error(400, "'messages[0].role' does not support 'system' with this model.")
        return completion(FINISH, usage=tokens(90, 700, completion_tokens_details={"reasoning_tokens": 690}))

    rows = compare(script, agents="react", tasks=write_tasks(*THREE_TASKS)).episodes()
    assert list(rows["score"]) == [1, 1, 1]
    assert list(rows["reasoning_tokens"]) == [690] * 3
    assert server.requests[-1]["max_completion_tokens"] == 32_000


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 4096. This model supports at most 1500 completion tokens.",
        "This model's maximum context length is 2048 tokens. You requested 4196 (100 in the messages, "
        "4096 in the completion).",
    ],
)
def test_our_own_output_cap_is_never_blamed_on_the_agent(play, server, message):
    trace = play("direct", lambda body: error(400, message) if body["max_tokens"] > 1500 else "1802")
    assert trace.answer == "1802"
    assert server.requests[-1]["max_tokens"] > 1500 / 2


def test_neither_a_blank_stop_string_nor_n_is_ever_sent(play, server):
    async def agent(episode):
        return await episode.ask("x", stop=["\n", " ", "END"])

    play(agent, None)
    assert server.requests[0]["stop"] == ["END"]
    assert "n" not in server.requests[0]


@pytest.mark.parametrize(
    "failure",
    [
        Raw({"error": {"code": 502, "message": "Upstream error"}}),
        Raw({"choices": []}),
        Raw({"choices": [{"error": {"code": 429}, "message": {"content": "18"}}]}),
        Raw({"choices": [{"message": {"content": "18"}, "finish_reason": "error"}]}),
        Raw('{"choices": [{"mess'),
        Raw("null"),
        Raw("<html>Bad gateway</html>", 502),
        error(500, "context deadline exceeded"),
        error(529, "Overloaded"),
        error(429, "You exceeded your current quota, please check your plan and billing details."),
        RESET,
    ],
)
def test_a_transient_failure_is_retried_and_never_stored_as_a_reply(play, failure):
    assert play("direct", in_turn(failure, "1802")).answer == "1802"
    assert play("direct", in_turn(failure), retries=1).status == "model_error"


def test_a_stall_is_retried_and_is_not_latency(play):
    waits = iter([5, 0])
    trace = play("direct", lambda body: asyncio.sleep(next(waits), "1802"), request_timeout=0.5)
    assert (trace.answer, trace.latency) == ("1802", trace.model_calls[0].reply.seconds)


def test_a_429_holds_back_every_call_for_as_long_as_it_asks(compare, server):
    script = in_turn(Raw({"error": "slow down"}, 429, {"Retry-After": "0.3"}), "1802")
    rows = compare(script, agents="direct", tasks=write_tasks(*THREE_TASKS), concurrency=1).episodes()
    assert list(rows["score"]) == [1, 1, 1]
    assert server.times[1] - server.times[0] >= 0.3


def test_retry_after_in_each_spelling():
    assert classify(429, "", {"retry-after-ms": "250"}).retry_after == 0.25
    assert classify(429, "", {"retry-after": formatdate(0, usegmt=True)}).retry_after == 0
    assert classify(429, "", {"retry-after": "soon"}).retry_after is None


@pytest.mark.parametrize(
    ("failure", "hint"),
    [
        (error(429, "No quota", code="insufficient_quota"), "Add credit"),
        (error(400, "Your credit balance is too low"), "Add credit"),
        (error(401, "Who are you?"), "Set OPENAI_API_KEY"),
        (Raw([{"error": {"message": "API key not valid."}}], 400), "Set OPENAI_API_KEY"),
        (error(404, "The model `x` does not exist"), "model's name"),
        (Raw({"error": {"code": 402, "message": "Pay up"}}), "Pay up"),
        (Raw("", 307, {"Location": "/elsewhere"}), "base URL"),
        (Raw({"error": "Daily limit"}, 429, {"Retry-After": "86400"}), "Daily limit"),
    ],
)
def test_what_cannot_pass_stops_the_run_at_once_and_it_resumes(compare, server, failure, hint):
    given = {"agents": "direct", "tasks": write_tasks(*THREE_TASKS * 9), "concurrency": 1, "out": "run"}
    run = compare(in_turn(failure), **given)
    assert hint in run.stopped
    assert server.url in run.stopped
    assert len(server.requests) <= 2
    assert run.episodes().empty
    assert compare(in_turn("1802"), **given).summary()["accuracy"][0] == 1


def test_a_request_that_no_adaptation_fixes_stops_the_run_quoting_the_server(compare):
    assert "No idea what you want" in compare(in_turn(error(400, "No idea what you want"))).stopped


def test_a_refused_connection_stops_the_run_and_its_url_can_be_fixed(compare):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        stopped = compare(base_url=url, out="run").stopped
    assert url in stopped
    assert "connection refused" in stopped
    assert compare(out="run").stopped is None


def test_an_endpoint_that_stays_down_stops_the_run(compare, server):
    run = compare(
        in_turn(error(503, "down")), tasks=write_tasks(*THREE_TASKS * 99), retries=0, concurrency=1, keep_going=True
    )
    assert "20 calls in a row" in run.stopped
    assert len(server.requests) < 25


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (error(400, "Too many", code="context_length_exceeded"), "context_overflow"),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "context_overflow"),
        (error(500, "the request exceeds the available context size"), "context_overflow"),
        (error(400, "The input token count (9) exceeds the maximum number of tokens allowed"), "context_overflow"),
        (error(400, "Failed to call", code="tool_use_failed", failed_generation="rate limit"), "format_error"),
        (error(400, "Filtered by the content management policy"), "refused"),
    ],
)
def test_one_prompts_trouble_ends_that_episode_alone(compare, failure, status):
    run = compare(
        lambda body: failure if "b?" in last(body) else "1802", agents="direct", tasks=write_tasks(*THREE_TASKS)
    )
    assert sorted(run.episodes()["status"]) == sorted(["answered", "answered", status])


def test_silent_truncation_is_warned_of(compare):
    run = compare(in_turn(completion("x", usage=tokens(2048, 1))), tasks=write_tasks(("word " * 9000, "x")))
    assert "silently truncate" in notes(run)


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        (tokens(1000, 5, prompt_tokens_details={"cached_tokens": 800}), Usage(1000, 5, 800)),
        (tokens(1000, 5, prompt_cache_hit_tokens=800, prompt_cache_miss_tokens=200), Usage(1000, 5, 800)),
        (tokens(1000, 5, cached_tokens=800, prompt_tokens_details=None), Usage(1000, 5, 800)),
        (
            {
                "input_tokens": 150,
                "cache_read_input_tokens": 800,
                "cache_creation_input_tokens": 50,
                "output_tokens": 5,
            },
            Usage(1000, 5, 800, cache_written=50),
        ),
        ({"input_tokens": 9, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 8}}, Usage(9, 5, 8)),
        (tokens(10, 50, total_tokens=60, completion_tokens_details={"reasoning_tokens": 45}), Usage(10, 50, None, 45)),
        (tokens(10, 5, total_tokens=60, completion_tokens_details={"reasoning_tokens": 45}), Usage(10, 50, None, 45)),
        (tokens(10, 5, total_tokens=60), Usage(10, 50, None, 45)),
        (tokens("10", 5.0), Usage(10, 5)),
        (tokens(0, 0, total_tokens=0), Usage(77, 7, estimated=True)),
        (tokens(-1, None), Usage(77, 7, estimated=True)),
        ({"prompt_tokens": 10}, Usage(10, 7, estimated=True)),
        (None, Usage(77, 7, estimated=True)),
    ],
)
def test_usage_in_each_spelling(reported, usage):
    assert read_usage(reported, 77, 7) == usage


def test_missing_usage_is_a_labelled_estimate(compare):
    run = compare(in_turn(completion("1802", usage=False)), agents="direct")
    row = run.episodes().iloc[0]
    assert row["usage_estimated"]
    assert 20 < row["input_tokens"] < 60
    assert "are estimates" in notes(run)


async def streams(episode):
    lines = []
    request = Request((say("user", question="x"),), stream=True)
    call = await episode.send(request, "agent", lambda line, _: lines.append(line))
    return f"{lines} {call.text!r}"


@pytest.mark.parametrize(
    ("chunks", "output", "estimated"),
    [
        (
            [{"choices": []}, delta("a\n"), delta(None), delta("b", "stop"), {"choices": [], "usage": tokens(9, 3)}],
            3,
            False,
        ),
        (
            [delta("a", usage=tokens(9, 1)), delta("\n", usage=tokens(9, 2)), delta("b", "stop", usage=tokens(9, 3))],
            3,
            False,
        ),
        ([delta("a\nb", "stop", x_groq={"usage": tokens(9, 3)})], 3, False),
        ([delta("a\nb", "stop")], 1, True),
    ],
)
def test_a_streams_usage_is_the_bill_or_an_estimate(play, monkeypatch, chunks, output, estimated):
    monkeypatch.setattr(Model, "counter", TokenCounter(None))  # four bytes a token, whichever tokenizers are on disk
    trace = play(streams, in_turn(Stream(chunks)))
    usage = trace.model_calls[0].reply.usage
    assert trace.answer == "['a'] 'a\\nb'"
    assert (usage.output, usage.estimated) == (output, estimated)
    assert usage.input == (5 if estimated else 9)


def test_a_stream_that_breaks_off_is_no_reply(play):
    assert play(streams, in_turn(Stream([delta("a\nb")], done=False), "a\nb")).status == "model_error"


def test_a_key_goes_only_to_its_own_provider(compare, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai-secret")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-CallCache: header-secret")
    Path(".env").write_text("GROQ_API_KEY=gsk-groq-secret\n")
    for model in ["ollama/qwen3:8b", "groq/meta/llama", "openai/gpt", "meta/llama"]:
        compare(agents="direct", model=model)
    sent = {
        (body["model"], headers["Authorization"]) for body, headers in zip(server.requests, server.headers, strict=True)
    }
    assert sent == {
        ("qwen3:8b", "Bearer none"),
        ("meta/llama", "Bearer gsk-groq-secret"),
        ("gpt", "Bearer sk-openai-secret"),
        ("meta/llama", "Bearer sk-openai-secret"),
    }
    assert "secret" not in str(dict(server.headers[0]))


def test_a_base_url_is_not_for_a_model_that_has_a_provider_of_its_own():
    assert base_urls(["mine", "groq/judge"], "url") == {"mine": "url"}
    with pytest.raises(planfirst.InputError, match="several providers"):
        base_urls(["openai/gpt", "groq/judge"], "url")


def test_a_placeholder_key_is_not_struck_out_of_answers(play, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    assert play("direct", in_turn("anything")).answer == "anything"


@pytest.mark.parametrize("hiccup", [completion(""), error(400, "Bad request.")])
def test_one_hiccup_does_not_change_the_later_requests(compare, server, hiccup):
    run = compare(in_turn(hiccup, FINISH), agents="react", tasks=write_tasks(*THREE_TASKS), concurrency=1)
    assert "stop" in server.requests[-1]
    assert "not sent" not in notes(run)


def test_no_key_reaches_the_folder_or_the_terminal(cli, server, monkeypatch):
    key = "sk-very-secret-key"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    Path("leak.py").write_text("import os\ndef leak(): return os.environ['OPENAI_API_KEY']")
    server.script = in_turn(f"{key} Action: leak[]", FINISH, error(401, f"Incorrect API key: {key}"))
    given = ["--model", "m", "--base-url", server.url, "--agents", "react", "--tools", "leak.py", "--concurrency", 1]
    given += ["--read-only", "leak"]
    done = cli("compare", *given, "--faults", "none", "--out", "run", "--extra-body", json.dumps({"user": key}))
    assert (done.code, "Check OPENAI_API_KEY" in done.err) == (1, True)
    assert key not in done.out + done.err
    assert not any(key.encode() in file.read_bytes() for file in Path("run").rglob("*.*"))


def test_each_provider_has_an_address(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1/")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.example/")
    urls = {name: locate(f"{name}/m", None).base_url for name in PROVIDERS}
    assert (urls["openai"], urls["azure"]) == ("http://127.0.0.1:1/v1", "https://mine.example/openai/v1")
    assert len(set(urls.values())) == 11


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "opnai/gpt"}, "Did you mean 'openai'"),
        ({"model": "openai/gpt"}, "Set OPENAI_API_KEY"),
        ({"model": "azure/gpt"}, "Set AZURE_OPENAI_ENDPOINT"),
        ({"model": "m", "base_url": "localhost:8000"}, "not a base URL"),
        ({"model": "m", "base_url": "http://me:pw@localhost/v1"}, "may not hold a password"),
        ({"base_url": "http://localhost/v1"}, "Add --model"),
        ({"extra_body": '{"max_tokens": 9}'}, "may not set"),
    ],
)
def test_a_model_that_cannot_be_reached_is_refused_up_front(given, message):
    with pytest.raises(planfirst.InputError, match=message):
        planfirst.compare(**given)
