"""What a run shows of the agents that could be shipped: all that the decision rule may look at."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from planfirst.errors import unknown
from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.differences import (
    Comparisons,
    Difference,
    compare_pair,
    ratio_of,
    verdict_comparisons,
)
from planfirst.experiments.analysis.harm import MoreHarm, find_more_harm
from planfirst.experiments.analysis.replay import MOST_UNRECORDED_INPUT, Versus, compare_with_recorded, find_rerun
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import Interval
from planfirst.experiments.analysis.unsettled import worst_gap
from planfirst.experiments.analysis.what_if import as_if_uncut
from planfirst.experiments.storage.manifest import RecordedAgent, Requirements
from planfirst.experiments.storage.records import Arm

SMALLEST_GAP_OF_INTEREST = 0.05
CACHE_EXTREMES = ("cost_uncached_usd", "cost_warm_usd")

_MOST_COSTS_COMPARED = 3


@dataclass(frozen=True, kw_only=True)
class Standing:
    """One arm's figures, under the fault that the verdict is about."""

    accuracy: Interval
    tasks: int  # that were scored
    means: Mapping[str, float]  # of a task, by column. NaN is unknown
    harm: float = 0  # the share of its episodes that did any, under the fault where that is highest
    is_measured: bool = True  # its cost was metered, and the faults reached it
    is_inside_limits: bool = True  # of latency, cost and harm
    is_good_enough: bool = True  # shown to reach the least score, and to be within the margin


@dataclass(frozen=True)
class PairTest:
    """The two arms of `--until-decided`."""

    arms: tuple[Arm, Arm]
    gap: Interval  # the first minus the second
    tasks: int
    leader: Arm | None
    is_inside_margin: bool
    is_explained_by_cuts: bool = False


@dataclass(frozen=True)
class Saving:
    """How much more one arm takes than another, in dollars, tokens or seconds."""

    column: str | None
    arms: Sequence[Arm]  # the lower and the higher, or those that have the obstacle
    obstacle: Literal["unmetered", "unpriced", "flex", "idle", "free"] | None = None
    ratio: Interval = statistics.UNKNOWN
    is_clear: bool = False
    is_rough: bool = False
    is_estimated: bool = False
    reversed_in: Sequence[str] = ()  # of CACHE_EXTREMES
    token_ratios: tuple[float, float] | None = None  # with and without those of worked examples, if any were shown


