"""An agent as a stored run measured it: to ship at once, or to export as a definition."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.experiments.runner.resume import given_prices
from planfirst.experiments.setup.changes import changes_between
from planfirst.experiments.setup.fingerprint import agent_fingerprint, tool_fingerprint
from planfirst.experiments.setup.material import not_documents
from planfirst.experiments.setup.varying import varied_agents
from planfirst.experiments.storage.database import reading
from planfirst.experiments.storage.manifest import (
    GIVEN_IN_PYTHON,
    PLAYING_RULES,
    SAMPLING,
    Aspect,
    Fingerprint,
    RunManifest,
)
from planfirst.models.quirks import ServerQuirks
from planfirst.runtime.config import AgentConfig, AgentSpec, read_agent
from planfirst.runtime.defaults import fill_defaults
from planfirst.runtime.defining import define
from planfirst.runtime.definition import AgentDefinition
from planfirst.runtime.definition_file import with_paths_changed
from planfirst.runtime.paths import unambiguous
from planfirst.runtime.settings import HAS_SECRETS, AgentSettings, TrafficSettings
from planfirst.runtime.shipment import Shipment, check_shippable, corpus_of, overridden, read_keywords, remember, ship
from planfirst.runtime.tools import load_tools, offer_tools
from planfirst.spec import split_spec
from planfirst.task_input import USUAL_MAX_STEPS, is_capable
from planfirst.tasks.catalogue import SUITES, load_suite
from planfirst.tasks.suite import Draw, Suite
from planfirst.tools.corpus import Source
from planfirst.tools.distractors import distractors
from planfirst.util.background import BackgroundLoop
from planfirst.util.user_code import UserCode


@dataclass(frozen=True)
class _Measured:
    manifest: RunManifest
    config: AgentConfig
    settings: dict[str, Any]  # as they were stored
    suite: Suite  # for its documents and tools, if it is a built-in one
    quirks: dict[str, ServerQuirks]


def ship_from_run(folder: Path, agent: AgentSpec, given: Mapping[str, Any], loop: BackgroundLoop) -> Shipment:
    code = UserCode()
    measured = _read_measured(folder, agent, given.get("model"), code)
    manifest, suite = measured.manifest, measured.suite
    if manifest.tasks_bring_tools and not given.get("tools"):
        raise InputError(
            "This run's tools belong to its tasks, and cannot be shipped. Give your real ones, with tools=."
        )
    if GIVEN_IN_PYTHON in manifest.settings["tools"] and "tools" not in given:
        raise InputError("This run was given its tools in Python. Give them again, with tools=[...].")
    settings = read_keywords(given, measured.settings)
    corpus = corpus_of(settings, not_documents(manifest.settings), manifest.settings["corpus"]) or suite.corpus
    tools = load_tools(settings, corpus, loop, code, suite.tools)
    config = overridden(measured.config, settings, given)
    shipment = ship(config, settings, manifest.defaults, tools, manifest.apis)

    defaults = fill_defaults(manifest.defaults, tools, settings.distractor_tools)
    offered = offer_tools(tools, settings.distractor_tools, defaults.tools, {})
    now = agent_fingerprint(settings, manifest.defaults, [measured.config], code, "question")
    now[Aspect.MODEL_API] = {spec: model.api for spec, model in shipment.models.items()}
    _warn_of_changes(manifest, now | tool_fingerprint(settings, offered, corpus, code))
    return remember(shipment, given, measured.quirks, holds_conversations=manifest.holds_conversations)


def measured_definition(
    folder: Path, agent: str, model: str | None, pages_file: Path
) -> tuple[AgentDefinition, Source | None]:
    """Give what its file holds, and any documents of a suite's, which it expects to find beside it, in `pages_file`.

    No tool is loaded, and no key is needed.
    """
    code = UserCode()
    measured = _read_measured(folder, agent, model, code)
    manifest, config, suite = measured.manifest, measured.config, measured.suite
    if config.is_oracle:
        raise InputError(f"{config.label} is told the right answer, so it cannot be shipped. Change its evaluator.")
    # These stay as they were stored, since they may lack a secret.
    as_stored = {name: measured.settings.get(name) for name in AgentSettings.marked(HAS_SECRETS)}
    settings = AgentSettings.read(measured.settings | dict.fromkeys(as_stored)).model_copy(update=as_stored)
    _warn_of_changes(manifest, agent_fingerprint(settings, manifest.defaults, [config], code, "question"))

    corpus = None if settings.corpus else suite.corpus
    suites_tools = [spec for spec in suite.tools if spec != "wikipedia" or not (corpus or settings.corpus)]
    specs = [spec for spec in (*suites_tools, *settings.tools) if spec != GIVEN_IN_PYTHON]
    apis = {manifest.apis.get(spec) for spec in (*settings.model, *config.other_models)}
    resolved = {
        "tools": list(dict.fromkeys(specs)),
        "corpus": pages_file.name if corpus else settings.corpus,
        "api": settings.api or (apis.pop() if len(apis) == 1 else None),
    }
    definition = define(config, settings.model_copy(update=resolved), manifest.defaults, "question")
    max_steps = definition.limits.max_steps or manifest.defaults.max_steps or USUAL_MAX_STEPS
    unused_tools = {tool.name for tool in distractors(200)[definition.tools.distractor_tools :]}
    changes = {
        "limits": definition.limits.model_copy(update={"max_steps": max_steps}),
        "tool_texts": {name: text for name, text in definition.tool_texts.items() if name not in unused_tools},
        "prompts": {name: text for name, text in definition.prompts.items() if config.architecture.uses(name)},
        "quirks": {spec: quirks.without_history() for spec, quirks in measured.quirks.items() if quirks.changes()},
        "holds_conversations": manifest.holds_conversations,
        "not_documents": not_documents(manifest.settings) if settings.corpus else (),
    }
    if definition.examples_are_optional and all(map(is_capable, (*settings.model, *config.other_models))):
        changes |= {"examples": (), "examples_are_optional": False}
    return with_paths_changed(definition.model_copy(update=changes), partial(unambiguous, pages_file)), corpus


def pages_as_lines(corpus: Source) -> str:
    return "".join(json.dumps({"title": page.title, "sentences": page.sentences}) + "\n" for page in corpus.pages())


def _read_measured(folder: Path, agent: AgentSpec, model: str | None, code: UserCode) -> _Measured:
    with reading(folder) as store:
        manifest, quirks = store.manifest(), store.all_quirks()
    if len(manifest.grid.models) > 1 and not model:
        raise InputError(f"This run has several models. Add model=, with one of: {', '.join(manifest.grid.models)}.")
    config = _read_config(manifest, agent, code)
    specs = [model if isinstance(model, str) else manifest.grid.models[0], *config.other_models]
    settings = {
        name: manifest.settings.get(name) for name in AgentSettings.model_fields.keys() - TrafficSettings.model_fields
    }
    settings |= {"model": specs[:1], "answers": manifest.answers, "price": given_prices(manifest, specs) or None}
    # A model whose sampling is varied has a spec of its own.
    varied = "".join(f":{name}={config.own_settings[name]}" for name in SAMPLING if name in config.own_settings)
    own_quirks = {spec: learnt for spec in specs if (learnt := quirks.get(spec + varied) or quirks.get(spec))}
    return _Measured(manifest, config, settings, _built_in_suite(manifest), own_quirks)


def _read_config(manifest: RunManifest, agent: AgentSpec, code: UserCode) -> AgentConfig:
    name = agent if isinstance(agent, str) else getattr(agent, "__name__", "agent")
    label = f"{name} (own)" if callable(agent) and f"{name} (own)" in manifest.agents else name
    if label not in manifest.agents:
        raise unknown("agent in this run:", label, manifest.agents, "For another, use planfirst.Agent.")
    stored = manifest.agents[label]
    check_shippable(stored.spec)
    if isinstance(agent, str) and stored.architecture is None and "." not in stored.spec:
        raise InputError(f"{label} was given in Python. Give that function itself, or put it in a file.")
    config = read_agent(agent if callable(agent) else stored.spec, code)
    variant = manifest.variants.get(label)
    axes = {axis: [text] for axis, text in variant.typed.items()} if variant else {}
    (config,) = varied_agents({config.label: config}, axes)[0].values()
    return replace(config, label=label)


def _built_in_suite(manifest: RunManifest) -> Suite:
    spec = manifest.tasks_spec
    if not spec or split_spec(spec)[0] not in SUITES or manifest.tasks_bring_tools:
        return Suite([])
    return load_suite(spec, Draw(manifest.seed, manifest.settings["limit"]))


def _warn_of_changes(manifest: RunManifest, now: Fingerprint) -> None:
    del now[Aspect.SETTING]["timeout"]  # it changes no request
    changes = list(changes_between(manifest.fingerprint, now))
    if manifest.playing_rules != PLAYING_RULES:
        changes.append("an earlier release measured it, and CHANGELOG.md says how agents have changed since")
    if changes:
        warnings.warn(f"This agent is not quite the one that was measured: {'; '.join(changes)}.", stacklevel=1)
