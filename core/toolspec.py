"""The types that describe a tool, its results and its faults."""

import builtins
import keyword
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from planfirst.schemas import json_types, type_in_words
from planfirst.task_input import Example
from planfirst.util.values import data_of

Arguments = dict[str, Any]

# What a tool's author has declared. `Tool.may_write` says how it is treated.
Effects = Literal["read_only", "stateful", "unknown"]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")  # of a name in any style: get_order, getOrder, GET-ORDER
_READING_VERBS = ("get", "list", "search", "find", "lookup", "fetch", "read")
_JOINING_WORDS = {"and", "or", "then"}
_WRITING_VERBS = {
    "add",
    "append",
    "cancel",
    "create",
    "delete",
    "insert",
    "remove",
    "replace",
    "send",
    "update",
    "write",
}


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    resource: str | None = None  # what was fetched, however it was asked for
    page: tuple[str, ...] | None = None  # the sentences of the page that this call opens
    data_json: str | None = None  # what a program gets, if the text is cut short or is not that
    is_cut: bool = False  # its text, to the observation limit

    @property
    def data(self) -> Any:
        return data_of(self.text, self.data_json)


@dataclass(frozen=True, slots=True)
class EnvironmentState:
    score: float
    over: bool


@dataclass(slots=True)
class PageState:
    """The open page and Lookup's place in it. An episode has one, and so has each branch of a plan."""

    sentences: tuple[str, ...] | None = None
    matches_read: dict[str, int] = field(default_factory=dict)
    altered_by: str | None = None  # the kind of fault that altered the page


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Mapping[str, Any]  # the JSON Schema of its arguments
    run: Callable[..., Awaitable[Result]]  # takes the arguments, then whatever `needs` names
    effects: Effects = "unknown"
    needs: Literal["episode", "page"] | None = None  # such a tool takes no time of its own
    opens_page: bool = False
    reset: Callable[[], Awaitable[object]] | None = None
    read_state: Callable[[], object] | None = None  # gives the state that it acts on
    rpm: int | None = None
    decoy: Callable[[Result, float], Result] | None = None  # a result for something else, for `irrelevant`
    examples: tuple[Example, ...] = ()  # of its use, for a run that brings none
    version: str = ""  # changes when what it reads does
    lock: AbstractAsyncContextManager[object] = field(default_factory=nullcontext)  # waiting for it is not latency
    environment_state: Callable[[], EnvironmentState] | None = None  # of the environment that it acts on
    built_in: bool = True  # False if a user or a server wrote its description
    stored_usage: str | None = None  # what a resumed run showed as its usage
    returns: Mapping[str, Any] | None = None  # the JSON Schema of its result, if that is declared
    native_description: str | None = None  # for native calls: its own words, as a framework sends them
    is_listed_read_only: bool = False  # by --read-only
    idempotent: bool = False  # to make a call twice does no more than to make it once
    needs_approval: bool = False  # of a person, for each call
    instructions: str = ""  # its server's, on how to use its tools
    check: Callable[[], Awaitable[str]] | None = None  # tries its connection, with no write, and says what it found

    @property
    def is_read_only(self) -> bool:
        """Whether somebody has said so. Only then are its results pinned."""
        return self.effects == "read_only" or self.is_listed_read_only

    @property
    def is_undeclared(self) -> bool:
        return self.effects == "unknown" and not (self.built_in or self.is_listed_read_only)

    @property
    def may_write(self) -> bool:
        """A tool may write unless it is known not to."""
        if self.is_undeclared:
            return not name_only_reads(self.name)
        return self.effects == "stateful"

    @property
    def writes_for_good(self) -> bool:
        """Whether nothing undoes its writes."""
        return self.may_write and not self.reset

    @property
    def gives_data(self) -> bool:
        return bool(self.returns and json_types(self.returns) & {"object", "array"})

    @property
    def never_gives_text(self) -> bool:
        return bool(self.returns and not json_types(self.returns) & {"string", "any"})

    @property
    def is_ordered(self) -> bool:
        """Whether its calls must keep their order, since it writes or reads the open page."""
        return self.may_write or self.needs == "page"

    @property
    def parameters(self) -> Mapping[str, Any]:
        properties: Mapping[str, Any] = self.schema.get("properties", {})
        return properties

    @property
    def defaults(self) -> Arguments:
        return {name: schema["default"] for name, schema in self.parameters.items() if "default" in schema}

    @property
    def takes_other_arguments(self) -> bool:
        """Beside those that it names."""
        return self.schema.get("additionalProperties", False) is not False

    @property
    def usage_has_types(self) -> bool:
        return len(self.parameters) > 1 or self.takes_other_arguments

    @property
    def usage(self) -> str:
        """How to call it: `Search[title]`, or `add[{"a": integer, "b": integer}]`."""
        if self.stored_usage:
            return self.stored_usage
        if not self.usage_has_types:
            return f"{self.name}[{next(iter(self.parameters), '')}]"
        fields = [f'"{name}": {self._type_of(name)}' for name in self.parameters]
        if self.takes_other_arguments:
            fields.append('"any other name": value, ...')
        return f"{self.name}[{{{', '.join(fields)}}}]"

    @property
    def python_name(self) -> str:
        return as_identifier(self.name)

    @property
    def python_parameters(self) -> dict[str, str]:
        """Each parameter, by its name in Python: `from_` for `from`, and `api_version` for `api-version`."""
        names: dict[str, str] = {}
        for parameter in self.parameters:
            name = as_identifier(parameter)
            while name in names or (name != parameter and name in self.parameters):
                name += "_"
            names[name] = parameter
        return names

    @property
    def signature(self) -> str:
        """Its usage, for an agent that writes Python: `Search(title)`, or `add(a: integer, b: integer)`."""
        fields = [
            f"{name}: {self._type_of(parameter)}" if self.usage_has_types else name
            for name, parameter in self.python_parameters.items()
        ]
        if self.takes_other_arguments:
            fields.append("**others")
        return f"{self.python_name}({', '.join(fields)})"

    def _type_of(self, parameter: str) -> str:
        kind = type_in_words(self.parameters[parameter], self.schema)
        return kind if parameter in self.schema.get("required", ()) else f"{kind} (optional)"


