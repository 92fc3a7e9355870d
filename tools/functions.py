"""A user's Python functions as tools, described by their type hints and docstrings."""

import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from numbers import Number
from types import MethodType
from typing import Any, TypeVar, overload

from planfirst.errors import BadToolInput, InputError
from planfirst.secrecy import keep_secret_variables
from planfirst.tools.frameworks import adapt, code_behind, guard_of, is_tool_object, needs_approval
from planfirst.tools.signatures import InvalidArguments, Signature, innermost, result_schema
from planfirst.toolspec import Arguments, Effects, Result, Tool, as_tool_name, without_booleans
from planfirst.util.threads import awaitable, run_user_code
from planfirst.util.values import as_text

Function = TypeVar("Function")


@dataclass(frozen=True)
class Declared:
    effects: Effects = "unknown"
    reset: Callable[[], object] | None = None
    rpm: int | None = None
    state: Callable[[], object] | None = None
    idempotent: bool = False
    needs_approval: bool = False


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    read_only: bool = ...,
    stateful: bool = ...,
    idempotent: bool = ...,
    needs_approval: bool = ...,
    reset: Callable[[], object] | None = ...,
    rpm: int | None = ...,
    state: Callable[[], object] | None = ...,
) -> Callable[[Function], Function]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    read_only: bool = False,
    stateful: bool = False,
    idempotent: bool = False,
    needs_approval: bool = False,
    reset: Callable[[], object] | None = None,
    rpm: int | None = None,
    state: Callable[[], object] | None = None,
) -> Function | Callable[[Function], Function]:
    """Declare how a tool behaves. The function itself is unchanged.

    `read_only`: its results are pinned for the run, so that all agents see the same world.
    `stateful`: it writes; its calls keep their order, and `reset` undoes them between episodes.
    `idempotent`: it writes, but a second call with the same arguments changes nothing more, so it may be retried.
    `needs_approval`: a shipped agent pauses before each call. It is taken to write, unless it is `read_only`.
    `rpm`: the most calls to make in a minute.
    `state`: a function that gives what the tool writes to. It is read and stored at the end of each episode.
    """
    if read_only and (stateful or reset):
        raise InputError("A tool cannot be both read_only and stateful. Keep one.")
    if state and not (reset and callable(state)):
        raise InputError("state= takes a function, and needs a reset= too, so that each episode starts alike.")
    if rpm is not None and rpm < 1:
        raise InputError(f"rpm={rpm} allows no call. Give 1 or more.")
    writes = stateful or reset or idempotent or needs_approval
    effects: Effects = "read_only" if read_only else "stateful" if writes else "unknown"

    def declare(function: Function) -> Function:
        vars(function)["_planfirst"] = Declared(effects, reset, rpm, state, idempotent, needs_approval)
        return function

    return declare if function is None else declare(function)


def python_tool(given: Any, name: str | None = None) -> Tool:
    """From anything that can be called, or from another framework's tool, which keeps its own name."""
    if not is_tool_object(given):
        return function_tool(given, name)
    adapted, name, behaviour = adapt(given), as_tool_name(given.name), declared(given)
    if getattr(given, "is_enabled", True) is False:
        raise InputError(f"The tool {name} is disabled. Enable it, or leave it out.")
    if guard := guard_of(given):
        raise InputError(
            f"{name} has {guard}=, which only its own framework can apply. Make that check inside the tool, which "
            "gets the request's context."
        )
    if needs_approval(given):
        effects: Effects = "read_only" if behaviour.effects == "read_only" else "stateful"
        behaviour = replace(behaviour, effects=effects, needs_approval=True)

    async def call(arguments: Arguments) -> Any:
        return await run_user_code(partial(adapted.call, arguments), name, _as_result)

    tool = _tool(name, given.description, without_booleans(adapted.schema), call, behaviour)
    return replace(tool, returns=result_schema(adapted.code))


def function_tool(function: Callable[..., Any], name: str | None = None) -> Tool:
    name = name or name_of(function)
    if not name.isidentifier():
        raise InputError(f"A tool cannot be called {name!r}. Define it with `def` and another name.")
    try:
        signature, returns = _types_of(function, name)
    except Exception as error:
        raise InputError(
            f"A model cannot write the arguments of {name} ({str(error).splitlines()[0]}). "
            "Use types that JSON can hold, or start its name with _ if it is not a tool."
        ) from error

    if "<locals>" in getattr(function, "__qualname__", "") and signature.has_only_catch_alls:
        warnings.warn(
            f"A decorator hides the parameters and the docstring of {name}. Give it @functools.wraps.", stacklevel=1
        )

    async def call(arguments: Arguments) -> Any:
        positional, named = signature.bind(arguments)
        return await run_user_code(partial(function, *positional, **named), name, _as_result)

    tool = _tool(name, _docstring(function), signature.schema, call, declared(function))
    return replace(tool, returns=returns)


def _types_of(function: Callable[..., Any], name: str) -> tuple[Signature, dict[str, Any] | None]:
    if inspect.ismethod(function) and inspect.isfunction(function.__func__):
        return _types_of_method(function.__func__, name)
    return Signature(function, name), result_schema(function)


@lru_cache(maxsize=512)
def _types_of_method(unbound: Callable[..., Any], name: str) -> tuple[Signature, dict[str, Any] | None]:
    """Each episode's world has tools of its own, and to read their types again would take most of its start."""
    method = MethodType(unbound, object())
    return Signature(method, name), result_schema(method)


def _as_result(value: object) -> Result:
    """The text of a record or a list is its JSON. That of a number, a truth value or None could be taken for text."""
    text = as_text(value)
    if value is None:
        return Result(text, data_json="null")
    return Result(text, data_json=text if isinstance(value, Number) else None)


def declared(given: Any) -> Declared:
    """`@tool` may stand above or below another framework's decorator, or on what a partial binds."""
    layers = (given, code_behind(given), innermost(code_behind(given)))
    return next((layer._planfirst for layer in layers if hasattr(layer, "_planfirst")), Declared())


def _tool(
    name: str,
    description: str | None,
    schema: Mapping[str, Any],
    call: Callable[[Arguments], Awaitable[Result]],
    behaviour: Declared,
) -> Tool:
    if name.lower() == "finish":
        raise InputError(f"A tool cannot be called {name!r}, which is how an agent answers. Rename it.")

    async def run(arguments: Arguments) -> Result:
        try:
            return await call(arguments)
        except InvalidArguments as error:
            raise BadToolInput(f"{error}. Write {described.usage}") from None
        finally:
            keep_secret_variables(os.environ)  # the user's code may have loaded more, at its import or just now

    described = Tool(
        name,
        " ".join((description or name.replace("_", " ")).split()),
        schema,
        run,
        behaviour.effects,
        reset=awaitable(behaviour.reset) if behaviour.reset else None,
        read_state=behaviour.state,
        rpm=behaviour.rpm,
        built_in=False,
        idempotent=behaviour.idempotent,
        needs_approval=behaviour.needs_approval,
    )
    return described


def name_of(function: Any) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def _docstring(function: Any) -> str | None:
    if isinstance(function, partial) and "__doc__" not in vars(function):
        return _docstring(function.func)
    return inspect.getdoc(function) or (innermost(function).__doc__ if not inspect.isroutine(function) else None)
