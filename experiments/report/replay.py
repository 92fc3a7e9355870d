"""A replay's findings, in words and as a table. Agreement is never called accuracy."""

import math

from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.replay import Versus
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.figures import in_points, percent, points
from planfirst.util.text import plural


def front_of(conclusion: Conclusion) -> int:
    """The place in `evidence.versus` of the arm that the decision is about, or else of the cheapest."""
    arms = [each.arm for each in conclusion.evidence.versus]
    return arms.index(conclusion.decision.favourite) if conclusion.decision.favourite in arms else 0


def word_versus(results: Results, found: Versus) -> str:
    name, turns = results.name(found.arm), plural(found.turns, "turn")
    missed = f", and made a read that was not recorded in {percent(found.missed)}" if found.missed else ""
    skipped = f" {plural(found.skipped, 'skipped row')} of the sheet could go either way." if found.skipped else ""
    agreement = f"{name} agrees with the recording in {percent(found.agreement)} of {turns}{missed}."
    return f"{agreement} {_word_gap(found)}{skipped}"


def _word_gap(found: Versus) -> str:
    value, low, high = found.gap
    gap = f"its gap in accuracy over {plural(found.conversations, 'conversation')}"
    either_way = ", whichever way its misses would have gone" if found.missed else ""
    if math.isnan(value):
        unmarked = plural(found.unmarked, "disagreement")
        return f"With {unmarked} unmarked, {gap} lies between {points(low)} and {points(high)} points{either_way}."
    marks = plural(found.marked, "model-judged mark" if found.is_judged else "mark")
    opening = (
        f"By {marks}, {found.better:,} for it and {found.worse:,} against" if found.marked else "With nothing to mark"
    )
    if found.missed or found.unfinished:
        return f"{opening}, {gap} lies between {points(low)} and {points(high)} points{either_way}."
    return f"{opening}, {gap} is {in_points(points(value))} (interval {points(low)} to {points(high)})."


def word_rerun(results: Results, conclusion: Conclusion) -> list[str]:
    """A loop on the recorded model disagrees by chance alone."""
    reruns = [each for each in conclusion.evidence.versus if each.arm == conclusion.evidence.rerun]
    return [f"A mere rerun, {results.name(each.arm)}, agrees in {percent(each.agreement)}." for each in reruns]
