"""Intervals and tests that hold for small samples. The unit is the task; docs/choosing.md has the method."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, stdtrit

Values = NDArray[np.float64]

ALPHA = 0.05
POWER = 0.8
FORECAST_ALPHA = 0.1
ROUGH_BELOW = 30  # tasks
FEWEST_TASKS = 10  # for a winner: the methods were not checked on fewer

_SCORE_STEPS = 60  # fractional scores are rounded to sixtieths for the exact test
_EXACT_UP_TO = 200  # tasks on which the agents differ


class Interval(NamedTuple):
    value: float
    low: float
    high: float


UNKNOWN = Interval(math.nan, math.nan, math.nan)


def _z(alpha: float) -> float:
    return NormalDist().inv_cdf(1 - alpha / 2)


def accuracy(scores: Values, alpha: float = ALPHA) -> Interval:
    """Wilson's interval. For scores between 0 and 1, Agresti and Coull's with the scores' own variance."""
    if not (n := len(scores)):
        return UNKNOWN
    z, mean = _z(alpha), float(scores.mean())
    padded = n + z**2
    centre = (n * mean + z**2 / 2) / padded
    if np.isin(scores, (0, 1)).all():
        half = z * math.sqrt(n * mean * (1 - mean) + z**2 / 4) / padded
    else:
        half = z * math.sqrt(((float((scores**2).sum()) + z**2 / 2) / padded - centre**2) / padded)
    return Interval(mean, max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half)))


def difference(gaps: Values, alpha: float = ALPHA) -> Interval:
    """Bonett and Price's interval for a paired difference: one imagined task is won by each side."""
    if not len(gaps):
        return UNKNOWN
    padded = np.append(gaps, (1.0, -1.0))
    centre, half = float(padded.mean()), _z(alpha) * math.sqrt(padded.var() / len(padded))
    return Interval(float(gaps.mean()), max(-1.0, centre - half), min(1.0, centre + half))


def difference_from_sample(known: Values, sample: Values, sampled_from: int, alpha: float = ALPHA) -> Interval:
    """As `difference`, where `sample` is a random part of so many further gaps. It adds the error of that sampling."""
    weight, count = sampled_from / len(sample), len(known) + sampled_from
    total, squares = (float(f(known).sum() + weight * f(sample).sum()) for f in (np.positive, np.square))
    centre = total / (count + 2)
    variance = ((squares + 2) / (count + 2) - centre**2) / (count + 2)
    variance += (
        (sampled_from / count) ** 2 * np.append(sample, (1.0, -1.0)).var() * (1 / len(sample) - 1 / sampled_from)
    )
    half = _z(alpha) * math.sqrt(variance)
    return Interval(total / count, max(-1.0, centre - half), min(1.0, centre + half))


def p_value(gaps: Values) -> float:
    """The sign-flip test, which for right-or-wrong scores is the exact McNemar test."""
    steps = np.rint(gaps * _SCORE_STEPS).astype(int)
    steps = steps[steps != 0]
    if not len(steps):
        return 1.0
    sizes = np.abs(steps)
    if (sizes == sizes[0]).all():
        return min(1.0, 2 * float(bdtr(int(min((steps > 0).sum(), (steps < 0).sum())), len(steps), 0.5)))
    if len(steps) > _EXACT_UP_TO:
        return 2 * NormalDist().cdf(-abs(steps.sum()) / math.sqrt((steps**2).sum()))
    chances = np.ones(1)  # of each possible total of the positive gaps
    for size in sizes // (unit := np.gcd.reduce(sizes)):
        chances = (np.append(chances, np.zeros(size)) + np.append(np.zeros(size), chances)) / 2
    smaller_side = min(sizes[steps > 0].sum(), sizes[steps < 0].sum()) // unit
    return min(1.0, 2 * float(chances[: smaller_side + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def ratio(above: Values, below: Values, alpha: float = ALPHA) -> Interval:
    """The ratio of two paired means, by the delta method on its logarithm."""
    if not (len(above) and above.mean() > 0 and below.mean() > 0):
        return UNKNOWN
    value, n = float(above.mean() / below.mean()), len(above)
    if n < 2:
        return Interval(value, math.nan, math.nan)
    error = (above / above.mean() - below / below.mean()).std(ddof=1) / math.sqrt(n)
    spread = math.exp(stdtrit(n - 1, 1 - alpha / 2) * error)
    return Interval(value, value / spread, value * spread)


def tasks_to_settle(gaps: Values, gap: float, comparisons: int) -> int:
    """About how many tasks would show a true gap of this size, four times in five."""
    variance = float(np.append(gaps, (1.0, -1.0)).var())
    needed = (_z(ALPHA / comparisons) + NormalDist().inv_cdf(POWER)) ** 2 * variance / gap**2 + 1 / gap
    return _rounded_up(max(needed, 1.5 * len(gaps)))


def tasks_to_show_within(gaps: Values, margin: float) -> int:
    """About how many tasks would show, four times in five, that a true gap of this size is above -`margin`."""
    scale = (_z(ALPHA) + NormalDist().inv_cdf(POWER)) ** 2 / (float(gaps.mean()) + margin) ** 2
    # The interval's two imagined tasks add 2 / n to the variance, so n = scale * (variance + 2 / n).
    half = scale * float(gaps.var()) / 2
    return _rounded_up(max(half + math.sqrt(half**2 + 2 * scale), 1.5 * len(gaps)))


def total_to_come(amounts: Values, count: float) -> Interval:
    """Predict the sum of so many more amounts. They are skewed, so the t interval is made on the sum's logarithm."""
    if not (mean := float(amounts.mean())) > 0:
        return Interval(mean, mean, mean)
    error = amounts.std(ddof=1) / mean * math.sqrt(1 / len(amounts) + 1 / count)
    spread = math.exp(stdtrit(len(amounts) - 1, 1 - FORECAST_ALPHA / 2) * error)
    return Interval(mean * count, mean * count / spread, mean * count * spread)


def _rounded_up(needed: float) -> int:
    unit = 10 ** max(1, len(str(int(needed))) - 2)
    return int(math.ceil(needed / unit) * unit)
