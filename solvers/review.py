"""A model looks over an attempt: is it good, how sure is it, and what should be done differently?"""

import re
from collections.abc import Sequence
from itertools import groupby

from planfirst.episode import Episode
from planfirst.language.matching import YES_OR_NO, stated_choice
from planfirst.messages import Request, say
from planfirst.trace import Event, ModelCall, ToolCall


def transcript(events: Sequence[Event]) -> str:
    """What an attempt said and saw."""
    calls = [e for e in events if isinstance(e, ToolCall) or (isinstance(e, ModelCall) and e.role != "worker")]
    lines: list[str] = []
    for _, run in groupby(calls, type):
        # A plan's steps are listed in their written order: the order in which they ended would change on replay.
        for call in sorted(run, key=lambda call: int(getattr(call, "step", "")[1:] or 0)):
            lines.append(f"{call.tool}[{call.input}] gave: {call.text}" if isinstance(call, ToolCall) else call.text)
    return "\n".join(lines)


async def approves(episode: Episode, work: str, answer: str) -> bool:
    """Only a clear "no" fails an answer: a reply that cannot be read is no reason to redo the work."""
    reply = await _review(episode, "evaluator", work, answer)
    return stated_choice(reply.strip().partition("\n")[0], YES_OR_NO) != "no"


async def confidence(episode: Episode, work: str, answer: str) -> float:
    return read_confidence(await _review(episode, "confidence", work, answer))


def read_confidence(reply: str) -> float:
    """From 0 to 1, or 0 if it states none."""
    if (stated := re.search(r"\d*\.?\d+", reply)) is None:
        return 0.0
    value = float(stated[0])
    return value if "." in stated[0] and value <= 1 else min(value, 100) / 100


async def reflect(episode: Episode, work: str, answer: str) -> str:
    return (await _review(episode, "reflection", work, answer)).strip()


async def critique(episode: Episode, work: str, answer: str) -> str:
    return (await _review(episode, "critique", work, answer)).strip()


async def _review(episode: Episode, role: str, work: str, answer: str) -> str:
    messages = (
        say("system", instructions=episode.render("review.system", instructions=episode.instructions)),
        say(
            "user",
            history=episode.render("review.attempt", question=episode.question, work=work, answer=answer),
            question=episode.render(f"review.{role}"),
        ),
    )
    return (await episode.send(episode.conversation.recapped(Request(messages), episode.prompts), role)).text
