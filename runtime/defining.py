"""Make a definition from an architecture, settings and defaults. Its files are read here, and never again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.prompts import Prompts, read_prompts
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defaults import Defaults
from planfirst.runtime.definition import AgentDefinition
from planfirst.runtime.examples import read_examples, with_full_answer
from planfirst.runtime.settings import (
    AgentSettings,
    Limits,
    PromptSettings,
    SamplingSettings,
    ServerSettings,
    ToolSettings,
)
from planfirst.runtime.shapes import with_shapes
from planfirst.spec import split_spec
from planfirst.task_input import Example, TaskKind
from planfirst.util.files import read_text

WORDING = "wording"  # among an agent's own settings: which of our wordings it gets, with an order of its examples


def settings_of(config: AgentConfig, settings: AgentSettings) -> AgentSettings:
    """An agent from a file keeps its own text and limits, whatever the others in its run are given."""
    changes: dict[str, Any] = {}
    if file := config.file:
        changes = dict.fromkeys(PromptSettings.model_fields) | dict(file.limits)
        changes |= {"answers": file.answers, "distractor_tools": file.tools.distractor_tools}
        changes["approve"] = list(dict.fromkeys([*file.tools.approve, *settings.approve]))
    changes |= {name: value for name, value in config.own_settings.items() if name != WORDING}
    return settings.model_copy(update=changes)


def define(config: AgentConfig, settings: AgentSettings, defaults: Defaults, kind: TaskKind) -> AgentDefinition:
    settings, file, wording = settings_of(config, settings), config.file, config.own_settings.get(WORDING, 1)
    own_prompts = read_prompts(settings.prompts) | dict(config.prompts)
    if file:
        own_prompts = {name: file.prompts[name] for name in file.own_prompts if name in file.prompts} | own_prompts
        stored_prompts = defaults.prompts | file.prompts
        instructions = instructions_for(settings, "") if settings.instructions else file.instructions
        examples = _choose_examples(settings, file.examples, settings.shots)
    else:
        stored_prompts = defaults.prompts
        instructions = instructions_for(settings, defaults.instructions or "")
        examples = examples_for(settings, defaults)
    are_optional = file.examples_are_optional if file else defaults.examples_are_optional
    tool_texts = defaults.tools | (file.tool_texts if file else {})
    if config.architecture.plans and not file:
        tool_texts = with_shapes(tool_texts, defaults.shapes or {})
    return AgentDefinition.model_construct(
        architecture=file.architecture if file else split_spec(config.spec)[0],
        options=dict(config.options),
        answers=settings.answers or "short",
        instructions=instructions,
        examples=_in_order_of(wording, examples),
        examples_are_optional=are_optional and settings.shots is None and not settings.examples,
        prompts=Prompts(own_prompts, kind, stored_prompts, wording=wording).templates,
        own_prompts=tuple(sorted({name.rpartition("-")[2] for name in own_prompts})),
        server=ServerSettings.part_of(settings),
        sampling=SamplingSettings.part_of(settings),
        limits=Limits.part_of(settings),
        tools=ToolSettings.part_of(settings),
        tool_texts=tool_texts,
    )


def instructions_for(settings: PromptSettings, usual: str) -> str:
    if not settings.instructions:
        return usual
    return f"{usual}\n{read_text(Path(settings.instructions).expanduser())}".strip()


def examples_for(settings: PromptSettings, defaults: Defaults) -> tuple[Example, ...]:
    usual = defaults.examples or ()
    if settings.answers == "full":
        usual = tuple(map(with_full_answer, usual))
    is_as_usual = settings.shots is None and not settings.examples
    return _choose_examples(settings, usual, defaults.shots if is_as_usual else settings.shots)


def _choose_examples(settings: PromptSettings, usual: Sequence[Example], shots: int | None) -> tuple[Example, ...]:
    examples = read_examples(Path(settings.examples).expanduser()) if settings.examples else tuple(usual)
    # How many examples there are with made-up tools is our choice, and no mistake of the user's.
    if (settings.shots or 0) > len(examples) and not any(example.made_up_tools for example in examples):
        raise InputError(f"--shots {settings.shots} is more than the {len(examples)} worked examples. Lower it.")
    return examples[:shots]


def _in_order_of(wording: int, examples: tuple[Example, ...]) -> tuple[Example, ...]:
    middle = len(examples) // 2
    return {1: examples, 2: examples[::-1], 3: examples[middle:] + examples[:middle]}[wording]
