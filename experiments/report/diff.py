"""The difference between two runs' figures, in words and a table."""

import math
from collections.abc import Iterator

from planfirst.experiments.analysis.between_runs import MEASURES, Paired, TwoRuns
from planfirst.experiments.analysis.gate import Measure, is_same
from planfirst.experiments.analysis.statistics import ALPHA, ROUGH_BELOW, Interval
from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.views import linked, pair_view
from planfirst.experiments.report.words import condition
from planfirst.util.text import plural

BASE, NEW = "base: ", "new: "  # before an arm's name, on the page


def task_changes(runs: TwoRuns) -> Iterator[str]:
    base, new = runs.contents
    if added := len(new - base):
        yield f"{plural(added, 'task')} only in the new run, whether added or edited, and so not compared"
    if runs.lacking:
        yield f"{plural(len(runs.lacking), 'task')} only in the base run"
    if learnt := len(base - new - {task.content for task in runs.lacking}):
        yield f"{plural(learnt, 'task')} left out of the new run, since its examples were learnt from them"


def side_names(runs: TwoRuns, pair: Paired) -> tuple[str, str]:
    return f"{BASE}{runs.base.name(pair.base.arm)}", f"{NEW}{runs.new.name(pair.new.arm)}"


def pair_name(runs: TwoRuns, pair: Paired) -> str:
    old, now = pair.base.arm, pair.new.arm
    agent = now.agent if old.agent == now.agent else f"{old.agent} → {now.agent}"
    return f"{agent} on {now.model}" if len(runs.new.manifest.grid.models) > 1 else agent


def changes_table(runs: TwoRuns) -> Table:
    cost = "tokens" if runs.cost_column == "tokens" else "cost"
    has_repeats = any(max(pair.mean_repeats) > 1 for pair in runs.pairs)
    has_harm = any(max(pair.means("harm")) > 0 for pair in runs.pairs)
    rows: dict[str, list[dict[str, str]]] = {}
    for pair in runs.pairs:
        cells = {"agent": pair_name(runs, pair), "tasks": f"{pair.tasks_played:,}"}
        if has_repeats:
            cells["repeats"] = " → ".join(map(show_repeats, pair.mean_repeats))
        score, column = ("agrees", "agrees") if runs.new.recorded else ("score", "accuracy")
        cells[score] = " → ".join(map(figures.percent, pair.means(column)))
        cells |= {name: _change(pair, each) for name, each in zip(("points", cost, "latency"), MEASURES, strict=True)}
        if has_harm:
            cells["harm"] = " → ".join(map(figures.percent, pair.means("harm")))
        view = pair_view(*side_names(runs, pair), pair.fault)
        rows.setdefault(condition(pair.fault), []).append({name: linked(cell, view) for name, cell in cells.items()})
    note = "The intervals are of these tasks alone, and each end holds 19 times in 20. Latency is the mean."
    if cost == "cost":
        note += " Cost is the expected bill."
    if any(pair.tasks_played < ROUGH_BELOW for pair in runs.pairs) and not has_repeats:
        note += f" Under {ROUGH_BELOW} tasks, the intervals of {cost} and latency are rough."
    sections = {caption: [list(cells.values()) for cells in section] for caption, section in rows.items()}
    return Table("From the base run to the new one", list(cells), sections, note)


def overall_change(runs: TwoRuns) -> str:
    """The headline where there is no limit."""
    scored = [pair for pair in runs.pairs if len(pair.values("accuracy")[0])]
    changed = [pair for pair in scored if not is_same(*pair.values("accuracy"))]
    if not changed:
        return "No task's score changed." if scored else "No task has a score in both runs."
    gaps = [(pair, pair.change("accuracy", ALPHA / 2 / len(changed))) for pair in changed]
    clear = [(gap.value, pair) for pair, gap in gaps if gap.low > 0 or gap.high < 0]
    if not clear:
        return "Some tasks flipped, but no agent's accuracy clearly changed."
    gap, worst = min(clear, key=lambda each: each[0])
    which, fault = "worse" if gap < 0 else "better", condition(worst.fault).lower()
    return f"{pair_name(runs, worst)} got {which} ({fault}): {_change(worst, 'accuracy')} points."


def show_repeats(mean: float) -> str:
    return figures.UNKNOWN if math.isnan(mean) else f"{round(mean, 1):g}"


def show_change(measure: Measure, change: Interval) -> str:
    value, low, high = change
    if math.isnan(value):
        return figures.UNKNOWN if math.isnan(low) else f"{figures.points(low)} to {figures.points(high)}"
    shown = {"accuracy": figures.points, "harm": figures.percent}.get(measure, _rise)
    return shown(value) if math.isnan(low) else f"{shown(value)} ({shown(low)} to {shown(high)})"


def _change(pair: Paired, measure: Measure) -> str:
    return "same" if is_same(*pair.values(measure)) else show_change(measure, pair.change(measure))


def _rise(ratio: float) -> str:
    return f"{figures.points(ratio - 1)}%"
