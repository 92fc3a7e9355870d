"""`planfirst compare`."""

import shlex
import warnings
from pathlib import Path
from typing import Any

from planfirst.errors import AgentRefused, Reason, RunStopped
from planfirst.experiments.analysis.notices import CAUTIONS
from planfirst.experiments.api import gather_settings, reported_run
from planfirst.experiments.cli.diff import print_diff
from planfirst.experiments.cli.questions import ask_permission, confirm_cost
from planfirst.experiments.cli.results import print_results
from planfirst.experiments.cli.terminal import print_table, say
from planfirst.experiments.report import DIFF_PAGE_NAME, PAGE_NAME
from planfirst.experiments.report.forecast import forecast_table
from planfirst.experiments.runner.comparison import Comparison, comparing
from planfirst.task_input import WORKER

# The flag that the command to continue needs, after a stop for each reason.
_FLAG_FOR = {Reason.BUDGET: " --budget DOLLARS", Reason.NOT_FOUND: " --base-url URL"}
_IF_MISNAMED = "If the name is wrong, give the whole command again, with the right --model and a new --out."


def compare_command(file: Path | None, **given: Any) -> int:
    with comparing(gather_settings(given, file), ask_permission) as comparison:
        settings = comparison.experiment.settings
        if settings.dry_run:
            _print_forecast(comparison)
            return 0
        if [tool.name for tool in comparison.experiment.all_tools] == [WORKER]:  # while Ctrl-C still saves money
            warnings.warn(CAUTIONS["no_tools"], stacklevel=1)
        confirm_cost(comparison)
        try:
            stopped = comparison.play()
            run = reported_run(comparison, stopped)
            folder = comparison.out or run.folder
            name = DIFF_PAGE_NAME if run.gate else PAGE_NAME
            page = folder / name if settings.report and (run.folder / name).exists() else None
            if run.gate:
                print_diff(run.gate, page)
            else:
                print_results(run, folder, page, details=settings.details)
            if settings.pilot and not stopped:
                _print_forecast(comparison)
                say(_how_to_continue(comparison))
        except KeyboardInterrupt:
            if comparison.out and comparison.folder.exists():
                raise KeyboardInterrupt(f"Finished calls are saved.\n{_how_to_continue(comparison)}") from None
            raise
    if run.gate and run.gate.outcome != "unknown":  # whatever stopped it came too late to matter
        return run.gate.exit_code
    if run.gate and stopped and stopped.reason is Reason.BUDGET:
        say(f"{stopped}\n{_how_to_continue(comparison)} --budget DOLLARS", stderr=True)
        return run.gate.exit_code
    if stopped and stopped.reason is Reason.SETTING_REFUSED:  # the same command would be refused again
        fresh = (
            " Choose a new --out for that."
            if run._results.spending.calls and not isinstance(stopped, AgentRefused)
            else ""
        )
        raise RunStopped(stopped.reason, f"{stopped}{fresh}")
    if stopped:
        flag = _FLAG_FOR.get(stopped.reason, "")
        rename = f"\n{_IF_MISNAMED}" if stopped.reason is Reason.NOT_FOUND else ""
        raise RunStopped(stopped.reason, f"{stopped}{rename}\n{_how_to_continue(comparison)}{flag}")
    if run._results.has_model_errors:
        raise RunStopped(Reason.SERVER_ERROR, f"Some episodes ended as model_error.\n{_how_to_continue(comparison)}")
    return run.gate.exit_code if run.gate else 0


def _how_to_continue(comparison: Comparison) -> str:
    return f"To continue: planfirst compare --out {shlex.quote(str(comparison.out))}"


def _print_forecast(comparison: Comparison) -> None:
    forecast = comparison.forecast(shown=True)
    if forecast.empty:
        say("Nothing is left to run.")
    else:
        print_table(forecast_table(forecast))
        if comparison.experiment.settings.gate:
            say(f"That is the first round. The gate may play {comparison.experiment.settings.repeats} times as many.")
        if comparison.experiment.settings.reuse:
            say("That is without --reuse. Each call that the earlier run holds will cost nothing.")
