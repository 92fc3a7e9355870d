"""Changes to a result that is JSON."""

import re
from typing import Any

_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)(?:"(\s*+:)?|\\?\Z)', re.DOTALL)
_FIELD_NAME = re.compile(r"[A-Za-z][A-Za-z_]*\d?")  # other keys, such as ids, are data


def with_keys_renamed(text: str) -> str:
    """It works on the text, so that JSON that was cut short is renamed alike."""

    def renamed(string: re.Match[str]) -> str:
        is_a_field = string[2] and _FIELD_NAME.fullmatch(string[1])
        return f'"{_in_another_style(string[1])}"{string[2]}' if is_a_field else string[0]

    return _STRING.sub(renamed, text)


def _in_another_style(name: str) -> str:
    """`order_id` becomes `OrderId`, and `OrderId` becomes `order_id`. A reader still understands it."""
    if name[0].isupper():
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def with_note(data: Any, note: str) -> Any:
    """The note joins the first record or the text. A number or a list of ids has no place for one."""
    if isinstance(data, dict):
        return data | {"notice": note}
    if isinstance(data, list) and data and isinstance(data[0], dict):
        return [with_note(data[0], note), *data[1:]]
    return f"{data}\n{note}" if isinstance(data, str) else data
