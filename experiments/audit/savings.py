"""What each change could save, as a range, and which to try first."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from planfirst.experiments.audit import adjustments
from planfirst.experiments.audit.planning import AT_BEST, AT_WORST, Planner, shape_sizes
from planfirst.experiments.audit.tally import Tally, Traffic
from planfirst.models.caching import cache_rules
from planfirst.models.prices import Price

Change = Literal["parallel", "plan", "script", "cache", "tools", "results", "model"]
Action = Literal["try", "measure", "keep", "record_content", "record_more", "compare"]

SWITCHES: tuple[Change, ...] = ("plan", "script")
WORTH_A_SWITCH = 0.25  # of the cost. Less would not repay a rewrite
WORTH_A_FIX = 0.10
FEWEST_TURNS = 10  # for any advice
ENOUGH_TURNS = 100  # before a tool that was never called can be taken for one that is not needed
RESULTS_KEPT = (10, 3)
TOKENIZERS = (1.3, 0.9)  # another model's count of the same text, beside the recorded one


@dataclass(frozen=True)
class Range:
    low: float
    high: float


@dataclass(frozen=True)
class Saving:
    """Shares are of what was recorded, and are negative where the change costs more. None is not known."""

    change: Change
    cost_usd: Range | None
    cost_share: Range | None
    tokens_share: Range
    model_calls_share: Range
    waiting_share: Range | None
    tokens_after: Range  # input and output, of all the conversations

    @property
    def share(self) -> Range:
        """Of the dollars, or of the tokens where there is no price."""
        return self.cost_share or self.tokens_share


@dataclass(frozen=True)
class Advice:
    action: Action
    change: Change  # to try or to measure; otherwise the switch that could save the most
    ceiling: float | None  # the most that a switch of architecture could save


Ends = list[tuple[Tally, Tally]]  # before and after a change, under each set of assumptions


def forecast_savings(
    traffic: Traffic, cost: float | None, unused: Collection[str], other_price: Price | None, *, knows_hits: bool
) -> list[Saving]:
    """With no messages and no traces that join calls into turns, nothing can be forecast."""
    blank = Tally(traffic, traffic.prices, traffic.own_hit_rates().__getitem__, traffic.models_that_paid_for_writes())
    recorded = _as_recorded(blank)
    if not recorded.tokens:
        return []
    starts = [(blank, recorded)]
    if cost is not None and not knows_hits and any(traffic.reusable.values()):
        usual = replace(blank, hit_rate=lambda step: cache_rules(step.call.model).hit_rate)
        starts.append((usual, _as_recorded(usual)))

    ends: dict[Change, Ends] = defaultdict(list)
    for change, forecast in _forecasts(traffic, unused):
        for start, before in starts:
            after = replace(start)
            forecast(after)
            ends[change].append((before, after))
    if traffic.has_content and cost is not None:
        ends["cache"] = [(recorded, after) for after in _with_a_better_cache(blank, knows_hits)]
    if other_price and cost is not None:
        ends["model"] = [(before, after) for start, before in starts for after in _on_another_model(start, other_price)]

    waited = recorded.seconds if all(step.call.seconds is not None for step in traffic.tokens) else 0
    # The bill can differ from the listed prices, as when a server states its charge.
    billed = None if cost is None else cost / (recorded.dollars or 1)
    return [_saving(change, each, billed, has_times=waited > 0 and change != "model") for change, each in ends.items()]


def _forecasts(traffic: Traffic, unused: Collection[str]) -> Iterator[tuple[Change, Callable[[Tally], None]]]:
    """Two for each change, one for each end of its range."""
    if traffic.is_planned:
        return
    shapes = shape_sizes(traffic)
    if traffic.has_content or any(len(turn) > 1 for turn, _ in traffic.turns):
        for assumed in (AT_WORST, AT_BEST):
            yield "plan", partial(Planner(traffic, shapes, as_script=False).forecast, assumed=assumed)
    if not traffic.has_content:
        return
    for assumed in (AT_WORST, AT_BEST):
        yield "script", partial(Planner(traffic, shapes, as_script=True).forecast, assumed=assumed)
    for is_cautious in (True, False):
        yield "parallel", partial(adjustments.call_in_parallel, is_cautious=is_cautious)
    if unused:
        least = 0.75 if len(traffic.turns) >= ENOUGH_TURNS else 0.0
        for share in (least, 2.0):  # some servers write out the whole JSON
            yield "tools", partial(adjustments.drop_tools, unused=unused, share=share)
    for kept in RESULTS_KEPT:
        yield "results", partial(adjustments.hide_old_results, kept=kept)


def advise(savings: Sequence[Saving], traffic: Traffic) -> Advice:
    """By the low end of each range. A switch must save more than any change that keeps the loop."""
    if traffic.is_planned:
        return Advice("compare" if traffic.has_content else "record_content", "plan", None)
    switches = [saving for saving in savings if saving.change in SWITCHES]
    if not (traffic.has_content and switches):
        return Advice("record_content", "plan", max((saving.share.high for saving in switches), default=None))
    surest = max(switches, key=lambda saving: saving.share.low)
    highest = max(switches, key=lambda saving: saving.share.high)
    ceiling = highest.share.high
    fix = max((each for each in savings if each not in switches), key=lambda each: each.share.low, default=None)
    if len(traffic.turns) < FEWEST_TURNS:
        return Advice("record_more", highest.change, ceiling)
    if surest.share.low >= max(WORTH_A_SWITCH, fix.share.low if fix else 0):
        return Advice("try", surest.change, ceiling)
    if fix and fix.share.low >= WORTH_A_FIX:
        return Advice("try", fix.change, ceiling)
    if ceiling < WORTH_A_SWITCH:
        return Advice("keep", highest.change, ceiling)
    return Advice("measure", highest.change, ceiling)


def _as_recorded(blank: Tally) -> Tally:
    tally = replace(blank)
    for turn, _ in tally.traffic.turns:
        tally.add_as_recorded(turn)
    return tally


def _with_a_better_cache(blank: Tally, knows_hits: bool) -> list[Tally]:
    """From the hit rate that the provider usually gives, to every hit. Unrecorded hits may all be there already."""
    usual = {model: max(rate, cache_rules(model).hit_rate) for model, rate in blank.traffic.hit_rates().items()}
    better = replace(blank, writing_models={model for model in usual if cache_rules(model).mark})
    at_least = replace(better, hit_rate=lambda step: usual[step.call.model]) if knows_hits else blank
    return [_as_recorded(at_least), _as_recorded(replace(better, hit_rate=lambda step: 1.0))]


def _on_another_model(blank: Tally, price: Price) -> list[Tally]:
    rules = cache_rules(price.listed_model or "")
    cached = {step.call.model for step in blank.traffic.tokens if blank.hit_rate(step)}
    other = _as_recorded(
        replace(blank, prices=dict.fromkeys(blank.prices, price), writing_models=cached if rules.mark else set())
    )
    return [replace(other, dollars=other.dollars * factor, tokens=other.tokens * factor) for factor in TOKENIZERS]


def _saving(change: Change, ends: Ends, billed: float | None, *, has_times: bool) -> Saving:
    def share_of(measure: str) -> Range:
        wholes_and_rests = ((getattr(before, measure), getattr(after, measure)) for before, after in ends)
        return _range_of(round(1 - rest / whole, 4) + 0.0 if whole else 0.0 for whole, rest in wholes_and_rests)

    # To a thousandth of the bill, below which the difference is only our rounding.
    dollars = (old.dollars * round(1 - new.dollars / old.dollars, 3) if old.dollars else 0.0 for old, new in ends)
    return Saving(
        change=change,
        cost_usd=None if billed is None else _range_of(billed * amount for amount in dollars),
        cost_share=None if billed is None else share_of("dollars"),
        tokens_share=share_of("tokens"),
        model_calls_share=share_of("calls"),
        waiting_share=share_of("seconds") if has_times else None,
        tokens_after=_range_of(round(after.tokens) for _, after in ends),
    )


def _range_of(values: Iterable[float]) -> Range:
    ordered = sorted(round(value, 9) + 0 for value in values)
    return Range(ordered[0], ordered[-1])