def as_identifier(name: str) -> str:
    name = re.sub(r"^(?=\d)|\W", "_", name)
    return f"{name}_" if keyword.iskeyword(name) else name


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def name_only_reads(name: str) -> bool:
    """True of `get_order` and `lookUpUser`, but not of `get_or_create`, `search_replace` or `readjust`."""
    words = words_of(name)
    starts_as_a_read = words[:2] == ["look", "up"] or any(words[:1] == [verb] for verb in _READING_VERBS)
    # After "get" such a word is a noun's, as in `get_create_date`.
    telling = _JOINING_WORDS if words[:1] == ["get"] else _JOINING_WORDS | _WRITING_VERBS
    return starts_as_a_read and not telling.intersection(words)


def tool_in_python(name: str, tools: Sequence[Tool]) -> Tool | None:
    """As in the other notations, case does not matter. But `sum` is Python's own, even beside a tool called Sum."""
    exact = next((tool for tool in tools if tool.python_name == name), None)
    if exact or hasattr(builtins, name):
        return exact
    return next((tool for tool in tools if tool.python_name.casefold() == name.casefold()), None)


def as_tool_name(name: str) -> str:
    """A name from elsewhere, such as "web search", in a form that a plan can hold."""
    return re.sub(r"^(?=[\d.-])|[^\w.-]", "_", name)


def without_booleans(schema: Any) -> dict[str, Any]:
    """In JSON Schema, `true` is a schema that allows anything, and `false` one that allows nothing."""
    if not isinstance(schema, Mapping):
        return {}
    plain = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, Mapping):
            plain[key] = {name: without_booleans(part) for name, part in value.items() if part is not False}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems") and isinstance(value, list):
            plain[key] = [without_booleans(part) for part in value if part is not False]
        elif key == "items" and (value is True or isinstance(value, Mapping)):
            plain[key] = without_booleans(value)
    return plain


def text_schema(parameter: str) -> dict[str, Any]:
    """The schema of a tool that takes one piece of text."""
    return {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}


@dataclass(frozen=True, slots=True)
class FaultResult:
    """The result of one call under a fault."""

    result: Result
    failed: bool = False
    delay: float = 0.0


class Fault(Protocol):
    """A fault, as it applies to one episode."""

    @property
    def kind(self) -> str: ...

    @property
    def alters_result(self) -> bool:
        """Whether it works on the real result, rather than taking its place."""

    @property
    def alters_page(self) -> bool:
        """Whether it reaches the whole of the page that a call opens."""

    @property
    def can_be_imitated(self) -> bool:
        """Whether to rewrite a result on its way to the model does what this fault would."""

    def applies_to(self, tool: Tool, resource: str, real: Result | None) -> bool: ...

    def apply(self, tool: Tool, result: Result) -> FaultResult: ...
