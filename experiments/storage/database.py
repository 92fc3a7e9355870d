"""Open a run's SQLite file. CONTRIBUTING.md describes it; a change to its tables needs a migration."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from planfirst.errors import InputError
from planfirst.experiments.storage.migrations import FORMAT, migrate
from planfirst.experiments.storage.store import NotStarted, Store

FILE_NAME = "run.sqlite"
LOCK_WAIT_SECONDS = 60.0  # for another program to finish reading

_APPLICATION_ID = 0x504C414E  # "PLAN"
_SCHEMA = f"""
BEGIN;
CREATE TABLE manifest (manifest TEXT NOT NULL);
CREATE TABLE servers (model TEXT PRIMARY KEY, quirks TEXT NOT NULL);
CREATE TABLE tasks (position INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, task TEXT NOT NULL);
CREATE TABLE messages (id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, message TEXT NOT NULL);
CREATE TABLE texts (id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, head TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX texts_by_head ON texts (head);
CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
CREATE TABLE pins (key TEXT PRIMARY KEY, observed TEXT NOT NULL);
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY, model TEXT NOT NULL, answered INTEGER NOT NULL,
    input_tokens INTEGER, output_tokens INTEGER, dollars REAL
);
CREATE TABLE episodes (
    task_id TEXT, agent TEXT, model TEXT, fault TEXT, repeat INTEGER,
    status TEXT NOT NULL, grade TEXT NOT NULL, trace TEXT NOT NULL,
    PRIMARY KEY (task_id, agent, model, fault, repeat)
);
CREATE TABLE scorings (number INTEGER PRIMARY KEY, scoring TEXT NOT NULL);
CREATE TABLE earlier_grades (
    scoring INTEGER, task_id TEXT, agent TEXT, model TEXT, fault TEXT, repeat INTEGER, grade TEXT NOT NULL
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@contextmanager
def reading(folder: Path) -> Iterator[Store]:
    """Reading never changes the file: one in an older format is migrated in a temporary copy."""
    with _snapshot(folder) as (database, format), ExitStack() as stack:
        if format < FORMAT:
            copy = stack.enter_context(closing(sqlite3.connect("", check_same_thread=False)))
            database.backup(copy)
            migrate(copy, format)
            database = copy
        yield Store(database, folder / FILE_NAME)


def check_readable(folder: Path) -> None:
    with _snapshot(folder):
        pass


@contextmanager
def writing(folder: Path) -> Iterator[Store]:
    """Create the run if there is none. One in an older format is migrated in place."""
    path = folder / FILE_NAME
    with (
        _locked(folder),
        _errors_explained(path),
        closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, check_same_thread=False)) as database,
    ):
        format = _format_of(database, path)
        if (problem := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(problem)
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        try:
            if format is None:
                database.executescript(_SCHEMA)
            else:
                migrate(database, format)
            yield Store(database, path)
        finally:
            with suppress(sqlite3.Error):  # at rest, a run is one file that can be copied or made read-only
                database.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint; PRAGMA journal_mode = DELETE")


@contextmanager
def _snapshot(folder: Path) -> Iterator[tuple[sqlite3.Connection, int]]:
    """Give a read-only view that stays the same while the run goes on, and its format."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"There is no run in {folder}. Give the folder that `planfirst compare` wrote.")
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with (
        _errors_explained(path),
        closing(sqlite3.connect(uri, timeout=LOCK_WAIT_SECONDS, uri=True, check_same_thread=False)) as database,
    ):
        database.execute("BEGIN")
        if (format := _format_of(database, path)) is None:
            raise NotStarted(folder)
        yield database, format


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / "run.lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is running in {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder} ({error.strerror}). Choose another --out.") from error
    try:
        yield
    finally:
        lock.release()


def _format_of(database: sqlite3.Connection, path: Path) -> int | None:
    """None for a file that holds nothing yet."""
    if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return None
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path} is not a planfirst run. Choose another folder.")
    format: int = database.execute("PRAGMA user_version").fetchone()[0]
    if format > FORMAT:
        raise InputError(f"{path} is in run format {format}, and this planfirst reads up to {FORMAT}. Upgrade it.")
    return format


@contextmanager
def _errors_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise InputError(f"{path} is in use by another program. Try again when that has finished.") from error
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise InputError(f"Cannot use {path} ({error}). Check the disk's free space and permissions.") from error
        raise InputError(f"{path} is damaged ({error}). Restore a copy, or choose another --out.") from error
