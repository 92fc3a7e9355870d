"""The verdict: who is more accurate, who is cheaper, and what faults do to that."""

import math

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.differences import Comparisons, Difference, ratio_of, verdict_comparisons
from planfirst.experiments.analysis.followed_pair import FollowedPair
from planfirst.experiments.analysis.recommendation import cheapest
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.variants import rivals_in_verdict
from planfirst.experiments.report.borderline import borderline_caution
from planfirst.experiments.report.figures import percent, points, scores_and_gap, span, times
from planfirst.experiments.report.money import cache_extremes, needs_a_price
from planfirst.experiments.report.recommendation import recommendation
from planfirst.experiments.report.settings import varied_settings
from planfirst.experiments.report.wordings import across_wordings
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import ABLATION, read_fault
from planfirst.util.text import plural

SMALLEST_GAP_OF_INTEREST = 0.05

MOST_COSTS_NAMED = 4


def verdict(results: Results, requirements: Requirements) -> list[str]:
    """Give the verdict's sentences."""
    main = rivals_in_verdict(results)
    sentences = findings(main, requirements)
    if is_ranked_on_accuracy(main) and not main.followed_pair(requirements.margin):
        made = verdict_comparisons(main)
        sentences += [_under_faults(main, made)] if made.under_faults else []
        sentences += [recommendation(main, made.ranked, requirements)[1]] if requirements.are_set else []
    return [*sentences, *on_the_grid(results, requirements), *borderline_caution(main, requirements)]


def on_the_grid(results: Results, requirements: Requirements) -> list[str]:
    """What a race or a varied setting showed."""
    return [*_race(results), *varied_settings(results), *across_wordings(results, requirements)]


def is_ranked_on_accuracy(results: Results) -> bool:
    ranked = verdict_comparisons(results).ranked if results.groups else []
    return bool(ranked) and not math.isnan(results.score(results.baseline, ranked[0]))


def _race(results: Results) -> list[str]:
    if not (names := [results.name(arm) for arm in results.dropped]):
        return []
    margin = results.manifest.requirements.margin
    by = f" by more than {margin:g} points" if margin else ""
    return [f"Dropped from the race, once shown to be worse than another{by}: {', '.join(names)}."]


def findings(results: Results, requirements: Requirements) -> list[str]:
    """On accuracy and cost, with working tools."""
    if not results.groups:
        return ["There is no verdict yet: no task has been finished by every agent."]
    made = verdict_comparisons(results)
    if not made.ranked:
        return ["There is no verdict: every agent in this run asks an oracle, so none could be shipped."]
    if math.isnan(results.score(results.baseline, made.ranked[0])):
        first, *others = made.ranked  # with no scores, the cheapest comes first
        compared = [_cost(results, first, other) for other in others[: MOST_COSTS_NAMED - 1]]
        compared += [_latency(results, first, other) for other in others[:1]]
        are_scorable = any(task.is_scored for task in results.tasks.values()) or results.manifest.model_judged
        why = "No task could be scored for every agent" if are_scorable else "These tasks have no answers"
        return [f"{why}, so accuracy is not compared.", *compared]
    if followed := results.followed_pair(requirements.margin):
        # Any other comparison would need a number of tasks that was fixed beforehand.
        pair = [Arm(agent, followed.rule.model) for agent in followed.rule.agents]
        is_paired = all(arm in results.under(results.baseline) for arm in pair)
        return [_sequential(followed), *([_cost(results, *pair)] if is_paired else [])]
    if len(made.ranked) == 1:
        return [_alone(results, made.ranked[0])]
    rival = closest_rival(results, made)
    return [_lead(results, made, rival), _cost(results, rival.ahead, rival.behind)]


def closest_rival(results: Results, made: Comparisons) -> Difference:
    """The one that matters is the cheapest that is not shown to be worse."""
    if not (open_leads := {lead.behind: lead for lead in made.leads if not lead.is_clear}):
        return made.leads[0]
    measured = [arm for arm in open_leads if arm.agent not in results.not_recommendable]
    found = cheapest(results, [made.ranked[0], *measured])
    return open_leads[found] if found in open_leads else next(iter(open_leads.values()))


