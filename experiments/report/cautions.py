"""Notices in words."""

from planfirst.experiments.analysis.notices import CAUTIONS, FOOTNOTES, RISKS, Notice
from planfirst.experiments.report.phrases import Namer, fill


def word_notice(notice: Notice, name: Namer) -> str:
    """A risk comes without its heading."""
    wording = RISKS[notice.code].wording if notice.severity == "risk" else (CAUTIONS | FOOTNOTES)[notice.code]
    return fill(wording, {"subject": notice.subject, **notice.data}, name)
