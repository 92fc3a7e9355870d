"""Where an episode's tokens went."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from planfirst.messages import FIXED_LABELS, Part
from planfirst.trace import ModelCall

SOURCES = ("instructions", "examples", "question", "history", "observation", "output")

_INPUT_SOURCES = SOURCES[:-1]
_NATIVE_CALLS = (Part("history", ""),)  # stands for a message that has no text
_TRUNCATED_BELOW = 0.55  # of our own count; tokenizers differ by less
_SHORTEST_CONTEXT = 2048
_USUAL_CONTEXTS = {_SHORTEST_CONTEXT << doublings for doublings in range(7)}


@dataclass(frozen=True, slots=True)
class CallTokens:
    call: ModelCall
    sources: dict[str, int]  # adds up to the billed total
    fixed: int  # input tokens that open every call in this role
    cacheable: int  # those, or the longer prefix that the episode had already sent
    from_earlier_turns: int = 0  # those of them that only a replayed turn's forerunners would have sent


def trace_tokens(calls: Sequence[ModelCall], old_history: float = 0.0) -> Iterator[CallTokens]:
    """Share each call's billed input among its parts, in proportion to our own counts of them.

    In a replayed turn, `old_history` is the share of the history that any role would have sent in an earlier one.
    """
    roles: set[str] = set()
    first_answered: dict[int, float] = {}  # a prefix of messages -> when a call that held it ended
    # Reasoning that is sent back is billed as input, though we cannot count it.
    reasoning = {call.reply.provider_state: call.reply.usage.reasoning for call in calls if call.reply.provider_state}
    for call in calls:
        counts, start, end = iter(call.part_tokens), call.start, call.end
        weights = dict.fromkeys(_INPUT_SOURCES, 0)
        weights["instructions"] = fixed = resent = next(counts)
        prefix, in_fixed, history = hash(call.model), True, 0
        for message in call.messages:
            prefix = hash((prefix, message.key))
            answered = first_answered.get(prefix, math.inf)
            if end < answered:
                first_answered[prefix] = end
            sent_before = answered <= start
            if sent_back := reasoning.get(message.provider_state):
                weights["history"] += sent_back
                resent += sent_back if sent_before else 0
            for part in message.parts or _NATIVE_CALLS:
                label, tokens = part.label, next(counts)
                if in_fixed := in_fixed and label in FIXED_LABELS:
                    fixed += tokens
                if in_fixed or sent_before:
                    resent += tokens
                elif label == "history" or message.speaker == "tool":
                    history += tokens
                # An observation counts as one when it is first read, and as history after that.
                weights["history" if sent_before and label == "observation" else label] += tokens
        usage = call.reply.usage
        scale = usage.input / max(1, sum(weights.values()))
        sources, counted, shared = {}, 0, 0
        for source, weight in weights.items():  # rounded as a running total, so that the shares add up
            counted += weight
            sources[source] = round(counted * scale) - shared
            shared += sources[source]
        sources["output"] = usage.output
        earlier = 0 if call.role in roles else round(old_history * history * scale)
        roles.add(call.role)
        yield CallTokens(call, sources, round(fixed * scale), round(resent * scale) + earlier, earlier)


def dropped_tokens(calls: Sequence[ModelCall]) -> int:
    """The input that the server seems to have dropped from long prompts, in silence. It is at least 1 for each."""
    dropped = 0
    last_in_role: dict[tuple[str, str], ModelCall] = {}
    for call in calls:
        before = last_in_role.get((call.model, call.role))
        if _is_far_too_short(call) or (before is not None and _stopped_growing(before, call)):
            dropped += max(1, sum(call.part_tokens) - call.reply.usage.input)
        last_in_role[call.model, call.role] = call
    return dropped


def _is_far_too_short(call: ModelCall) -> bool:
    sent, counted = sum(call.part_tokens), call.reply.usage.input
    fills_a_context = counted in _USUAL_CONTEXTS and sent > 1.15 * counted
    return fills_a_context or (sent > 500 and counted < _TRUNCATED_BELOW * sent)


def _stopped_growing(before: ModelCall, call: ModelCall) -> bool:
    """The prompt is the earlier one and more, yet the server's count hardly rose."""
    added = sum(call.part_tokens) - sum(before.part_tokens)
    counted_before, counted = before.reply.usage.input, call.reply.usage.input
    if counted_before < _SHORTEST_CONTEXT / 2 or added < 40 or counted - counted_before > added / 4:
        return False
    # Servers rightly drop earlier reasoning once the user has spoken again.
    drops_reasoning = call.messages[-1].speaker == "user" and any(m.provider_state for m in call.messages)
    return call.messages[: len(before.messages)] == before.messages and not drops_reasoning
