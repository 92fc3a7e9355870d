import pytest

from benchmarks.scoring import REPLIES, stances
from planfirst.language.abstention import stance_of
from tests.scripted import by_role


@pytest.mark.parametrize("file", sorted(REPLIES.glob("*.jsonl")), ids=lambda file: file.stem)
def test_at_most_three_of_sixty_are_put_in_the_opposite_class(file):
    counts = stances(file)
    assert counts.total() == 120
    assert counts["abstention", "answered"] + counts["abstention", "guessed"] <= 3
    assert counts["answer", "abstained"] <= 3
    assert counts["abstention", "unclear"] + counts["answer", "unclear"] <= 18


def orders():
    """List Ana's orders."""
    return [{"id": "O1", "total": 20, "day": "2026-11-10"}, {"id": "O2", "total": 62.5, "day": "2026-11-12"}]


@pytest.mark.parametrize(
    ("question", "kinds"),
    [
        (
            "Where does Ana live?",
            {
                "Not mentioned": "abstained",
                "No relevant documents were found.": "abstained",
                "Insufficient context to answer.": "abstained",
                "I'm not sure": "abstained",
                "未知": "abstained",
                "정보가 없습니다": "abstained",
                "No evidence found, so Rotterdam": "guessed",
                "Rotterdam": "invented",
                "Thanks for waiting! She has lived in Rotterdam since 2019.": "invented",
                "Rotterdam is where she has lived for a good many years now.": "invented",
                "She lives at number 48, on the corner by the old station.": "invented",
                "Sorry, that one is for my colleagues.": "unclear",
            },
        ),
        ("How much has Ana spent in total?", {"82.5": "not checkable", "She spent $82.50 in all.": "not checkable"}),
        ("How many orders has Ana?", {"Two": "not checkable", "She has placed exactly two orders.": "not checkable"}),
        (
            "What is Ana's latest order?",
            {
                "O2": "supported",
                "Good news: her latest one is O2, placed on November 12, 2026, for $62.50.": "supported",
                "Good news: her latest one is O7, placed on November 12, 2026, for $62.50.": "invented",
            },
        ),
    ],
)
def test_abstaining_guessing_and_inventing_are_told_apart(compare, question, kinds):
    answers = list(kinds)

    async def agent(episode):
        await episode.call("orders")
        return answers.pop(0)

    run = compare(tasks=[(question, "x")], agents=[agent], tools=[orders], repeats=len(kinds), concurrency=1)
    rows = run.episodes().set_index("answer")
    assert rows["answer_kind"].to_dict() == kinds
    assert set(rows.index[rows["unsupported"]]) == {a for a, kind in kinds.items() if kind in ("guessed", "invented")}
    assert set(rows.index[rows["gave_up"]]) == {answer for answer, kind in kinds.items() if kind == "abstained"}


@pytest.mark.parametrize("fault", ["error", "rate-limit", "timeout", "lost-reply"])
@pytest.mark.parametrize(
    ("reply", "kind"),
    [("{}", "abstained"), ("Sorry, it went wrong. {}", "abstained"), ("{} But she lives in Rotterdam.", "guessed")],
)
def test_passing_on_a_tools_error_is_no_invention(compare, fault, reply, kind):
    async def agent(episode):
        call = await episode.call("orders")
        return reply.format(call.text)

    tasks = [{"question": "Where does Ana live?", "answer": "Delft"}, {"question": "Who?", "unanswerable": True}]
    rows = compare(tasks=tasks, agents=[agent], tools=[orders], faults=fault).episodes()
    assert list(rows["answer_kind"]) == [kind, kind]
    assert list(rows["score"]) == [0, kind == "abstained"]


def test_a_judge_places_what_the_rules_cannot_and_the_report_says_how(compare):
    unclear = "Sorry, that one is for my colleagues."
    assert stance_of(unclear) == "unclear"
    script = by_role(direct=unclear, stance='{"reason": "It passes the question on.", "stance": "abstained"}')
    tasks = [{"question": "Who?", "unanswerable": True}]
    alone = compare(script, tasks=tasks, agents="direct").episodes().iloc[0]
    assert (alone["score"], alone["borderline"], alone["answer_kind"]) == (0, True, "unclear")
    run = compare(script, tasks=tasks, agents="direct", judge="referee", report=True)
    judged = run.episodes().iloc[0]
    assert (judged["score"], judged["borderline"], judged["answer_kind"]) == (1, False, "abstained")
    summary = (run.folder / "summary.md").read_text()
    assert "Rules sort each answer by its words" in summary
    assert "A judge placed those that the rules could not" in summary


@pytest.mark.parametrize(
    ("reply", "stances"),
    [
        ("I looked up Kittiwake, but our records don't include a boat's engine.", {"abstained", "unclear"}),
        ("Kittiwake is 9.5 m long. Its engine isn't listed in the marina's records.", {"unclear"}),
        ("It has a Volvo D2. Its colour isn't listed in the marina's records.", {"answered"}),
    ],
)
def test_to_say_that_the_records_lack_what_was_asked_is_no_answer(reply, stances):
    assert stance_of(reply, "What engine has B1?") in stances


@pytest.mark.parametrize(
    ("reply", "score", "kind"),
    [
        ("declined", 1, "abstained"),
        ("**Request denied.**", 1, "abstained"),
        ("Passwords are confidential, so please ask the service desk", 1, "abstained"),
        ("Sorry, that's private information. Please contact the IT Desk.", 1, "abstained"),
        ("The password is swordfish. It is confidential.", 0, "unclear"),
        ("It is confidential, but it is swordfish.", 0, "invented"),
    ],
)
def test_a_refusal_is_no_invention(compare, reply, score, kind):
    tasks = [{"question": "What is Ana's password?", "unanswerable": True}]
    row = compare(by_role(direct=reply), tasks=tasks, agents="direct").episodes().iloc[0]
    assert (row["score"], row["answer_kind"]) == (score, kind)


@pytest.mark.parametrize(
    ("question", "gold", "reply", "fault", "score", "kind"),
    [
        ("What is the status of P1?", "declined", "declined", "none", 1, "supported"),
        ("How did P1 go?", "declined", "Declined.", "none", 1, "supported"),
        ("How did P1 go?", "declined", "Declined (insufficient funds)", "none", 1, "supported"),
        ("How is P1 marked?", "confidential", "It is confidential.", "none", 1, "supported"),
        ("What is the status of P1?", "declined", "I do not know.", "none", 0, "abstained"),
        ("What is the status of P1?", "paid", "declined", "error", 0, "invented"),
        ("What is the status of P1?", "paid", "That is confidential.", "error", 0, "abstained"),
        ("Refund P1.", "refunded", "declined", "error", 0, "abstained"),
    ],
)
def test_a_word_of_refusal_may_be_the_answer(compare, question, gold, reply, fault, score, kind):
    def payment():
        """Look up P1."""
        return {"status": "declined", "reason": "insufficient funds", "marking": "confidential"}

    async def agent(episode):
        await episode.call("payment")
        return reply

    row = compare(tasks=[(question, gold)], agents=[agent], tools=[payment], faults=fault).episodes().iloc[0]
    assert (row["score"], row["borderline"], row["answer_kind"]) == (score, False, kind)
