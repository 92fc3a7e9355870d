"""Change a stored run's scores without running any agent. All of them change or none, and the old ones are kept."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.runner.regrading import regrade
from planfirst.experiments.runner.resume import storable
from planfirst.experiments.runner.session import Session
from planfirst.experiments.setup.fingerprint import scorer_fingerprint
from planfirst.experiments.setup.replaying import without_prices_of
from planfirst.experiments.setup.settings import Settings, read_settings
from planfirst.experiments.storage.database import reading, writing
from planfirst.experiments.storage.manifest import GIVEN_IN_PYTHON, SOME_UNSCORED, Aspect, RunManifest
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.scorings import ScoringRecord, judge_prompts
from planfirst.experiments.storage.store import Store
from planfirst.models.model import Model
from planfirst.prompts import Prompts, read_prompts
from planfirst.runtime.models import read_models
from planfirst.runtime.settings import HAS_SECRETS
from planfirst.tasks.grading import Grade
from planfirst.tasks.scoring import RULES_VERSION, Scoring, check_scorable, read_scoring, warn_of_long_golds
from planfirst.tasks.suite import Task
from planfirst.util.background import BackgroundLoop
from planfirst.util.text import plural
from planfirst.util.user_code import UserCode

NO_JUDGE = "none"

_PLAYED_LATER = Grade(reason="It was played after these scores were made.")


def rescore(folder: Path, spec: str | Callable[..., Any] | None, given: Mapping[str, Any]) -> None:
    """With no spec, the run's own scorer is used, by today's rules."""
    with reading(folder) as store:  # never make a run where there was none
        manifest, tasks = store.manifest(), store.tasks()
        has_state = any(record.trace.end_state is not None for record in store.records())
    if spec and manifest.recorded:
        raise InputError("--scorer needs gold answers, and recordings have none. Give --labels or --judge.")
    before = ScoringRecord.of(manifest)
    if (spec := spec or before.spec) == GIVEN_IN_PYTHON:
        raise InputError("This run's scorer was given in Python. Give it again, or name another with --scorer.")
    # No agent or tool runs, so their secrets are not needed.
    stored = {name: value for name, value in manifest.settings.items() if name not in Settings.marked(HAS_SECRETS)}
    code, settings = UserCode(), read_settings({**stored, **given})
    judge = None if settings.judge == NO_JUDGE else settings.judge
    scoring = read_scoring(spec, tasks, judge, manifest.grid.models[0], code)
    if manifest.scored_by_world and not (has_state and any(map(scoring.needs_state, tasks))):
        raise InputError(
            "This run was scored by its environment or its hidden tests. Only a scorer that takes `state` can "
            "replace that, and only if the environment exposed one."
        )
    prompts = Prompts(read_prompts(settings.prompts))
    check_scorable(tasks, scoring, prompts, has_state=has_state)
    warn_of_long_golds(tasks, scoring)
    if scoring.judge_models:
        settings = read_settings({**stored, "extra_body": manifest.settings.get("extra_body"), **given})
    models = _judges(scoring, manifest, settings)
    fingerprint = scorer_fingerprint(spec, scoring, code) | {Aspect.PROMPT: judge_prompts(prompts.templates)}
    after = ScoringRecord(
        storable(spec), judge, RULES_VERSION, scoring.judges_any(tasks), fingerprint, judge_prompts(prompts.defaults)
    )

    with BackgroundLoop() as loop, writing(folder) as store:
        grades = regrade(Session(store, settings, models, loop), scoring, prompts, settings.concurrency)
        _check_own_scorers_repeat(
            _with_unchanged_own_scorer(tasks, scoring, before, after), store.grades(), grades, manifest
        )
        with store.transaction():
            store.replace_grades(grades, after)
            manifest = store.manifest()
            prices = {name: model.price for name, model in models.items()} | manifest.prices
            apis = {name: model.api for name, model in models.items()}
            fingerprint = manifest.fingerprint | {Aspect.MODEL_API: apis | manifest.apis}
            store.set_manifest(replace(manifest, prices=prices, fingerprint=fingerprint))


def _judges(scoring: Scoring, manifest: RunManifest, settings: Settings) -> dict[str, Model]:
    if not (judges := scoring.judge_models):
        return {}
    # They are read with the run's models, since the meaning of --price and --base-url depends on them all.
    called = [
        model for model in manifest.prices if not manifest.recorded or model in (*manifest.apis, *manifest.grid.models)
    ]
    settings = without_prices_of(manifest.prices.keys() - {*called, *judges}, settings)
    models = read_models([*called, *judges], settings, manifest.apis)
    for judge in judges:
        models[judge].check_key()
    return {judge: models[judge] for judge in judges}


def _with_unchanged_own_scorer(
    tasks: Sequence[Task], scoring: Scoring, before: ScoringRecord, after: ScoringRecord
) -> set[str]:
    def is_unchanged(subject: str) -> bool:
        old, new = (record.fingerprint[Aspect.SCORER_DEPENDENCIES].get(subject) for record in (before, after))
        same_code = before.fingerprint[Aspect.SCORER].get(subject) == after.fingerprint[Aspect.SCORER][subject]
        return same_code and old in (None, new)

    return {task.id for task in tasks if _is_left_to_user(task, scoring) and is_unchanged(task.scorer or "")}


def _is_left_to_user(task: Task, scoring: Scoring) -> bool:
    return scoring.scorer_for(task).is_own and not task.is_unanswerable


def _check_own_scorers_repeat(
    task_ids: set[str], old: Mapping[Cell, Grade], new: Mapping[Cell, Grade], manifest: RunManifest
) -> None:
    cells = [cell for cell in new if cell.task_id in task_ids and old[cell].score is not None]
    if not (changed := sum(old[cell].score != new[cell].score for cell in cells)):
        return
    problem = (
        f"Your scorer has not changed, and yet it scores {plural(changed, 'episode')} differently, so it reads "
        "something that is not stored, such as a live database."
    )
    if manifest.may_write:
        raise InputError(
            f"{problem} No score has changed. Have it take `state`, the stored end state. "
            "If the new scores are the ones that you want, rename the function."
        )
    warnings.warn(f"{problem} `planfirst rescore DIR --restore` puts the old scores back.", stacklevel=1)


def restore(folder: Path, number: int | None) -> None:
    """Put an earlier scoring back in force: by default, the last one that was replaced."""
    with reading(folder) as store:
        _chosen_scoring(store, number)
    with writing(folder) as store:
        number = _chosen_scoring(store, number)
        scoring, earlier = store.earlier_scorings()[number], store.grades(number)
        grades = {}
        for cell, status in store.statuses().items():
            grades[cell] = earlier.get(cell, Grade())
            if status != "model_error" and grades[cell] == Grade():
                grades[cell] = _PLAYED_LATER
                scoring = replace(scoring, rules=SOME_UNSCORED)
        marked = [cell for cell, grade in store.grades().items() if grade.is_marked]
        store.replace_grades(grades, scoring)
    if dropped := sum(not grades[cell].is_marked for cell in marked):
        warnings.warn(
            f"Those scores are from before {dropped:,} of your marks, which no longer count. "
            "`rescore --labels` applies them again.",
            stacklevel=1,
        )


def _chosen_scoring(store: Store, number: int | None) -> int:
    if not (numbers := list(store.earlier_scorings())):
        raise InputError("This run has never been rescored, so there is nothing to restore.")
    if number is not None and number not in numbers:
        raise InputError(f"This run has no earlier scoring {number}. `planfirst rescore DIR --history` lists them.")
    return numbers[-1] if number is None else number
