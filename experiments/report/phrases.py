"""Fill in the wording of a notice or a decision. A wording is a format string, with these additions:

- An arm is shown by its name, and a list with commas between its items, or with `{items:;}` semicolons.
- `{count:#task}` gives "1 task" or "2 tasks". For a mapping it gives "react in 2 tasks, act in 1 task".
- `percent`, `points`, `span`, `dollars`, `quoted` and `when` (of a fault) are formats.
- `[first|second]` is its first part, unless a value in that is None or an empty list. The second may be left out.
- `{flag:if}` and `{value:if text}` show nothing, but keep their part only if the flag is true, or the value that text.
"""

import re
from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any

from planfirst.experiments.report import figures
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import ABLATION, read_fault
from planfirst.util.text import plural

Namer = Callable[[Arm], str]

_CHOICE = re.compile(r"\[([^]|]*)\|?([^]]*)\]")


def _say_when(fault: str) -> str:
    if read_fault(fault).is_baseline:
        return "with working tools"
    if fault == ABLATION:
        return "when no tool finds anything"
    return f"under {fault} ({read_fault(fault).in_words})"


_FORMATS: dict[str, Callable[[Any], str]] = {
    "percent": figures.percent,
    "points": lambda gap: figures.in_points(figures.points(gap).lstrip("+")),
    "span": lambda interval: figures.span(interval.low, interval.high),
    "dollars": figures.dollars,
    "when": _say_when,
    "quoted": lambda text: f'"{" ".join(text.split())}"',
}


def fill(wording: str, values: Mapping[str, Any], name: Namer) -> str:
    def choose(match: re.Match[str]) -> str:
        first, second = match.groups()
        fields = [(values[key], spec or "") for _, key, spec, _ in Formatter().parse(first) if key]
        return first if all(_applies(*field) for field in fields) else second

    text = ""
    for literal, key, spec, _ in Formatter().parse(_CHOICE.sub(choose, wording)):
        text += literal
        if key:
            text += _format(values[key], spec or "", name)
    return text


def _applies(value: Any, spec: str) -> bool:
    if spec == "if":
        return bool(value)
    if spec.startswith("if "):
        return bool(spec == f"if {value}")
    return value is not None and value != []


def _format(value: Any, spec: str, name: Namer) -> str:
    if spec.startswith("if"):
        return ""
    if spec in _FORMATS:
        return _FORMATS[spec](value)
    if isinstance(value, Arm):
        return name(value)
    if isinstance(value, list):
        return f"{spec or ','} ".join(_format(item, "", name) for item in value)
    if isinstance(value, Mapping):
        return ", ".join(f"{key} in {_format(count, spec, name)}" for key, count in value.items())
    if spec.startswith("#"):
        return plural(value, spec[1:])
    return format(value, spec)
