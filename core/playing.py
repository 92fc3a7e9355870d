"""Play an episode: run its agent, once for each message of the user's, and give the trace."""

import asyncio

from planfirst.approval import Paused
from planfirst.clock import following
from planfirst.conversation import Goodbye
from planfirst.episode import Agent, Episode
from planfirst.errors import EpisodeEnded
from planfirst.trace import ModelCall, ToolCall, Trace
from planfirst.util.text import scrub


async def play(episode: Episode, agent: Agent) -> Trace:
    parts = episode.parts
    ending: BaseException
    with following(parts.clock):
        await episode.restart()
        try:
            ending = _ending_with(await agent(episode))
        except (Exception, SystemExit, Paused, BaseExceptionGroup) as error:
            ending = error
            if parts.tools.approvals.pending:  # the state must hold what its other branches have begun
                await parts.tools.wait_for_calls()
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            ending = error  # the agent's own, and not the run's
        finally:
            parts.tools.close()
        await parts.models.record_abandoned()
        await parts.toolbox.time_limit.wait_for_writes()
    if pending := parts.tools.approvals.pending:  # even if the agent hid the pause
        names = ", ".join(dict.fromkeys(call.tool for call in pending))
        ending = EpisodeEnded("needs_approval", f"It waits for approval to call {names}.")
    return parts.recorder.trace(ending, oracle=parts.oracle is not None)


async def converse(episode: Episode, agent: Agent) -> object:
    """Give the agent's last answer."""
    parts = episode.parts
    if parts.user is None:
        return await agent(episode)
    reply = None
    while (message := await parts.user(episode.conversation)) is not None:
        episode.question, first_event = message, len(episode.events)
        episode.note("user", message)
        parts.tools.begin_message()
        try:
            reply = await _reply(episode, agent)
        except EpisodeEnded:
            if reply is None or not isinstance(message, Goodbye):
                raise
            break  # what was done is scored: if the goodbye did ask for something, that is missing
        parts.recorder.check_running(episode.clock)  # the agent may have hidden a failure
        episode.note("reply", reply)
        episode.conversation = episode.conversation.after(message, episode.events[first_event:], reply)
    return reply


async def _reply(episode: Episode, agent: Agent) -> str:
    try:
        ending = _ending_with(await agent(episode))
    except EpisodeEnded as ended:
        ending = ended
    if ending.answer is None or ending.status not in ("answered", "step_limit"):
        raise EpisodeEnded(ending.status, ending.detail, reason=ending.reason)
    if ending.status == "step_limit":
        episode.note("out_of_steps", ending.detail)
    return ending.answer


def _ending_with(answer: object) -> EpisodeEnded:
    if answer is None:
        return EpisodeEnded("agent_error", "The agent returned nothing. Return its answer.")
    text = answer.text if isinstance(answer, ModelCall | ToolCall) else str(answer)
    return EpisodeEnded("answered", answer=scrub(text))
