"""Start, resume or extend a run: what it records of itself, and what may not change."""

import json
import platform
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.code_hash import code_hash
from planfirst.experiments.experiment import Experiment, unisolated
from planfirst.experiments.models import Model
from planfirst.experiments.settings import Settings, flag_name
from planfirst.experiments.store import FILE_NAME, Cell, NotStarted, Store, reading
from planfirst.spec import split_spec
from planfirst.tasks.catalogue import SUITES, is_own_environment
from planfirst.tasks.suite import Task
from planfirst.text import digest, scrub

_IN_MEMORY = "<given in Python>"
_FIXED_SETTINGS = (
    "seed",
    "temperature",
    "max_tokens",
    "reasoning_effort",
    "extra_body",
    "max_steps",
    "timeout",
    "tool_timeout",
    "observation_limit",
)
_SCORER = "--scorer (which `planfirst rescore` can change)"
_PACKAGES = ("planfirst", "openai", "genai-prices", "tiktoken", "xllamacpp")


def with_stored_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """A command that names neither tasks nor model carries on with the run's settings, over its whole grid."""
    if not given.get("out") or not (folder := Path(given["out"]).expanduser()).joinpath(FILE_NAME).is_file():
        return dict(given)
    try:
        with reading(folder) as store:
            facts, drawn = store.facts(), len(store.tasks())
    except NotStarted:
        facts, drawn = {}, 0
    if not (stored := facts.get("settings")):
        return dict(given)
    money = {"budget": stored["budget"], "price": _prices_given_before(facts) or None}
    if {"tasks", "model"} & given.keys():
        return money | dict(given)
    for name, value in stored.items():
        if _IN_MEMORY in str(value) and name not in given:
            raise InputError(f"This run was given its {name} in Python. Resume it with the same call to compare().")
    grid = facts["grid"]
    whole = {"agents": grid["agent"], "model": grid["model"], "faults": grid["fault"], "repeats": grid["repeats"]}
    whole["limit"] = stored["limit"] and max(stored["limit"], drawn)
    whole["price"] = money["price"] or stored["price"]
    return {**stored, **whole, **given}


def _prices_given_before(facts: Mapping[str, Any]) -> list[str]:
    """Each by its model's name, so that none passes to a model that is added."""
    return [
        f"{model}={rates['input']},{rates['output']},{rates['cached']}"
        for model, price in facts["prices"].items()
        if price and price["source"] == "--price"
        for rates in price["tiers"]
    ]


def check_unchanged(experiment: Experiment, store: Store) -> dict[str, Any]:
    """Refuse an experiment that contradicts work done in the store. Gives what must stay fixed from now on."""
    fixed: dict[str, Any] = json.loads(scrub(json.dumps(_fixed_facts(experiment))))
    answered, is_scored = store.models_that_answered(), store.has_scored_episodes()
    if not (answered or is_scored):
        return fixed
    # A model that never answered has nothing to compare, so its URL may still be mended; so may an unused scorer.
    mendable = {_where(spec) for spec in experiment.models if spec not in answered} | {_SCORER * (not is_scored)}
    old_fixed = {name: value for name, value in store.facts()["fixed"].items() if name not in mendable}
    _refuse_changes(old_fixed, fixed)
    _refuse_changed_tasks(store.tasks(), experiment)
    return old_fixed | fixed


def enrol(experiment: Experiment, store: Store) -> list[Task]:
    """Record the experiment in the store. Gives the tasks to run."""
    fixed = check_unchanged(experiment, store)
    before, done = store.facts(), store.statuses()
    has_work = bool(done or store.models_that_answered())
    old_tasks = store.tasks() if has_work else []
    spending = store.spending()
    if experiment.settings.budget and None in (spending.dollars, spending.possibly_billed):
        raise InputError("Earlier calls in this run had no price or no cap, so no --budget can cover them. Drop it.")

    tasks = experiment.draw(old_tasks)
    all_tasks = list(({task.id: task for task in old_tasks} | {task.id: task for task in tasks}).values())
    store.set_tasks(all_tasks)
    prices = {spec: stored_price(model) for spec, model in experiment.models.items()}
    if has_work and not experiment.settings.price:  # keep the rates that the run started with
        prices |= {spec: price for spec, price in before["prices"].items() if price}
    store.set_facts(
        {
            "started": before.get("started", datetime.now(UTC).isoformat(timespec="seconds")),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
            "settings": _stored_settings(experiment.settings),
            "grid": _grid(experiment, before.get("grid"), done),
            "fixed": fixed,
            "tasks_hash": digest([(task.id, task.question, task.answers) for task in all_tasks]),
            "tools": list(dict.fromkeys([*before.get("tools", []), *(tool.name for tool in experiment.all_tools)])),
            "unisolated_tools": unisolated(experiment.tools),
            "model_judged": experiment.scorer.is_judge,
            "scored_by_world": experiment.suite.world is not None,
            "prices": before.get("prices", {}) | prices,
            "shown_price": experiment.shown_price and asdict(experiment.shown_price),
            "token_counter": {spec: model.counter.name for spec, model in experiment.models.items()},
        }
    )
    return tasks


