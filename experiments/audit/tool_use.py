"""What the tools did: their calls, failures, sizes and times."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from planfirst.toolspec import name_only_reads
from planfirst.traces.failures import Failure, failure_of
from planfirst.traces.record import Conversation, ToolCall
from planfirst.util.text import clipped, scrub

_FAULTS: tuple[Failure, ...] = ("error", "timeout", "rate-limit")
_PLAIN_NAME = re.compile(r"[\w.-]{1,128}")  # any other could not stand in a fault


@dataclass(frozen=True)
class ToolUse:
    name: str
    calls: int
    seen: int  # the calls whose outcome was recorded
    failures: dict[Failure, int]
    repeats: int  # of a call that had worked, with nothing since that may have changed its result
    median_characters: int | None
    most_characters: int | None
    median_seconds: float | None
    first_failure: str

    @property
    def real_failures(self) -> int:
        return sum(self.failures.get(kind, 0) for kind in _FAULTS)


def tool_uses(conversations: Sequence[Conversation]) -> list[ToolUse]:
    """The most called first."""
    calls: dict[str, list[ToolCall]] = defaultdict(list)
    for conversation in conversations:
        for call in conversation.tool_calls:
            calls[call.name].append(call)
    failures = {call: kind for each in calls.values() for call in each if (kind := failure_of(call))}
    reads = set(filter(name_only_reads, calls))
    repeats = Counter(name for each in conversations for name in _repeated(each, reads, failures))
    uses = [_summarise(name, each, failures, repeats[name]) for name, each in calls.items()]
    return sorted(uses, key=lambda use: (-use.calls, use.name))


def unused_tools(conversations: Sequence[Conversation], uses: Sequence[ToolUse]) -> list[str]:
    calls = (step.call for conversation in conversations for step in conversation.steps)
    toolsets = {call.prompt.tools for call in calls if call.reply or call.prompt.history}  # others' use is unknown
    offered = {name for toolset in toolsets if toolset for name in toolset.tokens}
    return sorted(offered - {use.name for use in uses})


def imitating_faults(uses: Sequence[ToolUse]) -> list[str]:
    """For each kind of failure, the tools that had it, at the rate that they had it."""
    faults = []
    for kind in _FAULTS:
        failing = [use for use in uses if use.failures.get(kind) and _PLAIN_NAME.fullmatch(use.name)]
        if failing:
            rate = sum(use.failures[kind] for use in failing) / sum(use.seen for use in failing)
            faults.append(f"{kind}@{float(f'{rate:.2g}'):g}:tools={'+'.join(use.name for use in failing)}")
    return faults


def _repeated(conversation: Conversation, reads: set[str], failures: dict[ToolCall, Failure]) -> list[str]:
    made: set[tuple[str, str]] = set()
    names = []
    for call in conversation.tool_calls:
        if call.arguments and (call.name, call.arguments) in made:
            names.append(call.name)
        if call not in failures:
            if call.name not in reads:
                made.clear()
            made.add((call.name, call.arguments))
    return names


def _summarise(name: str, calls: Sequence[ToolCall], failures: dict[ToolCall, Failure], repeats: int) -> ToolUse:
    sizes = [len(call.result) for call in calls if call.result is not None]
    seconds = [call.seconds for call in calls if call.seconds is not None]
    failed = [call for call in calls if call in failures]
    first_failure = next((call.result or "" for call in failed if failures[call] in _FAULTS), "")
    return ToolUse(
        name=name,
        calls=len(calls),
        seen=sum(call.result is not None or call.seconds is not None or call.is_marked_failed for call in calls),
        failures=dict(Counter(failures[call] for call in failed)),
        repeats=repeats,
        median_characters=round(median(sizes)) if sizes else None,
        most_characters=max(sizes, default=None),
        median_seconds=median(seconds) if seconds else None,
        first_failure=clipped(scrub(first_failure), 200),
    )
