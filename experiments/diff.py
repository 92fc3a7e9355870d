"""`planfirst.Diff`: what changed from one run to another."""

import json
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any

import pandas as pd

from planfirst.experiments.analysis.between_runs import MEASURES, Paired, TwoRuns
from planfirst.experiments.analysis.gate import Limits, Outcome
from planfirst.experiments.analysis.loader import read_results
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.diff import changes_table, flips_table, gate_sentences, overall_change, task_changes
from planfirst.experiments.report.markup import markdown_table, markdown_text
from planfirst.experiments.report.table import Table
from planfirst.experiments.setup.changes_in_words import are_scored_alike, setup_changes
from planfirst.experiments.storage.database import reading
from planfirst.util.activity import working

_EXIT_CODES = {None: 0, "holds": 0, "broken": 3, "unknown": 4}
_SCORED_DIFFERENTLY = (
    "the runs were scored differently, which may be why accuracy changed: `planfirst rescore` can even that out"
)


class Diff:
    """Get one from `planfirst.diff`.

    `setup` lists what was set up differently. `outcome` is "holds", "broken" or "unknown", or None with no limit.
    """

    def __init__(self, base: Path, new: Path, *, limits: Limits) -> None:
        self._folders = base.absolute(), new.absolute()
        earlier, later = _read_alike(base, new)
        self._runs = runs = TwoRuns(earlier, later, are_scored_alike(earlier.manifest, later.manifest))
        self._checks = runs.checks(limits)
        self.setup = [*setup_changes(runs.base.manifest, runs.new.manifest), *task_changes(runs)]
        if not runs.are_scored_alike:
            self.setup.append(_SCORED_DIFFERENTLY)
        found = {check.finding.outcome for check in self._checks}
        worst_first: tuple[Outcome, ...] = ("broken", "unknown", "holds")
        self.outcome = next((outcome for outcome in worst_first if outcome in found), None)
        self.exit_code = _EXIT_CODES[self.outcome]

    def __str__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def changes(self) -> pd.DataFrame:
        """A row for each agent, model and fault that both runs have."""
        return pd.DataFrame(map(self._row, self._runs.pairs))

    def flipped(self) -> pd.DataFrame:
        """A row for each task whose score changed, for each agent, model and fault."""
        return pd.concat([pair.flipped() for pair in self._runs.pairs], ignore_index=True)

    def checks(self) -> pd.DataFrame:
        """A row for each limit, agent, model and fault: its outcome, and the tasks needed or the obstacle."""
        rows = [
            (*each.pair.new_arm, each.pair.fault, each.measure, each.limit, *astuple(each.finding), each.obstacle)
            for each in self._checks
        ]
        columns = ["agent", "model", "fault", "measure", "limit", "outcome", "tasks_needed", "obstacle"]
        return pd.DataFrame(rows, columns=columns).astype({"tasks_needed": "Int64"})

    def markdown(self) -> str:
        """For a pull request or a job's summary."""
        return "\n".join(self._markdown_lines())

    def json(self) -> str:
        frames = {"changes": self.changes(), "checks": self.checks(), "flipped": self.flipped()}
        rows = {name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()}
        return json.dumps({"outcome": self.outcome, "exit_code": self.exit_code, "setup": self.setup, **rows}, indent=2)

    def html(self) -> str:
        """A page like a run's report, with the two runs' traces side by side."""
        from planfirst.experiments.report.page.diff import diff_page

        with working("Writing the page"), reading(self._folders[0]) as base, reading(self._folders[1]) as new:
            return diff_page(self._runs, (base, new), self._gate() or [overall_change(self._runs)], self.setup)

    def _tables(self) -> list[Table]:
        return list(filter(None, [changes_table(self._runs), flips_table(self.flipped())]))

    def _gate(self) -> list[str]:
        return gate_sentences(self._runs, self._checks, self.outcome) if self.outcome else []

    def _markdown_lines(self) -> Iterator[str]:
        if sentences := self._gate():
            yield f"**{sentences[0]}**\n"
            yield from (f"- {markdown_text(sentence)}" for sentence in sentences[1:])
        yield "\n### What changed in the set-up\n"
        yield from (f"- {markdown_text(change)}" for change in self.setup or ["nothing that planfirst can see"])
        for table in self._tables():
            yield f"\n### {table.title}\n"
            yield from markdown_table(table)

    def _row(self, pair: Paired) -> dict[str, Any]:
        row: dict[str, Any] = {**pair.new_arm._asdict(), "fault": pair.fault, "tasks": len(pair.new)}
        row |= {"base_agent": pair.base_arm.agent, "base_model": pair.base_arm.model, "cost_in": self._runs.cost_column}
        for measure in MEASURES:
            name = "gap" if measure == "accuracy" else f"{measure}_ratio"
            row[f"base_{measure}"], row[f"new_{measure}"] = (pd.Series(side).mean() for side in pair.values(measure))
            row[name], row[f"{name}_low"], row[f"{name}_high"] = pair.change(measure)
        return row


def _read_alike(base: Path, new: Path) -> tuple[Results, Results]:
    """Both get the base run's cache hit rates and any --price-as, so that only the agents' own work is compared."""
    with working("Reading both runs"), reading(base) as base_store, reading(new) as new_store:
        old, now = base_store.manifest(), new_store.manifest()
        shown = (old.shown_price or now.shown_price) if old.grid.models == now.grid.models else None
        caches = read_results(base_store, shown).caches
        rates = {model: cache.hit_rate for model, cache in caches.items() if model in now.prices}
        return read_results(base_store, shown, rates), read_results(new_store, shown, rates)
