"""Decide how each model is priced, and how well its prompt cache is expected to work."""

from dataclasses import replace

from planfirst.experiments.analysis.costs import CacheEstimate, Pricing, RateSource
from planfirst.experiments.analysis.tokens import CallTokens
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.models.caching import cache_rules
from planfirst.models.prices import Price
from planfirst.models.providers import is_embedded
from planfirst.models.quirks import ServerQuirks
from planfirst.spec import split_spec


def pricing_of(model: str, manifest: RunManifest, quirks: ServerQuirks | None, shown_price: Price | None) -> Pricing:
    price = shown_price or manifest.prices[model]
    is_another_model = bool(shown_price and shown_price.listed_model)
    rules = cache_rules((price and price.listed_model) or split_spec(model)[0])
    if is_another_model or is_embedded(model):
        return Pricing(price, rules, is_what_if=shown_price is not None, own_hits_count=False)
    if rules.prefix_is_assumed and quirks and quirks.shortest_cache_hit:
        rules = replace(rules, shortest_prefix=min(rules.shortest_prefix, quirks.shortest_cache_hit))
    was_asked = quirks is None or any("cache_marks" in options for options in quirks.accepted)
    return Pricing(
        price, rules, is_what_if=shown_price is not None, has_cache=was_asked or rules.mark != "cache_control"
    )


class CacheTally:
    """What one model's server reported, over all agents."""

    def __init__(self, pricing: Pricing) -> None:
        self._pricing = pricing
        self._reports_hits = False  # some servers leave the count out when it is zero
        self._calls = self._cacheable = self._read = self._missed = self._written = 0
        self._charged = self._listed = 0.0

    def add(self, item: CallTokens) -> None:
        usage, pricing = item.call.reply.usage, self._pricing
        if usage.estimated:
            return
        self._reports_hits |= usage.cached is not None
        if cacheable := pricing.cacheable(item.cacheable):
            self._calls += 1
            self._cacheable += cacheable
            # A hit beyond this is on a question that was asked before, as under another fault. Users' would not be.
            self._read += min(usage.cached or 0, cacheable)
        if pricing.cacheable(usage.input):
            self._missed += usage.input - (usage.cached or 0)
            self._written += usage.cache_written
        if usage.charged and pricing.price and not pricing.is_what_if:
            self._charged += usage.charged
            self._listed += pricing.price.bill(usage)

    def estimate(self, given_rate: float | None) -> CacheEstimate:
        pricing, markup = self._pricing, self._charged / self._listed if self._listed else 1.0
        is_measured = pricing.own_hits_count and self._reports_hits
        write_rate = self._written / self._missed if is_measured and self._missed else 1.0
        if given_rate is not None:
            return CacheEstimate(given_rate, write_rate if given_rate else 0.0, "given", markup=markup)
        if not (pricing.has_cache or self._read):
            return CacheEstimate(0.0, 0.0, "no cache", markup=markup)
        if is_measured and self._calls:
            return CacheEstimate(self._read / self._cacheable, write_rate, "run", self._calls, markup)
        source: RateSource = "assumed" if pricing.cache.hit_rate_is_assumed else "recordings"
        return CacheEstimate(pricing.cache.hit_rate, write_rate, source, markup=markup)
