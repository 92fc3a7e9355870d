"""Pick the answer out of a reply while it is being written. Text is called the answer only once nothing else can be."""

import re
from collections.abc import Callable
from typing import Literal

from planfirst.messages import TextListener
from planfirst.runtime.loaded import LoadedAgent
from planfirst.runtime.results import AgentEvent
from planfirst.util.text import QUOTES

Kind = Literal["text", "unconfirmed"]

_ANSWER_LABEL = re.compile(r"(?i)[\s*#]{0,8}(?:final )?answer[ *]{0,4}[:：]\**")
_FIRST_FIELD = re.compile(r"(?im)^[ \t*#`>]{0,8}(?:(?P<action>action)|(?:final )?answer)[ \d*]{0,8}[:：]\**")
_FINISH = re.compile(r"(?i)[\s*`]{0,16}finish[*`]{0,4} ?\[")
_REPLY_LABEL = re.compile(r"(?i)[\s*#]{0,8}reply[ *]{0,4}[:：]\**")
_READ_WHOLE = ("finish[", "action:", "replan", "<tool_call>", "<function=", "[tool_calls]")  # if they open a reply
_OPENINGS = (*_READ_WHOLE, "answer:", "final answer:", "<think>", "<thinking>", "<thought>", "[think]")
_OBSERVATION = "\nObservation"


def _whole_reply(text: str) -> str:
    if label := _ANSWER_LABEL.match(text):
        text = text[label.end() :]
    opening = re.sub(r"[\s*#]", "", text[:40]).lower()
    if opening.startswith(_READ_WHOLE) or any(word.replace(" ", "").startswith(opening) for word in _OPENINGS):
        return ""
    return _unless_quoted(text)


def _before_any_script(text: str) -> str:
    return _whole_reply(text.partition("```")[0].rstrip("`"))


def _in_place_of_a_plan(text: str) -> str:
    label = _REPLY_LABEL.match(text)
    return _unless_quoted(text[label.end() :]) if label else ""


def _inside_finish(text: str) -> str:
    if (field := _FIRST_FIELD.search(text)) is None or _OBSERVATION in text[: field.start()]:
        return ""
    text = text[field.end() :].partition(_OBSERVATION)[0]
    if _OBSERVATION.startswith("\n" + text.rpartition("\n")[2]):
        text = text.rpartition("\n")[0]
    if not field["action"]:
        return _unless_quoted(text)
    if (finish := _FINISH.match(text)) is None:
        return ""
    text, depth = text[finish.end() :], 1
    for bracket in re.finditer(r"[\[\]]", text):
        depth += 1 if bracket[0] == "[" else -1
        if depth == 0:
            return _unless_quoted(text[: bracket.start()])
    return _unless_quoted(text.rstrip("] \n"))


def _unless_quoted(text: str) -> str:
    """Quotes round a whole answer are dropped, and only its end shows whether these are."""
    text = text.strip()
    return "" if text[:1] in QUOTES else text


# By role. Text is `unconfirmed` where a call, a script or a request for a new plan may still follow it.
_READERS: dict[str, tuple[Callable[[str], str], Kind]] = {
    "solver": (_whole_reply, "text"),
    "direct": (_whole_reply, "text"),
    "react": (_inside_finish, "text"),
    "functions": (_whole_reply, "unconfirmed"),
    "joiner": (_whole_reply, "unconfirmed"),
    "codeact": (_before_any_script, "unconfirmed"),
    "planner": (_in_place_of_a_plan, "unconfirmed"),
}


class AnswerStream:
    def __init__(self, agent: LoadedAgent, emit: Callable[[AgentEvent], None]) -> None:
        config = agent.config
        self._emit = emit
        self._writes_drafts = not config.is_built_in or config.architecture.redrafts or config.options.get("verify")
        self._has_full_answers = agent.prompts.full  # a short one may come after reasoning, under a label
        self._shown = ""
        self._kind: Kind = "text"

    def listener(self, role: str, *, hides_reasoning: bool | None) -> TextListener | None:
        """None if this role's reply is not streamed.

        Some models' reasoning has no mark until it has ended. `hides_reasoning` is None until a reply has shown which.
        """
        if self._writes_drafts or role not in _READERS:
            return None
        read, kind = _READERS[role]

        def on_text(text: str, has_reasoned: bool) -> None:
            if hides_reasoning and not has_reasoned:
                return
            is_sure = self._has_full_answers and (has_reasoned or hides_reasoning is not None)
            self._show(read(text), kind if is_sure else "unconfirmed")

        return on_text

    def withdraw(self) -> None:
        if self._shown:
            self._shown = ""
            self._emit(AgentEvent("discard"))

    def finish(self, answer: str) -> None:
        if not answer.startswith(self._shown):
            self.withdraw()
        self._show(answer, "text")

    def _show(self, text: str, kind: Kind) -> None:
        """`text` is all that there is so far."""
        if kind == self._kind and self._shown.startswith(text):
            return
        if kind != self._kind or not text.startswith(self._shown):
            self.withdraw()
        if new := text[len(self._shown) :]:
            self._emit(AgentEvent(kind, new))
        self._shown, self._kind = text, kind
