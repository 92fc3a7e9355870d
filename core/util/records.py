"""Read structured files: JSON, JSON Lines and Parquet as records, each with its place, and TOML."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.util.files import decode, read_bytes, read_text, unfenced
from planfirst.util.parquet import parquet_rows

LocatedRecord = tuple[str, Any]  # such as "line 7", and the record there

_NOT_SPACE = re.compile(r"\S")
_ENDLESS_KEY = re.compile(r"(?m)^[\[ \t]*+(?:[\w-]++ *+\. *+){100}")  # tomllib takes quadratic time on one


def read_records(path: Path) -> list[Any]:
    return [record for _, record in placed_records(read_bytes(path), path)]


def read_toml(path: Path) -> dict[str, Any]:
    text = unfenced(read_text(path)).replace("\xa0", " ")
    if _ENDLESS_KEY.search(text):
        raise InputError(f"{path} has a key that is nested a hundred levels deep. Flatten it.")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML ({error}). Text goes in straight quotes, and a Windows path in single ones."
        ) from None


def placed_records(
    data: bytes, path: Path, encoding: str | None = None, *, as_typed: bool = False
) -> Iterator[LocatedRecord]:
    """With `as_typed`, JSON's numbers stay text, so that 1.50 is not 1.5."""
    if data.startswith(b"PAR1"):
        yield from _numbered(parquet_rows(data, path), "row")
        return
    documents = _json_documents(unfenced(decode(data, path, encoding)), path, as_typed)
    first, second = next(documents, None), next(documents, None)
    if first and second:
        yield from chain([first, second], documents)
    elif first:
        yield from document_records(first[1], path)


def document_records(document: Any, path: Path) -> Iterator[LocatedRecord]:
    return _numbered(_unwrapped(document, path), "record")


def _numbered(records: list[Any], unit: str) -> Iterator[LocatedRecord]:
    return ((f"{unit} {number}", record) for number, record in enumerate(records, 1))


def _json_documents(text: str, path: Path, as_typed: bool) -> Iterator[LocatedRecord]:
    decoder = json.JSONDecoder(strict=False)
    if as_typed:
        decoder = json.JSONDecoder(strict=False, parse_float=str, parse_int=str, object_pairs_hook=_without_repeats)
    position, line = 0, 1
    while found := _NOT_SPACE.search(text, position):
        start = found.start()
        line += text.count("\n", position, start)
        try:
            document, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Fix that line.") from None
        except RecursionError:
            raise InputError(f"{path}, line {line}: nested hundreds of levels deep. Flatten it.") from None
        except ValueError as error:
            raise InputError(f"{path}, from line {line}: {error}") from None
        yield f"line {line}", document
        line += text.count("\n", start, position)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} stands twice. Keep one.")
    return record


def _is_of_one_task(key: object, value: Any) -> bool:
    """A file of one task may hold lists of records too: its messages, or its assertions."""
    name = str(key).casefold()
    is_a_chat = (
        name in ("input", "messages", "turns", "history") and isinstance(value, list) and "role" in str(value[:1])
    )
    return name in ("question", "ideal", "target", "assert", "user_input", "expected_output") or is_a_chat


def _unwrapped(document: Any, path: Path) -> list[Any]:
    """The records of a file that is one JSON value: a list, an object that holds the list, or one record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if not lists or any(_is_of_one_task(key, value) for key, value in document.items()):
        return [document]
    if len(lists) > 1:
        raise InputError(f"{path} holds several lists of records ({', '.join(lists)}). Keep one in the file.")
    return list(document[lists[0]])
