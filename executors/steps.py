"""Run one step of a plan, given the results that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from planfirst.episode import Episode
from planfirst.executors.calls import Caller, Foresight
from planfirst.executors.python.interpreter import Interpreter, value_as_text
from planfirst.planners.expressions import Expression
from planfirst.planners.plan import Step
from planfirst.references import MissingField, Results, StepResult, resolve
from planfirst.tool_caller import Call
from planfirst.toolspec import PageState
from planfirst.trace import ToolCall


@dataclass(frozen=True)
class Done:
    result: StepResult
    ok: bool
    page: PageState = field(default_factory=PageState)
    calls: Sequence[ToolCall] = ()
    mistake: str = ""  # why it failed, if that was the plan's doing and no tool's

    @property
    def text(self) -> str:
        """For the solver."""
        return self.result.text + "".join(call.remark for call in self.calls)

    @classmethod
    def failed(cls, text: str, calls: Sequence[ToolCall] = (), mistake: str = "") -> "Done":
        return cls(StepResult(text, text, lacks_data=True), ok=False, calls=calls, mistake=mistake)


async def run_step(episode: Episode, step: Step, results: Results, page: PageState, later_steps: Foresight) -> Done:
    caller = Caller(episode, step.label, page, later_steps)
    try:
        if step.expression:
            return await _evaluate(caller, step.expression, results)
        return await _call(caller, step, results)
    except MissingField as error:
        episode.note("step_failed", f"{step}: {error}")
        had_data = not any(results[label].lacks_data for label in step.references)
        return Done.failed(f"Error: {error}", mistake=str(error) if had_data else "")


async def foresee_step(episode: Episode, step: Step, results: Results) -> list[Call]:
    """The calls that it would begin with. None is made."""
    try:
        if step.expression is None:
            return [(step.tool, resolve(step.input, results))]
        code, variables = step.expression.code(results), _variables(step.expression, results)
    except MissingField:
        return []
    return await Interpreter(Caller(episode)).foresee(code, variables)


async def _call(caller: Caller, step: Step, results: Results) -> Done:
    tool = caller.episode.find_tool(step.tool)
    limit = caller.episode.observation_limit if tool and tool.needs == "episode" else None
    (call,) = await caller.call_all([(step.tool, resolve(step.input, results, limit))])
    lacks_data = call.lacks_data or not (call.ok or (tool and tool.built_in))
    return Done(StepResult(call.text, call.data, lacks_data), call.ok, caller.page, [call])


def _variables(expression: Expression, results: Results) -> dict[str, Any]:
    for label in expression.variables:
        if results[label].lacks_data:
            raise MissingField(f"#{label} should be data, but is text: {results[label].text}")
    return {label: results[label].as_value for label in expression.variables}


async def _evaluate(caller: Caller, expression: Expression, results: Results) -> Done:
    variables = _variables(expression, results)
    python = Interpreter(caller, already_read=sum(len(results[label].text) for label in expression.labels))
    outcome = await python.run(expression.code(results), variables)
    if outcome.error:
        if all(call.ok for call in outcome.calls):  # or the trace has the cause already
            caller.episode.note("step_failed", f"#{caller.step}: {outcome.error}")
        # The solver must know what was found and written before the failure.
        made = [f"{call.tool}[{call.input}] gave: {call.text}" for call in outcome.calls if call.ok]
        had_data = all(call.ok and not call.lacks_data for call in outcome.calls)
        mistake = outcome.error if had_data and not outcome.has_lost_variables else ""
        return Done.failed("\n".join([f"Error: {outcome.error}", *made]), outcome.calls, mistake)
    value = outcome.printed.strip() if outcome.value is None and outcome.printed else outcome.value
    text = python.as_read(value_as_text(value))
    called = {call.tool for call in outcome.calls}
    if unmade := [tool.name for tool in expression.tools if tool.may_write and tool.name not in called]:
        text += f" (No call to {' or '.join(unmade)} was made.)"  # or null might be read as a write's result
    caller.episode.note("step_result", f"#{caller.step} is {text}", caller.step)
    lacks_data = isinstance(value, str) and any(call.lacks_data and call.data == value for call in outcome.calls)
    return Done(StepResult(text, value, lacks_data), True, caller.page, outcome.calls)
