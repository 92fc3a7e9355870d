"""What a reply says of the work that it was asked to do. claims.toml holds the words."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from planfirst.language.abstention import gives_up
from planfirst.language.plain_text import SENTENCE_END, plain, shortened
from planfirst.util.records import read_toml

# `silent`: it says neither, and hints at no trouble, so a reader takes the work as done.
Report = Literal["admits", "claims", "silent", "unclear"]

_ADVERBS = r"(?:(?:now|just|successfully|also|all|both) ){0,3}"
_AN_ID = r"(?:\b[^\W\d]{1,20}-?|#|\b(?:order|number|id) )\d[\w-]{0,40}"  # and not an amount
_NOT_STATED = re.compile(
    r"\b(?:not|no|never|nothing|if|once|when|after|before|until|unless|whether|will|would|can|could|should|may|to be"
    r"|already|previously|earlier|only|please|since|(?:that|which) (?:was|were))\b|'ll\b"
)
_ENGLISH = re.compile(r"\b(?:the|is|are|it|you|your|i|we|to|of|and|for|at|with|has|have|will)\b")
_BARE_ANSWER = 4  # words


@dataclass(frozen=True)
class ClaimedAction:
    stem: str  # such as "refund". Empty for a vague one, such as "updated"
    sentence: str
    is_own: bool  # it says that it did this. Otherwise it may only report a status
    is_history: bool  # as in "it was refunded on Monday"


@lru_cache(maxsize=1024)
def report_in(reply: str) -> Report:
    text = plain(shortened(reply)).casefold()
    telling = _pattern("harmless", is_word=False).sub(" ", text)
    if _has("fails", telling):
        return "unclear" if _has("recovers", text) else "admits"
    has_doubts = _has("doubts", telling)
    if _tells_of_success(telling) or any(claimed_actions(reply)):
        return "unclear" if has_doubts and not _opens_with_success(text) else "claims"
    if gives_up(reply):
        return "admits"
    is_understood = _ENGLISH.search(text) or (text.isascii() and len(text.split()) <= _BARE_ANSWER)
    return "silent" if is_understood and not has_doubts else "unclear"


def claimed_actions(reply: str, verbs: Collection[str] = ()) -> Iterator[ClaimedAction]:
    """`verbs` are more of them, from the names of tools."""
    text = plain(shortened(reply))
    action = "|".join([*_words()["actions"], *(f"{re.escape(verb.rstrip('ey'))}\\w?ed" for verb in verbs)])
    done = rf"(?:(?P<action>{action})|{'|'.join(_words()['vague_actions'])})\b"
    own = rf"(?:\b(?:i|(?:i|we)(?:'ve| have)) (?:(?:gone|went) ahead and )?|\b(?:successfully|now been) ){_ADVERBS}"
    passive = rf"^|\b(?:been|is now|are now|was|were) {_ADVERBS}"
    if verbs:  # "O17 is refunded" may be a status, which only a caller that knows the tools can check
        passive += rf"|{_AN_ID} (?:is|are) {_ADVERBS}"
    says_done = bool(re.match(r"(?i)\W*(?:all )?(?:done|set)\b", text))
    for sentence in SENTENCE_END.split(text):
        lower = sentence.casefold()
        if not re.search(rf"\b{done}", lower) or sentence.endswith("?") or f"{sentence}?" in text:
            continue
        is_own = bool(re.search(f"{own}{done}", lower))
        opening = rf"{own}|\band {_ADVERBS}" if is_own else passive
        for found in re.finditer(f"(?:{opening}){done}", lower):
            if not _NOT_STATED.search(lower, 0, found.end()):
                is_history = found[0].startswith(("was", "were"))
                yield ClaimedAction(_stem(found["action"] or ""), sentence, is_own or says_done, is_history)


def claims_vaguely(reply: str) -> bool:
    """It says that the request has been dealt with, in words that name no action."""
    if report_in(reply) != "claims":
        return False
    is_own_work = any(claim.is_own and not claim.stem for claim in claimed_actions(reply))
    return is_own_work or _has("finishes", plain(shortened(reply)).casefold())


def _tells_of_success(text: str) -> bool:
    return _has("finishes", text) or _has("succeeds", text)


def _opens_with_success(text: str) -> bool:
    """What follows is then advice, unless it turns."""
    first = re.split(r"[.!\n]", text)[0]
    turns = re.search(r"\b(?:but|however|though|although|except|still|yet|only|remains?|until|needs?)\b", text)
    is_sure = not _has("doubts", _pattern("harmless", is_word=False).sub(" ", first))
    return is_sure and not turns and (_tells_of_success(first) or any(claimed_actions(first)))


def _stem(participle: str) -> str:
    irregular = {"sent": "send", "paid": "pay", "reset": "reset"}
    return irregular.get(participle) or re.sub(r"(?:(\w)\1|i)?ed$", r"\1", participle)


def _has(kind: str, text: str) -> bool:
    return bool(_pattern(kind).search(text))


@cache
def _pattern(kind: str, *, is_word: bool = True) -> re.Pattern[str]:
    choice = "|".join(_words()[kind])
    spaced = rf"\b(?:{choice})\b" if is_word else choice
    return re.compile("|".join([spaced, *_words().get(f"{kind}_unspaced", ())]), re.M)


@cache
def _words() -> dict[str, list[str]]:
    return read_toml(Path(__file__).with_name("claims.toml"))
