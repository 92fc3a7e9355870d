"""Every architecture in a conversation: what it remembers, and how it replies."""

import asyncio
import json
import pickle
import re
from pathlib import Path

import pytest

import planfirst
from planfirst.agents.registry import AGENTS
from tests.agents.test_external import external
from tests.conftest import traces
from tests.scripted import by_role, calls, completion, in_turn, last, role_of, text_of

TURNS = ["Refund my order.", "It is O1. Is it delivered?", "Then do it."]
ASK, TELL, DONE = "Which order?", "It is delivered.", "It is refunded."


def conversation(*turns, **fields):
    return [{"id": "c", "turns": list(turns or TURNS), **fields}]


def fenced(code):
    return f"```python\n{code}\n```"


def script():
    """Each role asks, then looks the order up, then refunds it."""
    plans = [f"Reply: {ASK}", "#E1 = get_order('O1')", "#E1 = refund('O1')"]
    look, refund = ("get_order", {"id": "O1"}), ("refund", {"id": "O1"})
    actions = [f"Finish[{ASK}]", "get_order[O1]", f"Finish[{TELL}]", 'refund[{"id": "O1"}]', f"Finish[{DONE}]"]
    return by_role(
        planner=plans,
        solver=[TELL, DONE],
        joiner=[TELL, DONE],
        script=[ASK, fenced(f"get_order('O1')\nprint({TELL!r})"), fenced(f"refund('O1')\nprint({DONE!r})")],
        codeact=[ASK, fenced("print(get_order('O1'))"), TELL, fenced("print(refund('O1'))"), DONE],
        react=[f"Action: {action}" for action in actions],
        functions=[ASK, calls(look), TELL, calls(refund), DONE],
        inline=[ASK, "[get_order(O1)", TELL, '[refund({"id": "O1"})', DONE],
        review="Yes",
    )


USERS_OF_TOOLS = ["rewoo", "llmcompiler", "rewoo-react", "code-plan", "codeact", "react", "act", "tool-calling"]


@pytest.mark.parametrize("agent", [*USERS_OF_TOOLS, "toolformer", "react-cot-sc"])
def test_it_asks_looks_up_and_acts_knowing_all_that_went_before(play, server, shop, agent):
    trace = play(agent, script(), tasks=conversation(), tools=shop.tools, shots=0)
    assert [message.text for message in trace.messages] == [TURNS[0], ASK, TURNS[1], TELL, TURNS[2], DONE]
    assert (trace.status, trace.answer, shop.writes) == ("answered", DONE, ["O1"])
    deciding = next(body for body in server.requests if TURNS[2] in last(body))
    known = "\n".join(text_of(message) for message in deciding["messages"] if message["role"] != "system")
    assert [len(re.findall(r"\bpen\b", known)), known.count(ASK)] == [1, 1]
    assert TURNS[0] in known and TELL in known


@pytest.mark.parametrize("agent", USERS_OF_TOOLS)
def test_each_prompt_goes_on_from_the_roles_last_so_that_a_cache_serves_it(play, server, shop, agent):
    play(agent, script(), tasks=conversation(), tools=shop.tools)
    before = {}
    for body in server.requests:
        earlier = before.get(role_of(body), [])
        assert body["messages"][: len(earlier)] == earlier
        before[role_of(body)] = body["messages"]


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_native_calls_converse_in_the_other_apis(play, shop, api):
    assert play("tool-calling", script(), tasks=conversation(), tools=shop.tools, api=api).answer == DONE


@pytest.mark.parametrize("agent", sorted(AGENTS.keys() - {*USERS_OF_TOOLS, "toolformer"}))
def test_every_other_architecture_remembers_too(play, server, agent):
    def search(query: str):
        return "A long page."

    def script(body):
        draft = {
            "answer": "Hello",
            "missing": "",
            "superfluous": "",
            "queries": ["a"],
            "citations": [{"source": 1, "quote": "A long page."}],
        }
        replies = {
            "react": "Action: Finish[Hello]",
            "review": "Yes",
            **dict.fromkeys(("draft", "reviser"), json.dumps(draft)),
        }
        return replies.get(role_of(body), "Answer: Hello")

    trace = play(agent, script, tasks=conversation("I am Ada.", "Who am I?"), tools=[search])
    assert (trace.status, len(trace.messages)) == ("answered", 4)
    asked = next(body for body in server.requests if "Who am I?" in last(body))
    assert "I am Ada." in json.dumps(asked)


