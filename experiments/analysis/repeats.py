"""Which tasks really changed between two runs, and which of them the new run should repeat next."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from planfirst.experiments.analysis.reruns import count_repeats, task_means
from planfirst.experiments.analysis.statistics import Values

# These are exported. A task that is `worse` or `better` has too few repeats to tell whether that is chance.
Change = Literal["broke", "worse", "flaky", "same", "better", "fixed"]
Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]

FEWEST_TO_CONFIRM, MOST_TO_CONFIRM = 3, 6  # repeats of a task that seems to have broken

_TASK_ALPHA = 0.01
_RELIABLE = 0.8  # a score over the base's repeats


@dataclass(frozen=True)
class Repeats:
    """One agent's scores in both runs, with a row for each task and a column for each repeat."""

    base: Values
    new: Values
    played: Counts  # by task, in the new run. An episode that got no score counts
    is_critical: Mask
    base_at_best: Values | None = None  # with its borderline answers right, and its cuts mended

    @cached_property
    def is_steady(self) -> Mask:
        """All of the base's repeats agreed."""
        return _never_varies(self.base)

    @cached_property
    def counted(self) -> Counts:
        """The repeats that make up the run's figures: those that all steady tasks, or all the others, have.

        The rest were played because of how a task had scored, so they would tilt a mean.
        """
        counted = self.played.copy()
        for group in (self.is_steady & (self.played > 0), ~self.is_steady & (self.played > 0)):
            if group.any():
                counted[group] = self.played[group].min()
        return counted

    def keep_counted(self, figures: Values) -> Values:
        """`figures` are the new run's, of any measure."""
        return np.where(np.arange(figures.shape[1]) < self.counted[:, None], figures, math.nan)

    @cached_property
    def changes(self) -> NDArray[np.str_]:
        """Each task's `Change`, from all of its repeats."""
        sums = (np.nansum(self.base, axis=1), count_repeats(self.base), np.nansum(self.new, axis=1))
        rows = zip(*sums, count_repeats(self.new), self.is_steady & _never_varies(self.new), strict=True)
        return np.array([_name_change(*row) for row in rows], dtype=str)

    @cached_property
    def is_guarded(self) -> Mask:
        """Critical, and reliably right in the base."""
        return self.is_critical & (task_means(self.base) >= _RELIABLE)

    @cached_property
    def may_be_guarded(self) -> Mask:
        best = self.base if self.base_at_best is None else self.base_at_best
        return self.is_critical & (task_means(best) >= _RELIABLE)

    @cached_property
    def is_guarded_and_wrong(self) -> Mask:
        return self.is_guarded_and_in_doubt & self._is_shown_wrong

    @cached_property
    def is_guarded_and_in_doubt(self) -> Mask:
        return self.is_guarded & self._is_in_doubt

    @property
    def _is_in_doubt(self) -> Mask:
        return ~(task_means(self.new) > 0.5)

    @property
    def _is_shown_wrong(self) -> Mask:
        is_never_right = (task_means(self.new) == 0) & (count_repeats(self.new) >= FEWEST_TO_CONFIRM)
        return np.asarray(is_never_right | (self.changes == "broke"))

    def plan(self, most: int, *, needs_a_round: bool) -> Counts:
        """The repeats that each task should have next, up to `most` on average. They are `played` once it is done."""
        allowed = most * len(self.played)
        is_unproven = self.may_be_guarded & self._is_in_doubt & ~self._is_shown_wrong
        is_unproven &= self.played < max(most, MOST_TO_CONFIRM)
        wanted = np.where(is_unproven, self.played + 1, self.played)
        wanted = np.where(self.may_be_guarded, np.maximum(wanted, FEWEST_TO_CONFIRM), wanted)
        if wanted.sum() > allowed:
            return self.played
        for size in self._next_rounds() if needs_a_round else ():
            if np.maximum(wanted, size).sum() <= allowed:
                return np.maximum(wanted, size)
        more = np.clip(self.played + 1, FEWEST_TO_CONFIRM, MOST_TO_CONFIRM)
        confirming = np.where(self.changes == "worse", np.maximum(wanted, more), wanted)
        return confirming if confirming.sum() <= allowed else wanted

    def _next_rounds(self) -> list[Counts]:
        """A task that varied in the base tells about twice as much, so it gets two repeats, if there is room."""
        return [self.counted + np.where(self.is_steady, 1, 2), self.counted + 1]


def _never_varies(run: Values) -> Mask:
    return np.asarray(~(np.abs(run - task_means(run)[:, None]) > 1e-9).any(axis=1))


@lru_cache(maxsize=4096)
def _name_change(base_sum: float, base_count: float, new_sum: float, new_count: float, is_steady: bool) -> Change:
    if not (base_count and new_count) or math.isclose(base_sum / base_count, new_sum / new_count):
        return "same"
    gap = new_sum / new_count - base_sum / base_count
    better, worse = (round(base_sum), int(base_count)), (round(new_sum), int(new_count))
    if gap > 0:
        better, worse = worse, better
    if _chance_of_split(*better, *worse) <= _TASK_ALPHA:
        return "fixed" if gap > 0 else "broke"
    if is_steady or abs(gap) > 0.5:
        return "better" if gap > 0 else "worse"
    return "flaky"


def _chance_of_split(right: int, count: int, others_right: int, others_count: int) -> float:
    """That so many of both runs' right answers, or more, fall to the first by chance. It is Fisher's exact test."""
    total = right + others_right
    ways = sum(math.comb(count, own) * math.comb(others_count, total - own) for own in range(right, total + 1))
    return ways / math.comb(count + others_count, total)
