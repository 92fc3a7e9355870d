"""Print a run's tables and verdict."""

import shlex
from pathlib import Path
from textwrap import indent

from planfirst.experiments.analysis.conclusion import conclude
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.cli.terminal import print_table, say
from planfirst.experiments.report import tables
from planfirst.experiments.report.outlook import word_conclusion
from planfirst.experiments.storage.manifest import Requirements
from planfirst.util.activity import working


def print_results(
    results: Results,
    folder: Path,
    page: Path | None,
    requirements: Requirements | None = None,
    slice_by: str | None = None,
) -> None:
    """What is not given is as the run's settings had it."""
    if results.episodes.empty:
        return
    with working("Working out the verdict"):
        headlines = tables.headline_tables(results, slice_by or results.manifest.slice_by)
        conclusion = conclude(results, requirements or results.manifest.requirements)
        first = word_conclusion(results, conclusion, folder)
    say(tables.heading(results), "bold")
    for caution in first.cautions:
        say(f"\n{caution}", "yellow")
    for table in headlines.values():
        print_table(table)
    say(f"\nVerdict\n{first.decision}", "bold")
    say(" ".join(first.reasons))
    if first.risks:
        say("\nWhat could change it", "bold")
    for risk in first.risks:
        say(f"- {risk}")
    say(f"\nTo ship it:\n{indent(first.code, '    ')}\n" if first.code else "", whole=True)
    for footnote in first.footnotes:
        say(footnote, "dim")
    say(f"\nTraces: planfirst show {shlex.join([str(folder), results.episodes['task_id'][0]])}")
    if page:
        say(f"Report: {page}", whole=True)
