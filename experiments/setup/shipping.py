"""Load one agent to answer real requests. It is loaded as an experiment is, so that it sends the same requests."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from planfirst.agents.config import AgentSpec
from planfirst.agents.external.options import is_external
from planfirst.errors import InputError, NothingWritten, unknown
from planfirst.experiments.setup.changes import changes_between
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.fingerprint import fingerprint_of
from planfirst.experiments.setup.preparation import prepare
from planfirst.experiments.setup.settings import read_settings
from planfirst.experiments.storage.manifest import GIVEN_IN_PYTHON, Aspect, RunManifest
from planfirst.experiments.storage.scorings import SCORING_ASPECTS
from planfirst.spec import split_spec
from planfirst.tasks.catalogue import SUITES
from planfirst.tasks.suite import Suite, Task
from planfirst.toolspec import Arguments, Result, Tool
from planfirst.util.background import BackgroundLoop

# A shipped agent takes these from the run that measured it.
_AS_MEASURED = (
    *("tools", "read_only", "corpus", "instructions", "examples", "shots", "prompts", "answers", "distractor_tools"),
    *("max_steps", "timeout", "tool_timeout", "tool_retries", "observation_limit"),
    *("base_url", "api", "temperature", "max_tokens", "reasoning_effort", "extra_body", "service_tier"),
    *("request_timeout", "retries"),
)
SETTINGS = ("model", *_AS_MEASURED, "budget", "price", "concurrency", "rpm", "tpm", "tool_rpm")

_NO_TASK = Task("request", "")
_MAY_DIFFER = (Aspect.SUITE, Aspect.MODEL_LOCATION, *SCORING_ASPECTS)


def prepare_agent(
    agent: AgentSpec, given: Mapping[str, Any], loop: BackgroundLoop, measured: RunManifest | None = None
) -> Experiment:
    for name in given:
        if name not in SETTINGS:
            raise unknown("setting for an agent:", name, SETTINGS)
    if isinstance(agent, str) and is_external(agent):
        raise InputError(f"{agent} is your own program. Ship it as it is.")
    stored = _as_measured(agent, given, measured) if measured else {"tasks": Suite([_NO_TASK])}
    given = {name: value for name, value in given.items() if value is not None}
    fixed = {"agents": [agent], "faults": "none", "allow_side_effects": True, "budget": None}
    if measured and isinstance(agent, str) and (variant := measured.variants.get(agent)):
        fixed |= {"agents": [variant.agent], "vary": {n: text for n, text in variant.typed.items() if n not in given}}
    experiment = prepare(read_settings({**stored, **given, **fixed}), loop, measured)
    config, *others = experiment.agents.values()
    if others or len(experiment.settings.model) > 1:
        raise InputError("An Agent is one architecture on one model. Name one of each.")
    if config.is_oracle:
        raise InputError(f"{config.label} is told the right answer, so it cannot be shipped. Change its evaluator.")
    if measured:
        _warn_of_changes(experiment, measured)
    experiment = experiment.for_agent(config.label)
    tools = list(map(_for_service, experiment.tools))
    prices = measured.prices if measured and "price" not in given else {}
    models = {spec: replace(model, price=prices.get(spec, model.price)) for spec, model in experiment.models.items()}
    return replace(experiment, tools=tools, models=models)


def _for_service(tool: Tool) -> Tool:
    """A reset is for experiments: here it would wipe real data before each request."""
    if not tool.needs_approval:
        return replace(tool, reset=None)
    warnings.warn(f"{tool.name} needs approval, and an Agent has nobody to ask, so it will never run.", stacklevel=1)

    async def refuse(arguments: Arguments) -> Result:
        raise NothingWritten(f"{tool.name} needs a person's approval, which cannot be given here. It was not run.")

    return replace(tool, reset=None, run=refuse)


def _as_measured(agent: AgentSpec, given: Mapping[str, Any], manifest: RunManifest) -> dict[str, Any]:
    label, grid = agent if isinstance(agent, str) else getattr(agent, "__name__", "agent"), manifest.grid
    if label not in grid.agents and f"{label} (own)" not in grid.agents:
        raise unknown("agent in this run:", label, grid.agents, "For another, use planfirst.Agent.")
    if manifest.tasks_bring_tools and not given.get("tools"):
        raise InputError(
            "This run's tools belong to its tasks, and cannot be shipped. Give your real ones, with tools=."
        )
    if len(grid.models) > 1 and not given.get("model"):
        raise InputError(f"This run has several models. Add model=, with one of: {', '.join(grid.models)}.")
    stored = {name: manifest.settings.get(name) for name in _AS_MEASURED}
    if GIVEN_IN_PYTHON in manifest.settings["tools"] and "tools" not in given:
        raise InputError("This run was given its tools in Python. Give them again, with tools=[...].")
    if "tools" in given:  # what was said of a mock may not hold for the real tool of that name
        del stored["read_only"]
    stored["model"] = grid.models[0]
    is_built_in = manifest.tasks_spec and split_spec(manifest.tasks_spec)[0] in SUITES
    if is_built_in and not manifest.tasks_bring_tools:  # it has documents and tools of its own
        return stored | {name: manifest.settings[name] for name in ("tasks", "seed", "limit")}
    return stored | {"tasks": Suite([_NO_TASK], instructions=manifest.defaults.instructions or "")}


def _warn_of_changes(experiment: Experiment, manifest: RunManifest) -> None:
    now = {aspect: values for aspect, values in fingerprint_of(experiment).items() if aspect not in _MAY_DIFFER}
    now[Aspect.SETTING] = {name: value for name, value in now[Aspect.SETTING].items() if name in _AS_MEASURED}
    del now[Aspect.SETTING]["timeout"]  # it changes no request
    if changes := changes_between(manifest.fingerprint, now):
        warnings.warn(f"This agent is not quite the one that was measured: {'; '.join(changes)}.", stacklevel=1)
