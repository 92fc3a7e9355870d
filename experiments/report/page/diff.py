"""The page of a diff."""

from collections.abc import Sequence

from planfirst.experiments.analysis.between_runs import TwoRuns
from planfirst.experiments.analysis.flips import Flip
from planfirst.experiments.report.diff import BASE, NEW, side_names
from planfirst.experiments.report.page.episodes import EpisodeList, Source
from planfirst.experiments.report.page.rendering import render
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.tables import heading
from planfirst.experiments.storage.store import Store

_WORST_FIRST = ("broke", "worse", "fixed", "better", "flaky")


def diff_page(
    runs: TwoRuns,
    stores: tuple[Store, Store],
    flips: Sequence[Flip],
    sentences: Sequence[str],
    setup: Sequence[str],
    tables: Sequence[Table],
) -> str:
    """The first sentence is the headline."""
    faults = {pair.base.fault: pair.fault for pair in runs.pairs}
    sources = [
        Source(runs.base, stores[0], BASE, {old.id: now.id for old, now in runs.shared_tasks}, faults),
        Source(runs.new, stores[1], NEW, {now.id: now.id for _, now in runs.shared_tasks}),
    ]
    flipped = [flip.new.task.id for flip in sorted(flips, key=lambda flip: _WORST_FIRST.index(flip.change))]
    most_changed = max(
        runs.pairs, key=lambda pair: (pair.fault == runs.new.baseline, (pair.repeats.changes != "same").sum())
    )
    return render(
        "diff.html",
        EpisodeList(sources, shown_first=flipped),
        side_names(runs, most_changed),
        counterparts=[side_names(runs, pair) for pair in runs.pairs],
        heading=heading(runs.new),
        base=runs.base.manifest,
        manifest=runs.new.manifest,
        sentences=sentences,
        setup=setup,
        tables=tables,
    )
