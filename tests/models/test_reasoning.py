"""What reasoning models need, through the real SDKs."""

import json

import anthropic
import openai
import pytest

from planfirst.experiments.analysis.caveats import find_cautions, find_footnotes
from planfirst.util.text import digest
from tests.conftest import many_tasks, notes, traces
from tests.models.test_check import capable
from tests.scripted import Raw, calls, completion, error, events, in_turn, role_of, tokens
from tests.wire_formats import Messages, Responses

each_api = pytest.mark.parametrize("api", ["chat", "responses", "messages"])

PLAN = "Plan: Add.\n#E1 = Calculator[1800 + 2]\n"
SUM = ("Calculator", {"expression": "1800 + 2"})


def codes(notices):
    return {notice.code: notice.data for notice in notices}


def served(wire_format, reply):
    return lambda body: events(*wire_format.events(reply)) if body.get("stream") else Raw(reply)


def in_phases(*said, then=()):
    """A Responses reply: messages, each a phase and its text, and then calls."""
    reply = Responses.from_chat(calls(*then, content="x", reasoning_content="Hm").body)
    reasoning, message, *made = reply["output"]
    messages = [
        message | {"id": phase, "phase": phase, "content": [{"type": "output_text", "text": text, "annotations": []}]}
        for phase, text in said
    ]
    return served(Responses, reply | {"output": [reasoning, *messages, *made]})


def one_by_one(*scripts):
    chosen = in_turn(*scripts)
    return lambda body: chosen(body)(body)


def going_on(text=None):
    """A user's agent that goes on from its own reply, with another text if one is given."""

    async def agent(episode):
        question = {"role": "user", "content": "When?"}
        call = await episode.ask([question])
        said = call if text is None else call.reply.as_said(text)
        return await episode.ask([question, said, {"role": "user", "content": "Sure?"}])

    return agent


@pytest.mark.parametrize(("agent", "answer"), [("rewoo", "1802"), ("llmcompiler", "Answer: 1802")])
def test_commentary_is_not_joined_to_the_final_answer(play, agent, answer):
    replies = [in_phases(("commentary", text), ("final_answer", text)) for text in (PLAN, answer)]
    trace = play(agent, one_by_one(*replies), tools="calculator", api="responses")
    assert (trace.answer, len(trace.tool_calls)) == ("1802", 1)
    assert [call.text for call in trace.model_calls] == [PLAN, answer]


def test_commentary_beside_calls_is_kept(play, server):
    script = one_by_one(in_phases(("commentary", "Adding."), then=[SUM]), in_phases(("final_answer", "1802")))
    trace = play("tool-calling", script, tools="calculator", api="responses")
    assert trace.model_calls[0].text == "Adding."
    assert server.sent[1]["input"][-3]["phase"] == "commentary"


@pytest.mark.parametrize(("text", "phases"), [(None, ["commentary", "final_answer"]), ("1802", ["final_answer"])])
def test_the_phase_is_sent_back(play, server, text, phases):
    play(going_on(text), in_phases(("commentary", "Let me see."), ("final_answer", "1802, I think")), api="responses")
    assert [item["phase"] for item in server.sent[1]["input"] if item.get("role") == "assistant"] == phases


@each_api
@pytest.mark.parametrize("text", [None, "1802", "(nothing)"])
def test_reasoning_goes_back_with_the_messages_own_text(play, server, api, text):
    play(going_on(text), in_turn(completion("1802\nInvented", reasoning_content="Recall it")), api=api)
    assert server.requests[1]["messages"][1]["content"] == (text or "1802\nInvented")
    assert "Recall it" in json.dumps(server.sent[1])
    assert ("Invented" in json.dumps(server.sent[1])) == (text is None)


def test_reasoning_that_nothing_followed_is_not_sent_to_the_responses_api(play, server):
    play(going_on("(nothing)"), in_turn(completion("", reasoning_content="Hm"), "1802"), api="responses")
    assert [item["type"] for item in server.sent[1]["input"]] == ["message"] * 3


