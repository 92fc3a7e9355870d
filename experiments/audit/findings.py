"""All that an audit finds, as data."""

from dataclasses import dataclass

from planfirst.experiments.audit.cache import CacheUse, assume_like_hits, find_reusable
from planfirst.experiments.audit.savings import Advice, Saving, advise, forecast_savings
from planfirst.experiments.audit.shapes import Dependencies, nodes_of, summarise_dependencies
from planfirst.experiments.audit.spending import (
    Model,
    Source,
    Totals,
    add_up,
    by_model,
    by_source,
    usage_as_billed,
    with_given_price,
)
from planfirst.experiments.audit.tally import Traffic
from planfirst.experiments.audit.tool_use import ToolUse, imitating_faults, tool_uses, unused_tools
from planfirst.experiments.setup.traffic import Traces
from planfirst.models.prices import Price
from planfirst.traces.reading import Skipped
from planfirst.traces.tokens import count_tokens


@dataclass(frozen=True)
class Findings:
    files: dict[str, int]  # by format
    skipped: list[Skipped]
    totals: Totals
    whole_cost_usd: float | None  # with an estimate for the calls that have no usage. Savings are of this
    models: list[Model]  # the most called first
    is_a_what_if: bool  # no model had a price, so all are priced as `price_as`
    price_as: str | None
    sources: list[Source]
    cache: CacheUse
    tools: list[ToolUse]
    unused_tools: list[str]
    faults: list[str]
    dependencies: Dependencies
    savings: list[Saving]
    advice: Advice


def examine(traces: Traces, price: str | None, other_price: Price | None) -> Findings:
    conversations = traces.conversations
    calls = [step.call for conversation in conversations for step in conversation.steps]
    prices = with_given_price({model: traces.price_of(model) for model in {call.model for call in calls}}, price)
    is_a_what_if = other_price is not None and not any(prices.values())
    if is_a_what_if:
        prices = dict.fromkeys(prices, other_price)
    for call in calls:
        call.usage = usage_as_billed(call, prices[call.model], is_a_what_if=is_a_what_if)
    tokens = count_tokens(conversations)
    totals = add_up(conversations, list(tokens), prices)
    reusable, cache = find_reusable(tokens)
    assume_like_hits(tokens, reusable, cache)
    sources = by_source(tokens, prices)
    tools = tool_uses(conversations)
    unused = unused_tools(conversations, tools)

    turns = [(turn, nodes_of(turn)) for conversation in conversations for turn in conversation.turns]
    traffic = Traffic(turns, tokens, reusable, prices)
    whole_cost = sum(source.cost_usd or 0 for source in sources) if all(prices.values()) else None
    savings = forecast_savings(
        traffic, whole_cost, unused, None if is_a_what_if else other_price, knows_hits=cache.read_tokens is not None
    )
    return Findings(
        files=traces.files,
        skipped=traces.skipped,
        totals=totals,
        whole_cost_usd=whole_cost or None,
        models=by_model(tokens, prices),
        is_a_what_if=is_a_what_if,
        price_as=other_price.listed_model if other_price else None,
        sources=sources,
        cache=cache,
        tools=tools,
        unused_tools=unused,
        faults=imitating_faults(tools),
        dependencies=summarise_dependencies(turns),
        savings=savings,
        advice=advise(savings, traffic),
    )
