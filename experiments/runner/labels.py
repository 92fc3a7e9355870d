"""Read a person's marks from an exported sheet, and apply them to a run."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from planfirst.errors import InputError
from planfirst.experiments.runner.marks import marked_rows
from planfirst.experiments.storage.database import reading, writing
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.scorings import ScoringRecord
from planfirst.language.matching import words
from planfirst.tasks.loaders.formats import file_records
from planfirst.tasks.loaders.spreadsheets import cell_text
from planfirst.util.text import fold, plural

_MARKS = dict.fromkeys(("yes", "y", "true", "right", "correct", "pass", "ok", "✓", "✔", "✅"), 1.0)
_MARKS |= dict.fromkeys(("no", "n", "false", "wrong", "incorrect", "fail", "✗", "✘", "❌"), 0.0)
_HOW = "Export a sheet with `planfirst export DIR --sample 50 -o marks.xlsx`, and write 1 or 0 in its label column."


def read_labels(folder: Path, file: Path) -> dict[Cell, float]:
    with reading(folder) as store:
        tasks = {task.id: task for task in store.tasks()}
        records = (record for record in store.records() if record.trace.status != "model_error")
        answers = {record.cell: tasks[record.cell.task_id].answer_in(record.trace) for record in records}
    questions = {id: task.question for id, task in tasks.items()}
    by_key = defaultdict(list)
    for cell in answers:
        by_key[_key(cell)].append(cell)
    labels: dict[Cell, float] = {}
    other_answers = 0
    for place, record in file_records(file, _header_score):
        if not isinstance(record, Mapping):
            raise InputError(f"{file}, {place} is not a row of an exported sheet. {_HOW}")
        row = {fold(str(name)): cell_text(value) for name, value in record.items()}
        if not row.get("label"):
            continue
        try:
            cell, mark = _cell(row, questions, by_key), _mark(row["label"])
            if labels.setdefault(cell, mark) != mark:
                raise ValueError("an earlier row gives the same episode another mark. Keep one.")
        except ValueError as error:
            raise InputError(f"{file}, {place}: {error}") from None
        other_answers += _is_another_answer(row.get("answer", ""), answers[cell] or "")
    if not labels:
        raise InputError(f"{file} holds no marks. {_HOW}")
    if other_answers > len(labels) / 2:
        raise InputError(f"The answers in {file} are not this run's. Give the folder that it was exported from.")
    if other_answers:
        warnings.warn(f"{file} differs from the run in {plural(other_answers, 'marked answer')}.", stacklevel=1)
    return labels


def holds_marks(file: Path) -> bool:
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        rows = (record for _, record in file_records(file, _header_score) if isinstance(record, Mapping))
        return any("gold" in row and cell_text(row.get("label")) for row in rows) or any(marked_rows(file))
    return False


def apply_labels(folder: Path, labels: Mapping[Cell, Any], field: Literal["label", "mark"]) -> None:
    """Earlier marks stay, unless these replace them. `field` is that of a `Grade` which holds them."""
    with writing(folder) as store:
        grades = store.grades()
        changed = {cell: replace(grades[cell], **{field: mark}) for cell, mark in labels.items()}
        if any(grade != grades[cell] for cell, grade in changed.items()):
            store.replace_grades(changed, ScoringRecord.of(store.manifest()))


def _header_score(names: Iterable[str]) -> int:
    return len({fold(name) for name in names} & {"label", *Cell._fields})


def _cell(row: Mapping[str, str], questions: Mapping[str, str], by_key: Mapping[tuple[Any, ...], list[Cell]]) -> Cell:
    if missing := [name for name in Cell._fields if not row.get(name)]:
        raise ValueError(
            f"it has no {missing[0]}, so its episode cannot be found. Keep the columns that were exported."
        )
    task_id, agent, model, fault, _ = (row[name] for name in Cell._fields)
    cells = by_key.get(_key(row[name] for name in Cell._fields), [])
    if len(cells) > 1:  # a spreadsheet saves both 1.1 and 1.10 as 1.1
        asking = [cell for cell in cells if words(questions[cell.task_id]) == words(row.get("question", ""))]
        cells = asking if len(asking) == 1 else [cell for cell in asking or cells if cell.task_id == task_id]
    if cells:
        return cells[0]
    raise ValueError(
        f"this run has no finished episode of task {task_id!r} by {agent} on {model} under {fault}. "
        "If the spreadsheet has changed the task's id, export as xlsx."
    )


def _key(values: Iterable[object]) -> tuple[Any, ...]:
    """What is left of a cell after a spreadsheet has had it: 007 becomes 7, and our guard against formulas stays."""
    return tuple(_as_number(fold(str(value)).removeprefix("'")) for value in values)


def _as_number(text: str) -> float | str:
    with suppress(ValueError):
        if len(text) < 15 and text[-1:].isdigit():  # a longer id would lose digits, and could become another's
            return float(text.replace(",", "."))
    return text


def _mark(text: str) -> float:
    word = fold(text).strip(".!\ufe0f")
    mark = _MARKS.get(word, _as_number(word.removesuffix("%").strip()))
    if isinstance(mark, float) and word.endswith("%"):
        mark /= 100
    if isinstance(mark, str) or not 0 <= mark <= 1:
        raise ValueError(f"the label {text!r} is no mark. Write 1 or 0, yes or no, or a share such as 0.5.")
    return mark


def _is_another_answer(shown: str, stored: str) -> bool:
    """A spreadsheet rewrites numbers and dates, so only words are compared."""
    shown_words, stored_words = ({word for word in words(text) if word.isalpha()} for text in (shown, stored))
    return len(shown_words) > 1 and len(shown_words & stored_words) < len(shown_words) / 2
