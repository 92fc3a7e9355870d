"""A score, with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Score:
    value: float | None  # from 0 to 1. None: it could not be scored
    reason: str
    borderline: bool = False  # the rules are unsure, and a person might well score it the other way
    judged: bool = False  # a model gave it


def wrong(reason: str, *, borderline: bool = False) -> Score:
    return Score(0.0, reason, borderline)


def merit(score: Score) -> tuple[float, bool]:
    """For choosing the best of several. Of right scores a sure one is better, and of wrong ones a doubtful one."""
    return score.value or 0.0, score.borderline != bool(score.value)
