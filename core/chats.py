"""Chat messages as OpenAI, Inspect, LangChain and ragas write them, made into text."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from planfirst.util.text import fold

SYSTEM, USER, ASSISTANT = "System", "User", "Assistant"

_SPEAKERS = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "human", "example_user"), USER),
    **dict.fromkeys(("assistant", "ai", "gpt", "model", "bot", "example_assistant"), ASSISTANT),
    **dict.fromkeys(("tool", "function"), "Tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


class Turn(NamedTuple):
    speaker: str
    text: str


def is_message(value: Any) -> bool:
    if isinstance(value, list | tuple):  # LangChain's ("human", "Hello")
        return len(value) == 2 and str(value[0]).lower() in _SPEAKERS
    return (
        isinstance(value, Mapping)
        and _speaker(value) is not None
        and bool({"content", "value", "data", "kwargs", "text"} & value.keys())
    )


def read_message(message: Any, read_text: Callable[[Any], str]) -> Turn:
    """Raises `ValueError` for a message that is not text. `read_text` reads each of its parts."""
    if not isinstance(message, Mapping):
        return Turn(_SPEAKERS[str(message[0]).lower()], _text_of(message[1], read_text))
    inner = next((message[key] for key in ("data", "kwargs") if isinstance(message.get(key), Mapping)), message)
    content = next((inner[key] for key in ("content", "value", "text") if key in inner), None)
    return Turn(_speaker(message) or "", _text_of(content, read_text))


def with_earlier_turns(question: str, turns: list[Turn]) -> str:
    """Every architecture takes a question, so what was said before goes into its text."""
    rules = [turn.text for turn in turns if turn.speaker == SYSTEM]
    lines = [f"{turn.speaker}: {turn.text}" if turn.speaker else turn.text for turn in turns if turn.speaker != SYSTEM]
    if lines:
        question = "\n".join(["The conversation so far:", *lines, "", f"The user now says: {question}"])
    return "\n\n".join([*rules, question])


def _speaker(message: Mapping[str, Any]) -> str | None:
    # LangChain's own serialisation ends its id with the class, such as HumanMessage.
    kind = str(message["id"][-1]).removesuffix("Message") if isinstance(message.get("id"), list) else None
    example = message.get("name") if str(message.get("name")).startswith("example_") else None
    names = (example, message.get("role"), message.get("type"), message.get("from"), kind)
    return next((_SPEAKERS[fold(str(name))] for name in names if fold(str(name)) in _SPEAKERS), None)


def _text_of(content: Any, read_text: Callable[[Any], str]) -> str:
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, Mapping):
            if (kind := part.get("type", "text")) not in _TEXT_PARTS:
                raise ValueError(f"a message has a part of the type {kind}, and agents are given only text. Remove it.")
            part = part.get("text")
        texts.append(read_text(part))
    return "\n".join(filter(None, texts))
