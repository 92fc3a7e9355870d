"""Run a plan while it is still being written."""

from planfirst.clock import Clock
from planfirst.episode import Episode
from planfirst.executors.dag import Execution
from planfirst.messages import Request
from planfirst.planners.parsing import parse_steps, steps_and_ends
from planfirst.planners.plan import Plan, Step
from planfirst.planners.rewoo import accepted, planner_messages
from planfirst.solvers.evidence import Evidence
from planfirst.task_input import Notation

MOST_REREAD = 500_000  # characters. Past this, the steps that are left start when the plan has ended


async def plan_and_execute(episode: Episode, notes: str = "", notation: Notation = "paper") -> list[Evidence]:
    plan = Plan(episode.find_tool)
    execution = Execution(episode, plan)
    lines: list[str] = []
    unread, steps_read, reread = "", 0, 0

    def start(step: Step, written: Clock) -> None:
        if plan.add(step):
            execution.start_if_ready(step.label, written)

    def on_line(line: str, written: Clock) -> None:
        nonlocal unread, steps_read, reread
        lines.append(line)
        if reread > MOST_REREAD:
            return
        text = unread = f"{unread}{line}\n"
        reread += len(text)
        for step, end in steps_and_ends(text, episode.tools):
            start(step, written)
            unread, steps_read = text[end:], steps_read + 1

    request = Request(tuple(planner_messages(episode, notes, notation)), stream=True)
    try:
        call = await episode.send(request, "planner", on_line)
    except Exception:
        await execution.settle()
        raise
    if not call.text.startswith("\n".join(lines)):
        await execution.settle()
        episode.note("dropped", "Steps were started on lines that turned out to be the model's reasoning.")
        plan, steps_read = Plan(episode.find_tool), 0
        execution = Execution(episode, plan)
    for step in parse_steps(call.text, episode.tools)[steps_read:]:  # the last line has no line end
        start(step, episode.clock)
    plan.close()
    accepted(episode, plan, call)
    return await execution.finish()
