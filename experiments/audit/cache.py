"""The prompt cache: the hits that calls got, those that they could have had, and what broke the prefix."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import Literal

from planfirst.models.caching import cache_rules
from planfirst.traces.conversations import up_to_last_reply
from planfirst.traces.record import Prompt, Step
from planfirst.traces.tokens import Tokens
from planfirst.util.text import scrub

# `intact`: nothing had changed, and the server still read it all again.
Cause = Literal["time", "instructions", "tools", "history", "intact"]

LIFETIME = 300  # seconds, for which every provider keeps a prefix

_ALIKE = 0.5  # the share of their words above which two sets of instructions are one that changes
_NOTABLE = 0.02  # of the input. Smaller misses are within the error of our estimates
_SHOWN = 60  # characters round a change
_A_TIME = re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\d|\b1\d{9}")


@dataclass(frozen=True)
class Miss:
    cause: Cause
    tokens: int
    before: str = ""  # the passage that changed
    after: str = ""


@dataclass(frozen=True)
class CacheUse:
    """Of the calls whose usage was recorded, or of all if none was."""

    input_tokens: int
    read_tokens: int | None  # None if hits were not recorded
    possible_tokens: int
    misses: list[Miss]  # the dearest first


def find_reusable(tokens: Mapping[Step, Tokens]) -> tuple[dict[Step, float], CacheUse]:
    """For each call, the input that a cache could have served if nothing had broken the prefix."""
    counted = {step for step in tokens if step.call.usage} or set(tokens)
    latest: dict[Hashable, Step] = {}
    reusable: dict[Step, float] = {}
    missed: dict[Cause, float] = defaultdict(float)
    first_misses: dict[Cause, tuple[Step, Step]] = {}
    for step in sorted(tokens, key=lambda step: step.call.start or 0):
        openings, usage = _openings_of(step), tokens[step].usage
        earlier = (other for other in (step.previous, *map(latest.get, openings)) if other and _is_fresh(other, step))
        shared = ((other, _shared_tokens(other, step, tokens)) for other in earlier)
        other, possible = next((pair for pair in shared if pair[1]), (step, 0.0))
        if possible < shortest_prefix(step.call.model):
            possible = 0.0
        reusable[step] = max(possible, usage.cached or 0)
        if step in counted and possible > (usage.cached or 0):
            cause = _what_changed(other, step)
            missed[cause] += possible - (usage.cached or 0)
            first_misses.setdefault(cause, (other, step))
        latest |= dict.fromkeys(openings, step)
    counts = [each.usage.cached for each in tokens.values() if each.usage.cached is not None]
    if not counts:
        missed.pop("intact", None)  # those may all have been hits
    input, misses = sum(tokens[step].usage.input for step in counted), []
    notable = [cause for cause in missed if missed[cause] >= _NOTABLE * input]
    for cause in sorted(notable, key=missed.__getitem__, reverse=True):
        before, after, _ = _passages(*(scrub(_instructions_of(step.call.prompt)) for step in first_misses[cause]))
        misses.append(Miss(cause, round(missed[cause]), before, after))
    possible = sum(count for step, count in reusable.items() if step in counted)
    return reusable, CacheUse(input, sum(counts) if counts else None, round(possible), misses)


def assume_like_hits(tokens: Mapping[Step, Tokens], reusable: Mapping[Step, float], cache: CacheUse) -> None:
    """A call with no usage, such as a stream, is taken to have hit the cache as often as the others."""
    if not cache.read_tokens:
        return
    for step, parts in tokens.items():
        if step.call.usage is None:
            parts.usage = replace(parts.usage, cached=int(reusable[step] * cache.read_tokens / cache.possible_tokens))


@lru_cache(maxsize=256)
def shortest_prefix(model: str) -> int:
    return cache_rules(model).shortest_prefix


def _openings_of(step: Step) -> list[Hashable]:
    """Keys under which to find a call that opened the same, or with the same tools."""
    model, prompt = step.call.model, step.call.prompt
    if prompt.history is None:
        return []
    return [(model, prompt.tools, prompt.instructions), (model, frozenset(prompt.tools.tokens if prompt.tools else ()))]


def _is_fresh(earlier: Step, step: Step) -> bool:
    gap = (step.call.start or 0) - (earlier.call.end or earlier.call.start or step.call.start or 0)
    return earlier.call.model == step.call.model and gap <= LIFETIME


def _shared_tokens(earlier: Step, step: Step, tokens: Mapping[Step, Tokens]) -> float:
    ours = tokens[step]
    alike = _likeness(_instructions_of(earlier.call.prompt), _instructions_of(step.call.prompt))
    if alike < _ALIKE:  # another agent
        return 0.0
    whole = min(tokens[earlier].usage.input, ours.usage.input) if earlier is step.previous else ours.fixed
    return max(0.0, whole - (1 - alike) * ours.instructions)


def _instructions_of(prompt: Prompt) -> str:
    return prompt.instructions.text if prompt.instructions else ""


def _likeness(first: str, second: str) -> float:
    if first == second:
        return 1.0
    # Most lines are usually the same, and only the rest need be read word by word.
    lines, other_lines = set(first.splitlines()), set(second.splitlines())
    words, other_words = (Counter(" ".join(rest).split()) for rest in (lines - other_lines, other_lines - lines))
    changed = max(sum(map(len, rest.elements())) for rest in (words - other_words, other_words - words))
    return 1 - changed / max(len(first), len(second))


def _what_changed(earlier: Step, step: Step) -> Cause:
    before, after = earlier.call.prompt, step.call.prompt
    if before.tools is not after.tools:
        return "tools"
    if before.instructions is not after.instructions:
        _, now, place = _passages(_instructions_of(before), _instructions_of(after))
        is_a_time = any(time.start() <= place <= time.end() + 8 for time in _A_TIME.finditer(now))
        return "time" if is_a_time else "instructions"
    replied = up_to_last_reply(after.history)
    if earlier is step.previous and replied and replied.before is not before.history:
        return "history"
    return "intact"


def _passages(first: str, second: str) -> tuple[str, str, int]:
    """Of each text, round their first difference; and where in the passages that is."""
    if first == second:
        return "", "", 0
    place = sum(1 for _ in takewhile(bool, map(eq, first, second)))
    start = max(first.rfind("\n", 0, place) + 1, place - _SHOWN * 2 // 3)
    was, now = (text[start : start + _SHOWN].partition("\n")[0] for text in (first, second))
    return was, now, place - start
