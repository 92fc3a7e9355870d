"""Chain of thought, and a vote over many of them."""

from collections import Counter
from dataclasses import dataclass

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.language.matching import words
from planfirst.messages import Request, example_turns, say
from planfirst.solvers.answers import closing_answer
from planfirst.util.gathering import gather_all


@dataclass(frozen=True)
class Vote:
    answer: str
    votes: int


async def reason(episode: Episode, notes: str = "", *, temperature: float | None = None) -> str:
    messages = [say("system", instructions=episode.render("cot.system", instructions=episode.instructions))]
    for example in episode.examples:
        reasoning = " ".join(filter(None, (step.finding for step in example.steps)))
        asked = episode.render("cot.question", question=example.question)
        messages += example_turns(asked, f"{reasoning}\nAnswer: {example.answer}".strip())
    messages.append(episode.question_message("cot.question", notes))
    return closing_answer(await episode.send(Request(tuple(messages), temperature=temperature), "cot"), episode)


async def vote(episode: Episode, samples: int, temperature: float) -> Vote:
    """Answers that differ only in form are one. A tie goes to the answer that was sampled first."""

    async def sample() -> str | EpisodeEnded:
        try:
            return await reason(episode, temperature=temperature)
        except EpisodeEnded as ended:
            return ended

    ballots = await gather_all(sample() for _ in range(samples))
    if not (answers := [ballot for ballot in ballots if isinstance(ballot, str)]):
        raise next(ballot for ballot in ballots if isinstance(ballot, EpisodeEnded))
    forms = [tuple(words(answer)) for answer in answers]
    winner, votes = Counter(forms).most_common(1)[0]
    episode.note("vote", f"{votes} of {samples} samples agree.")
    return Vote(answers[forms.index(winner)], votes)
