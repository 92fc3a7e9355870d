"""Recover what depended on what in a turn, from the values that passed from a result into an argument."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import networkx as nx

from planfirst.traces.failures import failure_of
from planfirst.traces.record import Prompt, ToolCall, Turn
from planfirst.util.values import data_of

# A plan can write a reference as a field, and a fan-out as a loop. A choice needs a model to read the result.
Kind = Literal["reference", "fan-out", "choice"]
KINDS: tuple[Kind, ...] = ("reference", "fan-out", "choice")

_LOOK_BACK = 60  # messages, and results
_MOST_VALUES = 50  # of one call's arguments
_LONGEST_VALUE = 200  # characters. A longer one is prose
_DEEPEST = 12
_WORD = re.compile(r"\w+(?:[.@-]\w+)*")
_NAME_OR_NUMBER = re.compile(r"^[A-Z]\w\w|[\d_]|[^\x00-\xff]")  # other scripts may have no capitals
_PAGING = re.compile(r"(?i)page_?(?:number|token|index)?|offset|cursor|skip|after")


class _Item(NamedTuple):
    """One of the several in a result's list."""

    path: tuple[str, ...]  # of the list
    place: int


class _Source:
    """A result that later calls may have drawn on."""

    def __init__(self, call: ToolCall) -> None:
        self.call = call
        self.text = (call.result or "").casefold()

    @cached_property
    def fields(self) -> dict[str, _Item | None]:
        """Each value, with the item that holds it. None if a fixed path leads to it."""
        found: dict[str, _Item | None] = {}
        _index(data_of(self.text), (), None, found)
        return found


def dependency_graph(turn: Turn) -> "nx.DiGraph[ToolCall]":
    """Its nodes are the tool calls, with their `step`, and each edge has a `kind`.

    A node `is_explained` unless it has an argument that the model made up after it had read a result.
    """
    graph: nx.DiGraph[ToolCall] = nx.DiGraph()
    sources: list[_Source] = []
    picks: dict[tuple[ToolCall, str, tuple[str, ...]], list[tuple[ToolCall, _Item]]] = defaultdict(list)
    asked_before: dict[tuple[str, str], ToolCall] = {}
    known = _known_beforehand(turn) if any(step.tool_calls for step in turn[1:]) else ""
    for number, step in enumerate(turn):
        recent = sources[-_LOOK_BACK:]
        for call in step.tool_calls:
            values = list(_new_values(call, known)) if recent else []
            origins = [origin for value in values for origin in _origins_of(value, recent, known)]
            graph.add_node(call, step=number, is_explained=None not in (source for source, _ in origins))
            for source, place in origins:
                if source and isinstance(place, _Item):
                    picks[source.call, call.name, place.path].append((call, place))
                elif source:
                    _add_edge(graph, source.call, call, place)
        requests = {call: _request_of(call) for call in step.tool_calls}
        for call, request in requests.items():
            if request in asked_before:  # it polls, or turns a page, until a result says to stop
                _add_edge(graph, asked_before[request], call, "choice")
        for call, failed in _retries(turn, number):
            _add_edge(graph, failed, call, "choice")
        asked_before |= {request: call for call, request in requests.items()}
        sources += map(_Source, step.tool_calls)
    for (origin, _, _), picked in picks.items():
        places = {item.place for _, item in picked}
        # It went through the list, to its end or until it had what it sought.
        is_fan_out = len(places) > 1 and places == set(range(len(places)))
        for call, _ in picked:
            _add_edge(graph, origin, call, "fan-out" if is_fan_out else "choice")
    return graph


def _add_edge(graph: "nx.DiGraph[ToolCall]", source: ToolCall, call: ToolCall, kind: Any) -> None:
    if graph.has_edge(source, call):
        kind = max(kind, graph.edges[source, call]["kind"], key=KINDS.index)
    graph.add_edge(source, call, kind=kind)


def _request_of(call: ToolCall) -> tuple[str, str]:
    """The same for each page of one list."""
    arguments = data_of(call.arguments)
    if isinstance(arguments, dict):
        arguments = {name: value for name, value in arguments.items() if not _PAGING.fullmatch(name)}
    return call.name, str(arguments)


