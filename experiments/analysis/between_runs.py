"""Pair the episodes of two runs: by agent, model and fault, and by each task's content."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from planfirst.errors import InputError
from planfirst.experiments.analysis import reruns
from planfirst.experiments.analysis.gate import Measure
from planfirst.experiments.analysis.harm import harms_of, may_have_done
from planfirst.experiments.analysis.loader import read_results
from planfirst.experiments.analysis.repeats import Mask, Repeats
from planfirst.experiments.analysis.replay import compare_with_recorded
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import ALPHA, Interval, Values
from planfirst.experiments.analysis.what_if import charge_in_full, count_borderline_as, mend_cuts
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.experiments.storage.records import Arm
from planfirst.experiments.storage.store import Store
from planfirst.faults.spec import read_fault
from planfirst.models.prices import Price
from planfirst.spec import split_spec
from planfirst.tasks.loaders.cells import is_critical
from planfirst.tasks.suite import Task

Doubt = Literal["borderline", "prompts cut"]

MEASURES: tuple[Measure, ...] = ("accuracy", "cost", "latency")


@dataclass(frozen=True)
class Side:
    """One arm's episodes under one fault, in one of the runs."""

    run: Results
    arm: Arm
    fault: str
    tasks: list[Task]  # those that both runs have, in one order for both
    rows: pd.DataFrame  # of the run's episodes
    cost_column: str

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """With a column for each measure."""
        run, arm, rows = self.run, self.arm, self.rows
        is_finished, harms = rows["status"] != "model_error", harms_of(rows)
        is_measured = is_finished & run.is_measured_under(self.fault, arm.agent)
        is_metered = is_measured & (arm.agent not in run.unmetered)
        cost = rows["input_tokens"] + rows["output_tokens"] if self.cost_column == "tokens" else rows[self.cost_column]
        return rows.assign(
            is_finished=is_finished,
            accuracy=rows["score"].where(is_measured),
            cost=cost.astype(float).where(is_metered),
            latency=rows["latency_s"].where(is_metered & (arm.model not in run.on_flex)),
            harm=(harms > 0).any(axis=1).astype(float).where(is_measured),
            possible_harm=may_have_done(harms).any(axis=1).astype(float).where(is_measured),
            agrees=rows["agrees"].astype(float),
        )

    def figures(self, column: str, tasks: list[Task] | None = None) -> Values:
        """A row for each task and a column for each repeat."""
        ids = pd.Index([task.id for task in (self.tasks if tasks is None else tasks)])
        rows, repeats = ids.get_indexer(pd.Index(self.episodes["task_id"])), self.episodes["repeat"].to_numpy(int)
        figures = np.full((len(ids), repeats.max(initial=0) + 1), np.nan)
        figures[rows[rows >= 0], repeats[rows >= 0]] = self.episodes[column].to_numpy(float)[rows >= 0]
        return figures

    @cached_property
    def unfinished(self) -> Mask:
        """Whether each task lacks one of the episodes that the run set out to play, or lost one."""
        is_finished = self.figures("is_finished")
        is_short = np.nansum(is_finished, axis=1) < self.run.manifest.grid.repeats
        return np.asarray(is_short | (is_finished == 0).any(axis=1))


