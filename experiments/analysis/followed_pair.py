"""Follow the two agents of `--until-decided` along the run's seeded order of tasks."""

from collections.abc import Mapping, Sequence

from planfirst.experiments.analysis.sequential import ConfidenceSequence
from planfirst.experiments.storage.manifest import Grid, StoppingRule
from planfirst.experiments.storage.records import Cell
from planfirst.faults.spec import baseline_among


class FollowedPair:
    """Only the finished prefix counts, since the tasks that happen to finish first are not a fair sample."""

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
        self._catch_up()

    def add(self, cell: Cell, score: float | None) -> None:
        self._scores[cell] = score
        self._catch_up()

    def _catch_up(self) -> None:
        while self.sequence.tasks < len(self._task_ids):
            first, second = (self._cells(self._task_ids[self.sequence.tasks], agent) for agent in self.rule.agents)
            if not all(cell in self._scores for cell in first + second):
                return
            self.sequence.add([self._scores[cell] for cell in first], [self._scores[cell] for cell in second])

    def _cells(self, task_id: str, agent: str) -> list[Cell]:
        return [Cell(task_id, agent, self.rule.model, self._fault, repeat) for repeat in self._repeats]
