"""A user's folder of documents, as pages with distinct titles."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from planfirst.errors import InputError
from planfirst.tools.corpus import Page, Source
from planfirst.tools.document_formats import READERS, RECORD_KINDS
from planfirst.util.files import read_bytes
from planfirst.util.text import digest, fold

PAGE_SENTENCES = 200  # a longer document becomes several pages
_DIGEST_VERSION = 2  # stored runs hold digests that were made with it


def documents(path: Path, leave_out: Collection[Path] = ()) -> Source:
    """The fingerprint is of the files' contents, so the index is rebuilt when, and only when, they change."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check --corpus.")
    excluded = {file.resolve() for file in leave_out}
    found = [file for file in _walk(path) if file.resolve() not in excluded] if path.is_dir() else [path]
    files = [file for file in found if _kind(file) in READERS]
    if not files:
        raise InputError(f"{path} holds no document that can be read. The kinds are: {' '.join(READERS)}.")
    if skipped := [str(file) for file in found if _kind(file) not in READERS]:
        warnings.warn(f"Left out of the corpus, as kinds that cannot be read: {_some(skipped)}", stacklevel=1)
    names = {file: file.relative_to(path).as_posix() if path.is_dir() else file.name for file in files}
    fingerprint = digest(_DIGEST_VERSION, [(names[file], file_hash(file)) for file in files])
    return Source(fingerprint, lambda: _pages(files, _titled(names)))


def _titled(names: Mapping[Path, str]) -> dict[Path, Page]:
    """The files that are one document each. Where titles are the same, each is followed by its file's path."""
    pages = {}
    for file in names:
        if (kind := _kind(file)) not in RECORD_KINDS:
            (pages[file],) = READERS[kind](read_bytes(file), file)
    times = Counter(fold(page.title) for page in pages.values())
    for file, page in pages.items():
        if times[fold(page.title)] > 1:
            pages[file] = Page(f"{page.title} ({names[file]})", page.sentences)
    return pages


def _pages(files: list[Path], already_read: Mapping[Path, Page]) -> Iterator[Page]:
    empty = []
    for file in files:
        has_text = False
        for page in [already_read[file]] if file in already_read else READERS[_kind(file)](read_bytes(file), file):
            for part, first in enumerate(range(0, len(page.sentences), PAGE_SENTENCES), 1):
                has_text = True
                title = f"{page.title} (part {part})" if first else page.title
                yield Page(title, page.sentences[first : first + PAGE_SENTENCES])
        if not has_text:
            empty.append(str(file))
    if empty:
        warnings.warn(f"No text was found in {_some(empty)}. A scanned PDF needs OCR first.", stacklevel=1)


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}). Check the path and its permissions.") from error


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        # A run's own report holds the gold answers.
        is_run = "run.sqlite" in names
        folders[:] = [] if is_run else sorted(name for name in folders if not name.startswith((".", "__")))
        yield from (Path(parent, name) for name in sorted(names) if not (is_run or name.startswith((".", "~$"))))


def _kind(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _some(names: list[str]) -> str:
    shown = ", ".join(names[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown
