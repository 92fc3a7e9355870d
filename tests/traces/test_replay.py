from itertools import permutations

import pytest

import planfirst
from benchmarks import replays
from benchmarks.audits import MODELS, as_log, recorded_conversations
from planfirst.tasks.recording import RecordedCall
from planfirst.traces.replay import UNRECORDED, Replay, shared_reads
from tests.scripted import completion, role_of
from tests.traces.logs import save


def call(tool, id, result="order 4711", failed=False):
    return RecordedCall(tool, {"id": id}, result, not tool.startswith("get"), failed, 0)


def answers(own, asked, others=(), turn=0):
    replay = Replay(own, turn, shared_reads([own, *([each] for each in others)]))
    observed = (replay.answer(tool, {"id": id}, writes=not tool.startswith("get")) for tool, id in asked)
    return [None if each is UNRECORDED else each.result.text for each in observed]


def test_a_read_gets_what_was_recorded_after_the_same_writes():
    own = [[call("get", 1, "open"), call("close", 1, "ok"), call("get", 1, "closed")]]
    assert answers(own, [("get", "1"), ("close", 1), ("get", 1)]) == ["open", "ok", "closed"]
    assert answers(own, [("get", 1), ("get", 1)]) == ["open", "open"]
    assert answers(own, [("close", 2), ("get", 1)]) == ['{"status": "ok"}', None]


def test_the_writes_of_earlier_turns_outdate_a_read_and_those_of_later_ones_do_not():
    own = [[call("get", 1, "open")], [call("close", 1)], [call("get", 2, "later")]]
    assert answers(own, [("get", 1), ("get", 2)], turn=1) == ["open", None]
    assert answers(own, [("get", 1), ("get", 2)], turn=2) == [None, "later"]


def test_a_refusal_stands_though_an_earlier_write_is_left_out():
    own = [[call("close", 1), call("close", 2, "Error: already sent", failed=True)]]
    assert answers(own, [("close", 2)]) == ["Error: already sent"]


def test_a_write_with_its_reason_in_other_words_gets_the_recorded_result():
    recorded = RecordedCall("refund", {"id": 1, "reason": "broken"}, '{"amount": 5}', True, False, 0)
    replay = Replay([[recorded]], 0, {})
    texts = [replay.answer("refund", {"id": id, "reason": "It came broken"}, writes=True).result.text for id in (1, 2)]
    assert texts == ['{"amount": 5}', '{"status": "ok"}']


def test_a_read_that_names_no_id_is_never_anothers():
    mine = [RecordedCall("get", {"id": "me"}, "Ada Brandt, 17 Mill Lane", False, False, 0)]
    assert answers([[]], [("get", "me")], [mine] * 5) == [None]


def test_a_retry_gets_the_next_result():
    own = [[call("get", 1, "Error: timed out", failed=True), call("get", 1, "open")]]
    assert answers(own, [("get", 1)] * 3) == ["Error: timed out", "open", "open"]


STEADY = [[call("get", 9)], [call("get", 9)]]


@pytest.mark.parametrize(
    ("others", "answer"),
    [
        ([*STEADY, [call("get", 1, "shared")]], "shared"),
        ([[call("get", 1, "shared")]], None),  # nothing shows that the tool gives everyone the same
        ([[call("get", 9, "[]")], [call("get", 9, "[]")], [call("get", 1, "shared")]], None),
        ([*STEADY, [call("get", 8, "Ada's")], [call("get", 8, "Bo's")], [call("get", 1, "shared")]], None),
        ([*STEADY, [call("get", 1, "shared")], [call("close", 1)]], None),
        ([*STEADY, [call("get", 1, "shared")], [call("refund", 5, '{"owner": 1}')]], None),
        ([*[[call("get", 9, '{"balance": 0}')]] * 2, [call("get", 1, "shared")]], None),
        ([*STEADY, [call("close", 5), call("get", 1, "shared")]], None),
    ],
)
def test_another_conversation_answers_only_what_is_the_same_for_everyone(others, answer):
    assert answers([[]], [("get", 1)], others) == [answer]


def test_each_model_is_answered_by_anothers_recordings_and_the_marks_give_the_true_gap(data):
    played = {name: replays.read_played(data, name) for name in MODELS}
    for old, new in permutations(played.values(), 2):
        share, wrong = replays.answer_reads(old, new)
        error, held = replays.estimate_gaps(old, new)
        assert (share >= 0.8, wrong, error <= 0.01, held >= 0.9) == (True, 0, True, True)


@pytest.mark.parametrize("name", MODELS)
def test_a_recording_that_is_replayed_by_its_own_messages_agrees_with_no_miss(data, server, name):
    logs = [list(as_log(each, "scripted", str(n))) for n, each in enumerate(recorded_conversations(data, name))]

    def own_message(body):
        log, said = logs[int(body["messages"][0]["content"])], sum(m["role"] == "assistant" for m in body["messages"])
        for record in log:
            if sum(each["role"] == "assistant" for each in record["request"]["messages"]) == said:
                message = record["response"]["choices"][0]["message"]
                return completion(message["content"], usage=False, tool_calls=message.get("tool_calls"))
        return "The recording ends here."

    server.script = own_message
    file = save(record for log in logs for record in log)
    given = {"model": "scripted", "base_url": server.url, "report": False}
    rows = planfirst.compare(traces=file, agents="tool-calling", **given).episodes().query("agent != 'recorded'")
    assert rows["conversation"].nunique() == sum(map(bool, logs))
    assert (list(rows.loc[~rows["agrees"], "task_id"]), rows["unrecorded_calls"].sum()) == ([], 0)


def test_a_replayed_turns_old_history_is_priced_as_cached_for_a_plan_as_for_a_loop(server):
    old, question = "Some words here. " * 2000, {"role": "user", "content": "And now?"}
    history = [{"role": role, "content": text} for text in (old, "Yes.") for role in ("user", "assistant")]
    file = save([{"messages": [*history, question, {"role": "assistant", "content": "Now."}]}])
    server.script = lambda body: "#E1 = LLM[x]" if role_of(body) == "planner" else "Now."
    given = {"model": "scripted", "base_url": server.url, "price": "1,1,0", "cache_hit_rate": 1, "report": False}
    rows = planfirst.compare(traces=file, agents="tool-calling,rewoo", **given).episodes()
    last_turns = rows[rows["task_id"].str.endswith("-3") & (rows["agent"] != "recorded")]
    assert list(last_turns["cost_expected_usd"] / last_turns["cost_uncached_usd"] < 0.05) == [True, True]