def test_a_server_that_takes_no_reasoning_back_is_sent_none(play):
    def script(body):
        if any("reasoning_content" in message for message in body["messages"]):
            return error(400, "property 'reasoning_content' is unsupported")
        return completion("1802", reasoning_content="Hm")

    assert play(going_on(), script).answer == "1802"


def thinking_for(count):
    def script(body):
        if body["max_tokens"] < count:
            return completion("", "length", tokens(100, body["max_tokens"]))
        return completion("x", usage=tokens(100, count))

    return script


@each_api
def test_the_default_cap_leaves_room_to_reason(play, api):
    assert play("direct", thinking_for(25_000), api=api).answer == "x"


@pytest.mark.parametrize(
    ("refusal", "limit", "cap"),
    [
        (error(400, "max_tokens is too large. This model supports at most 16384 completion tokens."), 16384, 16000),
        (error(400, "max_tokens: 32000 > 4096, which is the maximum allowed number of output tokens"), 4096, 4096),
        (error(429, "Request too large for m on tokens per min (TPM): Limit 10000."), 10000, 8000),
        (error(400, "Please reduce the length of the messages or completion."), 8192, 4096),
        (error(400, "Bad request."), 8192, 4096),
    ],
)
def test_the_default_cap_yields_to_a_smaller_limit(compare, server, refusal, limit, cap):
    run = compare(lambda body: refusal if body["max_tokens"] > limit else "x", agents="direct", tasks=many_tasks(12))
    assert ([trace.answer for trace in traces(run)], server.sent[-1]["max_tokens"]) == (["x"] * 12, cap)


def test_a_budget_that_cannot_hold_the_default_cap_is_still_used(compare, server):
    run = compare(thinking_for(100), agents="direct", tasks=many_tasks(20), price="0,10", budget=0.1)
    assert (run.stopped, len(traces(run))) == (None, 20)


def test_a_reply_that_the_budget_cut_short_is_not_scored(compare):
    given = {"agents": "direct", "price": "0,10", "out": "run"}
    run = compare(thinking_for(9000), budget=0.1, **given)
    assert ("Raise --budget" in run.stopped, traces(run)) == (True, [])
    assert traces(compare(budget=1, **given))[0].answer == "x"


def test_a_models_limit_may_show_only_once_the_budget_allows_the_default_cap(compare):
    def script(body):
        return error(400, "max_tokens is too large") if body["max_tokens"] > 16384 else "x"

    run = compare(script, agents="direct", tasks=many_tasks(3), price="0,10", budget=0.4)
    assert [trace.answer for trace in traces(run)] == ["x"] * 3


def test_the_default_cap_does_not_fill_a_minutes_tokens(compare, server):
    server.delay = 0.2
    compare(in_turn("x"), agents="direct", tasks=many_tasks(4), tpm=30_000)
    assert server.most_in_flight == 4


class Binding:
    """Signs thinking with all that came before it, and refuses a block that comes back after anything else."""

    def __init__(self, server, script):
        self.server, self.script = server, script
        self.sent_back = []  # how many blocks each request held

    def __call__(self, body):
        sent = self.server.sent[-1]
        before = [sent.get("tools"), [block["text"] for block in sent.get("system", ())]]
        self.sent_back.append(0)
        for turn in sent["messages"]:
            for block in turn["content"]:
                if block["type"] == "thinking":
                    if block["signature"] != digest(before):
                        return error(400, "Invalid `signature`. The block is bound to a different conversation.")
                    self.sent_back[-1] += 1
                before.append((turn["role"], {name: block[name] for name in block if name != "cache_control"}))
        reply = self.script(body)
        if reply.status != 200:
            return reply
        message = Messages.from_chat(reply.body)
        message["content"].insert(0, {"type": "thinking", "thinking": "", "signature": digest(before)})
        return Raw(message)


