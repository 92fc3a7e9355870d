"""What could change the decision, the likeliest first."""

from collections.abc import Iterator

from planfirst.experiments.analysis.differences import compare_pair
from planfirst.experiments.analysis.evidence import SMALLEST_GAP_OF_INTEREST, Evidence
from planfirst.experiments.analysis.harm import HARMS
from planfirst.experiments.analysis.notices import Notice, notice
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import ABLATION
from planfirst.util.text import clipped

_LONGEST_QUOTATION = 80  # characters
_NOTABLE_GAP = 0.1
_NOTABLE_SAVING = 0.5


def find_harm(results: Results, decision: Decision) -> Iterator[Notice]:
    """Each kind that the favourite did, under the fault where it did most, with an example."""
    arm = decision.favourite
    faults = [fault for fault, other in results.groups if other == arm]
    if results.has_writes and not results.has_faults:
        yield notice("untried_harm")
    if arm is None or not faults:
        return
    for kind in HARMS:
        counts = {fault: int((results.harms[fault, arm][kind] > 0).sum()) for fault in faults}
        fault = max(counts, key=counts.__getitem__)
        if counts[fault]:
            episodes = results.groups[fault, arm]
            example = episodes[results.harms[fault, arm][kind] > 0].iloc[0]
            said = clipped(example["answer"], _LONGEST_QUOTATION) if isinstance(example["answer"], str) else None
            found = {"count": counts[fault], "episodes": len(episodes), "task": example["task_id"], "said": said}
            yield notice(kind.replace(" ", "_"), arm, fault=fault, **found)
    unclear = {fault: int(results.groups[fault, arm]["false_claim"].isna().sum()) for fault in faults}
    if any(unclear.values()):
        fault = max(unclear, key=unclear.__getitem__)
        yield notice("unclear_claims", arm, fault=fault, count=unclear[fault])


def find_risks(results: Results, evidence: Evidence, decision: Decision) -> Iterator[Notice]:
    arm = decision.favourite
    if arm is None or arm not in evidence.standings:
        return
    rivals = [other for other in evidence.ranked if other != arm]
    faults = [fault for fault in results.faults if fault != evidence.fault and arm in results.under(fault)]
    overtaken = list(_find_overtaking(results, arm, rivals, faults))
    yield from overtaken
    # An open decision says so already, and an early stop has an interval of its own.
    if decision.choice and not evidence.pair_test:
        yield from _check_task_count(results, evidence, arm)
    yield from _find_bargain(evidence, arm, rivals)
    if faults and not overtaken:
        worst = min(faults, key=lambda fault: results.score(fault, arm))
        before, after = results.score(evidence.fault, arm), results.score(worst, arm)
        if before - after >= _NOTABLE_GAP:
            yield notice("falls_under_fault", arm, fault=worst, before=before, after=after)
    is_said = results.has_writes and not results.has_faults  # as untried harm
    if results.paired["tool_calls"].any() and set(results.injected_faults) <= {ABLATION} and not is_said:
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
    if widest and widest.gap.high >= SMALLEST_GAP_OF_INTEREST:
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
