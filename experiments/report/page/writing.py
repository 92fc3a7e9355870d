"""Write report.html, summary.md and the charts."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.harm import OUTCOMES
from planfirst.experiments.analysis.results import Results, architecture_of
from planfirst.experiments.report import PAGE_NAME, details, tables
from planfirst.experiments.report.charts import charts, mean_tokens
from planfirst.experiments.report.markup import markdown_table, markdown_text
from planfirst.experiments.report.outlook import Outlook
from planfirst.experiments.report.page.episodes import EpisodeList, Source
from planfirst.experiments.report.page.marking import pack_disagreements
from planfirst.experiments.report.page.rendering import render
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.views import episodes_view
from planfirst.experiments.report.words import SOURCE_COLOURS, SOURCE_NAMES, condition
from planfirst.experiments.storage.records import Arm
from planfirst.experiments.storage.store import Store
from planfirst.spec import summary_of
from planfirst.util.machine import collecting_rarely
from planfirst.util.text import printable

_TABLES = {
    "pairs": details.pairs_table,
    "roles": details.roles_table,
    "conduct": details.conduct_table,
    "causes": details.causes_table,
    "tools": details.tools_table,
}
_OUTCOME_COLOURS = dict(zip(OUTCOMES, ("#1a7f4b", "#5b7590", "#a86a00", "#c4312b", "#7a1f6b", "#767676"), strict=True))


@collecting_rarely()
def write_report(
    results: Results, store: Store, conclusion: Conclusion, first: Outlook, slice_by: str | None, folder: Path
) -> Path:
    manifest, drawn = results.manifest, charts(results, conclusion.decision)
    headlines = tables.headline_tables(results, slice_by)
    made = headlines | {name: table for name, make in _TABLES.items() if results.groups and (table := make(results))}
    known = {manifest.architecture_of(agent): architecture_of(agent, manifest) for agent in manifest.grid.agents}
    page = render(
        "report.html",
        EpisodeList([Source(results, store)], slice_by),
        [results.name(arm) for arm in _first_pair(results, conclusion)],
        heading=tables.heading(results),
        manifest=manifest,
        first=first,
        disagreements=pack_disagreements(results, store, conclusion.decision, store.folder),
        has_faults=results.has_faults,
        what_if=tables.what_if(results) if results.has_costs else "",
        ideas={name: summary_of(architecture.run) for name, architecture in known.items() if architecture},
        tables=made,
        headlines=list(headlines),
        charts={chart.name: chart for chart in drawn},
        token_bars=list(_token_bars(results)) if results.groups else [],
        outcome_bars=_outcome_bars(results) if "outcomes" in made else {},
        outcome_colours=_OUTCOME_COLOURS,
        baseline=condition(results.baseline) if results.groups else "",
    )
    files = {PAGE_NAME: page.encode(), "summary.md": "\n".join(_markdown(results, first, made)).encode()}
    for chart in drawn:
        files |= {f"charts/{chart.name}.svg": chart.svg.encode(), f"charts/{chart.name}.png": chart.png}
    write_files(files, folder)
    return folder / PAGE_NAME


def _first_pair(results: Results, conclusion: Conclusion) -> list[Arm]:
    if not conclusion.evidence.comparisons.leads:
        return results.arms[:2]
    favourite, lead = conclusion.decision.favourite, conclusion.evidence.closest_rival
    return [favourite, lead.ahead] if favourite and favourite != lead.ahead else [lead.ahead, lead.behind]


def _token_bars(results: Results) -> Iterator[dict[str, Any]]:
    means = mean_tokens(results)
    longest = means.sum(axis=1).max() or 1
    for arm, tokens in zip(map(Arm._make, means.index), means.to_dict("records"), strict=True):
        parts = [
            {
                "name": name,
                "colour": SOURCE_COLOURS[source],
                "tokens": tokens[source],
                "share": tokens[source] / longest,
            }
            for source, name in SOURCE_NAMES.items()
        ]
        view = episodes_view(results, arm, results.baseline)
        yield {"name": results.name(arm), "view": view, "total": sum(tokens.values()), "parts": parts}


def _outcome_bars(results: Results) -> dict[str, list[dict[str, Any]]]:
    """By fault: a bar for each arm, whose parts lead to their episodes."""
    bars: dict[str, list[dict[str, Any]]] = {}
    for (fault, arm), episodes in results.groups.items():
        shares = episodes["outcome"].value_counts(normalize=True)
        parts = [
            {"name": name, "share": shares[name], "view": episodes_view(results, arm, fault, f"outcome: {name}")}
            for name in OUTCOMES
            if name in shares
        ]
        bar = {"name": results.name(arm), "view": episodes_view(results, arm, fault), "parts": parts}
        bars.setdefault(condition(fault), []).append(bar)
    return bars


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            partial = folder / f"{name}.partial"
            partial.write_bytes(content)
            partial.replace(folder / name)
    except OSError as error:
        raise InputError(
            f"Cannot write the report in {folder} ({error.strerror}). The run itself is safe: "
            "try `planfirst report DIR -o OTHER_FOLDER`."
        ) from error


def _markdown(results: Results, first: Outlook, made: dict[str, Table]) -> Iterator[str]:
    yield f"# {markdown_text(tables.heading(results))}\n"
    yield from (f"> {markdown_text(caution)}\n" for caution in first.cautions)
    yield f"**{markdown_text(first.decision)}** {markdown_text(' '.join(first.reasons))}\n"
    if first.sequel:
        yield f"{markdown_text(first.sequel)}\n"
    yield from (f"{markdown_text(str(harm))}\n" for harm in first.harm)
    if first.risks:
        yield "\n".join(["What could change it:\n", *(f"- {markdown_text(str(risk))}" for risk in first.risks), ""])
    if first.code:
        yield f"To ship it:\n\n{indent(printable(first.code), '    ')}\n"
    for table in made.values():
        yield f"## {markdown_text(table.title)}\n"
        yield from markdown_table(table)
    yield from (f"- {markdown_text(footnote)}" for footnote in first.footnotes)
    yield ""
