from planfirst.agents.architecture import Count
from planfirst.episode import Episode
from planfirst.executors.guards import Guards
from planfirst.executors.interleaved import interleave
from planfirst.executors.styles.functions import FunctionStyle


async def tool_calling(episode: Episode, *, final_guess: bool = True, keep_last: Count | None = None) -> str:
    """The loop that today's frameworks use: native function calls, a turn's calls in parallel."""
    return await interleave(
        episode, FunctionStyle(episode), final_guess=final_guess, guards=Guards(keep_last=keep_last)
    )