@dataclass(frozen=True)
class Paired:
    """One arm under one fault, in both runs."""

    base: Side
    new: Side
    lacking: list[Task]  # those of the base that the new run does not have
    real: "Paired | None" = None  # if this is how that one might have been

    @property
    def fault(self) -> str:
        return self.new.fault

    @cached_property
    def repeats(self) -> Repeats:
        played = np.cumprod(~np.isnan(self.new.figures("is_finished")), axis=1).sum(axis=1)
        critical = [
            is_critical(old) or is_critical(now) for old, now in zip(self.base.tasks, self.new.tasks, strict=True)
        ]
        at_best = None
        if any(critical) and not self.real:
            at_best = replace(self.base, rows=count_borderline_as(self._base_if_uncut, 1)).figures("accuracy")
        base, new = self.base.figures("accuracy"), self.new.figures("accuracy")
        return Repeats(base, new, played, np.array(critical, bool), at_best)

    @cached_property
    def what_ifs(self) -> list[tuple[Doubt, "Paired"]]:
        """The pair as it might have been, where that is any different."""
        base, new = self.base.rows, self.new.rows
        altered: list[tuple[Doubt, pd.DataFrame, pd.DataFrame]]
        altered = [("prompts cut", charge_in_full(self._base_if_uncut), charge_in_full(new))]
        for score in (0, 1):  # alike in both runs, so that twins still tie
            altered.append(("borderline", count_borderline_as(base, score), count_borderline_as(new, score)))
        return [
            (doubt, replace(self, base=replace(self.base, rows=old), new=replace(self.new, rows=now), real=self))
            for doubt, old, now in altered
            if old is not base or now is not new
        ]

    @cached_property
    def _base_if_uncut(self) -> pd.DataFrame:
        """A cut in the base hides what there was to lose, unless the new run fails there for the same reason."""
        new = self.new.rows
        failed = set(new.loc[(new["dropped_tokens"] > 0) & (new["score"] < 1), "task_id"])
        in_both = [old.id for old, now in zip(self.base.tasks, self.new.tasks, strict=True) if now.id in failed]
        return mend_cuts(self.base.rows, self.base.arm, only_prompts=True, but_for=in_both)

    @cached_property
    def unfinished_in_base(self) -> Mask:
        """An early stop excuses the tasks that it never began."""
        return self.base.unfinished & ~self._is_excused

    @cached_property
    def unfinished(self) -> int:
        """How many tasks, in either run."""
        return int(((self.base.unfinished | self.new.unfinished) & ~self._is_excused).sum())

    @cached_property
    def _is_excused(self) -> Mask:
        was_never_begun = reruns.count_repeats(self.base.figures("is_finished")) == 0
        return np.asarray(was_never_begun & _has_stopped_early(self.base.run, self.base.arm))

    @cached_property
    def unscored(self) -> int:
        """How many tasks have a score in the base, and none in the new run."""
        return int(
            ((reruns.count_repeats(self.repeats.base) > 0) & (reruns.count_repeats(self.repeats.new) == 0)).sum()
        )

    @property
    def rise_in_unscored(self) -> float:
        """In the share of episodes. What a judge cannot mark may be just what is wrong."""
        base, new = (
            side.episodes.loc[side.episodes["is_finished"], "accuracy"].isna() for side in (self.base, self.new)
        )
        return float(new.mean() - base.mean())

    @property
    def share_played(self) -> float:
        """Of the tasks that the base has played."""
        return self.tasks_played / max(1, int((reruns.count_repeats(self.base.figures("is_finished")) > 0).sum())) or 1

    @property
    def tasks_played(self) -> int:
        return len(self.values("is_finished")[0])

    @property
    def mean_repeats(self) -> tuple[float, float]:
        """Of a task, in each run's figures."""
        base, new = (pd.Series(reruns.count_repeats(side)).mean() for side in self.values("is_finished"))
        return float(base), float(new)

    def values(self, column: str) -> tuple[Values, Values]:
        """Both runs' figures, on the tasks where both have some."""
        base, new = self.base.figures(column), (self.real or self).repeats.keep_counted(self.new.figures(column))
        is_known = (reruns.count_repeats(base) > 0) & (reruns.count_repeats(new) > 0)
        return base[is_known], new[is_known]

    def means(self, column: str) -> tuple[float, float]:
        base, new = (pd.Series(reruns.task_means(side)).mean() for side in self.values(column))
        return float(base), float(new)

    def change(self, measure: Measure, alpha: float = ALPHA) -> Interval:
        """A difference for accuracy, and a ratio for the others. Each end is wrong with a chance of `alpha`."""
        if measure != "accuracy":
            return reruns.ratio(*self.values(measure), alpha)
        return self._gap_of_replays(alpha) if self.is_of_replays else reruns.gap(*self.values(measure), alpha)

    @property
    def is_of_replays(self) -> bool:
        """Whether marks can compare the two. That takes working tools, and the very same turns."""
        are_replays = bool(self.base.run.recorded and self.new.run.recorded) and read_fault(self.fault).is_baseline
        return are_replays and len(self.base.run.tasks) == len(self.new.run.tasks) == len(self.new.tasks)

    def _gap_of_replays(self, alpha: float) -> Interval:
        """From each one's gap to the recorded agent. An end takes one end of each interval, and both must hold."""
        old, now = (
            compare_with_recorded(side.run, side.arm, margin=0, rivals=round(ALPHA / alpha)).gap
            for side in (self.base, self.new)
        )
        return Interval(now.value - old.value, max(-1.0, now.low - old.high), min(1.0, now.high - old.low))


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
    def shared_tasks(self) -> list[tuple[Task, Task]]:
        """Each as the base has it, and as the new run does."""
        old = _by_content(self.base)
        return [(old[key], task) for key, task in _by_content(self.new).items() if key in old]

    @cached_property
    def arms(self) -> dict[Arm, Arm]:
        """Each arm of the new run, with its counterpart. A run's only agent or only model may have been replaced."""
        old, now = self.base.manifest.grid, self.new.manifest.grid
        agents, models = _counterparts(old.agents, now.agents), _counterparts(old.models, now.models)
        return {Arm(agent, model): Arm(agents[agent], models[model]) for model in models for agent in agents}

    @cached_property
    def pairs(self) -> list[Paired]:
        if not self.contents[0] & self.contents[1]:
            raise InputError("These runs have no task in common. Run both on the same tasks, with one --seed.")
        if not (pairs := list(self._pairs())):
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
            "agent": {arm.agent for pair in self.pairs for arm in (pair.base.arm, pair.new.arm)},
            "model": {arm.model for pair in self.pairs for arm in (pair.base.arm, pair.new.arm)},
            "fault": {fault for pair in self.pairs for fault in (pair.fault, pair.base.fault)},
        }
        old, now = self.base.manifest.grid, self.new.manifest.grid
        return {
            axis: ([n for n in old.axis(axis) if n not in names], [n for n in now.axis(axis) if n not in names])
            for axis, names in compared.items()
        }

    def _base_fault(self, fault: str) -> str | None:
        return next((each for each in self.base.manifest.grid.faults if _meaning(each) == _meaning(fault)), None)

    @cached_property
    def lacking(self) -> list[Task]:
        """The base's tasks that the new run does not have, unless its examples were learnt from them."""
        excused, kept = set(self.new.manifest.learnt_from), _by_content(self.new)
        return [task for key, task in _by_content(self.base).items() if key not in kept and task.asked not in excused]

    @property
    def has_replaced(self) -> bool:
        """Whether one agent, model or fault has gone, and another has come."""
        return any(gone and added for gone, added in self.unmatched.values())

    def _pairs(self) -> Iterator[Paired]:
        old, now = [task for task, _ in self.shared_tasks], [task for _, task in self.shared_tasks]
        for fault in self.new.manifest.grid.faults:
            if (base_fault := self._base_fault(fault)) is None:
                continue
            for new_arm, base_arm in self.arms.items():
                base = self._side(self.base, base_arm, base_fault, old)
                yield Paired(base, self._side(self.new, new_arm, fault, now), self.lacking)

    def _side(self, run: Results, arm: Arm, fault: str, tasks: list[Task]) -> Side:
        rows = run.episodes_of(arm)
        rows = rows[rows["fault"] == fault]
        if run is self.base:  # a gate's further repeats were chosen by their scores
            rows = rows[rows["repeat"] < run.manifest.grid.repeats]
        return Side(run, arm, fault, tasks, rows, self.cost_column)


def read_base_results(base: Store, new: Store) -> Results:
    """At any --price-as that either run has."""
    return read_results(base, _shown_price(base.manifest(), new.manifest()))


def read_priced_alike(new: Store, base: Results) -> Results:
    """At the base's prices, and with its cache, so that only the agents' work differs."""
    return read_results(new, _shown_price(base.manifest, new.manifest()), caches_like=base.caches)


def _shown_price(base: RunManifest, new: RunManifest) -> Price | None:
    return (base.shown_price or new.shown_price) if base.grid.models == new.grid.models else None


def _by_content(run: Results) -> dict[tuple[str, int], Task]:
    """Copies of one task are numbered, so that each meets one copy in the other run."""
    seen: Counter[str] = Counter()
    tasks = {}
    for task in run.tasks.values():
        content = task.content
        seen[content] += 1
        tasks[content, seen[content]] = task
    return tasks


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


def _has_stopped_early(run: Results, arm: Arm) -> bool:
    followed = run.followed_pair(run.manifest.requirements.margin)
    return arm in run.dropped or bool(followed and followed.sequence.is_decided)
