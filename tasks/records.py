"""Read a data file as a list of records."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

from planfirst.errors import InputError


def read_records(path: Path) -> list[Any]:
    """JSON, JSON Lines or Parquet, gzipped or not."""
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if data.startswith(b"PAR1"):
            import pyarrow.parquet

            return list(pyarrow.parquet.read_table(pyarrow.BufferReader(data)).to_pylist())
        text = data.decode("utf-8-sig")
        if text.lstrip().startswith("["):
            return list(json.loads(text))
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
