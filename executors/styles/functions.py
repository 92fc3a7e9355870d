"""The loop as today's frameworks write it: the user's instructions, the user's tools and the messages.

What a small model needs beyond that comes with its worked examples.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from planfirst.arguments import literal, read_arguments
from planfirst.chat_format import tool_definitions
from planfirst.episode import Episode
from planfirst.errors import BadToolInput, EpisodeEnded, Reason
from planfirst.executors.interleaved import FORMAT_REPAIRS, Turn
from planfirst.messages import Message, NativeCall, Part, Reply, Request, extended, say
from planfirst.references import labels_in
from planfirst.solvers.answers import bare_answer, guessed_answer
from planfirst.task_input import WORKER, Example, ExampleStep
from planfirst.trace import ModelCall

_CALL_AS_TEXT = "A call was written as text, and not made."
_CALL_AS_JSON = re.compile(r'"name": ?"([\w-]{1,64})",\s{0,20}"(?:arguments|parameters)": ?[{"]')
_CALL_TAG = re.compile(r"<tool_call>|<function=|\[TOOL_CALLS\]")


class FunctionStyle:
    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        tools = [tool for tool in episode.tools if tool.needs != "episode"]  # the worker is for plans
        self._tools = tool_definitions(tools)
        self._names = {wire.name: tool.name for wire, tool in zip(self._tools, tools, strict=True)}
        self._wire_names = {name: wire for wire, name in self._names.items()}
        self._ids = (f"call{number:05}" for number in count())  # nine letters and digits, as the strictest server wants

    def opening(self) -> list[Message]:
        episode = self.episode
        examples = [message for example in episode.examples for message in self._example(example)]
        return [*self._system(), *examples, episode.question_message("functions.question")]

    async def take_turn(self, messages: Sequence[Message]) -> Turn:
        call, repairs = await self._ask_until_readable(messages)
        reply = call.reply
        if not reply.native_calls:
            return Turn(reply.as_message(), answer=bare_answer(call, self.episode))
        if reply.finish == "length":
            raise EpisodeEnded.truncated()
        if self.episode.history:  # `_ids` has started again, and its first ones are in the earlier messages
            calls = call.tool_calls
        else:
            calls = tuple(replace(made, id=made.id or next(self._ids)) for made in reply.native_calls)
        message = replace(reply.as_message(), native_calls=calls)
        asked = [(self._names.get(made.name, made.name), _input(made.arguments)) for made in calls]
        return Turn(message, asked, repairs=repairs)

    def record(self, turn: Turn, results: Sequence[str]) -> list[Message]:
        answers = [say("tool", observation=result) for result in results]
        answers[-1] = extended(answers[-1], examples=self._reminder(self.episode.question))
        return [turn.message, *_answering(turn.message.native_calls, answers)]

    async def last_guess(self, messages: Sequence[Message]) -> str | None:
        call = await self._send([*messages, say("user", history=self.episode.render("functions.last_guess"))])
        return None if call.reply.native_calls else guessed_answer(call, self.episode)

    def _system(self) -> list[Message]:
        """The words that come only with the examples are counted among them."""
        episode = self.episode
        text = episode.render("functions.system", instructions=episode.instructions)
        plain = episode.render("functions.system", instructions=episode.instructions, examples=())
        if not episode.examples:
            text = "\n\n".join(filter(None, [text, episode.render("functions.brevity")]))
        elif text != plain and text.endswith(plain):
            return [say("system", examples=text.removesuffix(plain).removesuffix("\n"), instructions=plain)]
        return [say("system", instructions=text)] if text else []

    async def _send(self, messages: Sequence[Message]) -> ModelCall:
        return await self.episode.send(Request(tuple(messages), tools=self._tools, may_grow=True), "functions")

    async def _ask_until_readable(self, messages: Sequence[Message]) -> tuple[ModelCall, list[Message]]:
        """Give the reply, and the messages of any repairs before it."""
        repairs: list[Message] = []
        while True:
            call = await self._send([*messages, *repairs])
            fault = None if call.reply.finish == "length" else self._format_fault(call.reply)
            if not (fault and (repair := self.episode.render("functions.repair", question=self.episode.question))):
                return call, repairs
            if len(repairs) == 2 * FORMAT_REPAIRS:
                detail = f"Nothing usable in {FORMAT_REPAIRS + 1} replies in a row. {fault}"
                reason = Reason.CALL_AS_TEXT if fault is _CALL_AS_TEXT else None
                raise EpisodeEnded("format_error", detail, reason=reason)
            self.episode.note("format_repair", fault)
            # The broken call is not sent back: some servers refuse a request that holds one.
            repairs += [call.reply.as_said(call.text.strip()), say("user", history=repair)]

    def _format_fault(self, reply: Reply) -> str | None:
        """Servers pass on a malformed call in different ways. It is the same fault in all."""
        if reply.finish == "malformed":
            return f"The server could not parse the call ({reply.parse_error})."
        if not all(_is_readable(made.arguments) for made in reply.native_calls):
            return "A call's arguments were not JSON."
        if reply.native_calls:
            return None
        if not reply.text.strip():
            return "The reply was empty."
        if self.episode.stub:  # code may hold anything
            return None
        names_a_tool = any(match[1] in self._names for match in _CALL_AS_JSON.finditer(reply.text))
        return _CALL_AS_TEXT if names_a_tool or _CALL_TAG.search(reply.text) else None

    def _reminder(self, question: str) -> str:
        return self.episode.render("functions.reminder", question=question)

    def _example(self, example: Example) -> list[Message]:
        """It shows the same thoughts as ReAct's examples do."""
        render = self.episode.render
        messages = [say("user", examples=render("functions.question", question=example.question))]
        try:
            turns = self._turns(example)
        except BadToolInput:  # written for another tool of this name
            return []
        thoughts = [example.approach]
        for turn in turns:
            made = [(step, call) for step, call in turn if call]
            thoughts += [example.resolve(step.thought) for step, _ in made]
            if made:
                calls = tuple(call for _, call in made)
                said = render("functions.thought", thought=" ".join(filter(None, thoughts)))
                results = [step.observation for step, _ in made]
                results[-1] = "\n".join(filter(None, [results[-1], self._reminder(example.question)]))
                messages.append(Message("assistant", (Part("examples", said),), calls))
                messages += _answering(calls, [say("tool", examples=result) for result in results])
                thoughts = []
            thoughts += [step.finding for step, _ in turn]
        answer = render("functions.answer", thought=" ".join(filter(None, thoughts)), answer=example.answer)
        return [*messages, say("assistant", examples=answer)]

    def _turns(self, example: Example) -> list[list[tuple[ExampleStep, NativeCall | None]]]:
        """Steps that need no earlier result share a turn, which shows that calls may be parallel.

        A step of the worker makes no call: an agent that reads as it goes needs only its finding.
        """
        turns: list[list[tuple[ExampleStep, NativeCall | None]]] = [[]]
        for step in example.steps:
            input, tool = example.resolve(step.input), self.episode.find_tool(step.tool)
            if parameter := example.made_up_tools.get(step.tool):
                name, arguments = step.tool, {parameter: input}
            elif tool and step.tool != WORKER:
                name, arguments = self._wire_names[tool.name], read_arguments(tool, input)
            else:
                turns[-1].append((step, None))
                continue
            if (tool and tool.is_ordered) or ("#E" in step.input and not _continues_a_fan_out(step, turns[-1])):
                turns.append([])
            turns[-1].append((step, NativeCall(next(self._ids), name, json.dumps(arguments))))
        return turns


def _continues_a_fan_out(step: ExampleStep, turn: Sequence[tuple[ExampleStep, NativeCall | None]]) -> bool:
    """Such as `#E1.ids[1]` after `#E1.ids[0]`."""
    return bool(turn) and step.input.endswith("]") and labels_in(step.input) == labels_in(turn[-1][0].input)


def _answering(calls: Sequence[NativeCall], results: Sequence[Message]) -> list[Message]:
    return [replace(result, answers_call=call.id) for call, result in zip(calls, results, strict=True)]


def _input(arguments: str) -> str | dict[str, Any]:
    return value if isinstance(value := literal(arguments), dict) else arguments


def _is_readable(arguments: str) -> bool:
    try:
        json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        return isinstance(literal(arguments), dict)
    return True
