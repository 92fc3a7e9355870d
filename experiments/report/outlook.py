"""A conclusion in words, as the page, the terminal, Markdown and a notebook give it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.notices import HARM, RISKS, Notice
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.cautions import word_notice
from planfirst.experiments.report.commands import needs_new_tasks, settling_command, shipping_code
from planfirst.experiments.report.decision import word_decision, word_grounds
from planfirst.experiments.report.verdict import word_findings, word_grid, word_race
from planfirst.experiments.report.views import episodes_view, pair_view
from planfirst.experiments.storage.records import Arm

MOST_RISKS = 3


class ShownRisk(NamedTuple):
    heading: str
    text: str
    view: str  # on the page, if it has one

    def __str__(self) -> str:
        return f"{self.heading}: {self.text}"


@dataclass(frozen=True, kw_only=True)
class Outlook:
    decision: str
    sequel: str  # its grounds, and the command that would settle it
    main_reasons: list[str]  # those that go on the first screen
    other_reasons: list[str]
    harm: list[ShownRisk]
    cautions: list[str]
    risks: list[ShownRisk]
    footnotes: list[str]
    code: str  # that ships the choice

    @property
    def reasons(self) -> list[str]:
        return [*self.main_reasons, *self.other_reasons]


def word_conclusion(results: Results, conclusion: Conclusion, folder: Path) -> Outlook:
    notices, findings = conclusion.notices, word_findings(results, conclusion)
    return Outlook(
        decision=word_decision(results, conclusion),
        sequel=word_sequel(results, conclusion, folder),
        harm=[_show_risk(results, notice) for notice in notices if notice.severity == "harm"],
        main_reasons=[*findings[:2], *word_race(results, conclusion.evidence)],
        other_reasons=[*findings[2:], *word_grid(results, conclusion)],
        cautions=[word_notice(notice, results.name) for notice in notices if notice.severity == "caution"],
        risks=[_show_risk(results, notice) for notice in notices if notice.severity == "risk"][:MOST_RISKS],
        footnotes=[word_notice(notice, results.name) for notice in notices if notice.severity == "footnote"],
        code=shipping_code(results.manifest, conclusion.decision.choice, folder) if conclusion.action != "keep" else "",
    )


def word_sequel(results: Results, conclusion: Conclusion, folder: Path) -> str:
    return f"{word_grounds(results, conclusion)} {_word_next_step(results, conclusion, folder)}".strip()


def _word_next_step(results: Results, conclusion: Conclusion, folder: Path) -> str:
    command = settling_command(results, conclusion.decision, folder)
    if conclusion.action == "run_more_tasks" and needs_new_tasks(results):
        return f"To settle it, add {'traces' if results.recorded else 'tasks'} to yours, and run `{command}`"
    if conclusion.action == "mark":
        return f"To settle it, mark them in the report, or in a sheet: `{command}`"
    return command and f"To settle it: `{command}`"


def _show_risk(results: Results, notice: Notice) -> ShownRisk:
    risk, arm, data = (HARM | RISKS)[notice.code], notice.subject, notice.data
    view = f"#only={risk.only}" if risk.only else ""
    if isinstance(arm, Arm) and "rival" in data:
        view = pair_view(results.name(arm), results.name(data["rival"]), data["fault"])
    elif isinstance(arm, Arm) and "fault" in data:
        filters = {"result": risk.result} if risk.result else {}
        view = episodes_view(results, arm, data["fault"], risk.only, **filters)
    return ShownRisk(risk.heading, word_notice(notice, results.name), view)
