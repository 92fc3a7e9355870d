"""The tables that `rescore` prints."""

import pandas as pd

from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Table
from planfirst.experiments.storage.manifest import SOME_UNSCORED
from planfirst.tasks.scoring import RULES_VERSION
from planfirst.util.text import plural


def agreement_table(agreement: pd.DataFrame) -> Table:
    rows = [
        [
            row["scorer"],
            figures.number(row["marked"]),
            figures.percent(row["agreed"]),
            figures.number(row["wrongly_accepted"]),
            figures.number(row["wrongly_rejected"]),
        ]
        for row in agreement.to_dict("records")
    ]
    note = (
        "The first is the run's scorer, which still gives the scores that you did not mark. "
        "A part score counts as right from a half."
    )
    headings = ["scorer", "marked", "agreed", "right, you said wrong", "wrong, you said right"]
    return Table("Agreement with your marks", headings, {"": rows}, note, ("scorer",))


def history_table(scorings: pd.DataFrame) -> Table:
    rows = []
    for number, scores in scorings.groupby("scoring"):
        first, marks = scores.iloc[0], int(scores["label"].notna().sum())
        remarks = {
            "older rules": SOME_UNSCORED < first["rules"] < RULES_VERSION,
            plural(marks, "mark"): marks > 0,
            "in force": first["in_force"],
        }
        scored = figures.number(scores["score"].count())
        shown = ", ".join(remark for remark, applies in remarks.items() if applies)
        rows.append([str(number), first["scorer"], scored, figures.percent(scores["score"].mean()), shown])
    note = "`planfirst rescore DIR --restore N` puts scoring N back in force."
    headings = ["scoring", "scorer", "episodes", "mean score", "notes"]
    return Table("Scorings", headings, {"": rows}, note, ("scoring", "scorer", "notes"))
