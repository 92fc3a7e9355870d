from planfirst.agents.architecture import Count
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.solvers import revision
from planfirst.util.gathering import gather_all
from planfirst.util.text import NO_EVIDENCE


async def revise(episode: Episode, *, rounds: Count = 2, tool: str = "Search") -> str:
    """Draft with a critique and queries, search in parallel, and revise with citations that are checked."""
    latest: revision.Draft | revision.Revision = await revision.draft(episode)
    episode.note("draft", latest.answer)
    sources: list[str] = []
    for _ in range(rounds):
        episode.begin_attempt()
        found = await gather_all(episode.call(tool, query) for query in latest.queries)
        sources += [call.text for call in found if call.ok and call.text != NO_EVIDENCE]
        try:
            latest = await revision.revise(episode, latest, sources)
        except EpisodeEnded as ending:  # the last valid answer stands
            raise EpisodeEnded(ending.status, ending.detail, latest.answer) from None
        episode.note("draft", latest.answer)
        if not latest.queries:
            break
    return latest.answer
