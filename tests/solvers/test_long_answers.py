import json
import re
from pathlib import Path

import pytest

import planfirst
from planfirst.agents.registry import AGENTS
from tests.scripted import by_role, in_turn

FAQ = "The FAQ:\n\nQuestion: Returns?\nAnswer: Yes, within 30 days.\n\nQuestion: Where?\nAnswer: Any shop."
LETTER = (
    "Dear Ana,\nGo to Settings → Billing (top left) → [Invoices(PDF)].\nAction: none needed\nObservation: well :]"
    f"\nReplan your trip if you must.\n{FAQ}\nAnswer: by reply, please.\nThe answer is final."
)
DRAFT = {"answer": LETTER, "missing": "", "superfluous": "", "queries": ["x"], "citations": []}


def search(title: str):
    """Search."""
    return "No evidence found."


@pytest.mark.parametrize("agent", AGENTS)
def test_with_full_answers_no_prompt_asks_for_brevity_and_no_parser_cuts_one(play, server, agent):
    reasoned = f"Let me think.\nAnswer: {LETTER}"
    script = by_role(
        **dict.fromkeys(("direct", "solver", "joiner", "functions", "worker", "codeact"), LETTER),
        **dict.fromkeys(("cot", "inline"), reasoned),
        **dict.fromkeys(("draft", "reviser"), json.dumps(DRAFT)),
        react=f"Thought: Done.\nAction: Finish[{LETTER}]",
        planner="#E1 = LLM[Write it.]",
        script=f"```python\nprint({LETTER!r})\n```",
        review="yes",
    )
    trace = play(agent, script, answers="full", tools=[search])
    assert (trace.status, trace.answer) == ("answered", LETTER)
    assert not re.search("few words|answer alone|it alone", json.dumps(server.requests))


@pytest.mark.parametrize(
    ("agent", "reply", "answer"),
    [
        ("direct", FAQ, FAQ),
        ("cot", f"Let me think.\nAnswer: {FAQ}", FAQ),
        ("react", "Action: Finish[It is paid.\nAction: none needed]", "It is paid.\nAction: none needed"),
        ("direct", "Question: When was Velm founded?\nAnswer: 1802", "1802"),
        ("direct", "Question: In which year did Velm begin?\nAnswer: 1802", "1802"),
        (
            "cot",
            "Question: Where is Velm?\nAnswer: North.\nQuestion: Since?\nAnswer: Long.\nFinal answer: 1802",
            "1802",
        ),
    ],
)
def test_a_short_run_too_keeps_the_labels_that_are_part_of_an_answer(play, agent, reply, answer):
    assert play(agent, in_turn(reply)).answer == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Thought: I have no final answer: look first.\nAction: search[Velm]\nObservation: Old.", "Later."),
        ("Final Answer: Press Finish[F9].\nAction: none needed", "Press Finish[F9].\nAction: none needed"),
    ],
)
def test_a_full_answer_starts_only_at_a_label_that_opens_a_line(play, reply, answer):
    assert play("react", in_turn(reply, "Finish[Later.]"), answers="full", tools=[search]).answer == answer


@pytest.mark.filterwarnings("ignore:The gold answer is too long")
@pytest.mark.parametrize(
    ("task", "given", "is_full"),
    [
        ({"answer": "1802"}, {}, False),
        ({"answer": "Unopened items can be returned to any shop within thirty days for a full refund"}, {}, True),
        ({"rubric": "Polite"}, {"judge": "referee"}, True),
        ({"rubric": "Polite"}, {"judge": "referee", "answers": "short"}, False),
        ({}, {"scorer": "judge:evidence=true"}, True),
    ],
)
def test_the_length_is_chosen_from_the_tasks(compare, server, task, given, is_full):
    compare(in_turn("CORRECT"), tasks=[{"question": "a?", **task}], agents="direct", **given)
    assert ("few words" not in server.requests[0]["messages"][0]["content"]) is is_full


def test_a_run_keeps_the_length_that_it_started_with(compare, server):
    Path("tasks.csv").write_text("question,answer\na?,1\n")
    compare(tasks="tasks.csv", agents="direct", answers="full", out="run")
    compare(tasks="tasks.csv", agents="direct", repeats=2, out="run")
    assert server.requests[0] == server.requests[1]
    with pytest.raises(planfirst.InputError, match='--answers was "full" and is now "short"'):
        planfirst.compare(out="run", answers="short")
