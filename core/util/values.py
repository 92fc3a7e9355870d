"""Turn whatever a user's code gives into JSON values, or into text. A generator is read whole, or is an error."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from planfirst.errors import TooLarge

LARGEST_VALUE = 2_000_000  # characters, of a tool's result, a call's arguments or a script's value
NO_RESULT = "(no result)"

_DEEPEST = 8
_SCALARS = {str, int, float, bool, type(None)}


def as_text(value: object) -> str:
    if value is None:
        return NO_RESULT
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    try:
        plain = as_plain(value)
    except (PydanticSerializationError, ValueError, RecursionError):
        if isinstance(value, Iterator):  # the error is the tool's own
            raise
        return str(value)  # it refers to itself, say
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def data_of(text: str, data_json: str | None = None) -> Any:
    """What a program gets of a result: its data, or else its text, which is read if it is a JSON object or array."""
    if data_json is not None or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text if data_json is None else data_json)
    return text


def as_plain(value: object) -> Any:
    return to_jsonable_python(_bounded(value), fallback=_from_object, bytes_mode="base64")


def check_size(characters: int) -> None:
    if characters > LARGEST_VALUE:
        raise TooLarge(f"The result is too large: it may have at most {LARGEST_VALUE:,} characters.")


async def async_items(items: AsyncIterator[Any]) -> list[Any]:
    taken = _Taken()
    async for item in items:
        taken.add(item)
    return taken.items


class _Taken:
    def __init__(self) -> None:
        self.items: list[Any] = []
        self._characters = 0

    def add(self, item: object) -> None:
        self.items.append(item)
        self._characters += len(str(item)) + len(", ")
        check_size(self._characters)


def _bounded(value: Any, depth: int = 0) -> Any:
    """Read the generators in it, since the serialiser would follow one for ever."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Decimal | BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
        return _with_numbers(value, to_jsonable_python(value, fallback=_from_object, bytes_mode="base64"))
    if isinstance(value, Iterator | range):
        taken = _Taken()
        for item in value:
            taken.add(item)
        value = taken.items
    if depth < _DEEPEST and isinstance(value, dict):
        return {_as_key(key): _bounded(item, depth + 1) for key, item in value.items()}
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [_bounded(item, depth + 1) for item in value]
    return value


def _with_numbers(value: Any, plain: Any) -> Any:
    """The serialiser writes a Decimal as text, and then 9.50 is more than 120.00."""
    if isinstance(value, Decimal) and value.is_finite():
        return float(value) if "." in str(value) or "E" in str(value) else int(value)
    if isinstance(plain, dict):
        parts = value if isinstance(value, Mapping) else {name: getattr(value, name, None) for name in plain}
        return {name: _with_numbers(parts.get(name), part) for name, part in plain.items()}
    if isinstance(plain, list) and isinstance(value, list | tuple) and len(value) == len(plain):
        return list(map(_with_numbers, value, plain))
    return plain


def _as_key(key: Any) -> Any:
    return key.item() if hasattr(key, "dtype") else key


def _from_object(value: Any) -> object:
    """The `str` of a table or an array leaves most of it out, and that of a plain object says nothing."""
    kind = type(value)  # some objects make up any attribute that they are asked for
    if hasattr(kind, "reset_index") and hasattr(kind, "to_dict"):
        return _bounded(_from_pandas(value))
    if hasattr(kind, "dtype") and getattr(value.dtype, "kind", "") in ("M", "m"):  # numpy's dates and durations
        return value.astype(str).tolist()
    for method in ("to_dicts", "to_pylist", "tolist"):  # polars, pyarrow and numpy
        if hasattr(kind, method):
            return _bounded(getattr(value, method)())
    if isinstance(value, Mapping) or (hasattr(kind, "keys") and not _defines(value, "__str__")):  # a row of sqlite3
        return _bounded({key: value[key] for key in value.keys()})  # noqa: SIM118
    if isinstance(getattr(value, "status_code", None), int) and isinstance(
        getattr(value, "text", None), str
    ):  # an HTTP response
        return value.text if value.status_code < 400 else f"HTTP {value.status_code}: {value.text}"
    if _defines(value, "__str__"):
        return str(value)
    if isinstance(value, Iterable):
        return _bounded(iter(value))
    if _defines(value, "__repr__"):
        return repr(value)
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    fields = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return _bounded(fields) if fields else type(value).__name__


def _defines(value: object, method: str) -> bool:
    return getattr(type(value), method) is not getattr(object, method)


def _from_pandas(table: Any) -> object:
    if not hasattr(table, "columns"):  # a Series
        values = table.astype(object).where(table.notna(), None).tolist()
        pairs = list(zip(map(str, table.index), values, strict=True))
        return dict(pairs) if table.index.is_unique else pairs
    has_labels = any(table.index.names) or list(table.index) != list(range(len(table)))
    table = table.reset_index(allow_duplicates=True) if has_labels else table
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table.columns]
    names = [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]
