"""`planfirst rescore`."""

from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.cli.parser import LAST_SCORING
from planfirst.experiments.cli.results import print_results
from planfirst.experiments.cli.terminal import print_table
from planfirst.experiments.report import PAGE_NAME
from planfirst.experiments.report.scorings import agreement_table, history_table
from planfirst.experiments.run import Run


def rescore_command(
    folder: Path,
    scorer: str | None,
    labels: Path | None,
    restore: int | None,
    history: bool,
    details: bool = False,
    **given: str,
) -> None:
    run = Run(folder)
    asked = [history, restore is not None, bool(scorer or labels or given)]
    if asked.count(True) > 1:
        raise InputError("--history and --restore take no other flag. Run them one at a time.")
    if history:
        print_table(history_table(run.scorings()))
        return
    if restore is None:
        run.rescore(scorer, labels=labels, **given)
    else:
        run.restore(None if restore == LAST_SCORING else restore)
    page = folder / PAGE_NAME if (run.folder / PAGE_NAME).exists() else None
    print_results(run, folder, page, details=details)
    if run._results.episodes["label"].notna().any():
        print_table(agreement_table(run.agreement()))
