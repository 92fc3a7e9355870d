"""A definition with its code and its tools, ready to play episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from planfirst.errors import InputError
from planfirst.prompts import Prompts
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defaults import Defaults
from planfirst.runtime.defining import define, settings_of
from planfirst.runtime.definition import AgentDefinition
from planfirst.runtime.settings import AgentSettings
from planfirst.runtime.shapes import Shapes, with_shapes
from planfirst.runtime.tools import check_tool_names, describe_tools, offer_tools, with_own_parameters
from planfirst.shared_state import Access
from planfirst.task_input import USUAL_MAX_STEPS, Stub, TaskInput, TaskKind
from planfirst.tool_wrappers import ToolBackend, Wrapper
from planfirst.toolbox import Toolbox
from planfirst.toolspec import Fault, Tool


@dataclass(frozen=True)
class LoadedAgent:
    config: AgentConfig
    definition: AgentDefinition
    tools: Sequence[Tool]  # as it is told of them
    kind: TaskKind
    usual_max_steps: int  # where neither its limits nor a task give any

    @cached_property
    def prompts(self) -> Prompts:
        definition = self.definition
        own = {name: definition.prompts[name] for name in definition.own_prompts}
        return Prompts(own, self.kind, definition.prompts, full=definition.answers == "full")

    @property
    def awaits_shapes(self) -> bool:
        """An agent from a file is told only what its file says."""
        return self.config.architecture.plans and not self.config.file

    def with_shapes(self, shapes: Shapes) -> "LoadedAgent":
        if not self.awaits_shapes:
            return self
        texts = with_shapes(self.definition.tool_texts, shapes)
        definition = self.definition.model_copy(update={"tool_texts": texts})
        return replace(self, definition=definition, tools=describe_tools(self.tools, texts))

    def max_steps(self, of_task: int | None = None) -> int:
        return self.definition.limits.max_steps or of_task or self.usual_max_steps

    def task_input(self, question: str, max_steps: int | None = None, stub: Stub | None = None) -> TaskInput:
        definition = self.definition
        instructions = dict.fromkeys([definition.instructions, *(tool.instructions for tool in self.tools)])
        return TaskInput(
            question,
            "\n".join(filter(None, instructions)),
            definition.examples,
            self.max_steps(max_steps),
            self.kind,
            stub,
            definition.examples_are_optional,
        )

    def toolbox(
        self,
        backend: ToolBackend,
        world_tools: Sequence[Tool] = (),
        fault: Fault | None = None,
        *,
        pins_whole: bool = False,
        watch: Wrapper | None = None,
        replay: Wrapper | None = None,
        access: Access | None = None,
        approve: Sequence[str] = (),
    ) -> Toolbox:
        texts, limits = self.definition.tool_texts, self.definition.limits
        if replay:
            texts = with_own_parameters(texts, world_tools)
        tools = [*describe_tools(world_tools, texts), *self.tools]
        if listed := {name.casefold() for name in (*self.definition.tools.approve, *approve)}:
            tools = [replace(tool, needs_approval=True) if tool.name.casefold() in listed else tool for tool in tools]
        bounds = (limits.tool_timeout, limits.observation_limit, limits.tool_retries)
        return Toolbox(tools, backend, fault, *bounds, pins_whole, watch, replay, access)


def load_agent(
    config: AgentConfig,
    settings: AgentSettings,
    defaults: Defaults,
    tools: Sequence[Tool],
    kind: TaskKind = "question",
    world_tools: Sequence[Tool] = (),
) -> LoadedAgent:
    definition = define(config, settings, defaults, kind)
    offered = offer_tools(tools, definition.tools.distractor_tools, definition.tool_texts, settings.tool_rates())
    check_tool_names(definition.tools.approve, [*world_tools, *offered], "--approve")
    if examples_file := settings_of(config, settings).examples:
        used = (step.tool for example in definition.examples for step in example.steps)
        check_tool_names(used, [*world_tools, *tools], examples_file)
    if config.is_built_in:
        _check_options(config, [*world_tools, *offered], kind)
    return LoadedAgent(config, definition, offered, kind, defaults.max_steps or USUAL_MAX_STEPS)


def _check_options(config: AgentConfig, tools: Sequence[Tool], kind: TaskKind) -> None:
    label, options = config.label, config.options
    needed = options.get("tool")
    if needed and needed.casefold() not in (tool.name.casefold() for tool in tools):
        raise InputError(f"{label} needs a tool called {needed}. Give --corpus, or name another with :tool=NAME.")
    if options.get("evaluator") == "tests" and kind != "code":
        raise InputError(f"{label} writes tests, which needs programming tasks. Change its evaluator.")
    if config.architecture.writes_scripts and kind == "code":
        raise InputError(f"{label} runs the code that it writes, so it cannot hand in a function. Leave it out.")
    if options.get("json") and options.get("notation") == "python":
        raise InputError(f"{label}: a plan in JSON holds no Python. Remove json= or notation=.")
