"""Write the tables of flags and of episode columns into reference.md: `python docs/update_reference.py`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from planfirst.experiments.analysis.columns import COLUMNS
from planfirst.experiments.setup.settings import Settings
from planfirst.spec import flag_name

PAGE = Path(__file__).with_name("reference.md")

_TYPES = {"str": "text", "int64": "integer", "float64": "number", "bool": "boolean"}


def update_page(page: str) -> str:
    """Replace what stands between each table's markers."""
    for name, text in {"flags": _write_flags(), "columns": _write_columns()}.items():
        block = re.search(rf"<!-- begin {name}\b.*?-->\n(.*?)<!-- end {name} -->", page, re.DOTALL)
        if block is None:
            raise ValueError(f"{PAGE.name} has lost the markers around its table of {name}.")
        page = f"{page[: block.start(1)]}\n{text}\n{page[block.end(1) :]}"
    return page


def _write_flags() -> str:
    groups: dict[str, list[list[str]]] = {}
    for name, field in Settings.model_fields.items():
        extra = cast(dict[str, str], field.json_schema_extra)
        usage = f"{flag_name(name)} {extra['metavar']}".strip()
        default = _write_default(field.get_default(call_default_factory=True))
        groups.setdefault(extra["group"], []).append([f"`{usage}`", default, str(field.description)])
    return "\n".join(
        f"### {group.capitalize()}\n\n{_write_table(['Flag', 'Default', 'Meaning'], rows)}"
        for group, rows in groups.items()
    )


def _write_default(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        value = ",".join(value)
    if value in (None, "", {}):
        return ""
    return f"`{value}`"


def _write_columns() -> str:
    rows = []
    for column in COLUMNS:
        dtype = column.dtype.lower()
        rows.append([f"`{column.name}`", _TYPES.get(dtype, dtype), column.doc])
    return _write_table(["Column", "Type", "Meaning"], rows)


def _write_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    for row in rows:
        cells = [cell.replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(update_page(PAGE.read_text("utf-8")), "utf-8")
