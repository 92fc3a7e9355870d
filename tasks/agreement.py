"""Whether an agent did what the recorded one did. In doubt they disagree, which costs only a mark."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from planfirst.conversation import Conversation
from planfirst.language.claims import claimed_actions
from planfirst.tasks.recording import Recording
from planfirst.tasks.writes import took_effect, writes_in
from planfirst.tool_caller import without_prose
from planfirst.trace import Trace

_SHARED_WORDS = 0.6  # of the shorter text's words, beside its facts
_WORD = re.compile(r"\w+(?:[.,:@/-]\w+)*")
_NUMBERING = re.compile(r"(?m)^[\s*]{0,8}\d{1,2}[.)] ")
_KEY = re.compile(r'"\w+"\s*:')
_NEGATION = re.compile(
    r"(?i)\b(?:no|not|never|none|cannot|unable|nicht|kein\w*|nein|pas|non|não|niet|не|нет)\b|n['’]t\b|[不没未]|ない|ません"
)
_COMMON = """a about also an and any anything are as at be been but by can could do does else for from further had has
have help here how i if in into is it its just know let like may me more my need now of on or our please so than thank
thanks that the their them then there these they this to us was we were what when which will with would you your"""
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
    """In any order. A message or a reason among the arguments may be worded differently."""
    theirs = [(call.tool, call.arguments) for call in recording.calls if call.writes and not call.failed]
    for call in filter(took_effect, writes_in(trace)):
        same = next((each for each in theirs if each[0] == call.tool and _are_alike(each[1], call.arguments)), None)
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
    """A fact is a number, an id, a name, or a word from a tool's result."""
    if first.casefold().split() == second.casefold().split():
        return True
    texts = (first, second)
    if len({(bool(_NEGATION.search(text)), any(claimed_actions(text))) for text in texts}) > 1:
        return False
    found = _words_in(_KEY.sub("", "\n".join(results)))
    facts = {word for text in texts for word in _names_in(text)} | found
    words = [_words_in(text) for text in texts]
    # To repeat the question is optional, but not to pick another of its options.
    asked = _words_in(question)
    echoes = [each & asked for each in words]
    if not (echoes[0] <= echoes[1] or echoes[1] <= echoes[0]):
        return False
    ours, theirs = ({word for word in each - asked if word in facts or _has_a_digit(word)} for each in words)
    shorter, longer = sorted((each - asked - ours for each in words), key=len)
    if ours != theirs or not (ours or shorter or all(echoes)):
        return False
    return len(shorter & longer) >= _SHARED_WORDS * len(shorter)


def _are_alike(recorded: dict[str, Any], made: dict[str, Any] | None) -> bool:
    first, second = comparable(recorded), comparable(made or {})
    if first.keys() != second.keys():
        return False
    exact = without_prose(first)
    return all(
        first[name] == second[name] or (name not in exact and tell_the_same(first[name], str(second[name])))
        for name in first
    )


def _words_in(text: str) -> set[str]:
    return {_plain(word) for word in _WORD.findall(_NUMBERING.sub("", text).casefold())} - _COMMON_WORDS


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
    theirs = [(call.tool, call.arguments) for call in recording.calls if call.writes and not call.failed]
    ours = [(call.tool, call.arguments) for call in writes_in(trace) if took_effect(call)]
    reply = None if recording.reply is None else trace.answer or "(nothing)"  # or its absence would show the side
    accounts = _account(theirs, recording.reply), _account(ours, reply)
    return Case(recording.instructions, "\n".join(earlier), question, "\n".join(looked_up), *accounts)


def _account(writes: Sequence[tuple[str, Any]], reply: str | None) -> str:
    lines = [f"It called {tool} with {_written(arguments)}" for tool, arguments in writes] or ["It changed nothing."]
    return "\n".join(lines if reply is None else [*lines, f"It replied: {reply}"])


def _written(arguments: Any) -> str:
    return json.dumps(comparable(arguments or {}), ensure_ascii=False)
