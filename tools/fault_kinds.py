"""What each kind of fault does to a call that it strikes."""

from collections.abc import Callable
from dataclasses import dataclass

from planfirst.text import NO_EVIDENCE
from planfirst.toolspec import Result, Strike, Tool


@dataclass(frozen=True)
class Blow:
    tool: Tool
    real: Result
    salt: object  # fixes every choice, alike for all agents
    seconds: float


@dataclass(frozen=True)
class Kind:
    strike: Callable[[Blow], Strike]
    alters_result: bool = False


def no_evidence(blow: Blow) -> Strike:
    """The ReWOO paper's ablation: every tool, the LLM worker too, returns "No evidence found." """
    return Strike(Result(NO_EVIDENCE))


KINDS = {
    "no-evidence": Kind(no_evidence),
}
MARKER_WORD = "ZEPHYRINE"
