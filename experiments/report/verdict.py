"""The verdict: who is more accurate, who is cheaper, and what faults do to that."""

import math

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.differences import Comparisons, Difference, ratio_of, verdict_comparisons
from planfirst.experiments.analysis.followed_pair import FollowedPair
from planfirst.experiments.analysis.recommendation import recommend
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import reference
from planfirst.experiments.analysis.variants import rivals_in_verdict
from planfirst.experiments.report.borderline import borderline_caution
from planfirst.experiments.report.figures import dollars, percent, points, seconds, span, times
from planfirst.experiments.report.settings import varied_settings
from planfirst.experiments.report.wordings import across_wordings
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.store import Arm
from planfirst.faults.spec import ABLATION, read_fault
from planfirst.util.text import plural

SMALLEST_GAP_OF_INTEREST = 0.05

_RECOMMENDATION = "Recommendation:"


def verdict(results: Results, requirements: Requirements) -> list[str]:
    """Give the verdict's sentences."""
    main = rivals_in_verdict(results)
    return [
        *_findings(main, requirements),
        *_race(results),
        *varied_settings(results),
        *across_wordings(results, requirements),
        *borderline_caution(main, requirements),
    ]


def _race(results: Results) -> list[str]:
    if not (names := [results.name(arm) for arm in results.dropped]):
        return []
    margin = results.manifest.requirements.margin
    by = f" by more than {margin:g} points" if margin else ""
    return [f"Dropped from the race, once shown to be worse than another{by}: {', '.join(names)}."]


def recommended(results: Results, requirements: Requirements) -> Arm | None:
    """The arm that the verdict recommends, if it does."""
    results = rivals_in_verdict(results)
    sentences = _findings(results, requirements) if requirements.are_set else []
    if not any(sentence.startswith(_RECOMMENDATION) for sentence in sentences):
        return None
    return recommend(results, verdict_comparisons(results).ranked, requirements).choice


def _findings(results: Results, requirements: Requirements) -> list[str]:
    if not results.groups:
        return ["There is no verdict yet: no task has been finished by every agent."]
    made = verdict_comparisons(results)
    if not made.ranked:
        return ["There is no verdict: every agent in this run asks an oracle, so none could be shipped."]
    if math.isnan(_accuracy(results, results.baseline, made.ranked[0])):
        base = reference(results, results.baseline)
        pairs = [(base, other) for other in made.ranked if other != base]
        compared = (sentence(results, *pair) for pair in pairs for sentence in (_cost, _latency))
        are_scorable = any(task.is_scored for task in results.tasks.values()) or results.manifest.model_judged
        why = "No task could be scored for every agent" if are_scorable else "These tasks have no answers"
        return [f"{why}, so accuracy is not compared.", *compared]
    if followed := results.followed_pair(requirements.margin):
        # Any other comparison would need a number of tasks that was fixed beforehand.
        pair = [Arm(agent, followed.rule.model) for agent in followed.rule.agents]
        is_paired = all(arm in results.under(results.baseline) for arm in pair)
        return [_sequential(followed), *([_cost(results, *pair)] if is_paired else [])]
    if len(made.ranked) == 1:
        sentences = [_alone(results, made.ranked[0])]
    else:
        # The rival that matters is the best one not shown to be worse.
        closest = next((lead for lead in made.leads if not lead.is_clear), made.leads[0])
        sentences = [_lead(results, made, closest), _cost(results, closest.ahead, closest.behind)]
        if made.under_faults:
            sentences.append(_under_faults(results, made))
    if requirements.are_set:
        sentences.append(_recommendation(results, made.ranked, requirements))
    return sentences


def _accuracy(results: Results, fault: str, arm: Arm) -> float:
    return float(results.by_task[fault, arm]["score"].mean())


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


def _gap(difference: Difference) -> str:
    value, low, high = difference.gap
    return f"{points(value).lstrip('+')} points (95% interval {points(low)} to {points(high)})"


