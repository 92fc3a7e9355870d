"""Play the grid's episodes, task by task, and store each as it ends."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from itertools import product

from planfirst.episode import Episode
from planfirst.experiments.channel import Channel
from planfirst.experiments.experiment import Experiment
from planfirst.experiments.gateway import Gateway, TaskGate
from planfirst.experiments.limits import Budget, Pace
from planfirst.experiments.store import Cell, Record, Store
from planfirst.models.endpoint import Endpoint
from planfirst.models.providers import Address
from planfirst.tasks.grading import grade
from planfirst.tasks.suite import Task, World
from planfirst.toolbox import Toolbox
from planfirst.trace import Event


def missing_cells(experiment: Experiment, tasks: Sequence[Task], done: Mapping[Cell, str]) -> list[Cell]:
    """In task order, so that a stopped run is still paired. An agent's faults are neighbours, as they share calls."""
    settings = experiment.settings
    grid = product(tasks, range(settings.repeats), settings.model, experiment.agents, experiment.faults)
    cells = (Cell(task.id, agent, model, fault, repeat) for task, repeat, model, agent, fault in grid)
    return [cell for cell in cells if done.get(cell, "model_error") == "model_error"]


@asynccontextmanager
async def open_gateway(
    experiment: Experiment, store: Store, addresses: Mapping[str, Address]
) -> AsyncIterator[Gateway]:
    settings, spending = experiment.settings, store.spending()
    budget = Budget(settings.budget, (spending.dollars or 0) + (spending.possibly_billed or 0))
    # An embedded model's call is timed alone on the processor.
    remote_slots, embedded_slot = asyncio.Semaphore(settings.concurrency), asyncio.Semaphore(1)
    async with AsyncExitStack() as stack:
        channels = {}
        for spec, model in experiment.models.items():
            endpoint = Endpoint(addresses[spec], model.counter, model.request_timeout)
            stack.push_async_callback(endpoint.close)
            slots = remote_slots if model.address else embedded_slot
            pace = Pace(settings.rpm, settings.tpm)
            channels[spec] = Channel(model, endpoint, store, budget, pace, slots, settings.retries)
        gateway = Gateway(store, channels)
        interrupted = False
        try:
            yield gateway
        except asyncio.CancelledError:
            interrupted = True
            raise
        finally:
            await gateway.close(wait_for_paid_calls=not interrupted)


@dataclass
class Runner:
    experiment: Experiment
    store: Store
    tasks: Mapping[str, Task]
    on_episode: Callable[[Record], None] = lambda record: None
    on_event: Callable[[Event], None] | None = None

    async def run(self, cells: Sequence[Cell], addresses: Mapping[str, Address]) -> None:
        """Raises `RunStopped` if it cannot play them all."""
        queue = iter(cells)
        async with open_gateway(self.experiment, self.store, addresses) as gateway:
            workers = [asyncio.create_task(self._work(queue, gateway)) for _ in range(self._episodes_at_once())]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)

    def _episodes_at_once(self) -> int:
        experiment = self.experiment
        shares_state = any(tool.reset for tool in experiment.tools)
        all_embedded = not any(model.address for model in experiment.models.values())
        # More episodes than call slots, since some are in a tool or waiting for a shared reply.
        return 1 if shares_state or all_embedded else 2 * experiment.settings.concurrency

    async def _work(self, queue: Iterator[Cell], gateway: Gateway) -> None:
        for cell in queue:
            record = await self.play(cell, gateway)
            self.store.save(record)
            self.on_episode(record)
            await asyncio.sleep(0)  # a replayed episode never yields, and Ctrl-C must get in

    async def play(self, cell: Cell, gateway: Gateway) -> Record:
        experiment, task = self.experiment, self.tasks[cell.task_id]
        settings, contender = experiment.settings, experiment.agents[cell.agent]
        fault = experiment.faults[cell.fault].for_episode(settings.seed, task.id, cell.repeat)
        async with experiment.suite.world(task) if experiment.suite.world else nullcontext(World(())) as world:
            tools = [*world.tools, *experiment.tools]
            episode = Episode(
                experiment.briefing(task),
                cell.model,
                TaskGate(gateway, task.id, cell.repeat),
                Toolbox(tools, gateway, fault, settings.tool_timeout, settings.observation_limit),
                experiment.prompts,
                timeout=settings.timeout,
                listener=self.on_event,
            )
            trace = await episode.run(contender.agent)
            return Record(cell, trace, await grade(task, trace, experiment.scorer, world))
