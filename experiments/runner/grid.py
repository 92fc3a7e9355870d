"""Play the grid's episodes, task by task, and store each as it ends."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TypeVar

from planfirst.context import ToolsInContext
from planfirst.conversation import Conversation
from planfirst.episode import Episode, User
from planfirst.errors import AgentRefused, ModelError
from planfirst.experiments.runner.journal import JournalledTools, RunBackend
from planfirst.experiments.runner.session import Session
from planfirst.experiments.setup.experiment import Experiment, question_of
from planfirst.experiments.setup.varying import read_axes
from planfirst.experiments.storage.records import Cell, Record
from planfirst.experiments.storage.store import Store
from planfirst.faults.spec import baseline_among
from planfirst.hooks import Hooks
from planfirst.playing import play
from planfirst.runtime.backend import TaskBackend
from planfirst.runtime.loaded import LoadedAgent
from planfirst.scorers.judge import Judge
from planfirst.shared_state import Access, SharedState
from planfirst.task_input import TaskInput
from planfirst.tasks.grading import Grade, Grader
from planfirst.tasks.recording import RECORDED
from planfirst.tasks.states import state_if_readable, state_reader
from planfirst.tasks.suite import NO_WORLD, Task, World
from planfirst.tasks.users import SimulatedUser, saying_once, scripted
from planfirst.tasks.writes import WatchState, refuse_unclear_removal
from planfirst.tool_wrappers import ToolBackend
from planfirst.toolbox import Toolbox
from planfirst.trace import Trace
from planfirst.util.gathering import gather_or_cancel

T = TypeVar("T")


def missing_cells(experiment: Experiment, tasks: Sequence[Task], done: Mapping[Cell, str]) -> list[Cell]:
    """They come in task order, so that a stopped run is still paired. Faults vary fastest, as they share calls."""
    settings = experiment.settings
    grid = product(tasks, range(experiment.repeats), settings.model, experiment.agents, experiment.faults)
    cells = (Cell(task.id, agent, model, fault, repeat) for task, repeat, model, agent, fault in grid)
    return [cell for cell in cells if done.get(cell, "model_error") == "model_error"]


Play = Callable[[Cell], Awaitable[Record]]


def episodes_at_once(experiment: Experiment) -> int:
    all_embedded = not any(model.address for model in experiment.models.values())
    # More episodes than call slots, since some are in a tool or waiting for a shared reply.
    return 1 if all_embedded else 2 * experiment.settings.concurrency


@dataclass
class GridRunner:
    experiment: Experiment
    session: Session
    tasks: Mapping[str, Task]
    on_episode: Callable[[Record], None]
    hooks: Hooks | None = None

    def __post_init__(self) -> None:
        self._shared = SharedState(self.experiment.tools, state_if_readable)

    async def run(self, cells: Iterable[Cell]) -> None:
        """Raises `RunStopped` if it cannot play them all."""
        queue = iter(cells)
        await gather_or_cancel(self.play_each(queue, self._play) for _ in range(episodes_at_once(self.experiment)))

    async def play_each(self, cells: Iterable[Cell], play_cell: Play) -> None:
        for cell in cells:
            record = await play_cell(cell)
            self.session.store.save(record)
            self.on_episode(record)
            await asyncio.sleep(0)  # a replayed episode never yields, and Ctrl-C must get in

    async def _play(self, cell: Cell) -> Record:
        task = self.tasks[cell.task_id]
        try:
            return await play_episode(self.experiment, task, cell, self.session, self.hooks, self._shared)
        except AgentRefused as refused:
            refused.agent = cell.agent
            raise


async def play_episode(
    experiment: Experiment,
    task: Task,
    cell: Cell,
    run: RunBackend,
    hooks: Hooks | None = None,
    shared: SharedState | None = None,
) -> Record:
    shared = shared or SharedState(experiment.tools, state_if_readable)
    if not experiment.agents[cell.agent].config.external:  # whose own tools may touch the state at any time
        async with shared.access() as access:
            record = await _play_and_grade(experiment, task, cell, run, hooks, access)
        if not access.gave_up_waiting:  # or other episodes would have decided its score
            return record
    async with shared.access() as access:
        await access.take()
        return await _play_and_grade(experiment, task, cell, run, hooks, access)


async def _play_and_grade(
    experiment: Experiment, task: Task, cell: Cell, run: RunBackend, hooks: Hooks | None, access: Access
) -> Record:
    agent, scoring = experiment.agents[cell.agent], experiment.scoring
    backend = TaskBackend(run, task.id, cell.repeat)
    async with experiment.suite.world(task) if experiment.suite.world else nullcontext(NO_WORLD) as world:
        writers = [tool.name for tool in experiment.all_tools if tool.may_write]
        grader = Grader(task, scoring, Judge(backend, experiment.prompts), world, writers)
        read_state = state_reader(world, experiment.tools, access, is_needed=scoring.needs_state(task))

        async def score(work: Callable[[], Awaitable[T]]) -> T:
            """A user's own scorer may look at the state for itself."""
            return await (access.read(work) if scoring.scorer_for(task).is_own else work())

        async def is_right(trace: Trace) -> bool:
            return await score(partial(grader.is_right, replace(trace, end_state=await read_state())))

        user = _user(experiment, task, backend)
        watch = None if task.expected_state is None else WatchState(read_state, task.expected_state, world.tools)
        episode = Episode(
            _task_input(experiment, agent, task, world),
            experiment.model_for(cell.agent, cell.model),
            backend,
            _toolbox(experiment, task, cell, run, world, access, watch),
            agent.prompts,
            timeout=agent.definition.limits.timeout,
            oracle=is_right if agent.config.is_oracle else None,
            hooks=hooks,
            user=user,
            conversation=Conversation.of(task.recording.history) if task.recording else None,
        )
        trace = replace(await play(episode, agent.config.agent), end_state=await read_state())
        if watch:
            refuse_unclear_removal(task, trace, watch.start)
        if isinstance(user, SimulatedUser):
            trace = replace(trace, user_calls=tuple(user.calls))
        if not scoring.scorer_for(task).is_own:  # nobody need wait for a judge
            await access.give_back()
        try:
            return Record(cell, trace, await score(partial(grader.grade, trace)))
        except ModelError as error:
            return Record(cell, replace(trace, status="model_error", detail=f"The judge: {error}"), Grade())


