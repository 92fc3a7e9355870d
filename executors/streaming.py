"""Start a plan's reads while it is still being written. Its writes wait for the whole of it."""

import asyncio

from planfirst.clock import Clock
from planfirst.episode import Episode
from planfirst.executors.dag import Execution, execute
from planfirst.messages import Request
from planfirst.planners.parsing import steps_and_ends
from planfirst.planners.plan import Plan, Step
from planfirst.planners.rewoo import accept, needs_repair, planner_messages, read_steps, repair
from planfirst.solvers.evidence import Evidence
from planfirst.task_input import Notation

MOST_REREAD = 500_000  # characters. Past this, the steps that are left start when the plan has ended


async def plan_and_execute(episode: Episode, notes: str = "", notation: Notation = "paper") -> list[Evidence]:
    messages = planner_messages(episode, notes, notation)
    early = _EarlyStart(episode)
    try:
        call = await episode.send(Request(tuple(messages), stream=True), "planner", early.read_line)
    except asyncio.CancelledError:
        early.execution.cancel()
        raise
    except Exception:
        await early.execution.settle()
        raise
    if not call.text.startswith("\n".join(early.lines)):
        await early.execution.settle()
        episode.note("dropped", "Steps were started on lines that turned out to be the model's reasoning.")
        early = _EarlyStart(episode)
    plan, execution = early.execution.plan, early.execution
    for step in read_steps(episode, call.text)[early.steps_read :]:  # the last line has no line end
        plan.add(step)
    plan.close()
    # A plan that only reads is not worth a repair: the joiner sees what is missing, and asks for it.
    if plan.first_write and needs_repair(episode, plan, call):
        await execution.settle()
        return await execute(episode, await repair(episode, messages, call, plan, notation))
    accept(episode, plan, call)
    return await execution.finish()


class _EarlyStart:
    """Starts each step as its line arrives, up to the first that writes."""

    def __init__(self, episode: Episode) -> None:
        self.execution = Execution(episode, Plan(episode.find_tool))
        self.lines: list[str] = []
        self.steps_read = 0
        self._episode = episode
        self._unread = ""
        self._reread = 0
        self._has_met_a_write = False

    def read_line(self, line: str, written: Clock) -> None:
        self.lines.append(line)
        if self._has_met_a_write or self._reread > MOST_REREAD:
            return
        text = self._unread = f"{self._unread}{line}\n"
        self._reread += len(text) * max(1, text.count("#E"))  # an unfinished step may be read to the end
        for step, end in steps_and_ends(text, self._episode.tools):
            if step.writes(self._episode.find_tool):
                self._has_met_a_write = True
                return
            self._start(step, written)
            self._unread = text[end:]

    def _start(self, step: Step, written: Clock) -> None:
        self.steps_read += 1
        if self.execution.plan.add(step):
            self.execution.start_if_ready(step.label, written)
