"""Warn of the columns that were not used, and look as if they matter."""

import re
import warnings
from collections import Counter

from planfirst.tasks.loaders.columns import Columns, is_input, plain_name
from planfirst.tasks.loaders.rows import Row, columns_read

# These match names that have no spaces or signs left.
_SOUNDS_LIKE_GOLD = re.compile(
    r"^(?:expected|reference|gold|ideal|target|correct|true|final|groundtruth)(?!.*(?:context|tool|state))"
)
_SOUNDS_LIKE_A_RULE = re.compile(
    r"^(?:expected|reference|gold|ideal|correct|groundtruth|required|forbidden|disallowed|banned)"
    r".*(?:tool|(?<!re)call|(?<!trans)(?<!satisf)action|function|trajectory|steps|state(?!ment))|^(?:must|should)(?:not)?"
    r"(?:call|use|contain|include|mention|say)|^expected(?:facts|keywords|behaviou?r)|^tool(?:s|calls?|use)(?:expected|required)"
)
_MEANT_FOR_THE_MODEL = re.compile(
    r"(?:retrieved|retrieval|reference)?contexts?|passages?|paragraph|documents?|article|story|table|background"
    r"|scenario|system(?:prompt|message)?|instructions?|input|prompt|prefix|suffix"
    r"|choices|options|endings|(?:chat)?history|messages"
)
_LONGEST_LABEL = 5  # words
_ATTACHMENT = re.compile(r"files?|filename|filepath|attachments?|images?|imageurl|audio")


def warn_of_unused_columns(rows: list[Row], columns: Columns) -> None:
    unused = Counter(name for row in rows for name in row.unused)
    is_rendered = any(row.used.get("prompt") == "question" for row in rows)  # from promptfoo's vars
    attached, meant = {}, []
    for name, count in unused.items():
        parts = {plain_name(part) for part in name.split(".")}
        if name.startswith("options."):  # promptfoo's
            parts.discard("options")
        if "metadata" in name.lower() or (is_rendered and is_input(name)):
            continue
        if any(map(_ATTACHMENT.fullmatch, parts)):
            attached[name] = count
        elif is_input(name) or any(map(_MEANT_FOR_THE_MODEL.fullmatch, parts)):
            meant.append(name)
    if attached:
        name = max(attached, key=attached.__getitem__)
        warnings.warn(
            f"In {columns.source}, {attached[name]:,} of {len(rows):,} tasks name an attached file in {name!r}. Agents "
            "are given neither the file nor its name. Remove those tasks, or give a tool that opens it and write "
            f"{columns.naming('context', name)}.",
            stacklevel=1,
        )
    if meant and "context" not in columns.chosen:
        warnings.warn(
            f"In {columns.source}, agents are not shown {', '.join(map(repr, meant[:8]))}. If they need it, write "
            f"{columns.naming('context', meant[0])}; if not, a bare :context= silences this.",
            stacklevel=1,
        )


def warn_of_unread_conversations(rows: list[Row], columns: Columns) -> None:
    """Such a cell was taken for a label, though it is wordy or others in its column were not."""
    read = columns_read(rows)
    for role in ("user", "turns"):
        cells = ((row, name, text) for row in rows for name, text in row.task.columns.items())
        for row, name, text in cells if role not in columns.chosen else ():
            if plain_name(name) == role and text and (name in read or len(text.split()) > _LONGEST_LABEL):
                warnings.warn(
                    f"In {columns.source}, {row.place}, {name!r} is taken for a label. If it is a part of a "
                    f"conversation, write {columns.naming(role, name)}; if not, a bare :{role}= silences this.",
                    stacklevel=1,
                )
                break


def warn_of_another_gold(rows: list[Row], columns: Columns) -> None:
    """A column called `answer` or `output` may be what a model once said."""
    taken = next((name for name, role in columns_read(rows).items() if role == "answer"), None)
    if taken is None or "answer" in columns.chosen or _SOUNDS_LIKE_GOLD.search(plain_name(taken)):
        return
    if other := next((name for row in rows for name in row.unused if _SOUNDS_LIKE_GOLD.search(plain_name(name))), None):
        warnings.warn(
            f"In {columns.source}, {taken!r} is taken for the gold answer. If that is {other!r}, write "
            f"{columns.naming('answer', other)}.",
            stacklevel=1,
        )


def warn_of_unchecked_columns(rows: list[Row], columns: Columns) -> None:
    """A column that says what an agent should do must not seem to be scored when it is not."""
    read = columns_read(rows)
    unchecked: dict[str, None] = {}
    for row in rows:
        for name in row.unused:
            says_none = name in read and plain_name(row.task.columns.get(name, "")) in ("", "none")
            if not says_none and any(_SOUNDS_LIKE_A_RULE.search(plain_name(part)) for part in name.split(".")):
                unchecked[name] = None
    if unchecked:
        names = list(unchecked)
        warnings.warn(
            f"In {columns.source}, no score checks {', '.join(map(repr, names[:8]))}. To have a column checked, call "
            "it `must call`, `must not call`, `expected state` or `rubric`, and write its cells in that form.",
            stacklevel=1,
        )
