"""Checks on an answer's text, with the names and the meanings that promptfoo gives them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from planfirst.util.text import json_inside


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


CHECKS: dict[str, Callable[[str, Sequence[str]], bool]] = {
    "equals": lambda answer, values: answer.strip() == values[0],
    "starts-with": lambda answer, values: answer.startswith(values[0]),
    "regex": lambda answer, values: bool(re.search(values[0], answer)),
    "contains": lambda answer, values: values[0] in answer,
    "contains-any": lambda answer, values: any(value in answer for value in values),
    "contains-all": lambda answer, values: all(value in answer for value in values),
    "icontains": lambda answer, values: values[0].lower() in answer.lower(),
    "icontains-any": lambda answer, values: any(value.lower() in answer.lower() for value in values),
    "icontains-all": lambda answer, values: all(value.lower() in answer.lower() for value in values),
    # Ours, for tau2-bench: "1,250" holds "1250".
    "mentions": lambda answer, values: values[0].lower() in answer.lower().replace(",", ""),
    "is-json": lambda answer, _: _is_json(answer),
    "contains-json": lambda answer, _: _is_json(answer) or json_inside(answer) is not None,
}


@dataclass(frozen=True, slots=True)
class Assertion:
    kind: str
    values: tuple[str, ...] = ()
    negated: bool = False

    def __str__(self) -> str:
        name = f"not-{self.kind}" if self.negated else self.kind
        return f"{name}: {', '.join(self.values)}" if self.values else name

    def holds(self, answer: str) -> bool:
        return CHECKS[self.kind](answer, self.values) != self.negated
