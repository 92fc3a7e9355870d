"""One model's server, in whichever API a request needs."""

import asyncio
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from planfirst.errors import Reason
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.apis.catalogue import APIS
from planfirst.models.failures import Failure
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.models.quirks import ServerQuirks

if TYPE_CHECKING:
    from planfirst.models.apis.http_api import HttpApi


class ModelApi(Protocol):
    """One model on one server. It makes single attempts: retries and limits are the `ModelClient`'s."""

    address: Address

    async def send(self, request: Request, quirks: ServerQuirks, on_line: LineListener | None) -> Reply:
        """Send it once, without what the server is known to reject. Raises a `Failure` if no reply comes back."""


class Server:
    """One model's server, in the model's own API and in any other that a forwarded request is written in."""

    def __init__(self, model: Model, address: Address) -> None:
        self.address = address
        self._model = model
        self._apis: dict[str, HttpApi] = {model.api: _implementation(model.api)(model, address)}

    async def send(self, request: Request, quirks: ServerQuirks, on_line: LineListener | None) -> Reply:
        name = request.forwarded.api if request.forwarded else self._model.api
        api = self._apis.get(name) or await self._open(name)
        try:
            return await api.send(request, quirks, on_line)
        except Failure as failure:
            if failure.reason is Reason.NOT_FOUND and name != self._model.api:
                failure.hint = (
                    f"Your agent speaks the {name} API, and planfirst does not translate it. "
                    "Choose a model whose server speaks that too."
                )
            raise

    async def close(self) -> None:
        for api in self._apis.values():
            await api.close()

    async def _open(self, name: str) -> "HttpApi":
        kind = await asyncio.to_thread(_implementation, name)  # or calls in flight would be timed as slower
        if name not in self._apis:
            self._apis[name] = kind(self._model.speaking(name), self.address)
        return self._apis[name]


def _implementation(name: str) -> "type[HttpApi]":
    kind: type[HttpApi] = resolve_name(f"{__package__}.{APIS[name].implementation}")
    return kind
