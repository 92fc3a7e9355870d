import pytest

from planfirst.tasks.agreement import made_the_same_writes, tell_the_same
from planfirst.tasks.recording import RecordedCall, Recording
from planfirst.trace import ToolCall, Trace

RESULT = '{"id": "A17", "status": "shipped", "carrier": "Vela", "total": 1200.5, "depot": "Ghent"}'


@pytest.mark.parametrize(
    ("first", "second", "are_the_same"),
    [
        ("Order A17 has shipped.", "Good news! Your order has **shipped**. Anything else?", True),
        ("The total is $1,200.50.", "1200.5", True),
        ("1. Shipped\n2. By Vela", "It was shipped by Vela.", True),
        ("Please give me your email address.", "Could you give me your email address?", True),
        ("Order A17 has shipped.", "Order A17 is pending.", False),
        ("Order A17 has shipped.", "Order A17 has not shipped.", False),
        ("It has shipped.", "It has shipped, and will come in 2 days.", False),
        ("The total is $1,200.50.", "The total is $1,200.05.", False),
        ("Ghent is the depot.", "Porto is the depot.", False),
        ("A17 is eligible.", "A17 is ineligible.", False),
        ("I will cancel A17 if you confirm.", "I have cancelled A17.", False),
        ("Please give me your email address.", "Done.", False),
        ("Please give me your email address.", "", False),
        ("Your order of 3 lamps is eligible for a refund.", "Your order of 3 lamps is barred from a refund.", False),
        ("You owe us $40.", "We owe you $40.", False),
        ("The balance is -$40.", "The balance is $40.", False),
        ("You may return A1, but not A2.", "You may return A2, but not A1.", False),
        ("B1 costs 5 and B2 costs 7.", "B1 costs 7 and B2 costs 5.", False),
        ("The lamp is now turned on.", "The lamp is now turned off.", False),
        ("We moved it from checking to savings.", "We moved it from savings to checking.", False),
        ("Refund available: ✅", "Refund available: ❌", False),
        ("Yes.", "No.", False),
        ("Order A17 has shipped.", "Order A17 has shipped. Consider it done!", False),
        ("By train.", "By road.", False),
        ("订单已发货。", "订单未发货。", False),
    ],
)
def test_two_replies_tell_the_same_facts(first, second, are_the_same):
    for pair in ((first, second), (second, first)):
        assert tell_the_same(*pair, "Is A17 coming by train or by road?", [RESULT]) == are_the_same


@pytest.mark.parametrize(
    ("name", "made", "are_the_same"),
    [("note", "Please delete rows where total < 100.", True), ("sql", "delete rows where total > 100 ", False)],
)
def test_only_prose_among_a_writes_arguments_may_be_reworded(name, made, are_the_same):
    recorded = RecordedCall("run", {name: "delete rows where total < 100"}, "ok", True, False, 0)
    call = ToolCall(0, (), 0, "run", "", "ok", arguments={name: made}, writes=True, outcome="done")
    recording = Recording("c", False, "", (), (recorded,), None)
    assert made_the_same_writes(recording, Trace("answered", "", (call,))) == are_the_same
