"""What an agent is told where its user says nothing. A run stores these, and goes on with them after an upgrade."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from planfirst.prompts import Prompts
from planfirst.runtime.definition import ToolText
from planfirst.runtime.examples import examples_from
from planfirst.runtime.tools import added_tools, texts_of
from planfirst.task_input import Example, TaskKind
from planfirst.toolspec import Tool


@dataclass(frozen=True)
class Defaults:
    """None, or a missing name, has not been chosen."""

    prompts: dict[str, str] = field(default_factory=dict)
    tools: dict[str, ToolText] = field(default_factory=dict)
    examples: tuple[Example, ...] | None = None
    shots: int | None = None  # how many of the examples are shown. None is all
    examples_are_optional: bool = False  # as in `TaskInput`
    shapes: dict[str, dict[str, Any]] | None = None  # for planners: inferred schemas of results, by tool
    instructions: str | None = None
    max_steps: int | None = None


def fill_defaults(
    chosen: Defaults,
    tools: Sequence[Tool],
    distractors: int,
    kind: TaskKind = "question",
    world_tools: Sequence[Tool] = (),
) -> Defaults:
    """Add this version's own wherever nothing is chosen."""
    all_tools = (*world_tools, *tools, *added_tools(tools, distractors))
    texts = texts_of(all_tools)
    return replace(
        chosen,
        prompts=Prompts(kind=kind, stored=chosen.prompts).defaults,
        tools={tool.name: _text_of(tool, chosen.tools.get(tool.name), texts[tool.name]) for tool in all_tools},
        examples=examples_from(tools) if chosen.examples is None else chosen.examples,
        examples_are_optional=chosen.examples is None or chosen.examples_are_optional,
        instructions=chosen.instructions or "",
    )


def _text_of(tool: Tool, stored: ToolText | None, current: ToolText) -> ToolText:
    """A change to a user's tool is not hidden behind the stored text: the fingerprint must see it."""
    if stored and tool.built_in:
        return replace(stored, schema=stored.schema or current.schema)
    if stored and stored.schema == current.schema:
        return replace(stored, description=current.description)
    return current
