"""The disagreements that a replay's page offers for marking. marking.js shows them."""

from pathlib import Path

import pandas as pd

from planfirst.experiments.analysis.disagreements import disagreement_sheet
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Decision
from planfirst.experiments.report.commands import rescoring_command
from planfirst.experiments.report.page.packing import packed
from planfirst.experiments.storage.store import Store

MOST_OFFERED = 100  # of each agent, unless more are needed. The next report has the next ones


def pack_disagreements(results: Results, store: Store, decision: Decision, folder: Path) -> str:
    """The very rows of an exported sheet, so nothing in them tells the sides apart. Empty if there are none."""
    if not results.recorded:
        return ""
    needed = decision.data["marks"] if decision.action == "mark" else 0
    # One agent after another. Side by side, the reply that came twice would be seen to be the recorded one.
    favourite = decision.favourite and decision.favourite.agent
    agents = sorted(results.manifest.grid.agents, key=lambda agent: agent != favourite)
    sheet = pd.concat(disagreement_sheet(results, store, max(needed, MOST_OFFERED), agent) for agent in agents)
    if sheet.empty:
        return ""
    return packed({"rows": sheet.to_dict("records"), "needed": needed, "command": rescoring_command(folder)})
