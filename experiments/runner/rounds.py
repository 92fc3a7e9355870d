"""`compare --gate`: after each round, choose the episodes that would tell most."""

import shlex
from pathlib import Path

import numpy as np

from planfirst.errors import InputError
from planfirst.experiments.analysis.between_runs import TwoRuns, read_base_results, read_priced_alike
from planfirst.experiments.analysis.checks import check_limits, worst_outcome
from planfirst.experiments.setup.changes_in_words import are_scored_alike
from planfirst.experiments.setup.gating import limits_of
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.store import Store
from planfirst.util.text import plural


class Gate:
    def __init__(self, settings: Settings, base: Store, store: Store) -> None:
        self._settings, self._store = settings, store
        self._base = read_base_results(base, store)

    def first_round(self, missing: list[Cell]) -> list[Cell]:
        """Where the run starts, or goes on. It raises if no number of episodes could pass the gate."""
        runs, base = self._read(), shlex.quote(str(Path(self._settings.gate or "")))
        if not runs.are_scored_alike:
            raise InputError(
                f"The base was scored in another way. Use its scorer and judge, or `planfirst rescore {base}`."
            )
        for pair in runs.pairs:
            if count := int(pair.unfinished_in_base.sum()):
                raise InputError(
                    f"The base has {plural(count, 'unfinished task')}. Finish it first: planfirst compare --out {base}"
                )
        if runs.has_replaced:
            names = ", ".join(name for gone, added in runs.unmatched.values() for name in (*gone, *added))
            raise InputError(f"Only one of the runs has each of these: {names}. Give both the same agents and models.")
        lost = [cell for cell, status in self._store.statuses().items() if status == "model_error" and cell.repeat]
        return [cell for cell in (*missing, *lost) if cell.arm in runs.arms] or self.next_round()

    def next_round(self) -> list[Cell]:
        """It is empty once the gate has its answer, or has used all of its repeats."""
        runs = self._read()
        checks = check_limits(runs, limits_of(self._settings))
        is_broken = worst_outcome(checks) == "broken"
        # With --reuse, an agent that has not changed repeats the base for nothing, and is then seen to be the same.
        is_unchanged = not is_broken and bool(runs.new.reused_calls and not runs.new.spending.calls)
        cells = []
        for pair in runs.pairs:
            needs_a_round = not is_broken and any(check.needs_a_round for check in checks if check.pair is pair)
            wanted = pair.repeats.plan(self._settings.repeats, needs_a_round=needs_a_round)
            if is_unchanged:
                wanted = np.maximum(wanted, min(runs.base.manifest.grid.repeats, self._settings.repeats))
            for task, played, count in zip(pair.new.tasks, pair.repeats.played, wanted, strict=True):
                cells += [Cell(task.id, *pair.new.arm, pair.fault, repeat) for repeat in range(played, count)]
        done, places = self._store.statuses(), {id: place for place, id in enumerate(runs.new.tasks)}
        # A task's faults share calls, so they go together.
        return sorted(
            (cell for cell in cells if cell not in done), key=lambda cell: (cell.repeat, places[cell.task_id])
        )

    def _read(self) -> TwoRuns:
        new = read_priced_alike(self._store, self._base)
        return TwoRuns(self._base, new, are_scored_alike(self._base.manifest, new.manifest))
