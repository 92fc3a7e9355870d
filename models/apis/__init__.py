"""One module for each wire format."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from planfirst.messages import LineListener, Reply, Request
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.models.quirks import ServerQuirks

if TYPE_CHECKING:
    from planfirst.models.apis.http_api import HttpApi

# Each is imported when it is first used, since an SDK takes about a second to load.
_APIS = {
    "chat": "planfirst.models.apis.chat_completions:ChatCompletions",
    "responses": "planfirst.models.apis.responses:Responses",
    "messages": "planfirst.models.apis.anthropic_messages:AnthropicMessages",
}


class ModelApi(Protocol):
    """One model on one server. It makes single attempts: retries and limits are the `ModelClient`'s."""

    address: Address

    async def send(self, request: Request, quirks: ServerQuirks, on_line: LineListener | None) -> Reply:
        """Send it once, without what the server is known to reject. Raises a `Failure` if no reply comes back."""


def open_api(model: Model, address: Address) -> "HttpApi":
    api: HttpApi = resolve_name(_APIS[model.api])(model, address)
    return api
