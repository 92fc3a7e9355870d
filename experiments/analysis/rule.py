"""The decision rule, as docs/report.md states it. It sees only the evidence and the user's requirements."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from planfirst.experiments.analysis.evidence import CACHE_EXTREMES, SMALLEST_GAP_OF_INTEREST, Evidence, PairTest
from planfirst.experiments.analysis.statistics import FEWEST_TASKS
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import read_fault

Action = Literal["ship", "resume", "run_more_tasks", "change_setup", "change_requirements", "read_traces"]

SMALLEST_SAVING_OF_INTEREST = 0.2  # a smaller one is not worth more tasks


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str  # a code, which report/decision.py words
    favourite: Arm | None = None  # the choice, or the one in front
    merit: str | None = None  # a code, for why it is the favourite
    data: Mapping[str, Any] = field(default_factory=dict)

    @property
    def choice(self) -> Arm | None:
        return self.favourite if self.action == "ship" else None


def decide(evidence: Evidence, requirements: Requirements) -> Decision:
    if not evidence.standings:
        return Decision("resume", "nothing_finished")
    if not evidence.ranked:
        return Decision("change_setup", "only_oracles")
    if not evidence.is_scored:
        return Decision("change_setup", "unscored")
    if not evidence.standings[evidence.ranked[0]].accuracy.value:
        return Decision("read_traces", "none_right")
    decision = _choose(evidence, requirements)
    choice = decision.choice
    if choice and not evidence.standings[choice].accuracy.value:
        return Decision("change_requirements", "choice_never_right", data={"arm": choice})
    if choice and not read_fault(evidence.fault).is_baseline:
        return Decision("change_setup", "only_faults", choice, data={"fault": evidence.fault})
    return decision


def _choose(evidence: Evidence, requirements: Requirements) -> Decision:
    has_limits = replace(requirements, margin=None).are_set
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
    leader, lead = evidence.ranked[0], evidence.closest_rival
    if lead.is_clear:
        return _ship(evidence, leader, "most_accurate")
    if lead.is_explained_by_cuts:
        return Decision("change_setup", "results_cut", data={"arm": lead.behind})
    if not evidence.standings[leader].is_measured:
        return _ship(evidence, leader, "top_score")
    contenders = [leader, *(each.behind for each in evidence.comparisons.leads if not each.is_clear)]
    measured = evidence.keep_measured(contenders)
    cheapest = evidence.find_cheapest(measured)
    if cheapest is None:
        return Decision("change_setup", "contenders_unpriced", data={"unpriced": evidence.keep_unpriced(measured)})
    if len(lead.gaps) < FEWEST_TASKS:
        return Decision("run_more_tasks", "too_few_tasks", leader, data={"tasks": len(lead.gaps)})
    if lead.reversible and lead.is_significant:
        return Decision("resume", "episodes_lost", leader)
    if cheapest == leader:
        return _ship(evidence, leader, "top_score_and_cheapest", all_measured=measured == contenders)
    if evidence.compare_cost(cheapest, leader) > 1 - SMALLEST_SAVING_OF_INTEREST:
        return _ship(evidence, leader, "top_score_and_little_dearer", all_measured=measured == contenders)
    # The closest rival is the cheapest contender, so `lead` is the lead over it.
    if lead.gap.high < SMALLEST_GAP_OF_INTEREST:
        return _ship(evidence, cheapest, "close_and_cheaper", rival=leader, gap=SMALLEST_GAP_OF_INTEREST)
    data = {"rival": cheapest, "gap": lead.gap.high, "tasks": evidence.tasks_to_settle(lead)}
    return Decision("run_more_tasks", "cheaper_may_be_worse", leader, data=data)


def recommend(evidence: Evidence, requirements: Requirements) -> Decision:
    """Choose the cheapest arm that is shown to meet the requirements."""
    if requirements.max_latency is not None and evidence.on_flex:
        return Decision("change_setup", "latency_on_flex")
    if requirements.max_cost is not None and not evidence.has_prices:
        return Decision("change_setup", "cost_limit_unpriced")
    is_wider = (requirements.margin or 0) > evidence.race_margin
    if evidence.dropped and (is_wider or replace(requirements, margin=None).are_set):
        return Decision("resume", "dropped_may_qualify")
    allowed, good_enough = evidence.inside_limits, evidence.good_enough
    if not allowed:
        return Decision("change_requirements", "none_inside_limits")
    if not evidence.keep_measured(allowed):
        return Decision("change_setup", "none_measured")
    if len(allowed) == 1 and requirements.min_score is None:
        return Decision("ship", "meets_requirements", allowed[0], "only_one_inside_limits")
    if not good_enough:
        return Decision("run_more_tasks", "none_shown_good_enough")
    choice = evidence.find_cheapest(good_enough)
    if choice is None:
        return Decision("change_setup", "good_enough_unpriced", data={"unpriced": evidence.keep_unpriced(good_enough)})
    by_cache = {}
    if evidence.has_costs:
        by_cache = {case: evidence.find_cheapest([choice, *good_enough], case) for case in CACHE_EXTREMES}
    return Decision("ship", "meets_requirements", choice, "cheapest_good_enough", {"by_cache": by_cache})
