"""The tool objects of LangChain, the OpenAI Agents SDK and pydantic-ai, known by their attributes alone."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from planfirst.context import context_for, field_of_context, find_in_context, tool_context
from planfirst.errors import Reason, RunStopped
from planfirst.tools.signatures import FrameworkContext, InvalidArguments, bad_input
from planfirst.toolspec import Arguments

_CALL_ID = "planfirst"


@dataclass(frozen=True)
class Adapted:
    schema: dict[str, Any]
    call: Callable[[Arguments], Any]  # plain or async
    code: Any  # the user's function or class behind it


@dataclass(frozen=True)
class _NoContext:
    """A tool that never reads it works as usual."""

    _tool: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return context_for(self._tool)

    def __getitem__(self, name: str) -> Any:
        return context_for(self._tool)


def _context_or_stand_in(tool: str) -> Any:
    context = tool_context.get()
    return _NoContext(tool) if context is None else context


def is_tool_object(value: object) -> bool:
    return _adapter(value) is not None


def needs_approval(tool: Any) -> bool:
    return bool(getattr(tool, "needs_approval", False) or getattr(tool, "requires_approval", False))


def guard_of(tool: Any) -> str | None:
    """The name of any check by which its framework keeps it from some users or some calls."""
    if callable(getattr(tool, "is_enabled", None)):
        return "is_enabled"
    return next(
        (name for name in ("prepare", "args_validator", "tool_input_guardrails") if getattr(tool, name, None)), None
    )


def adapt(tool: Any) -> Adapted:
    adapter = _adapter(tool)
    assert adapter is not None
    return adapter(tool)


def code_behind(tool: Any) -> Any:
    """For anything but a framework's tool, the thing itself."""
    return adapt(tool).code if is_tool_object(tool) else tool


def _adapter(value: object) -> Callable[[Any], Adapted] | None:
    if inspect.isclass(value) or inspect.ismodule(value):
        return None
    adapters = {"tool_call_schema": _langchain, "on_invoke_tool": _agents_sdk, "function_schema": _pydantic_ai}
    # Statically, since a client or a proxy may make up any attribute that it is asked for.
    return next((adapter for name, adapter in adapters.items() if inspect.getattr_static(value, name, None)), None)


def _langchain(tool: Any) -> Adapted:
    if tool.args_schema is None and hasattr(tool, "func"):  # the older kind, which takes one text
        schema = {"type": "object", "properties": tool.args, "required": list(tool.args)}
    else:
        schema = tool.tool_call_schema
        schema = schema if isinstance(schema, dict) else schema.model_json_schema()
    inputs = tool.args_schema
    fields = getattr(inputs, "model_fields", {})
    injected = {name: field for name, field in fields.items() if name not in schema.get("properties", {})}

    def prepared(arguments: Arguments) -> tuple[Any, dict[str, Any]]:
        """Its input, and its config."""
        context = tool_context.get()
        config = {"configurable": dict(context)} if isinstance(context, Mapping) else {}
        if not injected:
            return arguments, config
        given = {name: value for name, value in arguments.items() if name not in injected}
        given |= _injected_values(tool.name, injected, config)
        # Only a whole tool call brings an id to inject, but its result comes back already made into text.
        return {"type": "tool_call", "name": tool.name, "id": _CALL_ID, "args": given}, config

    def result(value: Any) -> Any:
        return value.content if type(value).__name__ == "ToolMessage" else value

    def blamed(error: ValidationError) -> Exception:
        is_about_arguments = error.title == getattr(inputs, "__name__", None)
        if is_about_arguments and (wrong := [e for e in error.errors() if injected.keys() & e["loc"][:1]]):
            return RunStopped(Reason.USER_CODE, f"{tool.name} cannot take its context: {wrong[0]['msg']}.")
        return bad_input(error) if is_about_arguments else error

    def call(arguments: Arguments) -> Any:
        try:
            return result(tool.invoke(*prepared(arguments)))
        except ValidationError as error:
            raise blamed(error) from None

    async def call_async(arguments: Arguments) -> Any:
        try:
            return result(await tool.ainvoke(*prepared(arguments)))
        except ValidationError as error:
            raise blamed(error) from None

    function, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    is_async = function is None and "_arun" in vars(type(tool))
    return Adapted(schema, call_async if is_async else call, function or coroutine or type(tool))


def _injected_values(tool: str, fields: Mapping[str, FieldInfo], config: dict[str, Any]) -> dict[str, Any]:
    """A `ToolRuntime` holds the context, and any other injected argument is its field of that name."""
    values = {}
    for name, field in fields.items():
        kind: Any = get_origin(field.annotation) or field.annotation
        marks = [getattr(mark, "__name__", type(mark).__name__) for mark in field.metadata]
        if getattr(kind, "__name__", "") == "ToolRuntime":
            values[name] = kind(
                state={},
                context=_context_or_stand_in(tool),
                config=config,
                stream_writer=_ignore,
                tool_call_id=_CALL_ID,
                store=None,
            )
        elif "InjectedToolCallId" not in marks and (field.is_required() or find_in_context(name) is not None):
            values[name] = field_of_context(tool, name)
    return values


def _ignore(chunk: object) -> None:
    pass


def _agents_sdk(tool: Any) -> Adapted:
    package = next(kind for kind in type(tool).__mro__ if kind.__name__ == "FunctionTool").__module__.partition(".")[0]
    context = partial(import_module(f"{package}.tool_context").ToolContext, tool_name=tool.name, tool_call_id=_CALL_ID)
    # The outer function turns every error into an ordinary result, which would be counted as evidence.
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)

    async def call(arguments: Arguments) -> Any:
        text = json.dumps(arguments)
        try:
            return await invoke(context(_context_or_stand_in(tool.name), tool_arguments=text), text)
        except Exception as error:
            if type(error).__name__ == "ModelBehaviorError":
                raise InvalidArguments(str(error).rstrip(".")) from None
            raise

    # A strict schema calls every argument required, even those with a default.
    schema = dict(tool.params_json_schema)
    fields = schema.get("properties", {})
    schema["required"] = [name for name in schema.get("required", ()) if not _has_default(fields.get(name, {}))]
    return Adapted(schema, call, getattr(tool, "__wrapped__", tool.on_invoke_tool))


def _has_default(field: dict[str, Any]) -> bool:
    return "default" in field or {"type": "null"} in field.get("anyOf", ())


def _pydantic_ai(tool: Any) -> Adapted:
    async def call(arguments: Arguments) -> Any:
        try:
            checked = tool.function_schema.validator.validate_python(arguments)
        except ValidationError as error:
            raise bad_input(error) from None
        value = await tool.function_schema.call(checked, FrameworkContext(tool.name))
        return value.return_value if type(value).__name__ == "ToolReturn" else value

    return Adapted(tool.function_schema.json_schema, call, tool.function)
