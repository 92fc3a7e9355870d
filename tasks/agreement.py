"""Whether an agent did what the recorded one did. In doubt they disagree, which costs only a mark."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from planfirst.arguments import names_prose
from planfirst.conversation import Conversation
from planfirst.language.claims import claimed_actions, claims_vaguely
from planfirst.tasks.recording import Recording
from planfirst.tasks.writes import took_effect, writes_in
from planfirst.trace import Trace

_NEARLY_THE_SAME = 0.6
_MOST_PIECES = 300
_PIECE = re.compile(r"[\w./]*\w|[^\w\s.,;:!?*'\"()-]")
_CLAUSE_END = re.compile(r"[.,;:!?](?:\s|$)|\n|\bbut\b")
_DOER = re.compile(r"\b(i|we|you)(?: (?:will|have|can|must|should))? (\w+)")
_WORD = re.compile(r"[<>€£¥%]|(?:(?<!\w)-(?=[$€£]?\d)[$€£]?)?\w+(?:[.,:@/-]\w+)*")
_NUMBERING = re.compile(r"(?m)^[\s*]{0,8}\d{1,2}[.)] ")
_KEY = re.compile(r'"\w+"\s*:')
_NEGATION = re.compile(
    r"(?i)\b(?:no|not|never|none|cannot|unable|nicht|kein\w*|nein|pas|non|não|niet|не|нет)\b|n['’]t\b|[不没未]|ない|ません"
)
_COMMON = """
a about also an and any anything are as at be been but by can could do does else for from further good great had
happy has have hello help here hi how i if in into is it its just know let like may me more my need news now of on
or our please so sure than thank thanks that the their them then there these they this to us was we were what when
which will with would you your
"""
_COMMON_WORDS = frozenset(_COMMON.split())


def agrees(recording: Recording, question: str, trace: Trace) -> bool:
    """It made the same writes, and told the same facts."""
    if not made_the_same_writes(recording, trace):
        return False
    if recording.reply is None or trace.answer is None:
        return recording.reply is None
    results = [*(call.result or "" for call in recording.calls), *(call.text for call in trace.tool_calls)]
    results += [message.text for message in recording.history if message.speaker == "tool"]
    return tell_the_same(recording.reply, trace.answer, question, results)


def made_the_same_writes(recording: Recording, trace: Trace) -> bool:
    """In any order, unless one may undo another. A message among the arguments may be worded differently."""
    theirs = [(call.tool, call.arguments) for call in recording.calls if call.has_written]
    values = [str(value) for _, arguments in theirs for value in comparable(arguments).values()]
    order_counts = any(_has_a_digit(value) and values.count(value) > 1 for value in values)
    order_counts |= any(tool.casefold().startswith(("set", "update")) for tool, _ in theirs)
    for call in filter(took_effect, writes_in(trace)):
        candidates = theirs[:1] if order_counts else theirs
        same = next((each for each in candidates if each[0] == call.tool and _are_alike(each[1], call.arguments)), None)
        if same is None:
            return False
        theirs.remove(same)
    return not theirs


def comparable(arguments: Any) -> Any:
    """A null is no argument, and 17 is "17"."""
    if isinstance(arguments, Mapping):
        return {name: comparable(arguments[name]) for name in sorted(arguments) if arguments[name] is not None}
    if isinstance(arguments, list):
        return [comparable(item) for item in arguments]
    return str(arguments).removesuffix(".0") if isinstance(arguments, int | float) else arguments


def tell_the_same(first: str, second: str, question: str = "", results: Iterable[str] = ()) -> bool:
    """They hold the same facts, and one says nothing that the other does not.

    A fact is a number, an id, a name, or a word from a tool's result. To repeat the question is optional.
    """
    if first.casefold().split() == second.casefold().split():
        return True
    if _differ_in_a_detail(first, second):
        return False
    asked, texts = set(_words_in(question)), (first, second)
    facts = {*_words_in(_KEY.sub("", "\n".join(results))), *_names_in(first), *_names_in(second)} - asked
    fewer, more = sorted((set(_words_in(text)) for text in texts), key=lambda words: len(words - asked))
    if any(word in facts or _has_a_digit(word) for word in more - fewer - asked):
        return False
    echoes_differ = (fewer - more) & asked and (more - fewer) & asked  # as when each picks another of its options
    if not fewer - asked <= more or echoes_differ or not fewer & more:
        return False
    doers = [{verb: doer == "you" for doer, verb in _DOER.findall(text.casefold())} for text in texts]
    if any(doers[1].get(verb, is_the_user) != is_the_user for verb, is_the_user in doers[0].items()):
        return False
    return _structure_of(first, fewer & more) == _structure_of(second, fewer & more)


def _differ_in_a_detail(first: str, second: str) -> bool:
    """Of two that are nearly the same, a word or a sign that is swapped or moved is likely to matter."""
    ours, theirs = (_PIECE.findall(_NUMBERING.sub("", text).casefold())[:_MOST_PIECES] for text in (first, second))
    matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
    if matcher.ratio() < _NEARLY_THE_SAME:
        return False
    changes = [(ours[a:b], theirs[c:d]) for kind, a, b, c, d in matcher.get_opcodes() if kind != "equal"]
    is_swapped = any(old and new and not _COMMON_WORDS.issuperset([*old, *new]) for old, new in changes)
    gone, added = ({piece for change in changes for piece in change[side]} - _COMMON_WORDS for side in (0, 1))
    return is_swapped or bool(gone & added)


def _structure_of(text: str, words: set[str]) -> object:
    """What can reverse a meaning without changing those words."""
    negated = [clause for clause in _CLAUSE_END.split(text) if _NEGATION.search(clause)]
    numbers = [word for word in _words_in(text) if word in words and _has_a_digit(word)]
    claims_work = any(claimed_actions(text)) or claims_vaguely(text)
    return bool(negated), words.intersection(_words_in(" ".join(negated))), numbers, claims_work


def _are_alike(recorded: dict[str, Any], made: dict[str, Any] | None) -> bool:
    first, second = comparable(recorded), comparable(made or {})
    if first.keys() != second.keys():
        return False
    differing = [name for name in first if first[name] != second[name]]
    return all(names_prose(name) and tell_the_same(str(first[name]), str(second[name])) for name in differing)


def _words_in(text: str) -> list[str]:
    """Each once, in order, and without the commonest."""
    words = dict.fromkeys(map(_plain, _WORD.findall(_NUMBERING.sub("", text).casefold())))
    return [word for word in words if word not in _COMMON_WORDS]


def _plain(word: str) -> str:
    """1,200.50 is 1200.5."""
    if re.fullmatch(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+\.\d+", word):
        word = word.replace(",", "")
        return word.rstrip("0").rstrip(".") if "." in word else word
    return word


def _names_in(text: str) -> list[str]:
    """Words with a capital, inside a sentence."""
    return [name.casefold() for name in re.findall(r"(?<=[\w,] )[A-Z]\w+", text)]


def _has_a_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


class Case(NamedTuple):
    """A disagreement, as a person or a judge is shown it. Nothing in it tells which side is which."""

    rules: str
    earlier: str
    message: str
    looked_up: str
    recorded: str
    other: str


def case_of(recording: Recording, question: str, trace: Trace) -> Case:
    earlier = [
        f"{entry.call or entry.speaker.capitalize()}: {entry.text}"
        for entry in Conversation.of(recording.history).entries
    ]
    reads = {(call.tool, _written(call.arguments), call.result) for call in recording.calls if not call.writes}
    reads |= {
        (call.tool, _written(call.arguments), call.text)
        for call in trace.tool_calls
        if call.ok and call.outside and not call.writes
    }
    looked_up = sorted(f"{tool} {arguments}: {result}" for tool, arguments, result in reads)
    theirs = [(call.tool, call.arguments) for call in recording.calls if call.has_written]
    ours = [(call.tool, call.arguments) for call in writes_in(trace) if took_effect(call)]
    reply = None if recording.reply is None else trace.answer or "(nothing)"  # or its absence would show the side
    accounts = _account(theirs, recording.reply), _account(ours, reply)
    return Case(recording.instructions, "\n".join(earlier), question, "\n".join(looked_up), *accounts)


def _account(writes: Sequence[tuple[str, Any]], reply: str | None) -> str:
    lines = [f"It called {tool} with {_written(arguments)}" for tool, arguments in writes] or ["It changed nothing."]
    return "\n".join(lines if reply is None else [*lines, f"It replied: {reply}"])


def _written(arguments: Any) -> str:
    return json.dumps(comparable(arguments or {}), ensure_ascii=False)
