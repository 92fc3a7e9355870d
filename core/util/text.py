"""Text handling that every layer shares."""

import hashlib
import json
import re
import unicodedata
from typing import Any

from planfirst.secrecy import redact

NO_EVIDENCE = "No evidence found."

# Chinese, Japanese and Korean: scripts in which a space does not mark the end of a word's stem.
CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"

QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "「": "」", "`": "`"}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


def digest(*values: object) -> str:
    """A hash of JSON-like values that is the same in every process and version."""
    return hashlib.sha256(_as_json(values).encode()).hexdigest()[:32]


def chance(*values: object) -> float:
    """A number in [0, 1) that the values fix."""
    return int(digest(*values)[:13], 16) / 16**13


def fold(text: str) -> str:
    """Text with case, character width and spacing evened out."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def unquote(text: str) -> str:
    """Drop quotes that surround the whole text, but not those of `"a" or "b"`."""
    text = text.strip()
    closing = QUOTES.get(text[:1])
    if closing is None or len(text) < 2 or text[-1] != closing:
        return text
    inner = text[1:-1]
    # An escaped quote, or an apostrophe inside a word, does not close the quotation.
    if re.search(rf"(?<![\\\w]){closing}|(?<!\\){closing}(?!\w)", inner):
        return text
    return inner.replace(f"\\{closing}", closing)


def straight_quotes(text: str) -> str:
    """Spreadsheets and word processors curl quotes as they are typed."""
    return text.translate(str.maketrans("“”‘’", "\"\"''"))


def code_inside(text: str) -> list[str]:
    """The fenced blocks of a reply, the last of which may be unclosed; or else all of it."""
    # An indented fence is part of a docstring.
    blocks = re.findall(r"```[\w+#]* *\n(.*?)(?:(?<=\n) {0,3}```|(?<=\S)```(?!\w)|\Z)", text, re.S)
    return blocks or re.findall(r"```(.*?)```", text, re.S) or [text]


def json_inside(text: str) -> Any:
    """The first JSON object in a reply, which may be fenced or surrounded by words. None if there is none."""
    try:
        value = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]
        return json.loads(scrub(json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None


def scrub(text: str) -> str:
    """Text from outside made fit to store: no secret, and no lone surrogate."""
    text = redact(text)
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def clipped(text: str, limit: int) -> str:
    return f"{text[:limit]}… [{len(text) - limit} more characters]" if len(text) > limit else text


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
