from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from planfirst.agents.architecture import Count
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.guards import Guards, OnRepeat
from planfirst.executors.interleaved import interleave
from planfirst.executors.styles.react import ReActStyle
from planfirst.solvers.review import confidence, transcript


async def react(
    episode: Episode,
    notes: str = "",
    given_thoughts: Mapping[int, str] | None = None,  # from `planfirst steer`, by step
    *,
    final_guess: bool = True,
    on_repeat: OnRepeat = "allow",
    summarise_every: Count | None = None,
    verify: bool = False,
    hand_off_below: Annotated[float, Field(gt=0, le=1)] | None = None,
    keep_last: Count | None = None,
) -> str:
    """Think, act, read the result, and repeat (Yao et al., 2022).

    - `final_guess=false`: give no answer when the steps run out, as in the paper.
    - `on_repeat`: when an action is repeated, add a notice to its result, or stop and guess.
    - `summarise_every=N`: replace the history with a summary every N steps, for one more call each time.
    - `keep_last=N`: hide the results of all but the last N turns, which may cost cache hits.
    - `verify=true`: a model checks each answer against the results. One that is sent back costs a step.
    - `hand_off_below=0.7`: hand the task to a person below this confidence. The answer is still scored.
    """
    guards = Guards(on_repeat, summarise_every, verify, keep_last)
    style = ReActStyle(episode, notes=notes, given_thoughts=given_thoughts or {})
    try:
        answer = await interleave(episode, style, final_guess=final_guess, guards=guards)
    except EpisodeEnded as ending:
        if hand_off_below and ending.status == "answered":
            episode.note("kept", "Its environment ended.")
        elif hand_off_below:
            episode.note("handed_off", "It did not reach an answer.")
        raise
    if hand_off_below:
        stated = await confidence(episode, transcript(episode.events), answer)
        episode.note("handed_off" if stated < hand_off_below else "kept", f"Confidence {stated:.0%}.")
    return answer


async def act(episode: Episode, *, final_guess: bool = True, keep_last: Count | None = None) -> str:
    """ReAct without the thoughts (Yao et al., 2022)."""
    style = ReActStyle(episode, thoughts=False)
    return await interleave(episode, style, final_guess=final_guess, guards=Guards(keep_last=keep_last))
