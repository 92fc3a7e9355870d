"""Pages, found by exact title or by BM25. The index is an SQLite FTS5 file, built once."""

import json
import re
import sqlite3
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from filelock import FileLock

from planfirst.errors import InputError
from planfirst.util.activity import working
from planfirst.util.machine import cache_folder
from planfirst.util.text import CJK, digest, fold, scrub

PASSAGE_SENTENCES = 5
PASSAGE_CHARACTERS = 1200

_INDEX_VERSION = 1
_TITLE_WEIGHT = 4.0
_MOST_QUERY_WORDS = 64
_WORD = re.compile(rf"([{CJK}]+)|[^\W_{CJK}]+")
_SENTENCE_END = re.compile(
    r"(?:(?<=[。！？])|(?<=[。！？][”」』）]))(?![。！？”」』）])\s*|\n\s*"
    r"|(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Jr|Sr|No|vs)\.)(?<!\bMrs\.)(?:(?<=[.!?])|(?<=[.!?][\"”')]))\s++(?![a-z])"
)
STOP_WORDS = frozenset(
    "a an and are as at be by did do does for from how in is it of on or that the to was were "  # noqa: SIM905
    "what when where which who whom why with".split()
)
_SCHEMA = """
CREATE TABLE pages (id INTEGER PRIMARY KEY, title TEXT, folded TEXT, sentences TEXT);
CREATE INDEX by_title ON pages (folded);
CREATE TABLE passages (id INTEGER PRIMARY KEY, page INTEGER, first INTEGER);
CREATE VIRTUAL TABLE words USING fts5 (title, body, content='', tokenize='porter unicode61 remove_diacritics 2');
"""


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    sentences: tuple[str, ...]

    def passage(self, first: int = 0) -> tuple[str, ...]:
        """What Search shows: five sentences, or fewer where they are long."""
        shown = self.sentences[first : first + PASSAGE_SENTENCES]
        while len(shown) > 1 and sum(map(len, shown)) > PASSAGE_CHARACTERS:
            shown = shown[:-1]
        return shown


@dataclass(frozen=True)
class Source:
    """Pages that are read only if no index with this fingerprint exists yet."""

    fingerprint: str
    pages: Callable[[], Iterable[Page]]


def split_sentences(text: str) -> tuple[str, ...]:
    sentences = (sentence.strip() for sentence in _SENTENCE_END.split(text))
    longest = PASSAGE_CHARACTERS // 2
    pieces = re.compile(rf".{{1,{longest}}}(?:\s|$)|.{{1,{longest}}}")  # for text with no full stops
    return tuple(piece.strip() for sentence in sentences for piece in pieces.findall(sentence))


def index_words(text: str) -> list[str]:
    """Words; in Chinese, Japanese and Korean, single characters and their pairs."""
    words: list[str] = []
    for match in _WORD.finditer(fold(text)):
        run = match[1]
        words += [*run, *(run[i : i + 2] for i in range(len(run) - 1))] if run else [match[0]]
    return words


def _title_key(title: str) -> str:
    return fold(title).strip(" .。\"'“”")


class Corpus:
    def __init__(self, source: Source) -> None:
        path = cache_folder("indexes") / f"{digest(_INDEX_VERSION, source.fingerprint)}.sqlite"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                partial = path.with_suffix(".partial")
                partial.unlink(missing_ok=True)
                try:
                    with working("Indexing the documents"), closing(sqlite3.connect(partial)) as database:
                        _build(database, source.pages())
                    partial.replace(path)
                except sqlite3.Error as error:
                    raise InputError(
                        f"Cannot write the search index {path} ({error}). Free some space, or set PLANFIRST_CACHE."
                    ) from error
                finally:
                    partial.unlink(missing_ok=True)
        self._uri = f"{path.resolve().as_uri()}?immutable=1"
        self._turns = threading.Semaphore(8)  # more searches at once would only use up file handles
        self.size: int = self._query("SELECT max(id) FROM pages")[0][0]

    def titled(self, title: str) -> Page | None:
        """The page with this title: in the same letter case if there are several."""
        sql = "SELECT title, sentences FROM pages WHERE folded = ? ORDER BY title != ?, id LIMIT 1"
        return next((_page(*row) for row in self._query(sql, _title_key(title), title)), None)

    def ranked(self, query: str, count: int) -> list[tuple[Page, int]]:
        """The best pages, each with the first sentence of its best passage."""
        words = list(dict.fromkeys(index_words(query)))
        words = [word for word in words if word not in STOP_WORDS][:_MOST_QUERY_WORDS] or words
        if not words:
            return []
        rows = self._query(
            f"""SELECT page, title, sentences, first FROM (
                    SELECT rowid, bm25(words, {_TITLE_WEIGHT}) AS score FROM words WHERE words MATCH ?
                    ORDER BY score, rowid LIMIT ?
                ) AS hit JOIN passages ON passages.id = hit.rowid JOIN pages ON pages.id = page
                ORDER BY score, hit.rowid""",
            " OR ".join(f'"{word}"' for word in words),
            count * 4,
        )
        best: dict[int, tuple[Page, int]] = {}
        for id, title, sentences, first in rows:
            if id not in best:
                best[id] = _page(title, sentences), first
        return list(best.values())[:count]

    def numbered(self, number: int) -> Page:
        return _page(*self._query("SELECT title, sentences FROM pages WHERE id = ?", number % self.size + 1)[0])

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._turns, closing(sqlite3.connect(self._uri, uri=True)) as database:
            return database.execute(sql, values).fetchall()


def _page(title: str, sentences: str) -> Page:
    return Page(title, tuple(json.loads(sentences)))


def _up_to_heading(passage: tuple[str, ...]) -> tuple[str, ...]:
    """A heading belongs with the text below it."""
    is_heading = [sentence.startswith("#") for sentence in passage]
    return passage[: next((i for i in range(1, len(passage)) if is_heading[i] and not is_heading[i - 1]), None)]


def _build(database: sqlite3.Connection, pages: Iterable[Page]) -> None:
    database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
    page_id = None
    for given in pages:
        page = Page(scrub(given.title), tuple(scrub(s.strip()) for s in given.sentences if s.strip()))
        row = (page.title, _title_key(page.title), json.dumps(page.sentences, ensure_ascii=False))
        page_id = database.execute("INSERT INTO pages VALUES (NULL, ?, ?, ?)", row).lastrowid
        title, first = " ".join(index_words(page.title)), 0
        while passage := _up_to_heading(page.passage(first)):
            id = database.execute("INSERT INTO passages VALUES (NULL, ?, ?)", (page_id, first)).lastrowid
            body = " ".join(index_words(" ".join(passage)))
            database.execute("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", (id, title, body))
            first += len(passage)
    if page_id is None:
        raise InputError("The corpus holds no text. Give --corpus a folder or file of documents.")
    database.commit()
