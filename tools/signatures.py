"""A function's parameters and result as JSON Schemas, and a model's arguments as a call to it."""

import inspect
import re
import sys
import typing
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from planfirst.arguments import literal
from planfirst.context import context_for, is_context, tool_context
from planfirst.errors import BadToolInput, Reason, RunStopped
from planfirst.toolspec import Arguments, without_booleans

_CONTEXT_TYPES = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime")  # what agent frameworks give a tool
_FRAMEWORKS = ("agents", "pydantic_ai", "langchain", "langgraph")
_CATCH_ALL_NAMES = ("args", "kwargs", "kw", "kwds")
_NAMES_CONTEXT = re.compile(r"\bContext\b")
_DEEPEST_HINT = 4
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class InvalidArguments(BadToolInput):
    """The call was never made. The agent is also shown how to write one."""


class FrameworkContext:
    """Stands in for an agent framework's run context, and holds the request's under the names that they use."""

    def __init__(self, tool: str) -> None:
        self._tool = tool

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("context", "deps"):
            return context_for(self._tool)
        raise RunStopped(
            Reason.USER_CODE,
            f"{self._tool} reads `{name}` from its framework's run context, and planfirst has none to give it. "
            "Put that in the request's own context, or wrap the tool in a function that supplies it.",
        )


class Signature:
    """Raises one of pydantic's errors if a model could not write the arguments."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._parameters = _open_parameters(function)
        self._hints = {p.name: _hint(p, innermost(function)) for p in self._parameters}
        self._contexts = _context_parameters(function)
        shown = [p for p in self._parameters if self._is_shown(p)]
        # Aliases, since a parameter may be named like an attribute of a pydantic model.
        self._fields = {p.name: f"field{index}" for index, p in enumerate(shown) if p.kind is not p.VAR_KEYWORD}
        fields: dict[str, Any] = {self._fields[p.name]: self._field(p) for p in shown if p.name in self._fields}
        self._model = create_model(name, __config__=ConfigDict(coerce_numbers_to_str=True), **fields)
        with warnings.catch_warnings(action="ignore"):  # of a default that JSON cannot hold
            self.schema = self._model.model_json_schema()
        self._other_values: TypeAdapter[dict[str, Any]] = TypeAdapter(dict[str, Any])
        if keywords := next((p for p in shown if p.kind is p.VAR_KEYWORD), None):
            self.schema["additionalProperties"] = True
            if _is_json(hint := self._hints[keywords.name]):
                self._other_values = TypeAdapter(dict[str, hint])  # type: ignore[valid-type]

    @property
    def has_only_catch_alls(self) -> bool:
        return [p.kind for p in self._parameters] == list(_VARIADIC)

    def bind(self, arguments: Arguments) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of the call."""
        nullable = {p.name for p in self._parameters if p.default is None}
        given = {name: value for name, value in arguments.items() if not (value is None and name in nullable)}
        try:
            checked = self._model.model_validate(given)
            named = self._other_values.validate_python({k: v for k, v in given.items() if k not in self._fields})
        except ValidationError as error:
            raise bad_input(error) from None
        values = {p.name: self._value(p, checked, given) for p in self._parameters if p.kind is not p.VAR_KEYWORD}
        rest = next((values[p.name] for p in self._parameters if p.kind is p.VAR_POSITIONAL), ())
        positional = []
        for p in self._parameters:
            if p.kind is p.POSITIONAL_ONLY or (rest and p.kind is p.POSITIONAL_OR_KEYWORD):
                positional.append(values[p.name])
            elif p.kind not in _VARIADIC:
                named[p.name] = values[p.name]
        return [*positional, *rest], named

    def _is_a_frameworks_context(self, p: Parameter) -> bool:
        hint = self._hints[p.name]
        is_a_frameworks = hint is Any or getattr(hint, "__module__", "").partition(".")[0] in _FRAMEWORKS
        return is_a_frameworks and _written_type(p) in _CONTEXT_TYPES

    def _is_shown(self, p: Parameter) -> bool:
        if p.name in self._contexts or self._is_a_frameworks_context(p):
            return False
        if p.kind in _VARIADIC:  # it may be there only to swallow what a framework passes
            says_nothing = self._hints[p.name] is Any and p.name.strip("_") in ("", *_CATCH_ALL_NAMES)
            return not says_nothing or (p.kind is p.VAR_KEYWORD and len(self._parameters) == 1)
        return p.default is p.empty or isinstance(p.default, FieldInfo) or _is_json(self._hints[p.name])

    def _field(self, p: Parameter) -> tuple[Any, Any]:
        hint = self._hints[p.name]
        if p.kind is p.VAR_POSITIONAL:
            return list[hint], Field([], alias=p.name)  # type: ignore[valid-type]
        if isinstance(p.default, FieldInfo):
            return Annotated[hint, p.default], Field(alias=p.name)
        return hint, Field(alias=p.name) if p.default is p.empty else Field(p.default, alias=p.name)

    def _value(self, p: Parameter, checked: BaseModel, given: Mapping[str, Any]) -> Any:
        if p.name in self._contexts:
            is_optional = p.default is not p.empty
            return p.default if is_optional and tool_context.get() is None else context_for(self._name)
        if self._is_a_frameworks_context(p):
            return FrameworkContext(self._name)
        if p.name not in self._fields:
            return () if p.kind is p.VAR_POSITIONAL else p.default
        if p.name not in given and p.default is not p.empty and not isinstance(p.default, FieldInfo):
            # A list that a call fills must not reach the next episode, and a sentinel must stay itself.
            return deepcopy(p.default) if type(p.default) in (list, dict, set) else p.default
        value = getattr(checked, self._fields[p.name])
        # With no hint, only the default tells that `top[3]` means a number.
        is_untyped_number = self._hints[p.name] is Any and isinstance(p.default, int | float)
        return literal(value) if is_untyped_number and isinstance(value, str) else value


