"""ReAct's way of writing the loop: `Thought:`, `Action: Tool[input]`, `Observation:`."""

from collections.abc import Sequence
from dataclasses import dataclass

from planfirst.briefing import Example
from planfirst.episode import Episode
from planfirst.errors import Outcome
from planfirst.executors.interleaved import Turn
from planfirst.executors.replies import FINISH, Action, parse_action
from planfirst.messages import Message, Request, example_turns, say
from planfirst.solvers.answers import bare_answer
from planfirst.trace import ModelCall, ToolCall

FORMAT_REPAIRS = 2  # in a row
_STOP = ("\nObservation",)


@dataclass
class ReActStyle:
    episode: Episode

    def opening(self) -> list[Message]:
        episode = self.episode
        system = episode.render(
            "react.system", tools=episode.tools, examples=episode.examples, instructions=episode.instructions
        )
        examples = [message for example in episode.examples for message in self._example(example)]
        return [
            say("system", instructions=system),
            *examples,
            say("user", question=self._asked(episode.question)),
        ]

    async def take_turn(self, messages: Sequence[Message]) -> Turn:
        call, action = await self._ask_for_action(Request(tuple(messages), _STOP))
        if dropped := call.text[action.end :].strip(" \n*`.。"):
            self.episode.note("dropped", dropped)
        message = say("assistant", history=call.text[: action.end].strip())
        return Turn(message, answer=action.input) if action.is_finish else Turn(message, [(action.tool, action.input)])

    def observations(self, turn: Turn, results: Sequence[ToolCall]) -> list[Message]:
        return [say("user", **self._observed(result.text, self.episode.question)) for result in results]

    async def last_guess(self, messages: Sequence[Message]) -> str | None:
        plea = self.episode.render("react.last_guess", question=self.episode.question)
        last = Message("user", messages[-1].parts + say("user", history=plea).parts)
        call = await self.episode.send(Request((*messages[:-1], last), _STOP), "react")
        if action := self._action(call):
            return action.input if action.is_finish else None
        try:
            return bare_answer(call)
        except Outcome:
            return None

    async def _ask_for_action(self, request: Request, repairs_left: int = FORMAT_REPAIRS) -> tuple[ModelCall, Action]:
        call = await self.episode.send(request, "react")
        if action := self._action(call):
            return call, action
        if call.reply.finish == "length":
            raise Outcome.truncated()
        if not repairs_left:
            raise Outcome("format_error", f"No action in {FORMAT_REPAIRS + 1} replies in a row.")
        self.episode.note("format_repair", "The reply held no action.")
        repair = self.episode.render("react.repair", question=self.episode.question)
        messages = (*request.messages, say("assistant", history=call.text or "(nothing)"), say("user", history=repair))
        # With no stop string, in case that is what cut the reply short.
        return await self._ask_for_action(Request(messages), repairs_left - 1)

    def _action(self, call: ModelCall) -> Action | None:
        action = parse_action(call.text, self.episode.find_tool)
        return action if action and (action.closed or call.reply.finish != "length") else None

    def _asked(self, question: str) -> str:
        return self.episode.render("react.question", question=question)

    def _observed(self, text: str, question: str) -> dict[str, str]:
        # Without the reminder, a small model finds the fact and then goes on copying the last example.
        return {
            "observation": self.episode.render("react.observation", observation=text),
            "question": self.episode.render("react.reminder", question=question),
        }

    def _example(self, example: Example) -> list[Message]:
        steps, conclusion = example.interleaved()
        texts = [self._asked(example.question)]
        for step in steps:
            texts.append(f"Thought: {step.thought}\nAction: {step.tool}[{step.input}]")
            texts.append("\n".join(filter(None, self._observed(step.observation, example.question).values())))
        return example_turns(*texts, f"Thought: {conclusion}\nAction: {FINISH}[{example.answer}]")
