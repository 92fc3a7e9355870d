"""Which of a user's columns is the question, the answer, and so on."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from planfirst.chats import is_message
from planfirst.errors import InputError, unknown
from planfirst.tasks.loaders.cells import parsed
from planfirst.tasks.loaders.promptfoo import ASSERTIONS, EXPECTED
from planfirst.util.text import fold

# For each role, groups of names. The first group that a file has wins, and two of one group are ambiguous.
USUAL_NAMES = {
    "question": (
        "question|questions|问题|質問|질문",
        "input|prompt|query|problem|user input",
        "inputs|messages|question text|question stem|instruction",
    ),
    "answer": (
        "answer|answers|expected answer|correct answer|gold answer|reference answer|ground truth|答案|정답|답",
        "target|expected|expected output|expected response|expected result|gold|reference|ideal|ideal answer",
        "label|output|solution",
        "true answer|ground truths|golden answer|gold answers",
        "final answer|answer key|correct option|correct choice|answer text|answers text|answer value",
        "outputs",
    ),
    "id": ("id|task id|question id|qid",),
    "aliases": ("aliases|answer aliases",),
    "rubric": ("rubric",),
    "must_call": (
        "must call|required tools",
        "expected tools|reference tool calls",
        "expected tool use|expected tool calls",
    ),
    "must_not_call": ("must not call|forbidden tools",),
    "may_call": ("may call|allowed tools|optional tools",),
    "unanswerable": ("unanswerable",),
    "expected_state": ("expected state|expected end state",),
    "choices": ("choices|answer choices", "options|answer options"),
    "history": ("history|chat history|conversation history|previous messages", "conversation|messages"),
    "turns": ("turns|user turns|user messages",),
    "user": ("user scenario|simulated user", "user"),
    "scored_on": ("scored on",),
    "tool_context": ("tool context",),
}
_INPUT_ROLES = ("question", "choices", "history", "turns", "user")
_ASKING_ROLES = ("question", "turns", "user")  # a task needs one of these
_OF_SOME_TASKS = ("choices", "history", "turns", "user")
_TAKE_AN_OBJECT = ("must_call", "must_not_call", "may_call", "expected_state", "choices", "history", "tool_context")
_MAY_HOLD_JSON = ("inputs", "outputs", "referenceoutputs", "metadata")
# What other tools put round the fields of a task, as in `inputs.question` or `output_answer`.
_ROUND_INPUTS = re.compile(r"(?:inputs?|item|vars|question)\.|inputs?[_ ]", re.I)
_ROUND_REFERENCES = re.compile(r"(?:reference(?:.outputs?)?|expected)\.", re.I)
_ROUND_OUTPUTS = re.compile(rf"{_ROUND_REFERENCES.pattern}|(?:outputs?|item)\.|outputs?[_ ]", re.I)
_SOLE_FIELD = {"question": r"(?i)(inputs?|vars|question)\.", "answer": rf"(?i){_ROUND_REFERENCES.pattern}|outputs?\."}
_LETTERED = re.compile(r"(?:option|choice|answer)?([a-z])|(?:option|choice)(\d)")
_TELLING_WORDS = {"question": "question|query|prompt", "answer": "answer|respon|reply|expect|correct|truth|solution"}
_DEEPEST = 4


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold(name))


def is_input(name: str) -> bool:
    """Whether the file's own layout says that a model is given this field."""
    return bool(re.match(r"(?i)(inputs?|vars)\.", name))


def lettered_columns(names: Iterable[str]) -> dict[str, str]:
    """By label, the columns such as A, B and C, or option_1 and option_2, that may hold one choice each."""
    found = {match[1] or match[2]: name for name in names if (match := _LETTERED.fullmatch(plain_name(name)))}
    for labels in ("abcdefghijklmnopqrstuvwxyz", "0123456789", "123456789"):
        if len(found) > 1 and set(found) == set(labels[: len(found)]):
            return dict(sorted(found.items()))
    return {}


def _resembling(role: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if re.search(_TELLING_WORDS[role], fold(name))), None)


