"""Pair the episodes of two runs: by agent, model and fault, and by each task's content."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

from planfirst.errors import InputError
from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.gate import Finding, Limits, Measure, check
from planfirst.experiments.analysis.replay import compare_with_recorded
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import Interval, Values
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import read_fault
from planfirst.spec import split_spec

MEASURES: tuple[Measure, ...] = ("accuracy", "cost", "latency")
LEAST_SHARED = 0.8  # of the smaller run's tasks

# Why a check cannot be told, however many tasks there are. These are exported.
Obstacle = Literal[
    "not measured", "scored differently", "no price", "unfinished", "tasks changed", "replaced", "unmarked"
]


@dataclass(frozen=True)
class Paired:
    """One arm under one fault, in both runs. Each frame has a row for each task, and the rows line up."""

    fault: str
    base_arm: Arm
    new_arm: Arm
    base: pd.DataFrame
    new: pd.DataFrame
    lost: int  # tasks that both runs have, and one of them has not finished or could not score
    replay_gap: Interval | None = None  # of two replays, from each one's gap to the recorded agent

    def values(self, measure: Measure) -> tuple[Values, Values]:
        """On the tasks where both are known."""
        is_known = self.base[measure].notna() & self.new[measure].notna()
        return self.base.loc[is_known, measure].to_numpy(), self.new.loc[is_known, measure].to_numpy()

    def change(self, measure: Measure) -> Interval:
        """A difference for accuracy, and a ratio for the others."""
        if measure == "accuracy" and self.replay_gap:
            return self.replay_gap
        base, new = self.values(measure)
        return statistics.difference(new - base) if measure == "accuracy" else statistics.ratio(new, base)

    def flipped(self) -> pd.DataFrame:
        has_changed = (self.new["accuracy"] - self.base["accuracy"]).abs() > 1e-9
        sides = {"base": self.base[has_changed], "new": self.new[has_changed]}
        columns = {"task_id": "task_id", "accuracy": "score", "answer": "answer"}
        return pd.DataFrame(
            {
                **self.new_arm._asdict(),
                "fault": self.fault,
                "question": sides["new"]["question"],
                **{f"{side}_{shown}": rows[name] for name, shown in columns.items() for side, rows in sides.items()},
            }
        )


@dataclass(frozen=True)
class Check:
    pair: Paired
    measure: Measure
    limit: float
    finding: Finding
    obstacle: Obstacle | None = None


@dataclass(frozen=True)
class TwoRuns:
    base: Results
    new: Results
    are_scored_alike: bool

    @cached_property
    def cost_column(self) -> str:
        has_costs = self.base.has_costs or self.new.has_costs
        return "cost_expected_usd" if self.base.has_prices and self.new.has_prices and has_costs else "tokens"

    @cached_property
    def contents(self) -> tuple[set[str], set[str]]:
        """Those of the base run's tasks, and those of the new run's."""
        base, new = ({task.content for task in run.tasks.values()} for run in (self.base, self.new))
        return base, new

    @cached_property
    def arms(self) -> dict[Arm, Arm]:
        """Each arm of the new run, with its counterpart. A run's only agent or only model may have been replaced."""
        old, now = self.base.manifest.grid, self.new.manifest.grid
        agents, models = _counterparts(old.agents, now.agents), _counterparts(old.models, now.models)
        return {Arm(agent, model): Arm(agents[agent], models[model]) for model in models for agent in agents}

    @cached_property
    def pairs(self) -> list[Paired]:
        shared = self.contents[0] & self.contents[1]
        if not shared:
            raise InputError("These runs have no task in common. Run both on the same tasks, with one --seed.")
        if not (pairs := list(self._pairs(shared))):
            grids = (run.manifest.grid for run in (self.base, self.new))
            old, now = (", ".join([*grid.agents, *grid.models, *grid.faults]) for grid in grids)
            raise InputError(
                f"These runs have no agent, model and fault in common. The base has {old}; and the new one {now}. "
                "Give both the same ones."
            )
        return pairs

    @cached_property
    def unmatched(self) -> dict[str, tuple[list[str], list[str]]]:
        """For each axis, what only the base run has, and what only the new one has."""
        compared: dict[str, set[str | None]] = {
            "agent": {arm.agent for pair in self.pairs for arm in (pair.base_arm, pair.new_arm)},
            "model": {arm.model for pair in self.pairs for arm in (pair.base_arm, pair.new_arm)},
            "fault": {fault for pair in self.pairs for fault in (pair.fault, self.base_fault(pair.fault))},
        }
        old, now = self.base.manifest.grid, self.new.manifest.grid
        return {
            axis: ([n for n in old.axis(axis) if n not in names], [n for n in now.axis(axis) if n not in names])
            for axis, names in compared.items()
        }

    def checks(self, limits: Limits) -> list[Check]:
        wanted = [(pair, *limit) for pair in self.pairs for limit in limits.by_measure.items()]
        checks = []
        for pair, measure, limit in wanted:
            if measure == "accuracy" and pair.replay_gap:
                checks.append(_check_replays(pair, pair.replay_gap, limit))
                continue
            finding = check(measure, *pair.values(measure), limit, len(wanted))
            obstacle = self._why_not_comparable(pair, measure)
            if obstacle is None and finding.outcome != "broken":
                obstacle = self._what_is_left_out(pair)
            checks.append(Check(pair, measure, limit, Finding("unknown") if obstacle else finding, obstacle))
        return checks

    def _why_not_comparable(self, pair: Paired, measure: Measure) -> Obstacle | None:
        if not len(pair.values(measure)[0]):
            return "unfinished" if pair.lost else "not measured"
        if measure == "accuracy" and not self.are_scored_alike:
            return "scored differently"
        has_own_prices = self.cost_column != "tokens" and not (self.base.repriced or self.new.repriced)
        if measure == "cost" and pair.base_arm.model != pair.new_arm.model and not has_own_prices:
            return "no price"
        return None

    def _what_is_left_out(self, pair: Paired) -> Obstacle | None:
        """That may be just what got worse."""
        base, new = self.contents
        if pair.lost:
            return "unfinished"
        if len(base & new) < LEAST_SHARED * min(len(base), len(new)):
            return "tasks changed"
        return "replaced" if any(gone and added for gone, added in self.unmatched.values()) else None

    def base_fault(self, fault: str) -> str | None:
        return next((each for each in self.base.manifest.grid.faults if _meaning(each) == _meaning(fault)), None)

    def _pairs(self, shared: set[str]) -> Iterator[Paired]:
        for fault in self.new.manifest.grid.faults:
            if (base_fault := self.base_fault(fault)) is None:
                continue
            for new_arm, base_arm in self.arms.items():
                base, new = (
                    self._by_content(self.base, base_fault, base_arm),
                    self._by_content(self.new, fault, new_arm),
                )
                both = sorted(shared.intersection(base.index, new.index))
                lost = _unfinished(self.base, base_fault, base_arm) | _unfinished(self.new, fault, new_arm)
                gap = self._replay_gap(base_arm, new_arm) if read_fault(fault).is_baseline else None
                yield Paired(fault, base_arm, new_arm, base.loc[both], new.loc[both], len(lost & shared), gap)

    def _replay_gap(self, base_arm: Arm, new_arm: Arm) -> Interval | None:
        """Both intervals must hold at once. It takes the very same turns."""
        if not (self.base.recorded and self.contents[0] == self.contents[1]):
            return None
        old, now = (
            compare_with_recorded(run, arm, margin=0, rivals=2).gap
            for run, arm in ((self.base, base_arm), (self.new, new_arm))
        )
        return Interval(now.value - old.value, max(-1.0, now.low - old.high), min(1.0, now.high - old.low))

    def _by_content(self, run: Results, fault: str, arm: Arm) -> pd.DataFrame:
        """Repeats, and copies of one task, are averaged."""
        rows = _episodes(run, fault, arm)
        rows = rows[rows["status"] != "model_error"]
        rows = rows.assign(tokens=rows["input_tokens"] + rows["output_tokens"])
        is_measured = run.is_measured_under(fault, arm.agent)
        is_metered = is_measured and arm.agent not in run.unmetered
        rows = rows.assign(
            accuracy=rows["score"] if is_measured else float("nan"),
            cost=rows[self.cost_column].astype(float) if is_metered else float("nan"),
            latency=rows["latency_s"] if is_metered and arm.model not in run.on_flex else float("nan"),
            agrees=rows["agrees"].astype(float),
            question=rows["task_id"].map(lambda id: run.tasks[id].question),
        )
        groups = rows.groupby(rows["task_id"].map(lambda id: run.tasks[id].content))
        return groups[[*MEASURES, "agrees"]].mean().join(groups[["task_id", "question", "answer"]].first())


