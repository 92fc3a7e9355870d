"""Make a run's tasks and tools from the traces that `--traces` names."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain

from planfirst.errors import InputError
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.setup.traffic import read_traces
from planfirst.experiments.storage.manifest import RecordedAgent
from planfirst.faults.spec import read_fault
from planfirst.models.prices import Price, given_price, rates_by_model
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defaults import Defaults
from planfirst.runtime.shapes import infer_shapes, results_in
from planfirst.runtime.tools import mark_read_only
from planfirst.spec import flag_name, split_spec
from planfirst.tasks.recording import RECORDED
from planfirst.tasks.suite import Suite, Task, World
from planfirst.toolspec import Tool
from planfirst.trace import Trace
from planfirst.traces.replay import Replay, shared_reads
from planfirst.traces.tokens import count_tokens
from planfirst.traces.tools import as_tool, recorded_tools
from planfirst.traces.turns import OwnRun, read_turns, recorded_trace
from planfirst.util.text import plural
from planfirst.util.values import data_of

_USUAL = {"agents": ["tool-calling", "rewoo", "code-plan"], "faults": ["none"]}
_NEED_SCORES = ("scorer", "min_score", "until_decided", "race")


def settings_for_replay(settings: Settings) -> Settings:
    given = {name for name in settings.model_fields_set if getattr(settings, name) != getattr(Settings(), name)}
    for name in given & {"tasks", "corpus"}:
        raise InputError(f"--traces gives the tasks and the tools, so it takes no {flag_name(name)}. Keep one.")
    for name in given.intersection(_NEED_SCORES):
        raise InputError(f"{flag_name(name)} needs gold answers, and recordings have none. Drop it.")
    if settings.current not in (None, RECORDED):
        raise InputError(f"With --traces, the current agent is {RECORDED}. Drop --current.")
    changes = {name: value for name, value in _USUAL.items() if name not in settings.model_fields_set}
    changes["agents"] = [agent for agent in changes.get("agents", settings.agents) if agent != RECORDED]
    if not changes["agents"]:
        raise InputError(f"{RECORDED} takes part by itself. Name another agent in --agents, to compare it with.")
    faults = changes.get("faults", settings.faults)
    if not (settings.sweep or any(read_fault(fault).is_baseline for fault in faults)):
        changes["faults"] = ["none", *faults]  # only there can an agent agree with the recording
    return settings.model_copy(update={**changes, "current": RECORDED})


def without_prices_of(models: Collection[str], settings: Settings) -> Settings:
    """A recorded model may have a --price, though it is never called."""
    kept = {model: rates for model, rates in rates_by_model(settings.price).items() if model not in models}
    price = ";".join(f"{model}={rates}" if model else rates for model, rates in kept.items())
    return settings.model_copy(update={"price": price or None})


def check_replayable(agents: Iterable[AgentConfig]) -> None:
    for config in agents:
        if config.external:
            raise InputError(f"{config.label} has tools of its own, which would really run. Leave it out of a replay.")
        if config.label == RECORDED:
            raise InputError(f"{RECORDED} is the agent of the traces. Give yours another name, with :name=LABEL.")


class Recordings:
    """The turns of some traces, ready to be replayed."""

    def __init__(self, settings: Settings, own_tools: Sequence[Tool]) -> None:
        """Those of `own_tools` that are declared to only read, and that were recorded, answer the misses."""
        self._given_prices = rates_by_model(settings.price)
        self._traces = traces = read_traces(settings.traces)
        found, self.undefined_tools = recorded_tools(traces.conversations)
        own = {tool.name.casefold(): tool for tool in own_tools}
        steps = (step for conversation in traces.conversations for step in conversation.steps)
        self._requests = {step.call.request for step in steps if step.call.request}
        declared = [*(run.read_only for run in traces.runs), *(request.reads for request in self._requests)]
        known_reads = sorted({name for names in declared for name in names if name in found})
        marked = mark_read_only(list(found.values()), [*settings.read_only, *known_reads])
        self._tools = {
            name: _with_own_tool(tool, own.get(tool.name.casefold())) for name, tool in zip(found, marked, strict=True)
        }
        self.tools = list(self._tools.values())
        given = [own[tool.name.casefold()] for tool in self.tools if tool.name.casefold() in own]
        self.live_tools = [tool.name for tool in self.tools if tool.effects == "read_only"]
        self.undeclared_tools = [tool.name for tool in given if not (tool.is_read_only or tool.may_write)]

        self._run = traces.runs[0] if len(traces.runs) == len(traces.files) == 1 else None
        own_run = OwnRun(self._run.defaults.instructions or "", self._run.answers == "short") if self._run else None
        turns, self.left_out = read_turns(traces.conversations, self._tools, own_run)
        if not turns:
            raise InputError(_why_there_is_no_task(self.left_out))
        self._turns = {turn.task.id: turn for turn in turns}
        self._conversations = list({turn.task.conversation: turn.calls for turn in turns}.values())
        self._shared = shared_reads(self._conversations)
        self._tokens = count_tokens(traces.conversations)
        self._steps = [step for turn in turns for step in turn.steps]

    @property
    def suite(self) -> Suite:
        return Suite([turn.task for turn in self._turns.values()], world=self._world, world_tools=self.tools)

    @property
    def defaults(self) -> Defaults:
        """The commonest instructions. A run of our own also holds its worked examples, in a form for any agent."""
        tasks = (turn.task for turn in self._turns.values())
        instructions = Counter(task.recording.instructions for task in tasks if task.recording).most_common(1)[0][0]
        calls = (call for conversation in self._conversations for turn in conversation for call in turn)
        results = ((call.tool, data_of(call.result)) for call in calls if call.result)
        shown = results_in(self._run.defaults.examples or ()) if self._run else ()
        shapes = infer_shapes(self.tools, chain(results, shown))
        if self._run is None:
            return Defaults(instructions=instructions, shapes=shapes)
        return replace(self._run.defaults, prompts={}, tools={}, shapes=shapes, max_steps=None)

    @property
    def answers(self) -> str:
        return self._run.answers if self._run else "full"

    @property
    def skipped(self) -> list[str]:
        turns = (f"{plural(count, 'turn')} ({reason})" for reason, count in self.left_out.items())
        return [*map(str, self._traces.skipped), *turns]

    def agent(self, models: Collection[str]) -> RecordedAgent:
        names = self._names(models)
        unseen = sum(self._tokens[step].surely_unrecorded for step in self._steps)
        return RecordedAgent(
            model=Counter(names[step.call.model] for step in self._steps).most_common(1)[0][0],
            has_times=all(step.call.seconds is not None for step in self._steps),
            unrecorded_input=unseen / max(1, sum(self._tokens[step].usage.input for step in self._steps)),
            conversations=len(self._conversations),
            architecture=min((request.architecture for request in self._requests), default="tool-calling"),
        )

    def prices(self, models: Collection[str]) -> dict[str, Price | None]:
        """Of the recorded models that are not the run's own."""
        names, given = set(self._names(models).values()) - set(models), self._given_prices
        return {name: given_price(given[name]) if name in given else self._traces.price_of(name) for name in names}

    def trace_of(self, task: Task, models: Collection[str]) -> Trace:
        return recorded_trace(self._turns[task.id], self._tools, self._tokens, self._names(models))

    def _names(self, models: Collection[str]) -> dict[str, str]:
        """The run's name for each recorded model. One with no name is taken to be its first."""
        return {name: _same_model(name, models) for name in self._recorded_models}

    @cached_property
    def _recorded_models(self) -> set[str]:
        return {step.call.model for step in self._steps}

    @asynccontextmanager
    async def _world(self, task: Task) -> AsyncIterator[World]:
        turn = self._turns[task.id]
        offered: dict[str, Tool] = {}
        for toolset in dict.fromkeys(step.call.offered_tools for step in turn.steps):
            if toolset is None:
                offered |= {name: self._tools[name] for name in self.undefined_tools if name}
            for definition in toolset.definitions if toolset else ():
                if definition.name:  # its parameters may be this user's own
                    offered[definition.name] = replace(self._tools[definition.name], schema=as_tool(definition).schema)
        tools = list(offered.values())
        yield World(tools, replay=Replay(turn.calls, turn.place, self._shared, self.live_tools))


def _with_own_tool(recorded: Tool, own: Tool | None) -> Tool:
    """The user's own tool may be their live one, so it runs only if it is declared to read. A name is too weak."""
    if own is None or not (own.is_read_only or own.may_write):
        return recorded
    if own.may_write:
        return replace(recorded, effects="stateful")
    return replace(recorded, effects="read_only", run=own.run, lock=own.lock, rpm=own.rpm, version=own.version)


def _same_model(recorded: str, models: Collection[str]) -> str:
    """A server may add a date to the name that it was given."""
    bare = re.sub(r"-\d{4}-?\d\d-?\d\d$", "", recorded)
    for spec in models:
        name = split_spec(spec)[0]
        if not recorded or any(name == each or name.endswith(f"/{each}") for each in (recorded, bare)):
            return spec
    return recorded


def _why_there_is_no_task(left_out: Counter[str]) -> str:
    reason, _ = left_out.most_common(1)[0]
    return f"No turn of these traces can be replayed: {reason}. A replay needs the messages, and native tool calls."