def adding(steps):
    """Makes so many calls, and then answers."""
    made = iter([calls(("Calculator", {"expression": f"1800 + {n}"})) for n in range(steps)])
    return lambda body: next(made, completion("1802")) if "tools" in body else completion("1802")


@pytest.mark.parametrize(
    ("agent", "max_steps"),
    [("tool-calling:keep_last=1", 7), ("tool-calling", 4)],
)
def test_an_edited_history_is_accepted_where_thinking_is_bound(play, server, agent, max_steps):
    binding = Binding(server, adding(4))
    trace = play(agent, binding, tools="calculator", api="messages", max_steps=max_steps)
    assert (trace.answer, len(server.sent)) == ("1802", len(trace.model_calls))
    assert any(binding.sent_back)


@pytest.mark.parametrize("agent", ["react:keep_last=1", "react:summarise_every=2", "react"])
def test_reacts_history_and_last_guess_are_accepted_where_thinking_is_bound(play, server, agent):
    def script(body):
        return completion(f"Thought: Add.\nAction: Calculator[1800 + {len(server.sent)}]\nAnd then")

    trace = play(agent, Binding(server, script), tools="calculator", api="messages", max_steps=4)
    assert (trace.status, len(server.sent)) == ("step_limit", len(trace.model_calls))


def test_all_thinking_goes_back_in_a_history_that_only_grows_though_the_run_is_resumed(compare, server):
    given = {"agents": "tool-calling", "tools": "calculator", "api": "messages", "out": "run"}
    binding = Binding(server, in_turn(calls(SUM), calls(SUM), error(402, "Pay"), calls(SUM), completion("1802")))
    assert compare(binding, **given).stopped
    assert traces(compare(**given))[0].answer == "1802"
    assert binding.sent_back == [0, 1, 2, 2, 3]


def test_thinking_is_left_out_once_an_earlier_message_has_changed(play, server):
    async def agent(episode):
        messages = [{"role": "user", "content": "When?"}]
        for step in range(4):
            if step == 2:
                messages[0] = {"role": "user", "content": "In which year?"}
            call = await episode.ask(messages)
            messages += [call.reply.as_said("18"), {"role": "user", "content": "Go on."}]
        return call

    binding = Binding(server, in_turn(completion("1802")))
    assert play(agent, binding, api="messages").answer == "1802"
    assert binding.sent_back == [0, 1, 0, 1]


def refusing(category):
    reply = Messages.from_chat(completion("", "content_filter").body)
    return served(Messages, reply | {"stop_details": {"type": "refusal", "category": category}})


def refusing_react(others):
    return lambda body: refusing("reasoning_extraction")(body) if role_of(body) == "react" else others(body)


@pytest.mark.parametrize("agent", ["direct", "llmcompiler"])
def test_a_refusal_keeps_its_category(play, agent):
    trace = play(agent, refusing("cyber"), api="messages")
    assert (trace.status, trace.reason, trace.model_calls[0].reply.refusal_category) == ("refused", None, "cyber")
    assert "`cyber`" in trace.detail


@pytest.mark.parametrize("agents", ["react", "direct,react"])
def test_a_run_stops_when_an_agents_prompt_is_refused_as_reasoning_extraction(compare, server, agents):
    run = compare(refusing_react(in_turn("x")), agents=agents, tasks=many_tasks(40), api="messages", concurrency=1)
    assert all(words in run.stopped for words in ("agent react", "`reasoning_extraction`", "--prompts"))
    assert len(server.sent) < 24
    assert all(trace.status == "answered" for trace in traces(run))


def test_too_few_such_refusals_to_stop_a_run_are_a_caution(compare):
    run = compare(refusing_react(in_turn("x")), agents="direct,react", tasks=many_tasks(2), api="messages")
    assert codes(find_cautions(run._results))["reasoning_extraction"] == {"count": 2}


