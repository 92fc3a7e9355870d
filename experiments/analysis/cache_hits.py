"""Decide how each model is priced, and how well its prompt cache is expected to work."""

from collections.abc import Sequence
from dataclasses import replace

from planfirst.experiments.analysis.costs import CacheEstimate, Pricing, RateSource
from planfirst.experiments.analysis.tokens import CallTokens
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.messages import Usage
from planfirst.models.caching import cache_rules
from planfirst.models.prices import Price
from planfirst.models.providers import is_embedded
from planfirst.models.quirks import ServerQuirks
from planfirst.spec import split_spec

FEWEST_CALLS = 30  # to measure a hit rate on


def pricing_of(model: str, manifest: RunManifest, quirks: ServerQuirks | None, shown_price: Price | None) -> Pricing:
    price = shown_price or manifest.prices[model]
    is_another_model = bool(shown_price and shown_price.listed_model)
    rules = cache_rules((price and price.listed_model) or split_spec(model)[0])
    tier = quirks.service_tiers[0] if quirks and quirks.service_tiers and not shown_price else ""
    if is_another_model or is_embedded(model):
        return Pricing(price, rules, is_what_if=shown_price is not None, own_hits_count=False)
    if rules.prefix_is_assumed and quirks and quirks.shortest_cache_hit:
        rules = replace(rules, shortest_prefix=min(rules.shortest_prefix, quirks.shortest_cache_hit))
    was_asked = quirks is None or any("cache_marks" in options for options in quirks.accepted)
    has_cache = was_asked or rules.mark != "cache_control"
    return Pricing(price, rules, is_what_if=shown_price is not None, has_cache=has_cache, service_tier=tier)


class CacheTally:
    """What one model's server reported, over all agents."""

    def __init__(self, pricing: Pricing) -> None:
        self._pricing = pricing
        self._reports_hits = False  # some servers leave the count out when it is zero
        self._calls = self._cacheable = self._read = self._missed = self._written = 0
        self._charged = self._listed = 0.0

    def add(self, traced: Sequence[CallTokens], *, opens_the_run: bool) -> None:
        """Count one episode's calls to this model. At the start of a run, a role's first call finds an empty cache."""
        roles: set[str] = set()
        for item in traced:
            self._add_bill(item.call.reply.usage)
            if item.call.role in roles or not opens_the_run:
                self._add_hits(item)
            roles.add(item.call.role)

    def _add_bill(self, usage: Usage) -> None:
        if (price := self._pricing.compared) and not self._pricing.is_what_if:
            self._charged += self._pricing.bill(usage) or 0
            self._listed += price.cost(usage.input, usage.output, usage.cached or 0, usage.cache_written)

    def _add_hits(self, item: CallTokens) -> None:
        usage, pricing = item.call.reply.usage, self._pricing
        if usage.estimated:
            return
        self._reports_hits |= usage.cached is not None
        if cacheable := pricing.cacheable(item.cacheable - item.from_earlier_turns):
            self._calls += 1
            self._cacheable += cacheable
            # A hit beyond this is on a question that was asked before, as under another fault. Users' would not be.
            self._read += min(usage.cached or 0, cacheable)
        self._missed += max(pricing.writable(item) - (usage.cached or 0), usage.cache_written)
        self._written += usage.cache_written

    def estimate(self, given_rate: float | None, like: CacheEstimate | None = None) -> CacheEstimate:
        pricing, markup = self._pricing, self._charged / self._listed if self._listed else 1.0
        if like:
            return CacheEstimate(like.hit_rate, like.write_rate, "given", markup=markup)
        is_measured = pricing.own_hits_count and self._reports_hits and self._calls >= FEWEST_CALLS
        write_rate = self._written / self._missed if is_measured and self._missed else 1.0
        if given_rate is not None:
            return CacheEstimate(given_rate, write_rate if given_rate else 0.0, "given", markup=markup)
        if not (pricing.has_cache or self._read):
            return CacheEstimate(0.0, 0.0, "no cache", markup=markup)
        if is_measured:
            return CacheEstimate(self._read / self._cacheable, write_rate, "run", self._calls, markup)
        source: RateSource = "assumed" if pricing.cache.hit_rate_is_assumed else "recordings"
        return CacheEstimate(pricing.cache.hit_rate, write_rate, source, markup=markup)
