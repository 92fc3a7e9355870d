"""From a run's results to its one conclusion."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.caveats import find_cautions, find_footnotes
from planfirst.experiments.analysis.differences import ratio_of
from planfirst.experiments.analysis.effects import Effect, effects_of
from planfirst.experiments.analysis.evidence import Evidence, gather_evidence, margin_of
from planfirst.experiments.analysis.harm import FEWEST_DIFFERENCES
from planfirst.experiments.analysis.notices import Notice, notice
from planfirst.experiments.analysis.replay_rule import decide_on_replay
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.risks import find_harm, find_risks
from planfirst.experiments.analysis.rule import Action, Decision, decide, is_much_cheaper, recommend
from planfirst.experiments.analysis.unsettled import Why, count_unsettled, worst_gap
from planfirst.experiments.analysis.variants import by_wording, rivals_in_verdict
from planfirst.experiments.analysis.what_if import as_if_uncut, charge_in_full, favour
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm


class WordingResult(NamedTuple):
    """Who comes first under one wording of the prompts. None is no one, clearly."""

    leader: Arm | None
    cheapest: Arm | None
    are_costs_comparable: bool
    recommended: Arm | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Conclusion:
    """What to do about a run, and why. Get one from `Run.conclusion`.

    `evidence.ranked` lists the pairs of an `agent` and a `model`, the most accurate first. `evidence.standings` gives
    each one's `accuracy`, with a `value`, `low` and `high`, and in a replay `evidence.versus` its gap to the recording.
    The `action` is one of:

    - `ship`, or where an agent is in use `keep` or `switch`: a choice is made.
    - `mark`: a replay's disagreements need marks.
    - `run_more_tasks`, `resume`: more tasks, or the unfinished episodes, could settle it.
    - `change_setup`: the run lacks answers, a rival, a price, working tools, a full measurement, whole prompts
      and replies, or a judge.
    - `change_requirements`: no agent that got a task right is inside your limits.
    - `read_traces`: no agent got any task right, or each of the most accurate does more harm than another.
    """

    decision: Decision
    requirements: Requirements
    evidence: Evidence = field(repr=False)
    recommendation: Decision | None = field(repr=False)  # by the requirements alone, if any are set
    notices: Sequence[Notice] = ()  # of each severity, the most serious first
    doubt: Notice | None = field(default=None, repr=False)  # how the borderline scores could change the verdict
    effects: Mapping[str, Mapping[Arm, Effect]] = field(default_factory=dict, repr=False)  # by varied setting
    wordings: Mapping[str, WordingResult] = field(default_factory=dict, repr=False)

    @property
    def action(self) -> Action:
        """It is "ship", "keep" or "switch" if a choice is made, and otherwise what to do before one can be."""
        return self.decision.action

    @property
    def agent(self) -> str | None:
        """The chosen agent's label."""
        return self.decision.choice.agent if self.decision.choice else None

    @property
    def model(self) -> str | None:
        """The model on which that agent was chosen."""
        return self.decision.choice.model if self.decision.choice else None


def conclude(results: Results, requirements: Requirements) -> Conclusion:
    rivals = rivals_in_verdict(results)
    conclusion = _weigh(rivals, requirements)
    for test in (_test_unsettled, _test_cuts, _test_unclear_claims):
        conclusion = test(rivals, conclusion)
    favoured = _weigh_in_each_favour(rivals, conclusion)
    doubt, risks = _note_borderline_scores(rivals, conclusion, favoured)
    conclusion = _test_borderline_scores(rivals, conclusion, favoured)
    if results.undeclared_json_tools and len(results.arms) > 1:
        risks.append(notice("undeclared_results", tools=results.undeclared_json_tools))
    harm = list(find_harm(rivals, conclusion.decision))
    risks += find_risks(rivals, conclusion.evidence.without_harmful(), conclusion.decision)
    wordings = {name: each for name, each in by_wording(results).items() if each.groups}
    return replace(
        conclusion,
        notices=[*find_cautions(results), *harm, *risks, *find_footnotes(results)],
        doubt=doubt,
        effects={name: effects_of(name, results) for name in results.manifest.varied},
        wordings={name: _sum_up_wording(each, requirements) for name, each in wordings.items()},
    )


def _weigh(results: Results, requirements: Requirements) -> Conclusion:
    """The conclusion without its notices. Sensitivity is this function, on altered results."""
    evidence = gather_evidence(results, requirements)
    recommendation = None
    decision = (decide_on_replay if results.recorded else decide)(evidence, requirements)
    if requirements.are_set and evidence.is_scored and not evidence.pair_test and decision.reason != "all_harmful":
        recommendation = recommend(evidence.without_harmful(), requirements)
    return Conclusion(decision=decision, requirements=requirements, evidence=evidence, recommendation=recommendation)