def _check_replays(pair: Paired, gap: Interval, limit: float) -> Check:
    if gap.low >= -limit / 100:
        return Check(pair, "accuracy", limit, Finding("holds"))
    if gap.high < -limit / 100:
        return Check(pair, "accuracy", limit, Finding("broken"))
    return Check(pair, "accuracy", limit, Finding("unknown"), "unmarked")


def _counterparts(old: list[str], now: list[str]) -> dict[str, str]:
    """By name; or else, if only one of that kind has gone, whatever its options. So `react:shots=2` meets `react`."""
    if len(old) == len(now) == 1:
        return {now[0]: old[0]}
    found = {}
    for name in now:
        alike = [each for each in old if each not in now and split_spec(each)[0] == split_spec(name)[0]]
        if name in old or len(alike) == 1:
            found[name] = name if name in old else alike[0]
    return found


def _meaning(label: str) -> object:
    """`error@0.30` is `error@0.3`."""
    fault = read_fault(label)
    return None if fault.is_baseline else (fault.kind, fault.rate, fault.options)


def _episodes(run: Results, fault: str, arm: Arm) -> pd.DataFrame:
    rows = run.episodes_of(arm)
    return rows[rows["fault"] == fault]


def _unfinished(run: Results, fault: str, arm: Arm) -> set[str]:
    """The contents of the tasks that lack an episode or a score. An early stop excuses those that it never began."""
    rows = _episodes(run, fault, arm)
    is_lost = rows["status"] == "model_error"
    if rows["score"].notna().any():
        is_lost |= rows["score"].isna() & rows["task_id"].map(lambda id: run.tasks[id].is_scored)
    ids, counts = set(rows.loc[is_lost, "task_id"]), rows["task_id"].value_counts()
    if not _has_stopped_early(run, arm):
        ids |= {id for id in run.tasks if counts.get(id, 0) < run.manifest.grid.repeats}
    return {run.tasks[id].content for id in ids}


def _has_stopped_early(run: Results, arm: Arm) -> bool:
    followed = run.followed_pair(run.manifest.requirements.margin)
    return arm in run.dropped or bool(followed and followed.sequence.is_decided)
