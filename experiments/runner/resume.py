"""Read what a command takes over from the run that it resumes or extends."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.database import FILE_NAME, reading
from planfirst.experiments.storage.manifest import GIVEN_IN_PYTHON, PLAYING_RULES, RunManifest
from planfirst.experiments.storage.store import NotStarted, Store
from planfirst.tasks.scoring import RULES_VERSION
from planfirst.tasks.suite import READER_VERSION

_SUBJECTS = {"tasks", "traces", "model"}
_EARLIER_DEFAULTS = {"observation_limit": 2000, "max_tokens": 4096}  # they tilted comparisons


@dataclass(frozen=True)
class StoredRun:
    manifest: RunManifest
    task_count: int  # as --limit counts them
    has_work: bool


def find_run(out: str | Path | None) -> StoredRun | None:
    if not out or not (folder := Path(out).expanduser()).joinpath(FILE_NAME).is_file():
        return None
    try:
        with reading(folder) as store:
            return StoredRun(store.manifest(), len({task.conversation for task in store.tasks()}), store.has_work())
    except NotStarted:
        return None


def with_stored_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """A command that names neither tasks nor model goes on with the run's settings, over its whole grid.

    A new run takes those of the one that it reuses, or of its gate's base.
    """
    if (run := find_run(given.get("out"))) is None:
        earlier = None if given.keys() & _SUBJECTS else find_run(given.get("reuse") or given.get("gate"))
        return {**_settings_to_repeat(earlier.manifest, given), **given} if earlier else dict(given)
    stored, prices = run.manifest.settings, given_prices(run.manifest, run.manifest.prices)
    reuse = folder if (folder := stored.get("reuse")) and Path(folder).exists() else None
    if given.keys() & _SUBJECTS:
        return {"budget": stored["budget"], "price": prices or None, "reuse": reuse, **given}
    return {
        **_whole_settings(run.manifest, given),
        "reuse": reuse,
        # Earlier releases did not store writes, so to replay one of their episodes makes them again.
        "allow_side_effects": stored.get("allow_side_effects") and run.manifest.playing_rules > 0,
        "limit": max(stored["limit"], run.task_count) if stored["limit"] else None,
        **given,
    }


def check_read_as_today(manifest: RunManifest, folder: Path) -> None:
    if manifest.reader_version != READER_VERSION:
        raise InputError(
            "An earlier release began this run, and read tasks, tools and documents by other rules, so new episodes "
            f"could not be compared with its own. It is left as it is. {_how_to_reuse(folder)}"
        )


def check_same_kind(manifest: RunManifest, settings: Settings) -> None:
    """A gate chooses its repeats by their scores, so they cannot join those of an ordinary run."""
    base = manifest.settings.get("gate")
    if bool(base) != bool(settings.gate):
        kind = f"a gate, and goes on only with --gate {base}" if base else "not a gate, and cannot become one"
        raise InputError(f"The run in {settings.out} is {kind}. Choose a new --out.")


def check_extendable(store: Store, folder: Path) -> None:
    manifest = store.manifest()
    if manifest.playing_rules != PLAYING_RULES and store.has_work():
        raise InputError(
            "An earlier release began this run, and its agents worked in other ways, so new episodes could not be "
            f"compared with its own. It is left as it is. {_how_to_reuse(folder)}"
        )
    if manifest.scoring_rules != RULES_VERSION and store.has_scored_episodes() and not manifest.scored_by_world:
        raise InputError(
            "This run's episodes are not all scored by today's rules, as new ones would be. It is left as it is. "
            f"Run `planfirst rescore {shlex.quote(str(folder))}` first. {_how_to_reuse(folder)}"
        )


def _how_to_reuse(folder: Path) -> str:
    command = shlex.join(["planfirst", "compare", "--reuse", str(folder), "--out", f"{folder}-new"])
    return f"To run it anew, paying again for each call whose request has changed:\n{command}"


def _settings_to_repeat(manifest: RunManifest, given: Mapping[str, Any]) -> dict[str, Any]:
    """Its writes would be made again, so they need permission again."""
    settings = _whole_settings(manifest, given) | {"allow_side_effects": False, "gate": None, "reuse": None}
    if given.get("gate") or manifest.settings.get("gate"):  # a gate's repeats are only the most that it may play
        settings["repeats"] = None
    if given.get("gate"):  # nobody reads a base's report, but they do a gate's
        settings["report"] = None
    if manifest.playing_rules == 0:
        settings |= {name: None for name, value in _EARLIER_DEFAULTS.items() if settings[name] == value}
    elif settings["answers"] == "short" and not manifest.defaults.prompts["functions.brevity"]:
        settings["answers"] = None  # it was not asked for, and to ask for it changes a prompt
    return settings


def _whole_settings(manifest: RunManifest, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of its last command, over all of its grid."""
    for name, value in manifest.settings.items():
        if GIVEN_IN_PYTHON in str(value) and name not in given:
            raise InputError(f"This run was given its {name} in Python. Resume it with the same call to compare().")
    grid = manifest.grid
    return manifest.settings | {
        "agents": list(dict.fromkeys(manifest.agents[label].spec for label in grid.agents)),
        "vary": [f"{name}={','.join(values)}" for name, values in manifest.varied.items()],
        "model": grid.models,
        "faults": grid.faults,
        "repeats": manifest.settings["repeats"] if manifest.settings.get("gate") else grid.repeats,
        "price": given_prices(manifest, manifest.prices) or manifest.settings["price"],
    }


def settings_to_store(settings: Settings) -> dict[str, Any]:
    stored = {name: value for name, value in settings if name not in ("out", "dry_run", "ray", "pilot", "details")}
    return stored | {
        "tasks": storable(settings.tasks),
        "scorer": storable(settings.scorer),
        "agents": [storable(agent) for agent in settings.agents],
        "tools": [storable(tool) for tool in settings.tools],
    }


def storable(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else GIVEN_IN_PYTHON


def given_prices(manifest: RunManifest, models: Collection[str]) -> list[str]:
    """Each names its model, so that none passes to a model that is added."""
    return [
        f"{model}={rates.input},{rates.output},{rates.cached},{rates.cache_write}"
        for model, price in manifest.prices.items()
        if model in models and price and price.was_given and manifest.unvaried(model) == model
        for rates in price.tiers
    ]
