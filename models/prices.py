"""Dollars from tokens. A run keeps the rates that it started with, so its figures never drift."""

import math
import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from planfirst.errors import InputError
from planfirst.messages import Usage
from planfirst.models.caching import cache_rules
from planfirst.models.providers import EXAMPLE_MODEL, names_no_provider, split_model
from planfirst.spec import split_spec

LARGEST_CONTEXT_WINDOW = 2_000_000  # tokens, for a model whose own is not listed

_GIVEN = "--price"  # the source of a price that the user gave
_WRITE_PREMIUM = 1.25  # what the models that take cache marks charge for a write, beside plain input
_HOUR_PREMIUM = 2.0

# What a call costs in each service tier, beside the standard one, where no price is listed for the tier.
TIER_FACTORS = {"flex": 0.5, "priority": 2.0, "fast": 2.0, "ultrafast": 3.0}


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars a million tokens, for prompts longer than `above`."""

    input: float
    output: float
    cached: float
    cache_write: float
    above: int = 0

    def times(self, factor: float) -> "Rates":
        return Rates(
            self.input * factor, self.output * factor, self.cached * factor, self.cache_write * factor, self.above
        )


@dataclass(frozen=True, slots=True)
class Price:
    source: str
    tiers: tuple[Rates, ...]  # by the length of the prompt
    by_service_tier: dict[str, tuple[Rates, ...]] = field(default_factory=dict, hash=False)

    @property
    def was_given(self) -> bool:
        return self.source == _GIVEN

    @property
    def listed_model(self) -> str | None:
        """The model that this is the listed price of."""
        model, comma, _ = self.source.partition(",")
        return model if comma else None

    @property
    def is_free(self) -> bool:
        return not any(rates.input or rates.output for rates in self.tiers)

    def at(self, service_tier: str | None) -> "Price":
        tiers = self.by_service_tier.get(service_tier or "")
        return replace(self, tiers=tiers) if tiers else self

    def rates(self, input_tokens: float) -> Rates:
        return next((rates for rates in reversed(self.tiers) if input_tokens > rates.above), self.tiers[0])

    def cost(self, input: float, output: float, cached: float = 0, written: float = 0) -> float:
        rates = self.rates(input)
        fresh = input - cached - written
        return (fresh * rates.input + cached * rates.cached + written * rates.cache_write + output * rates.output) / 1e6

    def bill(self, usage: Usage) -> float:
        """What these rates give for a call, in the service tier that served it."""
        price = self.at(usage.service_tier)
        dollars = price.cost(usage.input, usage.output, usage.cached or 0, usage.cache_written)
        return dollars + price.surcharge_for_an_hour(usage.input, usage.cache_written_for_an_hour)

    def surcharge_for_an_hour(self, input: int, written: int) -> float:
        """What it adds to keep so many written tokens in the cache for that long."""
        rates = self.rates(input)
        return written * max(0, _HOUR_PREMIUM * rates.input - rates.cache_write) / 1e6

    def most(self, input: int, output: int) -> float:
        return max(self.cost(input, output), self.cost(input, output, written=input), self.cost(input, output, input))

    def __str__(self) -> str:
        rates = self.tiers[0]
        write = f"${rates.cache_write:g} to write to the cache, " if rates.cache_write > rates.input else ""
        return f"${rates.input:g} in, ${rates.cached:g} cached, {write}${rates.output:g} out a million ({self.source})"


FREE = Price("embedded", (Rates(0, 0, 0, 0),))


def billed(usage: Usage, price: Price | None) -> float | None:
    """Where the server says what it charged, that is the bill."""
    if usage.charged is not None:
        return usage.charged
    return price.bill(usage) if price else None


def total_bill(bills: Iterable[float | None]) -> float | None:
    """Unknown if any part is, since the rest would pass for the whole."""
    total = 0.0
    for bill in bills:
        if bill is None:
            return None
        total += bill
    return total


def given_price(text: str, spec: str = "") -> Price:
    """`IN,OUT[,CACHED[,WRITE]]`, in dollars a million tokens, at the standard service tier."""
    try:
        input, output, *cache = numbers = [float(part.strip().removeprefix("$")) for part in text.split(",")]
        if len(cache) > 2 or not all(0 <= number < math.inf for number in numbers):
            raise ValueError(text)
    except ValueError:
        raise InputError(
            f"--price {text} is not IN,OUT[,CACHED[,WRITE]] in dollars a million, such as 0.15,0.6."
        ) from None
    usual_write = input * _WRITE_PREMIUM if cache_rules(split_spec(spec)[0]).mark else input
    tiers = (Rates(input, output, cache[0] if cache else input, cache[1] if len(cache) > 1 else usual_write),)
    return Price(_GIVEN, tiers, _usual_service_tiers(tiers))


def rates_by_model(given: str | None) -> dict[str, str]:
    """From --price. Those that name no model are under ""."""
    parts = (part.rpartition("=") for part in re.split(r"\s*;\s*", given or "") if part)
    return {model: rates for model, _, rates in parts}


def prices_of(specs: Sequence[str], given: str | None, embedders: Collection[str] = ()) -> dict[str, Price | None]:
    """Among several models, a price that names none never replaces a listed one: a budget could then be passed."""
    named = rates_by_model(given)
    for rates in named.values():
        given_price(rates)  # a mistake is refused even in a price that is not used
    bare = named.pop("", None)
    names = {spec: split_spec(spec)[0] for spec in specs}
    for model in named.keys() - {*specs, *names.values()}:
        warnings.warn(f"There is a --price for {model}, which this command does not run.", stacklevel=1)
    named = {spec: named[name] for spec, name in names.items() if name in named} | named
    prices = {spec: given_price(named[spec], spec) if spec in named else listed_price(spec) for spec in specs}
    meant = [spec for spec in specs if spec not in embedders]  # a price that names no model is a chat model's
    if not (bare and meant):
        return prices
    if len(meant) == 1:
        return prices | {meant[0]: given_price(named.get(meant[0], bare), meant[0])}
    if all(prices[spec] for spec in meant):
        raise InputError(f"Each model has a price already, so say which one is meant: --price {meant[0]}=IN,OUT.")
    return prices | {spec: prices[spec] or given_price(bare, spec) for spec in meant}


def listed_price(spec: str) -> Price | None:
    """The model's price in the data that genai-prices bundles, or None."""
    if (found := _listing(spec)) is None:
        return None
    now = datetime.now(UTC)
    # Off-peak discounts are left out: a budget must hold at any hour, and agents be priced alike.
    by_hour = {
        now.replace(hour=hour): _tiers(found.model.get_prices(now.replace(hour=hour)), spec) for hour in range(24)
    }
    peak, tiers = max(by_hour.items(), key=lambda item: item[1][0].input if item[1] else 0)
    if not tiers:
        return None
    by_service_tier = _usual_service_tiers(tiers) if split_model(spec)[0].prices_by_tier else {}
    for tier in TIER_FACTORS:
        listed = _tiers(found.model.get_prices(peak, {"service_tier": tier, "speed": tier}), spec)
        if listed != tiers:
            by_service_tier[tier] = listed
    source = f"{found.provider.id}/{found.model.id}, genai-prices {version('genai-prices')}"
    return Price(source, tiers, by_service_tier)