def _lead(results: Results, made: Comparisons, lead: Difference) -> str:
    ahead, behind = (
        f"{results.name(arm)} ({percent(_accuracy(results, lead.fault, arm))})" for arm in (lead.ahead, lead.behind)
    )
    tasks = f"{plural(len(lead.gaps), 'task')}{_setting(results)}"
    if lead.is_clear:
        return f"{ahead} is the most accurate on {tasks}, ahead of {behind} by {_gap(lead)}."
    opening = (
        f"On {tasks} there is no clear difference in accuracy between {ahead} and {behind}: the gap is {_gap(lead)}"
    )
    if lead.is_significant:
        return f"{opening}, but the episodes lost to model errors could reverse it, so resume the run first."
    if lead.gap.low > 0 and len(lead.gaps) < statistics.FEWEST_TASKS:
        opening += f", but no winner is named on under {statistics.FEWEST_TASKS} tasks"
    elif lead.gap.low > 0:
        opening += f", which chance could give in {plural(made.size, 'comparison')}"
    if lead.gap.value < SMALLEST_GAP_OF_INTEREST:
        gap, which = SMALLEST_GAP_OF_INTEREST, f"find a gap of {SMALLEST_GAP_OF_INTEREST * 100:.0f} points"
        if max(lead.gap.high, -lead.gap.low) < gap:
            return f"{opening}, so any real gap is small."
    else:
        gap, which = lead.gap.value, "settle a gap of this size"
    needed = max(statistics.FEWEST_TASKS, statistics.tasks_to_settle(lead.gaps, gap, made.size))
    return f"{opening}, and about {needed:,} tasks would {which}."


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
    cheaper, costlier = _by(results, results.cost_column, *pair)
    if not results.by_task[results.baseline, cheaper][results.cost_column].any():
        is_idle = not results.by_task[results.baseline, cheaper]["model_calls"].any()
        return f"{results.name(cheaper)} {'made no model call' if is_idle else 'costs nothing'}."
    ratio, interval, is_clear = _ratio(results, costlier, cheaper, results.cost_column)
    estimated = ", from estimated counts" if results.paired["usage_estimated"].any() else ""
    if results.has_costs:
        figure = f"is expected to cost {ratio} as much ({interval}{estimated})"
    else:
        figure = f"uses {ratio} the tokens ({interval}{estimated})"
    lead = f"{results.name(cheaper)} is cheaper" if is_clear else "Neither is clearly cheaper"
    reversals = (
        f" {case}, {results.name(costlier)} would be the cheaper."
        for case, column in _cache_extremes(results).items()
        if _mean(results, costlier, column) < _mean(results, cheaper, column)
    )
    return f"{lead}: {results.name(costlier)} {figure}.{''.join(reversals)}"


def _cache_extremes(results: Results) -> dict[str, str]:
    return {"With no cache": "cost_uncached_usd", "With a perfect cache": "cost_warm_usd"} if results.has_costs else {}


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
        ending = f", and {results.name(shown.ahead)} is ahead by {_gap(shown)}"
    else:
        shown = min(made.under_faults, key=lambda d: sum(_accuracy(results, d.fault, arm) for arm in top))
        ending = ", with no clear difference between them"
        if len(made.under_faults) > 1:
            ending += " under any fault"
    first, second = (f"{results.name(arm)} scores {percent(_accuracy(results, shown.fault, arm))}" for arm in top)
    gloss = "" if shown.fault == ABLATION else f" ({read_fault(shown.fault).in_words})"
    return f"Under {shown.fault}{gloss}, {first} and {second}{ending}."


def _recommendation(results: Results, ranked: list[Arm], requirements: Requirements) -> str:
    limits = []
    if requirements.max_latency is not None:
        if results.on_flex:
            return "No recommendation: --max-latency needs a run without the flex tier, whose calls wait in a queue."
        limits.append(f"{seconds(requirements.max_latency)} at the 95th percentile")
    if requirements.max_cost is not None:
        if not results.has_prices:
            return "No recommendation: --max-cost needs a price, so give --price or --price-as."
        limits.append(f"{dollars(requirements.max_cost)} for 1,000 questions")
    inside = f" inside {' and '.join(limits)}" if limits else ""
    is_wider = (requirements.margin or 0) > (results.manifest.requirements.margin or 0)
    if results.dropped and (limits or requirements.min_score is not None or is_wider):
        return "No recommendation: an agent that the race dropped may meet these terms. Resume with --no-race first."
    found = recommend(results, ranked, requirements)
    if not found.allowed:
        return f"No recommendation: no agent stays{inside}."
    if found.choice is None and all(arm.agent in results.not_recommendable for arm in found.allowed):
        return "No recommendation: no agent that was fully measured is left to choose."
    if len(found.allowed) == 1 and requirements.min_score is None:
        return f"{_RECOMMENDATION} {results.name(found.allowed[0])}, the only agent{inside}."
    among = f" of those{inside}" if len(found.allowed) < len(ranked) else ""
    within, hint = f"be within {requirements.margin or 0:g} points of the best{among}", "widen --margin"
    if requirements.min_score is not None:
        also = "" if requirements.margin is None or len(found.allowed) == 1 else f" and to {within}"
        within, hint = f"score at least {requirements.min_score:g}%{also or among}", "lower --min-score"
    if found.choice is None:
        return f"No recommendation yet: no agent is shown to {within}; run more tasks, or {hint}."
    cheapest = "cheapest measured agent" if results.not_recommendable else "cheapest agent"
    sentence = f"{_RECOMMENDATION} {results.name(found.choice)}, the {cheapest} shown to {within}."
    for case, column in _cache_extremes(results).items():
        other = _by(results, column, found.choice, *found.good_enough)[0]
        if other != found.choice:
            sentence += f" {case} it would be {results.name(other)}."
    return sentence
