"""docs/reference.md is written from the source."""

import planfirst
from docs import update_reference
from docs.update_reference import PAGE, write_page
from planfirst.experiments.analysis.columns import COLUMNS, Column


def test_the_page_is_not_stale():
    assert PAGE.read_text("utf-8") == write_page(), "Run `python docs/update_reference.py`."


def test_it_has_every_public_name():
    page = write_page()
    missing = [name for name in planfirst.__all__ if f"### {name}\n" not in page and f"`planfirst.{name}" not in page]
    assert missing == []


def test_a_new_column_reaches_the_page(monkeypatch):
    monkeypatch.setattr(update_reference, "COLUMNS", [*COLUMNS, Column("rows", "Int64", "This | that", len)])
    assert "| `rows` | integer | This \\| that |\n" in write_page()
