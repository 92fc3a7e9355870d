"""The disagreements that a replay's page offers for marking. marking.js shows them."""

from pathlib import Path

from planfirst.experiments.analysis.disagreements import disagreement_sheet
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision
from planfirst.experiments.report.commands import rescoring_command
from planfirst.experiments.report.page.packing import packed
from planfirst.experiments.storage.store import Store

MOST_OFFERED = 100  # unless more are needed. The next report has the next ones


def pack_disagreements(results: Results, store: Store, decision: Decision, folder: Path) -> str:
    """The very rows of an exported sheet, so nothing in them tells the sides apart. Empty if there are none."""
    if not results.recorded:
        return ""
    agent, needed = None, 0
    if decision.action == "mark" and decision.favourite:
        agent, needed = decision.favourite.agent, decision.data["marks"]
    sheet = disagreement_sheet(results, store, max(needed, MOST_OFFERED), agent)
    if sheet.empty:
        return ""
    return packed({"rows": sheet.to_dict("records"), "needed": needed, "command": rescoring_command(folder)})
