"""The tasks whose score changed between two runs, and where each that got worse first went another way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from planfirst.errors import Status
from planfirst.experiments.analysis.between_runs import Paired, Side
from planfirst.experiments.analysis.parting import Parting, find_latest_parting
from planfirst.experiments.analysis.repeats import Change
from planfirst.experiments.analysis.statistics import Values
from planfirst.experiments.storage.records import Cell, Record
from planfirst.experiments.storage.store import Store
from planfirst.tasks.suite import Task


@dataclass(frozen=True)
class Attempts:
    """One run's episodes of a task."""

    task: Task
    score: float
    repeats: int
    answer: str | None  # of the episode that shows the change best
    status: Status
    reason: str  # for its score
    repeat: int


@dataclass(frozen=True)
class Flip:
    pair: Paired
    change: Change
    is_critical: bool
    base: Attempts
    new: Attempts
    parting: Parting | None  # of a task that broke or is worse


def find_flips(pair: Paired, base_store: Store, new_store: Store) -> Iterator[Flip]:
    repeats = pair.repeats
    for row in np.flatnonzero(repeats.changes != "same"):
        change, old_scores, new_scores = repeats.changes[row].item(), repeats.base[row], repeats.new[row]
        has_fallen = bool(np.nanmean(new_scores) < np.nanmean(old_scores))
        old = _most_telling(pair.base, pair.base.tasks[row], old_scores, base_store, best=has_fallen)
        now = _most_telling(pair.new, pair.new.tasks[row], new_scores, new_store, best=not has_fallen)
        shown, parting = next(now), None
        earlier = list(old) if change in ("broke", "worse") else [next(old)]
        if change in ("broke", "worse"):
            parting = find_latest_parting((record.trace for record in earlier), shown.trace)
        base = _sum_up(pair.base.tasks[row], old_scores, earlier[0])
        new = _sum_up(pair.new.tasks[row], new_scores, shown)
        yield Flip(pair, change, bool(repeats.is_critical[row]), base, new, parting)


def _most_telling(side: Side, task: Task, scores: Values, store: Store, *, best: bool) -> Iterator[Record]:
    """The episodes with the task's best score, or with its worst."""
    extreme = np.nanmax(scores) if best else np.nanmin(scores)
    for repeat in np.flatnonzero(scores == extreme).tolist():
        yield store.record(Cell(task.id, *side.arm, side.fault, repeat))


def _sum_up(task: Task, scores: Values, record: Record) -> Attempts:
    count = int((~np.isnan(scores)).sum())
    shown = record.trace.answer, record.trace.status, record.grade.final.reason, record.cell.repeat
    return Attempts(task, float(np.nanmean(scores)), count, *shown)
