"""The tables, as plain text in rows, for the terminal, the page and Markdown alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import reference, summary, summary_by
from planfirst.experiments.analysis.trials import by_trial
from planfirst.experiments.report import figures
from planfirst.experiments.report.money import what_if
from planfirst.experiments.report.views import episodes_view, linked, pair_view
from planfirst.experiments.report.words import ENDINGS, condition, model_name
from planfirst.experiments.storage.store import Arm
from planfirst.faults.spec import read_fault
from planfirst.util.text import plural

Row = Mapping[Any, Any]
Columns = dict[str, Callable[[Row], str]]
Tags = Mapping[str, str | Callable[[Row], str]]  # by heading: the tag of the episodes that the column counts


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    sections: dict[str, list[list[str]]]  # rows under a caption, which may be empty
    note: str = ""
    text_columns: tuple[str, ...] = ("agent", "versus", "ended")  # aligned left


def heading(results: Results) -> str:
    return f"{results.manifest.tasks_spec or 'your tasks'} · {', '.join(map(model_name, results.manifest.grid.models))}"


_MAIN_COLUMNS: Columns = {
    "score": lambda row: figures.percent(row["accuracy"]),
    "95% range": lambda row: figures.span(row["accuracy_low"], row["accuracy_high"]),
    "tokens": lambda row: figures.estimate_mark(row["usage_estimated"]) + figures.number(row["tokens"]),
    "ratio": lambda row: figures.times(row["token_ratio"]),
    "calls": lambda row: figures.number(row["model_calls"], 1),
    "latency": lambda row: figures.seconds(row["latency_median_s"]),
    "ended": lambda row: ", ".join(f"{count}\u00a0{ENDINGS[status]}" for status, count in row["endings"].items()),
}


def main_table(results: Results) -> Table:
    note = (
        "Tokens and model calls are means for a question, and latency is the median. "
        f"The ratio is of tokens, to {results.name(reference(results, results.baseline))}'s."
    )
    if results.has_conversations:
        note = note.replace("a question", "a whole conversation")
    title = "Model-judged accuracy, and cost" if results.manifest.model_judged else "Accuracy and cost"
    return by_fault(title, results, summary(results), _MAIN_COLUMNS, note)


def slice_table(results: Results, column: str) -> Table:
    frame = summary_by(results, column)
    sections: dict[str, list[list[str]]] = {}
    for row in frame[frame["fault"] == results.baseline].to_dict("records"):
        cells = _cells(
            results, row, _MAIN_COLUMNS, dict.fromkeys(["agent", *_MAIN_COLUMNS], f"{column} = {row['slice']}")
        )
        sections.setdefault(f"{column} = {row['slice']}, {plural(row['tasks'], 'task')}", []).append(cells)
    note = f"{condition(results.baseline)}. Slices are not tested: among many, some gaps appear by chance."
    return Table(f"By {column}", ["agent", *_MAIN_COLUMNS], sections, note)


def conversation_table(results: Results) -> Table | None:
    if not results.has_conversations:
        return None
    frame, repeats = summary(results), results.manifest.grid.repeats
    columns: Columns = {
        "turns": lambda row: figures.number(row["turns"], 1),
        "tokens a reply": lambda row: figures.number(row["tokens"] / row["turns"]),
        "wait for a reply": lambda row: figures.seconds(row["reply_latency_median_s"]),
        "slowest 5%": lambda row: figures.seconds(row["slowest_reply_p95_s"]),
    }
    note = (
        "The wait is the median of each conversation's mean. The slowest 5% are of each conversation's longest wait, "
        "which is what --max-latency limits."
    )

    def share(name: str) -> Callable[[Row], str]:
        return lambda row: figures.percent(row[name])

    if repeats > 1:
        columns |= {f"pass^{k}": share(f"pass^{k}") for k in sorted({1, 2, (repeats + 1) // 2, repeats})}
        note += " pass^k is the chance that k tries at a task are all right."
    return by_fault("Conversations", results, frame, columns, note)


def race_table(results: Results) -> Table | None:
    rows: list[list[str]] = [
        [
            linked(results.name(arm), pair_view(results.name(drop.conqueror), results.name(arm), results.baseline)),
            f"{drop.tasks:,}",
            figures.percent(drop.score),
            results.name(drop.conqueror),
            figures.percent(drop.conquerors_score),
        ]
        for arm, drop in results.dropped.items()
    ]
    headings = ["agent", "after tasks", "its score", "beaten by", "whose score was"]
    note = "These are in no other table. A gap at the moment of a drop tends to be overstated."
    return Table("Dropped from the race", headings, {"": rows}, note, ("agent", "beaten by")) if rows else None


def trial_table(results: Results) -> Table | None:
    if (frame := by_trial(results.drafts)).empty:
        return None
    columns: Columns = {
        "trial": lambda row: str(row["trial"]),
        "score": lambda row: figures.percent(row["accuracy"]),
        "tokens": lambda row: figures.number(row["tokens"]),
        **({"per 1,000": lambda row: figures.dollars(row["usd_per_1000_uncached"])} if results.has_costs else {}),
        "wrong→right": lambda row: str(row["wrong_to_right"]),
        "right→wrong": lambda row: str(row["right_to_wrong"]),
    }
    note = "Each trial's answer, its cost by then with no cache, and how many episodes changed since the last trial."
    return by_fault("By trial", results, frame, columns, note)


def hand_off_table(results: Results) -> Table | None:
    if results.paired["handed_off"].isna().all():
        return None
    columns: Columns = {
        "handed off": lambda row: figures.percent(row["handed_off"]),
        "score on the rest": lambda row: figures.percent(row["accuracy_when_kept"]),
    }
    note = "Elsewhere, a handed-off episode is scored on the answer that it would have given."
    return by_fault(
        "Handed off to a person",
        results,
        summary(results).dropna(subset="handed_off"),
        columns,
        note,
        {"handed off": "handed off"},
    )


def success_table(results: Results) -> Table | None:
    """Where an environment gives part marks, the score is not the share of tasks done."""
    if not results.manifest.scored_by_world or results.paired["score"].isin([0, 1]).all():
        return None
    columns: Columns = {
        "score": lambda row: figures.percent(row["accuracy"]),
        "success rate": lambda row: figures.percent(row["success"]),
    }
    return by_fault("Score and success", results, summary(results), columns, "Success is a full score.")


def borderline_table(results: Results) -> Table | None:
    if not results.paired["borderline"].any():
        return None
    columns: Columns = {
        "borderline": lambda row: figures.percent(row["borderline"]),
        "score": lambda row: figures.percent(row["accuracy"]),
        "if all are wrong": lambda row: figures.percent(row["accuracy_if_borderline_wrong"]),
        "if all are right": lambda row: figures.percent(row["accuracy_if_borderline_right"]),
    }
    note = "The rules were unsure of these answers. `planfirst export DIR --borderline` lists them."
    frame = summary(results)
    doubted = frame.groupby("fault")["borderline"].transform("any")
    return by_fault("Borderline scores", results, frame[doubted], columns, note, {"borderline": "borderline"})


def own_tests_table(results: Results) -> Table | None:
    if results.paired["own_tests_passed"].isna().all():
        return None
    columns: Columns = {
        "passed": lambda row: figures.percent(row["own_tests_passed"]),
        "of those, wrong": lambda row: figures.percent(row["wrong_when_own_tests_passed"]),
        "of the rest, right": lambda row: figures.percent(row["right_when_own_tests_failed"]),
    }
    note = "The code that was handed in, by the agent's own tests. The hidden tests say what is right and wrong."
    return by_fault("Its own tests", results, summary(results).dropna(subset="own_tests_passed"), columns, note)


def headline_tables(results: Results, slice_by: str | None) -> dict[str, Table]:
    """The tables that the terminal shows too."""
    if not results.groups:
        return {}
    tables = {
        "main": main_table(results),
        "race": race_table(results),
        "conversations": conversation_table(results),
        "success": success_table(results),
        "borderline": borderline_table(results),
        "cost": cost_table(results),
        "slice": slice_table(results, slice_by) if slice_by else None,
        "trial": trial_table(results),
        "hand_off": hand_off_table(results),
        "own_tests": own_tests_table(results),
    }
    return {name: table for name, table in tables.items() if table}


def cost_table(results: Results) -> Table | None:
    if not results.paired[["cost_usd", "cost_uncached_usd"]].any(axis=None):
        return None

    def cost(name: str, times: int = 1) -> Callable[[Row], str]:
        return lambda row: figures.estimate_mark(row["usage_estimated"]) + figures.dollars(times * row[name])

    columns = {
        "expected": cost("usd_per_1000_expected"),
        "no cache": cost("usd_per_1000_uncached"),
        "warm cache": cost("usd_per_1000_warm"),
        "billed": cost("usd_per_1000"),
        "1,000 right answers": cost("usd_per_correct_expected", 1000),
    }
    note = (
        "Expected is the bill with a realistic prompt cache. The verdict and the right answers use it. "
        "Billed depends on the order in which the server saw our calls, so do not compare agents on it."
    )
    title = ", ".join(filter(None, [f"Dollars for 1,000 {results.unit}s", what_if(results)]))
    return by_fault(title, results, summary(results), columns, note)


def by_fault(
    title: str, results: Results, frame: pd.DataFrame, columns: Columns, note: str = "", tags: Tags | None = None
) -> Table:
    """A section for each fault, and in it a row for each arm."""
    sections: dict[str, list[list[str]]] = {}
    for row in frame.to_dict("records"):
        fault, arm = row["fault"], Arm(row["agent"], row["model"])
        label = f" ({fault})" if fault != results.baseline and read_fault(fault).is_baseline else ""
        scores = results.by_task[fault, arm]["score"]
        scored = f" ({scores.count():,} scored)" if 0 < scores.count() < len(scores) else ""
        caption = f"{condition(fault)}{label}, {plural(len(scores), 'task')}{scored}"
        sections.setdefault(caption, []).append(_cells(results, row, columns, tags or {}))
    return Table(title, ["agent", *columns], sections, note)


def _cells(results: Results, row: Row, columns: Columns, tags: Tags) -> list[str]:
    arm, cells = Arm(row["agent"], row["model"]), []
    for heading, text in {"agent": results.name(arm), **{name: cell(row) for name, cell in columns.items()}}.items():
        tag = tags.get(heading, "")
        view = episodes_view(results, arm, row["fault"], tag if isinstance(tag, str) else tag(row))
        cells.append(text if text in (figures.UNKNOWN, figures.NONE) else linked(text, view))
    return cells
