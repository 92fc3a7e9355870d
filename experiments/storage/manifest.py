"""What a run records about itself. These names are in stored runs: to change one takes a migration."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum, auto
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.models.apis.catalogue import ApiName
from planfirst.models.prices import Price
from planfirst.runtime.defaults import Defaults
from planfirst.spec import flag_name, split_spec
from planfirst.task_input import WORKER

# Raise this when the same settings and stored prompts would play an episode in another way. Older runs then end.
PLAYING_RULES = 1

SAMPLING = ("temperature", "reasoning_effort")  # the settings of a model that --vary can change
GIVEN_IN_PYTHON = "<given in Python>"  # in place of a setting that cannot be stored
BUILT_IN_AGENT = "built-in"  # takes the place of a hash of the agent's code
SOME_UNSCORED = 0  # takes the place of the rules' version, once scores that are older than some episodes are restored


@dataclass(frozen=True)
class Grid:
    agents: list[str]
    models: list[str]
    faults: list[str]
    repeats: int

    def axis(self, name: str) -> list[str]:
        """The values along the axis that a field of `Cell` names."""
        return {"agent": self.agents, "model": self.models, "fault": self.faults}[name]


@dataclass(frozen=True)
class Variant:
    """One combination of the values of --vary, for one agent."""

    agent: str  # as it was typed
    typed: dict[str, str]
    values: dict[str, Any]


def check_min_score(percent: float | None) -> None:
    if percent and not 1 < percent <= 100:
        raise InputError(f"--min-score cannot be {percent:g}. Give a percentage, such as 80 for 80%.")


@dataclass(frozen=True)
class Requirements:
    """What a recommended agent must meet."""

    margin: float | None = None  # points of accuracy
    max_latency: float | None = None  # seconds, at the 95th percentile
    max_cost: float | None = None  # dollars for 1,000 questions, with no cache
    min_score: float | None = None  # percent
    max_harm: float | None = None  # percent of episodes, under any fault
    current: str | None = None  # the agent in use, which is no requirement but is kept unless another is better

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "current" and value is not None and not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"{flag_name(name)} cannot be {value}. Give 0 or more.")
        check_min_score(self.min_score)

    @property
    def are_set(self) -> bool:
        return self.margin is not None or self.has_limits

    @property
    def has_limits(self) -> bool:
        return replace(self, margin=None, current=None) != Requirements()

    def updated(self, **given: Any) -> "Requirements":
        for name in given.keys() - set(REQUIREMENTS):
            raise unknown("requirement", name, REQUIREMENTS)
        return replace(self, **{name: value for name, value in given.items() if value is not None})


REQUIREMENTS = tuple(field.name for field in fields(Requirements))


@dataclass(frozen=True)
class StoppingRule:
    """The run stops once the accuracy of these two agents is told apart."""

    agents: tuple[str, str]
    model: str


class Aspect(StrEnum):
    """A kind of thing that may not change once a run holds work. The comments name each one's subjects."""

    SETTING = auto()  # by the setting's name
    SUITE = auto()
    CORPUS = auto()
    INSTRUCTIONS = auto()
    EXAMPLES = auto()
    PROMPT = auto()  # by the template's name
    MODEL_LOCATION = auto()  # by model
    MODEL_API = auto()  # by model
    TOOLS = auto()
    TOOL_CODE = auto()
    TOOL_DEPENDENCIES = auto()  # by position in --tools
    TASK_CODE = auto()
    TASK_DEPENDENCIES = auto()
    SCORER = auto()  # the run's, and by its spec each that a task names
    SCORER_DEPENDENCIES = auto()
    JUDGE = auto()
    AGENT_CODE = auto()  # by agent
    AGENT_DEPENDENCIES = auto()  # by agent
    AGENT_PROMPTS = auto()  # by agent
    VARIED_FILES = auto()  # by agent
    DEFINITION = auto()  # by agent


# For each aspect, a JSON value for each subject. An aspect that has no subjects keeps its value under "".
Fingerprint = dict[Aspect, dict[str, Any]]


@dataclass(frozen=True)
class StoredAgent:
    spec: str  # as it was typed, without what --vary added
    architecture: str | None  # the name of a built-in one, or "external". None for a user's own
    knows_fields_of: list[str]  # the tools of whose results it was told the fields


