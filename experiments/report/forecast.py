"""A forecast, as a table."""

from collections.abc import Callable

import pandas as pd

from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Row, Table
from planfirst.util.text import plural


def forecast_table(forecast: pd.DataFrame) -> Table:
    total = {**forecast.select_dtypes("number").sum(skipna=False).to_dict(), "agent": "all", "model": ""}
    several_models = forecast["model"].nunique() > 1

    def between(row: Row, name: str, shown: Callable[[float], str]) -> str:
        low, high = shown(row[f"{name}_low"]), shown(row[f"{name}_high"])
        if low == high:
            return low
        return f"{low} to {high}" if pd.isna(row.get(name)) else f"{shown(row[name])} ({low} to {high})"

    rows = [
        [
            f"{row['agent']} {row['model']}".strip() if several_models else row["agent"],
            figures.number(row["episodes"]),
            between(row, "calls", figures.number),
            between(row, "tokens", figures.number),
            between(row, "usd", figures.dollars),
        ]
        for row in [*forecast.to_dict("records"), total]
    ]
    note = _forecast_note(forecast, total["usd_at_cap"])
    return Table(
        "Forecast for the rest" if "pilot_tasks" in forecast else "Forecast",
        ["agent", "episodes", "model calls", "tokens", "dollars"],
        {"": rows},
        note,
    )


def _forecast_note(forecast: pd.DataFrame, at_cap: float) -> str:
    measured = forecast["pilot_tasks"].dropna() if "pilot_tasks" in forecast else pd.Series()
    sentences = []
    if len(measured):
        sentences.append(
            f"From {plural(int(measured.min()), 'finished task')}, with 90% intervals; the total adds their ends. "
            "A call that episodes share counts once, and a judge's or a simulated user's counts with its agent."
        )
        if measured.min() < 10:
            sentences.append("So few tasks may miss the rare expensive one.")
    if len(measured) < len(forecast):
        sentences.append(
            f"{'A row with no finished tasks is a bound' if len(measured) else 'An estimate'}. The low end has every "
            "agent answer at once, with calls shared and cached; the high end has every step used and nothing shared."
        )
        if at_cap > 0:
            sentences.append(
                f"If every reply ran to the output cap, as a reasoning model's can: {figures.dollars(at_cap)}."
            )
        sentences.append("For a closer figure, add --pilot 10 and drop --dry-run.")
    if pd.isna(at_cap):
        sentences.append("No price is known: give --price or --price-as.")
    return " ".join(sentences)
