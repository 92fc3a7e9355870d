"""This file runs inside the interpreter, before a model's code. `rewriting.py` puts calls to it into that code."""

import asyncio
import datetime
import itertools as _pf_itertools
import json
import math  # noqa: F401
import re  # noqa: F401
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    async def _pf_host(tool: str, /, *args: Any, **kwargs: Any) -> Any:
        """It is never defined, so a call to it comes out to the `Interpreter`."""


# A model's variables share these globals, and may be called `list` or `str`.
_pf_dict, _pf_list, _pf_str, _pf_len, _pf_range, _pf_iter = dict, list, str, len, range, iter
_pf_next, _pf_tuple, _pf_count = next, tuple, _pf_itertools.count
_pf_run, _pf_gather = asyncio.run, asyncio.gather
_pf_datetime, _pf_json = datetime.datetime, json


def _pf_tool(name: str) -> "Callable[..., Any]":
    """Here `asyncio.run` may be nested, and holds up only its own task. So a plain call can wait for its result."""

    async def wait(args: Any, kwargs: Any) -> Any:
        return await _pf_host(name, *args, **kwargs)

    return lambda *args, **kwargs: _pf_run(wait(args, kwargs))


def _pf_outcomes(function: "Callable[[Any], Any]", items: Any) -> Any:
    """Apply a function to all items side by side. Each outcome is a value and an error."""

    async def attempt(item: Any) -> Any:
        try:
            return function(item), None
        except Exception as error:
            return None, error

    async def attempt_all() -> Any:
        return await _pf_gather(*[attempt(item) for item in items])

    return _pf_run(attempt_all())


def _pf_value_of(outcome: Any) -> Any:
    value, error = outcome
    if error is not None:
        raise error
    return value


def _pf_each(function: "Callable[[Any], Any]", items: Any) -> list[Any]:
    return [_pf_value_of(outcome) for outcome in _pf_outcomes(function, items)]


def _pf_in_turn(function: "Callable[[Any], Any]", items: Any) -> list[Any]:
    return [function(item) for item in items]


class _pf_Generator:
    """The values in `function(item)` for each item, which is worked out only when they are asked for."""

    def __init__(self, function: "Callable[[Any], Any]", items: Any) -> None:
        self.function = function
        self.items = _pf_iter(items)
        self.values: Any = _pf_iter(())

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        while True:
            for value in self.values:
                return value
            self.values = _pf_iter(self.function(_pf_next(self.items)))


def _pf_chained(generators: Any) -> Any:
    return _pf_Generator(lambda generator: generator, generators)


def _pf_ahead(function: "Callable[[Any], Any]", items: Any) -> Any:
    """A generator whose reads are made at once. An error is raised only if it is reached."""
    if _pf_iter(items) is items:  # it may be endless, or be read further afterwards
        return _pf_Generator(function, items)
    return _pf_Generator(_pf_value_of, _pf_outcomes(function, items))


class _pf_Zip:
    def __init__(self, *lists: Any) -> None:
        self.iterators = [_pf_iter(items) for items in lists]

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return _pf_tuple([_pf_next(iterator) for iterator in self.iterators])


def _pf_any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _pf_all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _pf_sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def _pf_loads(text: Any) -> Any:
    """`json.loads`. A tool's JSON has been read already, and the worker may have fenced its own."""
    if isinstance(text, (_pf_dict, _pf_list)):
        return text
    if isinstance(text, _pf_str) and text.strip().startswith("```"):
        text = text.strip().partition("\n")[2].removesuffix("```")
    return _pf_json.loads(text)


def _pf_exit(status: Any = None) -> None:
    if isinstance(status, _pf_str):
        print(status)
    raise SystemExit


def _pf_gap_or_error(error: Exception) -> Exception:
    """The interpreter tells of much that it lacks by an ordinary error, which the code must not catch."""
    signs = ("type object", "module ", "'datetime.", "not yet", "Monty")
    if isinstance(error, (AttributeError, TypeError)) and [sign for sign in signs if sign in f"{error}"]:
        return NotImplementedError(f"{error}")
    return error


def _pf_joined(lists: Any) -> list[Any]:
    return [item for items in lists for item in items]


def _pf_by_key(choose: Any, apply: Any, items: Any, key: Any, **options: Any) -> Any:
    """`sorted`, `min` or `max`. They cannot wait for a call themselves, so the keys are worked out first."""
    items = _pf_list(_pf_items(items))
    keys = apply(key, items)
    if not items:
        return choose(items, **options)
    chosen = choose(_pf_range(_pf_len(items)), key=lambda place: keys[place], **options)
    return [items[place] for place in chosen] if isinstance(chosen, _pf_list) else items[chosen]


def _pf_items(items: Any) -> Any:
    """A tool that gave text in place of a list must not lead to a call for each letter."""
    if isinstance(items, _pf_str):
        raise TypeError(f"A list was expected, but this is text: {items[:200]!r}")
    return items


def _pf_field(value: Any, name: str) -> Any:
    """`value.name`, which for a record is `value["name"]`."""
    if isinstance(value, (_pf_dict, _pf_list, _pf_str)) or value is None:
        if isinstance(value, _pf_dict) and name in value:
            return value[name]
        if not hasattr(value, name):
            raise AttributeError(_pf_no_field(value, name))
    return getattr(value, name)


def _pf_item(value: Any, name: str) -> Any:
    """`value["name"]`."""
    try:
        return value[name]
    except KeyError:
        raise KeyError(_pf_no_field(value, name)) from None
    except TypeError:
        raise TypeError(_pf_no_field(value, name)) from None


def _pf_no_field(value: Any, name: str) -> str:
    if isinstance(value, _pf_dict):
        fields = ", ".join([f"{key}" for key in value][:30]) or "none"
        return f"There is no field {name}. The fields are: {fields}."
    shown = f"a list of {_pf_len(value)}" if isinstance(value, _pf_list) else f"{value!r}"[:200]
    return f"There is no field {name}, since this is not a record but {shown}."
