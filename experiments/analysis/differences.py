"""Paired comparisons between arms."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb, inf, isnan
from weakref import WeakKeyDictionary

import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import ALPHA, FEWEST_TASKS, Interval, Values
from planfirst.experiments.analysis.unsettled import worst_gap
from planfirst.experiments.analysis.what_if import as_if_uncut
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import read_fault

_RATIOS = {
    "tokens": "tokens",
    "cost": "cost_uncached_usd",
    "warm_cost": "cost_warm_usd",
    "latency": "latency_s",
    "expected_cost": "cost_expected_usd",
}


@dataclass(frozen=True)
class Difference:
    """`ahead` minus `behind`, task by task."""

    fault: str
    ahead: Arm
    behind: Arm
    gaps: Values
    p_value: float
    reversible: bool  # episodes that are unsettled could turn it round
    p_adjusted: float = float("nan")
    scores: tuple[float, float] = (float("nan"), float("nan"))  # of `ahead` and `behind`
    is_explained_by_cuts: bool = False  # it would not be significant if nothing that `behind` read had been cut

    @property
    def gap(self) -> Interval:
        return statistics.difference(self.gaps)

    @property
    def is_significant(self) -> bool:
        return len(self.gaps) >= FEWEST_TASKS and self.p_adjusted < ALPHA and self.gap.low > 0

    @property
    def is_clear(self) -> bool:
        return self.is_significant and not (self.reversible or self.is_explained_by_cuts)


@dataclass(frozen=True)
class Comparisons:
    """The comparisons that the verdict makes, corrected together."""

    ranked: list[Arm]
    baseline: list[Difference]  # of every pair, since the data chose the leader
    under_faults: list[Difference]  # of the top two
    removed: int = 0  # the pairs that a race took out

    @property
    def size(self) -> int:
        return len(self.baseline) + len(self.under_faults) + self.removed

    @property
    def clear_leader(self) -> Arm | None:
        return self.ranked[0] if self.leads and all(lead.is_clear for lead in self.leads) else None

    @property
    def leads(self) -> list[Difference]:
        return self.baseline[: len(self.ranked) - 1]

    def between(self, first: Arm, second: Arm) -> Difference:
        return next(each for each in self.baseline if {each.ahead, each.behind} == {first, second})

    def gap(self, first: Arm, second: Arm) -> Interval:
        """The first's accuracy minus the second's."""
        found = self.between(first, second)
        return statistics.difference(found.gaps if found.ahead == first else -found.gaps)

    def beats(self, first: Arm, second: Arm) -> bool:
        found = self.between(first, second)
        return found.ahead == first and found.is_clear

    def among(self, arms: Collection[Arm]) -> "Comparisons":
        """They stay corrected for all that were made."""
        baseline = [each for each in self.baseline if each.ahead in arms and each.behind in arms]
        removed = self.removed + len(self.baseline) - len(baseline)
        return replace(self, ranked=[arm for arm in self.ranked if arm in arms], baseline=baseline, removed=removed)


def ranking(results: Results, fault: str) -> list[Arm]:
    """The most accurate first, and of equals the cheaper."""

    def order(arm: Arm) -> tuple[float, float]:
        score, cost = results.score(fault, arm), results.means[fault, arm][results.cost_column]
        return 0 if isnan(score) else -round(score, 9), inf if isnan(cost) else cost

    return sorted(results.under(fault), key=order)


_comparisons: WeakKeyDictionary[Results, Comparisons] = WeakKeyDictionary()  # many parts of a report need them


def verdict_comparisons(results: Results) -> Comparisons:
    if results not in _comparisons:
        _comparisons[results] = _verdict_comparisons(results)
    return _comparisons[results]


def _verdict_comparisons(results: Results) -> Comparisons:
    ranked = [arm for arm in ranking(results, results.baseline) if arm.agent not in results.oracles]
    baseline = [compare_pair(results, results.baseline, *pair) for pair in combinations(ranked, 2)]
    under_faults = []
    for fault in results.faults:
        pair = [arm for arm in ranking(results, fault) if arm in ranked[:2]]
        if len(pair) == 2 and fault != results.baseline and not read_fault(fault).is_baseline:
            under_faults.append(compare_pair(results, fault, *pair))
    family = baseline + under_faults
    # The data chose who was left in a race, so the pairs that it removed are allowed for too.
    removed = comb(len(ranked) + len(results.dropped), 2) - len(baseline)
    family = [_allow_for_cuts(results, each, len(family) + removed) for each in correct_together(family, removed)]
    return Comparisons(ranked, family[: len(baseline)], family[len(baseline) :], removed)


def correct_together(family: Sequence[Difference], others: int = 0) -> list[Difference]:
    """`others` counts comparisons that might have been made too."""
    adjusted = statistics.holm([difference.p_value for difference in family] + [1.0] * others)[: len(family)]
    return [replace(difference, p_adjusted=p) for difference, p in zip(family, adjusted, strict=True)]


def _allow_for_cuts(results: Results, lead: Difference, comparisons: int) -> Difference:
    uncut = as_if_uncut(results, lead.behind) if lead.is_significant else None
    if uncut is None:
        return lead
    rest = compare_pair(uncut, lead.fault, lead.ahead, lead.behind)
    if rest.scores == lead.scores:  # its cuts were under another fault
        return lead
    return replace(lead, is_explained_by_cuts=not replace(rest, p_adjusted=rest.p_value * comparisons).is_significant)


def compare_pair(results: Results, fault: str, ahead: Arm, behind: Arm) -> Difference:
    gaps = results.scores(fault, ahead) - results.scores(fault, behind)
    reversible = worst_gap(results, fault, ahead, behind) <= 0 < gaps.sum()
    scores = (results.score(fault, ahead), results.score(fault, behind))
    return Difference(fault, ahead, behind, gaps, statistics.p_value(gaps), reversible, scores=scores)


def ratio_of(results: Results, fault: str, above: Arm, below: Arm, column: str) -> Interval:
    first, second = (results.summed_by_conversation(fault, arm, column).to_numpy() for arm in (above, below))
    return statistics.ratio(first, second)


def differences(results: Results) -> pd.DataFrame:
    """Every pair under every fault, the more accurate first. `p_adjusted` is for those that the verdict tests."""
    made = verdict_comparisons(results)
    tested = {(d.fault, d.ahead, d.behind): d for d in made.baseline + made.under_faults}
    rows = []
    for fault in results.faults:
        for ahead, behind in combinations(ranking(results, fault), 2):
            difference = tested.get((fault, ahead, behind)) or compare_pair(results, fault, ahead, behind)
            intervals = {"gap": difference.gap}
            intervals |= {f"{name}_ratio": ratio_of(results, fault, ahead, behind, of) for name, of in _RATIOS.items()}
            tasks = len(results.by_task[fault, ahead])
            rows.append(
                {
                    "fault": fault,
                    **ahead._asdict(),
                    "versus": behind.agent,
                    "versus_model": behind.model,
                    "tasks": tasks,
                    **{
                        f"{name}{end}": value
                        for name, interval in intervals.items()
                        for end, value in zip(("", "_low", "_high"), interval, strict=True)
                    },
                    "p_value": difference.p_value,
                    "p_adjusted": difference.p_adjusted,
                    "clear": difference.is_clear,
                    "rough": tasks < statistics.ROUGH_BELOW,
                }
            )
    return pd.DataFrame(rows)
