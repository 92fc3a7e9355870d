"""`--until-decided` and `--race`: start no episode that the scores so far have made needless."""

from collections.abc import Collection, Iterable, Iterator

from planfirst.experiments.analysis.followed_pair import FollowedPair
from planfirst.experiments.analysis.race import Race
from planfirst.experiments.storage.manifest import StoppingRule
from planfirst.experiments.storage.records import Cell, Record
from planfirst.experiments.storage.store import Store


class EarlyStopper:
    def __init__(self, rule: StoppingRule, store: Store) -> None:
        manifest, scores = store.manifest(), store.scores()
        task_ids = [task.id for task in store.tasks()]
        self._pair = FollowedPair(rule, manifest.grid, manifest.requirements.margin, task_ids, scores)
        self._started = {cell.task_id for cell in scores}

    def add(self, record: Record) -> None:
        self._pair.add(record.cell, record.grade.score)

    def still_needed(self, cells: Iterable[Cell]) -> Iterator[Cell]:
        """A task that has been started is finished, so that the run stays paired."""
        for cell in cells:
            if cell.task_id in self._started or not self._pair.sequence.is_decided:
                self._started.add(cell.task_id)
                yield cell


class RaceStopper:
    def __init__(self, store: Store, oracles: Collection[str]) -> None:
        task_ids = [task.id for task in store.tasks()]
        self._race = Race(store.manifest(), task_ids, store.scores(), {*oracles, *store.oracles()})

    def add(self, record: Record) -> None:
        self._race.add(record.cell, record.grade.score)

    def still_needed(self, cells: Iterable[Cell]) -> Iterator[Cell]:
        return (cell for cell in cells if cell.arm not in self._race.dropped)