def _test_unsettled(results: Results, conclusion: Conclusion) -> Conclusion:
    """No choice is made while episodes that are unfinished, unscored, cut off or refused could reverse it."""
    decision, evidence = conclusion.decision, conclusion.evidence
    is_open = decision.action in ("run_more_tasks", "read_traces") or decision.reason == "alone"
    if not (results.may_be_unsettled and (decision.choice or is_open)):
        return conclusion
    if results.recorded and decision.action != "switch":
        return conclusion
    front = decision.favourite or evidence.ranked[0]
    counts = _count_unplayed(results, front)
    if not results.recorded:  # a replay's bounds allow for these
        counts |= _count_decisive(results, evidence, front, margin_of(conclusion.requirements))
    if not counts:
        return conclusion
    why = "unfinished" if counts["unfinished"] else max(sorted(counts), key=counts.__getitem__)
    action: Action = "resume" if why in ("unfinished", "lost") else "change_setup"
    return _withhold(conclusion, Decision(action, why, front, passed_over=decision.passed_over))


def _count_decisive(results: Results, evidence: Evidence, front: Arm, margin: float) -> Counter[Why]:
    """The unsettled episodes that could take away its lead, or put it beyond the margin."""
    counts: Counter[Why] = Counter()
    for rival in {*evidence.without_harmful().inside_limits, *results.idle_arms} - {front}:
        lead = evidence.comparisons.between(front, rival) if rival in evidence.ranked else None
        floor = 0 if lead and lead.ahead == front and lead.is_significant else -margin
        if worst_gap(results, evidence.fault, front, rival) <= floor:
            counts |= count_unsettled(results, evidence.fault, front, rival)
    return counts


def _count_unplayed(results: Results, front: Arm) -> Counter[Why]:
    """Its missing episodes, if they are enough to show that it does more harm than another."""
    counts: Counter[Why] = Counter()
    for fault in results.manifest.grid.faults if len(results.arms) > 1 else ():
        found = count_unsettled(results, fault, front)
        unplayed: Counter[Why] = Counter({"unfinished": found["unfinished"], "lost": found["lost"]})
        if unplayed.total() >= FEWEST_DIFFERENCES:
            counts |= unplayed
    return counts


def _withhold(conclusion: Conclusion, instead: Decision) -> Conclusion:
    return replace(conclusion, decision=instead, recommendation=None)


def _test_cuts(results: Results, conclusion: Conclusion) -> Conclusion:
    """No choice is made, and no more tasks are asked for, if the cuts could be the reason."""
    decision = conclusion.decision
    if decision.reason == "results_cut":  # the rule has seen that a lead rests on them
        return _withhold(conclusion, _ask_for_whole_text(results, decision.data["arm"]))
    if not decision.choice and decision.action not in ("run_more_tasks", "read_traces", "mark"):
        return conclusion

    def differs(altered: Results) -> bool:
        after = _weigh(altered, conclusion.requirements).decision
        return (after.action, after.favourite) != (decision.action, decision.favourite)

    for arm in results.arms:
        uncut = None if arm == decision.choice else as_if_uncut(results, arm)
        if uncut and (_could_race_on(uncut, arm) or differs(uncut)):
            return _withhold(conclusion, _ask_for_whole_text(results, arm))
    episodes = results.episodes
    if episodes["dropped_tokens"].any() and differs(replace(results, episodes=charge_in_full(episodes))):
        most_cut = max(results.arms, key=lambda arm: results.episodes_of(arm)["dropped_tokens"].sum())
        return _withhold(conclusion, _ask_for_whole_text(results, most_cut))
    return conclusion


def _could_race_on(altered: Results, arm: Arm) -> bool:
    """A race dropped it, and yet on these scores it is not shown to trail anyone, on the tasks that it played."""
    if arm not in altered.dropped:
        return False

    def scores_of(each: Arm) -> "pd.Series[Any]":
        episodes = altered.episodes_of(each)
        return episodes[episodes["fault"] == altered.baseline].groupby("task_id")["score"].mean()

    rivals = [rival for rival in altered.arms if rival != arm and rival.agent not in altered.oracles]
    for rival in rivals:
        gaps = (scores_of(rival) - scores_of(arm)).dropna()
        if 100 * statistics.difference(gaps.to_numpy()).low > (altered.manifest.requirements.margin or 0):
            return False
    return True


