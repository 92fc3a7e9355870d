"""What a tool is told of its request, such as who is signed in. No model sees it, and none can set it."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin

from planfirst.errors import InputError, Reason, RunStopped
from planfirst.tool_use import Observed
from planfirst.tool_wrappers import ToolBackend
from planfirst.toolspec import Arguments, Tool
from planfirst.util.variables import setting

T = TypeVar("T")


class _Mark:
    def __get_pydantic_json_schema__(self, *_: object) -> NoReturn:
        """Wherever it would be shown to a model, as in a field of an argument, the model could set it."""
        raise InputError("Here the model could write a planfirst.Context. Make it a plain function's own parameter.")


_MARK = _Mark()

Context = Annotated[T, _MARK]  # a parameter of this type gets the value itself, so `Context[User]` is a `User`

tool_context: ContextVar[Any] = ContextVar("tool_context", default=None)


def is_context(hint: Any) -> bool:
    """True of `Context | None` too."""
    if get_origin(hint) is Annotated and _MARK in hint.__metadata__:
        return True
    return any(map(is_context, get_args(hint)))


def context_for(tool: str) -> Any:
    if (context := tool_context.get()) is None:
        fix = "Give one, with context= or in a task's `tool context` column."
        raise RunStopped(Reason.USER_CODE, f"{tool} needs a context, and has none. {fix}")
    return context


def find_in_context(name: str) -> Any:
    context = tool_context.get()
    return context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)


def field_of_context(tool: str, name: str) -> Any:
    context_for(tool)
    if (value := find_in_context(name)) is None:
        raise RunStopped(Reason.USER_CODE, f"{tool} needs `{name}` from its context, which has none. Add it.")
    return value


@dataclass(frozen=True)
class ToolsInContext:
    """For a task that has a context. A result that is pinned for one user is never given to another."""

    backend: ToolBackend
    context: Any  # JSON values

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed:
        with setting(tool_context, self.context):
            return await self.backend.run_tool(tool, {"arguments": arguments, "context": self.context}, call, pin=pin)
