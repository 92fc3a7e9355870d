"""The difference between two runs, in words and tables."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from planfirst.experiments.analysis.between_runs import Check, Obstacle, Paired, TwoRuns
from planfirst.experiments.analysis.gate import Measure, Outcome
from planfirst.experiments.analysis.statistics import ALPHA, ROUGH_BELOW, holm, p_value
from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.views import linked, pair_view
from planfirst.experiments.report.words import condition
from planfirst.util.text import clipped, plural

MOST_FLIPS_SHOWN = 20
BASE, NEW = "base: ", "new: "  # before an arm's name, on the page

_SAME = "same"
_FEW_TO_BE_THE_SAME = 60  # with no flip in so many tasks, a drop of 5 points is unlikely
_HEADLINES: dict[Outcome, str] = {
    "holds": "Passed: every limit is shown to hold.",
    "broken": "Failed: a limit is shown to be broken.",
    "unknown": "Undecided: the data cannot tell whether the limits hold.",
}
_OBSTACLES: dict[Obstacle, str] = {
    "not measured": "{subject}: its {measure} was not measured in both runs.",
    "scored differently": "The runs were scored differently. Give both the same scorer with `planfirst rescore`.",
    "no price": "The models differ, so cost needs the price of each. Run both with --price, and no --price-as.",
    "unfinished": "{subject}: {lost} did not finish, or got no score, in one of the runs. Resume it first.",
    "tasks changed": "Too many tasks were edited for the rest to stand for all. Run the base on the new ones.",
    "unmarked": "{subject}: the replays leave its accuracy open. Mark both runs' disagreements, or replay more.",
    "replaced": "An agent, model or fault seems to have been replaced, and was not compared. Give both runs the same.",
}


def task_changes(runs: TwoRuns) -> Iterator[str]:
    base, new = runs.contents
    if added := len(new - base):
        yield f"{plural(added, 'task')} only in the new run, whether added or edited, and so not compared"
    if removed := len(base - new):
        yield f"{plural(removed, 'task')} only in the base run, and so not compared"


def side_names(runs: TwoRuns, pair: Paired) -> tuple[str, str]:
    return f"{BASE}{runs.base.name(pair.base_arm)}", f"{NEW}{runs.new.name(pair.new_arm)}"


def changes_table(runs: TwoRuns) -> Table:
    cost = "tokens" if runs.cost_column == "tokens" else "cost"
    sections: dict[str, list[list[str]]] = {}
    for pair in runs.pairs:
        sides = (pair.base["agrees"], pair.new["agrees"]) if runs.new.recorded else pair.values("accuracy")
        scores = " → ".join(figures.percent(side.mean() if len(side) else math.nan) for side in sides)
        changes = (_change(pair, measure) for measure in ("accuracy", "cost", "latency"))
        view = pair_view(*side_names(runs, pair), pair.fault)
        cells = [_name(runs, pair), f"{len(pair.new):,}", scores, *changes]
        sections.setdefault(condition(pair.fault), []).append([linked(cell, view) for cell in cells])
    note = "Paired by task, with 95% intervals. Latency is the mean."
    if cost == "cost":
        note += " Cost is the expected bill."
    if any(len(pair.new) < ROUGH_BELOW for pair in runs.pairs):
        note += f" Under {ROUGH_BELOW} tasks, the intervals of {cost} and latency are rough."
    headings = ["agent", "tasks", "agrees" if runs.new.recorded else "score", "points", cost, "latency"]
    return Table("From the base run to the new one", headings, sections, note)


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


def overall_change(runs: TwoRuns) -> str:
    """The headline where there is no limit."""
    gaps = [(pair, pair.values("accuracy")[1] - pair.values("accuracy")[0]) for pair in runs.pairs]
    gaps = [(pair, each) for pair, each in gaps if len(each)]
    if not any(each.any() for _, each in gaps):
        return "No task's score changed." if gaps else "No task has a score in both runs."
    adjusted = holm([p_value(each) for _, each in gaps])
    clear = [pair for (pair, _), p in zip(gaps, adjusted, strict=True) if p < ALPHA]
    if not clear:
        return "Some tasks flipped, but no agent's accuracy clearly changed."
    worst = min(clear, key=lambda pair: pair.change("accuracy").value)
    which = "worse" if worst.change("accuracy").value < 0 else "better"
    return f"{_name(runs, worst)} got {which} ({condition(worst.fault).lower()}): {_change(worst, 'accuracy')} points."


def gate_sentences(runs: TwoRuns, checks: Sequence[Check], outcome: Outcome) -> list[str]:
    """The headline, and a sentence for each check that does not hold, the broken ones first."""
    failing = sorted(
        (each for each in checks if each.finding.outcome != "holds"), key=lambda each: each.finding.outcome
    )
    sentences = [_HEADLINES[outcome], *dict.fromkeys(_sentence(runs, each) for each in failing)]
    if unmatched := [name for gone, added in runs.unmatched.values() for name in (*gone, *added)]:
        sentences.append(f"Not compared, since only one run has them: {', '.join(unmatched)}.")
    same = [each.pair for each in checks if _change(each.pair, each.measure) == _SAME]
    if outcome == "holds" and same:
        sentences[0] = "Passed: each limit is shown to hold, or its measure is the same on every task."
        if (fewest := min(len(pair.new) for pair in same)) < _FEW_TO_BE_THE_SAME:
            sentences.append(f"That is on only {plural(fewest, 'task')}, so a rare change could be missed.")
    return sentences


def _sentence(runs: TwoRuns, check: Check) -> str:
    pair, measure = check.pair, check.measure
    subject = f"{_name(runs, pair)}, {condition(pair.fault).lower()}"
    if check.obstacle:
        return _OBSTACLES[check.obstacle].format(subject=subject, measure=measure, lost=plural(pair.lost, "task"))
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
        return _SAME
    value, low, high = pair.change(measure)
    if math.isnan(value):
        return figures.UNKNOWN if math.isnan(low) else f"{figures.points(low)} to {figures.points(high)}"
    shown = figures.points if measure == "accuracy" else _rise
    return shown(value) if math.isnan(low) else f"{shown(value)} ({shown(low)} to {shown(high)})"


def _rise(ratio: float) -> str:
    return f"{figures.points(ratio - 1)}%"


def _line(text: object) -> str:
    return clipped(" ".join(text.split()), 80) if isinstance(text, str) else "(no answer)"
