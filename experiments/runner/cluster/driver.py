"""Hand whole tasks to Ray workers, answer their calls, and replace those that die."""

import asyncio
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import chain, groupby
from pickle import PicklingError
from typing import Any

from planfirst.errors import InputError, Reason, RunStopped
from planfirst.experiments.runner.cluster.bundle import FileBundle, pack
from planfirst.experiments.runner.cluster.link import Link, WorkerLost
from planfirst.experiments.runner.cluster.worker import Mailbox
from planfirst.experiments.runner.grid import GridRunner, episodes_at_once
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.storage.records import Cell, Record
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.models.quirks import ServerQuirks
from planfirst.runtime.backend import ReplyKey
from planfirst.tool_use import Observed
from planfirst.toolspec import Arguments
from planfirst.util.gathering import gather_or_cancel

PLACEMENT_SECONDS = 300
MOST_LOSSES = 3  # of workers, in one episode


def check_for_cluster(experiment: Experiment) -> None:
    if find_spec("ray") is None:
        raise InputError('--ray needs Ray. In the checkout, run: pip install ".[ray]"')
    if external := [config.label for config in experiment.configs if config.external]:
        raise InputError(f"{external[0]} runs in worker processes of its own, on this machine. Drop --ray.")
    if resets := [tool.name for tool in experiment.tools if tool.reset]:
        raise InputError(
            f"One worker could reset {resets[0]} under another's episode. Drop --ray, or write it as an environment."
        )


async def run_on_cluster(runner: GridRunner, cells: Iterable[Cell]) -> None:
    import ray

    experiment = runner.experiment
    all_hosted = all(model.address for model in experiment.models.values())
    cpus = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    # An embedded model takes a whole machine; otherwise each core has a worker.
    sizes = [1] * sum(cpus) if all_hosted else list(filter(None, cpus))
    if not sizes:
        raise InputError("The Ray cluster has no machine with a processor to use. Start a worker node.")
    tasks = (list(group) for _, group in groupby(cells, lambda cell: cell.task_id))
    lanes, bundle = math.ceil(episodes_at_once(experiment) / len(sizes)), pack(experiment.settings)
    slots = [_WorkerSlot(f"#{number}", size, runner, bundle) for number, size in enumerate(sorted(sizes, reverse=True))]
    try:
        # Each loop takes a whole task, so that its episodes share one worker's calls and prefix cache.
        await gather_or_cancel(
            runner.play_each(chain.from_iterable(tasks), slot.play) for _ in range(lanes) for slot in slots
        )
    finally:
        await asyncio.gather(*(slot.stop() for slot in slots))


class _WorkerSlot:
    """Holds one worker, and starts another if it dies."""

    def __init__(self, name: str, cpus: int, runner: GridRunner, bundle: FileBundle) -> None:
        self._name = name
        self._cpus = cpus
        self._runner = runner
        self._bundle = bundle
        self._session = runner.session
        self._starting: asyncio.Task[Link] | None = None
        self._actor: Any = None
        self._link: Link | None = None

    async def play(self, cell: Cell) -> Record:
        for _ in range(MOST_LOSSES):
            starting = self._starting = self._starting or asyncio.create_task(self._start())
            try:
                record: Record = await (await asyncio.shield(starting)).call(
                    "play", self._runner.tasks[cell.task_id], cell
                )
            except WorkerLost:  # its replies are stored, so the next worker replays them
                if self._starting is starting:
                    self._starting = None
            else:
                return record
        raise RunStopped(
            Reason.CLUSTER,
            f"{MOST_LOSSES} workers died on task {cell.task_id}. Check the tools, and that every machine has this "
            "planfirst and enough memory.",
        )

    async def stop(self) -> None:
        import ray

        if self._link and self._starting:
            self._starting.cancel()
            with suppress(WorkerLost, TimeoutError):
                await asyncio.wait_for(self._link.call("stop"), 0.3)
            self._link.lose()
            self._collecting.cancel()
            ray.kill(self._actor)

    async def _start(self) -> Link:
        import ray

        experiment = self._runner.experiment
        actor = self._actor = ray.remote(num_cpus=self._cpus)(Mailbox).remote()  # type: ignore[attr-defined,unused-ignore]
        link = self._link = Link(self, lambda message: actor.deliver.remote(ray.cloudpickle.dumps(message)))
        self._collecting = asyncio.create_task(_collect(actor, link))
        try:
            async with asyncio.timeout(PLACEMENT_SECONDS):
                with suppress(ray.exceptions.RayError):  # the link reports that
                    await actor.__ray_ready__.remote()
        except TimeoutError:
            message = f"Ray found no room for a worker in {PLACEMENT_SECONDS} s. Free its processors."
            raise RunStopped(Reason.CLUSTER, message) from None
        keyless = {
            spec: replace(model, address=model.address and replace(model.address, key=""))
            for spec, model in experiment.models.items()
        }
        definitions = {label: agent.definition for label, agent in experiment.agents.items()}
        manifest = self._session.store.manifest()
        try:
            addresses = await link.call("start", self._bundle, manifest, definitions, keyless)
        except (TypeError, PicklingError) as error:
            raise InputError(f"What was given in Python cannot be sent to Ray ({error}). Put it in a file.") from error
        for spec, address in addresses.items():
            self._session.connections.connect(spec, _ApiOnWorker(experiment.models[spec], address, link), self._name)
        return link

    # What its worker calls.

    async def reply(self, model: str, key: ReplyKey, request: Request, on_line: LineListener | None) -> Reply:
        return await self._session.reply(model, key, request, on_line, self._name)

    async def run_tool(self, name: str, arguments: Arguments, pin: bool, entry: str, number: int) -> Observed:
        link, tool = self._link, next(tool for tool in self._runner.experiment.all_tools if tool.name == name)
        assert link
        call = partial(link.call, "call_tool", number)
        while True:
            try:
                return await self._session.run_tool(tool, arguments, call, pin=pin, entry=entry)
            except WorkerLost:  # perhaps another, whose call this one was sharing
                if link.is_lost:
                    raise
                await asyncio.sleep(0)


async def _collect(actor: Any, link: Link) -> None:
    from ray.exceptions import RayError

    with suppress(RayError):
        while True:
            for message in await actor.collect.remote():
                link.receive(message)
    link.lose()


@dataclass
class _ApiOnWorker:
    """The API of an embedded model, which only its own machine can reach."""

    model: Model
    address: Address
    link: Link

    async def send(self, request: Request, quirks: ServerQuirks, on_line: LineListener | None) -> Reply:
        reply: Reply = await self.link.call("send", self.model.spec, request, quirks, on_line is not None)
        return reply
