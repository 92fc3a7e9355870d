"""What each change could save, as a range, and which to try first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from planfirst.experiments.audit import adjustments
from planfirst.experiments.audit.planning import AT_BEST, AT_WORST, Planner, shape_sizes
from planfirst.experiments.audit.tally import Tally, Traffic, tool_waits
from planfirst.models.caching import cache_rules
from planfirst.models.prices import Price

Change = Literal["parallel", "plan", "script", "cache", "tools", "results", "model"]
Action = Literal["try", "measure", "keep", "record_content", "record_more"]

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
    ceiling: float  # the most that a switch of architecture could save


def forecast_savings(
    traffic: Traffic, cost: float | None, unused: Collection[str], other_price: Price | None, *, knows_hits: bool
) -> list[Saving]:
    blank = Tally(traffic, traffic.prices, traffic.own_hit_rates().__getitem__, traffic.models_that_paid_for_writes())
    recorded = _as_recorded(blank)
    ends: dict[Change, list[Tally]] = {}

    def two_ends(change: Change) -> list[Tally]:
        return ends.setdefault(change, [replace(blank), replace(blank)])

    has_content = any(turn[0].call.prompt.history for turn, _ in traffic.turns)
    if has_content:
        for tally, is_cautious in zip(two_ends("parallel"), (True, False), strict=True):
            adjustments.call_in_parallel(tally, is_cautious=is_cautious)
    shapes = shape_sizes(traffic)
    for change in SWITCHES if has_content else SWITCHES[:1]:
        planner = Planner(traffic, shapes, as_script=change == "script")
        for tally, assumed in zip(two_ends(change), (AT_WORST, AT_BEST), strict=True):
            planner.forecast(tally, assumed)
    if has_content and cost is not None:
        ends["cache"] = _with_a_better_cache(blank, knows_hits)
    if unused:
        shares = (0.75 if len(traffic.turns) >= ENOUGH_TURNS else 0.0, 2.0)  # some servers write out the whole JSON
        for tally, share in zip(two_ends("tools"), shares, strict=True):
            adjustments.drop_tools(tally, unused, share)
    if has_content:
        for tally, kept in zip(two_ends("results"), RESULTS_KEPT, strict=True):
            adjustments.hide_old_results(tally, kept)

    waited = _time_waited(traffic)
    savings = [_saving(change, recorded, tallies, cost, waited) for change, tallies in ends.items()]
    if other_price and cost is not None:
        savings.append(_saving("model", recorded, _on_another_model(blank, other_price), cost, None))
    return savings


def advise(savings: Sequence[Saving], turns: int, *, has_content: bool) -> Advice:
    """By the low end of each range. A switch must save more than any change that keeps the loop."""
    switches = [saving for saving in savings if saving.change in SWITCHES]
    surest = max(switches, key=lambda saving: saving.share.low)
    highest = max(switches, key=lambda saving: saving.share.high)
    ceiling = highest.share.high
    fix = max((each for each in savings if each not in switches), key=lambda each: each.share.low, default=None)
    if turns < FEWEST_TURNS:
        return Advice("record_more" if has_content else "record_content", highest.change, ceiling)
    if surest.share.low >= max(WORTH_A_SWITCH, fix.share.low if fix else 0):
        return Advice("try", surest.change, ceiling)
    if fix and fix.share.low >= WORTH_A_FIX:
        return Advice("try", fix.change, ceiling)
    if ceiling < WORTH_A_SWITCH:
        return Advice("keep", highest.change, ceiling)
    return Advice("measure" if has_content else "record_content", highest.change, ceiling)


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
    cached = {model for model, rate in blank.traffic.hit_rates().items() if rate}
    other = _as_recorded(
        replace(blank, prices=dict.fromkeys(blank.prices, price), writing_models=cached if rules.mark else set())
    )
    return [replace(other, dollars=other.dollars * factor, tokens=other.tokens * factor) for factor in TOKENIZERS]


def _time_waited(traffic: Traffic) -> float | None:
    """A sub-agent's time is already in the tool call that it serves."""
    if any(step.call.seconds is None for step in traffic.tokens):
        return None
    turns = (turn for turn, _ in traffic.turns if not turn[0].call.is_inside_a_tool)
    return sum(sum(tool_waits(turn)) + sum(step.call.seconds or 0 for step in turn) for turn in turns) or None


def _saving(change: Change, recorded: Tally, ends: Sequence[Tally], cost: float | None, waited: float | None) -> Saving:
    def saved(measure: str, whole: float) -> Range:
        shares = ((getattr(recorded, measure) - getattr(end, measure)) / whole if whole else 0.0 for end in ends)
        return Range(*sorted(round(share, 4) + 0.0 for share in shares))

    share = None if cost is None else saved("dollars", recorded.dollars)
    return Saving(
        change=change,
        cost_usd=Range(share.low * cost, share.high * cost) if share and cost is not None else None,
        cost_share=share,
        tokens_share=saved("tokens", recorded.tokens),
        model_calls_share=saved("calls", recorded.calls),
        waiting_share=saved("seconds", waited) if waited else None,
        tokens_after=Range(*sorted(round(end.tokens) for end in ends)),
    )
