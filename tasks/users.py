"""The user in a conversation: scripted messages, and a model that plays a scenario."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from planfirst.conversation import Conversation, Goodbye
from planfirst.episode import User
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
_OF_TAU_BENCH = r"(?i:#{2,3} ?(?:STOP|TRANSFER|OUT[-_ ]OF[-_ ]SCOPE) ?#{2,3})"
_MARK = re.compile(r"#{2,5}[\w-]{1,40}#{2,5}|[\[<]{1,3}[\w /|-]{1,40}[\]>]{1,3}|\b[A-Z][A-Z_]{2,40}\b")
_ENDING = re.compile(
    r"(?i)(?<![a-z])(?:end|stop|done|over|finish|terminate|exit|quit|leave|(?:good)?bye|complete|resolved|satisfied)"
    r"(?:s|e?d)?(?![a-z])"
)
_OWN_LABEL = re.compile(r"(?i)^\W{0,2}(?:user|customer)\W{0,2}:\**")
_TRIES = 2


async def scripted(turns: tuple[str, ...], conversation: Conversation) -> str | None:
    sent = sum(entry.speaker == "user" for entry in conversation.entries)
    return turns[sent] if sent < len(turns) else None


def saying_once(message: str) -> User:
    messages = iter([message])

    async def user(conversation: Conversation) -> str | None:
        return next(messages, None)

    return user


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
        message, marks = _end_marks(self.dialogue.scenario).subn("", await self._speak(chat))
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
            if not (problem := _problem_with(reply, self.dialogue.scenario, is_first=not chat)):
                return _OWN_LABEL.sub("", reply.text.strip())
        raise ModelError(Reason.UNREADABLE_OUTPUT, f"The simulated user, {self.model}, failed: {problem}")

    def _messages(self, chat: list[dict[str, str]]) -> list[Message]:
        """The model writes the user's part, so the two speakers change places."""
        render = self.prompts.render
        system = say("system", instructions=render("user.system", scenario=self.dialogue.scenario, end=END))
        said = [say("assistant" if each["role"] == "user" else "user", history=each["content"] or "…") for each in chat]
        return [system, say("user", history=render("user.greeting")), *said]


def _end_marks(scenario: str) -> re.Pattern[str]:
    """A mark that is a bare word counts only as a sentence of its own, at the end of a line."""
    named = list(_marks_named_in(scenario))
    signs = "|".join([_IN_BRACKETS, _OF_TAU_BENCH, *(f"(?i:{re.escape(m)})" for m in named if not m[0].isalpha())])
    words = "|".join(["END", *(mark for mark in named if mark[0].isalpha())])
    return re.compile(rf"[*`]{{0,3}}(?:{signs}|(?:^|(?<=[.!] ))(?:{words})(?=[*`.]{{0,3}}$))[*`.]{{0,3}}", re.M)


def _marks_named_in(scenario: str) -> Iterator[str]:
    """[NAME] may be a blank to fill, and STOP a word to send. So both a mark and its sentence must speak of ending."""
    for sentence in re.split(r"[.!?]\s", scenario):
        is_about_ending = _ENDING.search(_MARK.sub("", sentence))
        for mark in _MARK.findall(sentence):
            if mark.startswith("#") or (is_about_ending and _ENDING.search(mark)):
                yield mark


def _problem_with(reply: Reply, scenario: str, *, is_first: bool) -> str:
    if reply.finish == "length":
        return "its message was cut off at the output cap. Raise --max-tokens."
    if reply.finish == "refused" or not _OWN_LABEL.sub("", reply.text.strip()).strip():
        return "it wrote nothing. Try another --user-model."
    if is_first and not any(map(str.isalnum, _end_marks(scenario).sub("", reply.text))):
        return "it left before it had said anything. Try another --user-model."
    return ""