class _DecimalsAsNumbers(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "number"}


def result_schema(function: Any) -> dict[str, Any] | None:
    """The JSON Schema of what a function says that it returns. None if it does not say, or JSON cannot hold it."""
    function = innermost(function)
    annotation = getattr(function, "__annotations__", {}).get("return", Parameter.empty)
    hint = _hint(Parameter("result", Parameter.KEYWORD_ONLY, annotation=annotation), function)
    if get_origin(hint) in (Iterator, Generator, AsyncIterator, AsyncGenerator):  # its items are given as a list
        hint = list[(*get_args(hint), Any)[0]]  # type: ignore[misc]
    try:
        with warnings.catch_warnings(action="ignore"):
            schema = TypeAdapter(hint).json_schema(mode="serialization", schema_generator=_DecimalsAsNumbers)
            return without_booleans(schema) or None
    except Exception:
        return None


def _context_parameters(function: Callable[..., Any]) -> list[str]:
    """Those of the type `planfirst.Context`, even where its name is imported only for the type checker."""
    hints = {p.name: (p, _hint(p, innermost(function))) for p in _open_parameters(function)}
    return [
        name
        for name, (p, hint) in hints.items()
        if is_context(hint) or (hint is Any and isinstance(p.annotation, str) and _NAMES_CONTEXT.search(p.annotation))
    ]


def _written_type(p: Parameter) -> str:
    written = p.annotation if isinstance(p.annotation, str) else getattr(p.annotation, "__name__", "")
    return written.partition("[")[0].rpartition(".")[2]


def bad_input(error: ValidationError) -> InvalidArguments:
    return InvalidArguments("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()))


def innermost(function: Any) -> Any:
    """The function or class that holds the code of a partial, a method or an object that can be called."""
    if isinstance(function, partial):
        return innermost(function.func)
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function).__call__


def _open_parameters(function: Callable[..., Any]) -> list[Parameter]:
    """What a partial has bound is not the model's to change."""
    bound: Mapping[str, Any] = {}
    if isinstance(function, partial):
        # A new one, since after `update_wrapper` a partial shows the signature of what it wraps.
        bound, function = function.keywords, partial(function.func, *function.args, **function.keywords)
    return [p for p in inspect.signature(function).parameters.values() if p.name not in bound]


def _hint(p: Parameter, function: Any) -> Any:
    """Each is read alone, since one may name a type that is imported only for the type checker."""
    if p.annotation is not p.empty:
        with suppress(NameError, AttributeError, SyntaxError, TypeError):
            holder = SimpleNamespace(__annotations__={p.name: p.annotation})
            hints = get_type_hints(holder, getattr(function, "__globals__", {}), include_extras=True)
            return _for_pydantic(hints[p.name]) if sys.version_info < (3, 12) else hints[p.name]
    return Any


def _for_pydantic(hint: Any, depth: int = 0) -> Any:
    """Before Python 3.12, pydantic takes only the TypedDict of typing_extensions."""
    if typing.is_typeddict(hint):
        if depth > _DEEPEST_HINT:  # it refers to itself
            return dict[str, Any]
        fields = {}
        for name, part in get_type_hints(hint, include_extras=True).items():
            part = get_args(part)[0] if get_origin(part) in (Required, NotRequired) else part
            need: Any = Required if name in hint.__required_keys__ else NotRequired
            fields[name] = need[_for_pydantic(part, depth + 1)]
        return typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[operator]
    parts = tuple(_for_pydantic(part, depth) for part in get_args(hint))
    if parts == get_args(hint):
        return hint
    origin = get_origin(hint)
    return (Union if origin is UnionType else origin)[parts]


def _is_json(hint: Any) -> bool:
    try:
        TypeAdapter(hint).json_schema()
    except Exception:
        return False
    return True
