"""Every setting of a run, once: the flags, the experiment file's keys and `compare`'s keywords."""

import json
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from planfirst.errors import InputError, unknown
from planfirst.models.apis.catalogue import APIS, ApiName
from planfirst.secrecy import REDACTED, keep_secrets_in
from planfirst.spec import flag_name

ServiceTier = Literal["default", "flex", "priority", "fast", "ultrafast"]

MAY_HOLD_SECRETS = ("tools", "agents", "extra_body")

# The groups in which `--help-all` shows the flags. `--help` shows only the first.
COMMON, OWN, GRID = "what most runs need", "scoring, prompts and tools", "what is run, and its limits"
MODEL, MONEY, VERDICT = "the model", "money and rate limits", "the verdict and the report"


def _flag(default: Any, metavar: str, group: str, help: str, **limits: Any) -> Any:
    return Field(default, description=help, json_schema_extra={"metavar": metavar, "group": group}, **limits)


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_list(value: Any) -> list[Any]:
    return [_as_text(item) for item in (value if isinstance(value, list | tuple) else [value])]


def split_at_commas(value: Any) -> list[Any]:
    pieces: list[Any] = []
    for item in _as_list(value):
        pieces += [piece.strip() for piece in item.split(",")] if isinstance(item, str) else [item]
    return list(dict.fromkeys(filter(None, pieces)))


def _as_axes(value: Any) -> list[Any]:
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


