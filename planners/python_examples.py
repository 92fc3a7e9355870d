"""A worked example in Python: as it was written, or else made from its steps."""

import json
import re
from collections.abc import Sequence

from planfirst.arguments import literal
from planfirst.references import PATH, REFERENCE
from planfirst.task_input import WORKER, Example, ExampleStep, PythonStep
from planfirst.toolspec import Tool, as_identifier


def plan_of(example: Example, tools: Sequence[Tool]) -> tuple[PythonStep, ...]:
    made = (PythonStep(step.thought, _call(step, example, tools), step.observation) for step in example.steps)
    return example.plan or tuple(made)


def script_of(example: Example, tools: Sequence[Tool]) -> str:
    """It prints the answer. If the last result is not yet that, the worker reads the results."""
    if example.script:
        return example.script.strip()
    plan = plan_of(example, tools)
    lines = [f"#E{number} = {step.code}" for number, step in enumerate(plan, 1)]
    used = {int(number) for step in plan for number in REFERENCE.findall(step.code)}
    if plan and plan[-1].result == example.answer:
        lines.append(f"print(#E{len(plan)})")
    elif plan:
        unread = " ".join(f"#E{number}" for number in range(1, len(plan) + 1) if number not in used)
        lines.append(f"print({WORKER}({_as_python(f'{unread} {example.question}')}))")
    return REFERENCE.sub(r"e\1", "\n".join(lines)) or f"print({example.answer!r})"


def _call(step: ExampleStep, example: Example, tools: Sequence[Tool]) -> str:
    tool = next((tool for tool in tools if tool.name.casefold() == step.tool.casefold()), None)
    name = tool.python_name if tool else step.tool
    if isinstance(literal(example.resolve(step.input)), dict) and step.input.lstrip().startswith("{"):
        if isinstance(named := literal(step.input), dict):
            return f"{name}({', '.join(f'{as_identifier(key)}={_as_python(value)}' for key, value in named.items())})"
        return f"{name}({step.input})"
    return f"{name}({_as_python(step.input) if step.input else ''})"


def _as_python(value: object) -> str:
    if not isinstance(value, str):
        return repr(value)
    if PATH.fullmatch(value):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    if not PATH.search(value):
        return quoted
    return "f" + PATH.sub(lambda path: "{" + path[0].replace('\\"', "'") + "}", re.sub(r"([{}])", r"\1\1", quoted))