@cache
def context_window(spec: str) -> int:
    """The most input that one call can hold."""
    found = _listing(spec)
    return (found and found.model.context_window) or LARGEST_CONTEXT_WINDOW


def _listing(spec: str) -> Any:
    provider, name = split_model(spec)
    if provider.priced_as is None:
        return None
    import genai_prices

    try:
        return genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1),
            name,
            provider_id=None if names_no_provider(spec) else provider.priced_as,
        )
    except LookupError:
        return None


def price_as(spec: str) -> Price:
    if (price := listed_price(spec)) is None:
        raise InputError(f"No price is known for {spec}. Name a model such as {EXAMPLE_MODEL}, or use --price.")
    return price


def _usual_service_tiers(tiers: Sequence[Rates]) -> dict[str, tuple[Rates, ...]]:
    return {name: tuple(rates.times(factor) for rates in tiers) for name, factor in TIER_FACTORS.items()}


def _tiers(prices: Any, name: str) -> tuple[Rates, ...]:
    if prices.input_mtok is None or (prices.output_mtok is None and "embed" not in name):
        return ()
    listed = [
        prices.input_mtok,
        prices.output_mtok or 0,
        prices.input_mtok if prices.cache_read_mtok is None else prices.cache_read_mtok,
        prices.cache_write_mtok or prices.input_mtok,
    ]

    def rate(price: Any, above: int) -> float:
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
        return float(reached[-1] if reached else getattr(price, "base", price))

    starts = sorted({0, *(tier.start for price in listed for tier in getattr(price, "tiers", ()))})
    return tuple(
        Rates(
            rate(listed[0], start),
            rate(listed[1], start),
            rate(listed[2], start),
            rate(listed[3], start),
            start,
        )
        for start in starts
    )
