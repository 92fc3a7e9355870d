"""`planfirst report`."""

from pathlib import Path

from planfirst.experiments.cli.results import print_results
from planfirst.experiments.run import Run
from planfirst.experiments.setup.settings import read_settings


def report_command(folder: Path, output: Path | None, **given: str) -> None:
    settings = read_settings(given)
    limits = settings.model_dump(include={"margin", "max_latency", "max_cost", "min_score"})
    run = Run(folder, price_as=settings.price_as, price=settings.price, cache_hit_rate=settings.cache_hit_rate)
    page = run.report(output or folder, by=settings.by, **limits)
    print_results(run._results, folder, page, run._results.manifest.requirements.updated(**limits), settings.by)
