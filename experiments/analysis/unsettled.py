"""Episodes whose scores do not yet tell of their agents, and the most that they could change."""

from collections import Counter
from typing import Literal
from weakref import WeakKeyDictionary

import pandas as pd

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.records import Arm

Why = Literal["unfinished", "lost", "unjudged", "cut_off", "refused"]

WHY_BY_STATUS: dict[str, Why] = {"model_error": "lost", "truncated": "cut_off", "refused": "refused"}


def count_unsettled(results: Results, fault: str, *arms: Arm) -> Counter[Why]:
    return Counter(why for arm in arms for why in _episodes(results, fault, arm)["why"].dropna())


def worst_gap(results: Results, fault: str, ahead: Arm, behind: Arm) -> float:
    """The gap in accuracy if every such episode went against `ahead`. Infinite if there is none."""
    if not results.may_be_unsettled:
        return float("inf")
    ours, theirs = _episodes(results, fault, ahead), _episodes(results, fault, behind)
    is_open = ours["why"].isin(["unfinished", "lost", "unjudged"])  # its other zeros could only rise
    if not (is_open.any() or theirs["why"].notna().any()):
        return float("inf")
    gaps = ours["score"].mask(is_open, 0) - theirs["score"].mask(theirs["why"].notna(), 1)
    return float(gaps.groupby("task_id").mean().mean())


_known: WeakKeyDictionary[Results, dict[tuple[str, Arm], pd.DataFrame]] = WeakKeyDictionary()  # every pair needs them


def _episodes(results: Results, fault: str, arm: Arm) -> pd.DataFrame:
    known = _known.setdefault(results, {})
    if (fault, arm) not in known:
        known[fault, arm] = _list_episodes(results, fault, arm)
    return known[fault, arm]


def _list_episodes(results: Results, fault: str, arm: Arm) -> pd.DataFrame:
    """Each one's score and why it is unsettled, by task and repeat. Those that are still to be played are there too."""
    own = results.episodes_of(arm)
    own = own.loc[own["fault"] == fault, ["task_id", "repeat", "status", "score", "judge_tokens"]]
    own = own.set_index(["task_id", "repeat"])
    why = (
        own["status"]
        .map(WHY_BY_STATUS)
        .astype(object)
        .mask(own["score"].isna() & (own["judge_tokens"] > 0), "unjudged")
    )
    found = pd.DataFrame({"score": own["score"], "why": why})
    if results.manifest.stopping_rule:  # its interval holds wherever it stops
        return found
    planned = pd.MultiIndex.from_product([results.tasks, range(results.manifest.grid.repeats)], names=own.index.names)
    found = found.reindex(planned)
    return found.assign(why=found["why"].mask(~planned.isin(own.index), "unfinished"))
