"""`planfirst.tune`, and the `Tuning` that it gives."""

import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from planfirst.errors import InputError, Reason, RunStopped
from planfirst.experiments.api import reported_run
from planfirst.experiments.report import PAGE_NAME, TUNING_PAGE_NAME
from planfirst.experiments.report.tables import heading
from planfirst.experiments.report.views import pair_view
from planfirst.experiments.run import Run
from planfirst.experiments.runner.comparison import comparing
from planfirst.experiments.runner.resume import find_run, given_prices, storable
from planfirst.experiments.setup.experiment_file import read_experiment
from planfirst.experiments.setup.permission import AskPermission
from planfirst.experiments.setup.settings import Settings, read_settings
from planfirst.experiments.storage.database import reading, writing
from planfirst.experiments.storage.manifest import GIVEN_IN_PYTHON, RunManifest
from planfirst.experiments.storage.records import Arm
from planfirst.experiments.tuning.finalists import PAGES_FILE, Finalist, Finalists
from planfirst.experiments.tuning.proof import Proof, prove
from planfirst.experiments.tuning.searching import find_finalists
from planfirst.experiments.tuning.settings import TuningSettings, check_for_tuning, split_keywords
from planfirst.experiments.tuning.wording import Summary, word_choice
from planfirst.runtime.definition_file import SUFFIX
from planfirst.util.activity import narrating
from planfirst.util.signals import signals_as_interrupts
from planfirst.util.text import scrub

SEARCH, AGENTS = "search", "agents"  # folders inside --out


@dataclass(frozen=True)
class Choice:
    """What became of one architecture."""

    finalist: Finalist
    proof: Proof | None  # None if the untuned agent won its search
    file: Path  # the chosen definition
    summary: Summary

    @property
    def text(self) -> str:
        """All of this, in words."""
        return f"{self.summary}\nThe {'tuned' if self.is_tuned else 'untuned'} agent's definition: {self.file}"

    @property
    def is_tuned(self) -> bool:
        return bool(self.proof and self.proof.is_chosen)


@dataclass(frozen=True)
class Tuning:
    """Get one from `planfirst.tune`.

    `run` is the comparison on the sealed tasks. `choices` has, by agent, the chosen `file` and `is_tuned`.
    """

    run: Run  # the comparison on the sealed tasks
    choices: dict[str, Choice] = field(repr=False)  # by agent

    def __str__(self) -> str:
        return "\n\n".join(choice.text for choice in self.choices.values())


def tune(experiment: str | os.PathLike[str] | None = None, /, **settings: Any) -> Tuning:
    """Search for a better definition of each agent, and compare it with the untuned one on tasks that were sealed.

    It takes the keywords of `compare`, with `episodes` and `tuner`. If it stops early, it raises `RuntimeError`, and
    the same call resumes it.
    """
    with signals_as_interrupts(then_terminate=True), narrating():
        try:
            return run_tuning(settings, Path(experiment) if experiment else None)
        except RunStopped as stopped:
            raise RuntimeError(f"Tuning stopped early. {stopped} The same call resumes it.") from None


def run_tuning(given: Mapping[str, Any], file: Path | None, ask: AskPermission | None = None) -> Tuning:
    tuning, given = split_keywords(given)
    given = {**(read_experiment(file) if file else {}), **given}
    settings = read_settings(given)
    check_for_tuning(settings, tuning)
    if not settings.out:
        raise InputError("Give --out DIR, the folder for the search and its result.")
    out = Path(settings.out).expanduser()
    found = Finalists.find(out / SEARCH)
    if found is None:
        if find_run(out):
            raise InputError(f"{out} holds a run already. Choose a new --out.")
        found = _search(settings, tuning, out / SEARCH, ask)
    else:
        warnings.warn("This search has ended, so only its last comparison is resumed.", stacklevel=1)
    run = _compare_on_sealed(given, settings, found, out, ask)
    choices = _choose(run, found, out)
    if settings.report:
        _write_page(run, list(choices.values()), found.first_model)
    return Tuning(run, choices)


def _search(settings: Settings, tuning: TuningSettings, folder: Path, ask: AskPermission | None) -> Finalists:
    tuners = [tuning.tuner] if tuning.tuner else []
    with comparing(settings.model_copy(update={"out": str(folder)}), ask, tuners) as comparison:
        found = find_finalists(comparison, tuning)
    found.write(folder)
    with writing(folder) as store:  # their scores flatter the winners, and no report should show them
        store.forget(store.statuses())
    return found


