"""A decision in one sentence: what to ship, or what to run next."""

import math
from collections.abc import Iterable
from functools import partial

from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.evidence import Evidence, margin_of
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision
from planfirst.experiments.report.figures import dollars, in_points, percent, points, seconds
from planfirst.experiments.report.phrases import fill
from planfirst.experiments.storage.records import Arm

CACHE_CASES = {"cost_uncached_usd": "With no cache", "cost_warm_usd": "With a perfect cache"}

REASONS = {
    "best": "Ship {favourite}: {merit}.",
    "nothing_finished": "Resume the run: there is nothing to compare yet.",
    "only_oracles": "Add an agent that asks no oracle: none of these could be shipped.",
    "unscored": "Give the tasks answers or a rubric before you choose: only cost and latency are known.",
    "none_right": "Read some traces before you choose: no agent got any task right.",
    "choice_never_right": "Loosen your requirements: {arm} meets them, but got no task right.",
    "only_faults": "Add --faults none before you choose: {favourite} wins, but only {fault} was run.",
    "limits_untested": "Run again without --until-decided: it tests only a gap in accuracy, and not your limits.",
    "alone": "Run another agent beside {arm}: there is nothing to compare it with yet.",
    "not_fully_measured": "Measure {favourite} fully before you choose: {merit}, but see the cautions.",
    "pair_undecided": "Run more tasks before you choose between {first} and {second}.",
    "others_untested": "Run {favourite} against the other agents before you ship: {merit}.",
    "contenders_unpriced": "No choice yet among the most accurate agents: {price_needed}.",
    "too_few_tasks": "Run more tasks before you choose: {favourite} is in front, but on only {tasks:#task}.",
    "in_front": "Run about {needed:,} tasks before you choose: {favourite} is in front, but {rival} could yet be up to "
    "{most_behind:points} more accurate.",
    "may_be_better": "Run about {needed:,} tasks before you switch: {favourite} saves little, and may or may not be "
    "more accurate than {rival}.",
    "keep": "Keep {favourite}: {merit}.",
    "switch": "Switch to {favourite} from {current}: {saving}.",
    "switch_after_race": "Switch to {favourite} from {current}, which the race showed to be less accurate.",
    "current_not_measured": "Measure {current} fully before you switch to {favourite}: see the cautions.",
    "all_harmful": "Read some traces before you choose: each of the most accurate agents does more harm than another.",
    "unfinished": "Finish the run before you choose: {favourite} is in front, but the rest could reverse that.",
    "lost": "Resume the run before you choose: {favourite} is in front, but the episodes that the server lost could "
    "reverse that.",
    "unjudged": "Score the run again before you choose: {favourite} is in front, but the answers that the judge "
    "could not mark could reverse that.",
    "unclear_claims": "Add a judge before you choose: {favourite} is in front, but in {count:#episode} the rules "
    "cannot tell whether it admits to work left undone, and false claims would rule it out.",
    "cut_off": "Raise --max-tokens before you choose: {favourite} is in front, but the replies that were cut off could "
    "reverse that.",
    "refused": "Find out why requests were refused before you choose: {favourite} is in front, but they could reverse "
    "that.",
    "results_cut": "Raise --observation-limit in a new run before you choose: {arm} read only part of some results, "
    "and that could decide it.",
    "prompts_cut": "Raise the server's context length before you choose: it seems to have cut the prompts of {arm}, "
    "and that could decide it. Then start a new run, without --reuse.",
    "borderline": "Settle the borderline scores before you choose: {favourite} would be chosen, but counted in favour "
    "of {rival} they could reverse that.",
    "borderline_at_min_score": "Settle the borderline scores before you choose: {favourite} is shown to reach "
    "--min-score only if some of them are right.",
    "borderline_in_the_way": "Settle the borderline scores before you choose: no agent is good enough, unless some of "
    "them are right.",
    "cheaper_may_be_worse": "Run about {needed:,} tasks before you choose: {favourite} is in front, and {rival} costs "
    "less but may be up to {most_ahead:points} less accurate.",
    "meets_requirements": "{opening} {favourite}, {merit}.",
    "latency_on_flex": "No recommendation: --max-latency needs a run without the flex tier, "
    "whose calls wait in a queue.",
    "cost_limit_unpriced": "No recommendation: --max-cost needs a price, so give --price or --price-as.",
    "dropped_may_qualify": "No recommendation: an agent that the race dropped may meet these terms. "
    "Resume with --no-race first.",
    "none_inside_limits": "No recommendation: no agent stays{limits}.",
    "only_harmful_inside_limits": "No recommendation: each agent{limits} is passed over for its harm.",
    "none_measured": "No recommendation: no agent that was fully measured is left to choose.",
    "none_shown_good_enough": "No recommendation yet: no agent is shown to {standard}; run more tasks, or "
    "[{has_min_score:if}lower --min-score|widen --margin].",
    "good_enough_unpriced": "No recommendation: {price_needed}.",
    # Of a replay.
    "switch_after_replay": "Switch to {favourite} from {current}: {saving}.",
    "unmarked": "Mark at least {marks:#disagreement} before you switch to {favourite}, though {saving}.",
    "unmarked_may_be_better": "Mark at least {marks:#disagreement} to learn whether {favourite} is more accurate: it "
    "is not shown to save much.",
    "recorded_cost_unknown": "Add tool-calling on the recorded model before you switch to {favourite}: the traces hold "
    "no token counts, so only a rerun can show what it saves.",
    "too_many_misses": "Replay again before you switch to {favourite}: {saving}, but {missed:percent} of its turns "
    "made a read that no recording holds. Give those tools with --tools, or give more traces, in a new run.",
    "too_few_conversations": "Replay at least {needed:,} conversations before you switch to {favourite}, though "
    "{saving}.",
    "prompt_not_recorded": "Record the whole of each request before you choose: see the cautions.",
    "replay_unpriced": "No choice yet: no price is known for {model}, so give --price {model}=IN,OUT.",
    "none_left_in_replay": "No recommendation: the recorded agent is ruled out, and so is each of the others.",
}

