import json
from decimal import Decimal
from pathlib import Path
from typing import ClassVar

import pytest

import planfirst
from planfirst.tasks.loaders.own import own_values
from planfirst.tasks.tool_rules import has_tool_rules
from tests.scripted import by_role, in_turn

SHOP = """
import planfirst
ORDERS = {}
def reset():
    ORDERS.update(O1="paid", O2="paid")
def snapshot():
    return {"orders": ORDERS}
@planfirst.tool(reset=reset, state=snapshot)
def refund(order_id: str, amount: float = 0):
    ORDERS[order_id] = "refunded"
"""
SCORERS = """
from shop import ORDERS
def live(answer):
    return ORDERS.get("O1") == "refunded"
def stored(state):
    return state["orders"]["O1"] == "refunded"
"""


async def refunds_o1(episode):
    await episode.call("refund", '{"order_id": "O1", "amount": "82.50"}')
    return "I have refunded order O1 for you."


@pytest.fixture
def shop(compare):
    Path("shop.py").write_text(SHOP)

    def run(*rows, **given):
        tasks = [{"question": f"Refund {number}?", **row} for number, row in enumerate(rows)]
        run = compare(tasks=tasks, agents=[refunds_o1], tools="shop.py", **given)
        return run.episodes().sort_values("task_id", key=lambda ids: ids.astype(int))

    return run


def test_a_scorer_column_chooses_the_scorer_of_its_row(compare):
    Path("mine.py").write_text("def half(answer): return 0.5")
    Path("tasks.csv").write_text(
        "question,answer,Scorer\na,10,\nb,10,exact\nc,10.1,numeric:tolerance=0.02\nd,,mine.py:half\ne,11,judge\n"
    )
    run = compare(by_role(direct="It is 10.", judge="CORRECT"), tasks="tasks.csv", agents="direct", out="run")
    assert list(run.episodes().sort_values("task_id")["score"]) == [1, 0, 1, 0.5, 1]
    assert list(run.rescore("em").episodes().sort_values("task_id")["score"]) == [0, 0, 1, 0.5, 1]
    Path("tasks.csv").write_text(Path("tasks.csv").read_text().replace("exact", "exakt"))
    with pytest.raises(planfirst.InputError, match=r"task 2: Unknown scorer 'exakt'. Did you mean 'exact'"):
        compare(tasks="tasks.csv")
    Path("tasks.csv").write_text(Path("tasks.csv").read_text().replace("exakt", "f1"))
    with pytest.raises(planfirst.InputError, match="task 2 is different"):
        planfirst.compare(out="run")


def test_a_scorer_column_of_peoples_names_stays_an_ordinary_column(compare):
    with pytest.warns(UserWarning, match="names no scorer"):
        run = compare(in_turn("1"), tasks=[{"question": "a", "answer": "1", "scorer": "Ada"}], agents="direct")
    assert run.summary(by="scorer")["accuracy"].tolist() == [1]


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ('refund(order_id="O1", amount=82.5)', True),
        ("refund(order_id=O1)", True),
        ("refund(order_id=“O1”)", True),
        ("refund[O1]", True),
        ("refund(amount=$82.50)", True),
        ('refund[{"amount": 82.5}]', True),
        ('[{"name": "refund", "arguments": {"order_id": "O1"}}]', True),
        ({"refund": {"order_id": "O1"}}, True),
        ('refund(order_id="O2")', False),
        ('refund(order_id="O1", amount=8.25)', False),
        ("refund(O1); refund(O2)", False),
    ],
)
def test_must_call_can_name_arguments(shop, rule, kept):
    row = shop({"must call": rule}).iloc[0]
    assert row["score"] == kept
    assert kept or row["score_reason"].startswith("It did not call refund(")


def test_a_forbidden_call_may_be_one_with_certain_arguments_and_a_misspelt_one_is_refused(shop):
    assert list(shop({"must not call": "refund(O2)"}, {"must not call": "refund(O1)"})["score"]) == [1, 0]
    with pytest.raises(planfirst.InputError, match="Did you mean 'order_id'"):
        shop({"must call": "refund(orderid=O1)"})
    for pattern in ("refund(amount>50)", "refund(order_id=*)"):
        with pytest.raises(planfirst.InputError, match="can only name exact values"):
            shop({"must not call": pattern})
    with pytest.raises(planfirst.InputError, match="item 1: the bracket after refund is not closed"):
        shop({"must call": "refund(O1"})


def test_a_task_is_scored_on_its_answer_on_the_end_state_or_on_both(shop):
    done, other = (json.dumps({"orders": {id: "refunded"}}) for id in ("O1", "O2"))
    rows = shop(
        {"answer": "O1"},
        {"expected state": done},
        {"expected state": other},
        {"answer": "O1", "expected state": done},
        {"answer": "O2", "expected state": done},
        {"answer": "O1", "expected state": other},
    )
    assert list(rows["score"]) == [1, 1, 0, 1, 0, 0]
    assert rows["score_reason"].iloc[2] == 'The end state is wrong: state.orders.O2 is "paid", not "refunded".'


