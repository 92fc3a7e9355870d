"""What could change the decision, the likeliest first."""

from collections.abc import Iterator

from planfirst.experiments.analysis.differences import compare_pair
from planfirst.experiments.analysis.evidence import Evidence
from planfirst.experiments.analysis.notices import Notice, notice
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import ABLATION

_NOTABLE_GAP = 0.1
_NOTABLE_SAVING = 0.5


def find_risks(results: Results, evidence: Evidence, decision: Decision) -> Iterator[Notice]:
    arm = decision.favourite
    if arm is None or arm not in evidence.standings:
        return
    rivals = [other for other in evidence.ranked if other != arm]
    faults = [fault for fault in results.faults if fault != evidence.fault and arm in results.under(fault)]
    overtaken = list(_find_overtaking(results, arm, rivals, faults))
    yield from overtaken
    for fault in [evidence.fault, *faults]:
        # A score may not show these, since a task need not say what must be left alone.
        if count := int((results.groups[fault, arm]["repeated_writes"] > 0).sum()):
            yield notice("repeated_writes", arm, fault=fault, count=count)
            break
    # An open decision says so already, and an early stop has an interval of its own.
    if decision.choice and not evidence.pair_test:
        yield from _check_task_count(results, evidence, arm)
    yield from _find_bargain(evidence, arm, rivals)
    if faults and not overtaken:
        worst = min(faults, key=lambda fault: results.score(fault, arm))
        before, after = results.score(evidence.fault, arm), results.score(worst, arm)
        if before - after >= _NOTABLE_GAP:
            yield notice("falls_under_fault", arm, fault=worst, before=before, after=after)
    if results.paired["tool_calls"].any() and set(results.injected_faults) <= {ABLATION}:
        yield notice("untried_faults")


def _find_overtaking(results: Results, arm: Arm, rivals: list[Arm], faults: list[str]) -> Iterator[Notice]:
    """The fault under which a rival is furthest ahead."""
    pairs = [(fault, rival) for fault in faults for rival in rivals if rival in results.under(fault)]
    leads = [compare_pair(results, fault, rival, arm) for fault, rival in pairs]
    notable = [lead for lead in leads if lead.gap.value >= _NOTABLE_GAP]
    if notable:
        lead = max(notable, key=lambda lead: lead.gap.value)
        rivals_score, score = lead.scores
        yield notice("overtaken", arm, fault=lead.fault, rival=lead.ahead, score=score, rivals_score=rivals_score)


def _check_task_count(results: Results, evidence: Evidence, arm: Arm) -> Iterator[Notice]:
    fault, tasks, accuracy = evidence.fault, evidence.standings[arm].tasks, evidence.standings[arm].accuracy
    leads = [compare_pair(results, fault, rival, arm) for rival in evidence.inside_limits if rival != arm]
    widest = max((lead for lead in leads if lead.gap.low <= 0), key=lambda lead: lead.gap.high, default=None)
    if widest and widest.gap.high >= 0.01:
        yield notice("rival_may_be_better", arm, fault=fault, tasks=tasks, rival=widest.ahead, gap=widest.gap.high)
    elif accuracy.high - accuracy.low > _NOTABLE_GAP:
        yield notice("wide_interval", arm, fault=fault, tasks=tasks, accuracy=accuracy)


def _find_bargain(evidence: Evidence, arm: Arm, rivals: list[Arm]) -> Iterator[Notice]:
    """The most accurate of those that cost far less, if it gets at least half as many right."""
    fault, score = evidence.fault, evidence.standings[arm].accuracy.value
    for rival in evidence.keep_measured(rivals):
        share, theirs = evidence.compare_cost(rival, arm), evidence.standings[rival].accuracy.value
        if share <= _NOTABLE_SAVING and theirs >= score / 2:
            yield notice("bargain", arm, fault=fault, rival=rival, saving=1 - share, score=score, rivals_score=theirs)
            return
