"""What could change the decision, the likeliest first."""

from collections.abc import Iterator
from itertools import islice

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.borderline import favouring
from planfirst.experiments.analysis.differences import compare_pair, ratio_of, verdict_comparisons
from planfirst.experiments.analysis.recommendation import is_inside
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.variants import rivals_in_verdict
from planfirst.experiments.report.borderline import CAUTION, HOW_TO_SETTLE, borderline_caution
from planfirst.experiments.report.decision import Decision, decide
from planfirst.experiments.report.figures import percent, span
from planfirst.experiments.report.views import episodes_view, linked, pair_view
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import ABLATION, read_fault
from planfirst.util.text import plural

MOST_RISKS = 3

_NOTABLE_GAP = 0.1
_NOTABLE_SAVING = 0.5


def risks(results: Results, requirements: Requirements, decision: Decision) -> list[str]:
    return list(islice(_all_risks(rivals_in_verdict(results), requirements, decision), MOST_RISKS))


def _all_risks(results: Results, requirements: Requirements, decision: Decision) -> Iterator[str]:
    if doubt := next(_doubtful_scores(results, requirements, decision), None):
        yield linked(f"Doubtful scores: {doubt}", "#only=borderline")
    if not (arm := decision.favourite) or arm not in results.under(results.baseline):
        return
    rivals = [other for other in verdict_comparisons(results).ranked if other != arm]
    faults = [fault for fault in results.faults if fault != results.baseline and arm in results.under(fault)]
    yield from (overtaken := list(_overtaken(results, arm, rivals, faults)))
    yield from _repeated_writes(results, arm, [results.baseline, *faults])
    # An open decision says so already, and an early stop has an interval of its own.
    if decision.is_made and not results.manifest.stopping_rule:
        yield from _few_tasks(results, arm, [other for other in rivals if is_inside(results, other, requirements)])
    yield from _a_bargain(results, arm, rivals)
    if not overtaken:
        yield from _worst_fault(results, arm, faults)
    yield from _untried(results)


def _doubtful_scores(results: Results, requirements: Requirements, decision: Decision) -> Iterator[str]:
    for text in borderline_caution(results, requirements):
        if text.startswith(CAUTION):
            yield text.removeprefix(CAUTION)
    # An agent may be shipped with no clear lead, so the choice can change where the verdict does not.
    if not (decision.choice and (count := int(results.paired["borderline"].sum()))):
        return
    for arm in results.under(results.baseline):
        if arm.agent in results.oracles:
            continue
        if (choice := decide(favouring(results, arm), requirements).choice) != decision.choice:
            outcome = f"the choice would be {results.name(choice)}" if choice else "no agent would be chosen yet"
            scores = plural(count, "borderline score")
            yield f"with {scores} counted in favour of {results.name(arm)}, {outcome}. {HOW_TO_SETTLE}"


def _overtaken(results: Results, arm: Arm, rivals: list[Arm], faults: list[str]) -> Iterator[str]:
    """The fault under which a rival is furthest ahead."""
    pairs = ((fault, other) for fault in faults for other in rivals if other in results.under(fault))
    leads = (compare_pair(results, fault, other, arm) for fault, other in pairs)
    if ahead := [lead for lead in leads if lead.gap.value >= _NOTABLE_GAP]:
        lead = max(ahead, key=lambda lead: lead.gap.value)
        name, other = results.name(arm), results.name(lead.ahead)
        own, theirs = (percent(results.score(lead.fault, each)) for each in (arm, lead.ahead))
        text = f"Failing tools: {_when(lead.fault)}, {name} scores {own} and {other} {theirs}."
        yield linked(text, pair_view(name, other, lead.fault))


def _repeated_writes(results: Results, arm: Arm, faults: list[str]) -> Iterator[str]:
    """A score may not show these, since a task need not say what must be left alone."""
    for fault in faults:
        if count := int((results.groups[fault, arm]["repeated_writes"] > 0).sum()):
            when = "with working tools" if read_fault(fault).is_baseline else _when(fault)
            episodes = plural(count, "episode")
            text = f"Repeated writes: {when}, {results.name(arm)} made the same write twice in {episodes}."
            yield linked(text, episodes_view(results, arm, fault, "repeated writes"))
            return


def _worst_fault(results: Results, arm: Arm, faults: list[str]) -> Iterator[str]:
    before = results.score(results.baseline, arm)
    scores = {fault: results.score(fault, arm) for fault in faults}
    if scores and before - scores[fault := min(scores, key=scores.__getitem__)] >= _NOTABLE_GAP:
        fall = f"{results.name(arm)} falls from {percent(before)} to {percent(scores[fault])}"
        text = f"Failing tools: {_when(fault)}, {fall}."
        yield linked(text, episodes_view(results, arm, fault, result="wrong"))


def _when(fault: str) -> str:
    return "when no tool finds anything" if fault == ABLATION else f"under {fault} ({read_fault(fault).in_words})"


def _few_tasks(results: Results, arm: Arm, rivals: list[Arm]) -> Iterator[str]:
    name, scores = results.name(arm), results.by_task[results.baseline, arm]["score"].dropna().to_numpy()
    leads = [compare_pair(results, results.baseline, other, arm) for other in rivals]
    leads, tasks = [lead for lead in leads if lead.gap.low <= 0], plural(len(scores), "task")
    if (lead := max(leads, key=lambda lead: lead.gap.high, default=None)) and lead.gap.high >= 0.01:
        other = results.name(lead.ahead)
        text = f"Too few tasks: on {tasks}, {other} could yet be up to {100 * lead.gap.high:.0f} points more accurate."
        yield linked(text, pair_view(name, other, results.baseline))
    elif (found := statistics.accuracy(scores)).high - found.low > _NOTABLE_GAP:
        text = f"Too few tasks: on {tasks}, the score of {name} is known only as {span(found.low, found.high)}."
        yield linked(text, episodes_view(results, arm, results.baseline))


def _a_bargain(results: Results, arm: Arm, rivals: list[Arm]) -> Iterator[str]:
    """The most accurate of those that cost far less, if it gets at least half as many right."""
    baseline = results.baseline
    for other in rivals:
        if other.agent in results.not_recommendable or (cost := results.cost_column_for([arm, other])) is None:
            continue
        share, score = ratio_of(results, baseline, other, arm, cost).value, results.score(baseline, other)
        if share <= _NOTABLE_SAVING and score >= results.score(baseline, arm) / 2:
            saving = f"costs {percent(1 - share)} less than {results.name(arm)}"
            scores = f"{percent(score)} to its {percent(results.score(baseline, arm))}"
            text = f"A tight budget: {results.name(other)} {saving}, and scores {scores}."
            yield linked(text, pair_view(results.name(arm), results.name(other), baseline))
            return


def _untried(results: Results) -> Iterator[str]:
    has_tools = results.paired["tool_calls"].any()
    if has_tools and all(read_fault(fault).is_baseline or fault == ABLATION for fault in results.manifest.grid.faults):
        yield "Untried faults: no tool failed now and then, as real ones do. Add `--faults error@0.2,wrong@0.2`."
