"""The tables that the terminal can show, as the page and the Markdown summary do."""

import math
from collections.abc import Callable

import pandas as pd

from planfirst.experiments.analysis.harm import OUTCOMES
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import reference, summary, summary_by
from planfirst.experiments.analysis.trials import by_trial
from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Columns, Row, Table, by_fault, linked_cells, percent_of
from planfirst.experiments.report.views import Counts, linked, pair_view
from planfirst.experiments.report.words import ENDINGS, OUTCOME_MEANINGS, condition, model_name
from planfirst.util.text import plural

_MOST_FAULTS_SHOWN = 2


def heading(results: Results) -> str:
    return f"{results.manifest.tasks_spec or 'your tasks'} · {', '.join(map(model_name, results.manifest.grid.models))}"


MAIN_COLUMNS: Columns = {
    "score": percent_of("accuracy"),
    "95% interval": lambda row: figures.span(row["accuracy_low"], row["accuracy_high"]),
    "tokens": lambda row: figures.estimate_mark(row["usage_estimated"]) + figures.number(row["tokens"]),
    "ratio": lambda row: figures.times(row["token_ratio"]),
    "calls": lambda row: figures.number(row["model_calls"], 1),
    "latency": lambda row: figures.seconds(row["latency_median_s"]),
    "ended": lambda row: Counts.of(
        {f"ended: {ENDINGS[status]}": f"{count}\u00a0{ENDINGS[status]}" for status, count in row["endings"].items()}
    ),
}


REPLAY_COLUMNS: Columns = {
    "agrees": percent_of("agreement"),
    "same writes": percent_of("same_writes"),
    "missed": percent_of("missed"),
}
_REPLAY_NOTE = "agreement with the recording is not accuracy; a turn missed if it made a read that no recording holds"


def _main_columns(results: Results) -> Columns:
    if not results.recorded:
        return MAIN_COLUMNS
    return {
        **REPLAY_COLUMNS,
        **{name: cell for name, cell in MAIN_COLUMNS.items() if name not in ("score", "95% interval")},
    }


def main_table(results: Results) -> Table:
    unit = "whole conversation" if results.has_conversations else results.unit
    note = (
        f"Tokens and model calls are means for a {unit}, and latency is the median. "
        f"The ratio is of tokens, to {results.name(reference(results, results.baseline))}'s."
    )
    title = "Model-judged accuracy, and cost" if results.manifest.model_judged else "Accuracy and cost"
    if results.recorded:
        title, note = "Agreement and cost", f"{note} {_REPLAY_NOTE.capitalize()}."
    tags = {"agrees": "agrees", "same writes": "made the same writes", "missed": "made an unrecorded call"}
    return by_fault(title, results, summary(results), _main_columns(results), note, tags)


def brief_table(results: Results) -> Table:
    """A row for each arm, with all that a choice rests on."""
    frame = summary(results)
    others = [fault for fault in results.faults if fault != results.baseline]
    measure = "agreement" if results.recorded else "accuracy"
    scores = {fault: frame[frame["fault"] == fault].set_index(["agent", "model"])[measure] for fault in others}
    if len(others) > _MOST_FAULTS_SHOWN:
        scores = {"worst fault": pd.concat(scores.values(), axis=1).min(axis=1)}
    harm = frame.groupby(["agent", "model"])["harm"].max()

    def of_arm(shares: "pd.Series[float]") -> Callable[[Row], str]:
        return lambda row: figures.percent(shares.get((row["agent"], row["model"]), math.nan))

    columns = {name: cell for name, cell in _main_columns(results).items() if name not in ("calls", "ended")}
    if results.has_costs:
        columns["per 1,000"] = lambda row: figures.dollars(row["usd_per_1000_expected"])
    columns |= {name: of_arm(shares) for name, shares in scores.items()}
    compared_with = results.name(reference(results, results.baseline))
    notes = [
        f"Tokens are a {results.unit}'s mean, and the ratio is to {compared_with}'s",
        _REPLAY_NOTE if results.recorded else "",
    ]
    if others:
        notes.append(f"a fault's column is the {'agreement' if results.recorded else 'score'} under it")
    if results.has_writes or harm.any():
        columns["harm"] = of_arm(harm)
        notes.append("harm is the share of episodes, at worst")
    if results.has_costs and what_if(results):
        notes.append(f"dollars are {what_if(results)}")
    note = f"{'; '.join(filter(None, notes))}."
    return by_fault("", results, frame[frame["fault"] == results.baseline], columns, note)


