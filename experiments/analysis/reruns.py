"""How far two runs truly differ on these very tasks, judged by how much each task varies from repeat to repeat.

Each run is an array with a row for each task and a column for each repeat, and NaN where it has no figure.
The intervals hold however many repeats are added to the new run. benchmarks/README.md has the method.
"""

import math
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
from scipy.special import betaincinv, ndtr, stdtrit

from planfirst.experiments.analysis.statistics import UNKNOWN, Interval, Values

_GAPS = np.linspace(-1, 1, 4001)
_Z = np.linspace(-5, 5, 501)

# Half of alpha is spent once the new run has this share of the base's repeats. A loss that matters is large, and shows
# early. To rule one out takes most of the repeats.
_TO_SHOW_A_LOSS = 0.25
_TO_RULE_OUT_A_LOSS = 0.55


def count_repeats(run: Values) -> Values:
    return np.asarray((~np.isnan(run)).sum(axis=1), dtype=float)


def task_means(run: Values) -> Values:
    """NaN for a task with no figure."""
    counts = count_repeats(run)
    return np.asarray(np.nansum(run, axis=1) / np.where(counts, counts, math.nan))


def gap(base: Values, new: Values, alpha: float) -> Interval:
    """The change in accuracy. Each end of the interval is wrong with a chance of at most `alpha`."""
    if not len(base):
        return UNKNOWN
    seen = float((task_means(new) - task_means(base)).mean())
    variance = max(_variance_within_runs(base, new), _variance_if_unchanged(base, new))
    weights = 1 / _effective_episodes(base), 1 / _effective_episodes(new)
    one_episode, of_coin_tosses = max(weights), sum(weights) / 4
    # A larger change than the one that was seen takes more flipped episodes, and each would add to the variance.
    excess = np.maximum(np.abs(_GAPS) - abs(seen), 0)
    variances = np.minimum(variance + one_episode * excess, of_coin_tosses)
    distances = np.abs(_GAPS - seen) - np.where(excess, 0, one_episode / 2)  # flips come whole
    to_worst, to_best = _critical_values(base, new, alpha)
    is_plausible = distances <= np.where(seen > _GAPS, to_worst, to_best) * np.sqrt(variances)
    plausible = np.append(_GAPS[is_plausible].round(4), seen)
    return Interval(seen, float(plausible.min()), float(plausible.max()))


def ratio(base: Values, new: Values, alpha: float) -> Interval:
    """The new run's mean amount over the base's, by the delta method on its logarithm."""
    if not len(base) or min(old := task_means(base).mean(), now := task_means(new).mean()) <= 0:
        return UNKNOWN
    value = float(now / old)
    freedom = int((np.minimum(count_repeats(base), count_repeats(new)) - 1).clip(min=1).sum()) - 1
    if freedom < 1:
        return Interval(value, math.nan, math.nan)
    error = math.sqrt(_variance_within_runs(base / old, new / now) * (freedom + 1) / freedom)
    to_worst, to_best = (min(stdtrit(freedom, ndtr(z)) * error, 100) for z in _critical_values(base, new, alpha))
    return Interval(value, value / math.exp(to_best), value * math.exp(to_worst))


def share(run: Values, alpha: float) -> Interval:
    """The share of a run's episodes that did something, with Clopper and Pearson's interval."""
    repeats = int(count_repeats(run).min())
    first = np.array([row[~np.isnan(row)][:repeats] for row in run])  # so that the tasks weigh the same
    hits, misses = float(first.sum()), float((1 - first).sum())
    alpha /= repeats * (repeats + 1)  # over all numbers of repeats, these add up to alpha
    low = betaincinv(hits, misses + 1, alpha) if hits else 0.0
    high = betaincinv(hits + 1, misses, 1 - alpha) if misses else 1.0
    return Interval(hits / first.size, float(low), float(high))


def _variance_within_runs(base: Values, new: Values) -> float:
    """Of the difference of the means. Where a task lacks repeats, all of its difference is put down to chance."""
    variances = _variances(base) / count_repeats(base) + _variances(new) / count_repeats(new)
    squares = (task_means(new) - task_means(base)) ** 2
    return float(np.where(np.isnan(variances), squares, variances).sum()) / len(base) ** 2


def _variance_if_unchanged(base: Values, new: Values) -> float:
    """A few repeats may agree by luck within each run. If nothing had changed, both runs' would be one sample."""
    variances = _variances(np.hstack([base, new])) * (1 / count_repeats(base) + 1 / count_repeats(new))
    return float(variances.sum()) / len(base) ** 2


def _variances(run: Values) -> Values:
    """NaN for a task with one repeat."""
    counts = count_repeats(run)
    squares = np.nansum((run - task_means(run)[:, None]) ** 2, axis=1)
    return np.asarray(squares / np.where(counts > 1, counts - 1, math.nan))


def _effective_episodes(run: Values) -> float:
    return len(run) ** 2 / float((1 / count_repeats(run)).sum())


def _critical_values(base: Values, new: Values, alpha: float) -> tuple[float, float]:
    """For an interval's worse end, and for its better one. They allow for a look after each earlier round."""
    counts, base_repeats = count_repeats(new), round(float(count_repeats(base).mean()))
    rounds = int(np.quantile(counts, 0.1))  # each gives every task a repeat, though a few scores may be lost
    boundary = partial(_boundary, base_repeats, rounds, round(float(counts.mean()), 1), alpha)
    return boundary(_TO_RULE_OUT_A_LOSS), boundary(_TO_SHOW_A_LOSS)


@lru_cache(maxsize=1024)
def _boundary(base_repeats: int, rounds: int, new_repeats: float, alpha: float, halfway: float) -> float:
    """The z that the last round must reach, when alpha is spent round by round (Lan and DeMets, 1983)."""
    repeats = np.linspace(1, new_repeats, rounds) if rounds > 1 else np.array([new_repeats])
    information = repeats / (repeats + base_repeats)
    spent = alpha * repeats**3 / (repeats**3 + (halfway * base_repeats) ** 3)
    step = _Z[1] - _Z[0]
    chances = np.diff(ndtr(np.append(_Z - step / 2, np.inf)))  # of each z, among the runs that have not yet stopped
    boundary = 0.0
    for (earlier, later), total in zip(pairwise([information[0], *information]), spent, strict=True):
        if later > earlier:
            kept = math.sqrt(earlier / later)
            edges = (np.append(_Z - step / 2, np.inf) - kept * _Z[:, None]) / math.sqrt(1 - kept**2)
            chances = chances @ np.diff(ndtr(edges))
        # The chance of having stopped, if the boundary lay at the top of each z's cell.
        stopped = 1 - np.cumsum(chances)
        boundary = float(np.interp(-total, -stopped, _Z + step / 2))
        chances = chances * np.clip((boundary - _Z) / step + 0.5, 0, 1)
    return boundary
