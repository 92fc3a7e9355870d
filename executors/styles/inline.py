"""Toolformer's way of writing the loop: a call is written in the running text, and its result is spliced in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from planfirst.arguments import TOOL_NAME, bracketed
from planfirst.episode import Episode
from planfirst.executors.interleaved import Turn
from planfirst.messages import Message, Request, example_turns, extended, say
from planfirst.solvers.answers import answer_labels, bare_answer, closing_answer, guessed_answer
from planfirst.task_input import Example
from planfirst.trace import ModelCall
from planfirst.util.text import unquote

_CALL = re.compile(rf"(?<!\w)\[({TOOL_NAME})(?=\()")
_ARROW = "→"
_AFTER_CALL = (") →", ")→", ")\n→")  # a full answer may hold arrows of its own


@dataclass
class InlineStyle:
    episode: Episode

    def opening(self) -> list[Message]:
        episode = self.episode
        system = episode.render("inline.system", tools=episode.tools, instructions=episode.instructions)
        examples = [message for example in episode.examples for message in self._example(example)]
        return [say("system", instructions=system), *examples, episode.question_message("inline.question")]

    async def take_turn(self, messages: Sequence[Message]) -> Turn:
        call = await self._send(messages)
        text = f"{call.text})" if self._was_stopped_in_brackets(call) else call.text
        match = self._first_call(text)
        if match is None or (found := bracketed(text, match.end())) is None:
            return Turn(call.reply.as_said(call.text), answer=closing_answer(call, self.episode))
        message = call.reply.as_said(text[: found[1]].strip())
        return Turn(message, [(match[1], unquote(found[0]))], is_cut_off=call.reply.finish == "length")

    def record(self, turn: Turn, results: Sequence[str]) -> list[Message]:
        # A chat API cannot resume in mid-reply, so the spliced text is followed by a request to go on.
        go_on = self.episode.render("inline.go_on", question=self.episode.question)
        return [extended(turn.message, observation=f"{_ARROW} {results[0]}]"), say("user", question=go_on)]

    async def last_guess(self, messages: Sequence[Message]) -> str | None:
        call = await self._send(
            [*messages[:-1], extended(messages[-1], history=self.episode.render("inline.last_guess"))]
        )
        read = closing_answer if self.episode.full_answers else bare_answer
        return None if self._first_call(call.text) else guessed_answer(call, self.episode, read)

    async def _send(self, messages: Sequence[Message]) -> ModelCall:
        stop = _AFTER_CALL if self.episode.full_answers else (_ARROW,)
        call = await self.episode.send(Request(tuple(messages), stop, may_grow=True), "inline")
        if self._was_stopped_in_brackets(call) and not self._first_call(call.text):
            self.episode.note("asked_again", "A stop string cut the answer short.")
            return await self.episode.send(Request(tuple(messages)), "inline")
        return call

    def _was_stopped_in_brackets(self, call: ModelCall) -> bool:
        is_open = call.text.rfind("(") > call.text.rfind(")") or call.text.count("(") > call.text.count(")")
        return self.episode.full_answers and call.reply.finish == "stop" and is_open

    def _first_call(self, text: str) -> re.Match[str] | None:
        labels = answer_labels(text, self.episode) if self.episode.full_answers else []
        return _CALL.search(text, 0, labels[0].start() if labels else len(text))

    def _example(self, example: Example) -> list[Message]:
        steps, conclusion = example.interleaved()
        texts = [self.episode.render("inline.question", question=example.question)]
        for step in steps:
            texts.append(f"{step.thought} [{step.tool}({step.input})\n{_ARROW} {step.observation}]")
            texts.append(self.episode.render("inline.go_on", question=example.question))
        return example_turns(*texts, f"{conclusion}\nAnswer: {example.answer}")
