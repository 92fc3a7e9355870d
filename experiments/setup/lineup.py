"""The agents of a run, by their labels."""

import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from planfirst.agents.external.proxy import Proxy
from planfirst.errors import InputError
from planfirst.experiments.setup.settings import Settings, read_settings
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.runtime.config import AgentConfig, read_agent
from planfirst.runtime.definition import AgentDefinition
from planfirst.runtime.settings import Limits, PromptSettings
from planfirst.spec import flag_name, split_spec
from planfirst.tasks.catalogue import SUITES
from planfirst.util.user_code import UserCode


def read_agents(settings: Settings, code: UserCode, stored_built_in: Collection[str]) -> dict[str, AgentConfig]:
    """`stored_built_in` holds the labels of the built-in agents that a resumed run already has."""
    proxy = Proxy()
    configs = [read_agent(spec, code, proxy) for spec in settings.agents]
    taken = {*stored_built_in, *(config.label for config in configs if config.is_built_in)}
    agents = {}
    for config in configs:
        if config.label in taken and not config.is_built_in:  # or it would inherit the built-in agent's episodes
            config = replace(config, label=f"{config.label} (own)")
        if config.label in agents:
            raise InputError(f"Two agents are called {config.label}. Give one another name, with :name=LABEL.")
        agents[config.label] = config
    return agents


def with_settings_of_files(settings: Settings, agents: Iterable[AgentConfig]) -> Settings:
    """All agents meet the same model and tools. Where the run names none, they are those of its definitions."""
    taken: dict[str, Any] = {}
    for config in agents:
        for name, value in _shared_settings(config.file, settings).items() if config.file else ():
            if name not in settings.model_fields_set and taken.setdefault(name, value) != value:
                raise InputError(
                    f"The agents' files differ in {name}, which a run's agents share. Give {flag_name(name)}."
                )
    if not taken:
        return settings
    return read_settings({name: getattr(settings, name) for name in settings.model_fields_set} | taken)


def check_files(settings: Settings, agents: Collection[AgentConfig], resumed: RunManifest | None) -> None:
    """A definition is not measured as something else, and no flag is ignored in silence."""
    files = {config.label: config.file for config in agents if config.file}
    if resumed:
        differences = {label: _find_difference(file, settings) for label, file in files.items()}
        is_usual = any(differences[label] for label in files if label in resumed.agents)
        for label, name in differences.items():
            if name and not is_usual:
                raise InputError(
                    f"{label} has another {name} than this run, whose agents share one. Choose a new --out."
                )
    elif len(files) == len(agents):
        for name in sorted(settings.model_fields_set & {*Limits.model_fields, *PromptSettings.model_fields}):
            if any(file.settings.get(name) != getattr(settings, name) for file in files.values()):
                warnings.warn(f"{flag_name(name)} is not applied: an agent's file keeps its own.", stacklevel=1)


def _find_difference(file: AgentDefinition, settings: Settings) -> str | None:
    if not set(file.server.model) <= set(settings.model):
        return "model"
    return next((name for name, value in file.sampling if value != getattr(settings, name)), None)


def _shared_settings(file: AgentDefinition, settings: Settings) -> dict[str, Any]:
    shared: dict[str, Any] = {}
    if "model" not in settings.model_fields_set or settings.model == file.server.model:
        shared |= dict(file.server) | dict(file.sampling)
    if "tools" not in settings.model_fields_set:
        shared |= {"tools": file.tools.tools, "read_only": file.tools.read_only}
    if not (isinstance(settings.tasks, str) and split_spec(settings.tasks)[0] in SUITES):  # a suite has its own pages
        shared["corpus"] = file.tools.corpus
    return shared
