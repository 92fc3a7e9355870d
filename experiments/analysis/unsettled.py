"""Episodes whose scores do not yet tell of their agents, and the most that they could change."""

from collections import Counter
from math import isnan
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from planfirst.experiments.analysis.reruns import task_means
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import Values
from planfirst.experiments.storage.records import Arm

Why = Literal["unfinished", "lost", "unjudged", "cut_off", "refused"]

WHY_BY_STATUS: dict[str, Why] = {"model_error": "lost", "truncated": "cut_off", "refused": "refused"}


class _Episodes(NamedTuple):
    """An arm's under one fault, with a row for each task and a column for each repeat, played or not."""

    scores: Values
    why: NDArray[Any]  # a `Why`, or empty where it is settled


def count_unsettled(results: Results, fault: str, *arms: Arm) -> Counter[Why]:
    return Counter(why for arm in arms for why in _episodes(results, fault, arm).why.flat if why)


def worst_gap(results: Results, fault: str, ahead: Arm, behind: Arm) -> float:
    """The gap in accuracy if every such episode went against `ahead`. Infinite if there is none."""
    if not results.may_be_unsettled:
        return float("inf")
    ours, theirs = _episodes(results, fault, ahead), _episodes(results, fault, behind)
    may_fall = np.isin(ours.why, ["unfinished", "lost", "unjudged"])  # its other zeros could only rise
    may_rise = theirs.why != ""
    if not (may_fall.any() or may_rise.any()):
        return float("inf")
    gaps = np.where(may_fall, 0, ours.scores) - np.where(may_rise, 1, theirs.scores)
    return float(pd.Series(task_means(gaps)).mean())


_known: WeakKeyDictionary[Results, dict[tuple[str, Arm], _Episodes]] = WeakKeyDictionary()  # every pair needs them


def _episodes(results: Results, fault: str, arm: Arm) -> _Episodes:
    known = _known.setdefault(results, {})
    if (fault, arm) not in known:
        known[fault, arm] = _list_episodes(results, fault, arm)
    return known[fault, arm]


def _list_episodes(results: Results, fault: str, arm: Arm) -> _Episodes:
    rows, repeats = {id: row for row, id in enumerate(results.tasks)}, results.manifest.grid.repeats
    unplayed = "" if results.manifest.stopping_rule else "unfinished"  # its interval holds wherever it stops
    scores, why = np.full((len(rows), repeats), np.nan), np.full((len(rows), repeats), unplayed, object)
    own = results.episodes_of(arm)
    columns = (own[name].tolist() for name in ("fault", "task_id", "repeat", "status", "score", "judge_tokens"))
    for its_fault, task, repeat, status, score, judge_tokens in zip(*columns, strict=True):
        if its_fault == fault and repeat < repeats:
            scores[rows[task], repeat] = score
            why[rows[task], repeat] = "unjudged" if isnan(score) and judge_tokens else WHY_BY_STATUS.get(status, "")
    return _Episodes(scores, why)