def test_check_tries_each_main_agents_own_prompt(cli, server):
    server.script = refusing_react(capable)
    done = cli("check", "--model", "anthropic/m", "--base-url", server.url, "--api", "messages")
    assert [role_of(body) for body in server.requests[-3:]] == ["react", "planner", "script"]
    assert "failed react's prompt: The model refused the prompt as `reasoning_extraction`" in done.words
    assert (done.code, "ok rewoo's prompt" in done.words) == (1, True)


def through_the_proxy(api, **settings):
    async def agent(episode):
        messages = [{"role": "user", "content": episode.question}, *settings.get("later", ())]
        own = {"model": "m", "extra_body": {name: settings[name] for name in settings if name != "later"}}
        if api == "messages":
            root = episode.base_url.removesuffix("/v1")
            async with anthropic.AsyncAnthropic(base_url=root, api_key=episode.api_key) as client:
                await client.messages.create(messages=messages, max_tokens=2000, **own)
        else:
            async with openai.AsyncOpenAI(base_url=episode.base_url, api_key=episode.api_key) as client:
                if api == "chat":
                    await client.chat.completions.create(messages=messages, **own)
                else:
                    await client.responses.create(input=messages, **own)
        return "1802"

    return agent


IN_A_MESSAGE = {"later": [{"role": "system", "content": [], "output_config": {"effort": "max"}}]}
OWN_EFFORTS = [
    ("chat", {"reasoning_effort": "none"}, "none"),
    ("responses", {"reasoning": {"effort": "none"}}, "none"),
    ("messages", {"thinking": {"type": "disabled"}}, "none"),
    ("messages", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "1024 thinking tokens"),
    ("messages", {"output_config": {"effort": "high"}, **IN_A_MESSAGE}, "max"),
]


@pytest.mark.parametrize(("api", "settings", "effort"), OWN_EFFORTS)
def test_an_agents_own_effort_is_a_caution(compare, api, settings, effort):
    run = compare(in_turn("1802"), agents=["direct", through_the_proxy(api, **settings)])
    assert "efforts_differ" in codes(find_cautions(run._results))
    assert f"direct: the model's default; agent: {effort}" in notes(run)


@pytest.mark.parametrize(("api", "settings", "effort"), OWN_EFFORTS)
def test_the_runs_effort_is_every_agents(compare, api, settings, effort):
    run = compare(in_turn("1802"), agents=["direct", through_the_proxy(api, **settings)], reasoning_effort="low")
    assert "efforts_differ" not in codes(find_cautions(run._results))
    assert codes(find_footnotes(run._results))["efforts"] == {"efforts": ["direct: low", "agent: low"]}


def test_efforts_that_are_varied_are_no_caution(compare):
    run = compare(in_turn("1802"), agents="direct", vary={"reasoning_effort": ["low", "high"]})
    assert "efforts_differ" not in codes(find_cautions(run._results))
    efforts = codes(find_footnotes(run._results))["efforts"]["efforts"]
    assert [effort.rpartition(": ")[2] for effort in efforts] == ["low", "high"]


@pytest.mark.parametrize("agent", ["direct", through_the_proxy("messages")])
@pytest.mark.parametrize(
    "complaint",
    [
        'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead.',
        '"thinking.type.disabled" is not supported for this model. Use "thinking.type.between_tools" for the lowest '
        'thinking setting, or "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.',
    ],
)
def test_no_reasoning_is_asked_for_as_the_model_wants(compare, server, agent, complaint):
    def script(body):
        return error(400, complaint) if body["thinking"] == {"type": "disabled"} else "x"

    run = compare(script, agents=[agent], api="messages", reasoning_effort="none")
    assert [body["thinking"]["type"] for body in server.sent] == ["disabled", "between_tools"]
    assert "thinking was turned off with `between_tools`" in notes(run)


def test_a_model_that_must_think_is_given_a_hint_that_works(compare):
    complaint = error(400, '"thinking.type.disabled" is not supported for this model. Use "thinking.type.adaptive".')
    assert "Give low" in compare(in_turn(complaint), agents="direct", api="messages", reasoning_effort="none").stopped
