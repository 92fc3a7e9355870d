"""`planfirst tune`."""

from pathlib import Path
from typing import Any

from planfirst.errors import RunStopped
from planfirst.experiments.cli.questions import ask_permission
from planfirst.experiments.cli.results import print_results
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.report import PAGE_NAME, TUNING_PAGE_NAME
from planfirst.experiments.tuning.api import run_tuning

_TO_CONTINUE = "Finished calls are saved. To continue, give the same command."


def tune_command(file: Path | None, **given: Any) -> None:
    try:
        tuning = run_tuning(given, file, ask_permission)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(_TO_CONTINUE) from None
    except RunStopped as stopped:
        raise RunStopped(stopped.reason, f"{stopped}\n{_TO_CONTINUE}") from None
    for choice in tuning.choices.values():
        verdict, _, rest = choice.text.partition("\n")
        say(verdict, "bold")
        say(f"{rest}\n")
    run = tuning.run
    if (run.folder / TUNING_PAGE_NAME).exists():
        say(f"Page: {run.folder / TUNING_PAGE_NAME}\n", whole=True)
    say("Which architecture to ship is another question. The same sealed run says:")
    page = run.folder / PAGE_NAME
    print_results(run, run.folder, page if page.exists() else None, details=bool(given.get("details")))
