"""Conversations as tasks: how they are read and scored, and the simulated user."""

import asyncio
import json
import re
from pathlib import Path

import pytest

import planfirst
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.suite import Dialogue, Draw
from tests.conftest import notes, traces
from tests.scripted import by_role, completion, error, in_turn, last, role_of, tokens

SCENARIO = "You want to know when Velm was founded. Your PIN is 4417."
SIMULATED = [{"id": "c", "user": SCENARIO, "answer": "1802"}]


def read(name, text):
    Path(name.partition(":")[0]).write_text(text)
    return load_suite(name, Draw()).tasks


@pytest.mark.parametrize(
    ("name", "text", "dialogue"),
    [
        ("t.jsonl", '{"turns": ["a", "b"], "answer": "x"}', Dialogue(("a", "b"))),
        ("t.csv", 'Turns,Answer,Scored on\n"a\n\nb",x,All', Dialogue(("a", "b"), "", "all")),
        ("t.csv", 'question,turns,answer\na,"[""b""]",x', Dialogue(("a", "b"))),
        ("t.csv", "question,turns,answer\na,And b?,x", Dialogue(("a", "And b?"))),
        ("t.csv", 'turns,answer\n"User: a\nAssistant: z\nUser: b",x', Dialogue(("a", "b"))),
        ("t.csv", "user,answer\nYou want a refund.,x", Dialogue((), "You want a refund.", "all")),
        (
            "t.yaml",
            "- turns: [{role: user, content: a}, {role: assistant, content: z}, {role: user, content: b}]",
            Dialogue(("a", "b")),
        ),
        ("t.csv", f"user,answer\n{SCENARIO},x", Dialogue((), SCENARIO, "all")),
        ("t.csv", f"question,user,answer\nHi,{SCENARIO},x", Dialogue(("Hi",), SCENARIO, "all")),
        (
            "t.csv",
            "user,answer\n你想知道这座城市是哪一年建立的。,x",
            Dialogue((), "你想知道这座城市是哪一年建立的。", "all"),
        ),
        ("t.csv:user=story", "story,answer\nBe rude.,x", Dialogue((), "Be rude.", "all")),
        ("t.csv", "question,user,turns,scored on,answer\na,Ana de la Cruz,3,Monday,x", None),
    ],
)
def test_a_file_gives_a_conversation(name, text, dialogue):
    (task,) = read(name, text)
    assert task.dialogue == dialogue
    assert dialogue or task.columns == {"user": "Ana de la Cruz", "turns": "3", "scored on": "Monday"}


@pytest.mark.parametrize("turns", ["single-turn", "3 turns", "follow up"])
def test_labels_beside_a_question_stay_labels(turns):
    with pytest.warns(UserWarning, match="'user' is taken for a label.*t.csv:user=user"):
        (task,) = read("t.csv", f"question,user,turns,answer\na,A retired teacher who lives in Ohio,{turns},x")
    assert task.dialogue is None
    assert read("t.csv:user=", Path("t.csv").read_text()) == [task]


def test_one_line_with_a_history_and_turns_is_one_task():
    (task,) = read("t.jsonl", json.dumps({"history": [{"role": "user", "content": "Hi"}], "turns": ["a", "b"]}))
    assert "Hi" in task.question and task.dialogue.turns[1] == "b"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"turns": ["a", "b"], "reference": ["1", "2"]}, "as many answers as turns"),
        ({"turns": '["a", "b"'}, "not a valid list"),
        ({"turns": [{"role": "assistant", "content": "a"}]}, "no message of the user's"),
        ({"turns": ["a"], "scored on": "some"}, "Write last, or all"),
        ({"turns": ["a"], "choices": ["x", "y"], "answer": "A"}, "cannot have choices"),
        ({"user": SCENARIO, "history": ["a"]}, "needs a first message"),
        ({"user": "Ana", "answer": "x"}, "the question is empty"),
    ],
)
def test_a_mistake_in_one_is_named(row, message):
    with pytest.raises(planfirst.InputError, match=re.escape(message)):
        read("t.jsonl", json.dumps(row))


@pytest.mark.parametrize(
    ("replies", "on_last", "on_all"),
    [
        (["Which town?", "It was founded in 1802."], 1, 1),
        (["It was founded in 1802.", "You are welcome."], 0, 1),
        (["Which town?", "In 1790."], 0, 0),
        (["In 1802.", completion("You are", "length")], 0, 0),
    ],
)
def test_it_is_scored_on_the_last_reply_or_on_all(compare, replies, on_last, on_all):
    for scored_on, score in (("last", on_last), ("all", on_all)):
        tasks = [{"turns": ["When was it founded?", "Velm."], "answer": "1802", "scored on": scored_on}]
        run = compare(in_turn(*replies), agents="direct", tasks=tasks)
        assert run.episodes()["score"][0] == score
        assert run.rescore(scorer="contains").episodes()["score"][0] == score


