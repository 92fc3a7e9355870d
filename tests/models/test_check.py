"""`planfirst check`."""

import pytest

from tests.scripted import calls, completion, error, last


def capable(body):
    if body["messages"][-1]["role"] == "tool":
        return f"The code is {last(body)}."
    if "tools" in body:
        return calls(("get_code", {"locker": "B"}), reasoning_content="Look it up")
    return '{"colour_of_grass": "green"}' if "grass" in last(body) else "1\n2\n3"


@pytest.fixture
def check(cli, server):
    def run(script, *flags):
        server.script = script
        return cli("check", "--model", "openai/gpt-6-luna", "--base-url", server.url, *flags)

    return run


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_working_model_passes_for_under_a_cent(check, server, tmp_path, api):
    done = check(capable, "--api", api)
    assert (done.code, done.out.count("\nok "), len(server.requests)) == (0, 10, 8)
    assert "with its reasoning sent back" in done.words
    assert "8 calls" in done.words
    assert "for $0.00" in done.words
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("trouble", "words", "code"),
    [
        (lambda body: error(401, "No."), "Set OPENAI_API_KEY", 1),
        (lambda body: "tools" in body and "I cannot know.", "It made no call, and wrote 'I cannot know.'", 1),
        (lambda body: "tools" in body and error(400, "Tools need /v1/responses."), "Add --api responses", 1),
        (lambda body: last(body) == "7391" and "No idea.", "did not use the result", 1),
        (lambda body: "hello" in last(body) and completion("", "length"), "--max-tokens", 1),
        (lambda body: "stream" in body and completion("1\n2\n3"), "The reply came whole", 0),
        (lambda body: "grass" in last(body) and "Green.", "The schema was not followed", 0),
        (lambda body: "hello" in last(body) and completion("Hi", usage=False), "1 of 8 replies gave no token", 0),
        (lambda body: "temperature" in body and error(400, "No temperature."), "`temperature` was not sent", 0),
    ],
)
def test_each_trouble_is_named_with_what_to_change(check, trouble, words, code):
    done = check(lambda body: trouble(body) or capable(body))
    assert words in done.words
    assert done.code == code


def test_a_missing_price_or_key_is_named(cli, server):
    server.script = capable
    assert "Give --price IN,OUT" in cli("check", "--model", f"mine:base_url={server.url}").words
    assert "Set ANTHROPIC_API_KEY" in cli("check", "--model", "anthropic/claude-haiku-4-5").err
