"""The verdict in words: who is more accurate, who is cheaper, and what faults do to that."""

import math

from planfirst.experiments.analysis.borderline import BORDERLINE_REASONS
from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.differences import Difference
from planfirst.experiments.analysis.evidence import SMALLEST_GAP_OF_INTEREST, Evidence, PairTest, Saving
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import FEWEST_TASKS
from planfirst.experiments.report.cautions import word_notice
from planfirst.experiments.report.decision import CACHE_CASES, ask_for_price, word_recommendation
from planfirst.experiments.report.figures import in_points, percent, points, scores_and_gap, span, times
from planfirst.experiments.report.replay import front_of, word_rerun, word_versus
from planfirst.experiments.report.settings import varied_settings
from planfirst.experiments.report.wordings import across_wordings
from planfirst.faults.spec import ABLATION, read_fault
from planfirst.util.text import plural


def word_verdict(results: Results, conclusion: Conclusion) -> list[str]:
    evidence = conclusion.evidence
    sentences = word_findings(results, conclusion)
    if evidence.is_scored and not evidence.pair_test and evidence.telling_fault:
        sentences.append(_word_fault(results, evidence, evidence.telling_fault))
    if conclusion.recommendation:
        sentences.append(word_recommendation(results, conclusion, conclusion.recommendation))
    sentences += [*word_race(results, evidence), *word_grid(results, conclusion)]
    for notice in conclusion.notices:
        if notice.severity == "harm" or notice.code == "undeclared_results":
            sentences.append(f"Caution: {word_notice(notice, results.name)}")
    is_withheld = conclusion.decision.reason in BORDERLINE_REASONS
    if conclusion.doubt:
        sentences.append(f"Caution: {word_notice(conclusion.doubt, results.name)}")
    elif evidence.borderline_scores and len(evidence.standings) > 1 and not is_withheld:
        scores = plural(evidence.borderline_scores, "borderline score")
        sentences.append(f"This verdict holds with the {scores} counted either way.")
    return sentences


def word_grid(results: Results, conclusion: Conclusion) -> list[str]:
    """What a varied setting showed."""
    return [*varied_settings(results, conclusion), *across_wordings(results, conclusion)]


def word_race(results: Results, evidence: Evidence) -> list[str]:
    if not evidence.dropped:
        return []
    by = f" by more than {in_points(f'{evidence.race_margin:g}')}" if evidence.race_margin else ""
    names = ", ".join(map(results.name, evidence.dropped))
    return [f"Dropped from the race, once shown to be worse than another{by}: {names}."]


def word_findings(results: Results, conclusion: Conclusion) -> list[str]:
    """On accuracy and cost, with working tools."""
    evidence = conclusion.evidence
    if evidence.versus:
        front = front_of(conclusion)
        saving = _word_saving(results, evidence.savings[front])
        return [word_versus(results, evidence.versus[front]), saving, *word_rerun(results, conclusion)]
    if not evidence.standings or results.recorded:
        return ["There is no verdict yet: no task has been finished by every agent."]
    if not evidence.ranked:
        return ["There is no verdict: every agent in this run asks an oracle, so none could be shipped."]
    if not evidence.is_scored:
        are_scorable = any(task.is_scored for task in results.tasks.values()) or results.manifest.model_judged
        why = "No task could be scored for every agent" if are_scorable else "These tasks have no answers"
        accuracy = f"{why}, so accuracy is not compared."
    elif evidence.pair_test:
        accuracy = _word_pair_test(evidence.pair_test)
    elif len(evidence.ranked) == 1:
        accuracy = _word_lone_arm(results, evidence)
    else:
        accuracy = _word_lead(results, evidence)
    return [accuracy, *(_word_saving(results, saving) for saving in evidence.savings)]


def _word_tasks(results: Results, evidence: Evidence, count: int) -> str:
    text = plural(count, "task")
    if not read_fault(evidence.fault).is_baseline:
        text += f" under {evidence.fault}"
    if results.manifest.model_judged:
        text += " (model-judged)"
    return text


def _word_lone_arm(results: Results, evidence: Evidence) -> str:
    (arm,) = evidence.ranked
    value, low, high = evidence.standings[arm].accuracy
    tasks = _word_tasks(results, evidence, evidence.standings[arm].tasks)
    opening = f"{results.name(arm)} scores {percent(value)} (95% interval {span(low, high)}) on {tasks}"
    if evidence.dropped:
        return f"{opening}, and is the only one left."
    if evidence.has_idle_arms:
        return f"{opening}; resume the run for others to compare it with."
    return f"{opening}; add another agent to compare it with."


def _word_pair_test(test: PairTest) -> str:
    first, second = (arm.agent for arm in test.arms)
    value, low, high = test.gap
    if test.leader == test.arms[1]:
        first, second, value, low, high = second, first, -value, -high, -low
    floor = "just over 0" if low == 0 else points(low)  # the sequence excludes its bounds
    gap = f"{in_points(points(value))} (95% confidence sequence {floor} to {points(high)})"
    after = f"After {plural(test.tasks, 'task')}"
    if test.is_explained_by_cuts:
        return f"{after}, {first} is ahead of {second} by {gap}, but the text that was cut could explain it."
    if test.leader:
        return f"{after}, {first} is shown to be more accurate than {second}: the gap is {gap}."
    if test.is_inside_margin:
        return f"{after}, {first} and {second} are shown to be within the margin of each other: the gap is {gap}."
    return f"{after} there is no clear difference between {first} and {second}: the gap is {gap}. More may be added."


