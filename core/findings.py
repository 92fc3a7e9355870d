"""What an agent's tool calls found, as a conversation remembers it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from planfirst.trace import SCRIPT, Event, Note, ToolCall

MOST_READS = 4  # of one step or script. If it made more, no model read them: only what it made of them


def findings(events: Sequence[Event]) -> Iterator[tuple[str, str]]:
    """Each one's source and text. The order in which calls ended is not used, since it would change on replay."""
    calls = sorted((event for event in events if isinstance(event, ToolCall)), key=_step_number)
    results = {event.step: event.text for event in events if isinstance(event, Note) and event.kind == "step_result"}
    for step, of_step in groupby(calls, lambda call: call.step):
        made = list(of_step)
        is_bulk = bool(step) and sum(not (call.writes or call.is_retry) for call in made) > MOST_READS
        for call in _in_fixed_order([call for call in made if call.writes or not is_bulk]):
            yield _source(call), call.text
        if is_bulk and step in results:
            yield f"#{step}", results[step].removeprefix(f"#{step} is ")


def _source(call: ToolCall) -> str:
    """The worker's input repeats other results."""
    return f"{call.tool}[{call.input}]" if call.outside else f"{call.tool}[…]"


def _step_number(call: ToolCall) -> int:
    return int(call.step[1:]) if call.step not in ("", SCRIPT) else 0


def _in_fixed_order(calls: Sequence[ToolCall]) -> Iterator[ToolCall]:
    """Writes keep their order. The reads between them may have run in parallel."""
    for writes, run in groupby(calls, lambda call: call.writes):
        yield from sorted(run, key=lambda call: () if writes else (call.tool, call.input))
