"""The title and text of a document: plain, Markdown, HTML, PDF, Word, or records with a title and text."""

import html
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.tools.corpus import Page, split_sentences
from planfirst.util.files import check_archive, decode
from planfirst.util.records import placed_records
from planfirst.util.text import CJK, unquote

RECORD_KINDS = (".jsonl", ".ndjson", ".json", ".parquet")

Reader = Callable[[bytes, Path], Iterator[Page]]

_BLOCKS = "address article blockquote br dd div dt figcaption li p pre section table ul"
# The text that goes before and after an HTML element; a null character ends a block. None hides the element.
_MARKS: dict[str, tuple[str, str] | None] = {
    **dict.fromkeys(_BLOCKS.split(), ("\0", "\0")),
    **{f"h{level}": ("\0# ", "\0") for level in range(10)},
    "tr": ("\0| ", "\0"),
    **dict.fromkeys(("td", "th"), ("", " | ")),
    **dict.fromkeys(("title", "script", "style", "nav", "noscript", "template", "svg")),
    # Without these, "<del>40</del>50" would read as 4050, and "10<sup>6</sup>" as 106.
    **dict.fromkeys(("del", "s", "strike")),
    "sup": ("^", ""),
}
_SOFT_BREAK = re.compile(r"(?m)^(?![ \t]*[#|])(.*\S)[ \t]*\n[ \t]*(?![#|>]|[-*+•] |\d+[.)] |\s|$)")
_TITLE_IN_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)\n(?:(?!\1\n).*+\n){0,100}?title ?[:=](?P<title>.+)")
_UNDERLINED_TITLE = re.compile(r"\A\s*+(?:[=#*~-]{3,}+\n)?(?P<title>.{1,200})\n[=#*~-]{3,}+[ \t]*+\n")
_TITLE_IN_WORD = re.compile(r"<dc:title>(?P<title>[^<]*+)")
# What programs write when nobody has given a title.
_PLACEHOLDER = re.compile(r"(?i)\W*|untitled.*|microsoft .*|(word )?document\d*|.*presentation\d*|.*\.[a-z]{3,4}")


def _page(title: str | None, file: Path, text: str) -> Page:
    joined = _SOFT_BREAK.sub(_unwrapped, text)
    name = re.sub(r"[_-]+", " ", Path(file.name.removesuffix(".gz")).stem)
    return Page(" ".join((title or name).split()), split_sentences(joined))


def _with_own_title(page: Page, title: str) -> Page:
    """The title that a document gives itself takes the place of its first heading or its file's name."""
    title = " ".join(title.replace("\0", "").split())[:200]
    return page if _PLACEHOLDER.fullmatch(title) else Page(title, page.sentences)


def _unwrapped(line: re.Match[str]) -> str:
    """A line break inside a paragraph becomes a space, except in Chinese and Japanese, which use none."""
    is_unspaced = re.match(f"(?![\uac00-\ud7af])[{CJK}，、]", line[1][-1])
    return line[1] if is_unspaced else f"{line[1]} "


def _plain(data: bytes, file: Path) -> Iterator[Page]:
    whole = decode(data, file)
    text = re.sub(r"\A---\n.*?\n---\n", "", whole, flags=re.S)  # front matter
    heading = re.match(r"\s*# (.+)", text)
    found = _TITLE_IN_FRONT_MATTER.match(whole)
    if not found and not whole.startswith("---"):
        found = _UNDERLINED_TITLE.match(whole)
    yield _with_own_title(_page(heading and heading[1], file, text), unquote(found["title"]) if found else "")


def _html(data: bytes | str, file: Path) -> Iterator[Page]:
    from bs4 import BeautifulSoup

    soup = BeautifulSoup(data, "html.parser")
    title = soup.title or soup.h1
    text = " ".join("".join(_shown_text(soup)).split())
    yield _page(title.get_text() if title else None, file, text.replace("\0", "\n\n"))


def _shown_text(soup: Any) -> Iterator[str]:
    from bs4.element import CData, NavigableString, Tag

    waiting = list(reversed(soup.contents))
    while waiting:
        node = waiting.pop()
        if type(node) in (str, NavigableString, CData):  # and not a comment
            yield str(node)
        elif isinstance(node, Tag) and (around := _MARKS.get(node.name, ("", ""))):
            yield around[0]
            waiting += [around[1], *reversed(node.contents)]


def _docx(data: bytes, file: Path) -> Iterator[Page]:
    import mammoth

    try:
        check_archive(data, file)
        converted = mammoth.convert_to_html(
            io.BytesIO(data), style_map="p[style-name='Title'] => h1:fresh", convert_image=lambda image: []
        )
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {file} ({error}). Save it as docx again, or move it out of the corpus."
        ) from error
    if any("oMath" in message.message for message in converted.messages):
        warnings.warn(f"The equations in {file} cannot be read, and are left out.", stacklevel=1)
    # Word puts each cell's text in a paragraph, which would split a table's row.
    rows_whole = re.sub(r"(<t[dh][^<>]*>)<p>|</p>(?=</t[dh]>)", r"\1", converted.value)
    (page,) = _html(rows_whole, file)
    with suppress(KeyError), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if found := _TITLE_IN_WORD.search(archive.read("docProps/core.xml").decode(errors="replace")):
            page = _with_own_title(page, html.unescape(found["title"]))
    yield page


def _pdf(data: bytes, file: Path) -> Iterator[Page]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        reader = PdfReader(io.BytesIO(data))
        text = "\n".join(page.extract_text() for page in reader.pages)
    except Exception as error:
        raise InputError(f"Cannot read {file} ({error}). Repair or unlock it, or move it out of the corpus.") from error
    page = _page(None, file, text.replace("\0", ""))
    with suppress(Exception):  # its text was readable, and its title is not worth refusing it for
        if reader.metadata:
            page = _with_own_title(page, str(reader.metadata.title or ""))
    yield page


def _records(data: bytes, file: Path) -> Iterator[Page]:
    for place, record in placed_records(data, file):
        fields = {str(key).lower(): value for key, value in record.items()} if isinstance(record, dict) else {}
        text = next(
            (fields[key] for key in ("sentences", "text", "contents", "content", "body") if key in fields), None
        )
        title = html.unescape(str(fields.get("title") or fields.get("id") or f"{file.stem}, {place}"))
        if isinstance(text, str):
            yield _page(title, file, text)
        elif isinstance(text, list):
            yield Page(title, tuple(map(str, text)))
        else:
            raise InputError(
                f"{file}, {place} is not a page. Give it `title` and `text`, or move it out of the corpus."
            )


READERS: dict[str, Reader] = {
    **dict.fromkeys((".txt", ".md", ".markdown", ".rst"), _plain),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
    ".docx": _docx,
    **dict.fromkeys(RECORD_KINDS, _records),
}
