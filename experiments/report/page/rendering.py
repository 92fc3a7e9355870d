"""Fill the template of a page that lists episodes, and put their traces inside it."""

from collections.abc import Sequence

from planfirst.experiments.report.page.episodes import EpisodeList
from planfirst.experiments.report.page.packing import packed
from planfirst.experiments.report.page.templates import fill
from planfirst.experiments.report.page.traces import pack_traces

# Each may use those before it.
_SCRIPTS = ("dom", "data", "address", "tables", "lists", "graph", "trace", "task", "marking", "print", "main")


def render(
    template: str,
    episodes: EpisodeList,
    first_pair: Sequence[str],
    *,
    counterparts: Sequence[Sequence[str]] = (),
    **values: object,
) -> str:
    """`first_pair` names the arms that are compared at first. An arm that has a counterpart is shown beside that."""
    traces, fixed_texts = pack_traces(episodes)
    index = packed(episodes.as_data() | {"firstPair": first_pair, "counterparts": counterparts})
    data = {"index": index, "traces": traces, "fixed_texts": fixed_texts, "task_count": len(episodes.tasks)}
    return fill(template, _SCRIPTS, **values, **data)
