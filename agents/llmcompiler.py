from planfirst.agents.architecture import Count
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.streaming import plan_and_execute
from planfirst.planners.notation import choose_notation
from planfirst.solvers.evidence import Evidence
from planfirst.solvers.joiner import Replan, join
from planfirst.task_input import Notation


async def llmcompiler(episode: Episode, *, rounds: Count = 3, notation: Notation | None = None) -> str:
    """A streamed plan whose steps start as they arrive, and a joiner that answers or replans (Kim et al., 2024)."""
    evidence: list[Evidence] = []
    notes, notation = "", choose_notation(episode, notation)
    for round in range(1, rounds + 1):
        evidence += await plan_and_execute(episode, notes, notation)
        decision = await join(episode, evidence, may_replan=round < rounds, notation=notation)
        if not isinstance(decision, Replan):
            return decision
        notes = episode.render("planner.replan", evidence=evidence, reason=decision.reason)
        episode.begin_attempt()
    raise EpisodeEnded("step_limit", f"The joiner still wanted a new plan after {rounds} rounds.")
