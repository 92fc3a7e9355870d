"""The recommendation that a user's own requirements give, in words."""

from planfirst.experiments.analysis.recommendation import Recommendation, recommend
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.figures import dollars, seconds
from planfirst.experiments.report.money import cache_extremes, needs_a_price
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm


def recommendation(results: Results, ranked: list[Arm], requirements: Requirements) -> tuple[Arm | None, str]:
    """The choice, if there is one, and its sentence."""
    if obstacle := _obstacle(results, requirements):
        return None, f"No recommendation: {obstacle}."
    found, inside = recommend(results, ranked, requirements), _limits(results, requirements)
    if not found.allowed:
        return None, f"No recommendation: no agent stays{inside}."
    if all(arm.agent in results.not_recommendable for arm in found.allowed):
        return None, "No recommendation: no agent that was fully measured is left to choose."
    if len(found.allowed) == 1 and requirements.min_score is None:
        return found.choice, f"Recommendation: {results.name(found.allowed[0])}, the only agent{inside}."
    among = f" of those{inside}" if len(found.allowed) < len(ranked) else ""
    within, hint = f"be within {requirements.margin or 0:g} points of the best{among}", "widen --margin"
    if requirements.min_score is not None:
        also = "" if requirements.margin is None or len(found.allowed) == 1 else f" and to {within}"
        within, hint = f"score at least {requirements.min_score:g}%{also or among}", "lower --min-score"
    if not found.good_enough:
        return None, f"No recommendation yet: no agent is shown to {within}; run more tasks, or {hint}."
    if found.choice is None:
        return None, f"No recommendation: {needs_a_price(results, found.good_enough)}."
    cheapest = "cheapest measured agent" if results.not_recommendable else "cheapest agent"
    sentence = f"Recommendation: {results.name(found.choice)}, the {cheapest} shown to {within}."
    return found.choice, sentence + _with_another_cache(results, found.choice, found)


def _obstacle(results: Results, requirements: Requirements) -> str:
    if requirements.max_latency is not None and results.on_flex:
        return "--max-latency needs a run without the flex tier, whose calls wait in a queue"
    if requirements.max_cost is not None and not results.has_prices:
        return "--max-cost needs a price, so give --price or --price-as"
    is_wider = (requirements.margin or 0) > (results.manifest.requirements.margin or 0)
    if results.dropped and (is_wider or requirements.min_score is not None or _limits(results, requirements)):
        return "an agent that the race dropped may meet these terms. Resume with --no-race first"
    return ""


def _limits(results: Results, requirements: Requirements) -> str:
    limits = []
    if requirements.max_latency is not None:
        limits.append(f"{seconds(requirements.max_latency)} at the 95th percentile")
    if requirements.max_cost is not None:
        limits.append(f"{dollars(requirements.max_cost)} for 1,000 {results.unit}s")
    return f" inside {' and '.join(limits)}" if limits else ""


def _with_another_cache(results: Results, choice: Arm, found: Recommendation) -> str:
    sentences = ""
    for case, column in cache_extremes(results).items():
        costs = {arm: results.by_task[results.baseline, arm][column].mean() for arm in (choice, *found.good_enough)}
        if (other := min(costs, key=costs.__getitem__)) != choice:
            sentences += f" {case} it would be {results.name(other)}."
    return sentences
