"""Find a text file's encoding. UTF-8 is taken as it is, and chardet names any other."""

import codecs
import re
import warnings
from pathlib import Path

from planfirst.errors import InputError

# What Windows, Excel and old Macs save text in. With rarer candidates, chardet misreads short Western files.
_LEGACY = ("mac_roman", "cp874", "cp932", "cp949", "big5", "gb18030", *(f"cp{number}" for number in range(1250, 1259)))
_CANDIDATES = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", *_LEGACY)
_WORD = re.compile(rb'[^\s,;"]+')
_ASCII = bytes(range(128))
# Mac Roman keeps é and ü where Windows has capitals and signs, which do not follow a small letter.
_MAC_ACCENT = re.compile(rb"[a-z][\x86-\x89\x8b-\x8f\x9f]|[A-Za-z][\x81\x8d\x8f\x90\x9d][a-z]")
_WINDOWS_ACCENT = re.compile(rb"[a-z][\xb3\xb9\xe0-\xff]|[\xb3\xb9\xe0-\xff][a-z]")


def encoding_of(data: bytes, path: Path) -> str:
    """A guess at a legacy encoding is never silent."""
    content = data.rstrip(b"\0\x1a")
    if b"\0" in content or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # UTF-16 or UTF-32
        return _detect(data)
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
    else:
        return "utf-8"
    # Legacy text seldom holds valid UTF-8 by chance, and never more of it than not.
    if _non_ascii(content.decode(errors="ignore").encode()) >= 0.6 * _non_ascii(content):
        raise InputError(f"{path} mixes UTF-8 with another encoding, from line {line}. Save it as UTF-8.")
    encoding = _legacy_encoding(content)
    shown = content.split(b"\n")[line - 1].decode(encoding, "replace")[:80].strip()
    warnings.warn(
        f"{path} is not UTF-8, so it was read as {encoding}. Check line {line}: {shown}\n"
        "If that is wrong, save the file as UTF-8.",
        stacklevel=1,
    )
    return encoding


def _detect(data: bytes) -> str:
    import chardet

    detected = chardet.detect(data, max_bytes=len(data), include_encodings=_CANDIDATES, compat_names=False)
    return (detected["encoding"] or "utf-8").replace("-", "_")


def _legacy_encoding(data: bytes) -> str:
    # The line end keeps a last letter such as é from being taken for a cut-off UTF-8 character.
    words = [word for word in _WORD.findall(data) if not word.isascii()]
    mostly_non_ascii = [word for word in words if _non_ascii(word) >= max(2, len(word) / 2)]
    if len(mostly_non_ascii) > len(words) / 2:
        # chardet weighs all that it is given, so English questions would outvote a few Korean or Polish answers.
        return _detect(b" ".join(words) + b"\n")
    if _MAC_ACCENT.search(data) and not _WINDOWS_ACCENT.search(data):
        return "mac_roman"
    return _detect(data + b"\n")


def _non_ascii(data: bytes) -> int:
    return len(data.translate(None, _ASCII))
