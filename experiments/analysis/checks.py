"""Hold two runs against a gate's limits: a check for each limit, agent, model and fault."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from planfirst.experiments.analysis import gate, reruns
from planfirst.experiments.analysis.between_runs import Paired, TwoRuns
from planfirst.experiments.analysis.gate import Finding, Limits, Measure, Outcome
from planfirst.experiments.analysis.statistics import ALPHA, Values
from planfirst.tasks.loaders.cells import is_critical
from planfirst.tasks.suite import Task

# Why a check cannot be told, however many repeats are added. These are exported.
Obstacle = Literal[
    "not measured",
    "scored differently",
    "no price",
    "unfinished",
    "unscored",
    "tasks changed",
    "replaced",
    "unmarked",
    "harm unseen",
    "borderline",
    "prompts cut",
]

_OF_SCORES = ("accuracy", "critical")


@dataclass(frozen=True)
class Check:
    pair: Paired
    measure: Measure
    limit: float
    finding: Finding
    obstacle: Obstacle | None = None

    @property
    def needs_a_round(self) -> bool:
        """Of all tasks. A critical one is repeated by itself."""
        return self.finding.needs_repeats and not self.obstacle and self.measure != "critical"


def check_limits(runs: TwoRuns, limits: Limits) -> list[Check]:
    """With any limit, the critical tasks are checked too."""
    checks: list[Check] = []
    for measure, limit in limits.by_measure.items():
        # One in which nothing changed cannot fail, and so takes no share of alpha.
        changed = sum(measure == "harm" or not gate.is_same(*pair.values(measure)) for pair in runs.pairs)
        checks += [_check(runs, pair, measure, limit, max(1, changed)) for pair in runs.pairs]
    for pair in runs.pairs if checks else ():
        if pair.repeats.may_be_guarded.any() or lacking_critical_tasks(pair):
            checks.append(_check(runs, pair, "critical", 0, 1))
    return checks


def worst_outcome(checks: Iterable[Check]) -> Outcome | None:
    found = {check.finding.outcome for check in checks}
    worst_first: tuple[Outcome, ...] = ("broken", "unknown", "holds")
    return next((outcome for outcome in worst_first if outcome in found), None)


def lacking_critical_tasks(pair: Paired) -> list[Task]:
    return list(filter(is_critical, pair.lacking))


def _check(runs: TwoRuns, pair: Paired, measure: Measure, limit: float, rivals: int) -> Check:
    if obstacle := _why_not_comparable(runs, pair, measure):
        return Check(pair, measure, limit, Finding("unknown"), obstacle)
    # The tasks that are still to be played may be unchanged, and then the rest must break the limit for all.
    finding = _find(pair, measure, limit / pair.share_played, rivals)
    obstacle = None if finding.outcome == "broken" else next(_list_gaps(runs, pair, measure, limit, finding), None)
    doubt = None if obstacle else _find_doubt(pair, measure, limit, finding)
    if obstacle or doubt or (finding.is_thin and _may_go_on(pair)):
        finding = replace(finding, outcome="unknown")
    if doubt == "borderline" and measure == "accuracy" and _may_go_on(pair) and _may_be_chance(pair, limit):
        doubt = None
    return Check(pair, measure, limit, finding, obstacle or doubt)


def _find_doubt(pair: Paired, measure: Measure, limit: float, finding: Finding) -> Obstacle | None:
    """What could turn the finding."""
    if finding.outcome == "unknown" or pair.is_of_replays or not pair.what_ifs:
        return None
    holds = finding.outcome == "holds"
    if _is_within(pair, measure, limit) != holds:
        return None
    return next((doubt for doubt, altered in pair.what_ifs if _is_within(altered, measure, limit) != holds), None)


def _is_within(pair: Paired, measure: Measure, limit: float) -> bool:
    """By the estimate alone."""
    if measure == "critical":
        return not (pair.repeats.is_guarded_and_in_doubt.any() or lacking_critical_tasks(pair))
    base, new = pair.means(measure)
    if measure == "accuracy":
        return round(100 * (base - new), 9) <= limit
    if measure == "harm":
        return round(100 * new, 9) <= limit
    return round(new - base * (1 + limit / 100), 12) <= 0


def _may_be_chance(pair: Paired, limit: float) -> bool:
    """Which answers are borderline varies between repeats too, so more of them may lift the doubt."""
    return any(
        gate.check_drop(*altered.values("accuracy"), limit).outcome == "unknown"
        for obstacle, altered in pair.what_ifs
        if obstacle == "borderline"
    )


def _may_go_on(pair: Paired) -> bool:
    """Whether the new run is a gate that has not yet used its repeats."""
    settings, repeats = pair.new.run.manifest.settings, pair.repeats
    return bool(settings.get("gate") and (repeats.plan(settings["repeats"], needs_a_round=True) > repeats.played).any())


def _find(pair: Paired, measure: Measure, limit: float, rivals: int) -> Finding:
    if measure == "critical":
        return Finding("broken") if lacking_critical_tasks(pair) else gate.check_critical(pair.repeats)
    if measure == "harm":
        return gate.check_harm(pair.values("harm")[1], pair.values("possible_harm")[1], limit, rivals)
    if measure != "accuracy":
        return gate.check_rise(*pair.values(measure), limit, rivals)
    if pair.is_of_replays:
        return gate.judge_gap(pair.change(measure), pair.change(measure, ALPHA / rivals), limit)
    return gate.check_drop(*_with_lacking_as_lost(pair), limit, rivals)


def _with_lacking_as_lost(pair: Paired) -> tuple[Values, Values]:
    base, new = pair.values("accuracy")
    lacking = pair.base.figures("accuracy", pair.lacking)
    lacking = lacking[reruns.count_repeats(lacking) > 0]
    zeros = np.full((len(lacking), new.shape[1]), np.nan)
    zeros[:, : int(reruns.count_repeats(new).min())] = 0
    return np.vstack([base, lacking]), np.vstack([new, zeros])


def _why_not_comparable(runs: TwoRuns, pair: Paired, measure: Measure) -> Obstacle | None:
    if measure != "critical" and not (len(pair.values(measure)[0]) or (measure in _OF_SCORES and pair.is_of_replays)):
        return "unfinished" if pair.unfinished else "not measured"
    if measure in _OF_SCORES and not runs.are_scored_alike:
        return "scored differently"
    has_own_prices = runs.cost_column != "tokens" and not (runs.base.repriced or runs.new.repriced)
    if measure == "cost" and pair.base.arm.model != pair.new.arm.model and not has_own_prices:
        return "no price"
    return None


def _list_gaps(runs: TwoRuns, pair: Paired, measure: Measure, limit: float, finding: Finding) -> Iterator[Obstacle]:
    """What was left out may be just what got worse."""
    if pair.unfinished:
        yield "unfinished"
    if measure in _OF_SCORES and (pair.unscored or pair.rise_in_unscored > max(limit, 1) / 100):
        yield "unscored"
    if pair.lacking and measure not in _OF_SCORES:
        yield "tasks changed"
    if runs.has_replaced:
        yield "replaced"
    if finding.outcome != "unknown":
        return
    if measure == "accuracy" and pair.is_of_replays:
        yield "unmarked"
    if measure == "harm" and pair.means("harm")[1] <= limit / 100 < pair.means("possible_harm")[1]:
        yield "harm unseen"
