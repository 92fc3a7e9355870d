import pytest

from planfirst.experiments.audit.wording import outline
from planfirst.traces.failures import failure_of
from planfirst.traces.record import ToolCall
from tests.traces.logs import Log, order_chain

ORDERS = ("orders", {"user": "ada"}, {"orders": [{"id": "A-11"}, {"id": "A-12"}, {"id": "A-13"}]})


def get(id):
    return ("get", {"id": id}, {"status": "sent"})


@pytest.mark.parametrize(
    ("rounds", "shape"),
    [
        (order_chain(1), "get_customer → get_order (reference) → get_parcel (reference)"),
        ([ORDERS, get("A-11"), get("A-12"), get("A-13")], "orders → get ×n (fan-out)"),
        ([ORDERS, [get("A-11"), get("A-12"), get("A-13")]], "orders → get ×n (fan-out)"),
        ([ORDERS, get("A-12")], "orders → get (choice)"),
        ([("note", {}, "She wants A-12 back."), get("A-12")], "note → get (choice)"),
        ([("note", {}, "She wants A-123 back."), get("A-12")], "get + note"),
        ([("find", {}, "A-12"), get("A-12")], "find → get (reference)"),
        ([("find", {}, {"city": "Zürich"}), get("Zürich")], "find → get (reference)"),
        ([("find", {}, {"total": 82.0}), get(82)], "find → get (reference)"),
        ([("find", {}, {"id": "B-77"}), get("B-77")], "find + get"),  # the user had named it
        ([("get", {"id": "B-77"}, "Error: try later"), get("B-77")], "get → get (choice)"),
        ([("poll", {"job": "B-77"}, "running"), ("poll", {"job": "B-77"}, "done")], "poll → poll (choice)"),
        ([("list", {}, {"more": True}), ("list", {"page": 2}, {"more": False})], "list → list (choice)"),
        ([("find", {}, "作者是张三，生于北京。"), ("search", {"q": "张三 出生"}, "北京")], "find → search (choice)"),
    ],
)
def test_a_turns_shape(rounds, shape):
    log = Log()
    log.turn("I am ada. What of B-77?", *rounds)
    assert [outline(each) for each in log.audit().findings.dependencies.shapes] == [shape]


def test_a_result_of_an_earlier_turn_is_known_when_the_next_is_planned():
    log = Log()
    history = log.turn("I am ada.", ORDERS)
    log.turn("And the last two?", get("A-12"), get("A-13"), history=history)
    audit = log.audit()
    assert (audit.totals.conversations, audit.totals.turns) == (1, 2)
    assert audit.findings.dependencies.calls == {"independent": 3}


@pytest.mark.parametrize(
    ("result", "failure"),
    [
        ("Error: order not found", "error"),
        ("ConnectionError('refused')", "error"),
        ("An error occurred while running the tool. Please try again.", "error"),
        ('{"success": false}', "error"),
        ('{"error": "Read timed out"}', "timeout"),
        ("{'error': 'upstream timeout'}", "timeout"),
        ('{"status": 503, "message": "Try later"}', "error"),
        ('{"data": null, "errors": [{"message": "Down"}]}', "error"),
        ("HTTPSConnectionPool(host='shop', port=443): Read timed out.", "timeout"),
        ("错误：请求失败", "error"),
        ('{"status": 200, "errors": []}', None),
        ('{"status": "shipped", "total": 503}', None),
        ("HTTP 429", "rate-limit"),
        ("Error: 1 validation error for get_order", "bad call"),
        ('{"error": null, "total": 3}', None),
        ('{"tickets": [{"title": "Login", "error": "500"}]}', None),
        ("The page explains what an error is: a fault.", None),
        ("Errors and Omissions (2019 film)", None),
        ("Terror: a novel by Dan Simmons", None),
        ("[]", None),
    ],
)
def test_a_failure_is_told_from_a_result_that_mentions_one(result, failure):
    assert failure_of(ToolCall("tool", "", result, False, None)) == failure
