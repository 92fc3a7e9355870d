"""A shipped agent's `history`, given as chat messages."""

import pytest

import planfirst
from tests.scripted import in_turn, last

CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": "O17"}'}}


def test_every_kind_of_message_reaches_the_model(ship, server):
    history = [
        {"role": "system", "content": "Never refund over $50."},
        {"role": "human", "content": "I am Ida."},
        {"role": "User", "content": [{"type": "text", "text": "Refund O17."}]},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "Refunded $20."},
        ("ai", "That is done."),
    ]
    ship("direct", in_turn("Yes.")).run_sync("Is it done?", history=history)
    sent = last(server.requests[0])
    for words in ("Never refund over $50.", "The user said: I am Ida.", "The user said: Refund O17."):
        assert words in sent
    assert 'refund[{"order": "O17"}] gave: Refunded $20.\nYou replied: That is done.' in sent


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"role": "customer", "content": "Hi"}, "no role that is known"),
        ({"role": "user", "content": [{"type": "image_url"}]}, "agents are given only text"),
    ],
)
def test_a_message_that_cannot_be_read_is_named(ship, message, problem):
    with pytest.raises(planfirst.InputError, match=f"Message 2 .*{problem}"):
        ship().run_sync("Hi.", history=[{"role": "user", "content": "Hello."}, message])
