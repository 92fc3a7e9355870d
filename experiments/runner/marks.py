"""Read a person's marks from a sheet of disagreements."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.analysis.disagreements import rows_of
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.database import reading
from planfirst.experiments.storage.records import Cell
from planfirst.tasks.loaders.formats import file_records
from planfirst.tasks.loaders.spreadsheets import cell_text
from planfirst.util.text import fold

_SIDES = {"this": 1, "that": -1} | dict.fromkeys(("neither", "both", "same", "equal", "tie"), 0)
_HOW = "Export a sheet with `planfirst export DIR --disagreements -o marks.xlsx`, and fill in its column `better`."


def read_marks(folder: Path, results: Results, file: Path) -> dict[Cell, int]:
    """1 where the agent did better than the recorded one, -1 where it did worse, and 0 for neither."""
    with reading(folder) as store:
        rows = {row.id: (row.cell, -1 if row.is_recorded_first else 1) for row in rows_of(results, store)}
    marks: dict[Cell, int] = {}
    for place, id, word in marked_rows(file):
        if id not in rows:
            raise InputError(f"{file}, {place}: this run has no disagreement {id!r}. Give the folder that it is from.")
        side = _SIDES.get(word.strip(".!").removesuffix(" is better"))
        if side is None:
            raise InputError(f"{file}, {place}: {word!r} is no mark. Write this, that or neither.")
        cell, sign = rows[id]
        if marks.setdefault(cell, sign * side) != sign * side:
            raise InputError(f"{file}, {place}: an earlier row gives the same disagreement another mark. Keep one.")
    if not marks:
        raise InputError(f"{file} holds no marks. {_HOW}")
    return marks


def marked_rows(file: Path) -> Iterator[tuple[str, str, str]]:
    """Each one's place, id and mark."""
    for place, record in file_records(file, _header_score):
        row = (
            {fold(str(name)): cell_text(value) for name, value in record.items()} if isinstance(record, Mapping) else {}
        )
        if row.get("better"):
            yield place, fold(row.get("id", "")), fold(row["better"])


def _header_score(names: Iterable[str]) -> int:
    return len({fold(name) for name in names} & {"this", "that", "better", "id"})
