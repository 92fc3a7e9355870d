"""Seal part of the tasks. Nothing that the search sees may give one of them away."""

import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from networkx.utils import UnionFind

from planfirst.errors import InputError
from planfirst.experiments.analysis.statistics import FEWEST_TASKS
from planfirst.tasks.loaders.columns import plain_name
from planfirst.tasks.suite import Task
from planfirst.util.text import CJK, digest, fold, plural

FEWEST_OPEN = 6
ALIKE = 0.8  # of the shorter task's words, weighted by their rarity

_OPEN = ("train", "training", "tune", "open", "dev", "val", "valid", "validation")
_SEALED = ("test", "sealed", "holdout", "heldout")
_CONVERSATION_COLUMNS = ("conversation", "conversationid", "session", "sessionid", "thread", "threadid")
_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+")
_RARE_WORDS = 6  # of each task, by which its likes are sought
_MOST_SHARING = 200  # tasks. A word that more have finds no likes


class Split(NamedTuple):
    open: list[Task]
    sealed: list[Task]
    sealed_groups: list[list[str]]  # the ids of those that are alike, and so count as one


def split_tasks(tasks: Sequence[Task], seed: int) -> Split:
    """By their `split` column, or else in halves."""
    groups = _groups(tasks)
    if any(_column(task, ["split"]) for task in tasks):
        sealed, unused = _as_the_column_says(groups)
    else:
        sealed, unused = _half_of(groups, seed), set()
    sealed_groups = [ids for group in groups if (ids := [task.id for task in group if task.id in sealed])]
    split = Split(
        [t for t in tasks if t.id not in sealed | unused], [t for t in tasks if t.id in sealed], sealed_groups
    )
    if len(sealed_groups) < FEWEST_TASKS or len(split.open) < FEWEST_OPEN:
        raise InputError(
            f"Tuning needs at least {FEWEST_OPEN} open tasks and {FEWEST_TASKS} sealed ones, and has {len(split.open)} "
            f"and {len(sealed_groups)}. Sealed tasks that are alike count as one. Add some, or raise --limit."
        )
    return split


def _half_of(groups: Sequence[Sequence[Task]], seed: int) -> set[str]:
    """The largest groups are placed first, each on the side that has fewer tasks."""
    sides = set[str](), set[str]()
    for group in sorted(groups, key=lambda group: (-len(group), digest(seed, group[0].asked))):
        min(sides, key=len).update(task.id for task in group)
    return sides[0]


def _as_the_column_says(groups: Sequence[Sequence[Task]]) -> tuple[set[str], set[str]]:
    """The ids of the sealed tasks, and of the open ones that would give one away."""
    sealed, unused = set[str](), set[str]()
    for group in groups:
        own = {task.id for task in group if _is_marked_sealed(task)}
        sealed |= own
        unused |= {task.id for task in group} - own if own else set()
    if unused:
        count, example = plural(len(unused), "open task"), min(unused)
        warnings.warn(f"Left out, for being too like a sealed task: {count}, such as {example}.", stacklevel=1)
    return sealed, unused


def _is_marked_sealed(task: Task) -> bool:
    mark = plain_name(_column(task, ["split"]))
    if mark not in (*_OPEN, *_SEALED):
        raise InputError(f"Task {task.id} has {mark!r} in its `split` column. Write train or test.")
    return mark in _SEALED


def _column(task: Task, names: Sequence[str]) -> str:
    return next((cell for name, cell in task.columns.items() if plain_name(name.rpartition(".")[2]) in names), "")


def _groups(tasks: Sequence[Task]) -> list[list[Task]]:
    """Near-duplicates, and the turns of one conversation."""
    joined: UnionFind[object] = UnionFind()
    for place, task in enumerate(tasks):
        joined.union(place, ("text", fold(_text_of(task))))
        if conversation := _column(task, _CONVERSATION_COLUMNS):
            joined.union(place, ("conversation", conversation))
    for first, second in _alike([set(_WORD.findall(fold(_text_of(task)))) for task in tasks]):
        joined.union(first, second)
    groups = defaultdict(list)
    for place, task in enumerate(tasks):
        groups[joined[place]].append(task)
    return list(groups.values())


def _text_of(task: Task) -> str:
    said = [*task.dialogue.turns, task.dialogue.scenario] if task.dialogue else [task.question]
    return " ".join([*said, str(task.tool_context or "")])


def _alike(words: Sequence[set[str]]) -> Iterator[tuple[int, int]]:
    """Rare words count for most, so one template with other names in it makes different tasks."""
    counts = Counter(word for each in words for word in each)
    weights = {word: math.log(len(words) / count) ** 2 for word, count in counts.items()}
    totals = [sum(weights[word] for word in each) for each in words]
    holders = defaultdict(list)
    for place, each in enumerate(words):
        for word in each:
            holders[word].append(place)
    rare = {word for each in words for word in sorted(each, key=lambda word: (counts[word], word))[:_RARE_WORDS]}
    pairs = {pair for word in rare if counts[word] <= _MOST_SHARING for pair in combinations(holders[word], 2)}
    for first, second in pairs:
        shared = sum(weights[word] for word in words[first] & words[second])
        if shared and shared >= ALIKE * min(totals[first], totals[second]):
            yield first, second
