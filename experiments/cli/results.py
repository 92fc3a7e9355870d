"""Print a run's conclusion and one table, or with --details all of them."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

from planfirst.experiments.cli.terminal import print_table, say
from planfirst.experiments.report import tables
from planfirst.experiments.report.outlook import Outlook, word_conclusion
from planfirst.experiments.run import Run
from planfirst.util.activity import working
from planfirst.util.text import plural

MOST_CAUTIONS = 2  # without --details


def print_results(
    run: Run,
    folder: Path,
    page: Path | None,
    requirements: Mapping[str, Any] | None = None,
    slice_by: str | None = None,
    *,
    details: bool,
) -> None:
    """What is not given is as the run's settings had it."""
    results = run._results
    if results.episodes.empty:
        return
    slice_by = slice_by or results.manifest.slice_by
    with working("Working out the verdict"):
        conclusion = run.conclusion(**(requirements or {}))
        first = word_conclusion(results, conclusion, folder)
        shown = tables.headline_tables(results, slice_by) if details else tables.brief_tables(results, slice_by)
    say(tables.heading(results), "dim")
    say(first.decision, "bold")
    if first.sequel:
        say(first.sequel)
    say(" ".join(first.reasons))
    for harm in first.harm:
        say(str(harm), "red")
    cautions = first.cautions if details else first.cautions[:MOST_CAUTIONS]
    for caution in cautions:
        say(caution, "yellow")
    for table in shown.values():
        print_table(table)
    if details:
        _print_details(first)
    else:
        for risk in first.risks[:1]:
            say(f"\n{risk}")
        hidden = len(first.cautions) - len(cautions)
        more = f", with {plural(hidden, 'more caution')}" if hidden else ""
        say(f"\nThe rest{more}: planfirst report {shlex.quote(str(folder))} --details", "yellow" if hidden else "")
    say(f"Traces: planfirst show {shlex.join([str(folder), results.episodes['task_id'][0]])}")
    if page:
        say(f"Report: {page}", whole=True)


def _print_details(first: Outlook) -> None:
    if first.risks:
        say("\nWhat could change it", "bold")
    for risk in first.risks:
        say(f"- {risk}")
    say(f"\nTo ship it:\n{indent(first.code, '    ')}\n" if first.code else "", whole=True)
    for footnote in first.footnotes:
        say(footnote, "dim")
    say()
