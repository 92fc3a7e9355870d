import json
from pathlib import Path

import pytest

import planfirst
from planfirst.scorers.judge import read_rubric, read_verdict
from tests.scripted import by_role, completion, error, in_turn, last, role_of


def verdict(word, reason="It names her.", **more):
    return json.dumps({"reason": reason, "verdict": word, **more})


def judged_by(server):
    return [body for body in server.requests if role_of(body) == "judge"]


def judging(body):
    return (
        "Finish[Paris]" if role_of(body) != "judge" else "CORRECT" if "Rubric: French" in last(body) else "Incorrect."
    )


def test_a_judge_is_blind_to_the_agent_and_its_cost_is_kept_apart(compare, server):
    tasks = [{"question": "a?", "rubric": "French"}, {"question": "b?", "answer": "Rome"}]
    with pytest.raises(planfirst.InputError, match="--scorer judge"):
        compare(tasks=tasks)
    run = compare(judging, tasks=tasks, agents="direct,react", scorer="judge:model=referee", price="1,1")
    rows, judged = (
        run.episodes().sort_values("task_id"),
        [body for body in server.requests if body["model"] == "referee"],
    )
    assert list(rows["score"]) == [1, 1, 0, 0]
    assert len(judged) == 2
    assert not any(agent in str(judged) for agent in ("direct", "react"))
    assert list(rows["model_calls"]) == [1] * 4
    total = (rows["input_tokens"] + rows["output_tokens"] + rows["judge_tokens"] / 2).sum()
    assert total == server.billed("prompt_tokens") + server.billed("completion_tokens")
    assert "model-judged" in run.verdict()


@pytest.mark.parametrize(("reply", "status"), [("Hard to say.", "answered"), (error(500, "down"), "model_error")])
def test_a_judge_that_fails_gives_no_score(compare, reply, status):
    rows = compare(in_turn("1802", reply), agents="direct", scorer="judge", retries=0).episodes()
    assert (rows["status"][0], rows["score"].isna()[0]) == (status, True)


def test_a_judge_is_forecast_and_does_not_change_with_the_model(compare):
    given = {"agents": "direct", "scorer": "judge", "price": "1,1", "out": "run"}
    assert compare(dry_run=True, **given).set_index("agent").loc["(judge)", "usd_high"] > 0
    compare(in_turn("CORRECT"), **given)
    with pytest.raises(planfirst.InputError, match="judge:model=scripted"):
        compare(model="other", **given)
    assert len(compare(model="other", **given | {"scorer": "judge:model=scripted"}).episodes()) == 2


@pytest.mark.parametrize(
    ("score", "replies"),
    [
        (
            0,
            [
                "INCORRECT\n\nThe correct answer is Ada.",
                "Partially correct",
                "**Correct:** No",
                "Correct: No. The answer gives the wrong order.",
                '{"correct": "false"}',
                "{'reason': 'Another order.', 'verdict': 'FAIL'}",
                "**Verdict: Incorrect**\nThe correct one is Ada.",
                "The correct answer is Ada, so this is INCORRECT",
                "The answer is not correct.",
                verdict("Incorrect", "CORRECT would need the year."),
                f"Here you go:\n```json\n{verdict('partially correct')}\n```",
            ],
        ),
        (
            1,
            [
                "CORRECT",
                "Correct.\n\nIt is not incorrect to add a title.",
                "It names Ada.\nVerdict: correct",
                verdict("correct"),
            ],
        ),
        (
            None,
            [
                "",
                "Hard to say.",
                "The correct answer is Ada.",
                "CORRECT or INCORRECT",
                "This cannot be marked CORRECT.",
                '{"reason": "It looks CORRECT at first, but the',
                "Correct, but it omits the year",
                verdict("maybe"),
                f"{verdict('correct')} Wait, that is wrong. {verdict('incorrect')}",
            ],
        ),
    ],
)
def test_a_verdict_is_read_as_a_person_would(score, replies):
    assert {reply: (read := read_verdict(reply)) and read.value for reply in replies} == dict.fromkeys(replies, score)


def test_a_rejection_that_mentions_the_word_correct_is_a_rejection():
    assert read_verdict("Wrong. The CORRECT answer is Ada.").value == 0
    assert read_verdict('{"reason": "CORRECT year, other town", "verdict": false}').value == 0


