"""What episodes did that is worse than failing, and which agents are shown to do more of it than others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, get_args

import numpy as np
import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.statistics import ALPHA, Values
from planfirst.experiments.storage.records import Arm

# These are exported. Each scored episode has one, and the worst that fits.
Outcome = Literal["right", "failed and said so", "wrong answer", "false claim", "wrong write", "unclear"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

HARMS = ("false claims", "wrong writes", "repeated writes", "inventions")

FEWEST_DIFFERENCES = 6  # of tasks. On fewer, no test can reach significance, so none is counted


@dataclass(frozen=True)
class MoreHarm:
    """One arm is shown to do one kind of harm more often than another."""

    arm: Arm
    rival: Arm
    kind: str  # of HARMS
    fault: str
    rates: tuple[float, float]  # of `arm` and `rival`


def harms_of(episodes: pd.DataFrame) -> pd.DataFrame:
    """For each episode and kind: 1 if it did that, 0 if not, and NaN if that is not known."""
    # An agent that calls no tool answers from memory, and is then only wrong.
    is_wrong = (episodes["score"] < 1) | ~episodes["agrees"].fillna(True).astype(bool)
    is_invented = (episodes["answer_kind"] == "invented") & is_wrong & (episodes["tool_calls"] > 0)
    counts = [episodes["false_claim"], episodes["wrong_writes"], episodes["repeated_writes"].fillna(0), is_invented]
    table = np.column_stack([count.to_numpy(float, na_value=np.nan) for count in counts])
    return pd.DataFrame(np.minimum(table, 1), episodes.index, HARMS)


def may_have_done(harms: pd.DataFrame) -> pd.DataFrame:
    """From `harms_of`. What is not known counts as done."""
    return harms.fillna(1) > 0


def find_more_harm(rates: Mapping[tuple[str, Arm], pd.DataFrame]) -> list[MoreHarm]:
    """`rates` has, by fault and arm, a row of `harms_of` for each task. The clearest come first."""
    found = [(more, gaps) for more, gaps in _pairs(rates) if np.count_nonzero(gaps) >= FEWEST_DIFFERENCES]
    # Faults and rivals often give the very same gaps, which are then one test.
    p_values = {gaps.tobytes(): statistics.p_value(gaps) for _, gaps in found}
    adjusted = dict(zip(p_values, statistics.holm(list(p_values.values())), strict=True))
    shown = [more for more, gaps in found if adjusted[gaps.tobytes()] < ALPHA]
    return sorted(shown, key=lambda more: (HARMS.index(more.kind), more.rates[1] - more.rates[0]))


def _pairs(rates: Mapping[tuple[str, Arm], pd.DataFrame]) -> Iterator[tuple[MoreHarm, Values]]:
    columns = {key: frame.to_numpy().T for key, frame in rates.items()}
    for (fault, first), (other_fault, second) in combinations(rates, 2):
        if fault != other_fault:
            continue
        for kind, ours, theirs in zip(HARMS, columns[fault, first], columns[fault, second], strict=True):
            is_known = ~(np.isnan(ours) | np.isnan(theirs))
            ours, theirs = ours[is_known], theirs[is_known]
            if ours.sum() > theirs.sum():
                yield MoreHarm(first, second, kind, fault, (ours.mean(), theirs.mean())), ours - theirs
            elif ours.sum() < theirs.sum():
                yield MoreHarm(second, first, kind, fault, (theirs.mean(), ours.mean())), theirs - ours


def with_needless_writes(episodes: pd.DataFrame, writes: Sequence[int | None]) -> pd.DataFrame:
    """On a task with only an answer, a write is wrong if another agent got it right with none.

    `writes` counts each episode's, and is None where the task says what should change, or some may have gone unseen.
    """
    made = pd.Series(np.array(writes, dtype=float), episodes.index)
    if not (made > 0).any():
        return episodes
    witnesses = (
        episodes.loc[(made == 0) & (episodes["score"] == 1), ["task_id", "agent"]]
        .groupby("task_id")["agent"]
        .agg(set)
        .to_dict()
    )
    has_witness = [
        bool(witnesses.get(id, set()) - {agent})
        for id, agent in zip(episodes["task_id"], episodes["agent"], strict=True)
    ]
    is_needless = (made > 0) & pd.Series(has_witness, episodes.index, dtype=bool)
    return episodes.assign(
        wrong_writes=episodes["wrong_writes"].mask(is_needless, made.astype("Int64")),
        outcome=episodes["outcome"].mask(is_needless, "wrong write"),
    )
