"""A run as a notebook shows it."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.outlook import word_conclusion
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.tables import headline_tables
from planfirst.experiments.report.verdict import word_verdict


def notebook_view(results: Results, conclusion: Conclusion, folder: Path, name: str) -> str:
    first = word_conclusion(results, conclusion, folder)
    verdict = " ".join([first.decision, first.sequel, *word_verdict(results, conclusion)])
    parts = [_tag("p", caution) for caution in first.cautions]
    parts += [part for table in headline_tables(results, results.manifest.slice_by).values() for part in _table(table)]
    parts += [_tag("h4", "Verdict"), _tag("p", verdict), _tag("small", " ".join(first.footnotes)), _tag("pre", name)]
    # These classes keep a notebook from typesetting the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(table: Table) -> Iterator[str]:
    yield f"{_tag('h4', table.title)}<table>{_row('th', table.headings)}"
    for caption, rows in table.sections.items():
        yield f'<tr><th colspan="{len(table.headings)}" style="text-align: left">{escape(caption)}</th></tr>'
        yield from (_row("td", row) for row in rows)
    yield f"</table>{_tag('small', table.note)}"


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(_tag(tag, cell) for cell in cells)}</tr>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