@dataclass(frozen=True, kw_only=True)
class Evidence:
    fault: str  # that the verdict is about: working tools, if they were run
    standings: Mapping[Arm, Standing]  # empty until every agent has finished a task
    comparisons: Comparisons
    arm_count: int  # finished or not
    has_idle_arms: bool = False  # with no episode yet
    has_unmeasured_arms: bool = False
    pair_test: PairTest | None = None
    dropped: Sequence[Arm] = ()  # from a race
    race_margin: float = 0
    has_prices: bool = True
    has_costs: bool = True  # the prices are not all zero
    on_flex: bool = False
    borderline_scores: int = 0
    current: Arm | None = None  # the one in use
    harmful: Sequence[MoreHarm] = ()  # than a rival that may be as accurate
    savings: Sequence[Saving] = ()  # those that the verdict names
    versus: Sequence[Versus] = ()  # in a replay. The cheapest come first
    rerun: Arm | None = None
    lacks_recorded_cost: bool = False  # its tokens are only our estimate
    is_recorded_whole: bool = True  # its traces show what the recorded agent was sent

    @property
    def ranked(self) -> list[Arm]:
        """The most accurate first, with no oracle."""
        return self.comparisons.ranked

    @property
    def is_scored(self) -> bool:
        return bool(self.ranked) and self.standings[self.ranked[0]].tasks > 0

    @property
    def inside_limits(self) -> list[Arm]:
        return [arm for arm in self.ranked if self.standings[arm].is_inside_limits]

    @property
    def good_enough(self) -> list[Arm]:
        return [arm for arm in self.keep_measured(self.inside_limits) if self.standings[arm].is_good_enough]

    @property
    def closest_rival(self) -> Difference:
        """The leader against the one that a person would weigh: the agent in use, or a cheap one near the top."""
        leads = self.comparisons.leads
        if self.current in self.ranked[1:]:
            return next(lead for lead in leads if lead.behind == self.current)
        open_leads = [lead for lead in leads if not lead.is_clear]
        if not open_leads:
            return leads[0]
        widest = open_leads[0].gap.value + SMALLEST_GAP_OF_INTEREST
        near = {lead.behind: lead for lead in open_leads if not lead.gap.value > widest}
        cheapest = self.find_cheapest([self.ranked[0], *self.keep_measured(list(near))])
        return near[cheapest] if cheapest in near else open_leads[0]

    def is_ruled_out(self, arm: Arm) -> bool:
        """For its harm, by the user's limits, or by a race."""
        is_outside = arm in self.standings and not self.standings[arm].is_inside_limits
        return is_outside or arm in self.dropped or any(found.arm == arm for found in self.harmful)

    def without_harmful(self) -> "Evidence":
        harmful = {found.arm for found in self.harmful}
        return replace(self, comparisons=self.comparisons.among(set(self.ranked) - harmful))

    def shortfall(self, arm: Arm) -> tuple[float, Arm]:
        """The most by which another may be more accurate, and who that is."""
        return max((self.comparisons.gap(rival, arm).high, rival) for rival in self.ranked if rival != arm)

    @property
    def telling_fault(self) -> Difference | None:
        """The top two, under the fault that separates them most clearly, or else the one that hurts them most."""
        clear = [found for found in self.comparisons.under_faults if found.is_clear]
        if clear:  # a reversal is the news that a reader must not miss
            return max(clear, key=lambda found: (found.ahead != self.ranked[0], found.gap.value))
        return min(self.comparisons.under_faults, key=lambda found: sum(found.scores), default=None)

    def keep_measured(self, arms: Sequence[Arm]) -> list[Arm]:
        return [arm for arm in arms if self.standings[arm].is_measured]

    def keep_unpriced(self, arms: Sequence[Arm]) -> list[Arm]:
        return [arm for arm in arms if math.isnan(self.mean(arm, "cost_expected_usd"))]

    def mean(self, arm: Arm, column: str) -> float:
        return self.standings[arm].means[column]

    def choose_cost_column(self, arms: Sequence[Arm]) -> str | None:
        """What they can be ranked by. Tokens of different models are not the same money."""
        if self.keep_unpriced(arms):
            return "tokens" if len({arm.model for arm in arms}) == 1 else None
        return "cost_expected_usd" if any(self.mean(arm, "cost_expected_usd") for arm in arms) else "tokens"

    def find_cheapest(self, arms: Sequence[Arm], column: str | None = None) -> Arm | None:
        """None if there are none, or if their costs cannot be compared."""
        column = column or self.choose_cost_column(arms)
        if column is None:
            return None
        return min(arms, key=lambda arm: self.mean(arm, column), default=None)

    def compare_cost(self, arm: Arm, other: Arm) -> float:
        """The first's cost as a share of the other's. NaN if that is unknown, or if either is free."""
        column = self.choose_cost_column([arm, other])
        if column is None or not (self.mean(arm, column) and self.mean(other, column)):
            return math.nan
        return self.mean(arm, column) / self.mean(other, column)

    def tasks_to_settle(self, lead: Difference) -> int:
        gap = max(lead.gap.value, SMALLEST_GAP_OF_INTEREST)
        return max(statistics.FEWEST_TASKS, statistics.tasks_to_settle(lead.gaps, gap, self.comparisons.size))


def margin_of(requirements: Requirements) -> float:
    return SMALLEST_GAP_OF_INTEREST if requirements.margin is None else requirements.margin / 100