def tasks_to_settle(lead: Difference, made: Comparisons) -> int:
    gap = max(lead.gap.value, SMALLEST_GAP_OF_INTEREST)
    return max(statistics.FEWEST_TASKS, statistics.tasks_to_settle(lead.gaps, gap, made.size))


def _setting(results: Results) -> str:
    fault = "" if read_fault(results.baseline).is_baseline else f" under {results.baseline}"
    return f"{fault} (model-judged)" if results.manifest.model_judged else fault


def _alone(results: Results, arm: Arm) -> str:
    scores = results.by_task[results.baseline, arm]["score"].dropna()
    value, low, high = statistics.accuracy(scores.to_numpy())
    hint = "add another agent" if all(map(results.has_episodes, results.arms)) else "resume the run for others"
    ending = ", and is the only one left" if results.dropped else f"; {hint} to compare it with"
    return (
        f"{results.name(arm)} scores {percent(value)} (95% interval {span(low, high)}) on "
        f"{plural(len(scores), 'task')}{_setting(results)}{ending}."
    )


def _sequential(followed: FollowedPair) -> str:
    sequence, (first, second) = followed.sequence, followed.rule.agents
    value, low, high = sequence.gap
    if sequence.leader == 1:
        first, second, value, low, high = second, first, -value, -high, -low
    floor = "just over 0" if low == 0 else points(low)  # the sequence excludes its bounds
    gap = f"{points(value)} points (95% confidence sequence {floor} to {points(high)})"
    after = f"After {plural(sequence.tasks, 'task')}"
    if sequence.leader is not None:
        return f"{after}, {first} is shown to be more accurate than {second}: the gap is {gap}."
    if sequence.is_inside_margin:
        return f"{after}, {first} and {second} are shown to be within the margin of each other: the gap is {gap}."
    return f"{after} there is no clear difference between {first} and {second}: the gap is {gap}. More may be added."


def _scores_and_gap(results: Results, lead: Difference) -> tuple[str, str, str]:
    ahead, behind, gap = scores_and_gap(*(results.score(lead.fault, arm) for arm in (lead.ahead, lead.behind)))
    return ahead, behind, f"{gap} points (95% interval {points(lead.gap.low)} to {points(lead.gap.high)})"


def _lead(results: Results, made: Comparisons, lead: Difference) -> str:
    high, low, gap = _scores_and_gap(results, lead)
    ahead, behind = f"{results.name(lead.ahead)} ({high})", f"{results.name(lead.behind)} ({low})"
    tasks = f"{plural(len(lead.gaps), 'task')}{_setting(results)}"
    if lead.is_clear:
        return f"{ahead} is the most accurate on {tasks}, ahead of {behind} by {gap}."
    opening = f"On {tasks} there is no clear difference in accuracy between {ahead} and {behind}: the gap is {gap}"
    if lead.is_significant:
        return f"{opening}, but the episodes lost to model errors could reverse it, so resume the run first."
    if lead.gap.low > 0 and len(lead.gaps) < statistics.FEWEST_TASKS:
        opening += f", but no winner is named on under {statistics.FEWEST_TASKS} tasks"
    elif lead.gap.low > 0:
        opening += f", which chance could give in {plural(made.size, 'comparison')}"
    if max(lead.gap.high, -lead.gap.low) < SMALLEST_GAP_OF_INTEREST:
        return f"{opening}, so any real gap is small."
    which = "settle a gap of this size"
    if lead.gap.value < SMALLEST_GAP_OF_INTEREST:
        which = f"find a gap of {SMALLEST_GAP_OF_INTEREST * 100:.0f} points"
    return f"{opening}, and about {tasks_to_settle(lead, made):,} tasks would {which}."


