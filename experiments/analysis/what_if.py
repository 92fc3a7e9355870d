"""A run's episodes as they might have been: with no text cut, or with the borderline scores counted another way.

We cut a result that is over the limit, and a server may cut a prompt that is longer than its context. A function that
alters a frame gives back the very same one if it changes nothing.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.results import COSTS, Results, is_of
from planfirst.experiments.storage.records import Arm


def as_if_uncut(results: Results, arm: Arm) -> Results | None:
    """None if the arm never failed after a cut."""
    mended = mend_cuts(results.episodes, arm, only_prompts=_is_cut_on_purpose(results, arm))
    if mended is results.episodes:
        return None
    return replace(results, episodes=mended)


def mend_cuts(
    episodes: pd.DataFrame, arm: Arm, *, only_prompts: bool = False, but_for: Collection[str] = ()
) -> pd.DataFrame:
    """The arm is right, and does no harm, wherever it failed after a cut. `but_for` has ids of tasks to leave alone."""
    was_cut = episodes["dropped_tokens"] > 0
    if not only_prompts:
        was_cut |= episodes["results_cut"] > 0
    was_cut &= is_of(episodes, arm) & ~episodes["task_id"].isin(but_for)
    is_wrong = was_cut & (episodes["score"] < 1)
    disagrees = was_cut & ~episodes["agrees"].fillna(True).astype(bool)
    has_failed = is_wrong | disagrees
    if not has_failed.any():
        return episodes
    return episodes.assign(
        score=episodes["score"].mask(is_wrong, 1.0),
        agrees=episodes["agrees"].mask(disagrees, True),
        false_claim=episodes["false_claim"].mask(has_failed, False),
        wrong_writes=episodes["wrong_writes"].mask(has_failed, 0),
    )


def charge_in_full(episodes: pd.DataFrame) -> pd.DataFrame:
    """Each episode pays for what the server dropped, which had made it seem cheaper."""
    if not episodes["dropped_tokens"].any():
        return episodes
    growth = 1 + episodes["dropped_tokens"] / (episodes["input_tokens"] + episodes["output_tokens"]).clip(lower=1)
    charged = {name: episodes[name] * growth for name in COSTS}
    return episodes.assign(**charged, input_tokens=episodes["input_tokens"] + episodes["dropped_tokens"])


def count_borderline_as(episodes: pd.DataFrame, score: float) -> pd.DataFrame:
    is_borderline = episodes["borderline"] & episodes["score"].notna()
    if not is_borderline.any():
        return episodes
    return episodes.assign(score=episodes["score"].mask(is_borderline, score))


def favour(episodes: pd.DataFrame, arm: Arm) -> pd.DataFrame:
    """Its borderline answers are right, and the others' are wrong. The same answer to a task scores the same."""
    if not episodes["borderline"].any():
        return episodes
    answers = pd.MultiIndex.from_frame(episodes[["task_id", "answer"]])
    is_favoured = answers.isin(answers[is_of(episodes, arm) & episodes["borderline"]])
    scores = episodes["score"].mask(episodes["borderline"], pd.Series(is_favoured, episodes.index, float))
    return episodes.assign(score=scores)


def could_race_on(altered: Results, arm: Arm) -> bool:
    """A race dropped it, and yet on these scores it is not shown to trail anyone, on the tasks that it played."""
    if arm not in altered.dropped:
        return False

    def scores_of(each: Arm) -> "pd.Series[Any]":
        episodes = altered.episodes_of(each)
        return episodes[episodes["fault"] == altered.baseline].groupby("task_id")["score"].mean()

    rivals = [rival for rival in altered.arms if rival != arm and rival.agent not in altered.oracles]
    for rival in rivals:
        gaps = (scores_of(rival) - scores_of(arm)).dropna()
        if 100 * statistics.difference(gaps.to_numpy()).low > (altered.manifest.requirements.margin or 0):
            return False
    return True


def _is_cut_on_purpose(results: Results, arm: Arm) -> bool:
    """With --vary, what a lower limit costs is the very question."""
    variants = results.manifest.variants
    limits = {label: variant.values.get("observation_limit", 0) for label, variant in variants.items()}
    return arm.agent in limits and limits[arm.agent] < max(limits.values())
