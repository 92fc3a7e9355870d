"""The difference between two runs, in words and tables."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from planfirst.experiments.analysis.between_runs import Check, Paired, TwoRuns
from planfirst.experiments.analysis.gate import Measure, Outcome
from planfirst.experiments.analysis.statistics import ROUGH_BELOW
from planfirst.experiments.report import figures
from planfirst.experiments.report.tables import Table, condition
from planfirst.util.text import clipped, plural

MOST_FLIPS_SHOWN = 20

_HEADLINES: dict[Outcome, str] = {
    "holds": "Passed: every limit is shown to hold.",
    "broken": "Failed: a limit is shown to be broken.",
    "unknown": "Undecided: the data cannot tell whether the limits hold.",
}


def task_changes(runs: TwoRuns) -> Iterator[str]:
    base, new = runs.contents
    if added := len(new - base):
        yield f"{plural(added, 'task')} only in the new run, whether added or edited, and so not compared"
    if removed := len(base - new):
        yield f"{plural(removed, 'task')} only in the base run, and so not compared"


def changes_table(runs: TwoRuns) -> Table:
    cost = "tokens" if runs.cost_column == "tokens" else "cost"
    sections: dict[str, list[list[str]]] = {}
    for pair in runs.pairs:
        scores = " → ".join(figures.percent(side.mean() if len(side) else math.nan) for side in pair.values("accuracy"))
        changes = (_change(pair, measure) for measure in ("accuracy", "cost", "latency"))
        sections.setdefault(condition(pair.fault), []).append(
            [_name(runs, pair), f"{len(pair.new):,}", scores, *changes]
        )
    note = "Paired by task, with 95% intervals. Latency is the mean."
    if cost == "cost":
        note += " Cost is the expected bill."
    if any(len(pair.new) < ROUGH_BELOW for pair in runs.pairs):
        note += f" Under {ROUGH_BELOW} tasks, the intervals of {cost} and latency are rough."
    return Table(
        "From the base run to the new one", ["agent", "tasks", "score", "points", cost, "latency"], sections, note
    )


def flips_table(flipped: pd.DataFrame) -> Table | None:
    if flipped.empty:
        return None
    worst_first = flipped.assign(gap=flipped["new_score"] - flipped["base_score"]).sort_values("gap", kind="stable")
    sections: dict[str, list[list[str]]] = {}
    for row in worst_first.head(MOST_FLIPS_SHOWN).to_dict("records"):
        agent = f"{row['agent']} on {row['model']}" if flipped["model"].nunique() > 1 else row["agent"]
        answers = (_line(row[name]) for name in ("base_answer", "new_answer"))
        caption = f"{'Worse' if row['gap'] < 0 else 'Better'}: {agent}, {condition(row['fault']).lower()}"
        sections.setdefault(caption, []).append([row["new_task_id"], _line(row["question"]), *answers])
    worse = int((worst_first["gap"] < 0).sum())
    note = f"{worse:,} worse and {len(flipped) - worse:,} better."
    if len(flipped) > MOST_FLIPS_SHOWN:
        note += " --format json lists them all."
    headings = ["task", "question", "base answer", "new answer"]
    return Table("Tasks that flipped", headings, sections, note, tuple(headings))


def gate_sentences(runs: TwoRuns, checks: Sequence[Check], outcome: Outcome) -> list[str]:
    """The headline, and a sentence for each check that does not hold, the broken ones first."""
    failing = sorted(
        (each for each in checks if each.finding.outcome != "holds"), key=lambda each: each.finding.outcome
    )
    sentences = [_HEADLINES[outcome], *(_sentence(runs, each) for each in failing)]
    if runs.unmatched:
        sentences.append(f"Not compared, since only one run has them: {', '.join(runs.unmatched)}.")
    fewest = min(len(pair.new) for pair in runs.pairs)
    if outcome == "holds" and fewest < ROUGH_BELOW:
        sentences.append(
            f"That rests on {plural(fewest, 'task')}. Runs with the same results pass, however few they have."
        )
    return sentences


def _sentence(runs: TwoRuns, check: Check) -> str:
    pair, measure = check.pair, check.measure
    subject = f"{_name(runs, pair)}, {condition(pair.fault).lower()}"
    if pair.lost and check.finding.outcome == "unknown":
        return f"{subject}: {plural(pair.lost, 'task')} did not finish in both runs. Resume them first."
    if not len(pair.values(measure)[0]):
        return f"{subject}: its {measure} was not measured in both runs."
    unit, limit = (
        (" points", f"a drop of {check.limit:g}") if measure == "accuracy" else ("", f"a rise of {check.limit:g}%")
    )
    found = f"{subject}: {measure} changed by {_change(pair, measure)}{unit}"
    if check.finding.outcome == "broken":
        return f"{found}, which is more than {limit}."
    return f"{found}, against a limit of {limit}. About {check.finding.tasks_needed:,} tasks would tell."


def _name(runs: TwoRuns, pair: Paired) -> str:
    old, now = pair.base_arm, pair.new_arm
    agent = now.agent if old.agent == now.agent else f"{old.agent} → {now.agent}"
    return f"{agent} on {now.model}" if len(runs.new.manifest.grid.models) > 1 else agent


def _change(pair: Paired, measure: Measure) -> str:
    base, new = pair.values(measure)
    if len(base) and (base == new).all():
        return "same"
    value, low, high = pair.change(measure)
    if math.isnan(value):
        return figures.UNKNOWN
    shown = figures.points if measure == "accuracy" else _rise
    return shown(value) if math.isnan(low) else f"{shown(value)} ({shown(low)} to {shown(high)})"


def _rise(ratio: float) -> str:
    return f"{figures.points(ratio - 1)}%"


def _line(text: object) -> str:
    return clipped(" ".join(text.split()), 80) if isinstance(text, str) else "(no answer)"
