import pytest

from planfirst.tasks.agreement import tell_the_same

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
        ("Yes.", "No.", False),
        ("By train.", "By road.", False),
        ("订单已发货。", "订单未发货。", False),
    ],
)
def test_two_replies_tell_the_same_facts(first, second, are_the_same):
    for pair in ((first, second), (second, first)):
        assert tell_the_same(*pair, "Is A17 coming by train or by road?", [RESULT]) == are_the_same
