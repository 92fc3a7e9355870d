"""Worked examples in their neutral form, read from TOML or JSON."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from planfirst.errors import InputError
from planfirst.references import REFERENCE, MissingField
from planfirst.task_input import Example
from planfirst.toolspec import Tool
from planfirst.util.records import read_records, read_toml

_TOOLS_SHOWN = 3
_FORM = "Each example has a question, an answer and steps with thought, tool, input and observation."

_EXAMPLES = TypeAdapter(tuple[Example, ...])


def read_examples(path: Path) -> tuple[Example, ...]:
    try:
        records = read_toml(path).get("examples") if path.suffix.lower() == ".toml" else read_records(path)
        examples = _EXAMPLES.validate_python(records)
    except ValidationError as error:
        problem = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
        raise InputError(f"{path}, examples {place}: {problem['msg']}. {_FORM}") from None
    for number, example in enumerate(examples, 1):
        for earlier, step in enumerate(example.steps):
            for match in REFERENCE.finditer(f"{step.thought} {step.input}"):
                if not 1 <= int(match[1]) <= earlier:
                    raise InputError(f"{path}, example {number}: {match[0]} must name an earlier step.")
            try:
                example.resolve(f"{step.thought} {step.input}")
            except MissingField as error:
                raise InputError(f"{path}, example {number}: {error}") from None
    return examples


def examples_from(tools: Sequence[Tool]) -> tuple[Example, ...]:
    """For a run that brings no examples. We cannot know what a user's tool gives, so made-up tools stand in."""
    usable = [tool for tool in tools if tool.needs is None]
    own = tuple(example for tool in usable[:_TOOLS_SHOWN] for example in tool.examples)
    if all(tool.examples for tool in usable[:_TOOLS_SHOWN]) and not any(tool.gives_data for tool in usable):
        return own
    name = "data_tools" if any(tool.gives_data for tool in usable) else "text_tools"
    return own + read_examples(Path(__file__).with_name("worked") / f"{name}.toml")


def with_full_answer(example: Example) -> Example:
    """Its last finding says the answer in a sentence. A bare one would teach the model to be terse."""
    findings = [step.finding for step in example.steps if example.answer in step.finding]
    return replace(example, answer=findings[-1]) if findings else example
