"""A table as rows of plain text, for the terminal, the page and Markdown alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import pandas as pd

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report import figures
from planfirst.experiments.report.views import Counts, episodes_view, linked
from planfirst.experiments.report.words import condition
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import read_fault
from planfirst.util.text import plural

Row = Mapping[Any, Any]
Columns = dict[str, Callable[[Row], str]]
Tags = Mapping[str, str | Callable[[Row], str]]  # by heading: the tag of the episodes that the column counts


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    sections: dict[str, list[list[str]]]  # rows under a caption, which may be empty
    note: str = ""
    text_columns: tuple[str, ...] = ("agent", "versus", "ended")  # aligned left

    def without_unknown_columns(self) -> "Table":
        rows = [row for section in self.sections.values() for row in section]
        kept = [any(cell != figures.UNKNOWN for cell in column) for column in zip(*rows, strict=True)]
        sections = {caption: [list(compress(row, kept)) for row in each] for caption, each in self.sections.items()}
        return replace(self, headings=list(compress(self.headings, kept)), sections=sections)


def by_fault(
    title: str, results: Results, frame: pd.DataFrame, columns: Columns, note: str = "", tags: Tags | None = None
) -> Table:
    """A section for each fault, and in it a row for each arm."""
    sections: dict[str, list[list[str]]] = {}
    for row in frame.to_dict("records"):
        fault, arm = row["fault"], Arm(row["agent"], row["model"])
        label = f" ({fault})" if fault != results.baseline and read_fault(fault).is_baseline else ""
        scores = results.by_task[fault, arm]["score"]
        scored = f" ({scores.count():,} scored)" if 0 < scores.count() < len(scores) else ""
        caption = f"{condition(fault)}{label}, {plural(len(scores), 'task')}{scored}"
        sections.setdefault(caption, []).append(linked_cells(results, row, columns, tags or {}))
    return Table(title, ["agent", *columns], sections, note)


def linked_cells(results: Results, row: Row, columns: Columns, tags: Tags) -> list[str]:
    arm, cells = Arm(row["agent"], row["model"]), list[str]()
    for heading, text in {"agent": results.name(arm), **{name: cell(row) for name, cell in columns.items()}}.items():
        tag = tags.get(heading, "")
        view = episodes_view(results, arm, row["fault"], tag if isinstance(tag, str) else tag(row))
        if isinstance(text, Counts):
            cells.append(text.linked(partial(episodes_view, results, arm, row["fault"])))
            continue
        cells.append(text if text in (figures.UNKNOWN, figures.NONE) else linked(text, view))
    return cells


def percent_of(name: str) -> Callable[[Row], str]:
    """A column that shows a row's share of this name."""
    return lambda row: figures.percent(row[name])