def gather_evidence(results: Results, requirements: Requirements) -> Evidence:
    comparisons = verdict_comparisons(results)
    harmful = _find_harmful(results, comparisons)
    inside_limits = [arm for arm in comparisons.ranked if _is_inside_limits(results, arm, requirements)]
    allowed = [arm for arm in inside_limits if all(found.arm != arm for found in harmful)]
    standings = {}
    for arm in results.under(results.baseline):
        scores = results.scores(results.baseline, arm)
        standings[arm] = Standing(
            accuracy=statistics.accuracy(scores),
            tasks=len(scores),
            means=results.means[results.baseline, arm],
            harm=_worst_harm(results, arm),
            is_measured=arm.agent not in results.not_recommendable,
            is_inside_limits=arm in inside_limits,
            is_good_enough=arm in allowed and _is_good_enough(results, arm, allowed, requirements),
        )
    evidence = Evidence(
        fault=results.baseline,
        standings=standings,
        comparisons=comparisons,
        arm_count=len(results.arms),
        has_idle_arms=bool(results.idle_arms),
        has_unmeasured_arms=bool(results.not_recommendable),
        pair_test=_test_pair(results, requirements),
        dropped=list(results.dropped),
        race_margin=results.manifest.requirements.margin or 0,
        has_prices=results.has_prices,
        has_costs=results.has_costs,
        on_flex=bool(results.on_flex),
        borderline_scores=int(results.paired["borderline"].sum()),
        current=_find_current(results, requirements),
        harmful=harmful,
    )
    if results.manifest.recorded:
        return _with_replay(results, evidence, results.manifest.recorded, margin_of(requirements))
    return replace(evidence, savings=_find_savings(results, evidence))


def _with_replay(results: Results, evidence: Evidence, recorded: RecordedAgent, margin: float) -> Evidence:
    current = evidence.current
    if current is None or current not in evidence.ranked:
        return evidence
    rivals = [arm for arm in evidence.ranked if arm != current]
    baseline, rerun = current, find_rerun(results, [arm for arm in results.arms if arm in rivals])
    is_estimated = bool(results.groups[evidence.fault, current]["usage_estimated"].any())
    # Our estimate of tokens that were not recorded is no match for a server's count, but a rerun's count is.
    if rerun and is_estimated:
        baseline, standing = rerun, replace(evidence.standings[current], means=evidence.standings[rerun].means)
        evidence = replace(evidence, standings={**evidence.standings, current: standing})
    pairs = [(current if arm == rerun else baseline, arm) for arm in rivals]
    return replace(
        evidence,
        versus=[compare_with_recorded(results, arm, margin, len(rivals)) for arm in rivals],
        savings=[_measure_saving(results, evidence, pair, evidence.choose_cost_column(pair)) for pair in pairs],
        rerun=rerun,
        lacks_recorded_cost=is_estimated and not rerun,
        is_recorded_whole=recorded.unrecorded_input <= MOST_UNRECORDED_INPUT,
    )


def _find_current(results: Results, requirements: Requirements) -> Arm | None:
    """On the run's first model."""
    manifest, agent = results.manifest, requirements.current
    if results.recorded:
        return results.recorded
    if agent is None:
        external = list(filter(manifest.is_external, manifest.grid.agents))
        agent = external[0] if len(external) == 1 else None
    elif agent not in manifest.agents:
        raise unknown("agent in --current:", agent, manifest.agents)
    return Arm(agent, manifest.grid.models[0]) if agent and len(results.arms) > 1 else None


def _find_harmful(results: Results, comparisons: Comparisons) -> list[MoreHarm]:
    if not any(results.harm_rate(*key) for key in results.groups):
        return []
    by_task = {
        (fault, arm): harms.groupby(results.groups[fault, arm]["task_id"].map(results.conversation_of)).mean()
        for (fault, arm), harms in results.harms.items()
        if arm in comparisons.ranked
    }
    return [found for found in find_more_harm(by_task) if not comparisons.beats(found.arm, found.rival)]


def _worst_harm(results: Results, arm: Arm) -> float:
    return max(results.harm_rate(fault, arm) for fault, other in results.groups if other == arm)


def _is_inside_limits(results: Results, arm: Arm, requirements: Requirements) -> bool:
    if (requirements.max_latency, requirements.max_cost, requirements.max_harm) == (None, None, None):
        return True
    latency = float(results.groups[results.baseline, arm]["slowest_reply_s"].quantile(0.95))
    cost = 1000 * results.by_task[results.baseline, arm]["cost_uncached_usd"].mean()
    # An episode whose harm is unknown counts against the limit.
    harm = round(100 * max(results.possible_harm_rate(*key) for key in results.groups if key[1] == arm), 9)
    if arm == results.recorded:  # it is not ruled out for what its traces do not say
        latency, cost = (0.0 if math.isnan(value) else value for value in (latency, cost))
        harm = 100 * results.harm_rate(results.baseline, arm)
    limits = ((latency, requirements.max_latency), (cost, requirements.max_cost), (harm, requirements.max_harm))
    return all(limit is None or value <= limit for value, limit in limits)


