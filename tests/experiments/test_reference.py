"""The tables of docs/reference.md that are written from the source."""

from docs import update_reference
from docs.update_reference import PAGE, update_page
from planfirst.experiments.analysis.columns import COLUMNS, Column


def test_the_page_is_not_stale():
    page = PAGE.read_text("utf-8")
    assert page == update_page(page), "Run `python docs/update_reference.py`."


def test_a_new_column_reaches_the_page(monkeypatch):
    monkeypatch.setattr(update_reference, "COLUMNS", [*COLUMNS, Column("rows", "Int64", "This | that", len)])
    assert "| `rows` | integer | This \\| that |\n" in update_page(PAGE.read_text("utf-8"))
