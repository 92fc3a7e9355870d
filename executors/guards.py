"""What people add to an interleaved loop for production."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from planfirst.episode import Episode
from planfirst.messages import Message, Part, Request, say
from planfirst.solvers.review import approves

OnRepeat = Literal["allow", "notice", "stop"]


@dataclass(frozen=True)
class Guards:
    on_repeat: OnRepeat = "allow"
    summarise_every: int | None = None
    verify: bool = False
    keep_last: int | None = None

    def history(self, episode: Episode, turns: Sequence[Sequence[Message]]) -> list[Message]:
        """The turns so far. All but the last `keep_last` have their results hidden."""
        older = turns[: -self.keep_last] if self.keep_last else []
        hidden = [_without_result(message, episode.render("guards.hidden")) for turn in older for message in turn]
        return [*hidden, *(message for turn in turns[len(older) :] for message in turn)]

    def summary_is_due(self, step: int) -> bool:
        return bool(self.summarise_every and step and step % self.summarise_every == 0)

    async def summarised(self, episode: Episode, opening: Sequence[Message], work: Sequence[Message]) -> list[Message]:
        """The opening again, with a summary in place of the work so far."""
        messages = (
            say("system", instructions=episode.render("guards.summary_system")),
            say("user", history=_text_of(work), question=episode.render("guards.summary_request")),
        )
        summary = episode.render("guards.summary", summary=(await episode.send(Request(messages), "summary")).text)
        return [*opening[:-1], Message("user", say("user", history=summary).parts + opening[-1].parts)]

    async def objection(self, episode: Episode, answer: str, work: Sequence[Message]) -> str | None:
        """Why an answer is sent back, if it is."""
        if not self.verify or await approves(episode, _text_of(work), answer):
            return None
        episode.note("sent_back", answer)
        return episode.render("guards.too_early")


NO_GUARDS = Guards()


def _without_result(message: Message, stand_in: str) -> Message:
    parts = (Part("history", stand_in) if part.label == "observation" else part for part in message.parts)
    return replace(message, parts=tuple(parts))


def _text_of(messages: Sequence[Message]) -> str:
    return "\n".join(message.text for message in messages)
