"""A view of the page, as its address holds it. page/address.js reads these."""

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


def episodes_view(results: Results, arm: Arm, fault: str, *only: str, **filters: str) -> str:
    """The episodes behind a figure. `only` holds tags, which page/episodes.py gives them."""
    tags = [*filter(None, only), *([] if results.is_all_paired else [COUNTED])]
    return "#" + urlencode({**arm._asdict(), "fault": fault, **filters, "only": tags}, doseq=True)


def pair_view(first: str, second: str, fault: str) -> str:
    """The tasks on which two arms differ, by their names."""
    return "#" + urlencode({"a": first, "b": second, "fault": fault})
