"""`SQL`: read-only queries on a SQLite file."""

import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

from pydantic import Field

from planfirst.errors import BadToolInput, InputError
from planfirst.task_input import Example, ExampleStep
from planfirst.tools.documents import file_hash
from planfirst.toolspec import Arguments, Result, Tool, text_schema
from planfirst.util.threads import in_thread
from planfirst.util.values import NO_RESULT, check_size

LONGEST_VALUE = 10_000_000  # bytes
LARGEST_ROW = 100_000_000  # bytes, with the values that are made on the way to it

# Opening a file read-only does not stop ATTACH or VACUUM INTO from making another.
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_MAKE_A_VALUE = ("Column", "VColumn", "Function", "PureFunc", "Concat", "Copy", "SCopy", "AggStep")
_HARMLESS_PRAGMAS = ("table_info", "foreign_key_list", "data_version")


def sql(
    *, path: Path, rows: Annotated[int, Field(ge=1)] = 50, seconds: Annotated[float, Field(gt=0)] = 10.0
) -> list[Tool]:
    """Read-only queries on a SQLite file, with limits on rows and time. Its schema is in the description."""
    path = path.expanduser()
    version = file_hash(path)
    uri = f"{path.resolve().as_uri()}?mode=ro"

    def query(text: str) -> str | None:
        deadline = time.monotonic() + seconds
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.set_authorizer(_authorise)
            database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
            database.text_factory = lambda data: data.decode(errors="replace")
            try:
                text = re.sub(r"\A```\w*|```\Z", "", text.strip())
                longest = min(LONGEST_VALUE, LARGEST_ROW // _values_at_once(database, text))
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
                return _as_table(database.execute(text), rows)
            except (sqlite3.Error, ValueError) as error:
                if time.monotonic() > deadline:
                    raise BadToolInput(f"The query ran for over {seconds:g} seconds.") from None
                raise BadToolInput("Only SELECT is allowed." if "authoriz" in str(error) else str(error)) from None

    async def run(arguments: Arguments) -> Result:
        table = await in_thread(lambda: query(arguments["query"]))
        return Result(NO_RESULT, data_json="[]") if table is None else Result(table)

    tables = _tables(uri, path)
    schema = "; ".join(f"{table}({', '.join(columns)})" for table, columns in tables.items())
    description = f"Runs one SQLite SELECT and gives up to {rows} rows. The tables: {schema}."
    table, columns = next(iter(tables.items()))
    column = columns[0].rpartition(" ")[0] or columns[0]
    examples = tuple(
        Example(
            question, (ExampleStep(f"Query the table {table}.", "SQL", select, "417", "The query gave 417."),), "417"
        )
        for question, select in [
            (f"How many rows does {table} have?", f"SELECT count(*) FROM {table}"),
            (
                f"What is the largest {column} in {table}?",
                f"SELECT {column} FROM {table} ORDER BY {column} DESC LIMIT 1",
            ),
        ]
    )
    return [Tool("SQL", description, text_schema("query"), run, "read_only", examples=examples, version=version)]


def _values_at_once(database: sqlite3.Connection, query: str) -> int:
    """SQLite limits the size of a value and not that of a row, so count the steps that could each make a large one."""
    try:
        steps = [step[1] for step in database.execute(f"EXPLAIN {query}")]
    except sqlite3.Error:  # running it will say what is wrong
        return 1
    return max(1, sum(step in _MAKE_A_VALUE for step in steps))


def _authorise(action: int, name: str | None, *_: object) -> int:
    allowed = action in _READING or (action == sqlite3.SQLITE_PRAGMA and name in _HARMLESS_PRAGMAS)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _tables(uri: str, path: Path) -> dict[str, list[str]]:
    columns = """SELECT t.name, c.name, c.type, k."table" FROM sqlite_master AS t JOIN pragma_table_info(t.name) AS c
                 LEFT JOIN pragma_foreign_key_list(t.name) AS k ON k."from" = c.name
                 WHERE t.type IN ('table', 'view') AND t.name NOT LIKE 'sqlite~_%' ESCAPE '~' ORDER BY t.rowid, c.cid"""
    tables: dict[str, list[str]] = {}
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            for table, column, kind, target in database.execute(columns):
                described = f"{_quoted(column)} {kind.replace(' ', '') or 'ANY'}{f'→{target}' if target else ''}"
                tables.setdefault(_quoted(table), []).append(described)
    except sqlite3.Error as error:
        raise InputError(f"Cannot read {path} ({error}). Give a SQLite file.") from error
    if not tables:
        raise InputError(f"{path} has no table. Give a SQLite file that holds your data.")
    return tables


def _quoted(name: str) -> str:
    return name if name.isidentifier() else '"' + name.replace('"', '""') + '"'


def _as_table(cursor: sqlite3.Cursor, most: int) -> str | None:
    """None if there is no row. Each becomes text as it is read, so that only one is ever held whole."""
    names = [column[0] for column in cursor.description or ()]
    lines: list[str] = []
    size = 0
    for row in cursor:
        if len(lines) == most:
            lines.append(f"(only the first {len(lines)} rows)")
            break
        cells = list(map(_cell, row))
        size += sum(map(len, cells))
        check_size(size)
        lines.append(" | ".join(cells))
    if not lines:
        return None
    if len(lines) == len(names) == 1:  # bare, so that a plan can pass it on
        return lines[0]
    return "\n".join([" | ".join(names), *lines])


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    return f"({len(value)} bytes)" if isinstance(value, bytes) else str(value)