def _compare_on_sealed(
    given: Mapping[str, Any], settings: Settings, found: Finalists, out: Path, ask: AskPermission | None
) -> Run:
    """It is an ordinary run, with none of the search's replies."""
    with reading(out / SEARCH) as store:
        manifest, spending = store.manifest(), store.spending()
    tuned = [finalist for finalist in found.finalists if finalist.changes]
    models = list(dict.fromkeys([found.first_model, *(finalist.model for finalist in tuned)]))
    changes: dict[str, Any] = {
        "agents": [*settings.agents, *(f"{out / SEARCH / each.label}{SUFFIX}:name={each.label}" for each in tuned)],
        "model": models,
        "price": given_prices(manifest, manifest.prices) or settings.price,
        "skip_tasks": found.skipped_tasks,
        **{name: manifest.settings[name] for name in ("read_only", "allow_side_effects")},  # as they were answered
        "tools": settings.tools or manifest.settings["tools"],  # or a finalist's file would bring its own
    }
    if find_run(out):
        changes |= _find_rescoring(settings, manifest, out)
    if settings.budget:
        changes["budget"] = max(settings.budget - spending.against_budget, 1e-9)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a --price for")  # the tuner, or a model that no finalist has
        with comparing(read_settings({**given, **changes}), ask) as comparison:
            stopped = comparison.play()
            if stopped and stopped.reason is Reason.BUDGET:
                raise RunStopped(
                    stopped.reason, "What the search left of --budget cannot finish the last comparison. Raise it."
                )
            if stopped:
                raise stopped
            run = reported_run(comparison, None)
    if run._results.has_model_errors:
        raise RunStopped(Reason.SERVER_ERROR, "Some episodes ended as model_error.")
    return run


def _find_rescoring(settings: Settings, searched: RunManifest, out: Path) -> dict[str, Any]:
    """The scorer or judge that `rescore` has given the sealed run, where the command still names the search's."""
    with reading(out) as store:
        now = store.manifest().settings
    unchanged = [name for name in ("scorer", "judge") if storable(getattr(settings, name)) == searched.settings[name]]
    return {name: now[name] for name in unchanged if now[name] != GIVEN_IN_PYTHON}


def _choose(run: Run, found: Finalists, out: Path) -> dict[str, Choice]:
    tuned = [finalist for finalist in found.finalists if finalist.changes]
    pairs = [(Arm(each.agent, found.first_model), Arm(each.label, each.model)) for each in tuned]
    groups = {id: group[0] for group in found.sealed_groups for id in group}
    episodes = run._results.episodes
    episodes = episodes[episodes["repeat"] < found.repeats]  # more may have been added once the scores were known
    episodes = episodes.assign(task_id=episodes["task_id"].map(groups)).dropna(subset="task_id")
    proofs = dict(zip((each.agent for each in tuned), prove(episodes, pairs, found.margin), strict=True))
    (out / AGENTS).mkdir(exist_ok=True)
    choices = {}
    for finalist in found.finalists:
        proof, file = proofs.get(finalist.agent), out / AGENTS / f"{finalist.name}{SUFFIX}"
        chosen = finalist.label if proof and proof.is_chosen else finalist.name
        _remove_if_unedited(file, [out / SEARCH / f"{name}{SUFFIX}" for name in (finalist.name, finalist.label)])
        _copy_once(out / SEARCH / f"{chosen}{SUFFIX}", file)
        choices[finalist.agent] = Choice(finalist, proof, file, word_choice(finalist, proof, found))
    _copy_once(out / SEARCH / PAGES_FILE, out / AGENTS / PAGES_FILE)
    return choices


def _write_page(run: Run, choices: Sequence[Choice], first_model: str) -> None:
    from planfirst.experiments.report.page.templates import fill
    from planfirst.experiments.report.page.writing import write_files

    results, shown = run._results, []
    for choice in choices:
        finalist = choice.finalist
        arms = Arm(finalist.agent, first_model), Arm(finalist.label, finalist.model)
        view = pair_view(results.name(arms[0]), results.name(arms[1]), results.baseline) if choice.proof else ""
        shown.append((choice.summary, view, f"{AGENTS}/{choice.file.name}"))
    page = fill("tuning.html", [], heading=f"Tuning on {heading(results)}", choices=shown, report=PAGE_NAME)
    write_files({TUNING_PAGE_NAME: scrub(page).encode()}, run.folder)


def _remove_if_unedited(copy: Path, sources: Sequence[Path]) -> None:
    """New scores may have changed the choice."""
    if copy.exists() and any(source.exists() and source.read_bytes() == copy.read_bytes() for source in sources):
        copy.unlink()


def _copy_once(source: Path, target: Path) -> None:
    if not source.exists():
        return
    if not target.exists():
        shutil.copyfile(source, target)
    elif target.read_bytes() != source.read_bytes():  # a person may have edited it
        warnings.warn(f"{target} is left as it is. The chosen definition is {source}.", stacklevel=1)