@pytest.mark.parametrize(
    ("gold", "replies", "score", "borderline"),
    [
        ("1802", ["In 1802.", "You're welcome, Ana! Have a nice Friday. Anything else?"], 1, False),
        ("1802", ["In 1790.", "Sorry, it was 1802."], 1, False),
        ("1802", ["In 1802.", "Sorry, I was wrong: it was 1790."], 0, True),
        ("Velm", ["It is Velm.", "Actually it is Orsk."], 0, True),
        ("delivered", ["It is delivered.", "In fact it has only shipped."], 1, True),
        ("yes", ["Yes, of course. Which order?", "No, that one is final."], 0, True),
        ("yes", ["Yes, of course. Which order?", "Goodbye."], 1, True),
    ],
)
def test_a_right_reply_counts_only_while_it_stands(compare, gold, replies, score, borderline):
    tasks = [{"turns": ["Tell me.", "Go on."], "answer": gold, "scored on": "all"}]
    run = compare(in_turn(*replies), agents="direct", tasks=tasks)
    row = run.episodes().iloc[0]
    assert (row["score"], row["borderline"], row["answer"]) == (score, borderline, "\n\n".join(replies))
    assert run.summary()["gave_up"].isna().all()


@pytest.mark.parametrize(
    ("replies", "score"),
    [(["I could not find that.", "You are welcome."], 1), (["I don't know your id. What is it?", "It is 1802."], 0)],
)
def test_an_unanswerable_question_must_stay_unanswered(compare, replies, score):
    tasks = [{"turns": ["When?", "Go on."], "unanswerable": True, "scored on": "all"}]
    assert compare(in_turn(*replies), agents="direct", tasks=tasks).episodes()["score"][0] == score


def test_a_judge_reads_the_whole_conversation(compare, server):
    tasks = [{"turns": ["Hello.", "Goodbye."], "rubric": "It greets first."}]
    script = by_role(direct=["Welcome!", "Farewell."], judge='{"reason": "It does.", "verdict": "correct"}')
    assert compare(script, agents="direct", tasks=tasks, judge="scripted").episodes()["score"][0] == 1
    assert re.search("User: Hello.\nAssistant: Welcome!\nUser: Goodbye.*Farewell", last(server.requests[-1]), re.S)


def test_the_user_is_shared_billed_apart_untimed_and_never_seen(compare, server):
    async def user(body):
        await asyncio.sleep(0.5)
        return completion("[END]" if "1802" in last(body) else "**Customer:** When?", usage=tokens(1000, 10))

    script = by_role(user=user, direct=completion("1802"), cot=completion("Answer: 1802"))
    given = {"agents": "direct,cot", "faults": "none,no-evidence", "user_model": "other", "price": "1,1"}
    run = compare(script, tasks=SIMULATED, **given)
    rows = run.episodes()
    columns = ["score", "turns", "input_tokens", "user_tokens", "user_cost_usd"]
    assert rows[columns].drop_duplicates().to_numpy().tolist() == [[1, 1, 100, 2020, pytest.approx(0.00202)]]
    assert [body["model"] for body in server.requests if "4417" in json.dumps(body)] == ["other"] * 2
    for trace, latency in zip(traces(run), rows["latency_s"], strict=True):
        assert (trace.messages[0].text, trace.model_calls[0].start, latency > 0) == ("When?", 0, True)
    assert "simulated by other" in notes(run)


@pytest.mark.parametrize(
    ("said", "replies", "heard"),
    [
        (["Refund it.", "Yes, go ahead. [END]", "[END]"], ["Sure?", "Done."], ["Refund it.", "Yes, go ahead."]),
        (["Yes. [END]", "The card.", "**[END]**."], ["Please name the card.", "Done."], ["Yes.", "The card."]),
        (["Hi.", "Merci! [end]"], ["Anything else?"], ["Hi.", "Merci!", "Merci!", "Merci!"]),
        (["Hi.", "Do it! END", r"\[END\]"], ["Fine."], ["Hi.", "Do it!"]),
        (["Hi.", "No, thank you. [END]"], ["Done. Is there anything else?"], ["Hi."]),
        (["Hi.", "Perfect, thanks for refunding O17! That's all I need. Bye [END]"], ["Done."], ["Hi."]),
        (["Hi.", "Great, thanks! [END]", "[END]"], ["Shall I refund it?", "Done."], ["Hi.", "Great, thanks!"]),
        (["Hi.", "Thanks. Cancel O2 too. [END]", "[END]"], ["Done."], ["Hi.", "Thanks. Cancel O2 too."]),
        (["Hi.", "[END OF CONVERSATION]"], ["Fine."], ["Hi."]),
        (["I want THE END", "(END)"], ["Fine."], ["I want THE END"]),
        (["At the end of May.", "END"], ["Fine."], ["At the end of May."]),
    ],
)
def test_the_user_cannot_leave_before_the_agent_has_acted(play, said, replies, heard):
    trace = play("direct", by_role(user=said, direct=replies), tasks=SIMULATED)
    assert (trace.status, [message.text for message in trace.notes("user")]) == ("answered", heard)


