"""A Ray actor that plays episodes. Every model call, pinned result and rate limit goes through the driver."""

import asyncio
import pickle
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from planfirst.errors import InputError
from planfirst.experiments.runner.cluster.bundle import FileBundle
from planfirst.experiments.runner.cluster.link import Link, Message
from planfirst.experiments.runner.grid import play_episode
from planfirst.experiments.setup.preparation import prepare
from planfirst.experiments.setup.settings import read_settings
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.experiments.storage.records import Cell, Record
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.apis.server import ModelApi, Server
from planfirst.models.model import Model, serving_models
from planfirst.models.providers import Address
from planfirst.models.quirks import ServerQuirks
from planfirst.runtime.backend import ReplyKey
from planfirst.runtime.definition import AgentDefinition
from planfirst.tasks.suite import Task
from planfirst.tool_use import Observed
from planfirst.toolspec import Arguments, Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.threads import in_thread


class Mailbox:
    """The actor itself. The worker has a loop of its own, as a run in one process has."""

    def __init__(self) -> None:
        self._outbox: asyncio.Queue[Message] = asyncio.Queue()
        self._rays_loop = asyncio.get_event_loop()
        self._background = BackgroundLoop().__enter__()
        self._worker = Worker(self._background, self._post)

    def _post(self, message: Message) -> None:
        self._rays_loop.call_soon_threadsafe(self._outbox.put_nowait, message)

    async def deliver(self, pickled: bytes) -> None:
        try:
            message = pickle.loads(pickled)
        except Exception as error:  # only the first message holds anything of the user's
            message = (0, "refuse", (repr(error),))
        self._background.soon(self._worker.link.receive, message)

    async def collect(self) -> list[Message]:
        return [await self._outbox.get(), *(self._outbox.get_nowait() for _ in range(self._outbox.qsize()))]


class Worker:
    def __init__(self, background: BackgroundLoop, send: Callable[[Message], None]) -> None:
        self.link = Link(self, send)
        self.models: dict[str, Model] = {}
        self._background = background
        self._held = ExitStack()
        self._apis: dict[str, ModelApi] = {}
        self._tool_calls: dict[int, Callable[[], Awaitable[Observed]]] = {}
        self._numbers = count()

    # What the driver calls.

    async def start(
        self,
        bundle: FileBundle,
        manifest: RunManifest,
        definitions: dict[str, AgentDefinition],
        models: dict[str, Model],
    ) -> dict[str, Address]:
        """Gives the address of each embedded model that it serves."""

        def set_up() -> dict[str, Address]:
            settings = read_settings(bundle.unpack(Path(self._held.enter_context(TemporaryDirectory()))))
            experiment = prepare(settings, self._background, manifest, models)
            # The code and the tools are loaded here, but what is played is what the driver defined.
            agents = zip(definitions.items(), experiment.agents.values(), strict=True)
            self._experiment = replace(
                experiment,
                agents={label: replace(agent, definition=definition) for (label, definition), agent in agents},
            )
            embedded = {spec: model for spec, model in models.items() if not model.address}
            return self._held.enter_context(serving_models(embedded))

        self.models, addresses = models, await in_thread(set_up)
        for spec, address in addresses.items():
            self._apis[spec] = Server(models[spec], address)
        return {spec: replace(address, key="") for spec, address in addresses.items()}

    async def refuse(self, reason: str) -> None:
        raise InputError(f"A worker cannot load what was given in Python ({reason}). Give it as a FILE.py.")

    async def stop(self) -> None:
        self._held.close()

    async def play(self, task: Task, cell: Cell) -> Record:
        return await play_episode(self._experiment, task, cell, self)

    async def send(self, model: str, request: Request, quirks: ServerQuirks, timed: bool) -> Reply:
        return await self._apis[model].send(request, quirks, _ignore_line if timed else None)

    async def call_tool(self, number: int) -> Observed:
        return await self._tool_calls[number]()

    # What its episodes call. A streamed reply's lines reach them afterwards, at their recorded times.

    async def reply(self, model: str, key: ReplyKey, request: Request, on_line: LineListener | None) -> Reply:
        reply: Reply = await self.link.call("reply", model, key, request, on_line and _ignore_line)
        return reply

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool, entry: str = ""
    ) -> Observed:
        if not (pin or entry or tool.rpm):
            return await call()
        number = next(self._numbers)
        self._tool_calls[number] = call
        try:
            observed: Observed = await self.link.call("run_tool", tool.name, arguments, pin, entry, number)
        finally:
            del self._tool_calls[number]
        return observed


def _ignore_line(line: str, seconds: float) -> None:
    """Listening is what makes the API record when each line arrived."""
