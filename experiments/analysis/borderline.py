"""What the scores of which the rules are unsure could do to a conclusion."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.conclusion import Conclusion, weigh, withhold
from planfirst.experiments.analysis.evidence import margin_of
from planfirst.experiments.analysis.notices import Notice, notice
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision, is_much_cheaper
from planfirst.experiments.analysis.what_if import as_if_uncut, could_race_on, count_borderline_as, favour
from planfirst.experiments.storage.records import Arm

BORDERLINE_REASONS = ("borderline", "borderline_at_min_score", "borderline_in_the_way")

_DEAD_ENDS = ("none_right", "none_inside_limits", "none_shown_good_enough")


def allow_for_borderline_scores(results: Results, conclusion: Conclusion) -> tuple[Conclusion, list[Notice]]:
    """Give the conclusion that is left, and the risk that they make."""
    favoured = _weigh_in_each_favour(results, conclusion)
    doubt, risks = _note_borderline_scores(results, conclusion, favoured)
    if instead := _ask_to_settle(results, conclusion, favoured):
        conclusion = withhold(conclusion, instead)
    return replace(conclusion, doubt=doubt), risks


def is_mostly_borderline(lead: float, lead_at_worst: float) -> bool:
    """A lead that they could only make less sure stands. One that they could halve does not."""
    return lead_at_worst <= lead / 2


def _weigh_in_each_favour(results: Results, conclusion: Conclusion) -> dict[Arm, Conclusion]:
    """The conclusion with the borderline scores counted in each arm's favour in turn."""
    evidence = conclusion.evidence
    if not evidence.borderline_scores or len(evidence.standings) < 2:
        return {}
    contenders = [arm for arm in evidence.standings if arm.agent not in results.oracles]
    return {arm: weigh(_favour(results, arm), conclusion.requirements) for arm in contenders}


def _favour(results: Results, arm: Arm) -> Results:
    """Its cuts are mended too, since the two may explain together what neither does alone."""
    uncut = as_if_uncut(results, arm) or results
    return replace(results, episodes=favour(uncut.episodes, arm))


def _ask_to_settle(results: Results, conclusion: Conclusion, favoured: Mapping[Arm, Conclusion]) -> Decision | None:
    decision, choice = conclusion.decision, conclusion.decision.choice
    if decision.reason in _DEAD_ENDS and any(after.decision.reason != decision.reason for after in favoured.values()):
        return Decision("change_setup", "borderline_in_the_way")
    if choice is None or not results.episodes["borderline"].any():
        return None
    if _may_miss_min_score(results, conclusion, choice):
        return Decision("change_setup", "borderline_at_min_score", choice)
    rivals = [arm for arm, after in favoured.items() if _is_reversed(choice, arm, conclusion, after)]
    rivals += [arm for arm in results.dropped if _is_dropped_by_borderline_scores(results, arm)]
    if not rivals:
        return None
    passed_over = decision.passed_over
    if passed_over and passed_over.arm in rivals:  # its inventions may be right answers
        passed_over = None
    return Decision("change_setup", "borderline", choice, data={"rival": rivals[0]}, passed_over=passed_over)


def _may_miss_min_score(results: Results, conclusion: Conclusion, choice: Arm) -> bool:
    if conclusion.requirements.min_score is None:
        return False
    least, own = conclusion.requirements.min_score / 100, results.groups[results.baseline, choice]
    scores = count_borderline_as(own, 0).groupby("task_id")["score"].mean()
    at_worst = statistics.accuracy(scores.dropna().to_numpy())
    lead = conclusion.evidence.standings[choice].accuracy.value - least
    return at_worst.low < least and is_mostly_borderline(lead, at_worst.value - least)


def _is_dropped_by_borderline_scores(results: Results, arm: Arm) -> bool:
    favoured = _favour(results, arm)
    return not favoured.episodes["score"].equals(results.episodes["score"]) and could_race_on(favoured, arm)


