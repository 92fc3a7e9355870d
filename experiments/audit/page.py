"""The page of an audit."""

from planfirst.experiments.audit import wording
from planfirst.experiments.audit.findings import Findings
from planfirst.experiments.report.figures import UNKNOWN, dollars, percent
from planfirst.experiments.report.page.templates import fill
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.words import SOURCE_COLOURS
from planfirst.util.text import plural, scrub

_COLOURS = SOURCE_COLOURS | {
    "tools": SOURCE_COLOURS["instructions"],
    "results": SOURCE_COLOURS["observation"],
    "unrecorded": "var(--rule)",
}


def audit_page(found: Findings, command: str) -> str:
    page = fill(
        "audit.html",
        ["tables", "print"],
        heading=f"an audit of {plural(found.totals.conversations, 'conversation')}",
        found=found,
        command=command,
        wording=wording,
        percent=percent,
        colours=_COLOURS,
        sources=_sources_table(found),
        models=_models_table(found),
        failures=_failures_table(found),
    )
    return scrub(page)


def _sources_table(found: Findings) -> Table:
    rows = [
        [wording.SOURCES[each.name], f"{each.tokens:,}", dollars(each.cost_usd)]
        for each in found.sources
        if each.tokens
    ]
    note = "Each call's recorded count is shared out by the sizes of its parts."
    return Table("By source", ["source", "tokens", "dollars"], {"": rows}, note, ("source",))


def _models_table(found: Findings) -> Table:
    rows = [
        [each.name or "(no name)", f"{each.calls:,}", dollars(each.cost_usd), each.price or UNKNOWN]
        for each in found.models
    ]
    return Table("By model", ["model", "calls", "dollars", "price"], {"": rows}, text_columns=("model", "price"))


def _failures_table(found: Findings) -> Table | None:
    rows = [
        [use.name, percent(use.real_failures / use.seen), use.first_failure] for use in found.tools if use.real_failures
    ]
    headings = ["tool", "failed", "first failure"]
    return Table("Failures", headings, {"": rows}, text_columns=("tool", "first failure")) if rows else None
