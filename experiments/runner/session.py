"""An open run: a `Runtime` whose calls are kept in the run's store."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from planfirst.experiments.runner.journal import Journal
from planfirst.experiments.runner.reuse import EarlierRun
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.store import Store
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.limits import Budget
from planfirst.models.model import Model, serving_models
from planfirst.models.providers import Address
from planfirst.runtime.backend import ReplyKey
from planfirst.runtime.runtime import Connections, Runtime
from planfirst.tool_use import Observed
from planfirst.toolspec import Arguments, Tool
from planfirst.util.background import BackgroundLoop

T = TypeVar("T")


class Session(Runtime):
    """Every command that calls a model for a run does so through one of these."""

    def __init__(self, store: Store, settings: Settings, models: Mapping[str, Model], loop: BackgroundLoop) -> None:
        spending = store.spending()
        budget = Budget(settings.budget, spending.against_budget)
        super().__init__(Connections(models, settings, store, settings.concurrency), budget, store)
        self.store = store
        self.earlier: EarlierRun | None = None  # of --reuse
        self._loop = loop
        self._journal = Journal(store)

    def run(self, work: Callable[[], Awaitable[T]], *, serve_embedded: bool = True) -> T:
        """Connect to the models, do the work, and disconnect. A session runs once.

        On a cluster, the workers serve the embedded models.
        """
        models = {spec: model for spec, model in self.models.items() if model.address or serve_embedded}
        with serving_models(models) as addresses:
            return self._loop.run(self._run_connected(work, addresses))

    @contextmanager
    def connected(self) -> Iterator[Callable[[Coroutine[Any, Any, Any]], Any]]:
        """`run`, for work that is not async. It gives a function that runs each async part of it."""
        has_connected, has_ended = Future[None](), Future[None]()

        async def wait() -> None:
            has_connected.set_result(None)
            await asyncio.shield(asyncio.wrap_future(has_ended))

        with serving_models(self.models) as addresses:
            connection = self._loop.submit(self._run_connected(wait, addresses))
            if connection in futures.wait([connection, has_connected], return_when=futures.FIRST_COMPLETED).done:
                connection.result()
            try:
                yield self._loop.run
            finally:
                has_ended.set_result(None)
                futures.wait([connection])

    async def reply(
        self, model: str, key: ReplyKey, request: Request, on_line: LineListener | None, machine: str = ""
    ) -> Reply:
        if self.earlier:
            self.earlier.copy_reply(key)
        return await super().reply(model, key, request, on_line, machine)

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool, entry: str = ""
    ) -> Observed:
        run = partial(super().run_tool, tool, arguments, call, pin=pin)
        if not entry:
            return await run()
        if pin:  # a failure is not pinned, and yet it decided what its episode did next
            return await self._journal.run_tool(entry, tool, arguments, run, None)
        return await self._journal.run_tool(entry, tool, arguments, call, self.connections.pace_of(tool))

    async def _run_connected(self, work: Callable[[], Awaitable[T]], addresses: Mapping[str, Address]) -> T:
        is_interrupted = False
        try:
            self.connections.open(addresses)
            return await work()
        except asyncio.CancelledError:
            is_interrupted = True
            raise
        finally:
            await self.close(wait_for_replies=not is_interrupted)
            await self._journal.wait()
            await self.connections.close()
