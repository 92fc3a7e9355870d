"""What a command asks at a terminal, before it spends or writes."""

import sys
from collections.abc import Sequence
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.report.figures import dollars
from planfirst.experiments.runner.comparison import Comparison
from planfirst.experiments.setup.permission import describe_writers
from planfirst.runtime.tools import ALL
from planfirst.toolspec import Tool

ASK_ABOVE_DOLLARS = 5.0


def ask_permission(writers: Sequence[Tool]) -> dict[str, Any]:
    """With no terminal, or no answer, it gives no permission, and the run is refused."""
    if not _is_at_terminal():
        return {}
    say(describe_writers(writers), stderr=True)
    question = "Let them write? [y/N] "
    if all(tool.is_undeclared for tool in writers):
        question = "Type r if they all only read, or y to let them write. [r/y/N] "
    answer = _answer_to(question)
    if answer in ("y", "yes"):
        return {"allow_side_effects": True}
    if answer == "r":
        return {"read_only": [ALL]}
    return {}


def confirm_cost(comparison: Comparison) -> None:
    settings = comparison.experiment.settings
    if settings.budget is not None or not _is_at_terminal():
        return
    forecast = comparison.forecast(shown=False, first_tasks=settings.pilot)
    if forecast.empty or not (most := forecast["usd_at_cap"].sum()) > ASK_ABOVE_DOLLARS:
        return
    low, high = (dollars(forecast[name].sum()) for name in ("usd_low", "usd_high"))
    say(f"This run should cost {low} to {high}, and {dollars(most)} if every reply fills its cap.", stderr=True)
    if _answer_to("It has no --budget. Go on? [y/N] ") not in ("y", "yes"):
        raise InputError("Nothing was run. Set --budget, or lower --limit.")


def _is_at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _answer_to(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower()