def _where(model: str) -> str:
    return f"the --base-url or file of {model}"


def _fixed_facts(experiment: Experiment) -> dict[str, Any]:
    """Everything on which an episode's outcome depends, by the name that a user knows it by."""
    settings, suite = experiment.settings, experiment.suite
    name, options = split_spec(settings.tasks) if isinstance(settings.tasks, str) else ("", {})
    shape = {option: value for option, value in options.items() if option not in ("size", "path")}
    own_agents = [agent for agent in experiment.agents.values() if not agent.is_built_in]
    return {
        "--tasks": [name, shape] if name in SUITES else "your own",
        **{flag_name(setting): getattr(settings, setting) for setting in _FIXED_SETTINGS},
        "--corpus": suite.corpus and suite.corpus.fingerprint,
        "--tools": [f"{tool.usage}: {tool.description} ({tool.effects}) {tool.version}" for tool in experiment.tools],
        "the code or options of --tools": [code_hash(spec) for spec in settings.tools],
        **({"the code of --tasks": code_hash(settings.tasks)} if is_own_environment(settings.tasks) else {}),
        "--until-decided": settings.until_decided and sorted(settings.until_decided),
        "--instructions": suite.instructions,
        "--examples": [asdict(example) for example in suite.examples],
        **scorer_facts(settings.scorer or suite.scorer, experiment.judge),
        **{f"the prompt {name}": text for name, text in experiment.prompts.templates.items()},
        **{f"the prompts of {a.label}": digest(a.prompts) for a in experiment.agents.values() if a.prompts},
        **{_where(spec): model.location for spec, model in experiment.models.items()},
        **{f"the code of {agent.label}": code_hash(agent.source) for agent in own_agents},
    }


def scorer_facts(spec: Any, judge: str | None) -> dict[str, Any]:
    name, options = split_spec(spec) if isinstance(spec, str) else ("", {})
    if callable(spec) or ".py" in name:
        return {_SCORER: f"your own, {code_hash(spec)}"}
    # A judge that is not named is the first model, and another --model must not replace it unnoticed.
    return {_SCORER: f"{name}:model={judge}" if judge and "model" not in options else spec}


def stored_price(model: Model) -> dict[str, Any] | None:
    return asdict(model.price) if model.price else None


def storable(value: Any) -> Any:
    return value if value is None or isinstance(value, str) else _IN_MEMORY


def _refuse_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    changes = [
        f"{name} was {was} and is now {now}" if len(was + now) < 120 else f"{name} has changed"
        for name in new
        if name in old and (was := _shown(old[name])) != (now := _shown(new[name]))
    ]
    if changes:
        raise InputError(
            f"New episodes could not be compared with this run's old ones: {'; '.join(changes)}. "
            "Put that back, or choose a new --out."
        )


def _shown(value: Any) -> str:
    return "not set" if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)


def _refuse_changed_tasks(old_tasks: list[Task], experiment: Experiment) -> None:
    current = {task.id: task for task in experiment.suite.tasks}
    for old in old_tasks:
        new = current.get(old.id)
        if new is None and experiment.suite.shuffled:  # a smaller draw of a generated suite
            continue
        if new is None or digest(old.question, old.answers, old.private) != digest(
            new.question, new.answers, new.private
        ):
            raise InputError(
                f"--tasks has changed: task {old.id} is {'different' if new else 'gone'}. Tasks may only be added. "
                "Put it back, or choose a new --out."
            )


def _grid(experiment: Experiment, old: Mapping[str, Any] | None, done: Mapping[Cell, str]) -> dict[str, Any]:
    """What was asked for now, after whatever already has episodes."""
    asked = {"agent": experiment.agents, "model": experiment.settings.model, "fault": experiment.faults}
    grid: dict[str, Any] = {}
    for axis, values in asked.items():
        used = {*values, *(getattr(cell, axis) for cell in done)}
        grid[axis] = list(dict.fromkeys([*(value for value in (old or {}).get(axis, []) if value in used), *values]))
    grid["repeats"] = max([experiment.settings.repeats, *(cell.repeat + 1 for cell in done)])
    return grid


def _stored_settings(settings: Settings) -> dict[str, Any]:
    stored = {name: value for name, value in settings if name not in ("out", "dry_run", "ray")}
    return stored | {
        "tasks": storable(settings.tasks),
        "scorer": storable(settings.scorer),
        "agents": [storable(agent) for agent in settings.agents],
        "tools": [storable(tool) for tool in settings.tools],
    }
