"""The user in a conversation: scripted messages, and a model that plays a scenario."""

import re
from dataclasses import dataclass, field

from planfirst.conversation import Conversation, Goodbye
from planfirst.errors import EpisodeEnded, ModelError, Reason
from planfirst.language.farewells import is_farewell
from planfirst.messages import Message, Reply, Request, say
from planfirst.model_caller import ModelBackend
from planfirst.prompts import Prompts
from planfirst.tasks.suite import Dialogue
from planfirst.trace import UserCall

END = "[END]"
MOST_GOODBYES = 3  # a user who always has a last word could go on for ever

_IN_BRACKETS = r"(?i:\\?[\[(<] ?END(?:[ _](?:OF[ _])?(?:CONVERSATION|CHAT))? ?\\?[\])>])"
_ENDS = re.compile(rf"[*`]{{0,3}}(?:{_IN_BRACKETS}|(?:^|(?<=[.!] ))END(?=[*`.]{{0,3}}$))[*`.]{{0,3}}", re.M)
_OWN_LABEL = re.compile(r"(?i)^\W{0,2}(?:user|customer)\W{0,2}:\**")
_TRIES = 2


async def scripted(turns: tuple[str, ...], conversation: Conversation) -> str | None:
    sent = sum(entry.speaker == "user" for entry in conversation.entries)
    return turns[sent] if sent < len(turns) else None


@dataclass
class SimulatedUser:
    """It sees only what the agent says, so two agents that say the same share its replies."""

    dialogue: Dialogue
    model: str
    backend: ModelBackend
    prompts: Prompts
    max_turns: int
    calls: list[UserCall] = field(default_factory=list)
    _goodbyes: int = 0

    async def __call__(self, conversation: Conversation) -> str | None:
        if message := await scripted(self.dialogue.turns, conversation):
            return message
        chat = conversation.as_chat()
        if self._goodbyes >= MOST_GOODBYES:
            return None
        message, marks = _ENDS.subn("", await self._speak(chat))
        # Other words beside the end mark may be a confirmation. So the agent gets them, and the user sees its reply.
        if marks and is_farewell(message, chat[-1]["content"] if chat else ""):
            return None
        self._goodbyes += bool(marks)
        if len(chat) // 2 >= self.max_turns and not marks:
            detail = f"The user had not finished after {self.max_turns} turns; see --max-turns."
            raise EpisodeEnded("step_limit", detail, reason=Reason.USER_STAYED)
        return Goodbye(message.strip()) if marks else message.strip()

    async def _speak(self, chat: list[dict[str, str]]) -> str:
        request = Request(tuple(self._messages(chat)), may_grow=True)
        problem = ""
        for attempt in range(_TRIES):
            try:
                reply = await self.backend.complete(self.model, request, attempt, None)
            except (ModelError, EpisodeEnded) as error:
                problem = str(error)
                break
            self.calls.append(UserCall(self.model, reply.usage))
            if not (problem := _problem_with(reply, is_first=not chat)):
                return _OWN_LABEL.sub("", reply.text.strip())
        raise ModelError(Reason.UNREADABLE_OUTPUT, f"The simulated user, {self.model}, failed: {problem}")

    def _messages(self, chat: list[dict[str, str]]) -> list[Message]:
        """The model writes the user's part, so the two speakers change places."""
        render = self.prompts.render
        system = say("system", instructions=render("user.system", scenario=self.dialogue.scenario, end=END))
        said = [say("assistant" if each["role"] == "user" else "user", history=each["content"] or "…") for each in chat]
        return [system, say("user", history=render("user.greeting")), *said]


def _problem_with(reply: Reply, *, is_first: bool) -> str:
    if reply.finish == "length":
        return "its message was cut off at the output cap. Raise --max-tokens."
    if reply.finish == "refused" or not _OWN_LABEL.sub("", reply.text.strip()).strip():
        return "it wrote nothing. Try another --user-model."
    if is_first and not any(map(str.isalnum, _ENDS.sub("", reply.text))):
        return "it left before it had said anything. Try another --user-model."
    return ""
