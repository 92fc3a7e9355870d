"""CodeAct's way of writing the loop: each action is a script, and its result is what that prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from planfirst.episode import Episode
from planfirst.executors.interleaved import Turn
from planfirst.executors.python.interpreter import Interpreter
from planfirst.messages import Message, Request, example_turns, extended, say
from planfirst.planners.python_examples import script_of
from planfirst.planners.scripts import Script, fenced, scripts_in, why_not_to_run
from planfirst.solvers.answers import answer_labels, bare_answer, guessed_answer
from planfirst.task_input import Example
from planfirst.trace import ModelCall

_STOP = ("\nOutput:",)


@dataclass
class CodeStyle:
    episode: Episode
    python: Interpreter

    def opening(self) -> list[Message]:
        episode = self.episode
        system = episode.render("codeact.system", tools=episode.tools, instructions=episode.instructions)
        examples = [message for example in episode.examples for message in self._example(example)]
        return [say("system", instructions=system), *examples, episode.question_message("codeact.question")]

    async def take_turn(self, messages: Sequence[Message]) -> Turn:
        call = await self._send(messages)
        if (script := self._script(call)) is None:
            return Turn(call.reply.as_said(call.text), answer=bare_answer(call, self.episode))
        if refusal := why_not_to_run(script, call, self.episode.tools, writes=self.python.may_write(script.code)):
            return Turn(call.reply.as_said(call.text), action=partial(self._refuse, refusal))
        if dropped := call.text[script.end :].strip():
            self.episode.note("dropped", dropped)
        return Turn(call.reply.as_said(call.text[: script.end].strip()), action=partial(self._run, script.code))

    def record(self, turn: Turn, results: Sequence[str]) -> list[Message]:
        return [turn.message, say("user", **self._observed(results[0], self.episode.question))]

    async def last_guess(self, messages: Sequence[Message]) -> str | None:
        last = extended(messages[-1], history=self.episode.render("codeact.last_guess"))
        call = await self._send([*messages[:-1], last])
        return None if self._script(call) else guessed_answer(call, self.episode)

    async def _send(self, messages: Sequence[Message]) -> ModelCall:
        # A full answer may hold such a line of its own.
        stop = () if self.episode.full_answers else _STOP
        return await self.episode.send(Request(tuple(messages), stop, may_grow=True), "codeact")

    def _script(self, call: ModelCall) -> Script | None:
        """The first. Any later one was written without its result, and one after "Answer:" is part of the answer."""
        script = next(iter(scripts_in(call.text, self.episode.tools)), None)
        labels = answer_labels(call.text, self.episode)
        return None if script and labels and labels[0].start() < call.text.find("```") else script

    async def _refuse(self, refusal: str) -> str:
        self.episode.note("script_failed", refusal)
        return refusal

    async def _run(self, code: str) -> str:
        outcome = await self.python.run(code)
        lines = [self.python.as_read(outcome.output) + "".join(call.remark for call in outcome.calls)]
        if outcome.error:
            self.episode.note("script_failed", outcome.error)
            lines.append(outcome.error)
        lines += [call.text for call in outcome.declined if call.text not in "".join(lines)]  # it may have been caught
        if outcome.error and outcome.has_written:  # the model will most likely send the same script, mended
            lines.append(self.episode.with_standing_writes(""))
            self.episode.begin_attempt()
        if outcome.has_lost_variables:
            lines.append(self.episode.render("codeact.variables_lost"))
        return "\n".join(filter(None, lines))

    def _observed(self, output: str, question: str) -> dict[str, str]:
        return {
            "observation": self.episode.render("codeact.output", output=output),
            "question": self.episode.render("codeact.reminder", question=question),
        }

    def _example(self, example: Example) -> list[Message]:
        render, (_, conclusion) = self.episode.render, example.interleaved()
        if self.episode.in_conversation and example.needs_no_tool:
            answer = render("codeact.answer", thought=conclusion, answer=example.answer)
            return example_turns(render("codeact.question", question=example.question), answer)
        return example_turns(
            render("codeact.question", question=example.question),
            f"{example.approach}\n{fenced(script_of(example, self.episode.tools))}".strip(),
            "\n".join(self._observed(example.answer, example.question).values()),
            render("codeact.answer", thought=conclusion, answer=example.answer),
        )