def _word_scores_and_gap(lead: Difference) -> tuple[str, str, str]:
    ahead, behind, gap = scores_and_gap(*lead.scores)
    return ahead, behind, f"{in_points(gap)} (95% interval {points(lead.gap.low)} to {points(lead.gap.high)})"


def _word_lead(results: Results, evidence: Evidence) -> str:
    lead = evidence.closest_rival
    high, low, gap = _word_scores_and_gap(lead)
    ahead, behind = f"{results.name(lead.ahead)} ({high})", f"{results.name(lead.behind)} ({low})"
    tasks = _word_tasks(results, evidence, len(lead.gaps))
    if lead.is_clear and not evidence.comparisons.clear_leader:
        return f"On {tasks}, {ahead} is ahead of {behind} by {gap}."
    if lead.is_clear:
        return f"{ahead} is the most accurate on {tasks}, ahead of {behind} by {gap}."
    opening = f"On {tasks} there is no clear difference in accuracy between {ahead} and {behind}: the gap is {gap}"
    if lead.is_explained_by_cuts:
        return f"{opening}, but the text that was cut could explain it."
    if lead.is_significant:
        return f"{opening}, but episodes that are unfinished, unscored, cut off or refused could reverse it."
    if lead.gap.low > 0 and len(lead.gaps) < FEWEST_TASKS:
        opening += f", but no winner is named on under {FEWEST_TASKS} tasks"
    elif lead.gap.low > 0:
        opening += f", which chance could give in {plural(evidence.comparisons.size, 'comparison')}"
    if max(lead.gap.high, -lead.gap.low) < SMALLEST_GAP_OF_INTEREST:
        return f"{opening}, so any real gap is small."
    which = "settle a gap of this size"
    if lead.gap.value < SMALLEST_GAP_OF_INTEREST:
        which = f"find a gap of {SMALLEST_GAP_OF_INTEREST * 100:.0f} points"
    return f"{opening}, and about {evidence.tasks_to_settle(lead):,} tasks would {which}."


def _word_saving(results: Results, saving: Saving) -> str:
    names = [results.name(arm) for arm in saving.arms]
    measure, better = ("latency", "faster") if saving.column == "latency_s" else ("cost", "cheaper")
    if saving.obstacle:
        return {
            "unmetered": f"The {measure} of {' and '.join(names)} was not measured.",
            "unpriced": f"Cost is not compared: {ask_for_price(saving.arms)}.",
            "flex": "Latency is not compared, since flex calls wait in a queue.",
            "idle": f"{names[0]} made no model call.",
            "free": f"{names[0]} costs nothing.",
        }[saving.obstacle]
    (lower, higher), (value, low, high) = names, saving.ratio
    claim = {
        "latency_s": f"takes {times(value)} as long",
        "tokens": f"uses {times(value)} the tokens",
        "cost_expected_usd": f"is expected to cost {times(value)} as much",
    }[str(saving.column)]
    interval = f"interval {times(low)} to {times(high)}"
    if math.isnan(low):
        interval = "too few tasks for an interval"
    elif saving.is_rough:
        interval = f"rough {interval}"
    if saving.is_estimated:
        interval += ", from estimated counts"
    opening = f"{lower} is {better}" if saving.is_clear else f"Neither is clearly {better}"
    reversals = "".join(f" {CACHE_CASES[case]}, {higher} would be the cheaper." for case in saving.reversed_in)
    return f"{opening}: {higher} {claim} ({interval}).{reversals}{_word_examples(saving, higher)}"


def _word_examples(saving: Saving, higher: str) -> str:
    if saving.token_ratios is None:
        return ""
    whole, lean = map(times, saving.token_ratios)
    with_them = "" if saving.column == "tokens" else f" ({whole} with them)"
    return f" Leaving out the worked examples, {higher} uses {lean} the tokens{with_them}."


def _word_fault(results: Results, evidence: Evidence, shown: Difference) -> str:
    ahead, behind, gap = _word_scores_and_gap(shown)
    scores = {shown.ahead: ahead, shown.behind: behind}
    first, second = (f"{results.name(arm)} scores {scores[arm]}" for arm in evidence.ranked[:2])
    ending = "with no clear difference between them"
    if shown.is_clear:
        ending = f"and {results.name(shown.ahead)} is ahead by {gap}"
    elif shown.is_explained_by_cuts:
        ending = "which the text that was cut could explain"
    elif len(evidence.comparisons.under_faults) > 1:
        ending += " under any fault"
    gloss = "" if shown.fault == ABLATION else f" ({read_fault(shown.fault).in_words})"
    return f"Under {shown.fault}{gloss}, {first} and {second}, {ending}."
