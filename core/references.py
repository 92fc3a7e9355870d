"""References to earlier results, such as `#E1` and `#E2.items[0]`, and what they stand for."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from planfirst.errors import BadToolInput
from planfirst.util.text import CJK, clipped
from planfirst.util.values import data_of

_LABEL = r"[#＃]E\d{1,9}"
_NAME = rf"[A-Za-z_][^\W{CJK}]*+|[^\W\d]\w*+"
_FIELD = rf"""\.(?:{_NAME})|\[(?:-?\d{{1,9}}|\\?"[^"\\#＃\n]{{0,200}}\\?"|'[^'#＃\n]{{0,200}}'|{_NAME})\]"""
_PATH = rf"{_LABEL}(?:{_FIELD})*+"

REFERENCE = re.compile(r"[#＃]E(\d{1,9})")
PATH = re.compile(rf"{REFERENCE.pattern}((?:{_FIELD})*+)")

# Models leave the quotes of `#E1["id"]` unescaped, even inside a string.
_STRING_OR_PATH = re.compile(rf""""(?:{_PATH}|[^"\\]|\\.)*+"|'(?:{_PATH}|[^'\\]|\\.)*+'|{_PATH}""", re.DOTALL)
_JSON_OPENS = re.compile(r"""\s*(\{\s*["']|\[)""")
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?")
_MOST_FIELDS_NAMED = 30


class MissingField(BadToolInput):
    """A step asked for a field that a result does not have. Nothing is called with it."""


@dataclass(frozen=True)
class StepResult:
    text: str  # what a model reads
    data: Any  # what the next step gets: JSON values, or the whole text
    lacks_data: bool = False  # it should have been data, and is text

    @classmethod
    def of_text(cls, text: str) -> "StepResult":
        return cls(text, data_of(text))

    @property
    def as_value(self) -> Any:
        """Text that is only a number, as the worker and the calculator give, counts as that number."""
        is_number = isinstance(self.data, str) and _JSON_NUMBER.fullmatch(self.data.strip())
        return json.loads(self.data) if is_number else self.data


Results = Mapping[str, StepResult]  # by label, such as "E1"


def labels_in(text: str) -> list[str]:
    return list(dict.fromkeys(f"E{int(number)}" for number in REFERENCE.findall(text)))


def resolve(input: str, results: Results, limit: int | None = None) -> str:
    """Put results in place of references. It is one pass, so a result is never read as a reference.

    If a model will read the input, `limit` is the most characters of one result.
    """
    if limit or not _JSON_OPENS.match(input):
        return resolve_text(input, results, limit)
    write = repr if re.match(r"[\s{\[]*+'", input) else _as_json

    def written(match: re.Match[str]) -> str:
        quote = match[0][0] if match[0][0] in "\"'" else ""
        inner = match[0][1:-1] if quote else match[0]
        if whole := PATH.fullmatch(inner):
            value, rest = _look_up(whole, results)
            if not quote:
                return write(value if whole[2] and not rest else _result(whole, results).as_value) + rest
            if not isinstance(value, str | None) and not rest:
                return write(value)
        return quote + PATH.sub(lambda path: _escaped(path, results, quote), inner) + quote

    return _STRING_OR_PATH.sub(written, input)


def resolve_text(text: str, results: Results, limit: int | None = None) -> str:
    return PATH.sub(lambda path: "".join(_text_and_rest(path, results, limit)), text)


def _escaped(path: re.Match[str], results: Results, quote: str) -> str:
    text, rest = _text_and_rest(path, results)
    escaped = _as_json(text)[1:-1]
    return (escaped.replace("'", "\\'") if quote == "'" else escaped) + rest


def _text_and_rest(path: re.Match[str], results: Results, limit: int | None = None) -> tuple[str, str]:
    value, rest = _look_up(path, results)
    if path[2] == rest and (limit or value is None):
        return _result(path, results).text, rest
    text = value if isinstance(value, str) else _as_json(value)
    return clipped(text, limit) if limit else text, rest


def _look_up(path: re.Match[str], results: Results) -> tuple[Any, str]:
    """The value, and any characters that only looked like fields since they follow text."""
    result, place = _result(path, results), f"#E{path[1]}"
    value = result.data
    if isinstance(value, str | int | float) and not result.lacks_data:
        return value, path[2]
    for field in re.findall(_FIELD, path[2]):
        value, place = _field(value, field.strip(".[]\\\"'"), place), place + field
    return value, ""


def _field(value: Any, name: str, place: str) -> Any:
    if isinstance(value, dict):
        if name not in value:
            names = ", ".join(list(value)[:_MOST_FIELDS_NAMED]) or "none"
            raise MissingField(f"{place} has no field {name}. Its fields are: {names}.")
        return value[name]
    if not isinstance(value, list):
        raise MissingField(
            f"{place} has no field {name}, since it is not a record but {clipped(_as_json(value), 200)}."
        )
    if not (re.fullmatch(r"-?\d{1,9}", name) and -len(value) <= int(name) < len(value)):
        raise MissingField(f"{place} has no field or item {name}. It is a list of {len(value)}.")
    return value[int(name)]


def _result(path: re.Match[str], results: Results) -> StepResult:
    return results[f"E{int(path[1])}"]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
