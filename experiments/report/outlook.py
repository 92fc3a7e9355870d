"""The first screen of the report, which the terminal and Markdown give too."""

from dataclasses import dataclass
from pathlib import Path

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.variants import rivals_in_verdict
from planfirst.experiments.report.decision import Decision, decide
from planfirst.experiments.report.risks import risks
from planfirst.experiments.report.shipping import shipping_code
from planfirst.experiments.report.verdict import findings, on_the_grid
from planfirst.experiments.storage.manifest import Requirements


@dataclass(frozen=True)
class Outlook:
    decision: Decision
    reasons: list[str]
    risks: list[str]
    code: str  # that ships the choice


def outlook(results: Results, requirements: Requirements, folder: Path) -> Outlook:
    decision = decide(results, requirements)
    reasons = [*findings(rivals_in_verdict(results), requirements), *on_the_grid(results, requirements)]
    code = shipping_code(results.manifest, decision.choice, folder)
    return Outlook(decision, reasons, risks(results, requirements, decision), code)