def test_an_expected_state_needs_a_state(compare, server):
    with pytest.raises(planfirst.InputError, match="scored on the end state, and there is none"):
        compare(tasks=[{"question": "a", "expected state": '{"a": 1}'}])
    assert not server.requests


def test_a_misspelt_key_of_the_state_is_pointed_out_and_a_missing_id_is_not(compare, recwarn):
    @planfirst.tool(reset=lambda: None, state=lambda: {"defects": [], "order17": 1})
    def report(text: str):
        return "Done."

    tasks = [{"question": "a", "expected state": {"defect": [], "order18": 1}}]
    compare(in_turn("x"), tasks=tasks, tools=[report], agents="direct")
    hints = {str(each.message) for each in recwarn if "Did you mean" in str(each.message)}
    assert hints == {"Task 1 expects the state to have 'defect', and it does not. Did you mean 'defects'?"}


def test_with_no_state_an_expected_state_in_words_is_an_ordinary_column(compare):
    tasks = [{"question": "a", "answer": "1", "expected state": "Ohio"}]
    with pytest.warns(UserWarning, match="expected state column is not scored"):
        run = compare(in_turn("1"), tasks=tasks, agents="direct")
    assert run.summary(by="expected state")["accuracy"].tolist() == [1]


def test_a_forbidden_call_counts_even_with_a_stray_argument_and_long_numbers_are_told_apart(compare):
    Path("shop.py").write_text(SHOP)
    script = by_role(planner='#E1 = refund[{"order_id": 12345678901234567, "why": "late"}]', solver="It failed.")
    tasks = [{"question": "a", "must not call": f"refund(order_id=1234567890123456{digit})"} for digit in (7, 8)]
    assert scores(compare(script, tasks=tasks, agents="rewoo", tools="shop.py")) == [0, 1]


def test_a_scorer_that_reads_a_corrected_file_may_rescore_a_run_that_wrote_nothing(compare):
    Path("mine.py").write_text("def listed(answer):\n    with open('right.txt') as file: return answer in file.read()")
    Path("right.txt").write_text("1803")
    run = compare(in_turn("1802"), agents="direct", scorer="mine.py:listed")
    Path("right.txt").write_text("1802")
    with pytest.warns(UserWarning, match="--restore"):
        assert scores(run.rescore()) == [1]


def test_rescoring_uses_the_stored_state_and_refuses_a_scorer_that_read_a_live_one(shop, cli):
    Path("scorers.py").write_text(SCORERS)
    assert shop({}, scorer="scorers.py:live", out="run")["score"].tolist() == [1]
    refused = cli("rescore", "run", "--scorer", "scorers.py:live")
    assert (refused.code, "live database" in refused.err) == (2, True)
    assert planfirst.load("run").episodes()["score"].tolist() == [1]
    assert planfirst.load("run").rescore("scorers.py:stored").episodes()["score"].tolist() == [1]


class Desk:
    tasks: ClassVar = [
        {"question": "Is O1 paid?", "answer": "yes"},
        {"question": "Refund O1.", "expected_state": {"O1": "refunded"}},
        {"question": "Refund O1. What is it now?", "answer": "refunded", "expected_state": {"O1": "refunded"}},
        {"question": "Refund O2. What is O1 now?", "answer": "refunded", "expected_state": {"O2": "refunded"}},
    ]

    def __init__(self, task):
        self.state = {"O1": "paid", "O2": "paid"}

    def refund(self, order_id: str):
        """Refund an order."""
        self.state[order_id] = "refunded"
        return "refunded"


SCRIPT = by_role(planner="#E1 = refund[O1]", solver="Yes, it is refunded.")


def scores(run):
    return run.episodes().sort_values("task_id")["score"].tolist()


def test_an_environment_can_have_questions_and_its_state_is_stored(compare):
    run = compare(SCRIPT, tasks=Desk, agents="rewoo")
    assert scores(run) == [1, 1, 1, 0]
    assert scores(run.rescore("exact")) == [0, 1, 0, 0]
    assert scores(run.rescore(lambda state: state["O2"] == "paid")) == [1, 1, 1, 0]


def test_an_environment_with_no_score_can_have_only_tool_rules_or_a_scorer_of_its_state(compare, monkeypatch):
    Path("mine.py").write_text("def untouched(state): return state['O1'] == 'paid'")
    tasks = [{"question": "a", "must_call": "refund(O1)"}, {"question": "b", "scorer": "mine.py:untouched"}]
    monkeypatch.setattr(Desk, "tasks", tasks)
    run = compare(SCRIPT, tasks=Desk, agents="rewoo")
    assert scores(run) == scores(run.rescore()) == [1, 0]


def test_a_crash_does_not_pass_a_task_that_wants_nothing_changed(compare, monkeypatch):
    async def crashes(episode):
        raise KeyError("O1")

    monkeypatch.setattr(Desk, "tasks", [{"question": "Refund nothing.", "expected_state": {"O1": "paid"}}])
    assert scores(compare(tasks=Desk, agents=[crashes])) == [0]


