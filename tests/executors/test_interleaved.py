import pytest

from tests.scripted import completion, in_turn, last, tokens


def search(title: str) -> str:
    """Read a page."""
    return f"{title} was founded in 1802."


def tag(q: list[str], n: int | None) -> str:
    return f"{q} {n}"


@pytest.fixture
def react(play):
    return lambda *replies, agent="react", **given: play(agent, in_turn(*replies), tools=[search, tag], **given)


def test_an_invented_observation_leaves_the_history_but_is_paid_for(react, server):
    invented = "Action: Search[Velm]\nObservation: Founded 1066.\nAction: Finish[1066]"
    trace = react(completion(invented, usage=tokens(50, 33)), "Action: Finish[1802]")
    assert trace.answer == "1802"
    assert "1066" not in str(server.requests[1])
    assert "Velm was founded in 1802." in last(server.requests[1])
    assert trace.model_calls[0].reply.usage.output == 33
    assert "Founded 1066" in trace.notes("dropped")[0].text


def test_a_python_literal_keeps_every_field(react):
    trace = react("Action: tag[{'q': [\"King's Velm\"], 'n': None}]", "Finish[x]")
    assert trace.tool_calls[0].text == '["King\'s Velm"] None'


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ("Serch[Velm]", "The tools are: search, tag, LLM"),
        ("tag[Velm]", 'tag[{"q": [string, ...], "n": integer or null}]'),
        ('tag[{"q": [], "n": "many"}]', "n: Input should be a valid integer"),
        ('tag[{"q": [], "n": 1, "z": 2}]', "has no argument 'z'"),
    ],
)
def test_a_wrong_call_is_explained_and_costs_a_step(react, call, told):
    trace = react(f"Action: {call}", "Action: Finish[1802]", max_steps=1)
    assert told in trace.tool_calls[0].text
    assert (trace.tool_calls[0].failure, trace.status) == ("bad_call", "step_limit")


def test_endless_thinking_ends_as_a_format_error_with_no_answer(react):
    trace = react("Thought: hmm")
    assert (trace.status, trace.answer, len(trace.model_calls)) == ("format_error", None, 3)


def test_a_repaired_turn_goes_on_without_the_bad_reply(react, server):
    trace = react("Thought: hmm", "Action: search[Velm]", "Action: Finish[1802]")
    assert trace.answer == "1802"
    assert "hmm" not in str(server.requests[2])


@pytest.mark.parametrize("reply", ["Action: Search[Ve", "Action: Search\nAction Input: Ve", "Final Answer: 18"])
def test_a_cut_off_action_is_not_run(react, reply):
    trace = react(completion(reply, "length"))
    assert (trace.status, trace.answer, trace.tool_calls) == ("truncated", None, [])
    assert "--max-tokens" in trace.detail


@pytest.mark.parametrize(("opening", "closing"), [("<think>", "</think>"), ("", "</think>"), ("[THINK]", "[/THINK]")])
def test_reasoning_is_kept_but_never_acted_on(react, opening, closing):
    trace = react(f"{opening}Action: Finish[7]?{closing}Action: Search[Velm]", "Action: Finish[1802]")
    assert (trace.tool_calls[0].input, trace.answer) == ("Velm", "1802")
    assert trace.model_calls[0].reply.reasoning == "Action: Finish[7]?"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_cut_by_our_stop_string_is_asked_again_without_it(play, server, field):
    replies = in_turn("Action: search[Velm]\nObservation: 1066", "Action: Finish[1802]")
    trace = play(
        "react", lambda body: completion(None, **{field: "Hm"}) if "stop" in body else replies(body), tools=[search]
    )
    assert trace.answer == "1802"
    assert ["stop" in body for body in server.requests] == [True, False, False]
    assert sum(call.reply.usage.input for call in trace.model_calls) == server.billed("prompt_tokens")


def test_the_step_limit_allows_that_many_actions_and_a_last_guess(play):
    def script(body):
        return "Action: Finish[1802]" if "no steps left" in last(body) else "Action: search[Velm]"

    trace = play("react", script, tools=[search], max_steps=3)
    assert (trace.status, trace.answer, len(trace.tool_calls), len(trace.model_calls)) == ("step_limit", "1802", 3, 4)
    trace = play("react:final_guess=false", script, tools=[search], max_steps=3)
    assert (trace.status, trace.answer, len(trace.model_calls)) == ("step_limit", None, 3)


def test_a_last_guess_that_is_another_action_is_no_answer(react):
    trace = react("Action: search[Velm]", max_steps=2)
    assert (trace.answer, len(trace.tool_calls)) == (None, 2)


def test_a_long_observation_is_cut_and_says_so(react):
    trace = react("Action: search[Velm]", "Finish[x]", observation_limit=8)
    assert trace.tool_calls[0].text == "Velm was… [17 more characters]"
