"""Bring a run that an earlier release stored up to the current format."""

import sqlite3

from planfirst.experiments.storage.migrations import format_1, format_2

_MIGRATIONS = {1: format_1.migrate, 2: format_2.migrate}  # each takes a file from that format to the next

FORMAT = max(_MIGRATIONS) + 1


def migrate(database: sqlite3.Connection, format: int) -> None:
    """All the steps are kept, or none."""
    if format == FORMAT:
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        try:
            for step in range(format, FORMAT):
                _MIGRATIONS[step](database)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise sqlite3.DatabaseError(f"it does not hold a whole run of format {format}: {error!r}") from error
        database.execute(f"PRAGMA user_version = {FORMAT}")
