"""The decision rule, from a table of evidence. Nothing is run."""

import math
from dataclasses import fields, replace
from itertools import combinations
from typing import get_args

import numpy as np
import pytest

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.borderline import BORDERLINE_REASONS
from planfirst.experiments.analysis.differences import Comparisons, Difference
from planfirst.experiments.analysis.evidence import Evidence, PairTest, Standing
from planfirst.experiments.analysis.harm import MoreHarm
from planfirst.experiments.analysis.replay import Versus
from planfirst.experiments.analysis.replay_rule import decide_on_replay
from planfirst.experiments.analysis.rule import decide
from planfirst.experiments.analysis.unsettled import Why
from planfirst.experiments.report.decision import MERITS, REASONS
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm

A, B, C = (Arm(name, "m") for name in "abc")
UNMEASURED, OUTSIDE, UNPROVEN = {"is_measured": False}, {"is_inside_limits": False}, {"is_good_enough": False}
UNPRICED = {"model": "other", "cost": math.nan}


def arm(right, cost=1.0, model="m", uncached=None, **flags):
    means = {"tokens": 100, "cost_expected_usd": cost, "cost_warm_usd": cost, "cost_uncached_usd": uncached or cost}
    return right, model, means, flags


def evidence(tasks, *rows, cut=False, **given):
    """Of agents a, b and so on, the most accurate first. Each is right on the first tasks."""
    standings, scores = {}, {}
    for name, (right, model, means, flags) in zip("abc", rows, strict=False):
        each = scores[Arm(name, model)] = (np.arange(tasks) < right).astype(float)
        standings[Arm(name, model)] = Standing(accuracy=statistics.accuracy(each), tasks=tasks, means=means, **flags)
    ranked, leads = list(standings), []
    for ahead, behind in combinations(ranked, 2):
        p = statistics.p_value(gaps := scores[ahead] - scores[behind])
        leads.append(Difference("none", ahead, behind, gaps, p, False, p, is_explained_by_cuts=cut))
    usual = {"fault": "none", "comparisons": Comparisons(ranked, leads, []), "arm_count": len(rows)}
    return Evidence(standings=standings, **usual | given)


def pair(leader=None, inside_margin=False):
    return PairTest((A, B), statistics.UNKNOWN, 40, leader, inside_margin)


def harmful(*arms):
    return [MoreHarm(each, B if each == A else A, "false claims", "error", (0.3, 0)) for each in arms]


def replay(low, high, rival=None, recorded=None, given=None, **found):
    """By default b costs half as much, and has nothing left to mark."""
    figures = {field.name: 0 for field in fields(Versus)} | {"conversations": 100, "turns": 100} | found
    known = evidence(0, recorded or arm(0), rival or arm(0, 0.5), current=A, **given or {})
    versus = Versus(**figures | {"arm": known.ranked[1], "gap": statistics.Interval((low + high) / 2, low, high)})
    return replace(known, versus=[versus])


def decided(found, required):
    return (decide_on_replay if found.versus else decide)(found, Requirements(**required))


CLEAR, CLOSE = (arm(36, 3), arm(20)), (arm(30, 3), arm(28))
MARGIN, COST = {"margin": 10}, {"max_cost": 2}

