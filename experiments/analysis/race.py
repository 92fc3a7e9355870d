"""`--race`: follow the run's seeded order of tasks, and drop each arm once another is shown to beat it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from planfirst.experiments.analysis.sequential import STAKES
from planfirst.experiments.analysis.statistics import ALPHA, FEWEST_TASKS, Values
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.experiments.storage.records import Arm, Cell
from planfirst.faults.spec import baseline_among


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
    """Only the finished prefix counts, since the tasks that happen to finish first are not a fair sample."""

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
