"""Notices in words."""

from collections.abc import Iterator

from planfirst.experiments.analysis import notices
from planfirst.experiments.analysis.caveats import find_cautions, find_footnotes
from planfirst.experiments.analysis.notices import CAUTIONS, FOOTNOTES, RISKS, Notice
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.phrases import Namer, fill

# A run also warns of these while it plays.
NO_TOOLS = CAUTIONS["no_tools"]
SILENT_TRUNCATION = notices.SILENT_TRUNCATION


def word_notice(notice: Notice, name: Namer) -> str:
    """A risk comes without its heading."""
    wording = RISKS[notice.code].wording if notice.severity == "risk" else (CAUTIONS | FOOTNOTES)[notice.code]
    return fill(wording, {"subject": notice.subject, **notice.data}, name)


def cautions(results: Results) -> Iterator[str]:
    return (word_notice(notice, results.name) for notice in find_cautions(results))


def footnotes(results: Results) -> Iterator[str]:
    return (word_notice(notice, results.name) for notice in find_footnotes(results))
