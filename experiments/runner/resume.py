"""Read what a command takes over from the run that it resumes or extends."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.analysis.variants import agent_of
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.database import FILE_NAME, reading
from planfirst.experiments.storage.manifest import GIVEN_IN_PYTHON, RunManifest
from planfirst.experiments.storage.store import NotStarted


@dataclass(frozen=True)
class StoredRun:
    manifest: RunManifest
    task_count: int
    has_work: bool


def find_run(out: str | Path | None) -> StoredRun | None:
    if not out or not (folder := Path(out).expanduser()).joinpath(FILE_NAME).is_file():
        return None
    try:
        with reading(folder) as store:
            return StoredRun(store.manifest(), len(store.tasks()), store.has_work())
    except NotStarted:
        return None


def with_stored_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """A command that names neither tasks nor model goes on with the run's settings, over its whole grid."""
    if (run := find_run(given.get("out"))) is None:
        return dict(given)
    stored, grid, prices = run.manifest.settings, run.manifest.grid, _prices_given_before(run.manifest)
    reuse = folder if (folder := stored.get("reuse")) and Path(folder).exists() else None
    if "tasks" in given or "model" in given:
        return {"budget": stored["budget"], "price": prices or None, "reuse": reuse, **given}
    for name, value in stored.items():
        if GIVEN_IN_PYTHON in str(value) and name not in given:
            raise InputError(f"This run was given its {name} in Python. Resume it with the same call to compare().")
    return {
        **stored,
        "agents": [agent_of(label, run.manifest) for label in grid.agents],
        "vary": run.manifest.varied,
        "reuse": reuse,
        "allow_side_effects": stored.get("allow_side_effects") and run.manifest.has_journal,
        "model": grid.models,
        "faults": grid.faults,
        "repeats": grid.repeats,
        "limit": max(stored["limit"], run.task_count) if stored["limit"] else None,
        "price": prices or stored["price"],
        **given,
    }


def settings_to_store(settings: Settings) -> dict[str, Any]:
    stored = {name: value for name, value in settings if name not in ("out", "dry_run", "ray", "pilot")}
    return stored | {
        "tasks": storable(settings.tasks),
        "scorer": storable(settings.scorer),
        "agents": [storable(agent) for agent in settings.agents],
        "tools": [storable(tool) for tool in settings.tools],
    }


def storable(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else GIVEN_IN_PYTHON


def _prices_given_before(manifest: RunManifest) -> list[str]:
    """Each names its model, so that none passes to a model that is added."""
    return [
        f"{model}={rates.input},{rates.output},{rates.cached},{rates.cache_write}"
        for model, price in manifest.prices.items()
        if price and price.was_given and manifest.unvaried(model) == model
        for rates in price.tiers
    ]
