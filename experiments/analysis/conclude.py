"""Weigh a run, withhold a choice that what is unknown could reverse, and add the notices."""

from collections import Counter
from dataclasses import replace

from planfirst.experiments.analysis.borderline import allow_for_borderline_scores
from planfirst.experiments.analysis.caveats import find_cautions, find_footnotes
from planfirst.experiments.analysis.conclusion import Conclusion, WordingResult, weigh, withhold
from planfirst.experiments.analysis.differences import ratio_of
from planfirst.experiments.analysis.effects import effects_of
from planfirst.experiments.analysis.evidence import Evidence, gather_evidence, margin_of
from planfirst.experiments.analysis.harm import FEWEST_DIFFERENCES
from planfirst.experiments.analysis.notices import notice
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.risks import find_harm, find_risks
from planfirst.experiments.analysis.rule import Action, Decision
from planfirst.experiments.analysis.unsettled import Why, count_unsettled, worst_gap
from planfirst.experiments.analysis.variants import by_wording, rivals_in_verdict
from planfirst.experiments.analysis.what_if import as_if_uncut, charge_in_full, could_race_on
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm


def conclude(results: Results, requirements: Requirements) -> Conclusion:
    rivals = rivals_in_verdict(results)
    conclusion = weigh(rivals, requirements)
    for test in (_test_unsettled, _test_cuts, _test_unclear_claims):
        conclusion = test(rivals, conclusion)
    conclusion, risks = allow_for_borderline_scores(rivals, conclusion)
    if results.undeclared_json_tools and len(results.arms) > 1:
        risks.append(notice("undeclared_results", tools=results.undeclared_json_tools))
    harm = list(find_harm(rivals, conclusion.decision))
    risks += find_risks(rivals, conclusion.evidence.without_harmful(), conclusion.decision)
    wordings = {name: each for name, each in by_wording(results).items() if each.groups}
    return replace(
        conclusion,
        notices=[*find_cautions(results), *harm, *risks, *find_footnotes(results)],
        effects={name: effects_of(name, results) for name in results.manifest.varied},
        wordings={name: _sum_up_wording(each, requirements) for name, each in wordings.items()},
    )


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
    return withhold(conclusion, Decision(action, why, front, passed_over=decision.passed_over))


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


def _test_cuts(results: Results, conclusion: Conclusion) -> Conclusion:
    """No choice is made, and no more tasks are asked for, if the cuts could be the reason."""
    decision = conclusion.decision
    if decision.reason == "results_cut":  # the rule has seen that a lead rests on them
        return withhold(conclusion, _ask_for_whole_text(results, decision.data["arm"]))
    if not decision.choice and decision.action not in ("run_more_tasks", "read_traces", "mark"):
        return conclusion

    def differs(altered: Results) -> bool:
        after = weigh(altered, conclusion.requirements).decision
        return (after.action, after.favourite) != (decision.action, decision.favourite)

    for arm in results.arms:
        uncut = None if arm == decision.choice else as_if_uncut(results, arm)
        if uncut and (could_race_on(uncut, arm) or differs(uncut)):
            return withhold(conclusion, _ask_for_whole_text(results, arm))
    episodes = results.episodes
    if episodes["dropped_tokens"].any() and differs(replace(results, episodes=charge_in_full(episodes))):
        most_cut = max(results.arms, key=lambda arm: results.episodes_of(arm)["dropped_tokens"].sum())
        return withhold(conclusion, _ask_for_whole_text(results, most_cut))
    return conclusion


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
    if weigh(at_worst, conclusion.requirements).decision.choice == choice:
        return conclusion
    return withhold(conclusion, Decision("change_setup", "unclear_claims", choice, data={"count": int(unclear.sum())}))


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
