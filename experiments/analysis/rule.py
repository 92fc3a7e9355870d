"""The decision rule, as docs/choosing.md states it. It sees only the evidence and the user's requirements."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from planfirst.experiments.analysis.evidence import CACHE_EXTREMES, SMALLEST_GAP_OF_INTEREST, Evidence, PairTest
from planfirst.experiments.analysis.harm import MoreHarm
from planfirst.experiments.analysis.statistics import FEWEST_TASKS, tasks_to_show_within
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import read_fault

Action = Literal[
    "ship", "keep", "switch", "resume", "mark", "run_more_tasks", "change_setup", "change_requirements", "read_traces"
]

SMALLEST_SAVING_OF_INTEREST = 0.2  # a smaller one is not worth more tasks, or a switch
WIDEST_CLOSE_GAP = 0.1  # nor is a cheaper agent that scored further behind


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str  # a code, which report/decision.py words
    favourite: Arm | None = None  # the choice, or the one in front
    merit: str | None = None  # a code, for why it is the favourite
    data: Mapping[str, Any] = field(default_factory=dict)
    passed_over: MoreHarm | None = None  # why an agent that was in the running is not

    @property
    def choice(self) -> Arm | None:
        return self.favourite if self.action in ("ship", "keep", "switch") else None


def decide(evidence: Evidence, requirements: Requirements) -> Decision:
    if not evidence.standings:
        return Decision("resume", "nothing_finished")
    if not evidence.ranked:
        return Decision("change_setup", "only_oracles")
    if not evidence.is_scored:
        return Decision("change_setup", "unscored")
    if not evidence.standings[evidence.ranked[0]].accuracy.value:
        return Decision("read_traces", "none_right")
    decision = _choose_without_harm(evidence, requirements)
    choice = decision.choice
    if choice and not evidence.standings[choice].accuracy.value:
        return Decision("change_requirements", "choice_never_right", data={"arm": choice})
    if choice and not read_fault(evidence.fault).is_baseline:
        return Decision("change_setup", "only_faults", choice, data={"fault": evidence.fault})
    return _keep_or_switch(evidence, decision, evidence.current) if evidence.current else decision


def _choose_without_harm(evidence: Evidence, requirements: Requirements) -> Decision:
    """An agent is out if it is shown to do more harm than a rival that may be as accurate."""
    decision, leader, safe = _choose(evidence, requirements), evidence.ranked[0], evidence.without_harmful()
    if not evidence.harmful or (decision.choice in safe.ranked and evidence.comparisons.clear_leader):
        return decision
    if evidence.pair_test and set(evidence.pair_test.arms) <= set(safe.ranked):
        return decision
    in_the_running = [evidence.current, decision.favourite, *evidence.ranked]
    passed_over = next(found for arm in in_the_running for found in evidence.harmful if found.arm == arm)
    if all(arm != leader and evidence.comparisons.beats(leader, arm) for arm in safe.ranked):
        return Decision("read_traces", "all_harmful", passed_over=passed_over)
    if evidence.pair_test and evidence.arm_count > 2:
        decision = Decision("change_setup", "others_untested", safe.ranked[0], "least_harm")
    elif len(safe.ranked) > 1 or requirements.has_limits:
        decision = _choose(safe, requirements)
    elif evidence.standings[safe.ranked[0]].tasks < FEWEST_TASKS:
        decision = _ask_for_tasks(evidence, "too_few_tasks", safe.ranked[0], evidence.harmful[0].arm)
    else:
        decision = _ship(safe, safe.ranked[0], "least_harm")
    return replace(decision, passed_over=passed_over)


def _keep_or_switch(evidence: Evidence, decision: Decision, current: Arm) -> Decision:
    """A switch needs a gain. Where no other agent shows one, more tasks are not worth running."""
    choice = decision.choice
    if choice and current in evidence.dropped:
        return replace(decision, action="switch", reason="switch_after_race")
    if current not in evidence.ranked:
        return decision
    if choice == current or (decision.favourite == current and decision.merit == "most_accurate"):
        return replace(decision, action="keep", reason="keep")
    standing, is_ruled_out = evidence.standings[current], evidence.is_ruled_out(current)
    if choice:
        if is_ruled_out or decision.reason == "meets_requirements" or evidence.comparisons.beats(choice, current):
            return replace(decision, action="switch", reason="switch")
        if not standing.is_measured:
            return replace(decision, action="change_setup", reason="current_not_measured")
        if is_much_cheaper(evidence, choice, current):
            return replace(decision, action="switch", reason="switch")
        if evidence.shortfall(current)[0] < SMALLEST_GAP_OF_INTEREST:
            return replace(decision, action="keep", reason="keep", favourite=current, merit="nothing_to_gain")
        return _ask_for_tasks(evidence, "may_be_better", choice, current)
    if decision.reason == "in_front" and not is_ruled_out and standing.is_measured:
        is_level = standing.accuracy.value >= evidence.standings[evidence.ranked[0]].accuracy.value
        if is_level and not _find_bargains(evidence, current):
            return replace(decision, action="keep", reason="keep", favourite=current, merit="none_ahead")
    return decision


def _choose(evidence: Evidence, requirements: Requirements) -> Decision:
    has_limits = requirements.has_limits
    if evidence.pair_test and has_limits:
        return Decision("change_setup", "limits_untested")
    if evidence.pair_test:
        return _choose_of_pair(evidence, evidence.pair_test)
    has_rivals = len(evidence.ranked) > 1
    if has_limits or (requirements.are_set and (has_rivals or evidence.dropped)):
        return recommend(evidence, requirements)
    if has_rivals:
        return _choose_among_rivals(evidence)
    if evidence.dropped:
        return _ship(evidence, evidence.ranked[0], "last_in_race")
    return Decision("change_setup", "alone", data={"arm": evidence.ranked[0]})


def _ship(evidence: Evidence, arm: Arm, merit: str, **data: Any) -> Decision:
    if not evidence.standings[arm].is_measured:
        return Decision("change_setup", "not_fully_measured", arm, merit, data)
    return Decision("ship", "best", arm, merit, data)


def _choose_of_pair(evidence: Evidence, test: PairTest) -> Decision:
    favourite, merit = test.leader, "better_of_pair"
    if favourite is None and test.is_inside_margin:
        favourite, merit = evidence.find_cheapest(test.arms), "cheaper_of_pair"
    if favourite is None:
        first, second = test.arms
        return Decision("run_more_tasks", "pair_undecided", data={"first": first.agent, "second": second.agent})
    if evidence.arm_count > 2:
        return Decision("change_setup", "others_untested", favourite, merit)
    return _ship(evidence, favourite, merit)


def _choose_among_rivals(evidence: Evidence) -> Decision:
    """With no margin from the user, a gap of under SMALLEST_GAP_OF_INTEREST is not worth paying for."""
    leader = evidence.ranked[0]
    if evidence.comparisons.clear_leader:
        return _ship(evidence, leader, "most_accurate")
    lead = next(lead for lead in evidence.comparisons.leads if not lead.is_clear)
    if lead.is_explained_by_cuts:
        return Decision("change_setup", "results_cut", data={"arm": lead.behind})
    if not evidence.standings[leader].is_measured:
        return _ship(evidence, leader, "top_score")
    contenders = [leader, *(each.behind for each in evidence.comparisons.leads if not each.is_clear)]
    measured = evidence.keep_measured(contenders)
    if evidence.choose_cost_column(measured) is None:
        return Decision("change_setup", "contenders_unpriced", data={"unpriced": evidence.keep_unpriced(measured)})
    if len(lead.gaps) < FEWEST_TASKS:
        return _ask_for_tasks(evidence, "too_few_tasks", leader, lead.behind)
    # Only an agent that is shown to be near the best may be chosen, whoever the best is.
    near_the_best = [arm for arm in measured if evidence.shortfall(arm)[0] < SMALLEST_GAP_OF_INTEREST]
    bargains = _find_bargains(evidence, leader)
    if proven := [arm for arm in bargains if arm in near_the_best]:
        choice = evidence.find_cheapest(proven) or proven[0]
        return _ship(evidence, choice, "close_and_cheaper", rival=leader, gap=SMALLEST_GAP_OF_INTEREST)
    if bargains:
        return _ask_for_tasks(evidence, "cheaper_may_be_worse", leader, bargains[0])
    if leader in near_the_best:
        return _ship(evidence, leader, "top_score_and_cheap", gap=SMALLEST_GAP_OF_INTEREST)
    return _ask_for_tasks(evidence, "in_front", leader, evidence.shortfall(leader)[1])


def _find_bargains(evidence: Evidence, arm: Arm) -> list[Arm]:
    """The rivals that cost much less, and might be as accurate. The most accurate come first."""
    return [
        rival
        for rival in evidence.keep_measured(evidence.ranked)
        if rival != arm
        and is_much_cheaper(evidence, rival, arm)
        and not evidence.comparisons.beats(arm, rival)
        and evidence.comparisons.gap(arm, rival).value <= WIDEST_CLOSE_GAP
    ]


def is_much_cheaper(evidence: Evidence, arm: Arm, other: Arm) -> bool:
    column = evidence.choose_cost_column([arm, other])
    if column is None:
        return False
    return evidence.mean(arm, column) < (1 - SMALLEST_SAVING_OF_INTEREST) * evidence.mean(other, column)


def _ask_for_tasks(evidence: Evidence, reason: str, favourite: Arm, rival: Arm) -> Decision:
    gap = evidence.comparisons.gap(favourite, rival)
    lead = evidence.comparisons.between(favourite, rival)
    tasks = evidence.tasks_to_settle(lead)
    if reason == "in_front":  # it need only be shown to be near the best
        tasks = tasks_to_show_within(lead.gaps, SMALLEST_GAP_OF_INTEREST)
    data = {"rival": rival, "most_ahead": gap.high, "most_behind": -gap.low, "needed": tasks}
    data["tasks"] = evidence.standings[favourite].tasks
    return Decision("run_more_tasks", reason, favourite, data=data)


def recommend(evidence: Evidence, requirements: Requirements) -> Decision:
    """Choose the cheapest arm that is shown to meet the requirements."""
    if requirements.max_latency is not None and evidence.on_flex:
        return Decision("change_setup", "latency_on_flex")
    if requirements.max_cost is not None and not evidence.has_prices:
        return Decision("change_setup", "cost_limit_unpriced")
    is_wider = (requirements.margin or 0) > evidence.race_margin
    if evidence.dropped and (is_wider or requirements.has_limits):
        return Decision("resume", "dropped_may_qualify")
    allowed, good_enough = evidence.inside_limits, evidence.good_enough
    if not allowed and any(evidence.standings[found.arm].is_inside_limits for found in evidence.harmful):
        return Decision("change_requirements", "only_harmful_inside_limits")
    if not allowed:
        return Decision("change_requirements", "none_inside_limits")
    if not evidence.keep_measured(allowed):
        return Decision("change_setup", "none_measured")
    if len(allowed) == 1 and requirements.min_score is None:
        merit = "least_harm_inside_limits" if evidence.harmful else "only_one_inside_limits"
        return Decision("ship", "meets_requirements", allowed[0], merit)
    if not good_enough:
        return Decision("run_more_tasks", "none_shown_good_enough")
    choice = evidence.find_cheapest(good_enough)
    if choice is None:
        return Decision("change_setup", "good_enough_unpriced", data={"unpriced": evidence.keep_unpriced(good_enough)})
    by_cache = {}
    if evidence.has_costs:
        by_cache = {case: evidence.find_cheapest([choice, *good_enough], case) for case in CACHE_EXTREMES}
    return Decision("ship", "meets_requirements", choice, "cheapest_good_enough", {"by_cache": by_cache})
