"""A stored run, as the library shows it."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from planfirst.experiments.analysis.conclude import conclude
from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.differences import differences
from planfirst.experiments.analysis.disagreements import disagreement_sheet
from planfirst.experiments.analysis.export import event_rows
from planfirst.experiments.analysis.loader import read_results
from planfirst.experiments.analysis.marking import agreement, marking_sheet, scorings
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import failure_causes, summary, summary_by, token_sources, tool_use
from planfirst.experiments.analysis.trials import by_trial
from planfirst.experiments.analysis.variants import with_varied_columns
from planfirst.experiments.diff import Diff
from planfirst.experiments.report import DIFF_PAGE_NAME, DIFF_SUMMARY_NAME, PAGE_NAME, TUNING_PAGE_NAME
from planfirst.experiments.report.decision import word_decision
from planfirst.experiments.report.outlook import word_conclusion, word_sequel
from planfirst.experiments.report.verdict import word_verdict
from planfirst.experiments.setup.settings import read_settings
from planfirst.experiments.storage.database import check_readable, reading
from planfirst.experiments.storage.manifest import Requirements
from planfirst.models import prices
from planfirst.runtime.agent import Agent
from planfirst.util.activity import narrating, working
from planfirst.util.signals import signals_as_interrupts


class Run:
    """A run's results. Get one from `planfirst.compare` or `planfirst.load`.

    `folder` is where it is stored, and `stopped` says why it ended early. After `pilot=` it has the `forecast` for the
    rest, and after `gate=` its `gate`, a `Diff`.
    """

    def __init__(
        self,
        folder: Path,
        *,
        price_as: str | None = None,
        price: str | None = None,
        cache_hit_rate: float | None = None,
        stopped: str | None = None,
    ) -> None:
        self.folder = folder.absolute()
        self.stopped = stopped
        self.forecast: pd.DataFrame | None = None  # of the rest, after `compare(pilot=...)`
        self.gate: Diff | None = None  # after `compare(gate=...)`
        self._shown_price = _shown_price(price_as, price)
        self._cache_hit_rate = read_settings({"cache_hit_rate": cache_hit_rate}).cache_hit_rate
        self._conclusions: dict[Requirements, Conclusion] = {}
        check_readable(folder)  # a wrong folder should fail here, not at the first question

    def __repr__(self) -> str:
        return f"planfirst.load({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        from planfirst.experiments.report.notebook import notebook_view

        return notebook_view(self._results, self.conclusion(), self.folder, repr(self))

    @cached_property
    def _results(self) -> Results:
        with working("Reading the run"), reading(self.folder) as store:
            return read_results(store, self._shown_price, self._cache_hit_rate)

    def episodes(self) -> pd.DataFrame:
        """A row for each episode."""
        return self._with_varied(self._results.episodes.copy())

    def events(self) -> pd.DataFrame:
        """A row for each model call, tool call and note."""
        with working("Reading the run"), reading(self.folder) as store:
            frame = pd.DataFrame(event_rows(store.records()))
            frame = with_varied_columns(frame, store.manifest())
        return frame.astype({name: "Int64" for name in frame if str(name).endswith("_tokens")})

    def summary(self, *, by: str | None = None) -> pd.DataFrame:
        """A row for each agent, model and fault, over the tasks that all of them finished. `by` slices it.

        `accuracy` is the mean score, `success` the share of full scores, and `_low` and `_high` end a 95% interval.
        `pass^k` is the chance that k repeats are all right. `em`, `f1`, tokens, calls and `steps` (tool calls and
        answers) are means for a task. `usd_per_1000` is as billed, and has `_expected`, `_uncached` and `_warm` forms.
        `harm` and the `outcome_` and `answers_` columns are shares of episodes, as a replay's `agreement`,
        `same_writes` and `missed` are. `struck` is the share of tool calls that met the fault.
        """
        return self._with_varied(summary_by(self._results, by) if by else summary(self._results))

    def differences(self) -> pd.DataFrame:
        """A row for each pair of agents under each fault: the paired gap in accuracy, and the ratios of cost."""
        return self._with_varied(differences(self._results))

    def tokens(self) -> pd.DataFrame:
        """Where the tokens went: totals by agent, model, fault and role."""
        return self._with_varied(token_sources(self._results))

    def failures(self) -> pd.DataFrame:
        """How many episodes failed for each cause."""
        return self._with_varied(failure_causes(self._results))

    def tools(self) -> pd.DataFrame:
        """Calls and failures for each tool."""
        return self._with_varied(tool_use(self._results))

    def trials(self) -> pd.DataFrame:
        """Accuracy and cost by trial, for the agents that answer more than once."""
        return self._with_varied(by_trial(self._results.drafts))

    def conclusion(self, **requirements: float | str | None) -> Conclusion:
        """The decision, its evidence and its notices, as data.

        It takes `margin`, `min_score`, `max_latency`, `max_cost`, `max_harm` and `current`. What is not given is as
        the run's settings had it.
        """
        required = self._results.manifest.requirements.updated(**requirements)
        if required not in self._conclusions:
            self._conclusions[required] = conclude(self._results, required)
        return self._conclusions[required]

    def decision(self, **requirements: float | str | None) -> str:
        """What to ship, keep or switch to, or what to run next. It takes what `conclusion` does."""
        results, conclusion = self._results, self.conclusion(**requirements)
        return f"{word_decision(results, conclusion)} {word_sequel(results, conclusion, self.folder)}".strip()

    def verdict(self, **requirements: float | str | None) -> str:
        """The evidence for the decision, in plain sentences. It takes what `conclusion` does."""
        return " ".join(word_verdict(self._results, self.conclusion(**requirements)))

    def report(
        self, folder: str | os.PathLike[str] | None = None, *, by: str | None = None, **requirements: float | str | None
    ) -> Path:
        """Write report.html, summary.md and charts/, by default in the run's folder. Gives the page's path."""
        results = self._results
        with working("Writing the report"), reading(self.folder) as store:
            from planfirst.experiments.report.page.writing import write_report

            conclusion = self.conclusion(**requirements)
            first = word_conclusion(results, conclusion, self.folder)
            slice_by = by or results.manifest.slice_by
            return write_report(results, store, conclusion, first, slice_by, Path(folder or self.folder))

    def agent(self, agent: str | Callable[..., Any], /, **settings: Any) -> Agent:
        """One of its agents, to ship as it was measured. `settings` are those of `planfirst.Agent`."""
        return Agent.from_run(self.folder, agent, **settings)

    def sample(self, size: int | None = None, *, borderline: bool = False) -> pd.DataFrame:
        """A sheet of answers for a person to mark in its `label` column. Save it, and give it to `rescore`."""
        if self._results.recorded:
            return self.disagreements(size)
        return marking_sheet(self._results, size, only_borderline=borderline)

    def disagreements(self, size: int | None = None, *, agent: str | None = None) -> pd.DataFrame:
        """A blind sheet of a replay's unmarked disagreements. Write this, that or neither in its column `better`."""
        with reading(self.folder) as store:
            return disagreement_sheet(self._results, store, size, agent)

    def agreement(self) -> pd.DataFrame:
        """How well each scorer agrees with the marks that `rescore(labels=...)` applied."""
        with reading(self.folder) as store:
            return agreement(store)

    def scorings(self) -> pd.DataFrame:
        """Every score that each episode has had, numbered by scoring."""
        with reading(self.folder) as store:
            return scorings(store)

    def rescore(
        self,
        scorer: str | Callable[..., Any] | None = None,
        *,
        labels: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> "Run":
        """Score the stored answers again, without running any agent. The earlier scores are kept.

        With no scorer it is the run's own. `labels` is a marked sheet. `settings`, such as `judge`, are for a judge.
        """
        from planfirst.experiments.runner.labels import apply_labels, read_labels
        from planfirst.experiments.runner.marks import read_marks
        from planfirst.experiments.runner.rescore import rescore

        scores, marks = {}, {}
        if labels and self._results.recorded:
            marks = read_marks(self.folder, self._results, Path(labels).expanduser())
        elif labels:
            scores = read_labels(self.folder, Path(labels).expanduser())
        with signals_as_interrupts(then_terminate=True), narrating(), working("Scoring the run again"):
            if scorer or settings.get("judge") or not labels:
                rescore(self.folder, scorer, settings)
            if scores:
                apply_labels(self.folder, scores, "label")
            if marks:
                apply_labels(self.folder, marks, "mark")
        return self._refreshed()

    def restore(self, scoring: int | None = None) -> "Run":
        """Put earlier scores back: those with this number in `scorings()`, or else the last that were replaced."""
        from planfirst.experiments.runner.rescore import restore

        restore(self.folder, scoring)
        return self._refreshed()

    def _with_varied(self, frame: pd.DataFrame) -> pd.DataFrame:
        return with_varied_columns(frame, self._results.manifest)

    def _refreshed(self) -> "Run":
        vars(self).pop("_results", None)
        self._conclusions.clear()
        for name in (DIFF_PAGE_NAME, DIFF_SUMMARY_NAME, TUNING_PAGE_NAME):  # they are of the old scores
            (self.folder / name).unlink(missing_ok=True)
        if (self.folder / PAGE_NAME).exists():  # it must not go on showing the old scores
            self.report()
        return self


def _shown_price(price_as: str | None, price: str | None) -> prices.Price | None:
    if price_as:
        return prices.price_as(price_as)
    return prices.given_price(price) if price else None
