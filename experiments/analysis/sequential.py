"""Tests that hold however often one looks, along the run's seeded order of tasks.

`--until-decided` follows one pair with a confidence sequence. `--race` drops each arm once another is shown to beat it.
Only the finished prefix counts, since the tasks that happen to finish first are not a fair sample.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from planfirst.experiments.analysis.statistics import ALPHA, FEWEST_TASKS, Interval, Values
from planfirst.experiments.storage.manifest import Grid, RunManifest, StoppingRule
from planfirst.experiments.storage.records import Arm, Cell
from planfirst.faults.spec import baseline_among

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


class FollowedPair:
    """The two agents of `--until-decided`."""

    def __init__(
        self,
        rule: StoppingRule,
        grid: Grid,
        margin: float | None,
        task_ids: Sequence[str],
        scores: Mapping[Cell, float | None],
    ) -> None:
        self.rule = rule
        self.sequence = ConfidenceSequence(margin)
        self._fault = baseline_among(grid.faults)
        self._repeats = range(grid.repeats)
        self._task_ids = task_ids
        self._scores = dict(scores)
        self._started = {cell.task_id for cell in scores}
        self._catch_up()

    def add(self, cell: Cell, score: float | None) -> None:
        self._scores[cell] = score
        self._catch_up()

    def still_needed(self, cells: Iterable[Cell]) -> Iterator[Cell]:
        """A task that has been started is finished, so that the run stays paired."""
        for cell in cells:
            if cell.task_id in self._started or not self.sequence.is_decided:
                self._started.add(cell.task_id)
                yield cell

    def _catch_up(self) -> None:
        while self.sequence.tasks < len(self._task_ids):
            first, second = (self._cells(self._task_ids[self.sequence.tasks], agent) for agent in self.rule.agents)
            if not all(cell in self._scores for cell in first + second):
                return
            self.sequence.add([self._scores[cell] for cell in first], [self._scores[cell] for cell in second])

    def _cells(self, task_id: str, agent: str) -> list[Cell]:
        return [Cell(task_id, agent, self.rule.model, self._fault, repeat) for repeat in self._repeats]


class Elimination:
    """For each ordered pair, bet that the first beats the second by more than the margin on the next task.

    If it truly does not, the bets' mean wealth ever reaches W with a chance of at most 1 / W (Ville's inequality).
    W is the number of rivals over ALPHA, so the best is dropped with a chance of at most ALPHA.
    """

    def __init__(self, size: int, margin: float, may_lead: Sequence[bool] | None = None) -> None:
        self.tasks = 0
        self.is_left = np.ones(size, dtype=bool)
        self._margin = margin
        self._may_lead = np.ones(size, dtype=bool) if may_lead is None else np.array(may_lead)
        self._log_wealth = np.zeros((size, size, len(STAKES)))
        self._enough = max(1, size - 1) / ALPHA

    def add(self, lowest: Values, highest: Values) -> dict[int, int]:
        """Take the bounds of each arm's score on one task. Give the arms that it drops, each with its conqueror."""
        self.tasks += 1
        excess = (lowest[:, None] - highest[None, :] - self._margin) / (1 + self._margin)
        self._log_wealth += np.log1p(excess[:, :, None] * STAKES)
        wealth = np.exp(np.minimum(self._log_wealth, 100)).mean(axis=2)
        wealth[~(self.is_left & self._may_lead)] = 0
        beaten = np.flatnonzero(self.is_left & (wealth.max(axis=0) >= self._enough))
        dropped: dict[int, int] = {}
        for arm in beaten.tolist() if self.tasks >= FEWEST_TASKS else ():
            if self.is_left[conqueror := int(wealth[:, arm].argmax())]:  # so one is always left
                dropped[arm], self.is_left[arm] = conqueror, False
        return dropped


@dataclass(frozen=True)
class Drop:
    tasks: int  # after so many
    score: float  # on those
    conqueror: Arm
    conquerors_score: float


class Race:
    """The arms of `--race`, and those that have been dropped."""

    def __init__(
        self,
        manifest: RunManifest,
        task_ids: Sequence[str],
        scores: Mapping[Cell, float | None],
        oracles: Collection[str],
    ) -> None:
        grid = manifest.grid
        self.dropped: dict[Arm, Drop] = {}
        self._arms = [Arm(agent, model) for model in grid.models for agent in grid.agents]
        margin, may_lead = (manifest.requirements.margin or 0) / 100, [a.agent not in oracles for a in self._arms]
        self._elimination = Elimination(len(self._arms), margin, may_lead)
        self._fault, self._repeats = baseline_among(grid.faults), range(grid.repeats)
        self._task_ids = task_ids
        self._scores = dict(scores)
        self._catch_up()

    def add(self, cell: Cell, score: float | None) -> None:
        self._scores[cell] = score
        self._catch_up()

    def still_needed(self, cells: Iterable[Cell]) -> Iterator[Cell]:
        return (cell for cell in cells if cell.arm not in self.dropped)

    def _catch_up(self) -> None:
        while (finished := self._elimination.tasks) < len(self._task_ids):
            cells = [self._cells(self._task_ids[finished : finished + 1], arm) for arm in self._arms]
            if any(cell not in self._scores and cell.arm not in self.dropped for each in cells for cell in each):
                return
            # A score that is not known counts against the leader, and for the arm that may be dropped.
            scores = np.array([[self._scores.get(cell) for cell in each] for each in cells], dtype=float)
            lowest, highest = (np.nan_to_num(scores, nan=value).mean(axis=1) for value in (0, 1))
            for place, conquerors_place in self._elimination.add(lowest, highest).items():
                arm, conqueror = self._arms[place], self._arms[conquerors_place]
                self.dropped[arm] = Drop(finished + 1, self._mean(arm), conqueror, self._mean(conqueror))

    def _mean(self, arm: Arm) -> float:
        scores = (self._scores[cell] for cell in self._cells(self._task_ids[: self._elimination.tasks], arm))
        return float(np.mean([score for score in scores if score is not None]))

    def _cells(self, task_ids: Sequence[str], arm: Arm) -> list[Cell]:
        return [Cell(id, *arm, self._fault, repeat) for id in task_ids for repeat in self._repeats]