@dataclass(frozen=True)
class Columns:
    source: str
    chosen: Mapping[str, str]  # a role -> the column that the user named for it

    def header_score(self, names: Iterable[str]) -> int:
        names = list(names)
        roles = self._candidates_by_role(names)
        return sum(map(bool, roles.values())) if any(roles[role] for role in _ASKING_ROLES) else 0

    def flattened(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Nested fields get dotted names, such as `inputs.question`."""
        return dict(self._leaves(fields, "", 0))

    def roles(self, names: Iterable[str], place: str) -> dict[str, str]:
        """The column that plays each role."""
        names = list(names)
        roles = {}
        for role, found in self._candidates_by_role(names).items():
            if len(found) > 1:
                can_be_named = role in ("id", "answer", *_INPUT_ROLES)
                hint = f"Write {self.naming(role)}." if can_be_named else "Keep one."
                raise InputError(
                    f"{self.source}, {place}: {' and '.join(map(repr, found))} could each be the {role}. {hint}"
                )
            if found:
                roles[role] = found[0]
            elif self.chosen.get(role) and role not in _OF_SOME_TASKS:
                raise unknown(f"column in {self.source}, {place}:", self.chosen[role], names)
        others = [name for name in names if name not in (*roles.values(), ASSERTIONS)]
        if roles.keys().isdisjoint(_ASKING_ROLES):
            shown = ", ".join(map(repr, (others or names)[:12]))
            raise InputError(
                f"{self.source} has no question column at {place}, only {shown}. "
                f"Call one `question`, or write {self.naming('question', _resembling('question', others))}."
            )
        top_level = [name for name in others if "." not in name]
        # To guess could score against a model's old output; to go on would pay for a run with no scores.
        is_scored = roles.keys() - {"id", "scored_on", "may_call", "tool_context", *_INPUT_ROLES} or ASSERTIONS in names
        if not is_scored and "answer" not in self.chosen and (like := _resembling("answer", top_level)):
            raise InputError(
                f"{self.source} has no answer column. If it is {like!r}, write {self.naming('answer', like)}. "
                "If there is none, end that with a bare :answer= instead."
            )
        return roles

    def naming(self, role: str, column: str | None = None) -> str:
        """The --tasks value that gives a role to a column, ready for a shell."""
        options = (f"{role}={name}" for role, name in {**self.chosen, role: column or "COLUMN"}.items())
        return shlex.quote(":".join([self.source, *options]))

    def _leaves(self, fields: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        for key, value in fields.items():
            name = f"{prefix}{key}"
            if plain_name(name) in _MAY_HOLD_JSON and isinstance(value, str):
                value = parsed(value)
            if isinstance(value, Mapping) and depth < _DEEPEST and not self._is_read_whole(name, value):
                yield from self._leaves(value, f"{name}.", depth + 1)
            else:
                yield name, value

    def _is_read_whole(self, name: str, value: Mapping[Any, Any]) -> bool:
        has_role = any(self._candidates(role, [name]) for role in _TAKE_AN_OBJECT)
        is_promptfoos = name == "options" and any(len(str(key)) > 1 for key in value)
        return is_message(value) or (has_role and not is_promptfoos)

    def _candidates_by_role(self, names: list[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for role in USUAL_NAMES:
            taken = {name for each in found.values() for name in each} if role == "history" else ()
            open_names = [name for name in names if name not in taken]
            if role == "answer" and role not in self.chosen:
                open_names = _without_old_replies(open_names)
            found[role] = self._candidates(role, open_names)
            if not found[role] and role in _SOLE_FIELD and role not in self.chosen:
                found[role] = _sole_field(role, open_names)
        return found

    def _candidates(self, role: str, names: list[str]) -> list[str]:
        if role in self.chosen and self.chosen[role] in names:
            return [self.chosen[role]]
        taken = {plain_name(name) for other, name in self.chosen.items() if other != role} | {""}
        names = [name for name in names if plain_name(name) not in taken]
        if role in self.chosen:
            return [name for name in names if plain_name(name) == plain_name(self.chosen[role])]
        groups = _groups(role)
        if role == "id":
            return _first_group(groups, {name: name for name in names})
        wrapper = _ROUND_INPUTS if role in _INPUT_ROLES else _ROUND_OUTPUTS
        inner = {name: name[match.end() :] for name in names if (match := wrapper.match(name))}
        return _first_group(groups, {name: name for name in names}) or _first_group(groups, inner)


@lru_cache
def _groups(role: str) -> list[set[str]]:
    return [set(map(plain_name, group.split("|"))) for group in USUAL_NAMES[role]]


def _first_group(groups: list[set[str]], names: Mapping[str, str]) -> list[str]:
    """`names` gives each column's own name, without what is round it."""
    for group in groups:
        if found := [column for column, name in names.items() if plain_name(name) in group]:
            return found
    return []


def _sole_field(role: str, names: list[str]) -> list[str]:
    """The only input is the question, whatever its name, and the only output the answer."""
    inside = [name for name in names if re.match(_SOLE_FIELD[role], name)]
    if role == "question" and any(map(EXPECTED.fullmatch, names)):
        inside = [name for name in names if name and not name.startswith("__")]
    return inside if len(inside) == 1 else []


def _without_old_replies(names: list[str]) -> list[str]:
    """In ragas's files and LangSmith's results, what a model once said stands beside the gold answer."""
    plain = set(map(plain_name, names))
    if plain & {"contexts", "retrievedcontexts"} and plain & {"groundtruth", "groundtruths"}:
        return [name for name in names if plain_name(name) != "answer"]
    if any(map(_ROUND_REFERENCES.match, names)):
        return [name for name in names if not name.lower().startswith("output")]
    return names
