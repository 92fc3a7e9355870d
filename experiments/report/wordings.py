"""Whether the verdict holds under each wording of the prompts."""

from collections.abc import Iterator, Mapping
from statistics import mean

from planfirst.experiments.analysis.differences import verdict_comparisons
from planfirst.experiments.analysis.recommendation import recommend
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.variants import by_wording, label_without
from planfirst.experiments.report.figures import percent
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.store import Arm

_NO_LEADER = "no clear leader"


def across_wordings(results: Results, requirements: Requirements) -> Iterator[str]:
    wordings = {wording: each for wording, each in by_wording(results).items() if each.groups}
    if len(wordings) < 2:
        return
    scores = {wording: _means(each, "score") for wording, each in wordings.items()}
    names = [name for name in next(iter(scores.values())) if all(name in each for each in scores.values())]
    if len(names) > 1:
        yield _agreement("on accuracy", {wording: _leader(each) for wording, each in wordings.items()})
    costs = {wording: _means(each, results.cost_column) for wording, each in wordings.items()}
    if all(len(each) > 1 for each in costs.values()):
        cheapest = {wording: f"{min(each, key=each.__getitem__)} costs least" for wording, each in costs.items()}
        yield _agreement("on cost", cheapest)
    if requirements.are_set:
        yield _agreement(
            "on what to ship", {wording: _choice(each, requirements) for wording, each in wordings.items()}
        )
    if names:
        yield _spread({name: [each[name] for each in scores.values()] for name in names})


def _name(results: Results, arm: Arm) -> str:
    return results.name(arm).replace(arm.agent, label_without("wording", arm.agent, results.manifest), 1)


def _means(results: Results, column: str) -> dict[str, float]:
    arms = verdict_comparisons(results).ranked
    means = {_name(results, arm): results.by_task[results.baseline, arm][column].mean() for arm in arms}
    return {name: float(value) for name, value in means.items() if value >= 0}


def _leader(results: Results) -> str:
    made = verdict_comparisons(results)
    is_clear = made.leads and all(lead.is_clear for lead in made.leads)
    return f"{_name(results, made.ranked[0])} leads" if is_clear else _NO_LEADER


def _choice(results: Results, requirements: Requirements) -> str:
    choice = recommend(results, verdict_comparisons(results).ranked, requirements).choice
    return _name(results, choice) if choice else "no recommendation"


def _agreement(subject: str, findings: Mapping[str, str]) -> str:
    if len(distinct := set(findings.values())) == 1:
        return f"The verdict {subject} holds under each of the {len(findings)} wordings: {distinct.pop()}."
    each = "; ".join(f"under wording {wording}, {finding}" for wording, finding in findings.items())
    return f"The verdict {subject} does not hold under every wording: {each}."


def _spread(scores: Mapping[str, list[float]]) -> str:
    top = sorted(scores, key=lambda name: -mean(scores[name]))[:2]
    moved = max(top, key=lambda name: max(scores[name]) - min(scores[name]))
    low, high = min(scores[moved]), max(scores[moved])
    spread = "The wording does not move the score"
    if high > low:
        spread = f"The wording moves {moved} by {100 * (high - low):.0f} points ({percent(low)} to {percent(high)})"
    if len(top) == 1:
        return f"{spread}."
    gap = mean(scores[top[0]]) - mean(scores[top[1]])
    sentence = f"{spread}, and the mean gap between {top[0]} and {top[1]} is {100 * gap:.0f} points."
    return f"{sentence} So the prompt may matter more than the architecture." if high - low > gap else sentence