def outcome_table(results: Results) -> Table | None:
    seen = [outcome for outcome in OUTCOMES if (results.paired["outcome"] == outcome).any()]
    columns: Columns = {outcome: percent_of(f"outcome_{outcome.replace(' ', '_')}") for outcome in seen}
    note = " ".join(f"{outcome.capitalize()}: {OUTCOME_MEANINGS[outcome]}" for outcome in seen if outcome != "right")
    tags: dict[str, str] = {outcome: f"outcome: {outcome}" for outcome in seen}
    return by_fault("How episodes ended", results, summary(results), columns, note, tags) if seen else None


def slice_table(results: Results, column: str) -> Table:
    frame = summary_by(results, column)
    sections: dict[str, list[list[str]]] = {}
    for row in frame[frame["fault"] == results.baseline].to_dict("records"):
        cells = linked_cells(
            results, row, MAIN_COLUMNS, dict.fromkeys(["agent", *MAIN_COLUMNS], f"{column} = {row['slice']}")
        )
        sections.setdefault(f"{column} = {row['slice']}, {plural(row['tasks'], 'task')}", []).append(cells)
    note = f"{condition(results.baseline)}. Slices are not tested: among many, some gaps appear by chance."
    return Table(f"By {column}", ["agent", *MAIN_COLUMNS], sections, note)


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

    if repeats > 1:
        columns |= {f"pass^{k}": percent_of(f"pass^{k}") for k in sorted({1, 2, (repeats + 1) // 2, repeats})}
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
        "score": percent_of("accuracy"),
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
        "handed off": percent_of("handed_off"),
        "score on the rest": percent_of("accuracy_when_kept"),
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
        "score": percent_of("accuracy"),
        "success rate": percent_of("success"),
    }
    return by_fault("Score and success", results, summary(results), columns, "Success is a full score.")


def borderline_table(results: Results) -> Table | None:
    if not results.paired["borderline"].any():
        return None
    columns: Columns = {
        "borderline": percent_of("borderline"),
        "score": percent_of("accuracy"),
        "if all are wrong": percent_of("accuracy_if_borderline_wrong"),
        "if all are right": percent_of("accuracy_if_borderline_right"),
    }
    note = "The rules were unsure of these answers. `planfirst export DIR --borderline` lists them."
    frame = summary(results)
    doubted = frame.groupby("fault")["borderline"].transform("any")
    return by_fault("Borderline scores", results, frame[doubted], columns, note, {"borderline": "borderline"})


def own_tests_table(results: Results) -> Table | None:
    if results.paired["own_tests_passed"].isna().all():
        return None
    columns: Columns = {
        "passed": percent_of("own_tests_passed"),
        "of those, wrong": percent_of("wrong_when_own_tests_passed"),
        "of the rest, right": percent_of("right_when_own_tests_failed"),
    }
    note = "The code that was handed in, by the agent's own tests. The hidden tests say what is right and wrong."
    return by_fault("Its own tests", results, summary(results).dropna(subset="own_tests_passed"), columns, note)


def headline_tables(results: Results, slice_by: str | None) -> dict[str, Table]:
    """The tables that the terminal shows too, with --details."""
    if not results.groups:
        return {}
    tables = {
        "main": main_table(results),
        "outcomes": outcome_table(results),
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


def brief_tables(results: Results, slice_by: str | None) -> dict[str, Table]:
    if not results.groups:
        return {}
    return {"main": brief_table(results)} | ({"slice": slice_table(results, slice_by)} if slice_by else {})


def what_if(results: Results) -> str:
    """Empty if the dollars are the run's own."""
    price = next(iter(results.prices.values()), None)
    return f"if priced as {price.source.partition(',')[0]}" if results.repriced and price else ""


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
    }
    if not results.recorded:
        columns["1,000 right answers"] = cost("usd_per_correct_expected", 1000)
    note = (
        "Expected is the bill with a realistic prompt cache. The verdict and the right answers use it. "
        "Billed depends on the order in which the server saw our calls, so do not compare agents on it."
    )
    title = ", ".join(filter(None, [f"Dollars for 1,000 {results.unit}s", what_if(results)]))
    return by_fault(title, results, summary(results), columns, note)
