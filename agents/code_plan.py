from collections.abc import Sequence

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.calls import Caller
from planfirst.executors.python.interpreter import Interpreter, Outcome
from planfirst.messages import Request, say
from planfirst.planners.scripts import Script, names_a_write, script_messages, scripts_in, why_not_to_run
from planfirst.solvers.answers import bare_answer
from planfirst.solvers.evidence import Evidence, solve
from planfirst.trace import SCRIPT, ModelCall, ToolCall

REPAIRS = 1
CALLS_SHOWN = 3  # in the request for a repair


async def code_plan(episode: Episode, *, solver: bool | None = None) -> str:
    """Write one Python script for the whole task, and run it. Its output is the answer, or a solver reads it.

    `solver` is on by default for full answers. It is shown each write, and any failure.
    """
    has_solver = (episode.full_answers if solver is None else solver) and not episode.in_environment
    messages, writes = script_messages(episode, solver=has_solver), []
    for _ in range(1 + REPAIRS):
        call = await episode.send(Request(tuple(messages)), "script")
        if not (scripts := scripts_in(call.text, episode.tools)):  # it needs no tool, or declines
            return bare_answer(call, episode)
        # Beside its script, a reply may show parts of it, or its output.
        script = max(scripts, key=lambda script: (names_a_write(script.code, episode.tools), len(script.code)))
        outcome, output = await _run(episode, script, call, is_read=has_solver)
        writes += [made for made in outcome.calls if made.writes or made in outcome.declined]
        if outcome.declined:  # no repair is called for, and the user must be told, whatever the script printed
            return await solve(episode, _as_evidence(script, output, outcome.error or "", writes), "python")
        needs_no_output = outcome.has_written and (has_solver or episode.in_environment)
        if not (error := outcome.error or ("" if output or needs_no_output else "It printed nothing.")):
            break
        episode.note("script_failed", error)
        if outcome.error and outcome.has_written:  # a mended script might make the same write in other words
            break
        if any(made.failure == "unrecorded" for made in outcome.calls):  # a live run would not have paid for a repair
            break
        episode.begin_attempt()
        shown = [made for made in outcome.calls if not made.may_have_written][-CALLS_SHOWN:]
        repair = episode.render(
            "script.repair", error=episode.with_standing_writes(error), calls=shown, question=episode.question
        )
        messages += [call.reply.as_said(call.text), say("user", observation=repair)]
    if has_solver:
        return await solve(episode, _as_evidence(script, output, error, writes), "python")
    if error:
        raise EpisodeEnded("script_error", error)
    return output


async def _run(episode: Episode, script: Script, call: ModelCall, *, is_read: bool) -> tuple[Outcome, str]:
    """Give its output too: whole, or as much as a model may read."""
    python = Interpreter(Caller(episode, SCRIPT))
    if refusal := why_not_to_run(script, call, episode.tools, writes=python.may_write(script.code)):
        return Outcome(error=refusal), ""
    episode.announce_plan(script.code)
    outcome = await python.run(script.code)
    return outcome, python.as_read(outcome.output) if is_read else outcome.output


def _as_evidence(script: Script, output: str, error: str, writes: Sequence[ToolCall]) -> list[Evidence]:
    """The solver is shown each write, since what a script prints may not say how that went."""
    lines = [output or "(nothing was printed)", error and f"Error: {error}"]
    lines += [f"Its call {call.tool}({call.input}) gave: {call.text}" for call in writes]
    return [Evidence("E1", "", "", script.code, "\n".join(filter(None, lines)))]
