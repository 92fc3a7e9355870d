"""A checked experiment and its folder, ready to be forecast or played."""

import sys
import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import pandas as pd

from planfirst.errors import AgentRefused, InputError, RunStopped
from planfirst.experiments.analysis.notices import SILENT_TRUNCATION
from planfirst.experiments.analysis.pilot import forecast_from_episodes
from planfirst.experiments.analysis.sequential import FollowedPair, Race
from planfirst.experiments.analysis.tokens import dropped_tokens
from planfirst.experiments.report.progress import showing_progress
from planfirst.experiments.runner.first_failures import FirstFailures
from planfirst.experiments.runner.grid import GridRunner, missing_cells, store_recorded_episodes
from planfirst.experiments.runner.refusals import how_to_go_on
from planfirst.experiments.runner.registration import register_run
from planfirst.experiments.runner.resume import check_extendable, check_read_as_today, check_same_kind, find_run
from planfirst.experiments.runner.reuse import EarlierRun, check_reusable
from planfirst.experiments.runner.rounds import Gate
from planfirst.experiments.runner.scouting import play_with_shapes
from planfirst.experiments.runner.session import Session
from planfirst.experiments.setup.changes import check_unchanged
from planfirst.experiments.setup.checks import warn_of_unreachable_state
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.forecast import forecast
from planfirst.experiments.setup.gating import read_base
from planfirst.experiments.setup.opening_line import opening_line
from planfirst.experiments.setup.permission import AskPermission
from planfirst.experiments.setup.preparation import prepare
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.database import reading, writing
from planfirst.experiments.storage.records import Cell, Record
from planfirst.experiments.storage.store import Store
from planfirst.tasks.scoring import warn_of_long_golds
from planfirst.tasks.suite import Task
from planfirst.util.activity import working
from planfirst.util.background import BackgroundLoop
from planfirst.util.machine import collecting_rarely
from planfirst.util.output import diverting_prints
from planfirst.util.text import printable, scrub


@contextmanager
def comparing(
    settings: Settings, ask: AskPermission | None = None, other_models: Sequence[str] = ()
) -> Iterator["Comparison"]:
    with BackgroundLoop() as loop, collecting_rarely(), diverting_prints():
        yield Comparison(settings, loop, ask, other_models)