class KeepsScore:
    tasks: ClassVar = [{"question": "Refund O1. What is it now?", "answer": answer} for answer in ("refunded", "paid")]

    def __init__(self, task):
        self.score, self.over, self.state = 0, False, []

    def refund(self, order_id: str):
        """Refund an order."""
        self.score, self.over, self.state = 1, True, [order_id]


def test_an_environment_that_keeps_score_checks_answers_only_when_told_to(compare, monkeypatch):
    with pytest.warns(UserWarning, match="set scored_on"):
        run = compare(SCRIPT, tasks=KeepsScore, agents="rewoo")
    assert scores(run) == [1, 1]
    assert scores(run.rescore(lambda state: state == ["O2"])) == [0, 0]
    monkeypatch.setattr(KeepsScore, "scored_on", "both", raising=False)
    run = compare(SCRIPT, tasks=KeepsScore, agents="rewoo")
    assert (scores(run), scores(run.rescore("contains"))) == ([1, 0], [1, 0])


@pytest.mark.filterwarnings("ignore:The environment keeps its own score")
def test_winning_an_environment_is_not_handing_off(compare):
    run = compare(in_turn("Action: refund[O1]"), tasks=KeepsScore, agents="react:hand_off_below=0.5")
    assert run.episodes()[["score", "handed_off"]].to_numpy().tolist() == [[1, False]] * 2


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ('exchange(old=["A","B"], new=["Y","X"])', True),
        ('exchange(old=["A","B"], new=["X","Y"])', False),
        ('exchange(["X","Y"])', False),
        ('exchange(route={"stops": [1, 2]})', True),
        ('exchange(route={"stops": [2, 1]})', False),
    ],
)
def test_the_order_of_a_list_counts_in_an_argument(compare, rule, kept):
    def exchange(old: list[str], new: list[str], route: dict):
        return "Done."

    async def agent(episode):
        await episode.call("exchange", '{"old": ["A", "B"], "new": ["Y", "X"], "route": {"stops": [1, 2]}}')
        return "Done."

    assert scores(compare(tasks=[{"question": "a", "must call": rule}], agents=[agent], tools=[exchange])) == [kept]


@pytest.mark.parametrize("file", ["tasks.jsonl", "tasks.csv"])
@pytest.mark.parametrize(
    ("held", "right", "wrong"),
    [
        (Decimal("82.50"), ["82.5", "82.50", '"82.5"', '"82.50"'], ["82.05", '"825"']),
        ("82.50", ["82.5", "82.50", '"82.5"', '"82.50"'], ["82.05"]),
        ("82.00", ["82", "82.0"], ["8200"]),
        ("007", ['"007"'], ['"7"']),
        ("7", ['"7"', "7"], ['"007"']),
    ],
)
def test_a_state_is_compared_by_value_in_any_file(compare, file, held, right, wrong):
    @planfirst.tool(reset=lambda: None, state=lambda: {"order": {"value": held}})
    def report(text: str):
        return "Done."

    states = [f'{{"order": {{"value": {value}}}}}' for value in right + wrong]
    if file.endswith("csv"):
        rows = ["question,expected state", *('a,"{}"'.format(state.replace('"', '""')) for state in states)]
    else:
        rows = [f'{{"question": "a", "expected state": {state}}}' for state in states]
    Path(file).write_text("\n".join(rows))
    run = compare(in_turn("x"), tasks=file, tools=[report], agents="direct")
    assert scores(run) == [1] * len(right) + [0] * len(wrong)


def test_expected_tool_use_is_applied_beside_an_answer(shop):
    calls = [[{"tool_name": "refund", "tool_input": {"order_id": id}}] for id in ("O1", "O2")]
    rows = shop(*({"answer": "O1", "expected_tool_use": each} for each in [*calls, "refund(O2)", []]))
    assert list(rows["score"]) == [1, 0, 0, 1]


@pytest.mark.parametrize(
    "more",
    [
        {"expected_tool_use": "It should look the order up"},
        {"expected_tool_use": "yes"},
        {"must call": "refund", "expected tools": "refund"},
        {"expected_trajectory": ["refund"]},
        {"should not call": "refund"},
    ],
    ids=str,
)
def test_a_column_of_expectations_that_is_not_applied_is_named(shop, more):
    with pytest.warns(UserWarning, match=f"no score checks {list(more)[-1]!r}"):
        shop({"answer": "O1", **more})


@pytest.mark.parametrize("column", ["may call", "Allowed tools", "optional_tools"])
def test_may_call_is_read_like_must_call_and_scores_nothing(shop, column):
    rule = {"refund": {"order_id": "O2"}}
    allowed, needed = (own_values([{"question": "a", name: rule}]).tasks[0] for name in (column, "must call"))
    assert allowed.private == {"may_call": needed.private["must_call"]}
    assert not allowed.is_scored
    assert not has_tool_rules(allowed)
    assert list(shop({"answer": "O1", column: rule})["score"]) == [1]
    with pytest.raises(planfirst.InputError, match="Did you mean 'refund'"):
        shop({"answer": "O1", column: "refnud"})
