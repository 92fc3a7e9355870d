from planfirst.agents.architecture import Count
from planfirst.episode import Episode
from planfirst.executors.guards import Guards
from planfirst.executors.interleaved import interleave
from planfirst.executors.styles.inline import InlineStyle


async def toolformer(episode: Episode, *, final_guess: bool = True, keep_last: Count | None = None) -> str:
    """Calls written inline in the text, their results spliced in. Prompted, not fine-tuned (Schick et al., 2023)."""
    return await interleave(episode, InlineStyle(episode), final_guess=final_guess, guards=Guards(keep_last=keep_last))
