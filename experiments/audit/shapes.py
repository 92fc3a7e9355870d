"""The shapes of turns: which tools waited for which, and how."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import networkx as nx

from planfirst.traces.conversations import asked_in
from planfirst.traces.dependencies import KINDS, Kind, dependency_graph
from planfirst.traces.record import ToolCall, Turn
from planfirst.util.text import clipped, scrub

MOST_SHAPES = 12
_MOST_CALLS_SHOWN = 12
_LONGEST_EXCERPT = 300


@dataclass(frozen=True, slots=True)
class Node:
    """A tool call's place in its turn."""

    call: ToolCall
    step: int  # of the turn, at which it was asked for
    level: int  # the longest chain of results that it needed
    kind: Kind | None  # of its dearest dependency
    is_explained: bool
    needs: tuple[ToolCall, ...]


@dataclass(frozen=True)
class Stage:
    tool: str
    kind: Kind | None
    is_several: bool


Levels = tuple[tuple[Stage, ...], ...]


@dataclass(frozen=True)
class ExampleCall:
    tool: str
    arguments: str
    kind: Kind | None
    needs: list[int]  # other calls of the example, counted from 1


@dataclass(frozen=True)
class Shape:
    levels: Levels
    turns: int
    message: str  # of the example
    example: list[ExampleCall]


@dataclass(frozen=True)
class Dependencies:
    turns_with_tools: int
    turns_with_a_choice: int
    calls: dict[str, int] = field(default_factory=dict)  # by kind, or "independent"
    shapes: list[Shape] = field(default_factory=list)  # the commonest


def nodes_of(turn: Turn) -> list[Node]:
    """In the order of the calls."""
    if not any(step.tool_calls for step in turn[1:]):
        return [Node(call, 0, 0, None, True, ()) for call in turn[0].tool_calls]
    graph = dependency_graph(turn)
    levels = {call: level for level, calls in enumerate(nx.topological_generations(graph)) for call in calls}
    nodes = []
    for call, data in graph.nodes(data=True):
        needs = graph.pred[call]
        kind = max((edge["kind"] for edge in needs.values()), key=KINDS.index, default=None)
        nodes.append(Node(call, data["step"], levels[call], kind, data["is_explained"], tuple(needs)))
    return nodes


def summarise_dependencies(turns: Iterable[tuple[Turn, list[Node]]]) -> Dependencies:
    counts: Counter[Levels] = Counter()
    examples: dict[Levels, tuple[Turn, list[Node]]] = {}
    calls: Counter[str] = Counter()
    with_a_choice = 0
    for turn, nodes in turns:
        if nodes:
            levels = _levels_of(nodes)
            counts[levels] += 1
            examples.setdefault(levels, (turn, nodes))
            calls.update(node.kind or "independent" for node in nodes)
            with_a_choice += any(node.kind == "choice" for node in nodes)
    shapes = [_shape(levels, count, *examples[levels]) for levels, count in counts.most_common(MOST_SHAPES)]
    return Dependencies(counts.total(), with_a_choice, dict(calls), shapes)


def _levels_of(nodes: list[Node]) -> Levels:
    levels: dict[int, Counter[tuple[str, Kind | None]]] = defaultdict(Counter)
    for node in nodes:
        levels[node.level][node.call.name, node.kind] += 1
    return tuple(
        tuple(Stage(tool, kind, count > 1) for (tool, kind), count in sorted(levels[level].items(), key=str))
        for level in sorted(levels)
    )


def _shape(levels: Levels, count: int, turn: Turn, nodes: list[Node]) -> Shape:
    numbers = {node.call: number for number, node in enumerate(nodes, 1)}
    example = [
        ExampleCall(
            node.call.name, _excerpt(node.call.arguments), node.kind, sorted(numbers[call] for call in node.needs)
        )
        for node in nodes[:_MOST_CALLS_SHOWN]
    ]
    asked = asked_in(turn)
    return Shape(levels, count, _excerpt(asked[-1]) if asked else "", example)


def _excerpt(text: str) -> str:
    return clipped(scrub(text), _LONGEST_EXCERPT)
