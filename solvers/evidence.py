"""The ReWOO solver: one call reads all the evidence and answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from planfirst.episode import Episode
from planfirst.messages import Message, Request, example_turns, say
from planfirst.solvers.answers import bare_answer
from planfirst.task_input import Example, Notation
from planfirst.trace import ToolCall


@dataclass(frozen=True, slots=True)
class Evidence:
    label: str
    thought: str
    tool: str  # empty for a step in Python
    input: str  # as planned, with its references
    text: str
    ok: bool = True
    calls: Sequence[ToolCall] = ()
    mistake: str = ""  # the plan's own, such as a field that a result does not have

    @property
    def written(self) -> str:
        return f"{self.tool}[{self.input}]" if self.tool else self.input


async def solve(episode: Episode, evidence: Sequence[Evidence], notation: Notation = "paper") -> str:
    if episode.in_environment:  # only actions count there, so an answer would be paid for in vain
        return ""
    system = episode.render("solver.system", instructions=episode.instructions)
    call = await episode.send(Request(tuple(solver_messages(episode, evidence, system, notation))), "solver")
    return bare_answer(call, episode)


def solver_messages(episode: Episode, evidence: Sequence[Evidence], system: str, notation: Notation) -> list[Message]:
    template = "solver.python_evidence" if notation == "python" else "solver.evidence"

    def parts(evidence: Sequence[Evidence], question: str) -> dict[str, str]:
        return {
            "observation": episode.render(template, evidence=evidence),
            "question": episode.render("solver.question", question=question),
        }

    messages = [say("system", instructions=system)]
    for example in episode.examples:
        shown = evidence_shown_for(example, notation)
        messages += example_turns("\n".join(parts(shown, example.question).values()), example.answer)
    return [*messages, say("user", **parts(evidence, episode.question))]


def evidence_shown_for(example: Example, notation: Notation) -> list[Evidence]:
    """Findings stand in for whole pages: the examples are there to show what an answer looks like."""
    if notation == "python" and example.plan:
        return [Evidence(f"E{n}", step.thought, "", step.code, step.result) for n, step in enumerate(example.plan, 1)]
    has_findings = any(step.finding for step in example.steps)
    return [
        Evidence(f"E{number}", step.thought, step.tool, step.input, step.finding or step.observation)
        for number, step in enumerate(example.steps, 1)
        if step.finding or not has_findings
    ]