@dataclass(frozen=True)
class RecordedAgent:
    """The agent of `--traces`. It is not in the grid: it has episodes only with working tools, on its own model."""

    model: str
    has_times: bool
    unrecorded_input: float  # the share that its traces do not show, and that no other agent is therefore sent
    conversations: int  # in all of its traces
    architecture: str = "tool-calling"  # unless its traces say otherwise


@dataclass(frozen=True, kw_only=True)
class RunManifest:
    started: str  # ISO 8601
    versions: dict[str, str]  # of Python and the main packages
    settings: dict[str, Any]  # of the last command. They are only ever given to a command again, to resume
    fingerprint: Fingerprint
    defaults: Defaults

    grid: Grid
    seed: int
    temperature: float
    stopping_rule: StoppingRule | None

    tasks_spec: str | None  # None if the tasks were given in Python
    tasks_hash: str
    is_demonstration: bool  # the few default questions
    tools: list[str]
    read_only: list[str]  # those of them that are known not to write, and what --read-only named
    unisolated_tools: list[str]
    model_judged: bool
    scored_by_world: bool  # what the agents did is scored, and not what they said
    may_write: bool  # its agents can change a world, or what its tools act on
    reader_version: int  # of the rules by which the user's files were read
    scoring_rules: int  # the version of the built-in rules that gave the scores, or SOME_UNSCORED
    answers: str

    prices: dict[str, Price | None]
    shown_price: Price | None  # what costs are shown at, in place of each model's own price
    token_counters: dict[str, str]  # by model
    requirements: Requirements
    slice_by: str | None
    cache_hit_rate: float | None  # that the user gave
    concurrency: int  # of the first command: so many calls may have met an empty prompt cache
    has_world: bool  # each episode is given tools of its own
    holds_conversations: bool  # every task is one
    agents: dict[str, StoredAgent]  # by label
    variants: dict[str, Variant]  # by label
    is_race: bool
    has_reused: bool  # some calls may have been taken from an earlier run
    playing_rules: int  # the version by which its episodes were played
    recorded: RecordedAgent | None = None
    learnt_from: tuple[str, ...] = ()  # the `asked` of each task that was left out, since an example shows it

    @property
    def varied(self) -> dict[str, list[str]]:
        """The values of --vary, as they were typed."""
        axes: dict[str, dict[str, None]] = {}
        for variant in self.variants.values():
            for name, text in variant.typed.items():
                axes.setdefault(name, {})[text] = None
        return {name: list(texts) for name, texts in axes.items()}

    def unvaried(self, model: str) -> str:
        """A model whose sampling is varied has a spec of its own, which ends in those settings."""
        for name in SAMPLING:
            if name in self.varied:
                model = model.partition(f":{name}=")[0]
        return model

    def setting_of(self, agent: str, name: str) -> Any:
        values = self.variants[agent].values if agent in self.variants else {}
        return values.get(name, self.settings.get(name))

    @property
    def writers(self) -> list[str]:
        """The tools that may write."""
        return [tool for tool in self.tools if self.may_write and tool not in (*self.read_only, WORKER)]

    @property
    def tasks_bring_tools(self) -> bool:
        return self.has_world or self.scored_by_world

    @property
    def apis(self) -> dict[str, ApiName]:
        """By model."""
        return self.fingerprint[Aspect.MODEL_API]

    def architecture_of(self, label: str) -> str | None:
        """The label may also be one that several variants have in common."""
        if label not in self.agents:
            related = [name for name, variant in self.variants.items() if label.startswith(variant.agent)]
            label = max(related, key=lambda name: len(self.variants[name].agent))
        return self.agents[label].architecture

    def options_of(self, label: str) -> dict[str, str]:
        """As they were typed, with those that --vary added."""
        varied = self.variants[label].typed if label in self.variants else {}
        return split_spec(self.agents[label].spec)[1] | varied

    def is_own_agent(self, label: str) -> bool:
        return self.architecture_of(label) in (None, "external")

    def is_external(self, label: str) -> bool:
        return self.architecture_of(label) == "external"

    @property
    def built_in_agents(self) -> list[str]:
        return [label for label in self.agents if not self.is_own_agent(label)]
