"""Read one agent's episodes from a run of our own, as if they were any other traces."""

from collections.abc import Iterator
from pathlib import Path

from planfirst.agents.registry import AGENTS
from planfirst.errors import InputError, unknown
from planfirst.experiments.storage.database import reading
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.faults.spec import baseline_among
from planfirst.messages import Message, ToolDefinition
from planfirst.task_input import WORKER
from planfirst.trace import ModelCall, ToolCall, Trace
from planfirst.traces.messages import Pool, Said
from planfirst.traces.reading import Reading
from planfirst.traces.record import Call, ModelSpan, Span, ToolSpan


def read_run(folder: Path, agent: str | None, into: Reading) -> RunManifest:
    """Episodes with injected faults are left out, since those failures are not the tools' own."""
    with reading(folder) as store:
        manifest = store.manifest()
        agent = _choose_agent(manifest, agent, folder)
        fault, tools = baseline_among(manifest.grid.faults), _native_tools(manifest, agent)
        clock = 1.0  # an episode's own starts at 0, so they are set one after another
        for number, record in enumerate(store.records()):
            if record.cell.agent != agent:
                into.skip("episode", "another agent's")
            elif record.cell.fault != fault:
                into.skip("episode", "played with an injected fault")
            else:
                into.spans += _read_episode(record.trace, f"{folder} {number}", clock, tools, into.pool)
                clock += record.trace.latency
    into.files[f"planfirst run, agent {agent}"] += 1
    return manifest


def _choose_agent(manifest: RunManifest, named: str | None, folder: Path) -> str:
    if named and named not in manifest.agents:
        raise unknown("agent", named, manifest.grid.agents)
    preferred = [named] if named else [manifest.requirements.current, "tool-calling", *manifest.grid.agents]
    for label in preferred:
        if label in manifest.agents:
            built_in = AGENTS.get(manifest.agents[label].architecture or "")
            if not built_in or (built_in.reads_evidence and not built_in.plans):
                return label
    what = f"{named} is not one" if named else f"{folder} has none"
    raise InputError(f"Traces must be of an agent that calls its tools in a loop, such as tool-calling. {what}.")


def _native_tools(manifest: RunManifest, agent: str) -> list[object]:
    """A run does not store a request's tool definitions, but those of our own loop are its tools' texts."""
    if manifest.agents[agent].architecture != "tool-calling":
        return []
    texts = manifest.defaults.tools
    return [
        ToolDefinition(name, texts[name].description, texts[name].schema or {}).as_record()
        for name in manifest.tools
        if name in texts and name != WORKER
    ]


def _read_episode(trace: Trace, id: str, clock: float, tools: list[object], pool: Pool) -> Iterator[Span]:
    made_after: dict[int, list[ToolCall]] = {}  # by the id of the model call before them
    made: list[ToolCall] = []
    for event in trace.events:
        if isinstance(event, ModelCall):
            made = made_after[event.id] = []
        elif isinstance(event, ToolCall):
            made.append(event)
            yield ToolSpan(
                kind="tool",
                name=event.tool,
                trace=id,
                start=clock + event.start,
                end=clock + event.end,
                failed=not event.ok,
                arguments=event.input,
                result=event.text,
            )
    for call in trace.model_calls:
        asked = [Call(native.id, native.name, native.arguments) for native in call.tool_calls]
        asked = asked or [Call("", tool.tool, tool.input) for tool in made_after[call.id]]
        yield ModelSpan(
            kind="model",
            trace=id,
            session=id,
            start=clock + call.start,
            end=clock + call.end,
            model=call.model,
            prompt=pool.prompt(map(_read_message, call.messages), tools),
            reply=pool.message(Said("assistant", call.text, tuple(asked))),
            usage=call.reply.usage,
        )


def _read_message(message: Message) -> Said:
    results = [part.text for part in message.parts if part.label == "observation"]
    if results:  # without the reminder of the question that may follow them
        return Said("tool", "\n".join(results), (), message.answers_call)
    calls = tuple(Call(native.id, native.name, native.arguments) for native in message.native_calls)
    return Said(message.speaker, message.text, calls, message.answers_call)
