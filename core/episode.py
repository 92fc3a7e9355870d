"""An agent reaches models and tools only through its episode, which meters, limits, injects faults and records."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from planfirst.approval import Approvals
from planfirst.chat_format import as_message, tool_definition, tool_definitions
from planfirst.clock import Clock, task_clock
from planfirst.conversation import Conversation
from planfirst.errors import EpisodeEnded
from planfirst.hooks import Hooks
from planfirst.messages import Message, Part, Request, say
from planfirst.model_caller import ModelBackend, ModelCaller, TimedLineListener
from planfirst.prompts import Prompts
from planfirst.recorder import Recorder
from planfirst.task_input import Example, TaskInput
from planfirst.tool_caller import ToolCaller
from planfirst.toolbox import Toolbox
from planfirst.toolspec import PageState, Tool
from planfirst.trace import Event, ModelCall, NoteKind, ToolCall, Trace, make_note
from planfirst.trial import Trial

Agent = Callable[["Episode"], Awaitable[object]]
Oracle = Callable[[Trace], Awaitable[bool]]  # says whether an answer is right
User = Callable[[Conversation], Awaitable[str | None]]  # gives the user's next message, or None if there is no more


@dataclass(frozen=True)
class Parts:
    """What an episode is made of, for whoever plays it or stands between it and an agent."""

    recorder: Recorder
    models: ModelCaller
    tools: ToolCaller
    toolbox: Toolbox
    clock: Clock  # of the agent's first task
    user: User | None
    oracle: Oracle | None


class Episode:
    """One agent's try at one task. It does not hold the gold answer.

    Its public attributes are `question`, `history`, `instructions`, `max_steps` and `tools`, each of which has a
    `name`, `description`, `usage` and `schema`. `base_url` and `api_key` are for an async OpenAI or Anthropic client.
    """

    def __init__(
        self,
        task: TaskInput,
        model: str,
        backend: ModelBackend,
        toolbox: Toolbox,
        prompts: Prompts,
        *,
        timeout: float | None = None,
        oracle: Oracle | None = None,
        hooks: Hooks | None = None,
        user: User | None = None,
        conversation: Conversation | None = None,
        approvals: Approvals | None = None,
        now: datetime | None = None,
    ) -> None:
        self.question = task.question
        self.instructions = task.instructions
        self.max_steps = task.max_steps
        self.in_environment = task.kind == "environment"
        self.stub = task.stub
        self.full_answers = prompts.full
        self.tools: Sequence[Tool] = toolbox.tools
        self.find_tool = toolbox.find
        self.observation_limit = toolbox.observation_limit
        self.base_url = self.api_key = ""  # of the proxy, for a user's own agent
        self.prompts = prompts
        self.in_conversation = user is not None
        self.conversation = conversation or Conversation()  # up to the present message
        self.model = model
        self.now = now  # for its scripts, if they must do the same when they are played again
        recorder = Recorder(timeout, hooks)
        tools = ToolCaller(toolbox, recorder, approvals or Approvals())
        self.parts = Parts(recorder, ModelCaller(backend, recorder), tools, toolbox, Clock(), user, oracle)
        self._task = task
        self._check: Callable[[], None] | None = None
        self._trial = Trial(task.max_steps)

    @property
    def events(self) -> list[Event]:
        return self.parts.recorder.events

    @property
    def examples(self) -> tuple[Example, ...]:
        return self._task.examples_for(self.model)

    @property
    def history(self) -> list[dict[str, str]]:
        """What the user and the agent said before `question`, as chat messages."""
        return self.conversation.as_chat()

    @property
    def clock(self) -> Clock:
        """The clock of the asyncio task that is running."""
        return task_clock(self.parts.clock)

    async def ask(
        self,
        prompt: str | Sequence[Message | ModelCall | Mapping[str, Any]],
        *,
        role: str = "agent",
        stop: Sequence[str] = (),
        temperature: float | None = None,
        tools: Sequence[Tool | Mapping[str, Any]] = (),
        recap: bool = True,
    ) -> ModelCall:
        """Ask the model, with text or chat messages. The reply is the result's `text` and `tool_calls`.

        The messages may hold earlier results of this, whose reasoning is then sent back. `tools` is `episode.tools`, or
        definitions in OpenAI's form, and each call has an `id`, a `name` and `arguments`.
        In a conversation, what was said and found earlier is put before the prompt, unless `recap` is false.
        """
        given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        messages = _with_instructions([as_message(message) for message in given], self.instructions)
        stops = (stop,) if isinstance(stop, str) else tuple(stop)
        ours = tool_definitions([tool for tool in tools if isinstance(tool, Tool)])
        offered = (*ours, *(tool_definition(tool) for tool in tools if not isinstance(tool, Tool)))
        request = Request(tuple(messages), stops, temperature, offered, may_grow=not isinstance(prompt, str))
        if recap:
            request = self.conversation.recapped(request, self.prompts)
        return await self._send(request, role, None, self.clock)

    async def send(
        self, request: Request, role: str, on_line: TimedLineListener | None = None, *, clock: Clock | None = None
    ) -> ModelCall:
        """Send a whole request. In a conversation, it goes on from that role's last one."""
        if self.in_conversation:
            request = self.conversation.continued(request, role, self.prompts)
        return await self._send(request, role, on_line, clock or self.clock)

    async def _send(self, request: Request, role: str, on_line: TimedLineListener | None, clock: Clock) -> ModelCall:
        call = await self.parts.models.send(self.model, request, role, clock, on_line)
        if call.reply.finish == "refused":
            raise EpisodeEnded.refused(call.text, call.reply.refusal_category)
        if call.reply.finish == "stop_in_reasoning" and request.stop:
            self.note("asked_again", "A stop string cut the model's reasoning short.")
            return await self._send(replace(request, stop=()), role, on_line, clock)
        return call

    async def call(
        self,
        tool: str,
        input: str | Mapping[str, Any] = "",
        *,
        page: PageState | None = None,
        step: str = "",
        clock: Clock | None = None,
    ) -> ToolCall:
        """Call a tool. The result has `text`, `data`, and `ok`, which is false if it failed.

        An action that ends its environment raises an exception, which you should let pass.
        """
        clock = clock or self.clock
        given = input if isinstance(input, Mapping) else str(input)
        self.parts.recorder.check_running(clock)
        self._trial.before_call(self.find_tool(tool))
        call = await self.parts.tools.call(tool, given, page or self._trial.page, step, clock, self)
        self._trial.after_call(call)
        if self._check:
            self._check()
        return call

    def begin_attempt(self) -> None:
        """The work starts over. A write that stands from before is not made again, and gives its first result."""
        self.parts.tools.begin_attempt()

    def with_standing_writes(self, notes: str) -> str:
        """The notes for another attempt, followed by the writes that nothing has undone."""
        if not (writes := self.parts.tools.standing_writes):
            return notes
        return f"{notes}\n{self.render('memory.done', calls=writes)}".strip()

    def with_model(self, model: str | None) -> Self:
        """A view of this episode that asks another model. None keeps the model."""
        view = copy(self)
        view.model = model or self.model
        return view

    def with_check(self, check: Callable[[], None]) -> Self:
        """A view of this episode that runs a check after each tool call. The check may raise `EpisodeEnded`."""
        view = copy(self)
        view._check = check
        return view

    def render(self, template: str, /, **values: object) -> str:
        return self.prompts.render(template, **{"examples": self.examples, **values})

    def question_message(self, template: str, notes: str = "") -> Message:
        """The question as a message, after any notes from an earlier try. A programming task is given verbatim."""
        question = self.question if self.stub else self.render(template, question=self.question)
        return say("user", history=notes, question=question)

    def note(self, kind: NoteKind, text: str, step: str = "") -> None:
        self.parts.recorder.add(make_note(self.parts.recorder.next_id(), kind, text, step))

    def announce_plan(self, plan: str) -> None:
        self.parts.recorder.hooks.on_plan(plan)

    async def ask_oracle(self, answer: str) -> bool:
        """Whether an answer is right. Only an agent that is labelled `oracle` may ask."""
        if self.parts.oracle is None:
            raise RuntimeError("This agent is not labelled `oracle`, so it cannot ask one.")
        return await self.parts.oracle(Trace("answered", answer or None, tuple(self.events)))

    async def restart(self) -> None:
        """Reset the tools for a fresh try. What has been done in a conversation cannot be undone."""
        self._trial.reset()
        can_reset = not (self.in_conversation and self.events)
        self.parts.tools.begin_attempt(after_reset=can_reset)
        if not can_reset:
            return
        if self.events and any(tool.environment_state or tool.reset for tool in self.tools):
            self.note("restart", "A fresh environment.")
        await self.parts.toolbox.reset()


def _with_instructions(messages: list[Message], instructions: str) -> list[Message]:
    """Every agent gets the run's instructions, after any system prompt of its own."""
    if not instructions:
        return messages
    part = Part("instructions", instructions)
    if messages and messages[0].speaker == "system":
        return [Message("system", (*messages[0].parts, part)), *messages[1:]]
    return [Message("system", (part,)), *messages]
