"""Print a run's tables and verdict."""

import shlex
from pathlib import Path
from textwrap import indent

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.cli.terminal import print_table, say
from planfirst.experiments.report import tables
from planfirst.experiments.report.cautions import cautions, footnotes
from planfirst.experiments.report.shipping import shipping_code
from planfirst.experiments.report.verdict import verdict
from planfirst.experiments.storage.manifest import Requirements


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
    say(tables.heading(results), "bold")
    for caution in cautions(results):
        say(f"\n{caution}", "yellow")
    for table in tables.headline_tables(results, slice_by or results.manifest.slice_by).values():
        print_table(table)
    say("\nVerdict", "bold")
    requirements = requirements or results.manifest.requirements
    say(" ".join(verdict(results, requirements)) + "\n")
    if code := shipping_code(results, requirements, folder):
        say(f"To ship it:\n{indent(code, '    ')}\n", whole=True)
    for footnote in footnotes(results):
        say(footnote, "dim")
    say(f"\nTraces: planfirst show {shlex.join([str(folder), results.episodes['task_id'][0]])}")
    if page:
        say(f"Report: {page}", whole=True)