def _ratio(results: Results, costlier: Arm, cheaper: Arm, column: str) -> tuple[str, str, bool]:
    """The ratio, its interval in words, and whether that leaves out 1."""
    value, low, high = ratio_of(results, results.baseline, costlier, cheaper, column)
    rough = "rough " if len(results.by_task[results.baseline, costlier]) < statistics.ROUGH_BELOW else ""
    interval = "too few tasks for an interval" if math.isnan(low) else f"{rough}interval {times(low)} to {times(high)}"
    return times(value), interval, low > 1


def _mean(results: Results, arm: Arm, column: str) -> float:
    return float(results.by_task[results.baseline, arm][column].mean())


def _by(results: Results, column: str, *pair: Arm) -> list[Arm]:
    return sorted(pair, key=lambda arm: _mean(results, arm, column))


def _cost(results: Results, *pair: Arm) -> str:
    if unmetered := [results.name(arm) for arm in pair if arm.agent in results.unmetered]:
        return f"The cost of {' and '.join(unmetered)} was not measured."
    if (cost := results.cost_column_for(pair)) is None:
        return f"Cost is not compared: {needs_a_price(results, pair)}."
    cheaper, costlier = _by(results, cost, *pair)
    if not results.by_task[results.baseline, cheaper][cost].any():
        is_idle = not results.by_task[results.baseline, cheaper]["model_calls"].any()
        return f"{results.name(cheaper)} {'made no model call' if is_idle else 'costs nothing'}."
    ratio, interval, is_clear = _ratio(results, costlier, cheaper, cost)
    estimated = ", from estimated counts" if results.paired["usage_estimated"].any() else ""
    if cost != "tokens":
        figure = f"is expected to cost {ratio} as much ({interval}{estimated})"
    else:
        figure = f"uses {ratio} the tokens ({interval}{estimated})"
    lead = f"{results.name(cheaper)} is cheaper" if is_clear else "Neither is clearly cheaper"
    reversals = (
        f" {case}, {results.name(costlier)} would be the cheaper."
        for case, column in cache_extremes(results).items()
        if _mean(results, costlier, column) < _mean(results, cheaper, column)
    )
    return f"{lead}: {results.name(costlier)} {figure}.{''.join(reversals)}"


def _latency(results: Results, *pair: Arm) -> str:
    if unmetered := [results.name(arm) for arm in pair if arm.agent in results.unmetered]:
        return f"The latency of {' and '.join(unmetered)} was not measured."
    if any(arm.model in results.on_flex for arm in pair):
        return "Latency is not compared, since flex calls wait in a queue."
    faster, slower = _by(results, "latency_s", *pair)
    ratio, interval, is_clear = _ratio(results, slower, faster, "latency_s")
    lead = f"{results.name(faster)} is faster" if is_clear else "Neither is clearly faster"
    return f"{lead}: {results.name(slower)} takes {ratio} as long ({interval})."


def _under_faults(results: Results, made: Comparisons) -> str:
    """Describe the fault that separates the top two most clearly, or else the one that hurts them most."""
    top = made.ranked[:2]
    if clear := [difference for difference in made.under_faults if difference.is_clear]:
        # A reversal is the news that a reader must not miss.
        shown = max(clear, key=lambda difference: (difference.ahead != top[0], difference.gap.value))
        ending = f", and {results.name(shown.ahead)} is ahead by {_scores_and_gap(results, shown)[2]}"
    else:
        shown = min(made.under_faults, key=lambda d: sum(results.score(d.fault, arm) for arm in top))
        ending = ", with no clear difference between them"
        if len(made.under_faults) > 1:
            ending += " under any fault"
    scores = dict(zip((shown.ahead, shown.behind), _scores_and_gap(results, shown), strict=False))
    first, second = (f"{results.name(arm)} scores {scores[arm]}" for arm in top)
    gloss = "" if shown.fault == ABLATION else f" ({read_fault(shown.fault).in_words})"
    return f"Under {shown.fault}{gloss}, {first} and {second}{ending}."
