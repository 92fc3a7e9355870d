"""A plan: tool calls as a dependency DAG."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise, product

import networkx as nx

from planfirst.messages import Message
from planfirst.planners.expressions import Expression
from planfirst.references import labels_in
from planfirst.toolspec import Tool
from planfirst.util.text import fold

MOST_STEPS = 256

_CALLED = re.compile(r"(?<![\w.-])[\w.-]{1,64}(?=[(\[])")


@dataclass(frozen=True, slots=True)
class Step:
    label: str  # such as "E1"
    tool: str  # empty for a step in Python
    input: str  # or its Python, as written
    thought: str = ""
    expression: Expression | None = None
    problem: str = ""  # why it must not run
    words_above: str = field(default="", compare=False)  # all that the planner wrote between its steps
    words_below: str = field(default="", compare=False)

    def tools(self, find_tool: Callable[[str], Tool | None]) -> list[Tool]:
        if self.expression:
            return self.expression.tools
        names = [self.tool] if self.tool else _CALLED.findall(self.input)  # Python that could not be read
        return list(filter(None, map(find_tool, names)))

    def writes(self, find_tool: Callable[[str], Tool | None]) -> list[Tool]:
        return [tool for tool in self.tools(find_tool) if tool.may_write]

    @property
    def references(self) -> list[str]:
        return self.expression.labels if self.expression else labels_in(self.input)

    @property
    def is_constant(self) -> bool:
        return self.expression is not None and self.expression.is_constant

    def __str__(self) -> str:
        return f"#{self.label} = {self.tool}[{self.input}]" if self.tool else f"#{self.label} = {self.input}"


class Plan:
    """The valid steps of what a planner wrote, and what was wrong with the rest.

    An edge runs from a step to one that waits for it. Its `needs_result` is false where only
    the order matters, so that a failure does not pass along it.
    """

    def __init__(self, find_tool: Callable[[str], Tool | None]) -> None:
        self.graph: nx.DiGraph[str] = nx.DiGraph()
        self.steps: dict[str, Step] = {}
        self.page_source: dict[str, str] = {}  # a Lookup's label -> the Search whose page it reads
        self.problems: list[str] = []
        self.first_write: Step | None = None  # that the planner asked for, valid or not
        self.why_no_writes = ""  # if they have been withheld
        self.dropped: list[Step] = []  # those that cannot run
        self.reply: Message | None = None  # the planner's, once it is accepted
        self._find_tool = find_tool
        self._last_search: str | None = None
        self._last_lookup: dict[str, str] = {}
        self._last_write: str | None = None

    @classmethod
    def of(cls, steps: Iterable[Step], find_tool: Callable[[str], Tool | None]) -> "Plan":
        plan = cls(find_tool)
        for step in steps:
            plan.add(step)
        plan.close()
        return plan

    def add(self, step: Step) -> bool:
        """Add the next written step, unless it is invalid in itself."""
        if self.first_write is None and step.writes(self._find_tool):
            self.first_write = step
        if step.label in self.steps and step.is_constant:  # the planner is imagining that step's result
            return False
        if step.problem:
            return self._reject(step, step.problem)
        if step.label in self.steps:
            return self._reject(step, f"#{step.label} is defined twice.")
        if len(self.steps) >= MOST_STEPS:
            return self._reject(step, f"The plan has over {MOST_STEPS} steps.")
        self.graph.add_node(step.label)
        self.graph.add_edges_from(((source, step.label) for source in step.references), needs_result=True)
        tools = step.tools(self._find_tool)
        if any(tool.needs == "page" for tool in tools) and self._last_search:
            self.page_source[step.label] = self._last_search
            self._order(self._last_search, step.label, needs_result=True)
            self._order(self._last_lookup.get(fold(step.input)), step.label)
            self._last_lookup[fold(step.input)] = step.label
        if any(tool.opens_page for tool in tools):
            self._last_search, self._last_lookup = step.label, {}
        # A write comes after every step above it, and before every step below.
        self._order(self._last_write, step.label)
        if any(tool.may_write for tool in tools):
            for earlier in reversed(self.steps):
                if earlier == self._last_write:
                    break
                self._order(earlier, step.label)
            self._last_write = step.label
        self.steps[step.label] = step
        return True

    def close(self) -> None:
        """Drop the steps that could never run: those in a cycle, or short of an input."""
        needed = {label for step in self.steps.values() for label in step.references}
        for label in [label for label, step in self.steps.items() if step.is_constant and label not in needed]:
            del self.steps[label]  # it would reach the solver as evidence
            self._bypass(label)
        unknown = [label for label in self.graph if label not in self.steps]
        self.problems += [f"#{label} is used, but no step defines it." for label in unknown]
        needs = self._needs()
        cycles = [group for group in nx.strongly_connected_components(needs) if len(group) > 1]
        cycles += [{label} for label in nx.nodes_with_selfloops(needs)]
        for cycle in cycles:
            self.problems.append(f"There is a cycle through {', '.join(f'#{label}' for label in sorted(cycle))}.")
        if not self.steps:
            self.problems.append("It has no step.")
        written = list(self.steps.values())
        self._drop(set(unknown).union(*cycles))
        self.dropped += [step for step in written if step.label not in self.steps]
        # An order that a later step's reference contradicts gives way to the reference.
        while not nx.is_directed_acyclic_graph(self.graph):
            edges = [edge[:2] for edge in nx.find_cycle(self.graph)]
            self.graph.remove_edge(*next(edge for edge in edges if not self.graph.edges[edge]["needs_result"]))

    def withhold_writes(self, why: str) -> None:
        """Its reads may still find the answer."""
        self.why_no_writes = why
        self._drop({label for label, step in self.steps.items() if step.writes(self._find_tool)})

    def make_serial(self) -> None:
        """One step at a time, in written order where the references allow it."""
        for earlier, later in pairwise(
            list(nx.lexicographical_topological_sort(self.graph, key=list(self.steps).index))
        ):
            self._order(earlier, later)

    def _needs(self) -> "nx.DiGraph[str]":
        """The graph without the edges that only keep an order."""
        needs = self.graph.copy()
        needs.remove_edges_from(edge for edge in self.graph.edges if not self.graph.edges[edge]["needs_result"])
        return needs

    def _drop(self, labels: set[str]) -> None:
        """With every step that needs one of them."""
        if not labels:
            return
        needs = self._needs()
        for label in labels.union(*(nx.descendants(needs, label) for label in labels)):
            self.steps.pop(label, None)
            self._bypass(label)

    def _bypass(self, label: str) -> None:
        """Remove a step, and keep the order of those on either side of it."""
        before, after = list(self.graph.predecessors(label)), list(self.graph.successors(label))
        self.graph.remove_node(label)
        for earlier, later in product(before, after):
            if label not in (earlier, later) and earlier != later:
                self._order(earlier, later)

    def _order(self, earlier: str | None, later: str, *, needs_result: bool = False) -> None:
        if earlier is not None and (needs_result or not self.graph.has_edge(earlier, later)):
            self.graph.add_edge(earlier, later, needs_result=needs_result)

    def _reject(self, step: Step, problem: str) -> bool:
        self.dropped.append(step)
        if problem not in self.problems:
            self.problems.append(problem)
        return False
