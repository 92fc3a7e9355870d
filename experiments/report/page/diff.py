"""The page of a diff."""

from collections.abc import Sequence

from planfirst.experiments.analysis.between_runs import TwoRuns
from planfirst.experiments.report.diff import BASE, NEW, side_names
from planfirst.experiments.report.page.episodes import EpisodeList, Source
from planfirst.experiments.report.page.rendering import render
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.tables import heading
from planfirst.experiments.storage.store import Store


def diff_page(
    runs: TwoRuns, stores: tuple[Store, Store], sentences: Sequence[str], setup: Sequence[str], tables: Sequence[Table]
) -> str:
    """The first sentence is the headline."""
    new_ids = {task.content: task.id for task in runs.new.tasks.values() if task.content in runs.contents[0]}
    base_ids = {task.content: task.id for task in runs.base.tasks.values() if task.content in new_ids}
    faults = {pair.base.fault: pair.fault for pair in runs.pairs}
    sources = [
        Source(runs.base, stores[0], BASE, {id: new_ids[content] for content, id in base_ids.items()}, faults),
        Source(runs.new, stores[1], NEW, {id: id for id in new_ids.values()}),
    ]
    most_changed = max(
        runs.pairs, key=lambda pair: (pair.fault == runs.new.baseline, (pair.repeats.changes != "same").sum())
    )
    return render(
        "diff.html",
        EpisodeList(sources),
        list(side_names(runs, most_changed)),
        heading=heading(runs.new),
        base=runs.base.manifest,
        manifest=runs.new.manifest,
        sentences=sentences,
        setup=setup,
        tables=tables,
    )
