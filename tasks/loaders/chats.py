"""Chat messages and histories in a task's cells."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from planfirst.chats import ASSISTANT, USER, Turn, is_message, read_message
from planfirst.tasks.loaders.cells import parsed, read_text


def read_chat(cell: Any) -> list[Turn] | None:
    """None if the cell holds no messages. Raises `ValueError` for one that is not text."""
    value = parsed(cell)
    messages = value if isinstance(value, list) else [value]
    if not messages or not all(map(is_message, messages)):
        return None
    turns = [read_message(message, partial(read_text, role="message")) for message in messages]
    return [turn for turn in turns if turn.text]


def read_history(cell: Any) -> list[Turn]:
    """Messages, pairs of a question and its answer, or any text."""
    if (turns := read_chat(cell)) is not None:
        return turns
    value = parsed(cell)
    turns = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, Mapping):
            turns += [Turn(str(name).capitalize(), read_text(text, "history")) for name, text in item.items()]
        elif isinstance(item, list) and len(item) == 2:
            turns += [Turn(USER, read_text(item[0], "history")), Turn(ASSISTANT, read_text(item[1], "history"))]
        else:
            turns.append(Turn("", read_text(item, "history")))
    return [turn for turn in turns if turn.text]


def before_question(history: list[Turn], question: str) -> list[Turn]:
    """A history may go on to the question itself, and to its answer, which the agent must not see."""
    if len(history) == 1 and not history[0].speaker:  # it is one text
        lines = history[0].text.split("\n")
        asked = [
            place for place, line in enumerate(lines) if question in (line.strip(), line.partition(": ")[2].strip())
        ]
        kept = "\n".join(lines[: asked[-1]] if asked else lines).strip()
        return [Turn("", kept)] if kept else []
    users = [place for place, turn in enumerate(history) if turn.speaker in (USER, "")]
    return history[: users[-1]] if users and history[users[-1]].text == question else history
