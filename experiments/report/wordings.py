"""Whether the verdict holds under each wording of the prompts."""

from collections.abc import Callable, Collection, Iterator, Mapping
from statistics import mean

from planfirst.experiments.analysis.differences import ratio_of, verdict_comparisons
from planfirst.experiments.analysis.effects import Effect, effects_of
from planfirst.experiments.analysis.recommendation import recommend
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.variants import arm_without, by_wording
from planfirst.experiments.report.figures import percent
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm
from planfirst.util.text import plural


def across_wordings(results: Results, requirements: Requirements) -> Iterator[str]:
    wordings = {wording: each for wording, each in by_wording(results).items() if each.groups}
    if len(wordings) < 2:
        return
    effects = {results.name(arm): effect for arm, effect in effects_of("wording", results).items()}
    if same := [name for name, effect in effects.items() if not _is_reworded(results, effect)]:
        yield f"The wording is not tested for {', '.join(same)}, whose instructions were the same each time."
    if len(same) == len(effects):
        return
    scored = {name: effect for name, effect in effects.items() if effect.spread >= 0}
    if len(scored) > 1:
        yield _agreement("on accuracy", wordings, _leader)
    if len(effects) > 1:
        yield _agreement("on cost", wordings, _cheapest)
    if requirements.are_set:
        yield _agreement("on what to ship", wordings, lambda each: _choice(each, requirements))
    yield from _spread(scored, same)


def _is_reworded(results: Results, effect: Effect) -> bool:
    """An agent may have no other wording, or the user's own prompts."""
    return len({frozenset(results.opening_prompts[arm.agent]) for arm in effect.arms.values()}) > 1


def _name(results: Results, arm: Arm) -> str:
    return results.name(arm_without("wording", arm, results.manifest))


def _leader(results: Results) -> str:
    leader = verdict_comparisons(results).clear_leader
    return f"{_name(results, leader)} leads" if leader else "no clear leader"


def _cheapest(results: Results) -> str:
    arms = [arm for arm in verdict_comparisons(results).ranked if arm.agent not in results.unmetered]
    if (cost := results.cost_column_for(arms)) is None:
        return "cost cannot be compared without a price"
    for arm in arms:
        ratios = [ratio_of(results, results.baseline, other, arm, cost) for other in arms if other != arm]
        if ratios and all(ratio.low > 1 for ratio in ratios):
            return f"{_name(results, arm)} costs least"
    return "none is clearly the cheapest"


def _choice(results: Results, requirements: Requirements) -> str:
    choice = recommend(results, verdict_comparisons(results).ranked, requirements).choice
    return _name(results, choice) if choice else "no recommendation"


def _agreement(subject: str, wordings: Mapping[str, Results], finding_in: Callable[[Results], str]) -> str:
    findings = {wording: finding_in(each) for wording, each in wordings.items()}
    if len(distinct := set(findings.values())) == 1:
        return f"The verdict {subject} holds under each of the {len(findings)} wordings: {distinct.pop()}."
    each = "; ".join(f"under wording {wording}, {finding}" for wording, finding in findings.items())
    return f"The verdict {subject} does not hold under every wording: {each}."


def _spread(effects: Mapping[str, Effect], not_reworded: Collection[str]) -> Iterator[str]:
    """Of the two most accurate, the one that the wording moves more."""
    means = {name: mean(effect.scores.values()) for name, effect in effects.items()}
    top = sorted(means, key=lambda name: -means[name])[:2]
    if not (reworded := [name for name in top if name not in not_reworded]):
        return
    moved = max(reworded, key=lambda name: effects[name].spread)
    effect, sentence = effects[moved], f"The wording does not move the score of {' or '.join(reworded)}"
    if effect.spread:
        ends = f"{percent(min(effect.scores.values()))} to {percent(max(effect.scores.values()))}"
        doubt = "" if effect.is_clear else ", which may be chance"
        sentence = f"The wording moves {moved} by {_points(effect.spread)} ({ends}{doubt})"
    if len(top) == 1:
        yield f"{sentence}."
        return
    gap = means[top[0]] - means[top[1]]
    yield f"{sentence}, and the mean gap between {top[0]} and {top[1]} is {_points(gap)}."
    if effect.is_clear and effect.spread > gap:
        yield "So the prompt matters more here than the architecture."


def _points(gap: float) -> str:
    return plural(round(100 * gap), "point")
