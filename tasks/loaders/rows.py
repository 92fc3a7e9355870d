"""One record of a user's file, as a task."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from planfirst.chats import ASSISTANT, SYSTEM, USER, with_earlier_turns
from planfirst.errors import InputError
from planfirst.tasks.loaders.cells import (
    is_blank,
    is_nested,
    parsed,
    read_expected_state,
    read_text,
    read_tool_context,
    scoring_fields,
)
from planfirst.tasks.loaders.chats import before_question, read_chat, read_history
from planfirst.tasks.loaders.choices import Choices, read_choices
from planfirst.tasks.loaders.columns import Columns, lettered_columns, plain_name
from planfirst.tasks.loaders.dialogues import looks_like_a_scenario, looks_like_turns, read_dialogue
from planfirst.tasks.loaders.promptfoo import ASSERTIONS, with_assertions
from planfirst.tasks.loaders.spreadsheets import cell_text
from planfirst.tasks.suite import Task
from planfirst.util.records import LocatedRecord
from planfirst.util.text import scrub


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    task: Task  # as yet without its choices
    choices: Choices | None
    used: Mapping[str, str]  # a column -> the role that it played
    unused: tuple[str, ...]  # the other columns that hold something
    has_blank_id: bool


def read_rows(records: Iterable[LocatedRecord], columns: Columns) -> Iterator[Row]:
    known_roles: dict[tuple[str, ...], dict[str, str]] = {}
    places: dict[str, str] = {}
    for place, record in records:
        try:
            if not (fields := _fields(record, columns)):
                continue
            if (names := tuple(fields)) not in known_roles:
                known_roles[names] = columns.roles(names, place)
            row = _row(place, fields, known_roles[names], columns, default_id=str(len(places) + 1))
            if places.setdefault(row.task.id, place) != place:
                raise ValueError(
                    f"the id {row.task.id!r} is that of {places[row.task.id]} too. Give each task its own."
                )
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{columns.source}, {place}: {error}") from None
        yield row


def columns_read(rows: Iterable[Row]) -> dict[str, str]:
    return {name: role for row in rows for name, role in row.used.items()}


def _fields(record: Any, columns: Columns) -> dict[str, Any]:
    """Empty for a blank record."""
    if isinstance(record, str):
        record = {"question": record}
    elif isinstance(record, list | tuple) and len(record) == 2:
        record = {"question": record[0], "answer": record[1]}
    elif record is not None and not isinstance(record, Mapping):
        raise ValueError("it is not a record with a question. Fix or remove it.")
    fields = {str(name): value for name, value in (record or {}).items()}
    if not any(is_nested(cell) or cell_text(cell) for cell in fields.values()):
        return {}
    return columns.flattened(with_assertions(fields))


def _row(place: str, fields: dict[str, Any], roles: Mapping[str, str], columns: Columns, default_id: str) -> Row:
    has_question = "question" in roles and not is_blank(fields[roles["question"]])
    roles = {
        role: name
        for role, name in roles.items()
        if role in columns.chosen or _fits(role, name, fields[name], has_question=has_question)
    }
    if roles.keys().isdisjoint(("turns", "user")):
        roles.pop("scored_on", None)
    by_role = {role: fields[name] for role, name in roles.items()}
    used = {name: role for role, name in roles.items()}
    _read_chats(by_role)
    if "answer" in by_role and "answer" not in roles:
        used[roles["question"]] = "question and answer"
    question, id = read_text(by_role.get("question"), "question"), read_text(by_role.get("id"), "id")
    if dialogue := read_dialogue(question, by_role):
        question = dialogue.turns[0] if dialogue.turns else dialogue.scenario
    if not question:
        hint = f" If `user` holds a scenario, write {columns.naming('user', 'user')}." if fields.get("user") else ""
        raise ValueError(f"the question is empty. Write one, or remove the row.{hint}")

    choices = by_role.get("choices")
    if "choices" not in {**roles, **columns.chosen}:
        lettered = lettered_columns(name for name in fields if name not in used)
        cells = {label: fields[name] for label, name in lettered.items() if not is_blank(fields[name])}
        if len(cells) > 1 and _are_choices(list(lettered.values()), cells, by_role.get("answer")):
            choices = cells
            used |= dict.fromkeys(lettered.values(), "choices")
    context = _named(fields, columns.chosen.get("context", "").split("+"))
    used |= dict.fromkeys(context, "context")
    above = [f"{name}: {_as_context(fields[name])}" for name in context if not is_blank(fields[name])]
    if dialogue and not dialogue.turns and (above or by_role.get("history")):
        raise ValueError("its history or context needs a first message to go with. Write one as its question.")
    question = "\n\n".join([*above, with_earlier_turns(question, by_role.get("history", []))])
    if dialogue and dialogue.turns:
        dialogue = replace(dialogue, turns=(question, *dialogue.turns[1:]))

    assertions = fields.pop(ASSERTIONS, ())
    others = {name: cell for name, cell in fields.items() if _is_for_slicing(cell, used.get(name))}
    labels = {scrub(name): scrub(cell_text(cell)) for name, cell in others.items() if not is_nested(cell)}
    answers, private, state = scoring_fields(by_role)
    task = Task(
        id or default_id,
        question,
        answers,
        labels,
        private=private,
        expected_state=state,
        assertions=assertions,
        dialogue=dialogue,
        tool_context=read_tool_context(by_role.get("tool_context")),
    )
    unused = tuple(name for name, cell in fields.items() if name not in used and not is_blank(cell))
    filled = {name: role for name, role in used.items() if not is_blank(fields[name])}
    return Row(place, task, read_choices(choices), filled, unused, has_blank_id="id" in roles and not id)


def _fits(role: str, name: str, cell: Any, *, has_question: bool) -> bool:
    """Some names are also those of ordinary columns, so the cell must look the part."""
    match role, plain_name(name):
        case "history", "conversation" | "messages":
            return is_nested(parsed(cell)) or bool(re.match(r"[^\W\d]{1,20}: ", cell_text(cell)))
        case "turns", "turns":
            return looks_like_turns(cell, has_question=has_question)
        case "user", "user":
            return looks_like_a_scenario(cell, has_question=has_question)
        case "choices", "options":
            return is_nested(parsed(cell)) or bool(re.search(r"\n|\||^\(?[Aa][).:] ", cell_text(cell)))
        case "must_call", "expectedtools" | "expectedtooluse" | "expectedtoolcalls":
            is_names = re.fullmatch(r"[\w.-]+(?:[,;|] ?[\w.-]+)*", cell_text(cell))
            is_call = re.match(r"[\w.-]+\(", cell_text(cell))
            is_remark = cell_text(cell).lower() in ("none", "-", "yes", "no", "true", "false", "0", "1")
            return is_nested(parsed(cell)) or (bool(is_names or is_call) and not is_remark)
    return True


def _are_choices(names: list[str], cells: Mapping[str, Any], answer: Any) -> bool:
    """Columns called a, b and c may as well hold the numbers of a sum."""
    gold = cell_text(answer)
    if re.fullmatch(r"\(?[A-Za-z][).]?", gold) or re.match("option|choice", plain_name(names[0])):
        return True
    texts = [cell_text(cell) for cell in cells.values()]
    return any(map(str.isalpha, "".join(texts))) and (gold in ("", *texts) or gold.isdecimal()) and len(names) > 2


def _read_chats(by_role: dict[str, Any]) -> None:
    """Leave a question and an answer that are text, and a history that is a list of turns."""
    history = read_history(by_role.get("history"))
    if turns := read_chat(by_role.get("question")):
        asked = max((place for place, turn in enumerate(turns) if turn.speaker == USER), default=len(turns) - 1)
        if turns[asked].speaker not in (USER, SYSTEM):
            raise ValueError("its messages hold nothing for the agent to answer. Fix or remove it.")
        later = turns[asked + 1 :]
        if later and later[-1].speaker == ASSISTANT:  # a finished exchange, as for fine-tuning
            by_role.setdefault("answer", later[-1].text)
        by_role["question"] = turns[asked].text
        history += [*turns[:asked], *(turn for turn in later if turn.speaker == SYSTEM)]
    elif question := cell_text(by_role.get("question")):
        history = before_question(history, question)
    by_role["history"] = history
    answer = parsed(by_role.get("answer"))
    if isinstance(answer, list) and answer and all(isinstance(item, str) for item in answer):
        by_role["answer"] = answer
    elif is_nested(by_role.get("answer")) and (turns := read_chat(answer)):
        by_role["answer"] = turns[-1].text


def _named(fields: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    by_plain_name = {plain_name(name): name for name in fields}
    return [by_plain_name[plain] for plain in map(plain_name, names) if plain and plain in by_plain_name]


def _as_context(cell: Any) -> str:
    value = parsed(cell)
    items = value if isinstance(value, list) else [value]
    return "\n".join(
        read_text(json.dumps(item, ensure_ascii=False) if is_nested(item) else item, "context") for item in items
    )


def _is_for_slicing(cell: Any, role: str | None) -> bool:
    """An expected state in words, such as "Ohio", may be only that."""
    return role is None or (role == "expected_state" and isinstance(read_expected_state(cell), str))
