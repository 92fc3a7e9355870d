"""From `--agents` values to agents that are ready to run."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from planfirst.agents.architecture import Architecture, Options
from planfirst.agents.external.agent import ExternalAgent
from planfirst.agents.external.options import EXTERNAL, ExternalOptions
from planfirst.agents.external.proxy import Proxy
from planfirst.agents.registry import AGENTS
from planfirst.episode import Agent, Episode
from planfirst.errors import InputError, unknown
from planfirst.prompts import read_prompts
from planfirst.spec import options_of, read_options, split_spec
from planfirst.util.text import scrub
from planfirst.util.user_code import UserCode

AgentSpec = str | Callable[..., Any]

_EXTERNAL_HINT = "For a function from question to answer, write external:call=FILE.py:function."


@dataclass(frozen=True)
class AgentConfig:
    label: str  # as typed, but for any secret
    architecture: Architecture
    options: Options  # defaults included
    prompts: Mapping[str, str]  # its own templates, over the run's
    source: AgentSpec
    proxy: Proxy | None = None  # for a user's own agent
    varied_settings: Mapping[str, Any] = field(default_factory=dict)  # that take the place of the run's

    @property
    def spec(self) -> str:
        """As it was typed, but for any secret."""
        return scrub(self.source) if isinstance(self.source, str) else getattr(self.source, "__name__", "agent")

    @property
    def architecture_name(self) -> str | None:
        """None for a user's own."""
        if self.external:
            return EXTERNAL
        return next((name for name, architecture in AGENTS.items() if architecture == self.architecture), None)

    @property
    def option_names(self) -> Collection[str]:
        return vars(self.external.options) if self.external else self.options

    def value_of(self, option: str) -> Any:
        return getattr(self.external.options, option) if self.external else self.options[option]

    @property
    def agent(self) -> Agent:
        if self.external:  # it holds the conversation itself, so that one worker plays all of it
            return self.external
        agent = partial(Episode.converse, agent=partial(self.architecture.run, **self.options))
        return partial(self.proxy.run_in_process, agent) if self.proxy else agent

    @property
    def external(self) -> ExternalAgent | None:
        return self.architecture.run if isinstance(self.architecture.run, ExternalAgent) else None

    @property
    def is_oracle(self) -> bool:
        return self.architecture.is_oracle(self.options)

    @property
    def is_built_in(self) -> bool:
        return self.architecture in AGENTS.values()

    @property
    def other_models(self) -> list[str]:
        return [self.options[name] for name in self.architecture.model_options if self.options[name]]


def read_agents(specs: Sequence[AgentSpec], code: UserCode, stored_built_in: Collection[str]) -> dict[str, AgentConfig]:
    """`stored_built_in` holds the labels of the built-in agents that a resumed run already has."""
    proxy = Proxy()
    configs = [_read_agent(spec, code, proxy) for spec in specs]
    taken = {*stored_built_in, *(config.label for config in configs if config.is_built_in)}
    agents = {}
    for config in configs:
        if config.label in taken and not config.is_built_in:  # or it would inherit the built-in agent's episodes
            config = replace(config, label=f"{config.label} (own)")
        if config.label in agents:
            raise InputError(f"Two agents are called {config.label}. Rename one.")
        agents[config.label] = config
    return agents


def with_options(config: AgentConfig, typed: Mapping[str, str]) -> AgentConfig:
    """`default` keeps an option as it is."""
    name, given = split_spec(config.label)
    typed = {option: text for option, text in typed.items() if text != "default"}
    if external := config.external:
        options = replace(external.options, **read_options(name, ExternalOptions, typed))
        return replace(config, architecture=_external(options, external.proxy))
    given = {option: text for option, text in given.items() if option in config.options}
    return replace(config, options={**config.options, **read_options(name, config.architecture.run, given | typed)})


def _external(options: ExternalOptions, proxy: Proxy) -> Architecture:
    return Architecture(ExternalAgent(options, proxy), lambda steps, _: (1, options.max_calls))


def _read_agent(spec: AgentSpec, code: UserCode, proxy: Proxy) -> AgentConfig:
    label = spec if isinstance(spec, str) else getattr(spec, "__name__", "agent")
    name, given = split_spec(label)
    if spec == label and name == EXTERNAL:
        options = ExternalOptions(**read_options(name, ExternalOptions, given))
        return AgentConfig(scrub(label), _external(options, proxy), {}, {}, spec)
    if is_own := callable(spec) or ".py" in name:
        function = spec if callable(spec) else code.function(name)
        if not inspect.iscoroutinefunction(function) or not inspect.signature(function).parameters:
            raise InputError(f"The agent {label} must be written as `async def agent(episode)`. {_EXTERNAL_HINT}")
        architecture = Architecture(function)
    elif name in AGENTS:
        architecture = AGENTS[name]
    else:
        raise unknown("agent", name, [*AGENTS, EXTERNAL], "Or give your own as FILE.py:function.")
    defaults = {option: parameter.default for option, parameter in options_of(architecture.run).items()}
    prompts = {} if "prompts" in defaults else read_prompts(given.pop("prompts", None))
    chosen = defaults | read_options(name, architecture.run, given)
    return AgentConfig(scrub(label), architecture, chosen, prompts, spec, proxy if is_own else None)
