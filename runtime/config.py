"""From a spec, such as `react:keep_last=3` or `agent.toml`, to an architecture with its options."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from planfirst.agents.architecture import Architecture, Options
from planfirst.agents.external.agent import ExternalAgent
from planfirst.agents.external.options import EXTERNAL, ExternalOptions
from planfirst.agents.external.proxy import Proxy
from planfirst.agents.registry import AGENTS
from planfirst.episode import Agent
from planfirst.errors import InputError, unknown
from planfirst.playing import converse
from planfirst.prompts import read_prompts
from planfirst.runtime.definition import AgentDefinition
from planfirst.runtime.definition_file import SUFFIX, read_definition
from planfirst.runtime.settings import PromptSettings
from planfirst.spec import options_of, read_options, split_spec
from planfirst.util.text import scrub
from planfirst.util.user_code import UserCode

AgentSpec = str | Callable[..., Any]

OWN_SETTINGS = ("shots", "examples", "instructions")  # any agent takes these, in place of the run's

_EXTERNAL_HINT = "For a function from question to answer, write external:call=FILE.py:function."
_YES_OR_NO = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")


@dataclass(frozen=True)
class AgentConfig:
    label: str  # its `name`, or else its spec
    spec: str  # as typed, but for any secret
    source: AgentSpec  # its function, or what names it
    architecture: Architecture
    options: Options  # defaults included
    prompts: Mapping[str, str] = field(default_factory=dict)  # its own templates, over the run's
    own_settings: Mapping[str, Any] = field(default_factory=dict)  # that take the place of the run's
    file: AgentDefinition | None = None  # that it was read from
    proxy: Proxy | None = None  # for a user's own agent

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
        agent = partial(converse, agent=partial(self.architecture.run, **self.options))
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

    @property
    def embedding_models(self) -> list[str]:
        return [self.external.options.embeddings] if self.external and self.external.options.embeddings else []


def read_agent(given: AgentSpec, code: UserCode, proxy: Proxy | None = None) -> AgentConfig:
    """Agents that run together share a proxy."""
    proxy = proxy or Proxy()
    spec = given if isinstance(given, str) else getattr(given, "__name__", "agent")
    name, typed = split_spec(spec)
    if callable(given):
        config = _own_agent(given, given, spec, proxy)
    elif name == EXTERNAL:
        return _external_agent(spec, typed, proxy)
    elif name.lower().endswith(SUFFIX):
        return read_agent_file(Path(name).expanduser(), spec, typed, code, proxy)
    else:
        config = _named_agent(name, spec, code, proxy)
    return _with_typed(config, typed)


def read_agent_file(path: Path, spec: str, typed: Mapping[str, str], code: UserCode, proxy: Proxy) -> AgentConfig:
    definition = read_definition(path)
    config = _named_agent(definition.architecture, spec, code, proxy)
    options = {name: _as_typed(value) for name, value in definition.options.items()}
    return _with_typed(replace(config, source=definition.architecture, file=definition), options | dict(typed))


def with_options(config: AgentConfig, typed: Mapping[str, str]) -> AgentConfig:
    """`default` keeps an option as it is."""
    typed = {option: text for option, text in typed.items() if text != "default"}
    if external := config.external:
        options = replace(external.options, **read_options(EXTERNAL, ExternalOptions, typed))
        return replace(config, architecture=_external(options, external.proxy))
    given = {option: text for option, text in split_spec(config.spec)[1].items() if option in config.options}
    return replace(config, options={**config.options, **_read_options(config, given | typed)})


def _named_agent(name: str, spec: str, code: UserCode, proxy: Proxy) -> AgentConfig:
    if ".py" in name:
        return _own_agent(code.function(name), spec, spec, proxy)
    if name not in AGENTS:
        raise unknown("agent", name, [*AGENTS, EXTERNAL], "Or give your own as FILE.py:function, or as agent.toml.")
    return _with_default_options(AGENTS[name], spec, spec)


def _own_agent(function: Callable[..., Any], source: AgentSpec, spec: str, proxy: Proxy) -> AgentConfig:
    if not inspect.iscoroutinefunction(function) or not inspect.signature(function).parameters:
        raise InputError(f"The agent {spec} must be written as `async def agent(episode)`. {_EXTERNAL_HINT}")
    return replace(_with_default_options(Architecture(function), source, spec), proxy=proxy)


def _with_default_options(architecture: Architecture, source: AgentSpec, spec: str) -> AgentConfig:
    options = {option: parameter.default for option, parameter in options_of(architecture.run).items()}
    return AgentConfig(scrub(spec), scrub(spec), source, architecture, options)


def _external_agent(spec: str, typed: Mapping[str, str], proxy: Proxy) -> AgentConfig:
    """Its `instructions=true` means that it is told the run's. A file means that it is told those."""
    own = {name: text for name, text in typed.items() if name in ("name", *OWN_SETTINGS)}
    options = {name: text for name, text in typed.items() if name not in own}
    if "instructions" in own:
        options["instructions"] = own.pop("instructions") if own["instructions"].lower() in _YES_OR_NO else "true"
    architecture = _external(ExternalOptions(**read_options(EXTERNAL, ExternalOptions, options)), proxy)
    return _with_own_settings(AgentConfig(scrub(spec), scrub(spec), spec, architecture, {}), own)


def _external(options: ExternalOptions, proxy: Proxy) -> Architecture:
    return Architecture(ExternalAgent(options, proxy), lambda steps, _: (1, options.max_calls))


def _with_typed(config: AgentConfig, typed: Mapping[str, str]) -> AgentConfig:
    """A function's own parameter comes before an option of ours by that name."""
    ours = {name: text for name, text in typed.items() if name in ("name", "prompts", *OWN_SETTINGS)}
    ours = {name: text for name, text in ours.items() if name not in config.options}
    options = _read_options(config, {name: text for name, text in typed.items() if name not in ours})
    config = replace(config, options={**config.options, **options}, prompts=read_prompts(ours.pop("prompts", None)))
    return _with_own_settings(config, ours)


def _with_own_settings(config: AgentConfig, typed: dict[str, str]) -> AgentConfig:
    label = typed.pop("name", config.label).strip()
    if not label:
        raise InputError(f"{config.spec} has an empty name. Write name=LABEL.")
    settings = PromptSettings.read(typed)
    return replace(config, label=label, own_settings={name: getattr(settings, name) for name in typed})


def _read_options(config: AgentConfig, typed: Mapping[str, str]) -> dict[str, Any]:
    return read_options(split_spec(config.spec)[0], config.architecture.run, typed)


def _as_typed(value: object) -> str:
    return "+".join(map(str, value)) if isinstance(value, list) else str(value)
