"""`rewoo-react`, and `keep_last` on the loops."""

import pytest

from planfirst.planners.scripts import fenced
from tests.scripted import by_role, calls, in_turn, last

DONE = "Action: Finish[1802]"


def roles(trace):
    return [(call.role, call.model) for call in trace.model_calls]


def test_a_plan_that_works_needs_no_loop(play, shop):
    trace = play("rewoo-react", by_role(planner="#E1 = get_order[O1]", joiner="20"), tools=shop.tools)
    assert (trace.answer, roles(trace)) == ("20", [("planner", "scripted"), ("joiner", "scripted")])


def test_after_a_failed_step_the_loop_is_told_what_was_found_and_written(compare, server, shop):
    plan = "#E1 = [refund(i) for i in ['O1']]\n#E2 = get_order[O2]\n#E3 = #E2.price"
    run = compare(by_role(planner=plan, react=DONE), agents="rewoo-react:fallback=larger", tools=shop.tools)
    assert [body["model"] for body in server.requests] == ["scripted", "larger"]
    for seen in ("Refunded O1.", '"status": "pending"', "no field price"):
        assert seen in last(server.requests[1])
    assert list(run.episodes()[["score", "fell_back"]].iloc[0]) == [1, True]


@pytest.mark.parametrize("reply", ["Replan[the year]", "I could not find that in the evidence.", ""])
def test_the_loop_takes_over_when_the_solver_cannot_answer(play, shop, reply):
    trace = play("rewoo-react", by_role(planner="#E1 = get_order[O1]", joiner=reply, react=DONE), tools=shop.tools)
    assert (trace.answer, len(trace.notes("fallback"))) == ("1802", 1)


@pytest.mark.parametrize(
    ("agent", "step"),
    [
        ("react", "Action: look[{}]".format),
        ("act", "Action: look[{}]".format),
        ("toolformer", "[look({}) →".format),
        ("tool-calling", lambda number: calls(("look", {"number": number}))),
        ("codeact", lambda number: fenced(f"print(look({number}))")),
    ],
)
def test_keep_last_hides_older_results(play, server, agent, step):
    def look(number: int) -> str:
        return f"result-{number}"

    play(f"{agent}:keep_last=2", in_turn(*map(step, range(4)), DONE), tools=[look])
    sent = str(server.requests[4])
    assert [f"result-{number}" in sent for number in range(4)] == [False, False, True, True]
    assert sent.count("no longer shown") == 2