def _task_input(experiment: Experiment, agent: LoadedAgent, task: Task, world: World) -> TaskInput:
    given = agent.task_input(question_of(task, world.opening), task.max_steps, task.stub)
    if task.recording:
        usual = experiment.defaults.instructions or ""
        return replace(given, instructions=task.recording.personalise(given.instructions, usual))
    return given


def _toolbox(
    experiment: Experiment,
    task: Task,
    cell: Cell,
    run: RunBackend,
    world: World,
    access: Access,
    watch: WatchState | None,
) -> Toolbox:
    agent, settings = experiment.agents[cell.agent], experiment.settings
    limits = {each.definition.limits.observation_limit for each in experiment.agents.values()}
    backend: ToolBackend = JournalledTools(run, cell) if any(tool.writes_for_good for tool in agent.tools) else run
    return agent.toolbox(
        backend if task.tool_context is None else ToolsInContext(backend, deepcopy(task.tool_context)),
        world.tools,
        experiment.faults[cell.fault].for_episode(settings.seed, task.id, cell.repeat),
        pins_whole=limits != {settings.observation_limit} or "observation_limit" in read_axes(settings.vary),
        watch=watch,
        replay=world.replay,
        access=access,
    )


def store_recorded_episodes(experiment: Experiment, tasks: Sequence[Task], store: Store) -> None:
    """They cost nothing. Each repeat has a copy, so that it is paired with every other episode."""
    manifest = store.manifest()
    if not (experiment.recordings and manifest.recorded):
        return
    fault, done = baseline_among(manifest.grid.faults), store.statuses()
    with store.transaction():
        for task, repeat in product(tasks, range(manifest.grid.repeats)):
            cell = Cell(task.id, RECORDED, manifest.recorded.model, fault, repeat)
            if cell not in done:
                store.save(Record(cell, experiment.recordings.trace_of(task, manifest.grid.models), Grade(agrees=True)))


def _user(experiment: Experiment, task: Task, backend: TaskBackend) -> User | None:
    settings = experiment.settings
    if task.recording and task.recording.is_chat:
        return saying_once(task.question)
    if task.dialogue is None:
        return None
    if task.dialogue.scenario and settings.user_model:
        return SimulatedUser(task.dialogue, settings.user_model, backend, experiment.prompts, settings.max_turns)
    return partial(scripted, task.dialogue.turns)
