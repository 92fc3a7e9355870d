"""Read a user's file as it was really saved: gzipped or not, in whatever encoding."""

import gzip
import io
import re
import warnings
import zipfile
import zlib
from pathlib import Path

from planfirst.errors import InputError

LARGEST_FILE = 1 << 30  # bytes, once unpacked

# Unicode, and what Windows, Excel and old Macs save text in. With rarer candidates, chardet misreads short files.
_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("mac_roman", "cp874", "cp932", "cp949", "big5", "gb18030"),
    *(f"cp{number}" for number in range(1250, 1259)),
)


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, path)
        data = path.read_bytes()
        if not data.startswith(b"\x1f\x8b"):
            return data
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
            check_size(packed.seek(LARGEST_FILE + 1), path)  # seeking keeps nothing in memory
        return gzip.decompress(data)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). Check that it is a whole, readable file.") from error


def check_size(size: int, path: Path) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"{path} holds over {LARGEST_FILE >> 20} MiB once unpacked. Split it, or take a sample.")


def check_archive(data: bytes, path: Path) -> None:
    """For xlsx and docx. Raises `zipfile.BadZipFile` if it is no archive."""
    check_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()), path)


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def decode(data: bytes, path: Path, encoding: str | None = None) -> str:
    """Decode text, with plain line ends."""
    try:
        text = data.decode(encoding or _encoding_of(data, path))
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot decode {path} ({error}). Save it as UTF-8.") from error
    text = text.replace("\ufeff", "").rstrip("\0\x1a")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return re.sub(r"(?<!\r)\r++\n", "\n", text).replace("\r", "\n")


def _encoding_of(data: bytes, path: Path) -> str:
    """UTF-8 is taken as it is, and chardet names any other encoding."""
    if b"\0" not in data.rstrip(b"\0"):  # null bytes may pad any file, and stand inside one of UTF-16 or UTF-32
        data = data.rstrip(b"\0")
        if _valid_utf8(data) == data:
            return "utf-8"
    import chardet

    detected = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, compat_names=False)
    encoding = detected["encoding"] or "utf-8"
    if not encoding.startswith("utf"):
        _report_guess(encoding, data, path)
    return encoding


def _report_guess(encoding: str, data: bytes, path: Path) -> None:
    """A guess at a legacy encoding is never silent."""
    lines = data.splitlines()
    number = next((number for number, line in enumerate(lines, 1) if _valid_utf8(line) != line), 1)
    # Legacy text is seldom valid UTF-8 by chance. In a mixed file, the one line that we show would look right.
    if _count_non_ascii(_valid_utf8(data)) >= 0.6 * _count_non_ascii(data):
        raise InputError(f"{path} mixes UTF-8 with another encoding, from line {number}. Save it as UTF-8.")
    shown = lines[number - 1].decode(encoding, "replace")[:80].strip()
    warnings.warn(
        f"{path} is not UTF-8, so it was read as {encoding}. Check line {number}: {shown}\n"
        "If that is wrong, save the file as UTF-8.",
        stacklevel=1,
    )


def _valid_utf8(data: bytes) -> bytes:
    return data.decode(errors="ignore").encode()


def _count_non_ascii(data: bytes) -> int:
    return len(data.translate(None, bytes(range(128))))


def unfenced(text: str) -> str:
    """Remove the code fence round data that was pasted from a chat. Its lines keep their numbers."""
    fenced = re.fullmatch(r"(\s*+)```\w*+(\n.*\n)```\s*+", text, re.S)
    return fenced[1] + fenced[2] if fenced else text
