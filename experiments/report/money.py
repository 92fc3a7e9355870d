"""Notes on what was spent, and on what the dollar figures assume."""

from collections.abc import Iterator, Sequence

from planfirst.experiments.analysis.costs import CacheEstimate, Pricing
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.figures import dollars, percent
from planfirst.experiments.storage.records import Arm
from planfirst.util.text import plural


def money_notes(results: Results) -> Iterator[str]:
    spending = results.spending
    sent = f"{plural(spending.calls, 'model call')}, {spending.input_tokens + spending.output_tokens:,} tokens"
    money = "an unknown price (see --price)" if spending.dollars is None else dollars(spending.dollars)
    yield (
        f"Really sent, since the run began: {sent}, for {money}. Episodes are charged in full for the "
        f"{plural(int(results.episodes['model_calls'].sum()), 'call')} that they used, shared or not."
    )
    if spending.unanswered:
        most = "" if spending.possibly_billed is None else f", up to {dollars(spending.possibly_billed)}"
        yield f"{plural(spending.unanswered, 'request')} got no answer and may have been billed too{most}."
    if results.has_costs:
        what = "Costs are a what-if, at" if results.repriced else "Prices:"
        yield f"{what} {'; '.join(dict.fromkeys(str(price) for price in results.prices.values() if price))}."
        for model in results.manifest.grid.models:
            yield from _how_priced(results, model)
    if results.on_flex:
        yield f"Latency is not shown for {', '.join(results.on_flex)}: flex calls wait in a queue."


def _how_priced(results: Results, model: str) -> Iterator[str]:
    pricing, cache, quirks = results.pricing[model], results.caches[model], results.quirks.get(model)
    if not (price := pricing.price):
        return
    subject = f"The expected bill of {model}" if len(results.manifest.grid.models) > 1 else "The expected bill"
    if any(rates.cached != rates.input for rates in price.tiers):
        yield f"{subject} {_cache_in_words(cache, pricing)}."
    if abs(cache.markup - 1) >= 0.01:
        yield f"{subject} is scaled by {cache.markup:.2f}, to match what was billed."
    for tier in quirks.service_tiers if quirks and not pricing.is_what_if else ():
        if (at_tier := price.at(tier)) != price:
            yield f"Calls to {model} that were served in the {tier} tier are billed at {at_tier}."


def _cache_in_words(cache: CacheEstimate, pricing: Pricing) -> str:
    if cache.source == "no cache":
        return "has no prompt cache: this model caches only when asked, and that was not asked for in this run"
    source = {
        "given": "from --cache-hit-rate",
        "run": f"measured over all agents, on {plural(cache.calls, 'call')}",
        "recordings": "the default for this provider; see --cache-hit-rate",
        "assumed": "assumed; see --cache-hit-rate",
    }[cache.source]
    assumed = " (assumed)" if pricing.cache.prefix_is_assumed else ""
    return (
        f"reads {percent(cache.hit_rate)} of the cacheable input from the cache ({source}), "
        f"and no prefix under {pricing.cache.shortest_prefix:,} tokens{assumed}"
    )


def needs_a_price(results: Results, arms: Sequence[Arm]) -> str:
    unpriced = (arm for arm in arms if results.by_task[results.baseline, arm]["cost_expected_usd"].isna().any())
    return f"no price is known for {' or '.join(dict.fromkeys(arm.model for arm in unpriced))}, so give --price"


def cache_extremes(results: Results) -> dict[str, str]:
    """Each case, with its column of costs."""
    return {"With no cache": "cost_uncached_usd", "With a perfect cache": "cost_warm_usd"} if results.has_costs else {}


def what_if(results: Results) -> str:
    """Empty if the dollars are the run's own."""
    price = next(iter(results.prices.values()), None)
    return f"if priced as {price.source.partition(',')[0]}" if results.repriced and price else ""