@pytest.mark.parametrize(
    ("written", "roles", "reply"),
    [
        ("I need more.\n\n**Reply:** Which order?\nThanks!", "planner", "Which order?\nThanks!"),
        ("Sorry to hear that! Which order is it?", "planner", "Sorry to hear that! Which order is it?"),
        ("Plan: Ask the user for the id.", "planner solver", "solved"),
        ('{"steps": []}', "planner solver", "solved"),
        ("#E1 = ask_user[Which order?]", "planner solver", "solved"),
        ("get_order('O1')", "planner planner solver", "solved"),
        ("Which refund(s)?", "planner", "Which refund(s)?"),
        ("#E1 = get_order(", "planner planner solver", "solved"),
        ("#E1 = get_order('O1')\nReply: It has shipped.", "planner solver", "solved"),
    ],
)
def test_a_planner_may_reply_with_no_plan(play, shop, written, roles, reply):
    trace = play("rewoo", by_role(planner=written, solver="solved"), tasks=conversation("Hi"), tools=shop.tools)
    assert (" ".join(call.role for call in trace.model_calls), trace.answer) == (roles, reply)


def test_another_trial_does_not_undo_what_the_user_was_told_is_done(compare, shop):
    actions = ['Action: refund[{"id": "O1"}]', "Action: Finish[Done.]"]
    script = by_role(react=actions, review=["Yes", "No", "Try again.", "Yes"])
    run = compare(script, agents="reflexion", tasks=conversation("Refund O1.", "Bye.", answer="Done"), tools=shop.tools)
    assert (shop.writes, run.episodes()["score"][0]) == (["O1"], 1)
    with pytest.raises(planfirst.InputError, match="Change its evaluator"):
        compare(agents="reflexion:evaluator=gold", tasks=conversation(answer="x"))


def test_a_reviewer_knows_the_conversation_and_the_next_trial_knows_the_writes(compare, server, shop):
    actions = ["Action: Finish[Hello.]", 'Action: refund[{"id": "O1"}]', "Action: Finish[Done.]"]
    script = by_role(react=actions, review=["Yes", "No", "Be polite.", "Yes"])
    compare(script, agents="reflexion", tasks=conversation("I have O1.", "Refund it."), tools=shop.tools)
    *_, second_trial, review = server.requests
    assert "I have O1." in last(review)
    assert "still stand:\nrefund" in last(second_trial)


def test_react_may_reply_in_plain_words(play, shop):
    trace = play(
        "react", in_turn("get_order(O1) is next", "You are welcome!"), tasks=conversation("Thanks"), tools=shop.tools
    )
    assert (trace.answer, len(trace.notes("format_repair"))) == ("You are welcome!", 1)


def test_a_fan_out_is_remembered_by_its_result_and_its_writes(play, server, shop):
    plan = "#E1 = [get_order(id).total for id in ['O1', 'O2', 'O3'] * 2]\n#E2 = refund('O1')\n#E3 = LLM[Sum #E1]"
    script = by_role(planner=[plan, "Reply: Bye."], worker="It is 65.", solver="Done.")
    play("rewoo", script, tasks=conversation("a", "b"), tools=shop.tools)
    recap = last(server.requests[-1])
    assert re.search(r"#E1 gave: \[20, 5.5, 7, 20.*Refunded O1.*It is 65", recap, re.S) and "pen" not in recap


def test_what_is_remembered_does_not_depend_on_which_call_ended_first(play, server):
    recaps = []
    for slow in "ab":

        @planfirst.tool(read_only=True)
        async def look(key: str, slow=slow):
            await asyncio.sleep(0.1 * (key == slow))
            return key.upper()

        script = by_role(planner=["#E1 = look[a]\n#E2 = look[b]", "Reply: Bye."], solver="Done.")
        play("rewoo", script, tasks=conversation("a", "b"), tools=[look])
        recaps.append(last(server.requests[-1]))
    assert recaps[0] == recaps[1]


