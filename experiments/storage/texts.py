"""Each long result of a tool is stored once, however many pins, traces and prompts hold it or its start."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any

from planfirst.util.text import scrub

SHORTEST = 1_000  # characters. A shorter text stays where it is

_HEAD = 20_000

# A text that holds long results is a list, of its own parts and of [a result's id, how much of it].
Packed = str | list[Any]


class Texts:
    def __init__(self, database: sqlite3.Connection, write: Callable[[str, Iterable[object]], sqlite3.Cursor]) -> None:
        self._database, self._write = database, write
        self._read = lru_cache(maxsize=32)(self._read_text)

    def pack(self, text: str, results: Sequence[str]) -> Packed:
        if not results or len(text) < SHORTEST:
            return text
        parts: list[Any] = []
        text = scrub(text)  # or a secret could be split between two parts
        while found := _find_first(text, results):
            start, length, result = found
            parts += [text[:start], [self._save(result), length]]
            text = text[start + length :]
        return [*parts, text] if parts else text

    def unpack(self, packed: Packed) -> str:
        if isinstance(packed, str):
            return packed
        return "".join(part if isinstance(part, str) else self._read(part[0])[: part[1]] for part in packed)

    def pack_result(self, result: dict[str, Any]) -> list[str]:
        """Pack a result's or a tool call's `text` and `data_json` in place. Gives the texts that prompts may hold."""
        text, data = result["text"], result["data_json"]
        if len(text) < SHORTEST and len(data or "") < SHORTEST:
            return []
        text, data = scrub(text), data and scrub(data)  # as they will be stored, so that lengths hold
        is_quoted = bool(data and data.startswith('"'))  # the whole of a text that was cut
        shown = text.rpartition("… [")[0] if result["is_cut"] else text
        whole = json.loads(data) if is_quoted else data or shown
        wholes = [whole] if whole.startswith(shown) else [whole, shown]
        result["text"] = self.pack(text, wholes)
        if data:
            result["data_json"] = {"quoted": self.pack(whole, wholes)} if is_quoted else self.pack(data, wholes)
        return [each for each in wholes if len(each) >= SHORTEST]

    def unpack_result(self, result: dict[str, Any]) -> None:
        result["text"], data = self.unpack(result["text"]), result.get("data_json")
        if isinstance(data, dict):
            result["data_json"] = json.dumps(self.unpack(data["quoted"]), ensure_ascii=False)
        elif data:
            result["data_json"] = self.unpack(data)

    def _save(self, result: str) -> int:
        """A loop's trace has only the start of a result that was cut, and a plan's has all of it. They share a row."""
        key, head = _hash(result), _hash(result[:_HEAD])
        if row := self._database.execute("SELECT id FROM texts WHERE key = ?", (key,)).fetchone():
            return int(row[0])
        sql = "SELECT id, text FROM texts WHERE head = ? ORDER BY id DESC LIMIT 2"
        for id, stored in self._database.execute(sql, (head,)).fetchall():
            if stored.startswith(result):
                return int(id)
            if result.startswith(stored):
                self._write("UPDATE texts SET key = ?, text = ? WHERE id = ?", (key, result, id))
                self._read.cache_clear()
                return int(id)
        return self._write("INSERT INTO texts VALUES (NULL, ?, ?, ?)", (key, head, result)).lastrowid or 0

    def _read_text(self, id: int) -> str:
        return str(self._database.execute("SELECT text FROM texts WHERE id = ?", (id,)).fetchone()[0])


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:32]


def _find_first(text: str, results: Sequence[str]) -> tuple[int, int, str] | None:
    """Where the text first holds the start of a result, how much of it, and which. Results may start alike."""
    found = [(start, each) for each in results if len(each) >= SHORTEST and (start := text.find(each[:SHORTEST])) >= 0]
    if not found:
        return None
    first = min(start for start, _ in found)
    return max((first, _length_held(text, first, each), each) for start, each in found if start == first)


def _length_held(text: str, start: int, result: str) -> int:
    if text.startswith(result, start):
        return len(result)
    return bisect_left(range(len(result) + 1), True, key=lambda length: not text.startswith(result[:length], start)) - 1
