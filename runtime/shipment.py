"""Load one agent to answer real requests. It is defined as in an experiment, so that it sends the same requests."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from planfirst.agents.external.options import is_external
from planfirst.agents.external.proxy import Proxy
from planfirst.errors import InputError
from planfirst.models.apis.catalogue import ApiName
from planfirst.models.model import Model
from planfirst.models.providers import read_environment
from planfirst.prompts import exact_answer_prompts
from planfirst.runtime.config import AgentConfig, AgentSpec, read_agent, read_agent_file
from planfirst.runtime.defaults import Defaults, fill_defaults
from planfirst.runtime.defining import settings_of
from planfirst.runtime.loaded import LoadedAgent, load_agent
from planfirst.runtime.models import check_base_url, check_native_calls, read_models
from planfirst.runtime.settings import AgentSettings, as_text, split_at_commas
from planfirst.runtime.shapes import infer_shapes, results_in
from planfirst.runtime.tools import added_tools, load_tools
from planfirst.tools.corpus import Source
from planfirst.tools.documents import documents
from planfirst.toolspec import Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.user_code import UserCode

_ONLY_ONE = "An Agent is one architecture on one model. Name one of each."


@dataclass(frozen=True)
class Shipment:
    agent: LoadedAgent
    settings: AgentSettings
    models: dict[str, Model]


def read_keywords(given: Mapping[str, Any], stored: Mapping[str, Any] = {}) -> AgentSettings:
    """What is given wins over what a run or a file has stored."""
    given = {name: value for name, value in given.items() if value is not None}
    if "tools" in given:  # what was said of a mock may not hold for the real tool of that name
        stored = {**stored, "read_only": None}
    if split_at_commas(given.get("model", stored.get("model"))) != stored.get("model"):
        stored = {**stored, "price": None}
    return AgentSettings.read({**stored, **given}, "setting for an agent:")


def ship_spec(spec: AgentSpec, given: Mapping[str, Any], loop: BackgroundLoop) -> Shipment:
    spec, code = as_text(spec), UserCode()
    read_environment()  # so that a secret is redacted even in an error
    if len(split_at_commas(spec)) != 1:
        raise InputError(_ONLY_ONE)
    check_shippable(spec)
    return _ship_config(read_agent(spec, code), given, loop, code)


def ship_file(path: Path, given: Mapping[str, Any], loop: BackgroundLoop) -> Shipment:
    code = UserCode()
    return _ship_config(read_agent_file(path, str(path), {}, code, Proxy()), given, loop, code)


def check_shippable(spec: AgentSpec) -> None:
    if isinstance(spec, str) and is_external(spec):
        raise InputError(f"{spec} is your own program. Ship it as it is.")


def _ship_config(config: AgentConfig, given: Mapping[str, Any], loop: BackgroundLoop, code: UserCode) -> Shipment:
    file = config.file
    settings = read_keywords(given, file.settings if file else {})
    corpus = corpus_of(settings, file.not_documents, file.tools.corpus) if file else corpus_of(settings, ())
    tools = load_tools(settings, corpus, loop, code)
    if file is None:
        return ship(config, settings, Defaults(), tools)
    offered = {tool.name for tool in (*tools, *added_tools(tools, file.tools.distractor_tools))}
    missing = [name for name in file.tool_texts if name not in offered]
    if missing and not given.keys() & {"tools", "corpus"}:
        raise InputError(
            f"{config.spec} does not say where these tools are: {', '.join(missing)}. Give them, with tools=."
        )
    shipment = ship(overridden(config, settings, given), settings, Defaults(), tools)
    return remember(shipment, given, file.quirks, holds_conversations=file.holds_conversations)


def corpus_of(settings: AgentSettings, not_documents: Sequence[str], measured: str | None = None) -> Source | None:
    """`measured` is where the corpus was when those files were named. It may have been copied since."""
    if not settings.corpus:
        return None
    folder = Path(settings.corpus).expanduser()
    left_out = [Path(name) for name in (*not_documents, settings.examples) if name]
    if measured:
        left_out += [folder / os.path.relpath(file, measured) for file in left_out]
    return documents(folder, left_out)


def overridden(config: AgentConfig, settings: AgentSettings, given: Mapping[str, Any]) -> AgentConfig:
    """A keyword wins over the agent's own setting too."""
    keywords = {name: getattr(settings, name) for name, value in given.items() if value is not None}
    return replace(config, own_settings={**config.own_settings, **keywords})


def ship(
    config: AgentConfig,
    settings: AgentSettings,
    chosen: Defaults,
    tools: Sequence[Tool],
    apis: Mapping[str, ApiName] = {},
) -> Shipment:
    own = settings_of(config, settings)
    if len(own.model) > 1:
        raise InputError(_ONLY_ONE)
    if config.is_oracle:
        raise InputError(f"{config.label} is told the right answer, so it cannot be shipped. Change its evaluator.")
    if own.answers == "short":
        chosen = replace(chosen, prompts=exact_answer_prompts() | chosen.prompts)
    defaults = fill_defaults(chosen, tools, own.distractor_tools)
    # A reset is for experiments: here it would wipe real data before each request.
    agent = load_agent(config, settings, defaults, [replace(tool, reset=None) for tool in tools])
    if defaults.shapes is None:
        agent = agent.with_shapes(infer_shapes(tools, results_in(agent.definition.examples)))
    # Its budget is for each request, and is checked with that.
    models = read_models([*own.model, *config.other_models], own.model_copy(update={"budget": None}), apis)
    check_base_url(own, models.values())
    for model in models.values():
        model.check_key()
    check_native_calls(config, models[own.model[0]])
    return Shipment(agent, own, models)


def remember(
    shipment: Shipment, given: Mapping[str, Any], quirks: Mapping[str, Any], *, holds_conversations: bool
) -> Shipment:
    """Add what was learnt when it was measured."""
    if given.keys() & {"max_tokens", "temperature", "base_url", "api"}:  # it may no longer hold
        quirks = {}
    learnt = {"quirks": quirks, "holds_conversations": holds_conversations}
    definition = shipment.agent.definition.model_copy(update=learnt)
    return replace(shipment, agent=replace(shipment.agent, definition=definition))
