"""Notices in words."""

from planfirst.experiments.analysis.notices import CAUTIONS, FOOTNOTES, HARM, RISKS, Notice
from planfirst.experiments.report.phrases import Namer, fill


def word_notice(notice: Notice, name: Namer) -> str:
    """A risk comes without its heading."""
    risk = (HARM | RISKS).get(notice.code)
    wording = risk.wording if risk else (CAUTIONS | FOOTNOTES)[notice.code]
    return fill(wording, {"subject": notice.subject, **notice.data}, name)
