"""What an agent remembers from one message of the user's to the next. It works alike for every architecture.

Each role, such as the planner or the loop, goes on from the messages of its own last call. Whatever has happened since
then, it is told in words. So an architecture needs no code for conversations, and a prompt cache serves the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

from planfirst.findings import findings
from planfirst.messages import Message, Part, Request, extended
from planfirst.prompts import Prompts
from planfirst.trace import Event, ModelCall

# Any other role, such as the worker or a reviewer, is asked about the work in hand and is given all that it needs.
_WITH_MEMORY = (
    *("planner", "solver", "joiner", "script"),
    *("react", "functions", "inline", "codeact"),
    *("direct", "cot", "draft", "reviser"),
)


class Goodbye(str):
    """A message with which the user means to leave. It may still ask for something."""


@dataclass(frozen=True)
class Entry:
    """A message, or a tool's result."""

    speaker: Literal["user", "assistant", "tool"]
    text: str
    call: str = ""  # that gave the result


@dataclass(frozen=True)
class Thread:
    """One role's messages, after its instructions and examples."""

    messages: tuple[Message, ...] = ()
    entries_known: int = 0


@dataclass(frozen=True)
class Conversation:
    entries: tuple[Entry, ...] = ()
    threads: Mapping[str, Thread] = field(default_factory=dict)  # by role
    id: str = field(default="", compare=False)  # in a service's spans

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Conversation":
        """From a loop's own messages. A loop goes on from those, and any other role is told them in words."""
        calls = {call.id: f"{call.name}[{call.arguments}]" for message in messages for call in message.native_calls}
        entries = tuple(
            Entry(message.speaker, message.text, calls.get(message.answers_call, ""))
            for message in messages
            if message.text and message.speaker != "system"
        )
        return cls(entries, {"functions": Thread(tuple(messages), len(entries))})

    def as_chat(self) -> list[dict[str, str]]:
        """What the user and the agent have said."""
        return [{"role": entry.speaker, "content": entry.text} for entry in self.entries if entry.speaker != "tool"]

    def after(self, message: str, work: Sequence[Event], reply: str) -> "Conversation":
        entries, threads = [*self.entries, Entry("user", message)], dict(self.threads)
        for is_a_role, events in groupby(sorted(work, key=lambda event: event.id), _is_call_with_memory):
            if is_a_role:
                calls = (event for event in events if isinstance(event, ModelCall))
                threads |= {call.role: Thread(_messages_of(call), len(entries)) for call in calls}
            else:
                entries += (Entry("tool", text, source) for source, text in findings(list(events)))
        for role, thread in threads.items():
            if thread.entries_known == len(entries) and reply in thread.messages[-1].text:  # it wrote the reply
                threads[role] = replace(thread, entries_known=len(entries) + 1)
        return Conversation((*entries, Entry("assistant", reply)), threads)

    def continued(self, request: Request, role: str, prompts: Prompts) -> Request:
        """A request of one of our agents, which wrote it as if for a single question."""
        if role not in _WITH_MEMORY:
            return request
        fixed = request.fixed_messages
        examples = [message for message in fixed if message.speaker != "system"]
        rules = prompts.render("conversation.system", role=role, as_json=bool(request.schema), examples=examples)
        system = [extended(message, instructions=rules) for message in fixed if message.speaker == "system"]
        thread = self.threads.get(role, Thread())
        latest = self._after_recap(request.messages[len(fixed) :], thread.entries_known, prompts)
        messages = (*system, *examples, *thread.messages, *latest)
        return replace(request, messages=messages, may_grow=True)

    def recapped(self, request: Request, prompts: Prompts) -> Request:
        """A request of a user's own agent. Its calls may have nothing in common, so each is told everything."""
        fixed = request.fixed_messages
        return replace(request, messages=(*fixed, *self._after_recap(request.messages[len(fixed) :], 0, prompts)))

    def _after_recap(self, messages: Sequence[Message], entries_known: int, prompts: Prompts) -> Sequence[Message]:
        if not (news := self.entries[entries_known:]):
            return messages
        recap = Part("history", prompts.render("conversation.recap", entries=news))
        if messages and messages[0].speaker == "user":
            return [Message("user", (recap, *messages[0].parts)), *messages[1:]]
        return [Message("user", (recap,)), *messages]


def _is_call_with_memory(event: Event) -> bool:
    return isinstance(event, ModelCall) and event.role in _WITH_MEMORY


def _messages_of(call: ModelCall) -> tuple[Message, ...]:
    """A server refuses an empty message, and a native call that has no result."""
    is_whole = call.text.strip() and not call.reply.native_calls
    reply = call.reply.as_message() if is_whole else call.reply.as_said(call.text.strip())
    return (*call.messages[len(Request(call.messages).fixed_messages) :], reply)
