"""Find the JSON documents in files and folders. Lines are streamed, so a log may be of any size."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

from planfirst.errors import InputError
from planfirst.util.files import read_text

LONGEST_LINE = 1 << 28  # bytes

_MOST_BROKEN = 100
_OPENING = re.compile(r"[^\s,\]]")
_NOT_JSON_TO_ITS_END = "cut off, or not valid JSON from there on"


@dataclass(frozen=True)
class Broken:
    """Stands in the place of a document that cannot be read."""

    reason: str


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Each once, and without a folder's hidden files."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
        found = [path]
        if path.is_dir():
            found = [file for file in sorted(path.rglob("*")) if file.is_file() and _is_shown(file.relative_to(path))]
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _is_shown(path: Path) -> bool:
    return not any(part.startswith(".") for part in path.parts)


def read_documents(path: Path) -> Iterator[tuple[int, Any]]:
    """Each with the number of the line on which it starts."""
    number = 0
    try:
        if not _has_a_document_on_each_line(path):
            yield from documents_in(read_text(path))
            return
        with _opened(path) as file:
            for number, line in enumerate(_lines_of(file), 1):
                if not line.isspace():
                    yield number, _parse_line(line)
    except (EOFError, zlib.error):
        yield number + 1, Broken("the gzipped file is cut off or damaged")
    except OSError as error:
        yield number + 1, Broken(f"it cannot be read ({error.strerror or error})")


def documents_in(text: str) -> Iterator[tuple[int, Any]]:
    """An array that is broken is read record by record. After a broken record, the next is the one indented like it."""
    decoder = json.JSONDecoder(strict=False)
    position, line, failures, is_cut_off = 0, 1, 0, False
    while found := _OPENING.search(text, position):
        start = found.start()
        line += text.count("\n", position, start)
        try:
            document, position = decoder.raw_decode(text, start)
            yield line, document
        except (ValueError, RecursionError):
            failures += 1
            if failures > _MOST_BROKEN:  # each costs a pass over the text
                yield line, Broken("too much is not valid JSON, so the rest of its file was not read")
                return
            position, is_cut_off = start + 1, text[start] == "["
            if not is_cut_off:
                indent = text[text.rfind("\n", 0, start) + 1 : start]
                position = text.find(f"\n{indent}{{", start) + 1 or len(text)
                yield line, Broken("not valid JSON" if position < len(text) else _NOT_JSON_TO_ITS_END)
        line += text.count("\n", start, position)
    if is_cut_off:
        yield line, Broken("its array is cut off")


def _opened(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as file:
        is_gzipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzipped else path.open("rb", buffering=1 << 20)


def _lines_of(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    while line := file.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"{file.name} has a line of over {LONGEST_LINE >> 20} MiB. Export it as JSON Lines.")
        yield line


def _has_a_document_on_each_line(path: Path) -> bool:
    """The first may be broken, as in a log that was cut by size."""
    with _opened(path) as file:
        lines = list(islice((line for line in _lines_of(file) if not line.isspace()), 2))
    if not lines or lines[0].strip() in (b"[", b"{") or b"\0" in lines[0]:
        return False
    return any(isinstance(_parse_line(line), dict) for line in lines)


def _parse_line(line: bytes) -> Any:
    try:
        return json.loads(line.removeprefix(codecs.BOM_UTF8).decode())
    except UnicodeDecodeError:
        return Broken("not UTF-8")
    except (ValueError, RecursionError):
        return Broken("not valid JSON")
