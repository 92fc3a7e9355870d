"""Tables for a paper: few columns, each figure with its interval."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from planfirst.experiments.analysis.differences import differences
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import summary
from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Columns, Row, Table, by_fault, percent_of
from planfirst.experiments.report.tables import MAIN_COLUMNS, REPLAY_COLUMNS, heading, what_if
from planfirst.experiments.storage.records import Arm


def paper_table(name: str, runs: Mapping[str, Results]) -> Table:
    """`name` is "summary" or "differences". Each of several runs has sections of its own, under its name."""
    sections: dict[str, list[list[str]]] = {}
    notes = []
    for run, results in runs.items():
        table = _summary_table(results) if name == "summary" else _differences_table(results)
        opening = f"{run} ({heading(results)}). " if len(runs) > 1 else ""
        sections |= {opening + caption: rows for caption, rows in table.sections.items()}
        notes.append(table.note)
        if results.has_costs:
            notes.append(f"Cost is the expected bill{', ' if what_if(results) else ''}{what_if(results)}.")
    return replace(table, sections=sections, note=" ".join(dict.fromkeys(notes))).without_unknown_columns()


def _summary_table(results: Results) -> Table:
    columns: Columns = {
        **{name: MAIN_COLUMNS[name] for name in ("score", "95% interval")},
        **REPLAY_COLUMNS,
        "exact match": percent_of("em"),
        "F1": percent_of("f1"),
        "harm": partial(_show_harm, results),
        "tokens": MAIN_COLUMNS["tokens"],
        "steps": lambda row: figures.number(row["steps"], 1),
        "model calls": lambda row: figures.number(row["model_calls"], 1),
        "latency": MAIN_COLUMNS["latency"],
        "cost of 1,000": lambda row: figures.dollars(row["usd_per_1000_expected"] if results.has_costs else None),
    }
    note = "Latency is the median, and the others are means for a task. The steps are its tool calls and its answers."
    note += " Harm is a share of episodes, and a range adds those in which it is unclear."
    return by_fault("Accuracy and cost", results, summary(results), columns, note)


def _show_harm(results: Results, row: Row) -> str:
    if not (results.has_writes or results.manifest.writers or any(results.harm_rate(*key) for key in results.groups)):
        return figures.UNKNOWN
    most = results.possible_harm_rate(row["fault"], Arm(row["agent"], row["model"]))
    return figures.percent(row["harm"]) if most == row["harm"] else figures.span(row["harm"], most)


def _differences_table(results: Results) -> Table:
    def with_interval(name: str, shown: Callable[[float], str]) -> Callable[[Row], str]:
        def cell(row: Row) -> str:
            value, low, high = (row[f"{name}{end}"] for end in ("", "_low", "_high"))
            return f"{shown(value)} ({shown(low)} to {shown(high)})" if low <= high else figures.UNKNOWN

        return cell

    columns: Columns = {
        "versus": lambda row: results.name(Arm(row["versus"], row["versus_model"])),
        "points": with_interval("gap", figures.points),
        "p": lambda row: "<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}",
        "tokens": with_interval("tokens_ratio", figures.times),
        "cost": with_interval("expected_cost_ratio", figures.times) if results.has_costs else lambda _: figures.UNKNOWN,
    }
    note = "Paired by task, with 95% intervals. p is of the sign-flip test, with no correction for the number of pairs."
    return by_fault("Paired differences", results, differences(results), columns, note)
