"""Forecast the changes that keep the loop: parallel calls, fewer tools, and hiding old results."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import islice

from planfirst.experiments.audit.shapes import Node
from planfirst.experiments.audit.tally import Tally, parallel_wait
from planfirst.toolspec import name_only_reads
from planfirst.traces.conversations import tool_waits
from planfirst.traces.record import History, Step, ToolCall, Toolset, Turn

_STUB = 10  # tokens that stand where a hidden result stood
_MOST_MESSAGES = 200  # that are looked through for the latest results


def call_in_parallel(tally: Tally, *, is_cautious: bool) -> None:
    """Each tool call is asked for as soon as the results that it needs are in."""
    only_reads = cache(name_only_reads)
    for turn, nodes in tally.traffic.turns:
        rounds = len({node.step for node in nodes})
        if rounds < max(2, len(turn) - 1):  # nothing to join, or some calls were written as text
            tally.add_as_recorded(turn)
            continue
        stays = [is_cautious and not (node.is_explained and only_reads(node.call.name)) for node in nodes]
        levels = _levels(nodes, stays)
        _add_joined(tally, turn, nodes, levels, keeps_thoughts=is_cautious)


def _levels(nodes: Sequence[Node], stays: Sequence[bool]) -> list[int]:
    """A call that `stays` keeps its place after all earlier steps, and before all later ones."""
    levels: dict[ToolCall, int] = {}
    deepest = after_earlier_steps = floor = next_floor = step = 0
    for node, keeps_its_place in zip(nodes, stays, strict=True):
        if node.step != step:
            step, after_earlier_steps, floor = node.step, deepest + 1, next_floor
        level = max([floor, *(levels[need] + 1 for need in node.needs)])
        if keeps_its_place:
            level = after_earlier_steps
            next_floor = level + 1
        levels[node.call] = level
        deepest = max(deepest, level)
    return list(levels.values())


def _add_joined(tally: Tally, turn: Turn, nodes: list[Node], levels: list[int], *, keeps_thoughts: bool) -> None:
    """A level's model call is the first recorded one that asked for something at that level."""
    first_steps: dict[int, int] = {}
    for node, level in zip(nodes, levels, strict=True):
        first_steps.setdefault(level, node.step)
    kept = {0, len(turn) - 1, *first_steps.values()}
    tokens, moved_output, sent_before = tally.traffic.tokens, 0.0, None
    for number, step in enumerate(turn):
        usage, reusable = tokens[step].usage, tally.traffic.reusable[step]
        if number not in kept:
            written = step.call.reply.tokens if step.call.reply and not keeps_thoughts else usage.output
            moved_output += min(written, usage.output)
            continue
        reusable = reusable if sent_before is None else min(reusable, sent_before)
        tally.add(step, usage.input, usage.output + moved_output, reusable, step.call.seconds or 0)
        moved_output, sent_before = 0.0, usage.input
    tally.seconds += parallel_wait(turn, nodes, levels)


def drop_tools(tally: Tally, unused: Collection[str], share: float) -> None:
    """`share` is of the size that we estimate for them. Above 1, it takes input that nothing else accounts for."""

    @cache
    def unused_part(tools: Toolset | None) -> float:
        if tools is None or not tools.total_tokens:
            return 0.0
        return sum(count for name, count in tools.tokens.items() if name in unused) / tools.total_tokens

    for turn, _ in tally.traffic.turns:
        for step in turn:
            tokens = tally.traffic.tokens[step]
            dropped = unused_part(step.call.prompt.tools) * min(share * tokens.tools, tokens.tools + tokens.unrecorded)
            _add_shorter(tally, step, dropped, max(0.0, tally.traffic.reusable[step] - dropped))
        tally.seconds += sum(tool_waits(turn))


def hide_old_results(tally: Tally, kept: int) -> None:
    """All but the latest few give way to a stub. Each that does breaks the cached prefix where it stood."""
    hidden_at: dict[Step | None, float] = {}
    for turn, _ in tally.traffic.turns:
        for step in turn:
            tokens, reusable = tally.traffic.tokens[step], tally.traffic.reusable[step]
            old = _latest_old_result(step.call.prompt.history, tokens.shown, kept) if tokens.results else None
            hidden = 0.0
            if old:
                shown = tokens.shown.result_tokens if tokens.shown else 0.0
                hidden = max(0.0, (old.result_tokens - shown) * tokens.scale - _STUB)
                hidden_before = hidden_at.get(step.previous, hidden)
                if hidden > hidden_before + _STUB:
                    opening = tokens.fixed - tokens.examples + old.tokens * tokens.scale - hidden
                    reusable = min(reusable, opening)
                else:
                    reusable = max(0.0, reusable - hidden)
            hidden_at[step] = hidden
            _add_shorter(tally, step, hidden, reusable)
        tally.seconds += sum(tool_waits(turn))


def _latest_old_result(history: History | None, examples: History | None, kept: int) -> History | None:
    """The history up to it. The results of one reply's calls are one round."""
    rounds, was_a_result = 0, False
    for earlier in islice(history.backwards(), _MOST_MESSAGES) if history else ():
        if earlier is examples:
            break
        is_a_result = earlier.last.role == "tool"
        if is_a_result and not was_a_result:
            rounds += 1
        if rounds > kept:
            return earlier
        was_a_result = is_a_result
    return None


def _add_shorter(tally: Tally, step: Step, removed: float, reusable: float) -> None:
    usage = tally.traffic.tokens[step].usage
    tally.add(step, usage.input - removed, usage.output, reusable, step.call.seconds or 0)
