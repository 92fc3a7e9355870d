"""The page of a diff."""

from collections.abc import Sequence

from planfirst.experiments.analysis.between_runs import TwoRuns
from planfirst.experiments.report.diff import BASE, NEW, changes_table, side_names
from planfirst.experiments.report.page.episodes import EpisodeList, Source
from planfirst.experiments.report.page.rendering import render
from planfirst.experiments.report.tables import heading
from planfirst.experiments.storage.store import Store


def diff_page(runs: TwoRuns, stores: tuple[Store, Store], sentences: Sequence[str], setup: Sequence[str]) -> str:
    """The first sentence is the headline."""
    new_ids = {task.content: task.id for task in runs.new.tasks.values() if task.content in runs.contents[0]}
    base_ids = {task.content: task.id for task in runs.base.tasks.values() if task.content in new_ids}
    faults = {str(runs.base_fault(pair.fault)): pair.fault for pair in runs.pairs}
    sources = [
        Source(runs.base, stores[0], BASE, {id: new_ids[content] for content, id in base_ids.items()}, faults),
        Source(runs.new, stores[1], NEW, {id: id for id in new_ids.values()}),
    ]
    most_changed = max(runs.pairs, key=lambda pair: (pair.fault == runs.new.baseline, len(pair.flipped())))
    return render(
        "diff.html",
        EpisodeList(sources),
        list(side_names(runs, most_changed)),
        heading=heading(runs.new),
        base=runs.base.manifest,
        manifest=runs.new.manifest,
        sentences=sentences,
        setup=setup,
        changes=changes_table(runs),
    )
