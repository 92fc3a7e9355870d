"""Rows of a CSV, TSV or xlsx file, from its header down."""

import csv
import datetime
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.util.files import check_archive
from planfirst.util.records import LocatedRecord

HEADER_WITHIN = 30  # rows
LONGEST_CELL = 1_000_000
MOST_COLUMNS = 1000  # of a workbook

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # for a file of one column, in which a comma is part of the question
_SAMPLED_CHARACTERS = 2000  # of each line

Row = tuple[int, list[str]]  # its number in the file, and its cells
HeaderScore = Callable[[list[str]], int]  # how many known columns it names; 0 without a question column


def delimited_rows(text: str, path: Path, score: HeaderScore) -> Iterator[LocatedRecord]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    lines = io.StringIO(text).readlines()
    separator = _separator([line[:_SAMPLED_CHARACTERS] for line in lines[:HEADER_WITHIN]], score)
    try:
        rows = list(_parsed(lines, separator, csv.QUOTE_MINIMAL))
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(f"{path}, {error}. Close any open quote, and put documents in --corpus.") from None
        if separator not in ("\t", _NO_SEPARATOR):
            raise InputError(f"{path}, {error}. Close the quote, and double any quote inside a quoted cell.") from None
        rows = list(_parsed(lines, separator, csv.QUOTE_NONE))  # in tab-separated text, a quote may be only a quote
    return _records(rows, path, score)


def _separator(lines: list[str], score: HeaderScore) -> str:
    """The one under which a line names the most known columns, and then has the most cells."""

    def best_header(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
        return max(((score(cells), len(cells)) for cells in rows), default=(0, 0))

    return max(_NO_SEPARATOR + _SEPARATORS, key=best_header)


def _parsed(lines: list[str], separator: str, quoting: Any) -> Iterator[Row]:
    # A space after a closing quote is harmless, and a strict reader would refuse it.
    spaced = re.compile(rf'(?<=[^"{re.escape(separator)} ]") +(?={re.escape(separator)}|$)')
    reader = csv.reader(
        (spaced.sub("", line) for line in lines),
        delimiter=separator,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"row {start}: {error}") from None


def workbook_rows(data: bytes, path: Path, sheet: str | None, score: HeaderScore) -> Iterator[LocatedRecord]:
    from openpyxl import load_workbook

    try:
        check_archive(data, path)
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = {
                page.title: list(_filled_rows(page))
                for page in book.worksheets
                if page.title == sheet or (sheet is None and page.sheet_state == "visible")
            }
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {path} as an xlsx workbook ({error}). Save it as xlsx or CSV.") from error
    if not sheets:
        raise unknown(f"sheet in {path}:", str(sheet), book.sheetnames)
    fitting = [name for name, rows in sheets.items() if any(score(cells) for _, cells in rows[:HEADER_WITHIN])]
    if len(fitting) > 1:
        raise InputError(f"{path} has questions on several sheets: {', '.join(fitting)}. Write {path}:sheet=NAME.")
    return _records(sheets[next(iter(fitting or sheets))], path, score, may_have_notes=True)


def _filled_rows(page: Any) -> Iterator[Row]:
    page.reset_dimensions()  # one formatted cell far away would make every row up to it as wide
    for number, cells in enumerate(page.iter_rows(), 1):
        shown = ["" if cell.value is None else _shown(cell) for cell in cells[:MOST_COLUMNS]]
        while shown and not shown[-1]:
            shown.pop()
        if shown:
            yield number, shown


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, where that is what was typed: 007, 50%, a date."""
    value, form = cell.value, cell.number_format
    if isinstance(value, int | float) and not isinstance(value, bool):
        if form.endswith("%"):
            return f"{value * 100:.13g}%"
        if re.fullmatch("0+", form) and value == int(value):
            return f"{int(value):0{len(form)}}"
        if (decimals := re.fullmatch(r"0\.(0+)", form)) and round(value, len(decimals[1])) == value:
            return f"{value:.{len(decimals[1])}f}"
    return cell_text(value)


def cell_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return "" if value != value else str(int(value)) if value.is_integer() else f"{value:.15g}"
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
    return str(value).replace("\xa0", " ").replace("\0", "").strip()


def _records(
    rows: list[Row], path: Path, score: HeaderScore, *, may_have_notes: bool = False
) -> Iterator[LocatedRecord]:
    """A workbook may have notes beside its table. In a CSV file, a cell there is part of one that was split."""
    rows = [(number, [cell.strip() for cell in cells]) for number, cells in rows if any(map(str.strip, cells))]
    if not rows:
        return
    # Of equally good rows the first is the header; a title such as "Questions" above it is no match for it.
    start = max(range(min(len(rows), HEADER_WITHIN)), key=lambda index: score(rows[index][1]))
    number, header = rows[start]
    if repeated := [name for name, times in Counter(header).items() if name and times > 1]:
        raise InputError(f"{path}, row {number}: two columns are called {repeated[0]!r}. Rename one.")
    for number, cells in islice(rows, start + 1, None):
        if any(cells[len(header) :]) and not may_have_notes:
            raise InputError(
                f"{path}, row {number} has {len(cells)} cells, and the header {len(header)}. "
                "Put quotes round a cell that holds the separator."
            )
        if cells != header:  # joined exports repeat it
            yield f"row {number}", {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name}
