"""A view of the page, as its address holds it. page/address.js reads these."""

from collections.abc import Callable, Mapping
from urllib.parse import urlencode

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.records import Arm

COUNTED = "counted in the tables"


class Linked(str):
    """Text that leads to a view on the page. Anywhere else it is plain text."""

    view: str


def linked(text: str, view: str) -> Linked:
    result = Linked(text)
    result.view = view
    return result


class Counts(str):
    """Several figures in one cell, each of which leads to the episodes that it counts."""

    by_tag: Mapping[str, str]
    parts: list[Linked]

    @classmethod
    def of(cls, by_tag: Mapping[str, str]) -> "Counts":
        counts = cls(", ".join(by_tag.values()))
        counts.by_tag = by_tag
        return counts

    def linked(self, view_of: Callable[[str], str]) -> "Counts":
        self.parts = [linked(text, view_of(tag)) for tag, text in self.by_tag.items()]
        return self


def episodes_view(results: Results, arm: Arm, fault: str, *only: str, **filters: str) -> str:
    """The episodes behind a figure. `only` holds tags, which page/episodes.py gives them."""
    tags = [*filter(None, only), *([] if results.is_all_paired else [COUNTED])]
    return "#" + urlencode({**arm._asdict(), "fault": fault, **filters, "only": tags}, doseq=True)


def pair_view(first: str, second: str, fault: str) -> str:
    """The tasks on which two arms differ, by their names."""
    return "#" + urlencode({"a": first, "b": second, "fault": fault})


def task_view(task_id: str, first: str, second: str, fault: str, repeat: int) -> str:
    """Two arms' traces of one task."""
    return "#" + urlencode({"task": task_id, "a": first, "b": second, "fault": fault, "repeat": repeat})
