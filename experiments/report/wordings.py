"""Whether the verdict holds under each wording of the prompts."""

from collections.abc import Collection, Iterator, Mapping
from statistics import mean

from planfirst.experiments.analysis.conclusion import Conclusion, WordingResult
from planfirst.experiments.analysis.effects import Effect
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.variants import arm_without
from planfirst.experiments.report.figures import percent
from planfirst.experiments.report.phrases import fill
from planfirst.experiments.storage.records import Arm
from planfirst.util.text import plural


def across_wordings(results: Results, conclusion: Conclusion) -> Iterator[str]:
    if len(conclusion.wordings) < 2:
        return
    effects = {results.name(arm): effect for arm, effect in conclusion.effects["wording"].items()}
    if same := [name for name, effect in effects.items() if not _is_reworded(results, effect)]:
        yield f"The wording is not tested for {', '.join(same)}, whose instructions were the same each time."
    if len(same) == len(effects):
        return
    scored = {name: effect for name, effect in effects.items() if effect.spread >= 0}
    findings = {wording: _word_result(results, found) for wording, found in conclusion.wordings.items()}
    if len(scored) > 1:
        yield _agreement("on accuracy", findings)
    if len(effects) > 1:
        yield _agreement("on cost", findings)
    if conclusion.requirements.are_set:
        yield _agreement("on what to ship", findings)
    yield from _spread(scored, same)


def _is_reworded(results: Results, effect: Effect) -> bool:
    """An agent may have no other wording, or the user's own prompts."""
    return len({frozenset(results.opening_prompts[arm.agent]) for arm in effect.arms.values()}) > 1


def _word_result(results: Results, found: WordingResult) -> dict[str, str]:
    """By the subject of each claim."""

    def name(arm: Arm) -> str:
        return results.name(arm_without("wording", arm, results.manifest))

    cost = "[{cheapest} costs least|none is clearly the cheapest]"
    if not found.are_costs_comparable:
        cost = "cost cannot be compared without a price"
    claims = {
        "on accuracy": "[{leader} leads|no clear leader]",
        "on cost": cost,
        "on what to ship": "[{recommended}|no recommendation]",
    }
    return {subject: fill(wording, found._asdict(), name) for subject, wording in claims.items()}


def _agreement(subject: str, by_wording: Mapping[str, Mapping[str, str]]) -> str:
    findings = {wording: claims[subject] for wording, claims in by_wording.items()}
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
