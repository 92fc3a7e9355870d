"""Fill the template of a page that lists episodes, and put their traces inside it."""

from planfirst.experiments.report.page.episodes import EpisodeList
from planfirst.experiments.report.page.packing import packed
from planfirst.experiments.report.page.templates import fill
from planfirst.experiments.report.page.traces import pack_traces

_SCRIPTS = ("dom", "data", "address", "tables", "lists", "graph", "trace", "task", "main")  # each may use those before


def render(template: str, episodes: EpisodeList, first_pair: list[str], **values: object) -> str:
    """`first_pair` names the two arms that are compared until the reader chooses others."""
    traces, fixed_texts = pack_traces(episodes)
    index = packed(episodes.as_data() | {"firstPair": first_pair})
    data = {"index": index, "traces": traces, "fixed_texts": fixed_texts, "task_count": len(episodes.tasks)}
    return fill(template, _SCRIPTS, **values, **data)
