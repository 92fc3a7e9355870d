"""End states: read one from the user's code, and compare it with what a task expects."""

import json
import math
import re
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from planfirst.errors import Reason, RunStopped
from planfirst.shared_state import Access
from planfirst.tasks.suite import Task, World
from planfirst.toolspec import Tool
from planfirst.util.text import fold, scrub
from planfirst.util.threads import awaitable
from planfirst.util.values import as_plain

LARGEST_STATE = 10_000_000  # characters of JSON

StateReader = Callable[[], Awaitable[Any]]

_LONGEST_SHOWN = 80  # characters


def state_reader(world: World, tools: Sequence[Tool], access: Access, *, is_needed: bool) -> StateReader:
    """A state that no score needs may be anything, so a failure to read it ends nothing."""

    async def read() -> Any:
        if not (world.read_state or any(tool.read_state for tool in tools)):
            return None
        try:
            if world.read_state:
                return await world.read_state()
            return await access.read(lambda: _state_of(tools))
        except Exception as error:
            if not is_needed:
                return None
            message = f"The end state could not be read ({type(error).__name__}: {error}). Fix it: no call is lost."
            raise RunStopped(Reason.USER_CODE, message) from error

    return read


async def _state_of(tools: Sequence[Tool]) -> Any:
    """Several functions' states stand under their names. A lambda has none, so its keys stand for themselves."""
    functions = list(dict.fromkeys(tool.read_state for tool in tools if tool.read_state))
    if len(functions) == 1:
        return as_json_values(await awaitable(functions[0])())
    whole: dict[str, Any] = {}
    for function in functions:
        name, state = getattr(function, "__name__", "state"), as_json_values(await awaitable(function)())
        for key, value in (state if name == "<lambda>" and isinstance(state, dict) else {name: state}).items():
            if whole.setdefault(key, value) != value:
                raise ValueError(f"two state functions both give {key!r}, so give the tools one, or name each")
    return whole


async def state_if_readable(tools: Sequence[Tool]) -> Any:
    with suppress(Exception):  # an episode that needs it says what is wrong
        return await _state_of(tools)
    return None


def as_json_values(state: object) -> Any:
    """A copy that later actions cannot change."""
    if len(text := json.dumps(as_plain(state), ensure_ascii=False)) > LARGEST_STATE:
        raise ValueError(f"it is over {LARGEST_STATE:,} characters of JSON, so expose only what is scored")
    return json.loads(scrub(text), parse_constant=lambda _: None)


def without_text_states(tasks: Sequence[Task]) -> Sequence[Task]:
    """For a run that has no state to read: an `expected state` such as "Ohio" is then an ordinary column."""
    states = [task.expected_state for task in tasks if task.expected_state is not None]
    if not states or any(isinstance(state, Mapping | list) for state in states):
        return tasks
    warnings.warn("The expected state column is not scored, since no tool or environment has a `state`.", stacklevel=1)
    return [replace(task, expected_state=None) for task in tasks]


def warn_of_misspelt_keys(task: Task, state: Any) -> None:
    """A key may rightly be missing until an agent writes it, so this cannot be an error."""
    if not (isinstance(task.expected_state, Mapping) and isinstance(state, Mapping)):
        return
    words = [key for key in state if not re.search(r"\d", key)]  # one id is always near another
    for key in task.expected_state:
        if key not in state and (near := get_close_matches(str(key), words, n=1, cutoff=0.8)):
            warnings.warn(
                f"Task {task.id} expects the state to have {key!r}, and it does not. Did you mean {near[0]!r}?",
                stacklevel=1,
            )


def differences(state: Any, expected: Any, path: str = "state", *, in_order: bool = False) -> Iterator[str]:
    """Keys that the expected value does not name are not compared. A list must have the same items."""
    if isinstance(expected, Mapping) and expected and isinstance(state, Mapping):
        for key, value in expected.items():
            yield from differences(state.get(key), value, f"{path}.{key}", in_order=in_order)
    elif not _is_same(state, expected, in_order=in_order):
        yield f"{path} is {_shown(state)}, not {_shown(expected)}"


def named_part(state: Any, expected: Any) -> Any:
    if isinstance(expected, Mapping) and expected and isinstance(state, Mapping):
        return {key: named_part(state.get(key), value) for key, value in expected.items()}
    return state


def holds(value: Any, expected: Any, *, in_order: bool = False) -> bool:
    return next(differences(value, expected, in_order=in_order), None) is None


def _is_same(value: Any, expected: Any, *, in_order: bool) -> bool:
    if isinstance(value, list) and isinstance(expected, list):
        if len(value) != len(expected):
            return False
        if in_order:
            return all(holds(item, wanted, in_order=True) for item, wanted in zip(value, expected, strict=True))
        return _pair_up(value, expected)
    if isinstance(value, bool) or isinstance(expected, bool):
        return value == expected or fold(str(value)) == fold(str(expected))
    if _is_quantity(value) or _is_quantity(expected) or _is_price(expected):
        with suppress(ValueError, OverflowError):
            number, wanted = _as_number(value), _as_number(expected)
            are_whole = isinstance(number, int) and isinstance(wanted, int)
            return number == wanted if are_whole else math.isclose(number, wanted, rel_tol=1e-13)
    if isinstance(value, str) and isinstance(expected, str):
        return fold(value) == fold(expected)
    return bool(value == expected)


def _is_quantity(value: object) -> bool:
    """A task file's numbers may be read as text. Text with no decimal point, such as "007", may be an id."""
    if isinstance(value, str):
        return bool(re.fullmatch(r"-?(?:0|[1-9]\d*)\.\d+", value))
    return isinstance(value, int | float)


def _is_price(value: object) -> bool:
    return isinstance(value, str) and value.startswith(tuple("$€£¥"))


def _as_number(value: object) -> float:
    """A model may write 82.5 as text, and a person as $82.50."""
    text = re.sub(r"^[$€£¥]|,(?=\d{3}\b)", "", str(value).strip())
    return int(text) if text.removeprefix("-").isdecimal() else float(text)


def _pair_up(items: list[Any], expected: list[Any]) -> bool:
    if all(map(holds, items, expected)):
        return True
    from networkx import Graph, bipartite

    pairs = [(i, ~j) for i, item in enumerate(items) for j, wanted in enumerate(expected) if holds(item, wanted)]
    graph = Graph(pairs)
    return len(bipartite.maximum_matching(graph, [node for node in graph if node >= 0])) == 2 * len(items)


def _shown(value: Any) -> str:
    text = "missing" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"
