"""The ReWOO planner: one call writes every step, before any tool has run."""

from planfirst.briefing import Example
from planfirst.episode import Episode
from planfirst.errors import Outcome
from planfirst.messages import Message, Request, example_turns, say
from planfirst.planners.parsing import parse_steps
from planfirst.planners.plan import Plan


async def write_plan(episode: Episode, model: str | None = None) -> Plan:
    """A plan with a fault gets one request for repair; after that, its sound steps stand."""
    messages = planner_messages(episode)
    call = await episode.send(Request(tuple(messages)), "planner", model)
    plan = Plan.of(parse_steps(call.text), episode.find_tool)
    if plan.problems and call.reply.finish != "length":  # a repair would be cut off too
        problems = " ".join(plan.problems)
        episode.note("plan_repair", problems)
        repair = episode.render("planner.repair", problems=problems, question=episode.question)
        messages += [say("assistant", history=call.text or "(nothing)"), say("user", history=repair)]
        call = await episode.send(Request(tuple(messages)), "planner", model)
        repaired = Plan.of(parse_steps(call.text), episode.find_tool)
        plan = repaired if repaired.steps else plan
    if call.reply.finish == "length":
        if not plan.steps:
            raise Outcome.truncated()
        episode.note("plan_cut_off", "The plan reached the output cap; its whole steps were kept.")
    if plan.problems:
        episode.note("broken_plan", f"{' '.join(plan.problems)} Sound steps kept: {len(plan.steps)}.")
    return plan


def planner_messages(episode: Episode) -> list[Message]:
    system = episode.render(
        "planner.system", tools=episode.tools, examples=episode.examples, instructions=episode.instructions
    )
    messages = [say("system", instructions=system)]
    for example in episode.examples:
        messages += example_turns(episode.render("planner.question", question=example.question), _written(example))
    return [*messages, say("user", question=episode.render("planner.question", question=episode.question))]


def _written(example: Example) -> str:
    return "\n".join(
        f"Plan: {step.thought}\n#E{number} = {step.tool}[{step.input}]" for number, step in enumerate(example.steps, 1)
    )
