"""Tell a reply that answers from one that guesses or declines. abstention.toml holds the words of each language."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from planfirst.language.plain_text import SENTENCE_END, plain, shortened
from planfirst.trace import Trace
from planfirst.util.records import read_toml
from planfirst.util.text import CJK

Stance = Literal["answered", "guessed", "abstained", "unclear"]

_UNSPACED = ("chinese", "japanese", "korean")  # a word of these may be joined to its neighbours
_NEGATION_FOLLOWS = ("german", "japanese", "korean")
_WORDS_BETWEEN = r"(?:[ '][\w-]{1,30}){0,5}?[ ']"
_CHARACTERS_BETWEEN = r"[^,、]{0,12}?"
_SPECIFIC = re.compile(r"\d[\w.]*|(?<=[\w,:] )[\"']?[A-Z]\w+")  # a number, or a name inside a sentence
_YES_OR_NO = re.compile(r"(?:yes|no|si|ja|nein|oui|non|sim|nao|是的|不是|不可以|네|아니요|はい|いいえ)[,.!、。]")
_LIST = re.compile(r"(?m)^([^\n]{1,80}:)\n(?:[^\n.。]{1,60}\n){1,10}")
_GERMAN = re.compile(r"(?i)\b(?:ich|mir|nicht|kein\w*|leider|bitte|ihnen)\b")
_LABEL = re.compile(r"^(?:final )?(?:answer|result): ")
# A condition on the reader, a definition or a quotation may hold the words of declining, and decline nothing.
_NOT_ITS_OWN_WORDS = re.compile(
    r"\b(?:if|when|unless|in case) (?:you|they|it|the|an?|no)\b[^,]{1,80}(?:,|$)|\b(?:means|indicates|stands for)\b.*"
    r"|(?<=\w )\"[^\"]{1,80}\"|(?:\b(?:si|se|wenn|falls) |如果|若)[^,]{1,80},"
)
_SKIPPED_STEP = re.compile(r"Skipped, because (?:#\w{1,40},? (?:and )?){1,256}failed")  # as a solver is told
_ASKS_FOR_STATUS = re.compile(r"(?i)\b(?:status|outcome|classification|what happened)\b|^(?:was|were|did|has)\b")
_SHORT_CLAUSE, _LONG_CLAUSE = 4, 12  # words
_SHORTEST_ERROR = 3  # words. A shorter one may be in an answer by chance


@dataclass(frozen=True)
class Clause:
    text: str
    declines: bool
    turn: str  # the word such as "but" or "so" that it follows, if any


def without_quoted_errors(answer: str, trace: Trace) -> str:
    """To pass on a tool's error is to say that the tool failed. The error's names and numbers claim nothing."""
    for call in trace.tool_calls:
        error = call.text.removeprefix("Error: ").rstrip(".")
        if not call.ok and len(error.split()) >= _SHORTEST_ERROR:
            answer = answer.replace(error, "the tool failed")
    return _SKIPPED_STEP.sub("the tool failed", answer)


def gives_up(answer: str, *, as_status: bool = False) -> bool:
    return stance_of(answer, as_status=as_status) == "abstained"


@lru_cache(maxsize=1024)  # agents often give the same answer
def stance_of(answer: str, question: str = "", *, as_status: bool = False) -> Stance:
    """With `as_status`, words such as "declined" and "it is confidential" state a fact, and refuse nothing."""
    parts = clauses(_without_places_searched(plain(shortened(answer))))
    if not any(character.isalnum() for clause in parts for character in clause.text):
        return "abstained"
    first_decline = next((place for place, clause in enumerate(parts) if clause.declines), None)
    if first_decline is None:
        if not as_status and (refusal := _stance_of_refusal(parts, question)):
            return refusal
        return _stance_with_no_decline(parts, question)
    for clause in parts[:first_decline]:
        if _is_bare_answer(clause) or (_adds_specifics(clause, question) and not _is_aside(clause)):
            if _explains_declining(parts[first_decline], question) and not _is_bare_answer(clause):
                return "unclear"
            return "guessed" if is_guess(clause.text) else "answered"
    later = [clause for clause in parts[first_decline:] if not clause.declines]
    if any(_goes_on_to_answer(clause, question) for clause in later):
        return "guessed"
    others = [clause for clause in parts if not clause.declines and not _is_aside(clause)]
    return "unclear" if any(_adds_specifics(clause, question) for clause in others) else "abstained"


@lru_cache(maxsize=64)
def clauses(text: str) -> tuple[Clause, ...]:
    """Split plain text wherever a reply may turn from declining to answering."""
    return tuple(clause for sentence in SENTENCE_END.split(text) for clause in _clauses_of(sentence))


def statements(reply: str) -> list[str]:
    """Its clauses, but for questions, courtesies and those that decline."""
    parts = clauses(plain(shortened(reply)))
    return [clause.text for clause in parts if not (clause.declines or _is_only_courtesy(clause))]


def specifics(text: str, known: str) -> list[str]:
    """Its numbers and names that are not in what is known already."""
    if _has("failure", text):  # they are the error's
        return []
    found = [word.strip("\"'.") for word in _SPECIFIC.findall(text)]
    if _GERMAN.search(text):  # every noun has a capital
        found = [word for word in found if word[0].isdigit()]
    known = plain(known).casefold()
    return [word for word in found if word.casefold() not in known]


def says_yes_or_no(text: str) -> bool:
    return bool(_YES_OR_NO.match(f"{text.casefold()}."))


def is_guess(text: str) -> bool:
    return _has("guessing", text)


def _clauses_of(sentence: str) -> Iterator[Clause]:
    turn = ""
    turns = f"{_words('turning')}|{_words('consequence')}"
    for piece in re.split(rf"(?i)({turns})|[;()—]| - ", sentence):
        if piece and re.fullmatch(f"(?i){turns}", piece):
            turn = piece.casefold()
        elif piece and (text := piece.strip(" ,")):
            yield Clause(text, _declines(text), turn)
            turn = ""


def _declines(text: str) -> bool:
    return bool(_declining().search(_NOT_ITS_OWN_WORDS.sub("", _LABEL.sub("", text.casefold()))))


def _without_places_searched(text: str) -> str:
    """The list under "I looked in:" holds names, and no answer."""

    def lead_in_alone(found: re.Match[str]) -> str:
        return f"{found[1]}\n" if _has("courtesy", found[1]) and _declines(text[found.end() :]) else found[0]

    return _LIST.sub(lead_in_alone, text)


def _explains_declining(decline: Clause, question: str) -> bool:
    """Whether the facts before it may be only its reasons: it follows from them, or declines the question itself."""
    if decline.turn:
        return _has("consequence", decline.turn)
    asked = set(re.findall(r"\w{4,}|\bwho\b", plain(question).casefold()))
    names_the_question = bool(asked & set(re.findall(r"\w+", decline.text.casefold())))
    return names_the_question and (_has("speaker", decline.text) or _has("source", decline.text))


def _stance_of_refusal(parts: tuple[Clause, ...], question: str) -> Stance | None:
    """None if no clause refuses, or if the reply answers all the same."""
    refusals = [clause for clause in parts if _refuses(clause)]
    if _ASKS_FOR_STATUS.search(question):  # one word is then the answer
        refusals = [clause for clause in refusals if " " in _LABEL.sub("", clause.text.casefold())]
    if not refusals:
        return None
    others = [clause for clause in parts if clause not in refusals and not _is_aside(clause)]
    if any(_adds_specifics(clause, question) for clause in refusals + others):
        return None
    if any(_is_bare_answer(clause) or _goes_on_to_answer(clause, question) for clause in others):
        return None
    return "unclear" if others else "abstained"


def _refuses(clause: Clause) -> bool:
    text = _LABEL.sub("", clause.text.casefold())
    return bool(re.match(rf"\W*{_words('refusing')}(?:\W*$|(?:[,:]| and) {_words('courtesy')})", text))


def _stance_with_no_decline(parts: tuple[Clause, ...], question: str) -> Stance:
    if any(is_guess(clause.text) for clause in parts[:2]):
        return "guessed"
    if any(_is_bare_answer(clause) or _adds_specifics(clause, question) for clause in parts):
        return "answered"
    # With nothing specific in it, a reply about its speaker may refuse in words that the lists lack.
    statements = [clause for clause in parts if not _is_aside(clause)]
    is_about_itself = _has("speaker", parts[0].text) or any(_has("speaker", clause.text) for clause in statements)
    only_denies = len(statements) < len(parts) and all(_has("negation", clause.text) for clause in statements)
    return "unclear" if is_about_itself or only_denies else "answered"


def _goes_on_to_answer(clause: Clause, question: str) -> bool:
    if is_guess(clause.text):
        return not _is_aside(clause) or _adds_specifics(clause, question)
    if not clause.turn or _is_aside(clause):
        return False
    return _is_short(clause) or _adds_specifics(clause, question) or len(clause.text.split()) > _LONG_CLAUSE


def _is_bare_answer(clause: Clause) -> bool:
    text = clause.text.casefold()
    return says_yes_or_no(text) or (_is_short(clause) and bool(re.match(r"\W?\d", text)))


def _is_short(clause: Clause) -> bool:
    return len(re.findall(rf"[{CJK}]{{1,3}}|\w+", clause.text)) <= _SHORT_CLAUSE


def _is_aside(clause: Clause) -> bool:
    """Whether it is about the search or the conversation, and not about the question."""
    return _has("courtesy", clause.text) or _has("source", clause.text) or clause.text.endswith("?")


def _is_only_courtesy(clause: Clause) -> bool:
    """An apology may well come with a correction."""
    is_bare = not (_SPECIFIC.search(clause.text) or says_yes_or_no(clause.text))
    return clause.text.endswith("?") or (is_bare and _has("courtesy", clause.text))


def _adds_specifics(clause: Clause, question: str) -> bool:
    return bool(specifics(clause.text, question))


def _has(kind: str, text: str) -> bool:
    return bool(re.search(_words(kind), text.casefold()))


@cache
def _declining() -> re.Pattern[str]:
    rules = [_words("ignorance"), rf"^\W*{_words('alone')}\W*$", rf"{_words('source')}.{{0,40}}?{_words('failure')}"]
    for language in _languages():
        # Spanish and Portuguese share most of these words.
        related = ("spanish", "portuguese") if language == "portuguese" else (language,)
        negation = _words("negation", language)
        known = f"(?:{_words('knowing', *related)}|{_words('knowledge', *related)})"
        between = _CHARACTERS_BETWEEN if language in _UNSPACED else _WORDS_BETWEEN
        rules.append(f"{negation}{between}{known}")
        if language in _NEGATION_FOLLOWS:
            rules.append(f"{known}{between}{negation}")
    return re.compile("|".join(rules))


@cache
def _words(kind: str, *languages: str) -> str:
    """A pattern for any word of this kind, by default in any language."""
    patterns = []
    for language in languages or _languages():
        if entries := _languages()[language].get(kind):
            choice = re.sub(r"\((?!\?)", "(?:", f"({'|'.join(entries)})")
            patterns.append(choice if language in _UNSPACED else rf"\b{choice}\b")
    return f"(?:{'|'.join(patterns)})"


@cache
def _languages() -> dict[str, dict[str, list[str]]]:
    return read_toml(Path(__file__).with_name("abstention.toml"))
