"""What an agent wrote on its way to an answer, for a worked example: its thoughts, and its plan or script."""

import re
from collections.abc import Mapping

from planfirst.messages import ToolDefinition
from planfirst.planners.parsing import parse_steps
from planfirst.planners.scripts import scripts_in
from planfirst.references import REFERENCE
from planfirst.runtime.definition import ToolText
from planfirst.task_input import PythonStep
from planfirst.trace import SCRIPT, ModelCall, Note, ToolCall, Trace
from planfirst.traces.tools import as_tool

_LONGEST_THOUGHT = 300  # characters
_THOUGHT = re.compile(r"(?is)\W*(?:thought[ \d*]{0,8}:\**)?(.*?)(?:\n\W*action[ \d*]{0,8}:|$)")
_MISHAPS = ("plan_repair", "broken_plan", "step_failed", "skipped", "script_failed", "fallback")


class OwnWork:
    def __init__(self, trace: Trace, texts: Mapping[str, ToolText]) -> None:
        self._trace = trace
        self._tools = [as_tool(ToolDefinition(name, "", text.schema or {})) for name, text in texts.items()]
        has_gone_wrong = any(isinstance(event, Note) and event.kind in _MISHAPS for event in trace.events)
        self._went_smoothly = not has_gone_wrong and all(call.ok for call in trace.tool_calls)
        plans = [call.text for call in trace.model_calls if call.role == "planner"]
        self._steps = parse_steps(plans[0], self._tools) if len(plans) == 1 else []

    def thought_before(self, call: ToolCall) -> str:
        """Empty if it had none that an example can hold. There, the steps have other numbers."""
        if call.step:
            thought = next((step.thought for step in self._steps if step.label == call.step), "")
        else:
            last = [each for each in self._trace.model_calls if each.id < call.id][-1:]
            thought = _thought_in(last[0]) if last else ""
        thought = " ".join(thought.split())
        return "" if len(thought) > _LONGEST_THOUGHT or REFERENCE.search(thought) else thought

    def plan(self) -> tuple[PythonStep, ...]:
        """Only a plan in Python has loops to keep."""
        labels = [step.label for step in self._steps]
        is_in_order = labels == [f"E{number}" for number in range(1, len(labels) + 1)]
        if not (self._went_smoothly and is_in_order and any(step.expression for step in self._steps)):
            return ()
        results = {call.step: call.text for call in self._trace.tool_calls}
        results |= {note.step: note.text.removeprefix(f"#{note.step} is ") for note in self._trace.notes("step_result")}
        return tuple(
            PythonStep(step.thought, _as_python(step.tool, step.input), results.get(step.label, ""))
            for step in self._steps
        )

    def script(self) -> str:
        """Only one that did the whole task, and printed the answer itself."""
        calls = self._trace.model_calls
        if not (self._went_smoothly and any(call.step == SCRIPT for call in self._trace.tool_calls)):
            return ""
        written = [call for call in calls if call.role != "worker"]
        scripts = scripts_in(written[0].text, self._tools)
        return scripts[0].code if len(scripts) == 1 and [call.role for call in written] == ["script"] else ""


def _thought_in(call: ModelCall) -> str:
    found = _THOUGHT.match(f"\n{call.text}") if call.role in ("react", "functions") else None
    return found[1] if found and not re.match(r"(?i)\W*action\b", found[1]) else ""


def _as_python(tool: str, input: str) -> str:
    if not tool:
        return input
    return f"{tool}({input if REFERENCE.fullmatch(input) or not input else repr(input)})"
