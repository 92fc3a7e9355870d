"""Tables for a paper: few columns, each figure with its interval."""

from collections.abc import Callable

from planfirst.experiments.analysis.differences import differences
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import summary
from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Columns, Row, Table, by_fault, percent_of
from planfirst.experiments.storage.records import Arm


def summary_table(results: Results) -> Table:
    columns: Columns = {
        "score": percent_of("accuracy"),
        "95% interval": lambda row: figures.span(row["accuracy_low"], row["accuracy_high"]),
        "tokens": lambda row: figures.estimate_mark(row["usage_estimated"]) + figures.number(row["tokens"]),
        "model calls": lambda row: figures.number(row["model_calls"], 1),
        "latency": lambda row: figures.seconds(row["latency_median_s"]),
    }
    note = "Tokens and calls are means for a task, and latency is the median."
    if results.has_costs:
        columns["cost of 1,000"] = lambda row: figures.dollars(row["usd_per_1000_expected"])
        note += " Cost is the expected bill" + (", at another model's prices." if results.repriced else ".")
    return by_fault("Accuracy and cost", results, summary(results), columns, note)


def differences_table(results: Results) -> Table:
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
    }
    if results.has_costs:
        columns["cost"] = with_interval("expected_cost_ratio", figures.times)
    note = "Paired by task, with 95% intervals. p is of the sign-flip test, with no correction for the number of pairs."
    return by_fault("Paired differences", results, differences(results), columns, note)
