"""An architecture of your own. It is metered, faulted and reported like the built-in ones."""

from planfirst import Episode


async def agent(episode: Episode) -> str:
    first = await episode.call("Search", episode.question)
    name = await episode.ask(f"{first.text}\nWhich name should be looked up next for this? {episode.question}")
    second = await episode.call("Search", name.text)
    answer = await episode.ask(f"{first.text}\n{second.text}\n{episode.question} Give the answer alone.")
    return answer.text