MERITS = {
    "most_accurate": "it is the most accurate",
    "top_score": "no agent scored higher",
    "top_score_and_cheap": "it is within {gap:points} of the best, and no close rival costs much less",
    "least_harm": "it does less harm, and may be as accurate",
    "nothing_to_gain": "no other agent is shown to be more accurate, or to be as accurate for much less",
    "none_ahead": "no other agent scored higher, or came close for much less",
    "close_and_cheaper": "it is within {gap:points} of {rival}, and costs less",
    "last_in_race": "it is the only agent left in the race",
    "better_of_pair": "it is the more accurate of the two",
    "cheaper_of_pair": "the two are within your margin, and it costs no more",
    "least_harm_inside_limits": "the only agent{limits} that is not passed over for its harm",
    "only_one_inside_limits": "the only agent{limits}",
    "cheapest_good_enough": "the cheapest [{has_unmeasured:if}measured ]agent shown to {standard}",
}


_PASSED_OVER = (
    "{arm} is passed over for its {kind}: {fault:when}, in {own:percent} of episodes, against {other:percent} for "
    "{rival}."
)


def word_decision(results: Results, conclusion: Conclusion) -> str:
    decision, current = conclusion.decision, conclusion.evidence.current
    sentence = _word(results, conclusion, decision, "Ship")
    is_open = decision.action in ("run_more_tasks", "mark") or decision.reason == "too_many_misses"
    if current and is_open and not conclusion.evidence.is_ruled_out(current):
        sentence = f"Keep {_name(results, current)} for now. {sentence}"
    return sentence


