from planfirst.episode import Episode
from planfirst.executors.interleaved import interleave
from planfirst.executors.react import ReActStyle


async def react(episode: Episode, *, final_guess: bool = True) -> str:
    """Think, act, read the result, and repeat (Yao et al., 2022)."""
    return await interleave(episode, ReActStyle(episode), final_guess=final_guess)
