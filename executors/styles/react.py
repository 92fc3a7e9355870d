"""ReAct's way of writing the loop: `Thought:`, `Action: Tool[input]`, `Observation:`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.interleaved import FORMAT_REPAIRS, Turn
from planfirst.executors.styles.react_parsing import FINISH, Action, parse_action
from planfirst.messages import Message, Request, example_turns, extended, say
from planfirst.planners.parsing import holds_a_call
from planfirst.solvers.answers import guessed_answer
from planfirst.task_input import Example
from planfirst.trace import ModelCall

_THINK = "think"
_ONLY_A_THOUGHT = re.compile(r"(?is)(?!.*\baction\W{0,4}:)\W*thought")
_FIELD = re.compile(r"(?i)\b(?:thought|action|observation)[ \d*]{0,8}[:：]|\bfinish ?\[")
_STOP = ("\nObservation",)


@dataclass
class ReActStyle:
    episode: Episode
    thoughts: bool = True
    notes: str = ""  # from an earlier try
    given_thoughts: Mapping[int, str] = field(default_factory=dict)  # a person's, by step
    _turns: int = 0

    def opening(self) -> list[Message]:
        episode = self.episode
        system = episode.render(
            "react.system" if self.thoughts else "react.act_system",
            tools=episode.tools,
            instructions=episode.instructions,
        )
        examples = [message for example in episode.examples for message in self._example(example)]
        return [say("system", instructions=system), *examples, episode.question_message("react.question", self.notes)]

    async def take_turn(self, messages: Sequence[Message]) -> Turn:
        self._turns += 1
        if given := self.given_thoughts.get(self._turns):
            self.episode.note("steered", given)
            act_on_it = say("user", history=self.episode.render("react.steered"))
            messages = [*messages, say("assistant", history=f"Thought: {given}"), act_on_it]
        call, action, answered = await self._ask_for_action(Request(tuple(messages), _STOP, may_grow=True))
        repairs = answered.messages[len(messages) :]
        if dropped := call.text[action.end :].strip(" \n*`.。"):
            self.episode.note("dropped", dropped)
        said = f"Thought: {given}\n{call.text[action.start : action.end]}" if given else call.text[: action.end]
        message = call.reply.as_said(said.strip())
        if action.is_finish:
            return Turn(message, answer=action.input, repairs=repairs)
        only_thinks = self.episode.in_environment and action.tool.casefold() == _THINK
        calls = [] if only_thinks else [(action.tool, action.input)]
        return Turn(message, calls, is_cut_off=call.reply.finish == "length", repairs=repairs)

    def record(self, turn: Turn, results: Sequence[str]) -> list[Message]:
        return [turn.message, say("user", **self._observed(results[0] if results else "OK.", self.episode.question))]

    async def last_guess(self, messages: Sequence[Message]) -> str | None:
        last = extended(messages[-1], history=self.episode.render("react.last_guess"))
        call = await self.episode.send(Request((*messages[:-1], last), _STOP), "react")
        if action := self._action(call):
            return action.input if action.is_finish else None
        return guessed_answer(call, self.episode)

    async def _ask_for_action(
        self, request: Request, repairs_left: int = FORMAT_REPAIRS
    ) -> tuple[ModelCall, Action, Request]:
        """Give also the request that was answered, which holds any repairs."""
        call = await self.episode.send(request, "react")
        action = self._action(call)
        if action and request.stop and self._may_be_a_draft(call, action):
            self.episode.note("asked_again", "A stop string may have cut the model's reasoning short, at a write.")
            return await self._ask_for_action(replace(request, stop=()), repairs_left)
        if action:
            return call, action, request
        if call.reply.finish == "length":
            raise EpisodeEnded.truncated()
        if not repairs_left:
            raise EpisodeEnded("format_error", f"No action in {FORMAT_REPAIRS + 1} replies in a row.")
        self.episode.note("format_repair", "The reply held no action.")
        repair = self.episode.render("react.repair", question=self.episode.question)
        messages = (*request.messages, call.reply.as_said(call.text), say("user", history=repair))
        # With no stop string, in case that is what cut the reply short.
        return await self._ask_for_action(Request(messages), repairs_left - 1)

    def _may_be_a_draft(self, call: ModelCall, action: Action) -> bool:
        """Reasoning with no opening tag looks like a reply until it ends, but it does not start as one."""
        tool = self.episode.find_tool(action.tool)
        if not (tool and tool.may_write) or call.reply.reasoning or call.reply.finish != "stop":
            return False
        return "\n" in call.text[: action.start].strip() and not _FIELD.match(call.text.lstrip(" \n*#`>"))

    def _action(self, call: ModelCall) -> Action | None:
        text, episode = call.text, self.episode
        action = parse_action(text, episode.find_tool, full_answers=episode.full_answers)
        # Code often comes above its Finish, or has none.
        if episode.stub and "```" in text and (action is None or (action.is_finish and "```" not in action.input)):
            action = Action(FINISH, text, 0, len(text), closed=False)
        # As in the paper, a step in an environment may be a thought alone.
        if action is None and episode.in_environment and self.thoughts and _ONLY_A_THOUGHT.match(text):
            action = Action(_THINK, "", 0, len(text.partition("\nObservation")[0]), closed=False)
        if action is None and episode.in_conversation and _is_for_the_user(text, episode):
            action = Action(FINISH, text.strip(), 0, len(text), closed=False)
        return action if action and (action.closed or call.reply.finish != "length") else None

    def _observed(self, text: str, question: str) -> dict[str, str]:
        # Without the reminder, a small model finds the fact and then goes on copying the last example.
        return {
            "observation": self.episode.render("react.observation", observation=text),
            "question": self.episode.render("react.reminder", question=question),
        }

    def _example(self, example: Example) -> list[Message]:
        steps, conclusion = example.interleaved()
        texts = [self.episode.render("react.question", question=example.question)]
        for step in steps:
            texts.append(self._written(step.thought, step.tool, step.input))
            texts.append("\n".join(filter(None, self._observed(step.observation, example.question).values())))
        return example_turns(*texts, self._written(conclusion, FINISH, example.answer))

    def _written(self, thought: str, tool: str, input: str) -> str:
        action = f"Action: {tool}[{input}]"
        return f"Thought: {thought}\n{action}" if self.thoughts and thought else action


def _is_for_the_user(text: str, episode: Episode) -> bool:
    return bool(text.strip()) and not (_FIELD.search(text) or holds_a_call(text, episode.find_tool))
