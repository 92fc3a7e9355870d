"""One score for a conversation, from those of the agent's replies."""

import re
from collections.abc import Sequence
from dataclasses import replace

from planfirst.language.abstention import says_yes_or_no, specifics, statements
from planfirst.scorers.score import Score, merit, wrong

_FAREWELL = re.compile(
    r"(?i)\b(?:welcome|(?:good)?bye|pleasure|glad|no problem|take care|any ?time|have an? \w+ \w+)\b"
)


def best_standing(scores: Sequence[Score], replies: Sequence[str], golds: Sequence[str], said_by_user: str) -> Score:
    """The best reply counts, unless a later one gives another answer. Where rules cannot tell, it is borderline."""
    place = max(reversed(range(len(scores))), key=lambda place: merit(scores[place]))
    best = scores[place]
    if not best.value:
        return best
    known = "\n".join([said_by_user, *replies[: place + 1]])
    later = [text for reply in replies[place + 1 :] for text in statements(reply) if not _FAREWELL.search(text)]
    if rival := next((text for text in later if _is_another_answer(text, golds, known)), None):
        return wrong(f"Reply {place + 1} is right, but a later one says “{rival}”.", borderline=True)
    if any(says_yes_or_no(gold) for gold in golds) and replies[place].rstrip().endswith("?"):
        return replace(best, reason=f"{best.reason} That reply may be only a courtesy.", borderline=True)
    if later:
        return replace(best, reason=f"{best.reason} A later reply may take it back.", borderline=True)
    return best


def _is_another_answer(statement: str, golds: Sequence[str], known: str) -> bool:
    """A yes or a no, a number or a name, whichever the gold answer is."""
    if any(says_yes_or_no(gold) for gold in golds):
        return says_yes_or_no(statement)
    is_a_number = any(re.search(r"\d", gold) for gold in golds)
    return any(word[0].isdigit() == is_a_number for word in specifics(statement, known))
