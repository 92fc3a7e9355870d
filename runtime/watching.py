"""Stand between a request's episode and the runtime: keep its journal, and tell of each call that is really made."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from uuid import uuid4

from planfirst.hooks import CallStart, Hooks, current_call
from planfirst.messages import LineListener, NativeCall, Reply, Request
from planfirst.runtime.backend import TaskBackend, pass_stored_lines
from planfirst.runtime.loaded import LoadedAgent
from planfirst.runtime.pausing import Journal
from planfirst.runtime.results import AgentEvent, outcome_of
from planfirst.runtime.runtime import Runtime
from planfirst.runtime.spans import Spans
from planfirst.runtime.streaming import AnswerStream
from planfirst.tool_use import Observed
from planfirst.toolspec import Arguments, Tool
from planfirst.trace import Event, ModelCall, Note, ToolCall


@dataclass
class Watcher(Hooks):
    """It is the episode's hooks and both of its backends."""

    agent: LoadedAgent
    runtime: Runtime
    journal: Journal
    spans: Spans
    hides_reasoning: dict[str, bool]  # by model, as far as the service has seen
    on_stream: Callable[[AgentEvent], None] | None
    new_events: list[Event] = field(default_factory=list)  # since any pause

    def __post_init__(self) -> None:
        self.answer = AnswerStream(self.agent, self._emit)
        self._reply_keys: dict[CallStart, str] = {}
        self._call_ids: dict[CallStart, str] = {}
        self._native_calls: list[NativeCall] = []  # that the last reply asked for, and that have not started

    async def complete(
        self,
        model: str,
        request: Request,
        occurrence: int,
        on_line: LineListener | None,
        start: CallStart | None = None,
    ) -> Reply:
        fetch = partial(self._ask_model, model, request, occurrence, on_line, start)
        if start is None or start.parent:  # the worker's reply is kept as its tool's result
            return await fetch()
        if start not in self._reply_keys:
            # Our own agents ask in a fixed order, so a state outlives a change of prompt or model.
            self._reply_keys[start] = self.journal.next_key(
                start.name if self.agent.config.is_built_in else request.key
            )
        is_replaying = self.journal.is_replaying
        reply = await self.journal.reply(self._reply_keys[start], fetch, may_be_early=not self.agent.config.is_built_in)
        if is_replaying and on_line:
            pass_stored_lines(reply, on_line)
        return reply

    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]:
        """Only a report needs our own counts, and a service should not wait for a tokenizer."""
        return ()

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed:
        async def fetch() -> Observed:
            with self.spans.during_call(current_call.get()):
                return await self.runtime.run_tool(tool, arguments, call, pin=pin)

        if tool.needs == "page":  # it only moves on through a page that the journal has
            return await fetch()
        key = self.journal.next_key(f"{tool.name} {json.dumps(arguments, sort_keys=True, default=str)}")
        return await self.journal.result(
            key, fetch, may_be_early=not (tool.may_write and self.agent.config.is_built_in)
        )

    def on_plan(self, plan: str) -> None:
        if plan and self.new_events:
            self.answer.withdraw()
            self._emit(AgentEvent("plan", plan))

    def on_start(self, start: CallStart) -> None:
        if start.kind == "tool" and not self.journal.is_replaying:
            self._start_tool_call(start)

    def on_event(self, event: Event, start: CallStart | None) -> None:
        is_new = not self.journal.is_replaying
        if not (isinstance(event, Note) or (start and start.parent)):
            self.journal.count_call()
        if isinstance(event, ModelCall):
            self._native_calls = list(event.tool_calls) or self._native_calls
            self.hides_reasoning[event.model] = (
                self.hides_reasoning.get(event.model) or event.reply.reasoning_was_unmarked
            )
        if not is_new:
            return
        self.new_events.append(event)
        if isinstance(event, ModelCall) and start:
            self.spans.end_model_call(start, event)
        elif isinstance(event, ToolCall):  # one that was declined, or could not be read, has no start
            self._end_tool_call(event, start or CallStart("tool", event.tool, event.input, event.arguments))

    async def _ask_model(
        self, model: str, request: Request, occurrence: int, on_line: LineListener | None, start: CallStart | None
    ) -> Reply:
        if start:
            self.spans.start_model_call(start, self.runtime.models[model], request)
        if start and self.on_stream:
            self.answer.withdraw()
            if on_text := self.answer.listener(start.name, hides_reasoning=self.hides_reasoning.get(model)):
                request = replace(request, stream=True, on_text=on_text)
        with self.spans.during_call(start):
            return await TaskBackend(self.runtime, "request", 0).complete(model, request, occurrence, on_line)

    def _start_tool_call(self, start: CallStart) -> None:
        native = next((call for call in self._native_calls if call.name == start.name), None)
        if native:
            self._native_calls.remove(native)
        id = self._call_ids[start] = native.id if native else f"call_{uuid4().hex[:12]}"
        self.spans.start_tool_call(start, id)
        self.answer.withdraw()
        self._emit(AgentEvent("tool_start", id=id, tool=start.name, arguments=dict(start.arguments or {})))

    def _end_tool_call(self, call: ToolCall, start: CallStart) -> None:
        if start not in self._call_ids:
            self._start_tool_call(start)
        self.spans.end_tool_call(start, call)
        id = self._call_ids[start]
        self._emit(AgentEvent("tool_end", call.text, id, call.tool, dict(call.arguments or {}), outcome_of(call)))

    def _emit(self, event: AgentEvent) -> None:
        if self.on_stream:
            self.on_stream(event)
