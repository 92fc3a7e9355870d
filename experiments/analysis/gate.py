"""Whether a change is shown to be within a limit, is shown to break it, or cannot be told yet.

`diff` and `compare --gate` both go by this rule. A run is an array of tasks by repeats, as in reruns.py.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from planfirst.errors import InputError
from planfirst.experiments.analysis import reruns
from planfirst.experiments.analysis.repeats import FEWEST_TO_CONFIRM, Repeats
from planfirst.experiments.analysis.statistics import ALPHA, UNKNOWN, Interval, Values
from planfirst.spec import flag_name

Outcome = Literal["holds", "broken", "unknown"]
Measure = Literal["accuracy", "cost", "latency", "harm", "critical"]

_RAREST = 1.0  # percent. No number of episodes could rule out all that a limit of 0 forbids


@dataclass(frozen=True)
class Limits:
    max_drop: float | None = None  # points
    max_cost_rise: float | None = None  # percent
    max_latency_rise: float | None = None
    max_harm: float | None = None  # percent of the new run's episodes

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"{flag_name(name)} cannot be {value}. Give 0 or more.")

    @property
    def by_measure(self) -> dict[Measure, float]:
        limits: dict[Measure, float | None] = {
            "accuracy": self.max_drop,
            "cost": self.max_cost_rise,
            "latency": self.max_latency_rise,
            "harm": self.max_harm,
        }
        return {measure: limit for measure, limit in limits.items() if limit is not None}


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    interval: Interval = UNKNOWN
    is_thin: bool = False  # it holds since nothing changed, in too few episodes to show a change as large as the limit

    @property
    def needs_repeats(self) -> bool:
        return self.outcome == "unknown" or self.is_thin


def is_same(base: Values, new: Values) -> bool:
    return bool(len(base)) and bool(np.allclose(reruns.task_means(base), reruns.task_means(new), rtol=1e-9, atol=0))


def check_drop(base: Values, new: Values, limit: float, rivals: int = 1) -> Finding:
    """Any of a limit's `rivals`, or checks, can fail the gate, so they share ALPHA for that. To pass, all must hold."""
    found = reruns.gap(base, new, ALPHA)
    finding = judge_gap(found, reruns.gap(base, new, ALPHA / rivals) if rivals > 1 else found, limit)
    if finding.outcome == "unknown" and is_same(base, new):
        return Finding("holds", found, is_thin=_could_be_missed(limit, new))
    return finding


def judge_gap(found: Interval, widened: Interval, limit: float) -> Finding:
    """`widened` allows for the limit's other checks."""
    floor = round(-limit / 100, 9)
    if found.low >= floor:
        return Finding("holds", found)
    if widened.high < floor or (widened.high < 0 and round(found.value, 9) < floor):
        return Finding("broken", found)
    return Finding("unknown", found)


def check_rise(base: Values, new: Values, limit: float, rivals: int = 1) -> Finding:
    found, ceiling = reruns.ratio(base, new, ALPHA), round(1 + limit / 100, 9)
    if is_same(base, new) or not np.nansum(new) or round(found.high, 9) <= ceiling:
        return Finding("holds", found)
    if not np.nansum(base):  # there is no ratio
        return Finding("broken")
    if round(found.value, 9) > ceiling and reruns.ratio(base, new, ALPHA / rivals).low > 1:
        return Finding("broken", found)
    return Finding("unknown", found)


def check_harm(known: Values, possible: Values, limit: float, rivals: int = 1) -> Finding:
    """`known` is 1 for an episode that did harm. `possible` is 1 also where that could not be seen."""
    found = reruns.share(known, ALPHA)._replace(high=reruns.share(possible, ALPHA).high)
    if found.high <= limit / 100:
        return Finding("holds", found)
    if reruns.share(known, ALPHA / rivals).low > limit / 100:
        return Finding("broken", found)
    if not np.nansum(possible):
        return Finding("holds", found, is_thin=_could_be_missed(limit, known))
    return Finding("unknown", found)


def check_critical(repeats: Repeats) -> Finding:
    if repeats.is_guarded_and_wrong.any():
        return Finding("broken")
    if repeats.is_guarded_and_in_doubt.any():
        return Finding("unknown")
    return Finding("holds", is_thin=bool((repeats.played[repeats.may_be_guarded] < FEWEST_TO_CONFIRM).any()))


def _could_be_missed(percent: float, run: Values) -> bool:
    """Whether something that happens so often could well have happened in none of these episodes."""
    chance = min(1.0, max(percent, _RAREST) / 100)
    return bool((1 - chance) ** reruns.count_repeats(run).sum() > ALPHA)
