"""LLMCompiler's joiner: a solver that may ask for a new plan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from planfirst.episode import Episode
from planfirst.messages import Request
from planfirst.solvers.answers import bare_answer
from planfirst.solvers.evidence import Evidence, solver_messages
from planfirst.task_input import Notation

_REPLAN = re.compile(r"(?im)^(?:[^\S\n]|[*`])*+(?:action:[\s*`]{0,16})?replan\b[\s:*\[(]*+(.*)")
_IN_PROSE = re.compile(r"(?i)\breplan \w")  # as in "Replan your route"


@dataclass(frozen=True)
class Replan:
    reason: str


async def join(episode: Episode, evidence: Sequence[Evidence], *, may_replan: bool, notation: Notation) -> str | Replan:
    system = episode.render("joiner.system", instructions=episode.instructions, may_replan=may_replan)
    call = await episode.send(Request(tuple(solver_messages(episode, evidence, system, notation))), "joiner")
    return read_replan(call.text, full_answers=episode.full_answers) or bare_answer(call, episode)


def read_replan(text: str, *, full_answers: bool = False) -> Replan | None:
    asked = _REPLAN.search(text)
    if asked is None or (full_answers and _IN_PROSE.search(asked[0])):
        return None
    return Replan(asked[1].rstrip("])*`. \t\r"))