# The evidence, the requirements, and what follows: the action, the reason, the favourite and its merit.
TABLE = [
    (evidence(0), {}, "resume nothing_finished"),
    (evidence(40, arm(36), comparisons=Comparisons([], [], [])), {}, "change_setup only_oracles"),
    (evidence(0, arm(0), arm(0)), {}, "change_setup unscored"),
    (evidence(12, arm(0), arm(0)), {}, "read_traces none_right"),
    (evidence(12, arm(9)), {}, "change_setup alone"),
    (evidence(12, arm(9)), MARGIN, "change_setup alone"),
    (evidence(12, arm(9), dropped=[B]), {}, "ship best a last_in_race"),
    # Rivals, and no requirements
    (evidence(40, *CLEAR), {}, "ship best a most_accurate"),
    (evidence(40, *CLEAR, fault="empty"), {}, "change_setup only_faults a"),
    (evidence(40, *CLEAR, cut=True), {}, "change_setup results_cut"),
    (evidence(9, arm(9), arm(0, 3)), {}, "run_more_tasks too_few_tasks a"),
    (evidence(10, arm(10), arm(0, 3)), {}, "ship best a most_accurate"),
    (evidence(40, arm(30), arm(30, 3)), {}, "run_more_tasks in_front a"),
    (evidence(100, arm(80), arm(80, 3)), {}, "ship best a top_score_and_cheap"),
    (evidence(100, arm(80), arm(79, 0.81)), {}, "ship best a top_score_and_cheap"),
    (evidence(40, arm(30), arm(28, 0.79)), {}, "run_more_tasks cheaper_may_be_worse a"),
    (evidence(40, arm(30), arm(28, 0)), {}, "run_more_tasks cheaper_may_be_worse a"),
    (evidence(200, arm(150, 3), arm(149)), {}, "ship best b close_and_cheaper"),
    (evidence(200, arm(150, 3), arm(149, 2), arm(148)), {}, "ship best c close_and_cheaper"),
    (evidence(200, arm(150, 3), arm(149, 2), arm(90)), {}, "ship best b close_and_cheaper"),
    (evidence(200, arm(150, 3), arm(149, **UNMEASURED)), {}, "ship best a top_score_and_cheap"),
    (evidence(40, arm(36, **UNMEASURED), arm(20)), {}, "change_setup not_fully_measured a most_accurate"),
    (evidence(40, arm(30, **UNMEASURED), arm(28)), {}, "change_setup not_fully_measured a top_score"),
    (evidence(40, arm(30), arm(28, **UNPRICED)), {}, "change_setup contenders_unpriced"),
    # Harm
    (evidence(40, *CLOSE, harmful=harmful(A)), {}, "ship best b least_harm"),
    (evidence(40, *CLEAR, harmful=harmful(B)), {}, "ship best a most_accurate"),
    (evidence(8, arm(8), arm(7), harmful=harmful(A)), {}, "run_more_tasks too_few_tasks b"),
    (evidence(40, *CLOSE, harmful=harmful(A, B)), {}, "read_traces all_harmful"),
    (evidence(40, *CLOSE, arm(9), harmful=harmful(A, B)), {}, "read_traces all_harmful"),
    (evidence(40, *CLOSE, harmful=harmful(B)), COST, "ship meets_requirements a least_harm_inside_limits"),
    (evidence(40, *CLOSE, arm(9), harmful=harmful(C), pair_test=pair()), {}, "run_more_tasks pair_undecided"),
    # An agent in use
    (evidence(40, *CLEAR, current=A), {}, "keep keep a most_accurate"),
    (evidence(40, *CLEAR, current=B), {}, "switch switch a most_accurate"),
    (evidence(40, *CLOSE, current=A, harmful=harmful(A)), {}, "switch switch b least_harm"),
    (evidence(40, *CLEAR, current=C, dropped=[C]), {}, "switch switch_after_race a most_accurate"),
    (evidence(200, arm(150), arm(149, 2), current=B), {}, "switch switch a top_score_and_cheap"),
    (evidence(200, arm(150), arm(149, 1.1), current=B), {}, "keep keep b nothing_to_gain"),
    (evidence(40, arm(30), arm(27, 1.1), current=B), {}, "run_more_tasks may_be_better a"),
    (evidence(40, arm(30), arm(30, 3), current=A), {}, "keep keep a none_ahead"),
    (
        evidence(200, arm(150), arm(149, **UNMEASURED), current=B),
        {},
        "change_setup current_not_measured a top_score_and_cheap",
    ),
    # --until-decided
    (evidence(40, *CLEAR, pair_test=pair()), {}, "run_more_tasks pair_undecided"),
    (evidence(40, *CLOSE, pair_test=pair(B)), {}, "ship best b better_of_pair"),
    (evidence(40, *CLOSE, pair_test=pair(A, inside_margin=True)), MARGIN, "ship best a better_of_pair"),
    (evidence(40, *CLOSE, pair_test=pair(inside_margin=True)), MARGIN, "ship best b cheaper_of_pair"),
    (evidence(40, *CLEAR, pair_test=pair(A)), COST, "change_setup limits_untested"),
    (evidence(40, *CLEAR, arm(9), pair_test=pair(A)), {}, "change_setup others_untested a better_of_pair"),
    # Requirements
    (evidence(40, *CLOSE), MARGIN, "ship meets_requirements b cheapest_good_enough"),
    (evidence(40, arm(30, 3), arm(28, **UNPROVEN)), MARGIN, "ship meets_requirements a cheapest_good_enough"),
    (evidence(40, arm(30, 3), arm(28, **UNMEASURED)), MARGIN, "ship meets_requirements a cheapest_good_enough"),
    (evidence(40, arm(30, **UNPROVEN), arm(28, **UNPROVEN)), MARGIN, "run_more_tasks none_shown_good_enough"),
    (evidence(40, arm(30, **UNPROVEN)), {"min_score": 70}, "run_more_tasks none_shown_good_enough"),
    (evidence(40, arm(30), arm(28, **UNPRICED)), MARGIN, "change_setup good_enough_unpriced"),
    (evidence(40, arm(36, **OUTSIDE), arm(20)), COST, "ship meets_requirements b only_one_inside_limits"),
    (evidence(40, arm(36, **OUTSIDE), arm(0)), COST, "change_requirements choice_never_right"),
    (evidence(40, arm(36, **OUTSIDE), arm(20, **OUTSIDE)), COST, "change_requirements none_inside_limits"),
    (
        evidence(40, arm(36, **OUTSIDE), arm(20), harmful=harmful(B)),
        COST,
        "change_requirements only_harmful_inside_limits",
    ),
    (evidence(40, arm(36, **OUTSIDE), arm(20, **UNMEASURED)), COST, "change_setup none_measured"),
    (evidence(40, *CLEAR, has_prices=False), COST, "change_setup cost_limit_unpriced"),
    (evidence(40, *CLEAR, on_flex=True), {"max_latency": 5}, "change_setup latency_on_flex"),
    (evidence(40, *CLOSE, dropped=[C], race_margin=5), MARGIN, "resume dropped_may_qualify"),
    (evidence(40, *CLOSE, dropped=[C], race_margin=10), COST, "resume dropped_may_qualify"),
    (evidence(40, *CLOSE, dropped=[C], race_margin=10), MARGIN, "ship meets_requirements b cheapest_good_enough"),
    # A replay, in which a is the recorded agent
    (replay(-0.04, 0.04), {}, "switch switch_after_replay b"),
    (replay(-0.04, 0.04, rival=arm(0, 0.9)), {}, "keep keep a nothing_to_gain"),
    (replay(-0.04, 0.04, rival=arm(0, 0.9), recorded=arm(0, **OUTSIDE)), COST, "switch switch_after_replay b"),
    (replay(-0.04, 0.04, given={"harmful": harmful(B)}), {}, "keep keep a nothing_to_gain"),
    (replay(-0.04, 0.04, given={"is_recorded_whole": False}), {}, "change_setup prompt_not_recorded"),
    (replay(-0.04, 0.04, given={"lacks_recorded_cost": True}), {}, "change_setup recorded_cost_unknown b"),
    (replay(-0.04, 0.04, rival=arm(0, **UNPRICED)), {}, "change_setup replay_unpriced"),
    (replay(0.01, 0.3, rival=arm(0, 3), better=9, worse=1), {}, "switch switch_after_replay b"),
    (replay(0.01, 0.3, rival=arm(0, 3), better=9, worse=18), {}, "keep keep a nothing_to_gain"),
    (replay(-0.3, -0.06), {}, "keep keep a nothing_to_gain"),
    (replay(-0.3, -0.06, recorded=arm(0, **OUTSIDE)), COST, "change_requirements none_left_in_replay"),
    (replay(-0.08, 0.08), MARGIN, "switch switch_after_replay b"),
    (replay(-0.08, 0.08), {}, "run_more_tasks too_few_conversations b"),
    (replay(-0.3, 0.3, marks_needed=20), {}, "mark unmarked b"),
    (replay(-0.3, 0.3, marks_for_estimate=20), {}, "mark unmarked b"),
    (replay(-0.3, 0.3, rival=arm(0), marks_for_estimate=20), {}, "mark unmarked_may_be_better b"),
    (replay(-0.3, 0.3, missed=0.3), {}, "change_setup too_many_misses b"),
]


@pytest.mark.parametrize(("found", "required", "expected"), TABLE, ids=[row[-1] for row in TABLE])
def test_the_rule(found, required, expected):
    decision = decided(found, required)
    favourite = decision.favourite and decision.favourite.agent
    assert " ".join(filter(None, [decision.action, decision.reason, favourite, decision.merit])) == expected
    assert (decision.choice is not None) == expected.startswith(("ship", "keep", "switch"))


def test_the_table_reaches_every_reason_and_merit_that_has_words():
    decisions = [decided(found, required) for found, required, _ in TABLE]
    # In test_earned.py, test_harm.py, test_cuts.py and test_doubt.py.
    tested_elsewhere = {*get_args(Why), "unclear_claims", "prompts_cut", *BORDERLINE_REASONS}
    assert {decision.reason for decision in decisions} == set(REASONS) - tested_elsewhere
    assert {decision.merit for decision in decisions} == {None, *MERITS}


def test_a_recommendation_says_who_would_be_cheapest_with_another_cache():
    decision = decide(evidence(40, arm(30, 3), arm(28, 1, uncached=4)), Requirements(margin=10))
    assert decision.data["by_cache"] == {"cost_uncached_usd": A, "cost_warm_usd": B}
