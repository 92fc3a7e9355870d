"""Read the cells of a user's task. Each function raises `ValueError` for one that it cannot read."""

import re
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from typing import Any, NamedTuple

from planfirst.arguments import literal
from planfirst.errors import InputError
from planfirst.tasks.loaders.spreadsheets import LONGEST_CELL, cell_text
from planfirst.tasks.states import as_json_values
from planfirst.tasks.suite import Task
from planfirst.tasks.tool_rules import CALL_LISTS, read_rules
from planfirst.util.text import fold, scrub, straight_quotes

_YES, _NO = ("true", "yes", "y", "1", "x"), ("", "false", "no", "n", "0")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_NUMPY_ARRAY = re.compile(rf"\[(?:{_QUOTED.pattern})(?:\s++(?:{_QUOTED.pattern}))++\]")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")


class ScoringFields(NamedTuple):
    answers: tuple[str, ...]
    private: Mapping[str, Any]
    expected_state: Any


def scoring_fields(by_role: Mapping[str, Any]) -> ScoringFields:
    """Read what a task is scored on."""
    if (flag := fold(read_text(by_role.get("unanswerable"), "unanswerable"))) not in _YES + _NO:
        raise ValueError(f"unanswerable is {flag!r}. Write yes or no.")
    rules: dict[str, Any] = {"rubric": _rubric(by_role.get("rubric")), "unanswerable": flag in _YES}
    for role in CALL_LISTS:
        cell = by_role.get(role)
        rules[role] = read_rules(as_json_values(cell) if is_nested(cell) else read_text(cell, role))
    answers = read_texts(by_role.get("answer"), "answer") + read_texts(by_role.get("aliases"), "aliases")
    private = {name: rule for name, rule in rules.items() if rule}
    return ScoringFields(tuple(dict.fromkeys(answers)), private, read_expected_state(by_role.get("expected_state")))


def is_critical(task: Task) -> bool:
    """By its `critical` column, which only a gate reads."""
    cells = [cell for name, cell in task.columns.items() if fold(name).rpartition(".")[2] == "critical"]
    flags = [fold(cell).removesuffix(".0") for cell in cells]
    for cell, flag in zip(cells, flags, strict=True):
        if flag not in (*_YES, *_NO, "critical"):
            raise InputError(f"Task {task.id} has {cell!r} in its `critical` column. Write yes or no.")
    return any(flag not in _NO for flag in flags)


def as_critical(task: Task) -> Task:
    return task if is_critical(task) else replace(task, columns={**task.columns, "critical": "yes"})


def _rubric(cell: Any) -> str:
    if is_nested(cell):
        return "\n".join(f"- {point}" for point in read_texts(cell, "rubric"))
    return read_text(cell, "rubric")


def read_expected_state(cell: Any) -> Any:
    return _read_json(cell, "expected state", '{"orders": {"O1000": "refunded"}}')


def read_tool_context(cell: Any) -> Any:
    """Anything but an object or a list stays text, since an id such as 007 is no number."""
    if is_nested(cell) or cell_text(cell).startswith(("{", "[")):
        return _read_json(cell, "tool context", '{"user_id": "ada"}')
    return read_text(cell, "tool context") or None


def _read_json(cell: Any, role: str, example: str) -> Any:
    if is_nested(cell):
        return as_json_values(cell)
    if not (text := read_text(cell, role)):
        return None
    value = literal(text)
    if isinstance(value, str):
        value = literal(straight_quotes(text))
    if isinstance(value, str) and text.startswith(("{", "[")):
        raise ValueError(f"the {role} is not valid JSON. Write it like {example}.")
    return value


def parsed(cell: Any) -> Any:
    """A list or an object, even if a spreadsheet holds it as text. Any other cell is left as it is."""
    if is_nested(cell):
        return as_json_values(cell)
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    if _NUMPY_ARRAY.fullmatch(cell):  # as pandas writes a Parquet file's lists to CSV: with no commas
        return [literal(item) for item in _QUOTED.findall(cell)]
    value = literal(cell)
    if isinstance(value, str):
        value = literal(straight_quotes(cell))
    return value if is_nested(value) else cell


def is_blank(cell: Any) -> bool:
    return len(cell) == 0 if isinstance(cell, Sized) and is_nested(cell) else cell_text(cell) in ("", "[]", "{}")


def is_nested(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def read_text(value: Any, role: str) -> str:
    if is_nested(value):
        raise ValueError(f"the {role} is a {type(value).__name__}. Give it as text.")
    text = scrub(cell_text(value))
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"the {role} is the spreadsheet error {text}. Fix the cell.")
    if len(text) > LONGEST_CELL:
        raise ValueError(f"the {role} is over {LONGEST_CELL:,} characters long. Put documents in --corpus.")
    return text


def read_texts(value: Any, role: str) -> list[str]:
    """One text, or a list of them. In a cell, a list is written ["Paris", "Lutetia"]."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        listed = literal(value)
        value = listed if isinstance(listed, list) and listed and all(isinstance(v, str) for v in listed) else value
    items = value if is_nested(value) and not isinstance(value, Mapping) else [value]
    return [text for item in items if (text := read_text(item, role))]
