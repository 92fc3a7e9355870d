"""Pair the episodes of two runs: by agent, model and fault, and by each task's content."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from planfirst.errors import InputError
from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.gate import Finding, Limits, Measure, check
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import Interval, Values
from planfirst.experiments.storage.store import Arm
from planfirst.faults.spec import read_fault

MEASURES: tuple[Measure, ...] = ("accuracy", "cost", "latency")


@dataclass(frozen=True)
class Paired:
    """One arm under one fault, in both runs. Each frame has a row for each task, and the rows line up."""

    fault: str
    base_arm: Arm
    new_arm: Arm
    base: pd.DataFrame
    new: pd.DataFrame
    lost: int  # tasks that both runs have, and one of them has not finished

    def values(self, measure: Measure) -> tuple[Values, Values]:
        """On the tasks where both are known."""
        is_known = self.base[measure].notna() & self.new[measure].notna()
        return self.base.loc[is_known, measure].to_numpy(), self.new.loc[is_known, measure].to_numpy()

    def change(self, measure: Measure) -> Interval:
        """A difference for accuracy, and a ratio for the others."""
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


@dataclass(frozen=True)
class TwoRuns:
    base: Results
    new: Results

    @cached_property
    def cost_column(self) -> str:
        return "cost_expected_usd" if self.base.has_costs and self.new.has_costs else "tokens"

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
        if not (pairs := list(self._pairs(sorted(shared)))):
            raise InputError("These runs have no agent, model and fault in common. Give both the same ones.")
        return pairs

    @cached_property
    def unmatched(self) -> list[str]:
        """The agents, models and faults that only one of the runs has."""
        paired = {name for pair in self.pairs for name in (*pair.base_arm, *pair.new_arm)}
        meanings = [_meaning(pair.fault) for pair in self.pairs]
        grids = (self.base.manifest.grid, self.new.manifest.grid)
        names = [name for grid in grids for name in (*grid.agents, *grid.models) if name not in paired]
        return names + [fault for grid in grids for fault in grid.faults if _meaning(fault) not in meanings]

    def checks(self, limits: Limits) -> list[Check]:
        wanted = [(pair, *limit) for pair in self.pairs for limit in limits.by_measure.items()]
        checks = []
        for pair, measure, limit in wanted:
            finding = check(measure, *pair.values(measure), limit, len(wanted))
            if pair.lost and finding.outcome != "broken":  # the missing ones may be the worst
                finding = Finding("unknown")
            checks.append(Check(pair, measure, limit, finding))
        return checks

    def _pairs(self, shared: list[str]) -> Iterator[Paired]:
        base_faults = {_meaning(fault): fault for fault in self.base.manifest.grid.faults}
        for fault in self.new.manifest.grid.faults:
            for new_arm, base_arm in self.arms.items() if _meaning(fault) in base_faults else ():
                base = self._by_content(self.base, base_faults[_meaning(fault)], base_arm)
                new = self._by_content(self.new, fault, new_arm)
                both = [content for content in shared if content in base.index and content in new.index]
                has_stopped = _has_stopped_early(self.base, base_arm) or _has_stopped_early(self.new, new_arm)
                lost = 0 if has_stopped else len(shared) - len(both)
                yield Paired(fault, base_arm, new_arm, base.loc[both], new.loc[both], lost)

    def _by_content(self, run: Results, fault: str, arm: Arm) -> pd.DataFrame:
        """Repeats, and copies of one task, are averaged."""
        rows = run.episodes
        rows = rows[(rows["agent"] == arm.agent) & (rows["model"] == arm.model) & (rows["fault"] == fault)]
        rows = rows[rows["status"] != "model_error"]
        rows = rows.assign(tokens=rows["input_tokens"] + rows["output_tokens"])
        is_measured = run.is_measured_under(fault, arm.agent)
        is_metered = is_measured and arm.agent not in run.unmetered
        rows = rows.assign(
            accuracy=rows["score"] if is_measured else float("nan"),
            cost=rows[self.cost_column].astype(float) if is_metered else float("nan"),
            latency=rows["latency_s"] if is_metered and arm.model not in run.on_flex else float("nan"),
            question=rows["task_id"].map(lambda id: run.tasks[id].question),
        )
        groups = rows.groupby(rows["task_id"].map(lambda id: run.tasks[id].content))
        return groups[list(MEASURES)].mean().join(groups[["task_id", "question", "answer"]].first())


def _counterparts(old: list[str], now: list[str]) -> dict[str, str]:
    return {now[0]: old[0]} if len(old) == len(now) == 1 else {name: name for name in now if name in old}


def _meaning(label: str) -> object:
    """`error@0.30` is `error@0.3`."""
    fault = read_fault(label)
    return None if fault.is_baseline else (fault.kind, fault.rate, fault.options)


def _has_stopped_early(run: Results, arm: Arm) -> bool:
    followed = run.followed_pair(run.manifest.requirements.margin)
    return arm in run.dropped or bool(followed and followed.sequence.is_decided)
