"""Tables and text as Markdown or LaTeX. Whatever a user or a model wrote stays text."""

import re
from collections.abc import Iterator

from planfirst.experiments.report.table import Table
from planfirst.util.text import printable

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a row's end, LaTeX would take these for its options
    **{sign: f"${sign}$" for sign in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
}


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(printable(text).split()))


def markdown_table(table: Table) -> Iterator[str]:
    """Its lines, with a table for each section."""
    rule = [":--" if heading in table.text_columns else "--:" for heading in table.headings]
    for caption, rows in table.sections.items():
        if caption:
            yield f"{markdown_text(caption)}\n"
        for cells in (map(markdown_text, table.headings), rule, *(map(markdown_text, row) for row in rows)):
            yield f"| {' | '.join(cells)} |"
        yield ""
    if table.note:
        yield f"{markdown_text(table.note)}\n"


def latex_table(table: Table) -> Iterator[str]:
    """Its lines. It needs the booktabs package."""
    alignment = "".join("l" if heading in table.text_columns else "r" for heading in table.headings)
    yield f"% {_latex_text(table.note)} It needs \\usepackage{{booktabs}}."
    yield f"\\begin{{tabular}}{{{alignment}}}\n\\toprule"
    yield _latex_row(table.headings)
    for caption, rows in table.sections.items():
        yield r"\midrule"
        if caption:
            yield rf"\multicolumn{{{len(alignment)}}}{{l}}{{\emph{{{_latex_text(caption)}}}}} \\"
        yield from map(_latex_row, rows)
    yield "\\bottomrule\n\\end{tabular}\n"


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(_latex_text, cells)) + r" \\"


def _latex_text(text: str) -> str:
    return " ".join(printable(text).split()).translate(str.maketrans(_LATEX))
