from collections import deque
from collections.abc import Awaitable, Callable
from typing import Literal

from planfirst.agents.architecture import Count
from planfirst.agents.cot import cot
from planfirst.agents.direct import direct
from planfirst.agents.react import react
from planfirst.agents.rewoo import rewoo
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.solvers.evaluators import EVALUATORS, Attempt, Evaluator, is_stuck
from planfirst.solvers.review import reflect

Actor = Callable[[Episode, str], Awaitable[str]]  # takes the episode and the notes from earlier trials

ACTORS: dict[str, Actor] = {"react": react, "cot": cot, "rewoo": rewoo, "direct": direct}


async def reflexion(
    episode: Episode,
    *,
    actor: Literal["react", "cot", "rewoo", "direct"] | None = None,
    evaluator: Evaluator = "model",
    memory: Literal["none", "last_attempt", "reflections", "both"] = "reflections",
    trials: Count = 3,
    memory_size: Count = 3,
) -> str:
    """Try, evaluate, reflect in words, and try again with those notes (Shinn et al., 2023).

    - `actor`: the agent that makes each try. For programming tasks it is `direct`.
    - `evaluator`: what decides whether to try again. `heuristic` fails a try that gives no answer, gives up, gets one
      result from one action over 3 times, or takes over 30 actions. `tests` writes up to 6 tests of its own. `gold` is
      an oracle.
    - `memory`: what the next try is told. `none` is a plain retry, which needs a temperature above 0.
    - `trials`, `memory_size`: the most tries, and the most reflections that are kept.
    """
    reflections: deque[str] = deque(maxlen=memory_size)
    passes = EVALUATORS[evaluator](episode)
    act = ACTORS[actor or ("direct" if episode.stub else "react")]
    notes = ""
    stop_when_stuck = evaluator == "heuristic" and episode.in_environment
    for trial in range(1, trials + 1):
        attempt = await _try(episode, act, episode.with_standing_writes(notes), stop_when_stuck=stop_when_stuck)
        try:
            if trial == trials:
                if evaluator == "tests":  # the answer is final, but the report shows how often tests pass wrong code
                    await passes(attempt)
                break
            if await passes(attempt):
                break
            if memory in ("reflections", "both"):
                reflections.append(await reflect(episode, attempt.work, attempt.answer))
        except EpisodeEnded as ending:  # the review failed, so the last answer is kept
            raise EpisodeEnded(ending.status, ending.detail, attempt.answer or None) from None
        if memory != "none":
            last = attempt.work if memory in ("last_attempt", "both") else ""
            notes = episode.render("memory.notes", attempt=last, reflections=reflections)
        await episode.restart()
    if attempt.ending:
        raise attempt.ending
    return attempt.answer


async def _try(episode: Episode, actor: Actor, notes: str, *, stop_when_stuck: bool) -> Attempt:
    first_event = len(episode.events)

    def check() -> None:
        if stop_when_stuck and is_stuck(episode.events[first_event:]):
            raise EpisodeEnded("step_limit", "The heuristic found it stuck.")

    try:
        answer, ending = await actor(episode.with_check(check), notes), None
    except EpisodeEnded as ended:
        answer, ending = ended.answer or "", ended
    episode.note("draft", answer)
    return Attempt(answer, episode.events[first_event:], ending)
