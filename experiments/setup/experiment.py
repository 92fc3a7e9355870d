"""Everything that a run needs, loaded and checked. preparation.py makes one from the settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from planfirst.agents.config import AgentConfig
from planfirst.experiments.setup.defaults import described
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.setup.varying import with_sampling
from planfirst.experiments.storage.manifest import Defaults, Variant
from planfirst.faults.spec import FaultSpec
from planfirst.models.model import Model
from planfirst.models.prices import Price
from planfirst.prompts import Prompts
from planfirst.task_input import TaskInput
from planfirst.tasks.scoring import Scoring
from planfirst.tasks.suite import Suite, Task, World
from planfirst.toolspec import Tool
from planfirst.util.text import digest
from planfirst.util.user_code import UserCode


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    suite: Suite
    agents: dict[str, AgentConfig]
    faults: dict[str, FaultSpec]
    models: dict[str, Model]  # those of the grid, and any others that an agent names
    tools: list[Tool]
    scoring: Scoring
    prompts: Prompts
    shown_price: Price | None  # what costs are shown at, in place of each model's own price
    defaults: Defaults
    code: UserCode
    variants: dict[str, Variant] = field(default_factory=dict)  # by the agent's label
    # The experiment as the agents with each combination of varied settings meet it. See `for_agent`.
    shapes: dict[str, "Experiment"] = field(default_factory=dict)
    varied_settings: Mapping[str, Any] = field(default_factory=dict)

    def for_agent(self, label: str) -> "Experiment":
        """With the settings that --vary gives this agent."""
        shape = self.shapes.get(digest(self.agents[label].varied_settings))
        return replace(shape, agents=self.agents, models=self.models) if shape else self

    def model_for(self, spec: str) -> str:
        return with_sampling(self.models[spec], self.varied_settings).spec

    @property
    def tools_of_any_agent(self) -> list[Tool]:
        return list({tool.name: tool for each in (self, *self.shapes.values()) for tool in each.all_tools}.values())

    @property
    def all_tools(self) -> list[Tool]:
        return [*self.suite.world_tools, *self.tools]

    def tools_in(self, world: World) -> list[Tool]:
        return [*(described(tool, self.defaults) for tool in world.tools), *self.tools]

    def task_input(self, task: Task, opening: str = "") -> TaskInput:
        suite, question = self.suite, f"{opening}\n{task.question}" if opening else task.question
        if task.dialogue and not task.dialogue.turns:  # that is the user's scenario
            question = ""
        max_steps = self.settings.max_steps or task.max_steps or suite.max_steps
        return TaskInput(question, suite.instructions, suite.examples, max_steps, suite.kind, task.stub)

    def prompts_of(self, agent: str) -> Prompts:
        own, wording = self.agents[agent].prompts, self.varied_settings.get("wording", 1)
        if not own and wording == 1:
            return self.prompts
        replaced = {**self.prompts.replaced, **own}
        return Prompts(replaced, self.suite.kind, self.defaults.prompts, full=self.prompts.full, wording=wording)

    def draw(self, drawn_before: Sequence[Task] = ()) -> list[Task]:
        """Put the tasks in a seeded order, so that any prefix is a fair sample. Those drawn before come first."""
        tasks = list(self.suite.tasks)
        if not self.suite.shuffled:
            tasks.sort(key=lambda task: digest(self.settings.seed, task.id))
        places = {task.id: place for place, task in enumerate(drawn_before)}
        tasks.sort(key=lambda task: places.get(task.id, len(places)))
        return tasks[: self.settings.limit]
