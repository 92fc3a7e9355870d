"""Answer from memory, with no evidence."""

from planfirst.episode import Episode
from planfirst.messages import Message, Request, example_turns, say
from planfirst.solvers.answers import bare_answer


async def answer_directly(episode: Episode) -> str:
    return bare_answer(await episode.send(Request(tuple(direct_messages(episode))), "direct"), episode.stub)


def direct_messages(episode: Episode) -> list[Message]:
    messages = [say("system", instructions=episode.render("direct.system", instructions=episode.instructions))]
    for example in episode.examples:
        messages += example_turns(episode.render("direct.question", question=example.question), example.answer)
    return [*messages, episode.posed("direct.question")]
