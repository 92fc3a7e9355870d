from planfirst.episode import Episode
from planfirst.solvers.evidence import Evidence, solve


async def rag(episode: Episode, *, tool: str = "Search") -> str:
    """One search for the question, and one answer: the baseline that an agent must beat."""
    found = await episode.call(tool, episode.question)
    return await solve(episode, [Evidence("E1", "Search for the question.", tool, episode.question, found.text)])
