"""Which option of a multiple-choice question an answer picks."""

import re

from planfirst.language.abstention import stance_of
from planfirst.language.matching import YES_OR_NO, contains, stated_choice, words
from planfirst.util.text import fold

_OPENING = re.compile(r"[\s*(]*+([A-Za-z])(?:\W*+$|[).:](?!\W*+(?:or|and)\b))")
_LABEL = re.compile(r"(?<!\S)\(?([A-Z])[).:] ")
_LETTER = re.compile(r"\b(?![AI] (?!or\b|is\b|and\b)[a-z])([A-Z])\b(?!['’])")
_DENIED = (
    r"(?:\b(?:not|nor|neither|never)|n['’]t)(?: be)?\W{{1,4}}{0}|{0}\W{{1,4}}(?:\w+ not|\w+n['’]t|cannot|is wrong)\b"
)


def stated_letter(answer: str, question: str) -> str | None:
    """The letter, given as such or by its option's text. None unless it is exactly one."""
    options = _options(question)
    found = {letter for letter, text in options.items() if words(text) == words(answer)}
    if (opening := _OPENING.match(answer)) and not (found and len(answer.strip()) > 3):  # "E. coli" is no letter
        return opening[1].upper()
    if not found:
        named = {letter: text for letter, text in options.items() if _is_named(text, answer)}
        rest = answer
        for text in named.values():
            rest = rest.replace(text, " ") if len(text) > 1 else rest  # "Vitamin C" is no letter either
        found = set(_LETTER.findall(rest)) or _asserted(answer, named)
    return found.pop() if len(found) == 1 else None


def _is_named(option: str, answer: str) -> bool:
    if fold(option) in YES_OR_NO:  # "no" is in many a sentence
        return stated_choice(answer, YES_OR_NO) == YES_OR_NO[fold(option)]
    return contains(answer, option)


def _options(question: str) -> dict[str, str]:
    options = {}
    for line in question.split("\n"):
        # Labels run on from A, so the F of "John F. Kennedy" is none.
        indent = len(line) - len(line.lstrip(" \t-*"))
        labels: list[re.Match[str]] = []
        for label in _LABEL.finditer(line):
            expected = chr(ord(labels[-1][1]) + 1) if labels else "A"
            if label[1] == expected or label.start() == indent:
                labels.append(label)
        for label, end in zip(labels, [*(label.start() for label in labels[1:]), None], strict=False):
            options[label[1]] = line[label.end() : end].strip()
    return options


def _asserted(answer: str, named: dict[str, str]) -> set[str]:
    """Not an option that is denied, or that is only part of a longer one."""
    if not named or stance_of(answer, as_status=True) in ("abstained", "unclear"):
        return set()
    whole = {a: text for a, text in named.items() if not any(contains(named[b], text) for b in named if b != a)}
    return {letter for letter, text in whole.items() if not re.search(_DENIED.format(re.escape(text)), answer, re.I)}
