"""What an episode cost: as billed, with no prompt cache, with a warm one, and with a realistic one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from planfirst.experiments.analysis.tokens import CallTokens
from planfirst.messages import Usage
from planfirst.models.caching import CacheRules
from planfirst.models.prices import Price, billed, total_bill

RateSource = Literal["given", "run", "recordings", "assumed", "no cache"]


@dataclass(frozen=True)
class Pricing:
    """How one model's calls are priced."""

    price: Price | None
    cache: CacheRules
    is_what_if: bool = False  # the price is not this model's own, so its charges and service tiers do not count
    own_hits_count: bool = True  # the cache that is priced is the one that served the run
    has_cache: bool = True  # False if the model caches only when asked, and was not
    service_tier: str = ""  # the first that served it. Agents are compared in one, whichever served each call

    @property
    def compared(self) -> Price | None:
        """The price that agents are compared at."""
        return self.price and self.price.at(self.service_tier)

    def bill(self, usage: Usage) -> float | None:
        return billed(replace(usage, charged=None, service_tier="") if self.is_what_if else usage, self.price)

    def cacheable(self, tokens: int) -> int:
        return tokens if tokens >= self.cache.shortest_prefix else 0

    def writable(self, item: CallTokens) -> int:
        """The tokens that a call would write to an empty cache. Claude writes only as far as our last mark."""
        is_whole = self.cache.mark != "cache_control" or item.call.may_grow
        return self.cacheable(item.call.reply.usage.input if is_whole else item.cacheable)


@dataclass(frozen=True)
class CacheEstimate:
    """How well one model's cache is expected to work. It is the same for all agents, so that order favours none."""

    hit_rate: float  # of the cacheable input
    write_rate: float  # of the rest that is writable: the share that is billed as written
    source: RateSource
    calls: int = 0  # that it was measured on
    markup: float = 1.0  # of what was billed, to what the compared price gives


@dataclass(slots=True)
class CostParts:
    """Dollars, for one model's calls in one episode. They give the expected bill at any hit rate."""

    uncached: float = 0.0
    saving: float = 0.0  # if all that is cacheable were read from the cache
    write_premium: float = 0.0  # if all that is writable were written to it
    premium_on_cacheable: float = 0.0

    def expected(self, cache: CacheEstimate) -> float:
        writes = cache.write_rate * (self.write_premium - cache.hit_rate * self.premium_on_cacheable)
        return cache.markup * (self.uncached - cache.hit_rate * self.saving + writes)


def cost_parts(traced: Sequence[CallTokens], pricing: Mapping[str, Pricing]) -> dict[str, CostParts] | None:
    """By model. None if one has no price."""
    by_model: dict[str, CostParts] = defaultdict(CostParts)
    for item in traced:
        usage, priced, parts = item.call.reply.usage, pricing[item.call.model], by_model[item.call.model]
        if (price := priced.compared) is None:
            return None
        rates, cacheable = price.rates(usage.input), priced.cacheable(item.cacheable)
        premium = max(0, rates.cache_write - rates.input) / 1e6
        parts.uncached += price.cost(usage.input, usage.output)
        parts.saving += cacheable * (rates.input - rates.cached) / 1e6
        parts.write_premium += priced.writable(item) * premium
        parts.premium_on_cacheable += cacheable * premium
    return by_model


def expected_cost(parts: Mapping[str, CostParts] | None, estimates: Mapping[str, CacheEstimate]) -> float | None:
    return None if parts is None else sum(part.expected(estimates[model]) for model, part in parts.items())


def costs(traced: Sequence[CallTokens], pricing: Mapping[str, Pricing]) -> dict[str, float | None]:
    """The bill, the cost with no cache, and the modelled cost with a warm one."""
    bill = total_bill(pricing[item.call.model].bill(item.call.reply.usage) for item in traced)
    uncached = warm = 0.0
    longest_read: dict[str, int] = {}
    for item in traced:
        call, usage, priced = item.call, item.call.reply.usage, pricing[item.call.model]
        if (price := priced.compared) is None:
            return {"cost_usd": bill, "cost_uncached_usd": None, "cost_warm_usd": None}
        uncached += price.cost(usage.input, usage.output)
        read = priced.cacheable(item.cacheable)
        warm += price.cost(usage.input, usage.output, cached=read)
        # Some providers charge for writing to the cache. The fixed prefix is there already; history is not.
        known = longest_read.get(call.role, priced.cacheable(item.fixed + item.from_earlier_turns))
        rates = price.rates(usage.input)
        warm += max(0, read - known) * max(0, rates.cache_write - rates.input) / 1e6
        longest_read[call.role] = max(known, read)
    return {"cost_usd": bill, "cost_uncached_usd": uncached, "cost_warm_usd": warm}
