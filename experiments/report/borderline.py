"""What the verdict says of borderline scores."""

from collections.abc import Iterator

from planfirst.experiments.analysis.borderline import Change, changes
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.figures import percent
from planfirst.experiments.storage.manifest import Requirements
from planfirst.util.text import plural

CAUTION = "Caution: "
HOW_TO_SETTLE = "`planfirst rescore DIR --judge MODEL` settles them."


def borderline_caution(results: Results, requirements: Requirements) -> Iterator[str]:
    if not (count := int(results.paired["borderline"].sum())):
        return
    scores = plural(count, "borderline score")
    arms = results.under(results.baseline)
    if len(arms) == 1:
        episodes = results.groups[results.baseline, arms[0]]
        low, high = (percent(episodes["score"].mask(episodes["borderline"], value).mean()) for value in (0, 1))
        if low != high:
            yield f"{CAUTION}its borderline scores could put that anywhere from {low} to {high}. {HOW_TO_SETTLE}"
    elif found := list(changes(results, requirements)):
        change = max(found, key=_importance)
        outcome = f"scored in favour of {results.name(change.favoured)}, {_outcome(results, change)}"
        yield f"{CAUTION}{scores} could change this verdict: {outcome}. {HOW_TO_SETTLE}"
    else:
        yield f"This verdict holds with the {scores} counted either way."


def _importance(change: Change) -> tuple[bool, ...]:
    before, after = change.before, change.after
    new_leader = after.leader != before.leader
    return new_leader, new_leader and after.leader is not None, after.recommended != before.recommended


def _outcome(results: Results, change: Change) -> str:
    before, after = change.before, change.after
    if after.leader != before.leader:
        return f"{results.name(after.leader)} would be the most accurate" if after.leader else "no agent would lead"
    if after.recommended != before.recommended:
        return f"{results.name(after.recommended) if after.recommended else 'no agent'} would be recommended"
    if after.is_inside_margin != before.is_inside_margin:
        return f"the two would {'' if after.is_inside_margin else 'not '}be shown to be within the margin"
    fault, _ = min(after.ahead_under_faults ^ before.ahead_under_faults)
    return f"the comparison under {fault} would differ"
