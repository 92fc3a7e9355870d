"""Find the cheapest arm that is shown to be good enough."""

from collections.abc import Sequence
from dataclasses import dataclass

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.differences import compare_pair, worst_gap
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm


@dataclass(frozen=True)
class Recommendation:
    allowed: list[Arm]  # those inside the limits on latency and cost
    choice: Arm | None
    good_enough: Sequence[Arm] = ()  # those that it was chosen from


def recommend(results: Results, ranked: Sequence[Arm], requirements: Requirements) -> Recommendation:
    allowed = [arm for arm in ranked if is_inside(results, arm, requirements)]
    candidates = [arm for arm in allowed if arm.agent not in results.not_recommendable]
    good_enough = candidates
    if requirements.min_score is not None:
        alpha = statistics.ALPHA / max(1, len(allowed) + len(results.dropped))
        good_enough = [arm for arm in good_enough if _reaches(results, arm, requirements.min_score / 100, alpha)]
    if len(allowed) > 1 and (requirements.margin is not None or requirements.min_score is None):
        margin = (requirements.margin or 0) / 100
        good_enough = [arm for arm in good_enough if _is_within_margin(results, arm, allowed, margin)]
    return Recommendation(allowed, cheapest(results, good_enough), good_enough)


def cheapest(results: Results, arms: Sequence[Arm]) -> Arm | None:
    """None if there are none, or if their costs cannot be compared."""
    if not arms or (column := results.cost_column_for(arms)) is None:
        return None
    return min(arms, key=lambda arm: results.by_task[results.baseline, arm][column].mean())


def is_inside(results: Results, arm: Arm, requirements: Requirements) -> bool:
    latency = results.groups[results.baseline, arm]["slowest_reply_s"].quantile(0.95)
    cost = 1000 * results.by_task[results.baseline, arm]["cost_uncached_usd"].mean()
    return all(
        limit is None or value <= limit
        for value, limit in ((latency, requirements.max_latency), (cost, requirements.max_cost))
    )


def _reaches(results: Results, arm: Arm, least: float, alpha: float) -> bool:
    return statistics.accuracy(results.by_task[results.baseline, arm]["score"].dropna().to_numpy(), alpha).low >= least


def _is_within_margin(results: Results, arm: Arm, allowed: list[Arm], margin: float) -> bool:
    """Test it against every rival, since any of them may be the best. Alpha is divided among the candidates."""
    alpha = statistics.ALPHA / (len(allowed) + len(results.dropped) - 1)
    return all(
        statistics.difference(compare_pair(results, results.baseline, arm, rival).gaps, alpha).low > -margin
        and worst_gap(results, results.baseline, arm, rival) > -margin
        for rival in allowed
        if rival != arm
    )
