"""Where the money went."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from planfirst.messages import Usage
from planfirst.models.prices import Price, billed, given_price, total_bill
from planfirst.traces.record import Conversation, ModelSpan, Step
from planfirst.traces.tokens import Tokens

INPUT_SOURCES = ("unrecorded", "tools", "instructions", "examples", "history", "results")

Prices = Mapping[str, Price | None]  # by the name that the traces give a model


@dataclass(frozen=True)
class Totals:
    """Tokens and dollars are those of the calls whose usage was recorded. None is not known."""

    conversations: int
    turns: int
    model_calls: int
    tool_calls: int | None
    calls_without_usage: int
    calls_without_content: int
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True)
class Source:
    """It covers every call, with an estimate for any that has no usage."""

    name: str
    tokens: int
    cost_usd: float | None


@dataclass(frozen=True)
class Model:
    name: str  # empty if it was not recorded
    calls: int
    cost_usd: float | None
    price: str | None


def with_given_price(prices: Prices, given: str | None) -> Prices:
    """It is for the models that have none, or for all if each has one."""
    if given is None:
        return prices
    unpriced = [model for model, price in prices.items() if price is None]
    return {**prices, **{model: given_price(given, model) for model in unpriced or prices}}


def usage_as_billed(call: ModelSpan, price: Price | None, *, is_a_what_if: bool) -> Usage | None:
    """A what-if drops the server's own charge, and what only its cache could do."""
    if call.usage and price and is_a_what_if:
        return replace(call.usage, charged=None, cache_written_for_an_hour=0)
    return call.usage


def add_up(conversations: Sequence[Conversation], steps: Sequence[Step], prices: Prices) -> Totals:
    recorded = [(step.call.usage, prices[step.call.model]) for step in steps if step.call.usage]
    cached = [usage.cached for usage, _ in recorded if usage.cached is not None]
    tool_calls = sum(1 for conversation in conversations for _ in conversation.tool_calls)
    without_content = sum(step.call.prompt.history is None for step in steps)
    return Totals(
        conversations=len(conversations),
        turns=sum(len(conversation.turns) for conversation in conversations),
        model_calls=len(steps),
        tool_calls=tool_calls if tool_calls or without_content < len(steps) else None,
        calls_without_usage=len(steps) - len(recorded),
        calls_without_content=without_content,
        input_tokens=sum(usage.input for usage, _ in recorded) if recorded else None,
        cached_tokens=sum(cached) if cached else None,
        output_tokens=sum(usage.output for usage, _ in recorded) if recorded else None,
        cost_usd=total_bill(billed(usage, price) for usage, price in recorded) if recorded else None,
    )


def by_model(steps: Iterable[Step], prices: Prices) -> list[Model]:
    """The most called first."""
    usages = defaultdict(list)
    for step in steps:
        usages[step.call.model].append(step.call.usage)
    models = []
    for name, its_usages in usages.items():
        price = prices[name]
        bills = [billed(usage, price) for usage in its_usages if usage]
        models.append(Model(name, len(its_usages), total_bill(bills) if bills else None, str(price) if price else None))
    return sorted(models, key=lambda model: (-model.calls, model.name))


def by_source(tokens: Mapping[Step, Tokens], prices: Prices) -> list[Source]:
    counts: dict[str, float] = defaultdict(float)
    dollars: dict[str, float] = defaultdict(float)
    for step, parts in tokens.items():
        usage = parts.usage
        cached_rate, fresh_rate, output_rate = _rates_paid(usage, prices[step.call.model])
        # The cache serves a prompt's opening first, and the rest of its hits fall on the messages alike.
        cached, messages = float(usage.cached or 0), parts.history + parts.results
        share_of_messages = max(0.0, cached - parts.fixed) / messages if messages else 0.0
        for name in INPUT_SOURCES:
            count = getattr(parts, name)
            hits = count * share_of_messages if name in ("history", "results") else min(cached, count)
            cached -= hits
            counts[name] += count
            dollars[name] += hits * cached_rate + (count - hits) * fresh_rate
        counts["output"] += usage.output
        dollars["output"] += usage.output * output_rate
    is_priced = all(prices.values())
    return [Source(name, round(count), dollars[name] if is_priced else None) for name, count in counts.items()]


def _rates_paid(usage: Usage, price: Price | None) -> tuple[float, float, float]:
    """Dollars for a cached token, another of input, and one of output, so that they add up to the call's bill."""
    if price is None:
        return 0.0, 0.0, 0.0
    rates, cached = price.rates(usage.input), usage.cached or 0
    fresh = rates.input + (rates.cache_write - rates.input) * usage.cache_written / max(1, usage.input - cached)
    listed = cached * rates.cached + (usage.input - cached) * fresh + usage.output * rates.output
    factor = (billed(usage, price) or 0) / listed if listed else 0.0
    return rates.cached * factor, fresh * factor, rates.output * factor
