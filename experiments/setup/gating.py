"""What `compare --gate` takes from its base. The base sets the test, and the experiment gives only the agent."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.analysis.gate import Limits
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.database import FILE_NAME, reading
from planfirst.spec import flag_name
from planfirst.tasks.loaders.cells import as_critical, is_critical
from planfirst.tasks.suite import Suite, Task
from planfirst.util.text import plural

USUAL_MAX_DROP = 5.0
USUAL_REPEATS = 8  # at the least. With over twice the base's, more tell little

_LIMITS = [field.name for field in fields(Limits)]
_OTHER_WAYS_TO_STOP = ("race", "until_decided", "pilot")


def limits_of(settings: Settings) -> Limits:
    return Limits(**{name: getattr(settings, name) for name in _LIMITS})


def check_limits_have_a_gate(given: Mapping[str, Any], settings: Settings) -> None:
    """An experiment file may hold limits, since it serves the base too. One that is typed must not go unchecked."""
    for name in _LIMITS:
        if name != "max_harm" and given.get(name) is not None and not settings.gate:
            raise InputError(f"{flag_name(name)} is a limit of the gate. Add --gate BASE, the run to compare with.")


def read_base(settings: Settings) -> tuple[Settings, list[Task]]:
    """Give the settings with the base's seed, sample and faults, and the base's tasks."""
    folder = Path(settings.gate or "").expanduser()
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"There is no run in {folder} to gate against. Check the path, from this folder.")
    if settings.out and Path(settings.out).expanduser().resolve() == folder.resolve():
        raise InputError("A run cannot be its own base. Give --out another folder.")
    for name in _OTHER_WAYS_TO_STOP:
        if getattr(settings, name):
            raise InputError(f"--gate decides when to stop, and runs every task of its base. Drop {flag_name(name)}.")
    with reading(folder) as store:
        base, tasks = store.manifest(), store.tasks()
        has_scores = any(score is not None for score in store.scores().values())
    if settings.traces or base.recorded:
        raise InputError("Repeats cannot settle a replay, which takes marks. Compare the two with `planfirst diff`.")
    for task in tasks:
        is_critical(task)  # a cell that cannot be read is refused before anything is spent
    limit = base.settings["limit"] and max(base.settings["limit"], len(tasks))
    taken: dict[str, Any] = {"seed": base.seed, "limit": limit, "faults": base.grid.faults, "sweep": None}
    if "repeats" not in settings.model_fields_set:
        taken["repeats"] = max(USUAL_REPEATS, 2 * base.grid.repeats)
    if settings.max_drop is None and (has_scores or not limits_of(settings).by_measure):
        taken["max_drop"] = USUAL_MAX_DROP
    return settings.model_copy(update=taken), tasks


def with_tasks_of_base(suite: Suite, tasks: Sequence[Task]) -> Suite:
    """So a task cannot be edited or deleted out of a gate. Only a world needs its tasks to be the suite's own."""
    asked, contents = {task.asked for task in tasks}, {task.content for task in tasks}
    if suite.world:
        return replace(suite, tasks=[task for task in suite.tasks if task.asked in asked])
    own = {task.content for task in suite.tasks}
    if gone := len(contents - own):
        warnings.warn(
            f"The gate runs its base's tasks, with {plural(gone, 'task')} since edited or removed.", stacklevel=1
        )
    marked = {task.content for task in suite.tasks if is_critical(task)}  # a change may add a mark, but not remove one
    tasks = [as_critical(task) if task.content in marked else task for task in tasks]
    return replace(suite, tasks=tasks, shuffled=True)
