"""Whether a change is shown to be within a limit, is shown to break it, or cannot be told yet."""

import math
from dataclasses import dataclass
from typing import Literal

from planfirst.errors import InputError
from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.statistics import ALPHA, Values
from planfirst.spec import flag_name

Outcome = Literal["holds", "broken", "unknown"]
Measure = Literal["accuracy", "cost", "latency"]

_CLOSEST = 0.01  # a change this near its limit is as good as on it


@dataclass(frozen=True)
class Limits:
    max_drop: float | None = None  # points
    max_cost_rise: float | None = None  # percent
    max_latency_rise: float | None = None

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
        }
        return {measure: limit for measure, limit in limits.items() if limit is not None}


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    tasks_needed: int | None = None  # to tell, if the true change is the one that was seen


def check(measure: Measure, base: Values, new: Values, limit: float, checks: int = 1) -> Finding:
    """A gate fails if any of its checks does, so ALPHA is divided among them for that. To pass, all must hold."""
    if not len(base):
        return Finding("unknown")
    if (base == new).all():
        return Finding("holds")
    if measure == "accuracy":
        return _check_drop(new - base, -limit / 100, checks)
    return _check_rise(base, new, 1 + limit / 100, checks)


def _check_drop(gaps: Values, floor: float, checks: int) -> Finding:
    if statistics.difference(gaps).low >= floor:
        return Finding("holds")
    if statistics.difference(gaps, ALPHA / checks).high < floor:
        return Finding("broken")
    distance = max(abs(float(gaps.mean()) - floor), _CLOSEST)
    return Finding("unknown", statistics.tasks_to_settle(gaps, distance, 1 if gaps.mean() >= floor else checks))


def _check_rise(base: Values, new: Values, ceiling: float, checks: int) -> Finding:
    if not (base.any() and new.any()):  # there is no ratio
        return Finding("broken" if new.any() else "holds")
    found = statistics.ratio(new, base)
    if math.isnan(found.high):
        return Finding("unknown", statistics.FEWEST_TASKS)
    if found.high <= ceiling or math.isclose(found.high, ceiling):
        return Finding("holds")
    if statistics.ratio(new, base, ALPHA / checks).low > ceiling:
        return Finding("broken")
    return Finding("unknown", statistics.tasks_to_settle_ratio(found, len(base), ceiling))
