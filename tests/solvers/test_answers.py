import pytest

from tests.scripted import completion, in_turn


@pytest.mark.parametrize("reply", ["1802", " 1802\n", "**Answer:** 1802", "So.\nFinal answer: 1802", "Finish[1802]"])
def test_a_bare_answer_loses_its_label(play, reply):
    assert play("direct", in_turn(reply)).answer == "1802"


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (completion(""), "format_error"),
        (completion("18", "length"), "truncated"),
        (completion(None, refusal="I will not."), "refused"),
        (completion("", "content_filter"), "refused"),
    ],
)
def test_what_is_no_answer_is_never_scored_as_one(play, reply, status):
    trace = play("direct", in_turn(reply))
    assert (trace.status, trace.answer) == (status, None)
