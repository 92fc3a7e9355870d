"""Refuse to resume a run with an experiment whose episodes could not be compared with the stored ones."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.setup.dependencies import Dependency
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.fingerprint import fingerprint_of
from planfirst.experiments.storage.manifest import BUILT_IN_AGENT, Aspect, Fingerprint
from planfirst.experiments.storage.store import Store
from planfirst.runtime.settings import Limits, SamplingSettings
from planfirst.spec import flag_name
from planfirst.tasks.suite import Suite, Task
from planfirst.util.text import scrub

# What users call each aspect. {} is its subject.
_NAMES = {
    Aspect.SUITE: "--tasks",
    Aspect.CORPUS: "--corpus",
    Aspect.INSTRUCTIONS: "--instructions",
    Aspect.EXAMPLES: "--examples",
    Aspect.PROMPT: "the prompt {}",
    Aspect.MODEL_LOCATION: "the --base-url or file of {}",
    Aspect.MODEL_API: "the --api of {}",
    Aspect.TOOLS: "what the agents are told of --tools",
    Aspect.TOOL_CODE: "the code or options of --tools",
    Aspect.TASK_CODE: "the code of --tasks",
    Aspect.SCORER: "--scorer (which `planfirst rescore` can change)",
    Aspect.JUDGE: "--judge (which `planfirst rescore` can change)",
    Aspect.AGENT_CODE: "the code of {}",
    Aspect.AGENT_PROMPTS: "the prompts of {}",
    Aspect.VARIED_FILES: "the instructions or prompts of {}",
    Aspect.DEFINITION: "the definition of {}",
}
_DEPENDANTS = {
    Aspect.TOOL_DEPENDENCIES: "--tools",
    Aspect.TASK_DEPENDENCIES: "--tasks",
    Aspect.SCORER_DEPENDENCIES: "--scorer",
    Aspect.AGENT_DEPENDENCIES: "the agent {}",
}
_HASH = re.compile("[0-9a-f]{32}")


def check_unchanged(experiment: Experiment, store: Store) -> Fingerprint:
    """Give the fingerprint that the run must keep from now on."""
    new = fingerprint_of(experiment)
    if not store.has_work():
        return new
    old = _enforced_fingerprint(store)
    if changes := changes_between(old, new):
        hint = "Put that back, or choose a new --out."
        if Aspect.SUITE in changes.values() and "tasks" not in experiment.settings.model_fields_set:
            hint = "A command that gives --model needs the run's other flags too. Add them, or give only --out."
        elif {Aspect.TOOLS, Aspect.TOOL_CODE} & {*changes.values()}:
            hint += " `planfirst diff` then compares the two runs."
        elif {Aspect.AGENT_CODE, Aspect.AGENT_DEPENDENCIES} & {*changes.values()}:
            hint += " To run a changed agent beside the others, rename its function and give --agents."
        raise InputError(f"New episodes could not be compared with this run's old ones: {'; '.join(changes)}. {hint}")
    _check_tasks(store.tasks(), experiment.suite)
    return {aspect: old.get(aspect, {}) | new.get(aspect, {}) for aspect in old | new}


def changes_between(old: Fingerprint, new: Fingerprint) -> dict[str, Aspect]:
    """Each change in words, with its aspect."""
    changes: dict[str, Aspect] = {}
    for aspect, values in new.items():
        for subject, value in values.items():
            if subject in old.get(aspect, {}):
                changes |= dict.fromkeys(_changes(aspect, subject, old[aspect][subject], value), aspect)
    return changes


def _enforced_fingerprint(store: Store) -> Fingerprint:
    """The URL or API of a model that never answered may still be corrected, and so may a scorer that never scored."""
    manifest, answered = store.manifest(), store.models_that_answered()
    stored = manifest.fingerprint
    # A setting that was added since the run began was at its default.
    usual = dict(Limits()) | dict(SamplingSettings())
    stored[Aspect.SETTING] = usual | stored[Aspect.SETTING]
    for aspect in (Aspect.MODEL_LOCATION, Aspect.MODEL_API):
        stored[aspect] = {model: value for model, value in stored.get(aspect, {}).items() if model in answered}
    if stored[Aspect.SETTING].get("user_model") not in answered:
        stored[Aspect.SETTING].pop("user_model", None)
    if not store.has_scored_episodes():
        stored[Aspect.SCORER] = stored[Aspect.SCORER_DEPENDENCIES] = stored[Aspect.JUDGE] = {}
    return stored


def _changes(aspect: Aspect, subject: str, old: Any, new: Any) -> Iterator[str]:
    if (was := _shown(old)) == (now := _shown(new)):
        return
    if aspect in _DEPENDANTS:
        yield from _changed_dependencies(_DEPENDANTS[aspect].format(subject), old, new)
    elif aspect is Aspect.AGENT_CODE and new == BUILT_IN_AGENT:
        yield f"{subject} was a function of your own, and is now the built-in agent"
    else:
        name = flag_name(subject) if aspect is Aspect.SETTING else _NAMES[aspect].format(subject)
        is_readable = len(was + now) < 120 and not _HASH.search(was)
        yield f"{name} was {was} and is now {now}" if is_readable else f"{name} has changed"


def _changed_dependencies(user: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for key in {**old, **new}:
        kind, _, name = key.partition(":")
        if old.get(key) == new.get(key):
            continue
        if kind == Dependency.ARGUMENTS:
            yield f"the arguments that functools.partial gives {name}, in {user}, have changed"
        elif key not in old or key not in new:  # the code that uses it has changed, or it is now installed
            continue
        elif kind == Dependency.VALUE:  # it may be only a new token or port, so it cannot be refused
            warnings.warn(
                f"{name}, which {user} reads, has a new value. If that changes results, choose a new --out.",
                stacklevel=1,
            )
        else:
            yield f"the {kind} {name}, which {user} uses, has changed"


def _shown(value: Any) -> str:
    return "not set" if value is None else scrub(json.dumps(value, sort_keys=True, ensure_ascii=False))


def _check_tasks(stored: list[Task], suite: Suite) -> None:
    current = {task.id: task for task in suite.tasks}
    for old in stored:
        new = current.get(old.id)
        if new is None and suite.shuffled:  # a smaller draw of a generated suite
            continue
        if new is None or old.content != new.content:
            flag, change = "--traces" if old.recording else "--tasks", "different" if new else "gone"
            raise InputError(
                f"{flag} has changed: task {old.id} is {change}. Tasks may only be added. "
                "Put it back, or choose a new --out."
            )