def test_to_fail_on_a_farewell_that_was_not_recognised_costs_no_score(compare):
    run = compare(by_role(user=["When?", "Merci! [END]"], direct=["1802", ""]), agents="direct", tasks=SIMULATED)
    assert run.episodes()[["status", "score"]].to_numpy().tolist() == [["answered", 1]]


def test_a_conversation_that_never_ends_scores_nothing(compare):
    run = compare(by_role(user="And?", direct="1802"), agents="direct", tasks=SIMULATED, max_turns=3)
    assert run.episodes()[["status", "turns", "score"]].to_numpy().tolist() == [["step_limit", 3, 0]]
    assert "user never left in 1 conversation" in notes(run)


@pytest.mark.parametrize(
    "said",
    [
        ["Hi.", error(500, "Down")],
        ["Hi.", error(400, "maximum context length is 8")],
        ["Hi.", ""],
        ["Hi.", completion("I wa", "length")],
        ["[END]"],
    ],
)
def test_if_the_user_fails_the_episode_is_not_scored(compare, said):
    rows = compare(by_role(user=said, direct="1802"), agents="direct", tasks=SIMULATED, retries=0).episodes()
    assert (rows["status"][0], rows["score"].count()) == ("model_error", 0)
    assert "The simulated user" in rows["detail"][0]


def test_it_resumes_in_the_middle_without_paying_again_and_keeps_its_user(compare, server):
    given = {"agents": "direct", "tasks": SIMULATED, "out": "run"}
    stopped = compare(by_role(user=["a", "b"], direct=["Which?", error(402, "No credit")]), **given)
    assert stopped.stopped and stopped.episodes().empty
    server.reset()
    run = compare(by_role(user="[END]", direct="1802"), **given)
    assert ([role_of(body) for body in server.requests], run.episodes()["turns"][0]) == (["direct", "user"], 2)
    server.reset()
    compare(**given, model="second,scripted")
    assert {body["model"] for body in server.requests if role_of(body) == "user"} == {"scripted"}
    with pytest.raises(planfirst.InputError, match="--user-model was"):
        compare(**given, user_model="second")
    with pytest.raises(planfirst.InputError, match="task c is different"):
        compare(**given | {"tasks": [SIMULATED[0] | {"scored on": "last"}]})


def test_latency_is_given_for_each_reply_too(compare):
    @planfirst.tool(read_only=True)
    def wait(what: str):
        return "ok"

    async def agent(episode):
        for _ in episode.question:
            await episode.call("wait", "x")
        return "x"

    tasks = [{"id": n, "turns": ["a", "bbb"], "answer": "x"} for n in range(3)]
    run = compare(agents=[agent], tasks=tasks, tools=[wait], faults="slow:seconds=10")
    seconds = run.episodes()[["latency_s", "reply_latency_s", "slowest_reply_s"]].iloc[0]
    assert list(seconds) == pytest.approx([40, 20, 30], abs=2)


def test_pass_k_is_the_chance_that_k_tries_are_all_right(compare):
    script = in_turn("x", "x", "x", "y", "x")
    tasks = [{"id": id, "turns": [id], "answer": "x"} for id in "ab"]
    summary = compare(script, agents="direct", tasks=tasks, repeats=4, concurrency=1).summary().iloc[0]
    assert [summary[f"pass^{k}"] for k in (1, 2, 3, 4)] == [0.875, 0.75, 0.625, 0.5]
    assert summary["pass_all_repeats"] == 0.5


def test_a_forecast_covers_the_turns_and_the_user(compare):
    tasks = [*SIMULATED, {"id": "d", "turns": list("abc"), "answer": "x"}]
    forecast = compare(agents="direct", tasks=tasks, dry_run=True, max_turns=5)
    assert forecast[["agent", "calls_low", "calls_high"]].to_numpy().tolist() == [["direct", 4, 8], ["(user)", 0, 6]]


@pytest.mark.parametrize(
    ("told", "said", "heard"),
    [
        ("End with ###STOP###.", ["Thanks, bye! ###STOP###"], []),
        ("End with ###STOP###.", ["Yes, go ahead. ###STOP###", "###STOP###"], ["Yes, go ahead."]),
        ("", ["###TRANSFER###"], []),
        ("", ["###OUT-OF-SCOPE###"], []),
        ("Then write ###ENOUGH###.", ["###ENOUGH###"], []),
        ("When you are satisfied, write <<DONE>>.", ["Thank you. <<DONE>>"], []),
        ("Say TERMINATE to end the chat.", ["Thanks. TERMINATE"], []),
        ("Send STOP to unsubscribe.", ["STOP", "[END]"], ["STOP"]),
        ("End by giving your code, [AB].", ["[AB]", "[END]"], ["[AB]"]),
    ],
)
def test_the_user_may_leave_with_the_mark_that_its_scenario_names(play, told, said, heard):
    tasks = [{"user": f"{SCENARIO} {told}", "answer": "1802"}]
    trace = play("direct", by_role(user=["When?", *said], direct="1802"), tasks=tasks)
    assert (trace.status, [message.text for message in trace.notes("user")]) == ("answered", ["When?", *heard])
