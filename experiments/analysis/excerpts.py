"""Whether a tool's result holds a word, a phrase or a term.

To read a long result whole is slow, so the rules read it only around the places that could hold what is sought.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from planfirst.language.matching import contains, words
from planfirst.language.plain_text import without_accents
from planfirst.scorers.auto.phrases import same_term
from planfirst.scorers.auto.reply import Passage
from planfirst.scorers.auto.terms import Term, singular
from planfirst.scorers.auto.units import UNIT

LONGEST_READ_WHOLE = 2_000  # characters

_REACH = 40  # characters, on each side
_CUT_WORD = re.compile(r"[a-zA-Z\d.,_-]{0,20}")
_WITH_A_UNIT = rf"(?x:\d[ -]?(?:{UNIT}))"  # which may convert to any amount
_NUMBER_WORDS = {  # how a number that starts with each digit may start, in words
    "0": "zero",
    "1": "one|first|ten|eleven|twel|teen|dozen|hundred|thousand",
    "2": "tw[oei]|second",
    "3": "three|thir",
    "4": "four|fort",
    "5": "five|fift|half",
    "6": "six",
    "7": "seven",
    "8": "eigh",
    "9": "nin[et]",
}


def has_word(result: str, word: str) -> bool:
    """`word` is as `word_set` gives it."""
    return any(word in word_set(excerpt) for excerpt in _excerpts(result, _spellings(word)))


def has_phrase(result: str, phrase: str) -> bool:
    longest = max(words(phrase), key=len, default="")
    return any(contains(excerpt, phrase) for excerpt in _excerpts(result, _spellings(longest), 2 * len(phrase)))


def has_term(result: str, term: Term) -> bool:
    for passage in map(read_passage, _excerpts(result, "|".join(_clues_to(term)), drop_accents=True)):
        if passage.has(term) or (term.kind != "word" and any(same_term(each, term) for each in passage.terms)):
            return True
    return False


@lru_cache(maxsize=1024)
def read_passage(text: str) -> Passage:
    return Passage(text)


@lru_cache(maxsize=4096)
def word_set(text: str) -> frozenset[str]:
    return frozenset(words(text))


def _excerpts(result: str, pattern: str, reach: int = 0, *, drop_accents: bool = False) -> Iterator[str]:
    if len(result) <= LONGEST_READ_WHOLE:
        yield result
        return
    text, folded = _fold(result, drop_accents)
    reach += _REACH
    for match in re.finditer(pattern, folded):
        before, after = text[max(0, match.start() - reach) : match.start()], text[match.end() : match.end() + reach]
        # Half of a word or a number could pass for another.
        if len(before) == reach:
            before = _CUT_WORD.sub("", before, count=1)
        if len(after) == reach:
            after = _CUT_WORD.sub("", after[::-1], count=1)[::-1]
        yield before + text[match.start() : match.end()] + after


@lru_cache(maxsize=16)
def _fold(result: str, drop_accents: bool) -> tuple[str, str]:
    """The text to read, and the same without case, to search."""
    if not result.isascii():
        result = without_accents(result) if drop_accents else unicodedata.normalize("NFKC", result).replace("−", "-")
    folded = result.casefold()
    return result if len(folded) == len(result) else folded, folded


def _spellings(key: str) -> str:
    """A pattern for its letters and digits, with any signs that may stand between them."""
    characters = [character for character in key if character.isalnum()] or list(key)
    pattern = "[-_.,'’@+]?".join(map(re.escape, characters))
    if characters[:1] and characters[0].isdigit():  # a leading digit makes the search quick, so it is checked after
        return rf"{pattern[0]}(?<![1-9].){pattern[1:]}"
    return pattern


def _clues_to(term: Term) -> Iterator[str]:
    if term.kind == "word":
        yield _spellings(singular(term.key).removesuffix("y") or term.key)
    elif term.kind == "date":
        parts = (date.day or date.year for date in term.dates)
        yield from (clue for part in parts for clue in _clues_to_number(str(part)))
    elif term.kind == "code" and ":" in term.key:
        hour = int(term.key.partition(":")[0])
        yield from (clue for each in (hour, hour % 12 or 12) for clue in _clues_to_number(str(each)))
    elif term.kind == "code":
        yield _spellings(term.key)
    else:
        yield from _clues_to_number(re.sub(r"\D", "", term.key).strip("0") or "0")
        if "/" in term.text:
            yield re.escape(term.text)
        if term.unit:
            yield _WITH_A_UNIT


def _clues_to_number(digits: str) -> Iterator[str]:
    yield rf"{_spellings(digits)}(?![1-9])"
    yield _NUMBER_WORDS.get(digits[0], digits[0])
