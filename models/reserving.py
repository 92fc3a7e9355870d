"""The most that a call can cost, given what its server's earlier replies have shown."""

import math
from dataclasses import replace
from typing import Any

from planfirst.messages import Usage
from planfirst.models.model import Model
from planfirst.models.quirks import ServerQuirks

_OVERRUN = 1.05  # of the cap. Servers count a few closing tokens beyond it


def most_cost(
    model: Model, known: ServerQuirks, most_input: int, cap: int | None, *, caches_for_an_hour: bool = False
) -> float | None:
    """None if there is no price, or no cap."""
    price = model.price
    if price is None or not (cap or price.is_free):
        return None
    tiers = {None, model.service_tier, *known.service_tiers}
    # An account may default to priority, and is given the standard tier when that is busy.
    if model.service_tier in (None, "auto") and (known.service_tiers or not known.accepted):
        tiers.add("priority")
    most_input += known.most_unseen_input
    most_output = max(cap or 0, known.longest_overrun)
    kept = most_input if caches_for_an_hour else 0
    prices = map(price.at, tiers)
    return known.highest_markup * max(
        each.most(most_input, most_output) + each.surcharge_for_an_hour(most_input, kept) for each in prices
    )


def billing_learnt(
    model: Model, known: ServerQuirks, usage: Usage, most_input: int, cap: int | None
) -> ServerQuirks | None:
    """What is known after one more reply. None if it taught nothing."""
    learnt: dict[str, Any] = {}
    if cap and usage.output > max(cap * _OVERRUN, cap + 4, known.longest_overrun) and not usage.estimated:
        learnt["longest_overrun"] = usage.output
    if usage.input - most_input > known.most_unseen_input:
        learnt["most_unseen_input"] = usage.input - most_input
    if usage.service_tier and usage.service_tier not in known.service_tiers:
        learnt["service_tiers"] = (*known.service_tiers, usage.service_tier)
    listed = model.price.bill(usage) if usage.charged and model.price else 0
    if listed and (markup := round((usage.charged or 0) / listed, 2)) > known.highest_markup:
        learnt["highest_markup"] = markup
    if usage.cached and usage.cached < (known.shortest_cache_hit or math.inf):
        learnt["shortest_cache_hit"] = usage.cached
    return replace(known, **learnt) if learnt else None


def overrun_warning(spec: str, known: ServerQuirks) -> str:
    return (
        f"The server of {spec} ignores the output cap: it wrote {known.longest_overrun:,} tokens in one reply. "
        "A budget reserves for the longest reply so far, and a longer one can pass it."
    )
