"""The ReWOO planner: one call writes every step, before any tool has run."""

import re
from collections.abc import Sequence

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.messages import Message, Request, example_turns, say
from planfirst.planners.conditions import reject_worded_conditions
from planfirst.planners.json_plans import parse_json_steps, plan_schema, steps_as_json
from planfirst.planners.parsing import holds_a_call, parse_steps, unread_steps
from planfirst.planners.plan import Plan, Step
from planfirst.planners.python_examples import plan_of
from planfirst.task_input import Example, Notation
from planfirst.trace import ModelCall
from planfirst.util.text import unquote

_SYSTEM_PROMPTS = {"paper": "planner.system", "python": "planner.python_system"}
_REPLY = re.compile(r"(?im)^[ \t*#]{0,8}reply[ *]{0,4}[:：]\**")
_PLAN_HEADING = re.compile(r"(?im)^[ \t*#]{0,8}plan\b[ *\d]{0,6}[:：]|^\W{0,8}(?:json\s{1,4})?\{")
_STEP_LABEL = re.compile(r'[#＃]E\d|"tool"')


async def write_plan(episode: Episode, notes: str = "", *, notation: Notation = "paper", as_json: bool = False) -> Plan:
    messages = planner_messages(episode, notes, notation, as_json=as_json)
    call, plan = await _ask(episode, messages, as_json)
    if needs_repair(episode, plan, call):
        return await repair(episode, messages, call, plan, notation, as_json=as_json)
    return accept(episode, plan, call)


def read_steps(episode: Episode, text: str, *, as_json: bool = False) -> list[Step]:
    """Those of a planner's whole reply."""
    steps = parse_json_steps(text) if as_json else parse_steps(text, episode.tools)
    lost_writes = [step for step in unread_steps(text, steps) if step.writes(episode.find_tool)]
    return [*reject_worded_conditions(steps, episode.find_tool), *lost_writes]


def needs_repair(episode: Episode, plan: Plan, call: ModelCall) -> bool:
    """A plan that was cut off gets none, since the repair would be cut off too."""
    return bool(plan.problems) and call.reply.finish != "length" and not _needs_no_tool(episode, plan, call)


async def repair(
    episode: Episode,
    messages: Sequence[Message],
    call: ModelCall,
    plan: Plan,
    notation: Notation,
    *,
    as_json: bool = False,
) -> Plan:
    """Ask once. If the reply holds no step, the first plan's valid reads are kept."""
    problems = " ".join(plan.problems)
    episode.note("plan_repair", problems)
    messages = [*messages, call.reply.as_said(call.text), _ask_for_repair(episode, problems, notation, as_json)]
    call, repaired = await _ask(episode, messages, as_json)
    if repaired.steps or ((plan.first_write or not plan.steps) and _needs_no_tool(episode, repaired, call)):
        return accept(episode, repaired, call)
    return accept(episode, plan, call)


async def mend_plan(
    episode: Episode, plan: Plan, mistakes: Sequence[str], notes: str, notation: Notation, *, as_json: bool
) -> Plan:
    """Ask once for another, after this one has run and failed by its own mistakes."""
    problems = " ".join([*mistakes, "No step of that plan has changed anything."])
    episode.note("plan_repair", problems)
    messages = planner_messages(episode, notes, notation, as_json=as_json)
    messages += filter(None, [plan.reply, _ask_for_repair(episode, problems, notation, as_json)])
    call, mended = await _ask(episode, messages, as_json)
    is_the_same = list(map(str, mended.steps.values())) == list(map(str, plan.steps.values()))
    if is_the_same or mended.problems or call.reply.finish == "length":
        return plan
    return accept(episode, mended, call)


def _ask_for_repair(episode: Episode, problems: str, notation: Notation, as_json: bool) -> Message:
    template = "planner.python_repair" if notation == "python" else "planner.repair"
    return say("user", history=episode.render(template, problems=problems, question=episode.question, as_json=as_json))


async def _ask(episode: Episode, messages: Sequence[Message], as_json: bool) -> tuple[ModelCall, Plan]:
    call = await episode.send(Request(tuple(messages), schema=plan_schema(episode.tools) if as_json else ""), "planner")
    return call, Plan.of(read_steps(episode, call.text, as_json=as_json), episode.find_tool)


def accept(episode: Episode, plan: Plan, call: ModelCall) -> Plan:
    """Give the plan as it will run: it writes only if it is whole and valid. A reply in its place ends the work."""
    plan.reply = call.reply.as_said(call.text)
    if _needs_no_tool(episode, plan, call):
        if reply := _reply_in(call.text):
            raise EpisodeEnded("answered", answer=reply)
        plan.problems.clear()  # the solver will write the reply
        return plan
    is_cut_off = call.reply.finish == "length"
    if is_cut_off and not plan.steps:
        raise EpisodeEnded.truncated()
    if plan.first_write and (is_cut_off or plan.problems):
        plan.withhold_writes(" ".join(plan.problems) or "It was cut off.")
    if is_cut_off:
        episode.note("plan_cut_off", "The plan reached the output cap; its whole steps were kept, unless they write.")
    if plan.problems:
        episode.note("broken_plan", f"{' '.join(plan.problems)} Valid steps kept: {len(plan.steps)}.")
    return plan


def _needs_no_tool(episode: Episode, plan: Plan, call: ModelCall) -> bool:
    has_tried_a_step = bool(plan.steps or _STEP_LABEL.search(call.text)) or holds_a_call(call.text, episode.find_tool)
    is_whole = bool(call.text.strip()) and call.reply.finish != "length"
    return episode.in_conversation and is_whole and not has_tried_a_step


def _reply_in(text: str) -> str:
    """Empty if it is the planner's own thought, and is not meant for the user."""
    if label := _REPLY.search(text):
        return unquote(text[label.end() :].strip())
    return "" if _PLAN_HEADING.search(text) else text.strip()


def planner_messages(episode: Episode, notes: str, notation: Notation, *, as_json: bool = False) -> list[Message]:
    template = "planner.json_system" if as_json else _SYSTEM_PROMPTS[notation]
    system = episode.render(template, tools=episode.tools, instructions=episode.instructions)
    messages = [say("system", instructions=system)]
    for example in episode.examples:
        steps = _steps_of(example, episode, notation)
        written = steps_as_json(steps) if as_json else "\n".join(map(_written, steps))
        if episode.in_conversation and not (steps or as_json):
            written = f"Reply: {example.answer}"
        messages += example_turns(episode.render("planner.question", question=example.question), written)
    return [*messages, episode.question_message("planner.question", notes)]


def _steps_of(example: Example, episode: Episode, notation: Notation) -> list[Step]:
    if notation == "python":
        return [Step(f"E{n}", "", s.code, s.thought) for n, s in enumerate(plan_of(example, episode.tools), 1)]
    return [Step(f"E{n}", s.tool, s.input, s.thought) for n, s in enumerate(example.steps, 1)]


def _written(step: Step) -> str:
    return f"Plan: {step.thought}\n{step}" if step.thought else str(step)
