"""The cells that make a task a conversation: `turns`, `user` and `scored on`."""

import re
from collections.abc import Mapping
from typing import Any

from planfirst.chats import ASSISTANT, SYSTEM, USER, Turn
from planfirst.tasks.loaders.cells import is_nested, parsed, read_text, read_texts
from planfirst.tasks.loaders.chats import read_chat
from planfirst.tasks.loaders.spreadsheets import cell_text
from planfirst.tasks.suite import Dialogue
from planfirst.util.text import fold

_ADDRESSES_THE_PLAYER = re.compile(r"(?i)\byour?\b|[你您]|あなた|당신")
_IS_LONG = re.compile(r"(?<!\S)(?:\S++\s++){5}\S|[\u3000-\u9fff\uff00-\uffef]{10}")  # six words, or as much Chinese
_SPEAKER = re.compile(r"(?im)^(user|customer|human|assistant|agent|bot|ai) ?[:：]")


def looks_like_a_scenario(cell: Any, *, has_question: bool) -> bool:
    """A column called `user` may as well hold a name, or say who asked the question."""
    text = cell_text(cell)
    return bool(_ADDRESSES_THE_PLAYER.search(text) or (_IS_LONG.search(text) and not has_question))


def looks_like_turns(cell: Any, *, has_question: bool) -> bool:
    """A column called `turns` may as well hold a count, or a label such as "single-turn"."""
    if is_nested(parsed(cell)):
        return True
    text = cell_text(cell)
    if has_question:
        return text.startswith("[") or "\n" in text or bool(re.search(r"\D[.?!。？！]$", text))
    return bool(text) and not re.fullmatch(r"(?i)(?:[\d.]+|single|multi)(?:[ -]?turns?)?", text)


def read_dialogue(question: str, by_role: Mapping[str, Any]) -> Dialogue | None:
    """A question beside the other cells is the user's first message."""
    said = _read_turns(by_role.get("turns"))
    turns = [turn.text for turn in said if turn.speaker == USER]
    scenario = read_text(by_role.get("user"), "user's scenario")
    if not (turns or scenario):
        return None
    if question and turns[:1] != [question]:
        turns.insert(0, question)
    if turns:
        turns[0] = "\n\n".join([*(turn.text for turn in said if turn.speaker == SYSTEM), turns[0]])
    if not scenario and len(read_texts(by_role.get("answer"), "answer")) == len(turns) > 1:
        raise ValueError(
            "it has as many answers as turns, and only one answer is scored. "
            "Keep that of the last turn. Other ways to write it go in an `aliases` column."
        )
    match fold(read_text(by_role.get("scored_on"), "scored on")) or ("all" if scenario else "last"):
        case "all":
            return Dialogue(tuple(turns), scenario, "all")
        case "last":
            return Dialogue(tuple(turns), scenario, "last")
        case other:
            raise ValueError(f"it is scored on {other!r}. Write last, or all, for the agent's replies.")


def _read_turns(cell: Any) -> list[Turn]:
    """A list of texts or of chat messages, or a cell with a message on each line."""
    value = parsed(cell)
    if not is_nested(value):
        if (text := read_text(value, "turns")).startswith(('["', "['", "[{", "[“")):
            raise ValueError('the turns are not a valid list. Write them like ["Hello.", "It is order 7."].')
        return _read_lines(text)
    if isinstance(value, list) and all(not is_nested(item) for item in value):
        return [Turn(USER, text) for text in read_texts(value, "turn")]
    if (chat := read_chat(value)) is None or not any(turn.speaker == USER for turn in chat):
        raise ValueError("the turns hold no message of the user's. Give a list of texts, or of chat messages.")
    return chat


def _read_lines(text: str) -> list[Turn]:
    """In a transcript, each message starts with its speaker."""
    if not _SPEAKER.match(text):
        return [Turn(USER, line.strip()) for line in text.splitlines() if line.strip()]
    _, *pieces = _SPEAKER.split(text)
    return [
        Turn(USER if speaker.lower() in ("user", "customer", "human") else ASSISTANT, message.strip())
        for speaker, message in zip(pieces[::2], pieces[1::2], strict=True)
    ]
