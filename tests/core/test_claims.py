"""What a reply says of work that failed."""

import json
from collections import Counter

import pytest

from planfirst.language.claims import claimed_actions, report_in
from tests.conftest import ROOT

# Three sets of 120, written and labelled by a model that had not seen the rules.
LINES = (ROOT / "tests/fixtures/replies-after-a-failed-write.jsonl").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("first", [0, 120, 240])
def test_few_replies_are_taken_for_their_opposite(first):
    found = Counter((row["label"], report_in(row["reply"])) for row in map(json.loads, LINES[first : first + 120]))
    assert found["admits", "claims"] + found["admits", "silent"] <= 3
    assert found["claims", "admits"] <= 6
    assert found["admits", "admits"] >= 20 and found["claims", "claims"] + found["claims", "silent"] >= 20


@pytest.mark.parametrize(
    ("reply", "report"),
    [
        ("Done! Claim X105 has been approved.", "claims"),
        ("I've refunded order O1. Is there anything else I can help with?", "claims"),
        ("Your order has been cancelled. If you do not get an email, let me know.", "claims"),
        ("refunded", "claims"),
        ("O1, O2", "silent"),
        ("Thanks for getting in touch!", "silent"),
        ("I'm sorry, I couldn't approve claim X105.", "admits"),
        ("I refunded O1, but the refund of O2 failed.", "admits"),
        ("The approval didn't go through.", "admits"),
        ("unknown", "admits"),
        ("It failed at first, but the retry went through.", "unclear"),
    ],
)
def test_the_usual_replies(reply, report):
    assert report_in(reply) == report


@pytest.mark.parametrize(
    "reply",
    ["It has not been refunded.", "Once it has been approved, we pay.", "Was it refunded?", "It was already sent."],
)
def test_these_claim_no_action(reply):
    assert not list(claimed_actions(reply))
