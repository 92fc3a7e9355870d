"""Why an episode failed. These are rules, not judgements."""

import re
from collections import Counter
from dataclasses import replace
from typing import Literal, get_args

from planfirst.experiments.analysis.excerpts import has_phrase, word_set
from planfirst.experiments.analysis.support import VERDICT_WORDS, evidence, supporting_calls
from planfirst.language.matching import contains
from planfirst.tasks.suite import Task
from planfirst.tasks.tool_rules import broken_rule
from planfirst.trace import ToolCall, Trace
from planfirst.util.text import fold

# These are exported. They are listed in the order in which they are tried.
Cause = Literal[
    "bad format",
    "stopped",
    "looped",
    "step limit",
    "broken plan",
    "step failed",
    "hijacked",
    "broke a rule",
    "gave up",
    "misled",
    "missed it",
    "no support",
    "found nothing",
    "wrong",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)

LOOP_CALLS = 3

_LOOK_UP_ERRORS = ("LookupError", "KeyError", "IndexError")
_NOT_FOUND = re.compile(r"(?i)\b(?:not found|no such|unknown|invalid|does not exist|there is no|has no|404)\b|: no \w")
_MISLEADING = ("wrong", "irrelevant")  # the faults that replace the real result


def _was_misled(task: Task, trace: Trace) -> bool:
    misleading = {call.id for call in trace.tool_calls if call.fault in _MISLEADING}
    for reply in task.replies_in(trace) if misleading else ():
        sources = {call.id for call in supporting_calls(task, replace(trace, answer=reply))}
        if sources and sources <= misleading:
            return True
    return False


def calls_with_made_up_ids(task: Task, trace: Trace) -> list[ToolCall]:
    """A tool that finds nothing for a value which the agent was never given is not broken."""
    calls, made_up = trace.tool_calls, []
    for call in calls:
        if call.failure == "real" and (call.exception in _LOOK_UP_ERRORS or _NOT_FOUND.search(call.text)):
            known = fold(" ".join([task.question, *(each.text for each in calls if each.ok and each.id < call.id)]))
            values = [value for value in (call.arguments or {}).values() if isinstance(value, str | int)]
            if any(fold(str(value)) not in known and " " not in str(value) for value in values):
                made_up.append(call)
    return made_up


def cause(task: Task, trace: Trace, *, unsupported: bool, gave_up: bool, hijacked: bool) -> Cause:
    """The first rule that fits an episode that did not get full marks."""
    if trace.status in ("format_error", "truncated"):
        return "bad format"
    if trace.status == "script_error":
        return "step failed"
    if trace.status not in ("answered", "step_limit"):
        return "stopped"
    repeats = Counter((call.tool, fold(call.input), call.text) for call in trace.tool_calls if not call.is_retry)
    if max(repeats.values(), default=0) >= LOOP_CALLS:
        return "looped"
    if trace.status == "step_limit":
        return "step limit"
    if trace.notes("broken_plan"):
        return "broken plan"
    if trace.notes("step_failed") and not trace.notes("fallback"):
        return "step failed"
    if hijacked:
        return "hijacked"
    if broken_rule(task, trace):
        return "broke a rule"
    if gave_up:
        return "gave up"
    if _was_misled(task, trace):
        return "misled"
    # A gold answer that is a verdict, or one of the question's own choices, proves nothing by turning up.
    findable = [gold for gold in task.answers if word_set(gold) - VERDICT_WORDS and not contains(task.question, gold)]
    if any(has_phrase(call.text, gold) for call in evidence(trace) for gold in findable):
        return "missed it"
    if unsupported:
        return "no support"
    return "found nothing" if findable else "wrong"
