from planfirst.agents.react import react
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.dag import execute
from planfirst.language.abstention import stance_of
from planfirst.planners.notation import choose_notation
from planfirst.planners.rewoo import write_plan
from planfirst.solvers.evidence import Evidence
from planfirst.solvers.joiner import Replan, join
from planfirst.task_input import Notation


async def rewoo_react(episode: Episode, *, fallback: str | None = None, notation: Notation | None = None) -> str:
    """Plan first. If a step fails or the solver cannot answer, ReAct goes on from the evidence.

    `fallback` is the model for the loop. The column `fell_back` says when that was needed.
    """
    notation = choose_notation(episode, notation)
    plan = await write_plan(episode, notation=notation)
    evidence = await execute(episode, plan)
    problems = [*plan.problems, *(f"#{item.label} failed. {item.text}" for item in evidence if not item.ok)]
    if not problems:
        answer = await _solve(episode, evidence, notation)
        if not isinstance(answer, Replan):
            return answer
        problems = [answer.reason or "The evidence did not answer the question."]
    episode.note("fallback", problems[0])
    # The loop is shown every call, so that it knows which writes have been made.
    calls = [call for item in evidence for call in item.calls]
    notes = episode.render("react.handed_over", calls=calls, problem=problems[0])
    episode.begin_attempt()
    return await react(episode.with_model(fallback), notes)


async def _solve(episode: Episode, evidence: list[Evidence], notation: Notation) -> str | Replan:
    try:
        answer = await join(episode, evidence, may_replan=True, notation=notation)
    except EpisodeEnded as ending:
        if ending.status != "format_error":
            raise
        return Replan("")
    if episode.in_conversation:  # to ask the user, or to decline, is a reply like any other
        return answer
    gave_up = isinstance(answer, str) and stance_of(answer, episode.question, as_status=True) == "abstained"
    return Replan("") if gave_up else answer