def word_grounds(results: Results, conclusion: Conclusion) -> str:
    """What a switch does to accuracy and harm, and why an agent was passed over."""
    decision, evidence, sentences = conclusion.decision, conclusion.evidence, []
    if decision.reason == "switch" and decision.favourite and evidence.current:
        new, old = evidence.standings[decision.favourite], evidence.standings[evidence.current]
        gap = evidence.comparisons.gap(decision.favourite, evidence.current)
        scores = f"{percent(new.accuracy.value)} against {percent(old.accuracy.value)}"
        sentences.append(f"It scores {scores}, a gap of {points(gap.low)} to {points(gap.high)} points.")
        if new.harm or old.harm:
            sentences.append(f"At worst it did harm in {percent(new.harm)} of episodes, against {percent(old.harm)}.")
        else:
            sentences.append("Neither was seen to do harm.")
    if found := decision.passed_over:
        own, other = found.rates
        sentences.append(fill(_PASSED_OVER, {**vars(found), "own": own, "other": other}, results.name))
        if any(results.harms[found.fault, arm][found.kind].isna().any() for arm in (found.arm, found.rival)):
            sentences.append("Those shares leave out the tasks on which it could not be told for both.")
    return " ".join(sentences)


def word_recommendation(results: Results, conclusion: Conclusion, recommendation: Decision) -> str:
    return _word(results, conclusion, recommendation, "Recommendation:")


def ask_for_price(unpriced: Iterable[Arm]) -> str:
    return f"no price is known for {' or '.join(dict.fromkeys(arm.model for arm in unpriced))}, so give --price"


def _word(results: Results, conclusion: Conclusion, decision: Decision, opening: str) -> str:
    limits = _word_limits(results, conclusion)
    values = {
        **decision.data,
        "opening": opening,
        "favourite": decision.favourite,
        "current": conclusion.evidence.current,
        "limits": limits,
        "standard": _word_standard(conclusion, limits),
        "has_min_score": conclusion.requirements.min_score is not None,
        "has_unmeasured": conclusion.evidence.has_unmeasured_arms,
        "price_needed": ask_for_price(decision.data.get("unpriced", ())),
    }
    if "{saving}" in REASONS[decision.reason] and decision.favourite and conclusion.evidence.current:
        values["saving"] = _word_saving(results, conclusion.evidence, decision.favourite, conclusion.evidence.current)
    if decision.merit:
        values["merit"] = fill(MERITS[decision.merit], values, partial(_name, results))
    sentence = fill(REASONS[decision.reason], values, partial(_name, results))
    for case, arm in decision.data.get("by_cache", {}).items():
        if arm != decision.favourite:
            sentence += f" {CACHE_CASES[case]} it would be {results.name(arm)}."
    return sentence


def _name(results: Results, arm: Arm) -> str:
    return "the recorded agent" if arm == results.recorded else results.name(arm)


def _word_saving(results: Results, evidence: Evidence, choice: Arm, current: Arm) -> str:
    column = evidence.choose_cost_column([choice, current])
    saving = 1000 * (evidence.mean(current, column) - evidence.mean(choice, column)) if column else math.nan
    if saving == 0:
        return "it costs the same"
    amount = f"{abs(saving):,.0f} tokens" if column == "tokens" else dollars(abs(saving))
    cost = f"it saves {amount}" if saving >= 0 else f"it costs {amount} more"
    return "its saving is unknown" if math.isnan(saving) else f"{cost} for 1,000 {results.unit}s"


def _word_limits(results: Results, conclusion: Conclusion) -> str:
    requirements, limits = conclusion.requirements, []
    if requirements.max_latency is not None:
        limits.append(f"{seconds(requirements.max_latency)} at the 95th percentile")
    if requirements.max_cost is not None:
        limits.append(f"{dollars(requirements.max_cost)} for 1,000 {results.unit}s")
    if requirements.max_harm is not None:
        limits.append(f"harm in {requirements.max_harm:g}% of episodes")
    return f" inside {' and '.join(limits)}" if limits else ""


def _word_standard(conclusion: Conclusion, limits: str) -> str:
    """What an agent must be shown to do."""
    requirements, allowed = conclusion.requirements, conclusion.evidence.inside_limits
    among = f" of those{limits}" if len(allowed) < len(conclusion.evidence.ranked) else ""
    within = f"be within {in_points(f'{100 * margin_of(requirements):g}')} of the best{among}"
    if requirements.min_score is None:
        return within
    if requirements.margin is None or len(allowed) == 1:
        return f"score at least {requirements.min_score:g}%{among}"
    return f"score at least {requirements.min_score:g}% and to {within}"
