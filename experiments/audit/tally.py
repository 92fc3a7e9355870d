"""Price calls that were never made, in the same way as those that were."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from planfirst.experiments.audit.cache import shortest_prefix
from planfirst.experiments.audit.shapes import Node
from planfirst.experiments.audit.spending import Prices
from planfirst.traces.conversations import tool_waits
from planfirst.traces.record import Step, Turn
from planfirst.traces.tokens import Tokens

_PLAN_FIRST = ("rewoo", "rewoo-react", "llmcompiler", "code-plan")


@dataclass(frozen=True)
class Traffic:
    """All that a forecast starts from."""

    turns: Sequence[tuple[Turn, list[Node]]]
    tokens: Mapping[Step, Tokens]
    reusable: Mapping[Step, float]
    prices: Prices

    @cached_property
    def has_content(self) -> bool:
        """Whether most calls have their messages."""
        return 2 * sum(step.call.prompt.history is not None for step in self.tokens) > len(self.tokens)

    @cached_property
    def shortest_prefixes(self) -> dict[str, int]:
        """That each model's server caches: as its provider states, or any length if it is seen to cache less."""
        shortest = {model: shortest_prefix(model) for model in self.prices}
        for step, tokens in self.tokens.items():
            if 0 < (tokens.usage.cached or 0) < shortest[step.call.model]:
                shortest[step.call.model] = 0
        return shortest

    def hit_rates(self) -> dict[str, float]:
        """For each model, the share of reusable input that its cache really served."""
        read, possible = Counter[str](), Counter[str]()
        for step, tokens in self.tokens.items():
            read[step.call.model] += tokens.usage.cached or 0
            possible[step.call.model] += round(self.reusable[step])
        return {model: min(1.0, read[model] / max(1, possible[model])) for model in self.prices}

    @property
    def is_planned(self) -> bool:
        """Whether a shipped agent that plans first made it. Our forecasts start from a loop."""
        return any(step.call.request and step.call.request.architecture in _PLAN_FIRST for step in self.tokens)

    def own_hit_rates(self) -> dict[Step, float]:
        """For each call. Hits fall unevenly, so its model's rate stands in only where it had nothing to reuse."""
        of_model = self.hit_rates()
        return {
            step: (self.tokens[step].usage.cached or 0) / reusable if reusable else of_model[step.call.model]
            for step, reusable in self.reusable.items()
        }

    def models_that_paid_for_writes(self) -> set[str]:
        return {step.call.model for step, tokens in self.tokens.items() if tokens.usage.cache_written}


@dataclass
class Tally:
    traffic: Traffic
    prices: Prices
    hit_rate: Callable[[Step], float]
    writing_models: set[str] = field(default_factory=set)  # whose fresh input is written to a cache, at its price
    calls: float = 0.0
    tokens: float = 0.0
    dollars: float = 0.0
    seconds: float = 0.0

    def add(self, like: Step, input: float, output: float, reusable: float, seconds: float, times: float = 1) -> None:
        """A call to the same model as `like`. It is made so many `times` on average."""
        model = like.call.model
        self.calls += times
        self.tokens += times * (input + output)
        if not like.call.is_inside_a_tool:  # a sub-agent's time is that tool's
            self.seconds += times * seconds
        if price := self.prices[model]:
            can_be_cached = reusable >= self.traffic.shortest_prefixes[model]
            cached = min(reusable, input) * self.hit_rate(like) if can_be_cached else 0.0
            written = input - cached if model in self.writing_models else 0.0
            self.dollars += times * price.cost(input, output, cached, written)

    def add_as_recorded(self, turn: Turn) -> None:
        for step in turn:
            usage = self.traffic.tokens[step].usage
            self.add(step, usage.input, usage.output, self.traffic.reusable[step], step.call.seconds or 0)
        self.seconds += sum(tool_waits(turn))


def parallel_wait(turn: Turn, nodes: Sequence[Node], levels: Sequence[int]) -> float:
    """The tools' time, if the calls of each level ran together."""
    waits, longest = tool_waits(turn), dict.fromkeys(levels, 0.0)
    for node, level in zip(nodes, levels, strict=True):
        longest[level] = max(longest[level], waits[node.step])
    return min(sum(longest.values()), sum(waits)) if nodes else sum(waits)