def test_a_verdict_that_was_cut_off_is_asked_for_again(compare):
    script = by_role(direct="1803", judge=[completion("Correct. Or rather", "length"), verdict("incorrect")])
    assert compare(script, agents="direct", scorer="judge").episodes()["score"][0] == 0


def test_it_is_asked_for_a_structured_verdict_and_again_when_that_is_unclear(compare, server):
    script = by_role(direct="1802", judge=["The correct answer is 1802.", verdict("correct", "The years agree.")])
    row = compare(script, agents="direct", scorer="judge").episodes().iloc[0]
    assert (row["score"], row["score_reason"]) == (1, "The judge: The years agree.")
    first, second = judged_by(server)
    assert first["response_format"]["json_schema"]["schema"]["required"] == ["reason", "verdict"]
    assert "JSON object alone" in last(second)


def test_a_users_prompt_that_asks_for_one_word_is_sent_no_schema(compare, server):
    Path("mine.toml").write_text('[judge]\nsystem = "Say CORRECT or INCORRECT."')
    run = compare(in_turn("1802", "Hm.", "CORRECT"), agents="direct", scorer="judge", prompts="mine.toml")
    assert run.episodes()["score"][0] == 1
    assert not any("response_format" in body for body in server.requests)
    assert last(server.requests[-1]) == "Reply with one word: CORRECT or INCORRECT."


@pytest.mark.parametrize(
    "rubric",
    [
        "- Greets\n- Gives the date",
        "1. Greets 2. Gives the date",
        "Greets\nGives the date",
        '["Greets", "Gives the date"]',
    ],
)
def test_a_rubrics_points_are_found_however_they_are_written(rubric):
    assert read_rubric(rubric).points == ("Greets", "Gives the date")
    assert read_rubric("Right if it says 3. Otherwise wrong; be strict.").points == ()


def test_a_rubric_scores_the_share_of_its_points_that_are_met(compare, server):
    points = [{"reason": "It does.", "met": True}] * 3 + [{"reason": "No date.", "met": False}]
    replies = [verdict("incorrect", points=points[:2]), verdict("incorrect", points=points)]
    tasks = [{"question": "a?", "rubric": ["Greets", "Apologises", "Offers a refund", "Gives the date"]}]
    row = (
        compare(by_role(direct="Hello", judge=replies), tasks=tasks, agents="direct", judge="referee")
        .episodes()
        .iloc[0]
    )
    assert row["score"] == 0.75
    assert "Missed point 4: No date." in row["score_reason"]
    assert "4. Gives the date" in last(judged_by(server)[0])


def test_with_evidence_it_sees_the_tool_results_and_needs_no_gold_answer(compare, server):
    def judge(body):
        return verdict("correct" if "Calculator[6 * 7] gave: 42" in last(body) else "incorrect")

    script = by_role(direct="42", react=["Action: Calculator[6 * 7]", "Action: Finish[42]"], judge=judge)
    given = {"tasks": ["Six sevens?"], "agents": "direct,react", "tools": "calculator"}
    with pytest.raises(planfirst.InputError, match=r"no answer and no rubric.*judge:evidence=true"):
        compare(script, scorer="judge", **given)
    assert not server.requests
    assert list(compare(script, scorer="judge:evidence=true", **given).episodes()["score"]) == [0, 1]


def test_only_doubtful_answers_go_to_the_judge(compare, server):
    answers = {"a?": "Ada Brandt", "b?": "Ida Sommer", "Who c?": "Brandt", "Who d?": "A. Brandt"}

    def judge(body):
        return "Hard to say." if "Who d?" in str(body) else verdict("incorrect", "A surname is too little.")

    script = by_role(direct=lambda body: answers[last(body).removeprefix("Question: ")], judge=judge)
    tasks = [(question, "Ada Brandt") for question in answers]
    rows = compare(script, tasks=tasks, agents="direct", judge="referee").episodes().sort_values("task_id")
    assert list(rows["score"]) == [1, 0, 0, 1]
    assert list(rows["borderline"]) == [False, False, False, True]
    assert list(rows["judge_tokens"] > 0) == [False, False, True, True]
    assert {body["model"] for body in judged_by(server)} == {"referee"}


def test_gold_answers_too_long_for_rules_are_pointed_out_before_any_call(compare, server):
    tasks = [("Returns?", "Unopened items can be returned to any shop within thirty days for a full refund")]
    with pytest.warns(UserWarning, match="too long for rules in 1 of 1 tasks.*--judge"):
        compare(tasks=tasks, dry_run=True)
    assert not server.requests
