from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.calls import Caller
from planfirst.executors.python.interpreter import Interpreter, Outcome
from planfirst.messages import Request, say
from planfirst.planners.scripts import script_messages, scripts_in
from planfirst.solvers.answers import bare_answer
from planfirst.trace import SCRIPT

REPAIRS = 1
CALLS_SHOWN = 3  # in the request for a repair


async def code_plan(episode: Episode) -> str:
    """Write one Python script for the whole task, and run it. What it prints is the answer."""
    messages = script_messages(episode)
    for _ in range(1 + REPAIRS):
        call = await episode.send(Request(tuple(messages)), "script")
        if not (scripts := scripts_in(call.text)):  # it needs no tool, or declines
            return bare_answer(call, episode)
        script = max(scripts, key=lambda script: len(script.code))
        if call.reply.finish == "length" and not script.is_closed:
            raise EpisodeEnded.truncated()
        async with Interpreter(Caller(episode, SCRIPT)) as python:
            outcome = await python.run(script.code)
        if outcome.error is None and (outcome.output or _has_written(outcome)):
            return outcome.output or "done"
        error = outcome.error or "It printed nothing."
        episode.note("script_failed", error)
        if _has_written(outcome):  # a second script would write again
            break
        shown = outcome.calls[-CALLS_SHOWN:]
        repair = episode.render("script.repair", error=error, calls=shown, question=episode.question)
        messages += [say("assistant", history=call.text), say("user", observation=repair)]
    raise EpisodeEnded("script_error", error)


def _has_written(outcome: Outcome) -> bool:
    """A write that failed may still have been made."""
    return any(call.writes and call.failure != "bad_call" for call in outcome.calls)
