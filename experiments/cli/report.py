"""`planfirst report`."""

from pathlib import Path

from planfirst.experiments.cli.results import print_results
from planfirst.experiments.run import Run
from planfirst.experiments.setup.settings import read_settings
from planfirst.experiments.storage.manifest import REQUIREMENTS


def report_command(folder: Path, output: Path | None, **given: str) -> None:
    settings = read_settings(given)
    limits = settings.model_dump(include=set(REQUIREMENTS))
    run = Run(folder, price_as=settings.price_as, price=settings.price, cache_hit_rate=settings.cache_hit_rate)
    page = run.report(output or folder, by=settings.by, **limits)
    print_results(run, folder, page, limits, settings.by, details=settings.details)
