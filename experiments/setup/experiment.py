"""Everything that a run needs, loaded and checked. preparation.py makes one from the settings."""

from collections.abc import Sequence
from dataclasses import dataclass

from planfirst.experiments.setup.replaying import Recordings
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.setup.varying import with_sampling
from planfirst.experiments.storage.manifest import Variant
from planfirst.faults.spec import FaultSpec
from planfirst.models.model import Model
from planfirst.models.prices import Price
from planfirst.prompts import Prompts
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defaults import Defaults
from planfirst.runtime.loaded import LoadedAgent
from planfirst.tasks.scoring import Scoring
from planfirst.tasks.suite import Suite, Task
from planfirst.toolspec import Tool
from planfirst.util.text import digest
from planfirst.util.user_code import UserCode


@dataclass(frozen=True, kw_only=True)
class Experiment:
    settings: Settings
    suite: Suite
    agents: dict[str, LoadedAgent]  # by label
    variants: dict[str, Variant]  # by label
    faults: dict[str, FaultSpec]
    models: dict[str, Model]  # those of the grid, and any others that an agent names
    tools: list[Tool]  # of an agent with no settings of its own
    said_to_read: list[str]  # --read-only as it was typed, which may name an external agent's own tools
    scoring: Scoring
    prompts: Prompts  # of the judge and the simulated user
    shown_price: Price | None  # what costs are shown at, in place of each model's own price
    defaults: Defaults
    code: UserCode
    recordings: Recordings | None = None
    learnt_from: tuple[str, ...] = ()  # as in `RunManifest`

    @property
    def repeats(self) -> int:
        """Those that every task gets. A gate adds more, round by round."""
        return 1 if self.settings.gate else self.settings.repeats

    @property
    def configs(self) -> list[AgentConfig]:
        return [agent.config for agent in self.agents.values()]

    def model_for(self, label: str, spec: str) -> str:
        """The model of the grid, as that agent samples it."""
        return with_sampling(self.models[spec], self.agents[label].config.own_settings).spec

    @property
    def all_tools(self) -> list[Tool]:
        """Those that any agent is offered."""
        offered = (tool for agent in self.agents.values() for tool in agent.tools)
        return list({tool.name: tool for tool in (*self.suite.world_tools, *self.tools, *offered)}.values())

    def draw(self, drawn_before: Sequence[Task] = ()) -> list[Task]:
        """Put the tasks in a seeded order, so that any prefix is a fair sample. Those drawn before come first."""
        tasks, skipped = list(self.suite.tasks), set(self.settings.skip_tasks)
        if not self.suite.shuffled:
            tasks.sort(key=lambda task: digest(self.settings.seed, task.conversation))
        places = {task.id: place for place, task in enumerate(drawn_before)}
        tasks.sort(key=lambda task: places.get(task.id, len(places)))
        drawn = set(list(dict.fromkeys(task.conversation for task in tasks))[: self.settings.limit])
        return [task for task in tasks if task.conversation in drawn and task.id not in skipped]


def question_of(task: Task, opening: str = "") -> str:
    """What an agent is asked, below what its world shows at the start."""
    if task.dialogue and not task.dialogue.turns:  # that is the user's scenario
        return ""
    return f"{opening}\n{task.question}" if opening else task.question
