"""`planfirst.Diff`: what changed from one run to another."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from planfirst.experiments.analysis.between_runs import MEASURES, Paired, TwoRuns, read_base_results, read_priced_alike
from planfirst.experiments.analysis.checks import check_limits, worst_outcome
from planfirst.experiments.analysis.flips import Flip, find_flips
from planfirst.experiments.analysis.gate import Limits
from planfirst.experiments.report import DIFF_PAGE_NAME, DIFF_SUMMARY_NAME
from planfirst.experiments.report.diff import changes_table, overall_change, task_changes
from planfirst.experiments.report.flips import describe_parting, flips_tables
from planfirst.experiments.report.gate import gate_sentences
from planfirst.experiments.report.markup import markdown_table, markdown_text
from planfirst.experiments.report.table import Table
from planfirst.experiments.setup.changes_in_words import are_scored_alike, setup_changes
from planfirst.experiments.storage.database import reading
from planfirst.util.activity import working

_FLIP_COLUMNS = [
    *("agent", "model", "fault", "question", "change", "critical", "parts_at"),
    *(f"{run}_{name}" for name in ("task_id", "score", "repeats", "answer", "reason") for run in ("base", "new")),
]
_EXIT_CODES = {None: 0, "holds": 0, "broken": 3, "unknown": 4}
_SCORED_DIFFERENTLY = (
    "the runs were scored differently, which may be why accuracy changed: `planfirst rescore` can even that out"
)


class Diff:
    """Get one from `planfirst.diff`, or as the `gate` of a run.

    `setup` lists what was set up differently. `outcome` is "holds", "broken" or "unknown", or None with no limit,
    and `exit_code` is the command's.
    """

    def __init__(self, base: Path, new: Path, *, limits: Limits) -> None:
        self._folders = base.absolute(), new.absolute()
        with working("Reading both runs"), reading(base) as base_store, reading(new) as new_store:
            earlier = read_base_results(base_store, new_store)
            later = read_priced_alike(new_store, earlier)
            self._runs = runs = TwoRuns(earlier, later, are_scored_alike(earlier.manifest, later.manifest))
            self._flips = [flip for pair in runs.pairs for flip in find_flips(pair, base_store, new_store)]
        self._checks = check_limits(runs, limits)
        self.setup = [*setup_changes(runs.base.manifest, runs.new.manifest), *task_changes(runs)]
        if not runs.are_scored_alike:
            self.setup.append(_SCORED_DIFFERENTLY)
        self.outcome = worst_outcome(self._checks)
        self.exit_code = _EXIT_CODES[self.outcome]

    def __str__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def changes(self) -> pd.DataFrame:
        """A row for each agent, model and fault that both runs have."""
        return pd.DataFrame(map(self._row, self._runs.pairs))

    def flipped(self) -> pd.DataFrame:
        """A row for each task whose score changed, for each agent, model and fault. `change` says if it really did."""
        return pd.DataFrame(map(_flip_row, self._flips), columns=_FLIP_COLUMNS)

    def checks(self) -> pd.DataFrame:
        """A row for each limit, agent, model and fault: its outcome, the figure with its interval, and any obstacle.

        An obstacle is why a limit cannot be checked.

        - `unfinished`, `unscored`: an episode or a score is missing, and may be the one that got worse.
        - `scored differently`: the scorer, the judge or the scoring rules differ.
        - `tasks changed`, `replaced`: the new run lacks a task, or an agent, model or fault has given way to another.
        - `harm unseen`: too many episodes wrote where nothing tells whether they should have.
        - `borderline`: with those scores all right, or all wrong, in both runs, the change lies across the limit.
        - `prompts cut`: it does so with what the server dropped paid for, or with the base right where only it was cut.
        - `unmarked`: two replays have too few marks or conversations.
        - `no price`, `not measured`: the figure is not known.
        """
        rows = [
            (
                *each.pair.new.arm,
                each.pair.fault,
                each.measure,
                each.limit,
                each.finding.outcome,
                *each.finding.interval,
                each.obstacle,
            )
            for each in self._checks
        ]
        columns = ["agent", "model", "fault", "measure", "limit", "outcome", "value", "low", "high", "obstacle"]
        return pd.DataFrame(rows, columns=columns)

    def markdown(self) -> str:
        """For a pull request or a job's summary."""
        return "\n".join(self._markdown_lines())

    def json(self) -> str:
        """The outcome, the exit code, the set-up and the three tables."""
        frames = {"changes": self.changes(), "checks": self.checks(), "flipped": self.flipped()}
        rows = {name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()}
        return json.dumps({"outcome": self.outcome, "exit_code": self.exit_code, "setup": self.setup, **rows}, indent=2)

    def html(self) -> str:
        """A page like a run's report, with the two runs' traces side by side."""
        from planfirst.experiments.report.page.diff import diff_page

        with working("Writing the page"), reading(self._folders[0]) as base, reading(self._folders[1]) as new:
            sentences = self._gate() or [overall_change(self._runs)]
            return diff_page(self._runs, (base, new), self._flips, sentences, self.setup, self._tables())

    def _write(self, folder: Path) -> None:
        from planfirst.experiments.report.page.writing import write_files

        write_files({DIFF_PAGE_NAME: self.html().encode(), DIFF_SUMMARY_NAME: self.markdown().encode()}, folder)

    def _tables(self) -> list[Table]:
        return [changes_table(self._runs), *flips_tables(self._runs, self._flips)]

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
        row: dict[str, Any] = {**pair.new.arm._asdict(), "fault": pair.fault, "tasks": pair.tasks_played}
        row |= {"base_agent": pair.base.arm.agent, "base_model": pair.base.arm.model, "cost_in": self._runs.cost_column}
        row["base_repeats"], row["new_repeats"] = pair.mean_repeats
        for measure in MEASURES:
            name = "gap" if measure == "accuracy" else f"{measure}_ratio"
            row[f"base_{measure}"], row[f"new_{measure}"] = pair.means(measure)
            row[name], row[f"{name}_low"], row[f"{name}_high"] = pair.change(measure)
        row["base_harm"], row["new_harm"] = pair.means("harm")
        return row


def _flip_row(flip: Flip) -> dict[str, Any]:
    row = {**flip.pair.new.arm._asdict(), "fault": flip.pair.fault, "question": flip.new.task.question}
    row |= {"change": flip.change, "critical": flip.is_critical, "parts_at": flip.parting and describe_parting(flip)}
    for run, side in (("base", flip.base), ("new", flip.new)):
        row |= {f"{run}_task_id": side.task.id, f"{run}_score": side.score, f"{run}_repeats": side.repeats}
        row |= {f"{run}_answer": side.answer, f"{run}_reason": side.reason}
    return row