class Comparison:
    def __init__(
        self, settings: Settings, loop: BackgroundLoop, ask: AskPermission | None, other_models: Sequence[str]
    ) -> None:
        self.out = Path(settings.out).expanduser() if settings.out else None  # as the user would type it
        self._working_folder = Path.cwd()  # the user's code may change it
        self._loop = loop
        if settings.reuse:
            check_reusable(Path(settings.reuse).expanduser(), self.out)
        self._stored = stored = find_run(self.out)
        if self.out and stored and stored.has_work:
            check_read_as_today(stored.manifest, self.out)
            check_same_kind(stored.manifest, settings)
        tasks_of_base: list[Task] = []
        if settings.gate:
            settings, tasks_of_base = read_base(settings)
        with working("Loading the tasks, tools and agents", may_prompt=True):
            resumed = stored.manifest if stored and stored.has_work else None
            self.experiment = prepare(
                settings, loop, resumed, ask=ask, tasks_of_base=tasks_of_base, other_models=other_models
            )
        if line := opening_line(self.experiment):
            print(printable(scrub(line)), file=sys.stderr)
        warn_of_long_golds(self.experiment.suite.tasks, self.experiment.scoring)
        warn_of_unreachable_state(self.experiment.configs, self.experiment.suite)

    @property
    def folder(self) -> Path:
        """The run's absolute path. With no --out, a new folder is made the first time that this is read."""
        self.out = self.out or _make_new_folder(self._working_folder)
        return self._working_folder / self.out

    def find(self, folder: str) -> Path:
        """One that a setting names."""
        return self._working_folder / Path(folder).expanduser()

    @working("Forecasting the cost")
    def forecast(self, *, shown: bool, first_tasks: int | None = None) -> pd.DataFrame:
        """Forecast the episodes that are still missing: from the finished ones where it can, and else by bounds."""
        experiment = self.experiment
        if not (self.out and find_run(self.folder)):
            tasks = experiment.draw()[:first_tasks]
            return self._loop.run(forecast(experiment, tasks, missing_cells(experiment, tasks, {}), shown=shown))
        with reading(self.folder) as store:
            tasks = experiment.draw(store.tasks())[:first_tasks]
            cells = missing_cells(experiment, tasks, store.statuses())
            if stopper := experiment.settings.race and store.manifest().is_race and _stopper(experiment, store):
                cells = list(stopper.still_needed(cells))
            prices = {spec: model.price for spec, model in experiment.models.items() if experiment.settings.price}
            measured = forecast_from_episodes(store, cells, prices, experiment.shown_price if shown else None)
        is_measured = {tuple(row) for row in measured[["agent", "model"]].to_numpy()}
        others = [cell for cell in cells if cell.arm not in is_measured]
        bounded = self._loop.run(forecast(experiment, tasks, others, shown=shown))
        return pd.concat([frame for frame in (measured, bounded) if len(frame)] or [bounded], ignore_index=True)

    @contextmanager
    def session(self) -> Iterator[Session]:
        for model in self.experiment.models.values():
            _ = model.location  # fetches an embedded model, which may fail, before there is a folder
        with writing(self.folder) as store:
            yield Session(store, self.experiment.settings, self.experiment.models, self._loop)

    @working("Opening the run")
    def play(self) -> RunStopped | None:
        """Play the episodes that are missing. Gives what stopped the run early, if anything did."""
        if self.experiment.settings.ray:
            from planfirst.experiments.runner.cluster.driver import check_for_cluster

            check_for_cluster(self.experiment)
        if self._stored:
            with reading(self.folder) as store:  # a run that is refused must be left as it is
                check_unchanged(self.experiment, store)
                tasks = self.experiment.draw(store.tasks())
                if missing_cells(self.experiment, tasks, store.statuses()):
                    check_extendable(store, self.out or self.folder)
        settings = self.experiment.settings
        with self._open(settings.reuse) as earlier, self._open(settings.gate) as base, self.session() as session:
            try:
                tasks = register_run(self.experiment, session.store)
                if earlier:
                    session.earlier = EarlierRun(earlier, session.store)
                gate = Gate(settings, base, session.store) if base else None
                self._play_missing(session, tasks[: settings.pilot], earlier, gate)
            except AgentRefused as refused:
                return AgentRefused(f"{refused}{how_to_go_on(refused, self.experiment, self.out)}")
            except RunStopped as stopped:
                return stopped
        return None

    def _open(self, folder: str | None) -> AbstractContextManager[Store | None]:
        return reading(self.find(folder)) if folder else nullcontext()

    def _play_missing(self, session: Session, tasks: list[Task], earlier: Store | None, gate: Gate | None) -> None:
        experiment, store = self.experiment, session.store
        missing = missing_cells(experiment, tasks, store.statuses())
        if gate:
            missing = gate.first_round(missing)
        if not missing:
            return
        store_recorded_episodes(experiment, tasks, store)
        stopper = _stopper(experiment, store)
        first_failures = FirstFailures(store, len(missing))
        truncating: set[str] = set()

        def on_episode(record: Record) -> None:
            progress.advance(record)
            if dropped_tokens(record.trace.model_calls) and record.cell.model not in truncating:
                truncating.add(record.cell.model)
                warnings.warn(f"For {record.cell.model}, {SILENT_TRUNCATION}", stacklevel=1)
            if stopper:
                stopper.add(record.cell, record.grade.score)
            if not experiment.settings.keep_going:
                first_failures.add(record)

        runner = GridRunner(experiment, session, {task.id: task for task in tasks}, on_episode)
        run_cells: Callable[[GridRunner, Iterable[Cell]], Awaitable[None]] = GridRunner.run
        ray = experiment.settings.ray
        with ExitStack() as stack:
            if ray:
                from planfirst.experiments.runner.cluster.connection import connected
                from planfirst.experiments.runner.cluster.driver import run_on_cluster

                stack.enter_context(connected(ray))
                run_cells = run_on_cluster

            async def play(cells: Sequence[Cell]) -> None:
                await run_cells(runner, stopper.still_needed(cells) if stopper else cells)

            async def play_all() -> None:
                await play_with_shapes(runner, missing, play, earlier)
                while gate and (cells := gate.next_round()):
                    progress.add(len(cells))
                    await play(cells)

            progress = stack.enter_context(showing_progress(len(missing)))
            session.run(play_all, serve_embedded=not ray)


def _stopper(experiment: Experiment, store: Store) -> FollowedPair | Race | None:
    """For `--until-decided` and `--race`, which start no episode that the scores so far have made needless."""
    manifest = store.manifest()
    if not (manifest.stopping_rule or experiment.settings.race):
        return None
    task_ids, scores = [task.id for task in store.tasks()], store.scores()
    if manifest.stopping_rule:
        return FollowedPair(manifest.stopping_rule, manifest.grid, manifest.requirements.margin, task_ids, scores)
    oracles = {config.label for config in experiment.configs if config.is_oracle}
    return Race(manifest, task_ids, scores, oracles | store.oracles())


def _make_new_folder(parent: Path) -> Path:
    """Making the folder is what claims its name, so runs that start in the same second get one each."""
    name = datetime.now().strftime("%Y-%m-%d-%H%M%S")
    folders = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
    try:
        (parent / "runs").mkdir(exist_ok=True)
        while True:
            with suppress(FileExistsError):
                folder = next(folders)
                (parent / folder).mkdir()
                return folder
    except OSError as error:
        raise InputError(f"Cannot write in {parent / 'runs'} ({error.strerror}). Give --out.") from error