def test_ids_that_we_give_to_native_calls_are_never_used_twice(play, server, shop):
    look = calls(("get_order", {"id": "O1"}))
    look.body["choices"][0]["message"]["tool_calls"][0]["id"] = ""
    play("tool-calling", in_turn(look, "One.", look, "Two."), tasks=conversation("a", "b"), tools=shop.tools)
    ids = [message["tool_call_id"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert len(set(ids)) == len(ids) > 1


def test_the_step_limit_is_for_each_reply_and_a_last_guess_is_a_reply(play, shop):
    look = calls(("get_order", {"id": "O1"}))
    given = {"tasks": conversation("a", "b"), "tools": shop.tools, "max_steps": 2}
    trace = play("tool-calling", in_turn(look, look, "A guess.", look, "Sure."), **given)
    assert ([reply.text for reply in trace.notes("reply")], len(trace.notes("out_of_steps"))) == (
        ["A guess.", "Sure."],
        1,
    )
    trace = play("tool-calling", in_turn("Hi.", look), **given)
    assert (trace.status, trace.answer) == ("step_limit", None)


@pytest.mark.parametrize("recap", [True, False])
def test_a_users_own_agent_is_given_a_recap_or_takes_the_history(play, server, shop, recap):
    async def agent(episode):
        await episode.call("get_order", "O1")
        prompt = episode.question if recap else [*episode.history, {"role": "user", "content": episode.question}]
        return await episode.ask(prompt, recap=recap)

    play(agent, in_turn("One.", "Two."), tasks=conversation("First?", "Second?"), tools=shop.tools)
    sent = json.dumps(server.requests[-1])
    assert [sent.count(text) for text in ("First?", "One.", "Second?", "delivered")] == [1, 1, 1, recap]


@pytest.mark.parametrize(
    ("code", "options", "sent"),
    [
        ("def answer(messages):\n    return chat(messages)['content']", "", ["a", "ok", "b"]),
        (
            "def answer(q, history):\n    return chat([*history, dict(role='user', content=q)])['content']",
            "",
            ["a", "ok", "b"],
        ),
        (
            "def answer(q):\n    return chat(q)['content']",
            "",
            ["The conversation so far:\nUser: a\nAssistant: ok\n\nThe user now says: b"],
        ),
        (
            "seen = {}\ndef answer(q, thread_id):\n    seen[thread_id] = seen.get(thread_id, '') + q\n"
            "    return chat(seen[thread_id])['content']",
            "",
            ["ab"],
        ),
        (
            "seen = []\ndef answer(q):\n    seen.append(q)\n    return chat(''.join(seen))['content']",
            ":remembers=true",
            ["ab"],
        ),
    ],
)
def test_an_external_agent_takes_the_conversation_in_its_own_way(compare, server, code, options, sent):
    agent = external(code, f":max_calls=1{options}")
    run = compare(agents=agent, tasks=conversation("a", "b"), repeats=4, concurrency=1)
    assert list(run.episodes()["status"]) == ["answered"] * 4
    requests = [[message["content"] for message in body["messages"]] for body in server.requests]
    assert sorted(requests, key=lambda request: request != ["a"]) == [["a"]] * 4 + [sent] * 4


@pytest.mark.parametrize("agent", ["rewoo", "code-plan", "react", "tool-calling"])
def test_a_shipped_agent_converses_as_the_measured_one_did(compare, server, shop, agent):
    run = compare(script(), agents=agent, tasks=conversation(), tools=shop.tools)
    measured, history = server.requests, None
    server.reset()
    server.script = script()
    with run.agent(agent, tools=shop.tools) as shipped:
        for message in TURNS:
            result = shipped.run_sync(message, history=history)
            history = pickle.loads(pickle.dumps(result.history))
    assert (result.text, server.requests) == (DONE, measured)


def test_a_shipped_agent_takes_chat_messages_and_remembers_the_writes_of_a_failed_reply(server, shop):
    server.script = in_turn(calls(("refund", {"id": "O1"})), completion("Re", "length"), "Done.")
    chat = [{"role": "user", "content": "I have O1."}, {"role": "assistant", "content": "I see."}]
    with planfirst.Agent("tool-calling", tools=shop.tools, model="m", base_url=server.url) as agent:
        failed = agent.run_sync("Refund it.", history=chat)
        agent.run_sync("Hello?", history=failed.history)
        with pytest.raises(planfirst.InputError, match="history must be"):
            agent.run_sync("Hello?", history=["Hi"])
    assert failed.status == "truncated"
    assert all(text in last(server.requests[-1]) for text in ("I have O1.", "Refund it.", "Refunded O1."))


def test_a_conversation_takes_faults_and_shows_as_one(compare, cli, shop):
    Path("tasks.jsonl").write_text(json.dumps(conversation(answer="refunded")[0]))
    run = compare(script(), agents="tool-calling", tasks="tasks.jsonl", tools=shop.tools, faults="error")
    assert ([call.fault for call in traces(run)[0].tool_calls], shop.writes) == (["error"] * 2, [])
    shown = cli("show", run.folder, "c").words
    places = [shown.index(text) for text in (f"Agent: {ASK}", f"User: {TURNS[1]}", "injected fault", f"Agent: {DONE}")]
    assert places == sorted(places)