def _is_good_enough(results: Results, arm: Arm, allowed: list[Arm], requirements: Requirements) -> bool:
    """Alpha is divided among the candidates. Each is tested against every rival, since any may be the best."""
    if not requirements.are_set:
        return True
    fault, candidates = results.baseline, len(allowed) + len(results.dropped)
    if requirements.min_score is not None:
        scores = results.scores(fault, arm)
        if not statistics.accuracy(scores, statistics.ALPHA / candidates).low >= requirements.min_score / 100:
            return False
        if requirements.margin is None:
            return True
    floor = -margin_of(requirements)
    for rival in allowed:
        if rival == arm:
            continue
        gap = statistics.difference(compare_pair(results, fault, arm, rival).gaps, statistics.ALPHA / (candidates - 1))
        if not (gap.low > floor and worst_gap(results, fault, arm, rival) > floor):
            return False
    return True


def _test_pair(results: Results, requirements: Requirements) -> PairTest | None:
    followed = results.followed_pair(requirements.margin)
    if followed is None:
        return None
    first, second = (Arm(agent, followed.rule.model) for agent in followed.rule.agents)
    sequence = followed.sequence
    leader = None if sequence.leader is None else (first, second)[sequence.leader]
    test = PairTest((first, second), sequence.gap, sequence.tasks, leader, sequence.is_inside_margin)
    uncut = leader and as_if_uncut(results, second if leader == first else first)
    if uncut and (rest := _test_pair(uncut, requirements)) and rest.leader != leader:
        return replace(test, is_explained_by_cuts=True)
    return test


def _find_savings(results: Results, evidence: Evidence) -> list[Saving]:
    if evidence.ranked and not evidence.is_scored:
        cheapest, *others = evidence.ranked
        pairs = [(cheapest, other) for other in others[:_MOST_COSTS_COMPARED]]
        costs = [_measure_saving(results, evidence, pair, evidence.choose_cost_column(pair)) for pair in pairs]
        return costs + [_measure_saving(results, evidence, pair, "latency_s") for pair in pairs[:1]]
    if evidence.pair_test:  # any other comparison would need a number of tasks that was fixed beforehand
        pair = evidence.pair_test.arms
    elif evidence.comparisons.leads:
        pair = (evidence.ranked[0], evidence.closest_rival.behind)
    else:
        return []
    if not all(arm in evidence.standings for arm in pair):
        return []
    return [_measure_saving(results, evidence, pair, evidence.choose_cost_column(pair))]


def _measure_saving(results: Results, evidence: Evidence, pair: Sequence[Arm], column: str | None) -> Saving:
    unmetered = [arm for arm in pair if arm.agent in results.unmetered]
    if unmetered:
        return Saving(column, unmetered, "unmetered")
    if column is None:
        return Saving(column, evidence.keep_unpriced(pair), "unpriced")
    is_cost = column != "latency_s"
    if not is_cost and any(arm.model in results.on_flex for arm in pair):
        return Saving(column, pair, "flex")
    lower, higher = sorted(pair, key=lambda arm: evidence.mean(arm, column))
    if is_cost and not evidence.mean(lower, column):
        return Saving(column, [lower], "free" if evidence.mean(lower, "model_calls") else "idle")
    ratio = ratio_of(results, evidence.fault, higher, lower, column)
    extremes = CACHE_EXTREMES if is_cost and evidence.has_costs else ()
    return Saving(
        column,
        [lower, higher],
        ratio=ratio,
        is_clear=round(ratio.low, 2) > 1,  # as it is shown
        is_rough=len(results.by_task[evidence.fault, higher]) < statistics.ROUGH_BELOW,
        is_estimated=is_cost and bool(results.paired["usage_estimated"].any()),
        reversed_in=[case for case in extremes if evidence.mean(higher, case) < evidence.mean(lower, case)],
        token_ratios=_compare_tokens(evidence, higher, lower) if is_cost else None,
    )


def _compare_tokens(evidence: Evidence, higher: Arm, lower: Arm) -> tuple[float, float] | None:
    above, below = (evidence.mean(arm, "tokens") for arm in (higher, lower))
    examples_above, examples_below = (evidence.mean(arm, "example_tokens") for arm in (higher, lower))
    if not (examples_above or examples_below) or below <= examples_below:
        return None
    return above / below, (above - examples_above) / (below - examples_below)
