from collections.abc import Sequence

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.calls import Caller
from planfirst.executors.python.interpreter import Interpreter, Outcome
from planfirst.messages import Request, say
from planfirst.planners.scripts import Script, names_a_write, script_messages, scripts_in, why_not_to_run
from planfirst.solvers.answers import bare_answer
from planfirst.trace import SCRIPT, ModelCall

REPAIRS = 1
CALLS_SHOWN = 3  # in the request for a repair


async def code_plan(episode: Episode) -> str:
    """Write one Python script for the whole task, and run it. What it prints is the answer."""
    messages = script_messages(episode)
    for _ in range(1 + REPAIRS):
        call = await episode.send(Request(tuple(messages)), "script")
        if not (scripts := scripts_in(call.text)):  # it needs no tool, or declines
            return bare_answer(call, episode)
        outcome = await _run(episode, scripts, call)
        has_acted = episode.in_environment and outcome.has_written  # where no answer is needed
        if outcome.error is None and (outcome.output or has_acted):
            return outcome.output
        error = outcome.error or "It printed nothing."
        episode.note("script_failed", error)
        if outcome.error and outcome.has_written:  # a mended script might make the same write in other words
            break
        episode.begin_attempt()
        shown = [made for made in outcome.calls if not made.may_have_written][-CALLS_SHOWN:]
        repair = episode.render(
            "script.repair", error=episode.with_standing_writes(error), calls=shown, question=episode.question
        )
        messages += [say("assistant", history=call.text), say("user", observation=repair)]
    raise EpisodeEnded("script_error", error)


async def _run(episode: Episode, scripts: Sequence[Script], call: ModelCall) -> Outcome:
    """Beside its script, a reply may show parts of it, or its output."""
    script = max(scripts, key=lambda script: (names_a_write(script.code, episode.tools), len(script.code)))
    async with Interpreter(Caller(episode, SCRIPT)) as python:
        if refusal := why_not_to_run(script, call, python.may_write):
            return Outcome(error=refusal)
        return await python.run(script.code)