def _is_reversed(choice: Arm, rival: Arm, before: Conclusion, after: Conclusion) -> bool:
    evidence, margin = after.evidence, margin_of(after.requirements)
    if choice in (rival, after.decision.choice) or evidence.is_ruled_out(rival):
        return False
    gap = evidence.comparisons.gap(choice, rival).value
    if is_much_cheaper(evidence, rival, choice):
        return gap < margin or after.decision.choice == rival
    if before.evidence.comparisons.beats(choice, rival):
        lead = before.evidence.comparisons.gap(choice, rival).value
        return not evidence.comparisons.beats(choice, rival) and is_mostly_borderline(lead, gap)
    return gap <= -margin


def _note_borderline_scores(
    results: Results, conclusion: Conclusion, favoured: Mapping[Arm, Conclusion]
) -> tuple[Notice | None, list[Notice]]:
    """Give the doubt of the verdict, and the one risk that they make."""
    evidence, choice = conclusion.evidence, conclusion.decision.choice
    count = evidence.borderline_scores
    if not count:
        return None, []
    if len(evidence.standings) == 1:
        (arm,) = evidence.standings
        episodes = results.groups[evidence.fault, arm]
        low, high = (float(count_borderline_as(episodes, score)["score"].mean()) for score in (0, 1))
        digits = 1 if low > 0.995 or high < 0.005 else 0  # as percentages are shown
        if round(100 * low, digits) != round(100 * high, digits):
            doubt = notice("doubtful_score", arm, low=low, high=high)
            return doubt, [doubt]
    before = _list_claims(conclusion)
    changed = {arm: _list_claims(after) for arm, after in favoured.items() if _list_claims(after) != before}
    if changed:
        arm = max(changed, key=lambda arm: _rate_change(before, changed[arm]))
        doubt = _note_change(before, changed[arm], arm, count)
        return doubt, [doubt]
    # An agent may be shipped with no clear lead, so the choice can change where the verdict does not.
    for arm, after in favoured.items():
        if choice and after.decision.choice != choice:
            return None, [notice("doubtful_choice", arm, count=count, choice=after.decision.choice)]
    return None, []


class _Claims(NamedTuple):
    """What a verdict asserts."""

    leader: Arm | None  # only if it is clearly ahead of all the others
    is_inside_margin: bool = False
    ahead_under_faults: frozenset[tuple[str, Arm]] = frozenset()
    recommended: Arm | None = None


def _list_claims(conclusion: Conclusion) -> _Claims:
    evidence, test = conclusion.evidence, conclusion.evidence.pair_test
    if test:
        return _Claims(test.leader, is_inside_margin=test.leader is None and test.is_inside_margin)
    ahead = frozenset((found.fault, found.ahead) for found in evidence.comparisons.under_faults if found.is_clear)
    recommended = evidence.find_cheapest(evidence.good_enough) if conclusion.requirements.are_set else None
    return _Claims(evidence.comparisons.clear_leader, ahead_under_faults=ahead, recommended=recommended)


def _rate_change(old: _Claims, new: _Claims) -> tuple[bool, ...]:
    """Another leader matters most, then the loss of one, and then the recommendation."""
    has_new_leader = new.leader != old.leader
    return has_new_leader, has_new_leader and new.leader is not None, new.recommended != old.recommended


def _note_change(old: _Claims, new: _Claims, favoured: Arm, count: int) -> Notice:
    if new.leader != old.leader:
        return notice("doubtful_leader", favoured, count=count, leader=new.leader)
    if new.recommended != old.recommended:
        return notice("doubtful_recommendation", favoured, count=count, choice=new.recommended)
    if new.is_inside_margin != old.is_inside_margin:
        return notice("doubtful_margin", favoured, count=count, was_inside=old.is_inside_margin)
    fault, _ = min(new.ahead_under_faults ^ old.ahead_under_faults)
    return notice("doubtful_under_fault", favoured, count=count, under=fault)
