"""What a varied setting does to each agent."""

from dataclasses import dataclass
from itertools import combinations

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.differences import compare_pair
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.variants import arm_without
from planfirst.experiments.storage.records import Arm


@dataclass(frozen=True)
class Effect:
    """On the arms that differ only in that setting. Each mapping is by its value, as typed."""

    arms: dict[str, Arm]
    scores: dict[str, float]
    tokens: dict[str, float]
    is_clear: bool  # two values are shown to differ in accuracy

    @property
    def spread(self) -> float:
        return max(self.scores.values()) - min(self.scores.values())


def effects_of(name: str, results: Results) -> dict[Arm, Effect]:
    families: dict[Arm, dict[str, Arm]] = {}
    for arm in results.under(results.baseline):
        if value := results.manifest.variants[arm.agent].typed.get(name):
            families.setdefault(arm_without(name, arm, results.manifest), {})[value] = arm
    families = {family: arms for family, arms in families.items() if len(arms) > 1}
    return {family: _effect(results, arms, statistics.ALPHA / len(families)) for family, arms in families.items()}


def _effect(results: Results, arms: dict[str, Arm], alpha: float) -> Effect:
    scores, tokens = (
        {value: float(results.by_task[results.baseline, arm][column].mean()) for value, arm in arms.items()}
        for column in ("score", "tokens")
    )
    p_values = [compare_pair(results, results.baseline, *pair).p_value for pair in combinations(arms.values(), 2)]
    return Effect(arms, scores, tokens, min(statistics.holm(p_values)) < alpha)
