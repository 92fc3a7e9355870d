"""The `history` that a shipped agent is given as chat messages. It is read as a task's chat is."""

from collections.abc import Mapping, Sequence
from typing import Any

from planfirst.chats import ASSISTANT, SYSTEM, USER, is_message, read_message
from planfirst.conversation import Conversation, Entry
from planfirst.errors import InputError
from planfirst.util.text import scrub

_HOW_TO_WRITE = 'history must be that of a result, or a list like [{"role": "user", "content": "Hi"}]'


def read_history(messages: Sequence[Any]) -> tuple[Conversation, list[str]]:
    """Give the conversation, and the rules in its system messages."""
    if not isinstance(messages, list | tuple):
        raise InputError(f"{_HOW_TO_WRITE}.")
    entries: list[Entry] = []
    rules: list[str] = []
    calls: dict[object, str] = {}  # by id
    for place, message in enumerate(messages, 1):
        fields = message if isinstance(message, Mapping) else {}
        if "tool_calls" in fields:  # such a message need have no content
            message = {"content": None, **fields}
        if not is_message(message):
            raise InputError(f"Message {place} has no content, or no role that is known: {_HOW_TO_WRITE}.")
        try:
            calls |= {call.get("id"): _written(call) for call in fields.get("tool_calls") or ()}
            speaker, text = read_message(message, _as_text)
        except (ValueError, AttributeError, TypeError) as error:
            raise InputError(f"Message {place} of history cannot be read: {error}") from None
        if not text:
            continue
        if speaker == SYSTEM:
            rules.append(text)
        elif speaker in (USER, ASSISTANT):
            entries.append(Entry("user" if speaker == USER else "assistant", text))
        else:
            source = calls.get(fields.get("tool_call_id")) or fields.get("name") or "A tool"
            entries.append(Entry("tool", text, _as_text(source)))
    return Conversation(tuple(entries)), rules


def _as_text(value: object) -> str:
    return "" if value is None else scrub(str(value)).strip()


def _written(call: Mapping[str, Any]) -> str:
    """OpenAI nests a call under `function`, and LangChain does not."""
    function = call.get("function", call)
    return f"{function.get('name')}[{function.get('arguments', function.get('args', ''))}]"