def _retries(turn: Turn, number: int) -> Iterator[tuple[ToolCall, ToolCall]]:
    """Each call that follows a failure of the same tool, with the call that failed."""
    if number == 0:
        return
    names = {call.name for call in turn[number].tool_calls}
    failed = {call.name: call for call in turn[number - 1].tool_calls if call.name in names and failure_of(call)}
    yield from ((call, failed[call.name]) for call in turn[number].tool_calls if call.name in failed)


def _known_beforehand(turn: Turn) -> str:
    """All that the model had read or written before the turn's first result."""
    prompt: Prompt = turn[0].call.prompt
    messages = [each.last for each in islice(prompt.history.backwards(), _LOOK_BACK)] if prompt.history else []
    texts = [message.text for message in (*messages, prompt.instructions) if message]
    texts += [call.arguments for message in messages for call in message.calls]
    texts += [call.arguments for call in turn[0].tool_calls]
    return "\n".join(texts).casefold()


def _new_values(call: ToolCall, known: str) -> Iterator[str]:
    for value in islice(_values_in(data_of(call.arguments)), _MOST_VALUES):
        if len(value) > 1 and not _mentions(known, value.casefold().lstrip("#$")):
            yield value


def _origins_of(value: str, sources: list[_Source], known: str) -> list[tuple[_Source | None, _Item | Kind]]:
    """Where the value came from, or else the names and numbers in it. No source: the model wrote it."""
    if origin := _find(value.casefold(), sources):
        return [origin]
    words = [word for word in _WORD.findall(value)[:_MOST_VALUES] if len(word) > 1]
    new_words = [word for word in words if not _mentions(known, word.casefold())]
    origins: list[tuple[_Source | None, _Item | Kind]] = []
    for word in new_words:
        origin = _find(word.casefold(), sources) if _NAME_OR_NUMBER.search(word) else None
        if origin and len(value) > _LONGEST_VALUE:
            origin = (origin[0], "choice")
        origins.append(origin or (None, "choice"))
    return origins


def _find(value: str, sources: list[_Source]) -> tuple[_Source, _Item | Kind] | None:
    """In the first result that held it."""
    for source in sources:
        if value in source.text or not value.isascii():  # JSON may have escaped it
            if value in source.fields:
                return source, source.fields[value] or "reference"
            if (len(value) > 2 or not value.isascii()) and _mentions(source.text, value):
                return source, "choice"
    return None


def _mentions(text: str, value: str) -> bool:
    """As a whole word, or a whole number."""
    start = text.find(value)
    for _ in range(_MOST_VALUES):
        if start < 0:
            return False
        beside = text[max(start - 1, 0) : start] + text[start + len(value) : start + len(value) + 1]
        if not any(sign.isascii() and sign.isalnum() for sign in beside):
            return True
        start = text.find(value, start + 1)
    return False


def _values_in(data: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(data, dict | list):
        for part in (data.values() if isinstance(data, dict) else data) if depth < _DEEPEST else ():
            yield from _values_in(part, depth + 1)
    elif data is not None and not isinstance(data, bool):
        yield _as_value(data)


def _as_value(scalar: Any) -> str:
    return scalar.strip() if isinstance(scalar, str) else str(scalar).removesuffix(".0")


def _index(data: Any, path: tuple[str, ...], item: _Item | None, found: dict[str, _Item | None]) -> None:
    if not isinstance(data, dict | list):
        value = _as_value(data)
        if item is None or value not in found:
            found[value] = item
    elif len(path) > _DEEPEST:
        return
    elif isinstance(data, dict) and not _is_keyed_by_id(data):
        for name, part in data.items():
            _index(part, (*path, name), item, found)
    else:
        for place, part in enumerate(data.items() if isinstance(data, dict) else data):
            inner = item or (_Item(path, place) if len(data) > 1 else None)
            for each in part if isinstance(part, tuple) else [part]:
                _index(each, (*path, "*"), inner, found)


def _is_keyed_by_id(record: dict[str, Any]) -> bool:
    return all(isinstance(value, dict) and any(map(str.isdigit, key)) for key, value in record.items())