Text = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[list[str], BeforeValidator(split_at_commas), Field(min_length=1)]
NamesOrFunctions = Annotated[list[Any], BeforeValidator(split_at_commas), Field(min_length=1)]
Several = Annotated[list[Any], BeforeValidator(_as_list)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    tasks: Annotated[Any, BeforeValidator(_as_text)] = _flag(
        "atlas", "FILE", COMMON, "your file of questions and answers, or a suite that `planfirst list suites` names"
    )
    agents: NamesOrFunctions = _flag(
        ["direct", "react", "rewoo"],
        "LIST",
        COMMON,
        "the architectures to compare, as in `planfirst list agents`; yours is external:call=FILE.py:function",
    )
    model: Names = _flag(["local"], "NAME", COMMON, "PROVIDER/NAME, or local, which needs no key; may be repeated")
    base_url: str | None = _flag(None, "URL", COMMON, "the address of your own model server or gateway")
    tools: Several = _flag(
        [], "FILE.py", COMMON, "a file of your functions, or a tool that `planfirst list tools` names; may be repeated"
    )
    corpus: Text | None = _flag(None, "PATH", COMMON, "a folder of documents for the agents to search")
    faults: Names = _flag(
        ["none", "no-evidence"],
        "LIST",
        COMMON,
        "how the tools are made to fail, such as none,error@0.3; see `planfirst list faults`",
    )
    judge: str | None = _flag(
        None, "MODEL", COMMON, "a model that scores rubrics, and answers that rules are unsure of"
    )
    limit: int | None = _flag(None, "N", COMMON, "use a random sample of only N tasks", ge=1)
    pilot: int | None = _flag(None, "N", COMMON, "run only N tasks, and forecast the cost of the rest from them", ge=2)
    budget: float | None = _flag(None, "DOLLARS", COMMON, "the most that the whole run may spend", gt=0)
    out: Text | None = _flag(
        None, "DIR", COMMON, "the folder to store the run in; give it again to resume the run (default: runs/TIME)"
    )

    scorer: Any = _flag(None, "NAME", OWN, "a scorer that `planfirst list scorers` names, or FILE.py:function")
    user_model: str | None = _flag(
        None, "MODEL", OWN, "the model that plays a simulated user (default: the first --model)"
    )
    answers: Literal["short", "full"] | None = _flag(
        None, "short|full", OWN, "the length of answer that agents are asked for (default: chosen from the tasks)"
    )
    instructions: Text | None = _flag(None, "FILE", OWN, "rules that every agent is given")
    examples: Text | None = _flag(None, "FILE", OWN, "worked examples, in place of the suite's")
    shots: int | None = _flag(None, "N", OWN, "use only the first N worked examples", ge=0)
    prompts: Text | None = _flag(None, "FILE", OWN, "prompt templates, in place of ours; see `planfirst list prompts`")
    read_only: Annotated[list[str], BeforeValidator(split_at_commas)] = _flag(
        [], "NAME,...", OWN, "undeclared tools that only read, or `all` for every one"
    )
    allow_side_effects: bool = _flag(False, "", OWN, "allow tools that may write and have no reset")
    sandbox: str = _flag("bubblewrap", "COMMAND", OWN, "where model-written code runs: a container's command, or none")
    distractor_tools: int = _flag(0, "N", OWN, "add this many useless tools", ge=0, le=200)

    sweep: str | None = _flag(None, "KIND", GRID, "run this fault at rates from 0 to 1, in tenths")
    vary: Annotated[list[str], BeforeValidator(_as_axes)] = _flag(
        [], "NAME=V1,V2", GRID, "run each value of a setting, of an agent's option or of `wording`; may be repeated"
    )
    repeats: int = _flag(1, "K", GRID, "how many times each agent tries each task under each fault", ge=1)
    until_decided: Names | None = _flag(None, "A,B", GRID, "stop once one of these two is shown to be more accurate")
    race: bool = _flag(False, "", GRID, "drop each agent once it is shown to be worse than another by over --margin")
    seed: int = _flag(0, "S", GRID, "decides which tasks are drawn and which calls get a fault")
    max_steps: int | None = _flag(
        None, "N", GRID, "actions that a loop may take before it must answer (default: the suite's limit)", ge=1
    )
    max_turns: int = _flag(30, "N", GRID, "messages that a simulated user may send", ge=1)
    timeout: float | None = _flag(None, "S", GRID, "seconds of latency that an episode may take", gt=0)
    tool_timeout: float = _flag(30.0, "S", GRID, "seconds that a tool call may take", gt=0)
    tool_retries: int = _flag(0, "N", GRID, "more attempts at a tool call that fails, for every agent", ge=0, le=10)
    observation_limit: int = _flag(2000, "N", GRID, "characters of a tool's result that an agent sees", ge=1)

    api: ApiName | None = _flag(None, "|".join(APIS), MODEL, "the API to use (default: the provider's own)")
    temperature: float = _flag(0.0, "T", MODEL, "sampling temperature", ge=0)
    max_tokens: int | None = _flag(
        None, "N", MODEL, "the most output tokens in a reply, or 0 for no limit (default: 4096; local: 512)", ge=0
    )
    reasoning_effort: str | None = _flag(None, "LEVEL", MODEL, "such as low, medium or high")
    extra_body: Annotated[dict[str, Any], BeforeValidator(_from_json)] = _flag(
        {}, "JSON", MODEL, "more fields for every request"
    )
    request_timeout: float | None = _flag(
        None, "S", MODEL, "seconds to wait for a reply (default: 300; flex: 900; local: 1800)", gt=0
    )
    retries: int = _flag(6, "N", MODEL, "more attempts at a model call after a temporary failure", ge=0)

    service_tier: ServiceTier | None = _flag(None, "TIER", MONEY, "flex is half the price, and slow; or priority")
    dry_run: bool = _flag(False, "", MONEY, "forecast calls, tokens and dollars, with no model call")
    reuse: Text | None = _flag(None, "DIR", MONEY, "take identical calls from an earlier run, and do not pay again")
    keep_going: bool = _flag(False, "", MONEY, "go on even if the first episodes all fail for one reason")
    price: Annotated[str | None, BeforeValidator(_as_prices)] = _flag(
        None, "IN,OUT[,CACHED[,WRITE]]", MONEY, "dollars a million tokens; among several models, MODEL=IN,OUT for each"
    )
    price_as: str | None = _flag(None, "MODEL", MONEY, "show costs at another model's prices")
    concurrency: int = _flag(8, "N", MONEY, "the most model calls at one time", ge=1)
    rpm: int | None = _flag(None, "N", MONEY, "the most requests a minute, for each model", ge=1)
    tpm: int | None = _flag(None, "N", MONEY, "the most tokens a minute, for each model", ge=1)
    tool_rpm: Several = _flag([], "TOOL=N", MONEY, "the most calls a minute to one tool; may be repeated")
    ray: str | None = _flag(None, "ADDRESS", MONEY, "run the episodes on a Ray cluster; `local` starts one here")

    margin: float | None = _flag(None, "POINTS", VERDICT, "the accuracy that you would give up to save money", ge=0)
    min_score: float | None = _flag(
        None, "PERCENT", VERDICT, "recommend the cheapest agent that is shown to reach this", ge=0, le=100
    )
    max_latency: float | None = _flag(
        None, "S", VERDICT, "recommend only an agent that answers 95 tasks in 100 within this time", ge=0
    )
    max_cost: float | None = _flag(
        None, "DOLLARS", VERDICT, "recommend only an agent that costs no more for 1,000 questions, with no cache", ge=0
    )
    cache_hit_rate: float | None = _flag(
        None,
        "RATE",
        VERDICT,
        "the share of cacheable input that is read from the prompt cache, from 0 to 1 (default: as in the run)",
        ge=0,
        le=1,
    )
    by: str | None = _flag(None, "COLUMN", VERDICT, "also show the results for each value of a column of the tasks")
    report: bool = _flag(True, "", VERDICT, "write report.html, summary.md and the charts")

    def tool_rates(self) -> dict[str, int]:
        rates = {}
        for text in self.tool_rpm:
            if not (match := re.fullmatch(r"(.+)=([1-9]\d*)", str(text))):
                raise InputError(f"--tool-rpm {text} is not TOOL=N. Write it like Search=60.")
            rates[match[1]] = int(match[2])
        return rates


COMMON_SETTINGS = [
    name for name, field in Settings.model_fields.items() if cast(Any, field.json_schema_extra)["group"] == COMMON
]


def read_settings(given: Mapping[str, Any]) -> Settings:
    for name in given:
        if name not in Settings.model_fields:
            raise unknown("setting", name, Settings.model_fields)
    _keep_secrets(given)
    try:
        return Settings.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        meaning = Settings.model_fields[name].description
        raise InputError(
            f"{flag_name(name)} {given[name]!r} is not valid: {problem['msg']}. It is: {meaning}."
        ) from None


def _keep_secrets(given: Mapping[str, Any]) -> None:
    """A run stores its settings without their secrets, and what is left must never be sent or run."""
    for name in MAY_HOLD_SECRETS:
        for value in _as_list(given.get(name)):
            text = json.dumps(value, default=str) if isinstance(value, Mapping) else value
            if not isinstance(text, str):
                continue
            if REDACTED in text:
                raise InputError(
                    f"{flag_name(name)} held a secret, which the run did not store. Give it again: it was {text}"
                )
            keep_secrets_in(text)