def _ask_for_whole_text(results: Results, arm: Arm) -> Decision:
    is_by_server = results.episodes_of(arm)["dropped_tokens"].any()
    return Decision("change_setup", "prompts_cut" if is_by_server else "results_cut", data={"arm": arm})


def _test_unclear_claims(results: Results, conclusion: Conclusion) -> Conclusion:
    """No agent is chosen that would be passed over, if the replies that the rules cannot place are false claims."""
    choice, episodes = conclusion.decision.choice, results.episodes
    if choice is None:
        return conclusion
    unclear = results.episodes_of(choice)["false_claim"].isna().reindex(episodes.index, fill_value=False)
    if unclear.sum() < FEWEST_DIFFERENCES:
        return conclusion
    at_worst = replace(results, episodes=episodes.assign(false_claim=episodes["false_claim"].mask(unclear, True)))
    if _weigh(at_worst, conclusion.requirements).decision.choice == choice:
        return conclusion
    return _withhold(conclusion, Decision("change_setup", "unclear_claims", choice, data={"count": int(unclear.sum())}))


def _sum_up_wording(results: Results, requirements: Requirements) -> WordingResult:
    evidence = gather_evidence(results, requirements)
    metered = [arm for arm in evidence.ranked if arm.agent not in results.unmetered]
    column, cheapest = evidence.choose_cost_column(metered), evidence.find_cheapest(metered)
    if column and cheapest:
        ratios = [ratio_of(results, evidence.fault, arm, cheapest, column) for arm in metered if arm != cheapest]
        if not (ratios and all(ratio.low > 1 for ratio in ratios)):
            cheapest = None
    recommended = evidence.find_cheapest(evidence.good_enough)
    return WordingResult(evidence.comparisons.clear_leader, cheapest, column is not None, recommended)


def _weigh_in_each_favour(results: Results, conclusion: Conclusion) -> dict[Arm, Conclusion]:
    """The conclusion with the borderline scores counted in each arm's favour in turn."""
    evidence = conclusion.evidence
    if not evidence.borderline_scores or len(evidence.standings) < 2:
        return {}
    contenders = [arm for arm in evidence.standings if arm.agent not in results.oracles]
    return {arm: _weigh(_favour(results, arm), conclusion.requirements) for arm in contenders}


def _favour(results: Results, arm: Arm) -> Results:
    return replace(results, episodes=favour(results.episodes, arm))


def _test_borderline_scores(results: Results, conclusion: Conclusion, favoured: Mapping[Arm, Conclusion]) -> Conclusion:
    """No choice is made that they could reverse. One that they could only make less sure stands, with a risk."""
    choice, passed_over = conclusion.decision.choice, conclusion.decision.passed_over
    if choice is None or not results.episodes["borderline"].any():
        return conclusion
    if conclusion.requirements.min_score is not None:
        own = results.groups[results.baseline, choice]
        if 100 * own["score"].mask(own["borderline"], 0).mean() < conclusion.requirements.min_score:
            return _withhold(conclusion, Decision("change_setup", "borderline_at_min_score", choice))
    rivals = [arm for arm, after in favoured.items() if _is_reversed(choice, arm, conclusion, after)]
    rivals += [arm for arm in results.dropped if _is_dropped_by_borderline_scores(results, arm)]
    if not rivals:
        return conclusion
    if passed_over and passed_over.arm in rivals:  # its inventions may be right answers
        passed_over = None
    return _withhold(
        conclusion, Decision("change_setup", "borderline", choice, None, {"rival": rivals[0]}, passed_over)
    )


def _is_dropped_by_borderline_scores(results: Results, arm: Arm) -> bool:
    favoured = _favour(results, arm)
    return not favoured.episodes["score"].equals(results.episodes["score"]) and _could_race_on(favoured, arm)


def _is_reversed(choice: Arm, rival: Arm, before: Conclusion, after: Conclusion) -> bool:
    """By the scores themselves, and not by their intervals."""
    evidence, margin = after.evidence, margin_of(after.requirements)
    if choice in (rival, after.decision.choice) or evidence.is_ruled_out(rival):
        return False
    if after.requirements.min_score is not None and after.requirements.margin is None:  # no gap is asked about
        return after.decision.choice == rival
    gap = evidence.comparisons.gap(choice, rival).value
    if is_much_cheaper(evidence, rival, choice):
        return gap < margin or after.decision.choice == rival
    if before.evidence.comparisons.beats(choice, rival):
        return gap <= 0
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
        low, high = (float(episodes["score"].mask(episodes["borderline"], value).mean()) for value in (0, 1))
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
