"""The settings that shape an agent. Each is declared once, as a flag, a file's key and a keyword.

Its group decides the rest: whether a definition keeps it, and whether a run that holds work may change it.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from planfirst.errors import InputError, unknown
from planfirst.models.apis.catalogue import APIS, ApiName
from planfirst.secrecy import REDACTED, keep_secrets_in, keep_secrets_in_json
from planfirst.spec import flag_name

ServiceTier = Literal["default", "flex", "priority", "fast", "ultrafast"]

# The headings under which `--help-all` shows the flags. `--help` shows only the first.
HEADINGS = COMMON, OWN, GRID, MODEL, MONEY, VERDICT = (
    "what most runs need",
    "scoring, prompts and tools",
    "what is run, and its limits",
    "the model",
    "money and rate limits",
    "the verdict and the report",
)

VARIES = "varies"  # --vary takes it
IS_PATH = "is a path"
HAS_PATHS = "has paths"  # among the options of a spec
HAS_SECRETS = "has secrets"  # such as a token in a command


def flag(default: Any, metavar: str, heading: str, help: str, *, marks: Sequence[str] = (), **limits: Any) -> Any:
    extra: dict[str, Any] = {"metavar": metavar, "group": heading, "marks": list(marks)}
    return Field(default, description=help, json_schema_extra=extra, **limits)


def as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_list(value: Any) -> list[Any]:
    return [as_text(item) for item in (value if isinstance(value, list | tuple) else [value])]


def split_at_commas(value: Any) -> list[Any]:
    pieces: list[Any] = []
    for item in _as_list(value):
        pieces += [piece.strip() for piece in item.split(",")] if isinstance(item, str) else [item]
    return list(dict.fromkeys(filter(None, pieces)))


def as_axes(value: Any) -> list[Any]:
    """{"shots": [0, 2]} becomes ["shots=0,2"]."""
    if not isinstance(value, Mapping):
        return _as_list(value)
    return [f"{name}={','.join(map(str, _as_list(values)))}" for name, values in value.items()]


def _from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _as_prices(value: Any) -> Any:
    """(1, 2), {"a": (1, 2)} and ["a=1,2", "3,4"] become "1,2", "a=1,2" and "a=1,2; 3,4"."""
    if isinstance(value, Mapping):
        value = [f"{model}={_as_prices(rates)}" for model, rates in value.items()]
    if not isinstance(value, list | tuple):
        return value
    return ("; " if any("," in str(item) for item in value) else ",").join(map(str, value))


Text = Annotated[str, BeforeValidator(as_text)]
Names = Annotated[list[str], BeforeValidator(split_at_commas), Field(min_length=1)]
NamesOrFunctions = Annotated[list[Any], BeforeValidator(split_at_commas), Field(min_length=1)]
Several = Annotated[list[Any], BeforeValidator(_as_list)]


class Group(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, given: Mapping[str, Any], kind: str = "setting") -> Self:
        """A value of None is one that was not given."""
        for name in given:
            if name not in cls.model_fields:
                raise unknown(kind, name, cls.model_fields)
        for name in cls.marked(HAS_SECRETS):
            if lost := [text for text in _texts_in(given.get(name)) if REDACTED in text]:
                # What is left of it must never be sent or run.
                raise InputError(
                    f"{flag_name(name)} held a secret, which was not stored. Give it again: it was {lost[0]}"
                )
            keep_secrets_of(given.get(name))
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            meaning = cls.model_fields[name].description
            raise InputError(
                f"{flag_name(name)} {given[name]!r} is not valid: {problem['msg']}. It is: {meaning}."
            ) from None

    @classmethod
    def part_of(cls, settings: "Group") -> Self:
        return cls.model_construct(**{name: getattr(settings, name) for name in cls.model_fields})

    @classmethod
    def marked(cls, mark: str) -> list[str]:
        """The names of the settings that have this mark, or stand under this heading."""
        extras = {name: cast(dict[str, Any], field.json_schema_extra) for name, field in cls.model_fields.items()}
        return [name for name, extra in extras.items() if mark in (extra["group"], *extra["marks"])]


class PromptSettings(Group):
    """A definition keeps the text that these give, and not the settings."""

    answers: Literal["short", "full"] | None = flag(
        None, "short|full", OWN, "the length of answer that agents are asked for (default: chosen from the tasks)"
    )
    instructions: Text | None = flag(None, "FILE", OWN, "rules that every agent is given", marks=[VARIES, IS_PATH])
    examples: Text | None = flag(None, "FILE", OWN, "worked examples, in place of the suite's", marks=[IS_PATH])
    shots: int | None = flag(None, "N", OWN, "use only the first N worked examples", ge=0, marks=[VARIES])
    prompts: Text | None = flag(
        None, "FILE", OWN, "prompt templates, in place of ours; see `planfirst list prompts`", marks=[VARIES, IS_PATH]
    )


class ToolSettings(Group):
    """Which tools there are."""

    tools: Several = flag(
        [],
        "FILE.py",
        COMMON,
        "a file of your functions, or a tool that `planfirst list tools` names; may be repeated",
        marks=[HAS_PATHS, HAS_SECRETS],
    )
    corpus: Text | None = flag(None, "PATH", COMMON, "a folder of documents for the agents to search", marks=[IS_PATH])
    read_only: Annotated[list[str], BeforeValidator(split_at_commas)] = flag(
        [], "NAME,...", OWN, "undeclared tools that only read, or `all` for every one"
    )
    approve: Annotated[list[str], BeforeValidator(split_at_commas)] = flag(
        [], "NAME,...", OWN, "tools that need a person's approval when shipped; a run counts the pauses"
    )
    distractor_tools: int = flag(0, "N", OWN, "add this many useless tools", ge=0, le=200, marks=[VARIES])


class Limits(Group):
    """They change outcomes, so a run that holds work may not change them."""

    max_steps: int | None = flag(
        None,
        "N",
        GRID,
        "actions that a loop may take before it must answer (default: the suite's limit)",
        ge=1,
        marks=[VARIES],
    )
    timeout: float | None = flag(None, "S", GRID, "seconds of latency that an episode may take", gt=0)
    tool_timeout: float = flag(30.0, "S", GRID, "seconds that a tool call may take", gt=0)
    tool_retries: int = flag(
        0, "N", GRID, "more attempts at a tool call that fails, for every agent", ge=0, le=10, marks=[VARIES]
    )
    observation_limit: int = flag(
        100_000, "N", GRID, "the most characters of a tool's result that a model reads", ge=1, marks=[VARIES]
    )


class SamplingSettings(Group):
    """They are sent with every request, so a run that holds work may not change them."""

    temperature: float = flag(0.0, "T", MODEL, "sampling temperature", ge=0, marks=[VARIES])
    max_tokens: int | None = flag(
        None, "N", MODEL, "the most tokens in a reply and its reasoning; 0: no limit (default: 32000; local: 512)", ge=0
    )
    reasoning_effort: str | None = flag(None, "LEVEL", MODEL, "such as low, medium or high", marks=[VARIES])
    extra_body: Annotated[dict[str, Any], BeforeValidator(_from_json)] = flag(
        {}, "JSON", MODEL, "more fields for every request", marks=[HAS_SECRETS]
    )
    service_tier: ServiceTier | None = flag(None, "TIER", MONEY, "flex is half the price, and slow; or priority")


class ServerSettings(Group):
    """Which model it is, how it is reached, and what it costs."""

    model: Names = flag(["local"], "NAME", COMMON, "PROVIDER/NAME, or local, which needs no key; may be repeated")
    base_url: str | None = flag(None, "URL", COMMON, "the address of your own model server or gateway")
    api: ApiName | None = flag(None, "|".join(APIS), MODEL, "the API to use (default: the provider's own)")
    request_timeout: float | None = flag(
        None, "S", MODEL, "seconds to wait for a reply (default: 900; local: 1800)", gt=0
    )
    retries: int = flag(6, "N", MODEL, "more attempts at a model call after a temporary failure", ge=0)
    price: Annotated[str | None, BeforeValidator(_as_prices)] = flag(
        None, "IN,OUT[,CACHED[,WRITE]]", MONEY, "dollars a million tokens; among several models, MODEL=IN,OUT for each"
    )


class TrafficSettings(Group):
    """They belong to a run or a service, and not to its agent."""

    budget: float | None = flag(None, "DOLLARS", COMMON, "the most that the whole run may spend", gt=0)
    concurrency: int = flag(8, "N", MONEY, "the most model calls at one time", ge=1)
    rpm: int | None = flag(None, "N", MONEY, "the most requests a minute, for each model", ge=1)
    tpm: int | None = flag(None, "N", MONEY, "the most tokens a minute, for each model", ge=1)
    tool_rpm: Several = flag([], "TOOL=N", MONEY, "the most calls a minute to one tool; may be repeated")

    def tool_rates(self) -> dict[str, int]:
        rates = {}
        for text in self.tool_rpm:
            if not (match := re.fullmatch(r"(.+)=([1-9]\d*)", str(text))):
                raise InputError(f"--tool-rpm {text} is not TOOL=N. Write it like Search=60.")
            rates[match[1]] = int(match[2])
        return rates


class AgentSettings(TrafficSettings, SamplingSettings, Limits, PromptSettings, ToolSettings, ServerSettings):
    """The keywords of `planfirst.Agent`."""


def keep_secrets_of(setting: Any) -> None:
    for text in _texts_in(setting):
        keep_secrets_in(text)
        with suppress(ValueError):
            keep_secrets_in_json(json.loads(text))


def _texts_in(setting: Any) -> list[str]:
    values = (json.dumps(value, default=str) if isinstance(value, Mapping) else value for value in _as_list(setting))
    return [value for value in values if isinstance(value, str)]
