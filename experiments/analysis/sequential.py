"""A confidence sequence for a paired difference: an interval that holds however often one looks."""

from functools import lru_cache

import numpy as np

from planfirst.experiments.analysis.statistics import ALPHA, FEWEST_TASKS, Interval, Values

_GAPS = np.linspace(-1, 1, 401)
STAKES = np.array([0.03, 0.06, 0.12, 0.25, 0.5, 0.8])


class _LowerBound:
    """For each candidate gap, bet that the next task comes out above it (Waudby-Smith and Ramdas, 2024).

    At the true gap the bets are fair, so by Ville's inequality their mean wealth reaches 2 / ALPHA, ever,
    with a chance of at most ALPHA / 2. A candidate whose wealth does is ruled out for good.
    """

    def __init__(self) -> None:
        self.bound = -1.0
        self._wealth = np.ones((len(STAKES), len(_GAPS)))  # of the candidates that are left

    def add(self, gap: float) -> None:
        first = len(_GAPS) - self._wealth.shape[1]
        self._wealth *= _returns(gap)[:, first:]
        if len(ruled_out := np.flatnonzero(self._wealth.sum(axis=0) >= len(STAKES) * 2 / ALPHA)):
            self.bound = float(_GAPS[first + ruled_out[-1]].round(3))
            self._wealth = self._wealth[:, ruled_out[-1] + 1 :]


@lru_cache(maxsize=256)
def _returns(gap: float) -> Values:
    # The divisor keeps the worst loss, at a gap of -1, within the stake.
    return np.asarray(1 + STAKES[:, None] * (gap - _GAPS) / np.maximum(1 + _GAPS, 1))


class ConfidenceSequence:
    """One agent's score minus another's, task by task in the seeded order."""

    def __init__(self, margin: float | None = None) -> None:
        self.tasks = 0
        self._margin = margin or 0
        self._below, self._above = _LowerBound(), _LowerBound()
        self._gaps: list[float] = []

    def add(self, first: list[float | None], second: list[float | None]) -> None:
        """A task's scores, one for each repeat. One that is not known counts against whichever side it could help."""
        (first_low, first_high), (second_low, second_high) = (
            [sum(lost if score is None else score for score in scores) / len(scores) for lost in (0, 1)]
            for scores in (first, second)
        )
        self.tasks += 1
        self._below.add(first_low - second_high)
        self._above.add(second_low - first_high)
        if None not in first + second:
            self._gaps.append(first_low - second_low)

    @property
    def gap(self) -> Interval:
        return Interval(sum(self._gaps) / max(1, len(self._gaps)), self._below.bound, -self._above.bound)

    @property
    def leader(self) -> int | None:
        """0 for the first agent and 1 for the second, once a gap of zero is ruled out."""
        bounds = [self._below.bound, self._above.bound]
        return bounds.index(max(bounds)) if self.tasks >= FEWEST_TASKS and max(bounds) >= 0 else None

    @property
    def is_inside_margin(self) -> bool:
        return self._margin > 0 and min(self._below.bound, self._above.bound) >= -self._margin / 100

    @property
    def is_decided(self) -> bool:
        return self.leader is not None or self.is_inside_margin
