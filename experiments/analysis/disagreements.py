"""A blind sheet of a replay's disagreements, for a person to mark."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pandas as pd

from planfirst.errors import InputError, unknown
from planfirst.experiments.analysis.marking import check_sample_size
from planfirst.experiments.analysis.replay import place_on_sheet, turns_of
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.store import Store
from planfirst.tasks.agreement import Case, case_of
from planfirst.util.text import clipped, digest

COLUMNS = ["message", "this", "that", "better", "looked up", "earlier", "instructions", "id"]

_LONGEST_CELL = 30_000  # characters. A workbook holds little more


class Row(NamedTuple):
    cell: Cell
    case: Case
    is_marked: bool  # by a person

    @property
    def id(self) -> str:
        """It names no agent, and fits no other run's answers."""
        return "d" + digest(self.cell, self.case.recorded, self.case.other)[:11]

    @property
    def is_recorded_first(self) -> bool:
        return int(digest(self.id), 16) % 2 == 0


def rows_of(results: Results, store: Store) -> Iterator[Row]:
    """Conversations are shuffled, and each one's turns stay together. So any number from the top are a fair sample."""
    if results.recorded is None:
        raise InputError("Only a run of --traces has disagreements. To mark this one's answers, give --sample N.")
    cells = []
    for arm in results.arms:
        turns = turns_of(results, arm)
        for turn in turns[turns["disputed"]].to_dict("records"):
            place = place_on_sheet(results, arm, turn["conversation"])
            is_judged = bool(pd.notna(turn["mark"]) and turn["judged"])
            is_marked = pd.notna(turn["mark"]) and not is_judged
            cells.append(((is_judged, place), Cell(*(turn[name] for name in Cell._fields)), is_marked))
    for _, cell, is_marked in sorted(cells, key=lambda each: each[0]):
        task = results.tasks[cell.task_id]
        trace = next(record.trace for record in store.records(task.id) if record.cell == cell)
        if task.recording:
            yield Row(cell, case_of(task.recording, task.question, trace), is_marked)


def disagreement_sheet(results: Results, store: Store, size: int | None, agent: str | None) -> pd.DataFrame:
    """Those that have no mark yet, and then those that have only a judge's."""
    check_sample_size(size)
    if agent and agent not in results.manifest.grid.agents:
        raise unknown("agent", agent, results.manifest.grid.agents)
    rows = (row for row in rows_of(results, store) if not row.is_marked and agent in (None, row.cell.agent))
    return pd.DataFrame(map(_cells_of, islice(rows, size)), columns=COLUMNS)


def _cells_of(row: Row) -> list[str]:
    case = row.case
    this, that = (case.recorded, case.other) if row.is_recorded_first else (case.other, case.recorded)
    texts = [case.message, this, that, "", case.looked_up, case.earlier[-_LONGEST_CELL:], case.rules, row.id]
    return [clipped(text, _LONGEST_CELL) if len(text) > _LONGEST_CELL else text for text in texts]
