"""The `history` that a shipped agent is given as chat messages. It is read as a task's chat is."""

from collections.abc import Mapping, Sequence
from typing import Any

from planfirst.conversation import Conversation, Entry
from planfirst.errors import InputError
from planfirst.tasks.loaders.chats import ASSISTANT, SYSTEM, USER, read_chat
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
        try:
            calls |= {call.get("id"): _written(call) for call in fields.get("tool_calls") or ()}
            turns = read_chat([{**fields, "content": fields.get("content")} if "tool_calls" in fields else message])
        except (ValueError, AttributeError, TypeError) as error:
            raise InputError(f"Message {place} of history cannot be read: {error}") from None
        if turns is None:
            raise InputError(f"Message {place} has no content, or no role that is known: {_HOW_TO_WRITE}.")
        for speaker, text in turns:
            if speaker == SYSTEM:
                rules.append(text)
            elif speaker in (USER, ASSISTANT):
                entries.append(Entry("user" if speaker == USER else "assistant", scrub(text)))
            else:
                source = calls.get(fields.get("tool_call_id")) or fields.get("name") or "A tool"
                entries.append(Entry("tool", scrub(text), scrub(str(source))))
    return Conversation(tuple(entries)), rules


def _written(call: Mapping[str, Any]) -> str:
    """OpenAI nests a call under `function`, and LangChain does not."""
    function = call.get("function", call)
    return f"{function.get('name')}[{function.get('arguments', function.get('args', ''))}]"
