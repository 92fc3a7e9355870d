"""An open run: its store, its call cache, its limits and a client for each model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from planfirst.experiments.runner.backend import ReplyKey
from planfirst.experiments.runner.call_cache import CallCache
from planfirst.experiments.runner.journal import Journal
from planfirst.experiments.runner.reuse import EarlierRun
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.database import writing
from planfirst.experiments.storage.store import Store
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.apis.server import ModelApi, Server
from planfirst.models.client import ModelClient
from planfirst.models.limits import Budget, Pace
from planfirst.models.model import Model, serving_models
from planfirst.models.providers import Address
from planfirst.toolbox import Observed
from planfirst.toolspec import Arguments, Tool
from planfirst.util.background import BackgroundLoop

T = TypeVar("T")


@contextmanager
def open_session(
    folder: Path, settings: Settings, models: Mapping[str, Model], loop: BackgroundLoop
) -> Iterator["Session"]:
    with writing(folder) as store:
        yield Session(store, settings, models, loop)


class Session:
    """Every command that calls a model does so through one of these."""

    def __init__(self, store: Store, settings: Settings, models: Mapping[str, Model], loop: BackgroundLoop) -> None:
        spending = store.spending()
        self.store = store
        self.models = models
        self.earlier: EarlierRun | None = None  # of --reuse
        self._loop = loop
        self._retries = settings.retries
        self._cache = CallCache(store)
        self._journal = Journal(store)
        self._budget = Budget(settings.budget, (spending.dollars or 0) + (spending.possibly_billed or 0))
        self._paces = {spec: Pace(settings.rpm, settings.tpm) for spec in models}
        self._tool_paces: dict[str, Pace] = {}
        self._hosted_slots = asyncio.Semaphore(settings.concurrency)
        self._machine_slots: dict[str, asyncio.Semaphore] = {}
        self._clients: dict[tuple[str, str], ModelClient] = {}  # by model and machine

    def run(self, work: Callable[[], Awaitable[T]], *, serve_embedded: bool = True) -> T:
        """Connect to the models, do the work, and disconnect. A session runs once.

        On a cluster, the workers serve the embedded models and `connect` them.
        """
        models = {spec: model for spec, model in self.models.items() if model.address or serve_embedded}
        with serving_models(models) as addresses:
            return self._loop.run(self._run_connected(work, addresses))

    def connect(self, spec: str, api: ModelApi, machine: str = "") -> None:
        model = self.models[spec]
        # Embedded models take one call at a time on each machine, so that a call is timed alone.
        slots = self._hosted_slots if model.address else self._machine_slots.setdefault(machine, asyncio.Semaphore(1))
        self._clients[spec, machine] = ModelClient(
            model,
            api,
            retries=self._retries,
            budget=self._budget,
            pace=self._paces[spec],
            slots=slots,
            cache=self._cache,
            ledger=self.store,
        )

    async def reply(
        self, model: str, key: ReplyKey, request: Request, on_line: LineListener | None, machine: str = ""
    ) -> Reply:
        client = self._clients.get((model, machine)) or self._clients[model, ""]
        if self.earlier:
            self.earlier.copy_reply(key)
        return await client.complete(request, key=key.digest, on_line=on_line)

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool, entry: str = ""
    ) -> Observed:
        pace = self._tool_paces.setdefault(tool.name, Pace(tool.rpm)) if tool.rpm else None
        if entry:
            return await self._journal.run_tool(entry, tool, call, pace)
        return await self._cache.run_tool(tool, arguments, call, pace, pin=pin)

    async def _run_connected(self, work: Callable[[], Awaitable[T]], addresses: Mapping[str, Address]) -> T:
        async with AsyncExitStack() as stack:
            for spec, address in addresses.items():
                api = Server(self.models[spec], address)
                stack.push_async_callback(api.close)
                self.connect(spec, api)
            interrupted = False
            try:
                return await work()
            except asyncio.CancelledError:
                interrupted = True
                raise
            finally:
                await self._close(interrupted=interrupted)

    async def _close(self, *, interrupted: bool) -> None:
        """A request that has left is being paid for, so its reply is worth waiting for, except after Ctrl-C."""
        for client in self._clients.values():
            client.close()
        paid_for = [task for client in self._clients.values() for task in client.in_flight]
        await self._cache.close(wait_for=() if interrupted else paid_for)
        await self._journal.wait()
