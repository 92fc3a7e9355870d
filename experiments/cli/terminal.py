"""Printing. Whatever a model, a tool or a user wrote stays text: no markup, no escape codes."""

import re

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from planfirst.experiments.report.table import Table
from planfirst.util.activity import printing
from planfirst.util.output import real_stdout
from planfirst.util.text import printable

_OPTION = re.compile(r"(?<=\S):(?=\w+=)")


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def say(content: str = "", style: str = "", *, stderr: bool = False, whole: bool = False) -> None:
    console = Console(stderr=True) if stderr else Console(file=real_stdout())
    # Lines that hold a path or a command are left whole, so that they can be copied.
    with printing():
        console.print(text(content, style), soft_wrap=whole or "planfirst " in content)


def print_table(table: Table) -> None:
    console = Console()
    rows = [row for section in table.sections.values() for row in section]
    widths = [max(text(cell).cell_len for cell in column) for column in zip(table.headings, *rows, strict=True)]
    is_text = [heading in table.text_columns for heading in table.headings]
    # Figures are never cut short. Where room is short, the widest text column wraps.
    while sum(widths) + 2 * len(widths) - 2 > console.width:
        text_columns = [column for column in range(len(widths)) if is_text[column]]
        widest = max(text_columns, key=widths.__getitem__, default=None)
        if widest is None or widths[widest] <= 12:
            break
        widths[widest] -= 1
    console.width = max(console.width, sum(widths) + 2 * len(widths) - 2)

    say(f"\n{table.title}".rstrip(), "bold")
    for number, (caption, section) in enumerate({"": [table.headings], **table.sections}.items()):
        grid = Grid.grid(padding=(0, 2))
        for width, left in zip(widths, is_text, strict=True):
            grid.add_column(width=width, justify="left" if left else "right", overflow="fold")
        if number == 0:
            grid.add_row(*(text(heading, "underline") for heading in table.headings))
            section = table.sections.get("", [])
        for row in section:
            grid.add_row(*map(_wrapped, row, widths))
        if caption:
            say(caption, "cyan")
        console.print(grid)
    if table.note:
        say(table.note, "dim")


def _wrapped(cell: str, width: int) -> Text:
    """A name that must wrap does so before its options, and then before their values."""
    lines = [cell] if len(cell) <= width else _OPTION.sub("\n:", cell).split("\n")
    return text("\n".join(line if len(line) <= width else re.sub(r"^:\w+=", "\\g<0>\n", line) for line in lines))
