"""`planfirst.compare`, `planfirst.load` and `planfirst.diff`."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd

from planfirst.errors import InputError, RunStopped
from planfirst.experiments.analysis.gate import Limits
from planfirst.experiments.diff import Diff
from planfirst.experiments.run import Run
from planfirst.experiments.runner.comparison import Comparison, comparing
from planfirst.experiments.runner.resume import with_stored_settings
from planfirst.experiments.setup.experiment_file import read_experiment
from planfirst.experiments.setup.gating import check_limits_have_a_gate, limits_of
from planfirst.experiments.setup.settings import Settings, read_settings
from planfirst.util.activity import narrating
from planfirst.util.signals import signals_as_interrupts

PathLike = str | os.PathLike[str]


@overload
def compare(experiment: PathLike | None = None, /, *, dry_run: Literal[True], **settings: Any) -> pd.DataFrame: ...
@overload
def compare(experiment: PathLike | None = None, /, **settings: Any) -> Run: ...
def compare(experiment: PathLike | None = None, /, **settings: Any) -> Run | pd.DataFrame:
    """Run every agent on every task under every fault. The keywords are the flags of `planfirst compare`.

    `experiment` is a TOML file of the same settings; keywords win over it.
    A run that stops early (its budget, a bad key) warns, and comes back with the reason in `stopped`.
    With `dry_run=True`, the result is the forecast. With `gate=BASE`, the run's `gate` is its `Diff` with that one.
    """
    with (
        signals_as_interrupts(then_terminate=True),
        narrating(),
        comparing(gather_settings(settings, experiment)) as comparison,
    ):
        if comparison.experiment.settings.dry_run:
            return comparison.forecast(shown=True)
        run = reported_run(comparison, comparison.play())
        if comparison.experiment.settings.pilot:
            run.forecast = comparison.forecast(shown=True)
    if run.stopped:
        warnings.warn(f"The run stopped early. {run.stopped} To resume, add out={str(comparison.out)!r}.", stacklevel=2)
    return run


compare.__doc__ = f"{compare.__doc__}\n" + "\n".join(
    f"    {name}: {field.description}" for name, field in Settings.model_fields.items()
)


def load(
    folder: PathLike, *, price_as: str | None = None, price: str | None = None, cache_hit_rate: float | None = None
) -> Run:
    """Open a stored run, finished or not. Its costs can be shown at other prices, or at another cache hit rate."""
    return Run(Path(folder).expanduser(), price_as=price_as, price=price, cache_hit_rate=cache_hit_rate)


def diff(
    base: Run | PathLike,
    new: Run | PathLike,
    *,
    max_drop: float | None = None,
    max_cost_rise: float | None = None,
    max_latency_rise: float | None = None,
    max_harm: float | None = None,
) -> Diff:
    """Compare a run with an earlier one, task by task. With limits, in points and in percent, it is a gate."""
    folders = (run.folder if isinstance(run, Run) else Path(run).expanduser() for run in (base, new))
    return Diff(*folders, limits=Limits(max_drop, max_cost_rise, max_latency_rise, max_harm))


def gather_settings(given: Mapping[str, Any], file: PathLike | None = None) -> Settings:
    """What is given wins over the experiment file, which wins over the settings of the run that is resumed."""
    from_file = read_experiment(Path(file)) if file else {}
    settings = read_settings(with_stored_settings({**from_file, **given}))
    check_limits_have_a_gate(given, settings)
    return settings


def reported_run(comparison: Comparison, stopped: RunStopped | None) -> Run:
    """Open the run that was just played, and write its report if that was asked for."""
    run = Run(comparison.folder, stopped=str(stopped) if stopped else None)
    settings = comparison.experiment.settings
    if settings.gate:
        run.gate = Diff(comparison.find(settings.gate), run.folder, limits=limits_of(settings))
    if settings.report and (run.gate or not run._results.episodes.empty):
        try:
            if run.gate:
                run.gate._write(run.folder)
            else:
                run.report()
        except InputError:
            if not stopped:  # otherwise it is the same full disk, and the reason for stopping says more
                raise
    return run
