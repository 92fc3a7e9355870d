"""Read the plain fields that every format has, however they are spelt."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from planfirst.messages import Usage
from planfirst.models.usage import MOST_TOKENS

_MOST_ENCODINGS = 3


def first_of(record: Mapping[str, Any], *names: str) -> Any:
    for name in names:
        value = record.get(name)
        if value is not None and value != "":
            return value
    return None


def text_of(record: Mapping[str, Any], *names: str) -> str:
    value = first_of(record, *names)
    return "" if value is None else str(value)


def decoded(value: Any) -> Any:
    """Exports hold JSON as text, and sometimes that text as JSON again."""
    for _ in range(_MOST_ENCODINGS):
        if not isinstance(value, str) or not value.startswith(("{", "[", '"')):
            break
        try:
            value = json.loads(value)
        except ValueError:
            break
    return value


def as_object(value: Any) -> dict[str, Any]:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def as_json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_time(value: Any) -> float | None:
    """Seconds since 1970, from a date or from a count of seconds or of any thousandth of them."""
    if value is None:
        return None
    try:
        count = float(value)
    except ValueError:
        try:
            moment = datetime.fromisoformat(value.removesuffix(" UTC"))
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not 0 < count < math.inf:
        return None
    while count > 1e11:
        count /= 1000
    return count


def read_counts(input: Any, output: Any, cached: Any = None, written: Any = None) -> Usage | None:
    """None if nothing was counted. Tracers write zeros for a stream that reported no usage."""
    input, output, read, written = (_count(value) for value in (input, output, cached, written))
    if read + written > input:  # as Anthropic counts, without the cache
        input += read + written
    if not input:
        return None
    return Usage(input, output, None if cached is None else read, cache_written=written)


def _count(value: Any) -> int:
    count = int(float(value or 0))
    if not 0 <= count <= MOST_TOKENS:
        raise ValueError(f"{value} is no count of tokens")
    return count
