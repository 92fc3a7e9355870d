"""What a replay shows of an agent's accuracy, beside the recorded one's. docs/choosing.md has the method.

The unit is the conversation. It counts 1 if the agent did better in it, -1 if worse, and 0 if they did alike.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import ALPHA, FEWEST_TASKS, Interval
from planfirst.experiments.analysis.unsettled import WHY_BY_STATUS
from planfirst.experiments.storage.records import Arm
from planfirst.util.text import digest

MOST_UNRECORDED_INPUT = 0.15  # beyond this, the recorded agent's cost cannot be compared with another's


class Tally(NamedTuple):
    """One conversation's turns, or with repeats their means."""

    marks: float = 0  # the sum of those that were given
    marked: int = 0
    unmarked: int = 0  # disagreements
    unsettled: float = 0  # turns that met a miss or were not finished, and could have gone either way

    def bound(self, side: int) -> float:
        """The least that it could count, or with a side of 1 the most."""
        return min(1.0, max(-1.0, self.marks + side * (self.unmarked + self.unsettled)))


@dataclass(frozen=True, kw_only=True)
class Versus:
    """One arm against the recorded agent, with working tools."""

    arm: Arm
    conversations: int
    turns: int
    agreement: float  # the share of turns
    missed: float  # the share of turns that met a read with no recording
    unfinished: int  # turns, with those that were cut off or refused
    cut_off: int
    refused: int
    marked: int
    better: int  # of those marks
    worse: int
    unmarked: int
    skipped: int  # unmarked, though later conversations of the sheet have marks
    is_judged: bool  # a model gave some of the marks
    gap: Interval  # in accuracy. Its value is NaN while it is only a bound
    marks_needed: int | None  # the fewest that could show it to be within the margin. None if no number could
    marks_for_estimate: int  # the fewest that would turn the bound into an estimate

    @property
    def is_better(self) -> bool:
        """In more conversations, and not by doing far worse in the rest."""
        return self.gap.low > 0 and self.better > self.worse


def estimate_gap(tallies: Sequence[Tally], alpha: float = ALPHA) -> Interval:
    """They come in the order of the sheet, which is random. So as many as were marked, from its top, are a sample."""
    lowest, highest = (np.array([tally.bound(side) for tally in tallies]) for side in (-1, 1))
    low, high = statistics.difference(lowest, alpha).low, statistics.difference(highest, alpha).high
    disputed = [place for place, tally in enumerate(tallies) if tally.marked or tally.unmarked]
    settled = sum(not tallies[place].unmarked for place in disputed)
    if settled == len(disputed):
        return Interval(float((lowest + highest).mean() / 2), low, high)
    if settled < FEWEST_TASKS:
        return Interval(float("nan"), low, high)
    worst, best = (
        statistics.difference_from_sample(np.delete(each, disputed), each[disputed[:settled]], len(disputed), alpha)
        for each in (lowest, highest)
    )
    return Interval((worst.value + best.value) / 2, max(low, worst.low), min(high, best.high))


def marks_to_show_within(tallies: Sequence[Tally], margin: float, alpha: float = ALPHA) -> int | None:
    """How many more it would take, if each were "neither"."""

    def is_enough(conversations: int) -> bool:
        marked = (each._replace(marked=each.marked + each.unmarked, unmarked=0) for each in tallies[:conversations])
        return estimate_gap([*marked, *tallies[conversations:]], alpha).low > -margin

    fewest = bisect_left(range(len(tallies) + 1), True, key=is_enough)
    return sum(tally.unmarked for tally in tallies[:fewest]) if fewest <= len(tallies) else None


def find_rerun(results: Results, arms: Sequence[Arm]) -> Arm | None:
    """Its architecture on its model is the recorded agent once more."""
    if (recorded := results.manifest.recorded) is None:
        return None
    alike = (arm for arm in arms if results.manifest.architecture_of(arm.agent) == recorded.architecture)
    return next((arm for arm in alike if arm.model == recorded.model), None)


def place_on_sheet(results: Results, arm: Arm, conversation: str) -> str:
    return digest(results.manifest.seed, conversation, arm)


def turns_of(results: Results, arm: Arm) -> pd.DataFrame:
    """Its finished episodes with working tools. Those that a mark can settle are `disputed`."""
    turns = results.episodes_of(arm)
    turns = turns[(turns["fault"] == results.baseline) & ~turns["status"].isin(list(WHY_BY_STATUS))]
    is_missed = turns["unrecorded_calls"].astype(int) > 0
    return turns.assign(is_missed=is_missed, disputed=~(is_missed | turns["agrees"].astype(bool)))


def compare_with_recorded(results: Results, arm: Arm, margin: float, rivals: int) -> Versus:
    """Alpha is divided among the `rivals`, since any of them may be chosen."""
    turns, repeats = turns_of(results, arm), results.manifest.grid.repeats
    marks = turns["mark"].astype(float).where(turns["disputed"])
    counts = pd.DataFrame(
        {
            "marks": marks.fillna(0),
            "marked": marks.notna(),
            "unmarked": turns["disputed"] & marks.isna(),
            "settled": ~turns["is_missed"],
        }
    )
    planned = pd.Series(results.conversation_of).value_counts() * repeats
    order = sorted(planned.index, key=lambda conversation: place_on_sheet(results, arm, conversation))
    sums = counts.groupby(turns["conversation"]).sum().reindex(order, fill_value=0)
    sums["unsettled"] = planned - sums["settled"]
    sums[["marks", "unsettled"]] /= repeats
    tallies = [Tally(*row) for row in sums[list(Tally._fields)].itertuples(index=False)]
    disputed = [tally for tally in tallies if tally.marked or tally.unmarked]
    episodes = results.episodes_of(arm)
    endings = episodes.loc[episodes["fault"] == results.baseline, "status"]
    last_marked = max((place for place, tally in enumerate(disputed) if tally.marked), default=0)
    return Versus(
        arm=arm,
        conversations=len(tallies),
        turns=len(turns),
        agreement=float(turns["agrees"].astype(float).mean()),
        missed=float(turns["is_missed"].mean()),
        unfinished=int(planned.sum()) - len(turns),
        cut_off=int((endings == "truncated").sum()),
        refused=int((endings == "refused").sum()),
        marked=int(counts["marked"].sum()),
        better=int((marks > 0).sum()),
        worse=int((marks < 0).sum()),
        skipped=sum(tally.unmarked for tally in disputed[:last_marked]),
        unmarked=int(counts["unmarked"].sum()),
        is_judged=bool((turns["judged"] & marks.notna()).any()),
        gap=estimate_gap(tallies, ALPHA / rivals),
        marks_needed=marks_to_show_within(tallies, margin, ALPHA / rivals),
        marks_for_estimate=sum(tally.unmarked for tally in disputed[:FEWEST_TASKS]),
    )
