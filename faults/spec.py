"""Faults: `KIND[@RATE][:key=value...]`. Whether a call meets one depends on the call, never on the agent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from planfirst.errors import InputError, unknown
from planfirst.faults.kinds import KINDS, FaultInput
from planfirst.spec import read_options, split_spec
from planfirst.toolspec import FaultResult, Result, Tool
from planfirst.util.text import chance

NONE = "none"
ABLATION = "no-evidence"


@dataclass(frozen=True, kw_only=True)
class FaultOptions:
    """What may follow any fault's kind and rate.

    - `transient=true`: each attempt has its own chance of failing. Otherwise the same call always fails.
    - `tools=a+b`: only these tools fail.
    - `scope=tool`: a whole tool is down for a task, or not at all.
    """

    transient: bool = False  # each attempt has a chance of its own
    tools: tuple[str, ...] = ()
    scope: Literal["resource", "tool"] = "resource"
    seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 5.0  # the delay of `slow`
    call: str | None = None  # the tool that `hijack` asks for


@dataclass(frozen=True)
class FaultSpec:
    label: str  # as typed
    kind: str
    rate: float
    options: FaultOptions

    @property
    def is_baseline(self) -> bool:
        return self.rate == 0

    @property
    def in_words(self) -> str:
        share = "all" if self.rate == 1 else f"{self.rate * 100:g}% of"
        return f"{share} {' and '.join(self.options.tools) or 'tool'} calls {KINDS[self.kind].effect}"

    def check_tools(self, tools: Sequence[Tool]) -> None:
        reachable = [tool.name for tool in tools if self.kind == ABLATION or tool.needs != "episode"]
        for name in filter(None, (*self.options.tools, self.options.call)):
            if name.casefold() not in map(str.casefold, reachable):
                raise unknown(f"tool in {self.label}:", name, reachable)

    def for_episode(self, seed: int, task_id: str, repeat: int) -> "EpisodeFault | None":
        return None if self.is_baseline else EpisodeFault(self, (seed, task_id, repeat))


@lru_cache(maxsize=256)
def read_fault(label: str) -> FaultSpec:
    name, options = split_spec(label)
    kind, at, rate_text = name.partition("@")
    if kind != NONE and kind not in KINDS:
        raise unknown("fault", kind, [NONE, *KINDS])
    if kind == NONE and (at or options):
        raise InputError(f"The fault `none` takes no rate or option. Write none, not {label}.")
    for option, owner in (("seconds", "slow"), ("call", "hijack")):
        if option in options and kind != owner:
            raise InputError(f"Only `{owner}` takes {option}=. Remove it from {label}.")
    try:
        rate = float(rate_text) if at else float(kind != NONE)
        if not 0 <= rate <= 1:
            raise ValueError(rate)
    except ValueError:
        raise InputError(f"The rate in {label} must be a number from 0 to 1, such as {kind}@0.3.") from None
    return FaultSpec(label, kind, rate, FaultOptions(**read_options(kind, FaultOptions, options)))


def baseline_among(labels: Sequence[str]) -> str:
    """The condition that a verdict is about: working tools if they were run, and otherwise the first fault."""
    return next((label for label in labels if read_fault(label).is_baseline), labels[0] if labels else "")


def sweep(spec: str) -> list[str]:
    """The labels of one kind at rates 0 to 1, in tenths."""
    kind, _ = split_spec(spec)
    if "@" in kind or kind == NONE:
        raise InputError(f"--sweep takes a kind with no rate, such as --sweep empty, not {spec}.")
    return [f"{kind}@{tenths / 10:g}{spec.strip().removeprefix(kind)}" for tenths in range(11)]


@dataclass
class EpisodeFault:
    spec: FaultSpec
    identity: tuple[int, str, int]  # seed, task and repeat: nothing of the agent
    _attempts: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def kind(self) -> str:
        return self.spec.kind

    @property
    def alters_result(self) -> bool:
        return KINDS[self.kind].alters_result

    @property
    def alters_page(self) -> bool:
        return KINDS[self.kind].alters_page

    @property
    def can_be_imitated(self) -> bool:
        return not KINDS[self.kind].delays

    def applies_to(self, tool: Tool, resource: str, real: Result | None = None) -> bool:
        options = self.spec.options
        if tool.needs == "episode" and self.kind != ABLATION:
            return False
        if (real and not KINDS[self.kind].applies_to(real)) or tool.name.casefold() == (options.call or "").casefold():
            return False
        if options.tools and tool.name.casefold() not in map(str.casefold, options.tools):
            return False
        target = (tool.name, resource if options.scope == "resource" else "")
        attempt = self._attempts[target] if options.transient else 0
        self._attempts[target] += 1
        return chance(*self.identity, *target, attempt) < self.spec.rate

    def apply(self, tool: Tool, result: Result) -> FaultResult:
        options = self.spec.options
        return KINDS[self.kind].apply(FaultInput(tool, result, self.identity, options.seconds, options.call))
