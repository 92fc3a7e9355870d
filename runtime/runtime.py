"""What episodes run on, in an experiment and in a service alike: models and tools, within limits and a budget."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from planfirst.errors import Reason, RunStopped
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.apis.server import ModelApi, Server
from planfirst.models.client import ModelClient
from planfirst.models.ledger import Ledger
from planfirst.models.limits import Budget, Pace
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.runtime.backend import ReplyKey
from planfirst.runtime.call_cache import CallCache, CallStore
from planfirst.runtime.settings import AgentSettings
from planfirst.tool_use import Observed
from planfirst.toolspec import Arguments, Tool

if TYPE_CHECKING:
    from planfirst.models.apis.http_api import HttpApi

Slots = AbstractAsyncContextManager[object]


class Connections:
    """The servers and rate limits, which every request of a service shares."""

    def __init__(
        self, models: Mapping[str, Model], settings: AgentSettings, ledger: Ledger, concurrency: int | None
    ) -> None:
        self.models = models
        self._retries = settings.retries
        self._ledger = ledger
        self._paces = {spec: Pace(settings.rpm, settings.tpm) for spec in models}
        self._tool_paces: dict[str, Pace] = {}
        self._hosted_slots: Slots = asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        self._machine_slots: dict[str, Slots] = {}
        self._apis: dict[tuple[str, str], ModelApi] = {}  # by model and machine
        self._servers: list[Server | HttpApi] = []

    def open(self, addresses: Mapping[str, Address]) -> None:
        for spec, address in addresses.items():
            self._servers.append(Server(self.models[spec], address))
            self.connect(spec, self._servers[-1])

    def connect(self, spec: str, api: ModelApi, machine: str = "") -> None:
        """On a cluster, each machine serves its own copy of an embedded model."""
        self._apis[spec, machine] = api

    def api(self, spec: str, machine: str) -> ModelApi:
        return self._apis.get((spec, machine)) or self._apis[spec, ""]

    def client(self, spec: str, machine: str, budget: Budget, cache: CallCache) -> ModelClient:
        model, slots = self.models[spec], self._hosted_slots
        if not model.address:  # one call at a time on each machine, so that a call is timed alone
            slots = self._machine_slots.setdefault(machine, asyncio.Semaphore(1))
        return ModelClient(
            model,
            self.api(spec, machine),
            retries=self._retries,
            budget=budget,
            pace=self._paces[spec],
            slots=slots,
            cache=cache,
            ledger=self._ledger,
        )

    def embedding_client(self, spec: str, name: str, budget: Budget, cache: CallCache) -> ModelClient:
        """For the embedding model of this name, on the server of `spec`."""
        from planfirst.models.apis.embeddings import Embeddings  # with its SDK, which is slow to load

        model = self.models[spec].for_embeddings(name, self.api(spec, "").address)
        if budget.is_set and model.price is None:
            fix = f"Add :embeddings={model.spec} to your agent, and --price {model.spec}=IN,0, in a new run."
            raise RunStopped(Reason.BUDGET, f"No budget can hold, since no price is known for {model.spec}. {fix}")
        assert model.address
        self._servers.append(api := Embeddings(model, model.address))
        limits: dict[str, Any] = {"retries": self._retries, "budget": budget, "slots": self._hosted_slots}
        return ModelClient(model, api, cache=cache, ledger=self._ledger, **limits)

    def pace_of(self, tool: Tool) -> Pace | None:
        return self._tool_paces.setdefault(tool.name, Pace(tool.rpm)) if tool.rpm else None

    async def close(self) -> None:
        for server in self._servers:
            await server.close()


class Runtime:
    """One budget, and one store of calls. A run has one, and so has each request of a service."""

    def __init__(self, connections: Connections, budget: Budget, store: CallStore) -> None:
        self.connections = connections
        self.models = connections.models
        self._budget = budget
        self._cache = CallCache(store)
        self._clients: dict[tuple[str, int | str], ModelClient] = {}  # by model, and API or embedding model

    async def reply(
        self, model: str, key: ReplyKey, request: Request, on_line: LineListener | None, machine: str = ""
    ) -> Reply:
        embedder = request.embedding_model
        route = (model, embedder or id(self.connections.api(model, machine)))
        if route not in self._clients and embedder:
            self._clients[route] = self.connections.embedding_client(model, embedder, self._budget, self._cache)
        elif route not in self._clients:
            self._clients[route] = self.connections.client(model, machine, self._budget, self._cache)
        return await self._clients[route].complete(request, key=key.digest, on_line=on_line)

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed:
        return await self._cache.run_tool(tool, arguments, call, self.connections.pace_of(tool), pin=pin)

    async def close(self, *, wait_for_replies: bool) -> None:
        """A request that has left is being paid for, so its reply may be worth storing."""
        for client in self._clients.values():
            client.close()
        paid_for = [task for client in self._clients.values() for task in client.in_flight]
        await self._cache.close(wait_for=paid_for if wait_for_replies else ())
