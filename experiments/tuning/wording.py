"""What tuning did for one architecture, in words."""

import math
from textwrap import indent
from typing import NamedTuple

from planfirst.experiments.report.figures import dollars, in_points, percent, points, times
from planfirst.experiments.tuning.finalists import Finalist, Finalists
from planfirst.experiments.tuning.proof import Outcome, Proof
from planfirst.util.text import plural

_VERDICTS: dict[Outcome, str] = {
    "better": "Use the tuned one: it is shown to be more accurate.",
    "cheaper": "Use the tuned one: it is shown to be as accurate, and cheaper.",
    "more_harm": "Keep the untuned one: its finalist does more harm.",
    "not_shown": "Keep the untuned one: its finalist is not shown to be better, or as good and cheaper.",
    "borderline": "Keep the untuned one for now: borderline scores could explain its finalist's gain. Settle them "
    "with `planfirst rescore --judge`, and give the same tune command again.",
    "cut": "Keep the untuned one for now: text that was cut could explain its finalist's gain. Raise the server's "
    "context length or --observation-limit, and tune again.",
}


class Summary(NamedTuple):
    verdict: str
    scores: str  # empty if there was no finalist to test
    changes: list[str]
    search: str

    def __str__(self) -> str:
        changes = [f"- {indent(change, '    ').lstrip()}" for change in self.changes]
        lines = [self.verdict, self.scores, *(["The finalist has:", *changes] if changes else []), self.search]
        return "\n".join(filter(None, lines))


def word_choice(finalist: Finalist, proof: Proof | None, found: Finalists) -> Summary:
    spent = plural(round(finalist.spent), "episode") if found.counts_episodes else dollars(finalist.spent)
    search = f"The search tried {plural(finalist.candidates, 'candidate')} on open tasks, for {spent}."
    if proof is None:
        return Summary(f"{finalist.agent}: Keep the untuned one: no candidate did better.", "", [], search)
    gap = proof.gap
    scores = (
        f"On {plural(len(found.sealed_tasks), 'sealed task')}, the finalist scored {percent(proof.tuned_score)} "
        f"and the untuned agent {percent(proof.untuned_score)}: {in_points(points(gap.value))} "
        f"(95% interval {points(gap.low)} to {points(gap.high)})"
    )
    if not math.isnan(proof.cost_ratio.value):
        scores += f", at {times(proof.cost_ratio.value)} the {'cost' if proof.is_in_dollars else 'tokens'}"
    search = f"{search} {_payback(finalist, proof, found)}".strip()
    return Summary(f"{finalist.agent}: {_VERDICTS[proof.outcome]}", f"{scores}.", finalist.changes, search)


def _payback(finalist: Finalist, proof: Proof, found: Finalists) -> str:
    if not proof.is_chosen or math.isnan(proof.cost_ratio.value):
        return ""
    if proof.cost_ratio.high < 1:
        # An episode of the search is taken to cost what a request to the untuned agent does.
        requests = finalist.spent / (1 - proof.cost_ratio.value if found.counts_episodes else proof.saving)
        return f"It pays for itself after about {plural(math.ceil(requests), 'request')}."
    return (
        f"No saving is shown, so it pays only in accuracy: about {round(1000 * proof.gap.value)} more right in 1,000."
    )
