"""A resumed run goes on with the prompts, examples and tool descriptions that it started with."""

from collections.abc import Sequence
from dataclasses import replace

from planfirst.experiments.storage.manifest import Defaults, ToolText
from planfirst.prompts import Prompts
from planfirst.schemas import parameters_in_words, result_in_words, sentence
from planfirst.spec import split_spec
from planfirst.tasks.catalogue import SUITES, is_own_environment
from planfirst.tasks.examples import examples_from
from planfirst.tasks.suite import Suite
from planfirst.toolspec import Tool


def choose_defaults(
    stored: Defaults, tasks_spec: object, suite: Suite, tools: Sequence[Tool], added_tools: Sequence[Tool]
) -> Defaults:
    """Take what the run stored, and this version's own wherever it stored nothing.

    `added_tools` are the distractors and the worker, which no example shows.
    """
    examples = stored.examples
    if examples is None:
        examples = suite.examples if suite.examples or suite.world else examples_from(tools)
    max_steps = suite.max_steps if is_own_environment(tasks_spec) else stored.max_steps or suite.max_steps
    all_tools = (*suite.world_tools, *tools, *added_tools)
    return Defaults(
        prompts=Prompts(kind=suite.kind, stored=stored.prompts).defaults,
        tools={tool.name: _text_of(tool, stored) for tool in all_tools},
        examples=examples,
        instructions=_instructions(stored.instructions, tasks_spec, suite),
        max_steps=max_steps,
    )


def described(tool: Tool, defaults: Defaults) -> Tool:
    """The tool, as this run describes it to the model."""
    text = defaults.tools[tool.name]

    def with_notes(*notes: str) -> str:
        return " ".join(filter(None, [sentence(text.description), *notes])) if any(notes) else text.description

    return replace(
        tool,
        description=with_notes(text.parameters, text.result),
        native_description=with_notes(text.result),
        stored_usage=text.usage,
        schema=text.schema or tool.schema,
        returns=tool.returns if text.result else None,
    )


def _instructions(stored: str | None, tasks_spec: object, suite: Suite) -> str:
    if stored is None or is_own_environment(tasks_spec):
        return suite.instructions
    if isinstance(tasks_spec, str) and split_spec(tasks_spec)[0] in SUITES:
        return stored
    # For a user's file the wording is ours, but the file decides whether there are any.
    return stored if stored and suite.instructions else suite.instructions


def _text_of(tool: Tool, defaults: Defaults) -> ToolText:
    """A change to a user's tool is not hidden behind the stored text: the fingerprint must see it."""
    stored = defaults.tools.get(tool.name)
    parameters = parameters_in_words(tool.schema, with_types=not tool.usage_has_types)
    current = ToolText(tool.description, tool.usage, dict(tool.schema), parameters, result_in_words(tool.returns))
    if stored and tool.built_in:
        return replace(stored, schema=stored.schema or current.schema)
    if stored and stored.schema == current.schema:
        return replace(stored, description=current.description)
    return current
