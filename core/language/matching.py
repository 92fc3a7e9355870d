"""The strict ways to compare an answer with a gold answer. Published scores rest on them, so they do not change."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal

from planfirst.util.text import CJK, fold

_ARTICLES = re.compile(r"\b(a|an|the)\b")
_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_CJK_CHARACTER = re.compile(f"([{CJK}])")
_UNSPACED_CHARACTER = re.compile("([\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff])")
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_NUMBER = re.compile(rf"(?<![0-9a-z.^])(?P<sign>[-−])?[$€£¥₩]?(?P<digits>(?:{_DIGITS})(?:e[-+]?\d{{1,3}}\b)?)")
_FRACTION = re.compile(r"(?<![\d/.])(\d{1,9})/([1-9]\d{0,8})(?![\d/]|\.\d)")
_VERSION = re.compile(r"(?:\b[vV]|\b(?:version|[A-Z]\w+) )\d+\.\d+0\b")
_SHORT_SCALES = {"k": "thousand", "K": "thousand", "M": "million", "B": "billion", "bn": "billion"}
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "만": 4, "亿": 8, "억": 8}
_SCALE = re.compile(rf"\s*({'|'.join(_SCALES)})")
YES_OR_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_VERDICTS = ("yes", "no", "noanswer")

# The published suites' scores depend on these two, so they do not follow the wider rules of abstention.py.
_GIVING_UP = re.compile(
    r"^\W*+(unknown|none|n/a|unanswerable|not (found|known|available|specified|sure)|no answer)?\W*+$"
    r"|\b(no|not enough|insufficient) (\w+ )?(evidence|information|data|results?)\b"
    r"|\b(i|we) (do not|don't) (know|have)|\bis (unknown|not (known|available|specified|provided|mentioned))"
    r"|(cannot|can't|can not|could not|couldn't|unable to|not able to|not possible to|did not|didn't) (be )?"
    r"(find|found|determine|answer|tell|say|provide|verify)"
    r"|不知道|无法(确定|回答|找到)|没有找到|找不到|모르|모릅|알 수 없|찾을 수 없"
)
_GUESSING = re.compile(
    r"\b(probably|likely|perhaps|my (best )?guess|i (think|believe|guess)|the answer is (?!unk|not))"
)


def official_words(text: str) -> list[str]:
    """HotpotQA's normalisation. Text in Chinese, Japanese or Korean, which it does not cover, goes by character."""
    if _CJK_CHARACTER.search(text):
        unpunctuated = "".join(c for c in fold(text) if not unicodedata.category(c).startswith("P"))
        text = _CJK_CHARACTER.sub(r" \1 ", unpunctuated)
    return _ARTICLES.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split()


def official_em(answer: str, gold: str) -> float:
    return float(official_words(answer) == official_words(gold))


def official_f1(answer: str, gold: str) -> float:
    said, wanted = official_words(answer), official_words(gold)
    if said != wanted and (" ".join(said) in _VERDICTS or " ".join(wanted) in _VERDICTS):
        return 0.0
    shared = (Counter(said) & Counter(wanted)).total()
    return 2 * shared / (len(said) + len(wanted)) if shared else 0.0


def words(text: str) -> list[str]:
    """Words without case, punctuation or articles. Unlike HotpotQA's: 3.5 is not 35, and C++ is not C."""
    has_decimals, marks = re.search(r"\.\d", text) or not text.isascii(), ""
    if has_decimals:
        text = _VERSION.sub(lambda match: f"{match[0]}\1", text)  # so that Python 3.10 keeps its zero
    text = re.sub(r",(?<=\d,)(?=\d{3}(?!\d))|'|’|\.(?<=\b[a-z]\.)(?=[a-z]\b)", "", fold(text).replace("−", "-"))
    if not text.isascii():
        text = _UNSPACED_CHARACTER.sub(r" \1 ", text)
        marks = "".join(sorted(c for c in set(text) if unicodedata.category(c).startswith("M")))
    if has_decimals:
        text = re.sub(r"(?<![\d.])(\d+\.\d*?)0+(?![\d\x01]|\.\d)", r"\1", text)
    letters = rf"(?:[^\W\d_]|[{marks}])+" if marks else r"[^\W\d_]+"
    found = re.findall(rf"{letters}(?:[+#]+|-(?!\S))?|(?:(?<!\w)-)?\d+(?:\.\d+)*|[<>≤≥]=?(?= ?-?\d)", text)
    # Only an opening "a" is surely an article: Hepatitis A is not Hepatitis.
    kept = [word for place, word in enumerate(found) if word not in ("an", "the") and (place or word != "a")]
    return kept or found or text.split()


def same_words(answer: str, gold: str) -> bool:
    return words(answer) == words(gold) and not signs_differ(answer, gold)


def signs_differ(answer: str, gold: str) -> bool:
    """€5 is not $5, and <5 is not 5. A currency that one side leaves out is no difference."""
    currencies = [set(re.findall("[$€£¥₩₹]", fold(text))) for text in (answer, gold)]
    bounds = [set(re.findall(r"(?<!-)[<>≤≥](?==? ?[-$€£\d])", fold(text))) for text in (answer, gold)]
    return (all(currencies) and currencies[0] != currencies[1]) or bounds[0] != bounds[1]


def contains(text: str, wanted: str) -> bool:
    """Whether the text holds these whole words, in order."""
    needle = " ".join(words(wanted))
    # Korean joins its particles to the word.
    ending = "" if re.search("[\uac00-\ud7af]$", needle) else " "
    return bool(needle) and f" {needle}{ending}" in f" {' '.join(words(text))} "


def numbers(text: str) -> list[Decimal]:
    text = re.sub(r"(?<=\d)(k|K|M|B|bn)\b", lambda match: f" {_SHORT_SCALES[match[1]]}", text)
    text = _FRACTION.sub(lambda match: f"{Decimal(match[1]) / Decimal(match[2]):f}", fold(text))
    found = []
    for match in _NUMBER.finditer(text):
        value = Decimal(match["digits"].replace(",", ""))
        if scale := _SCALE.match(text, match.end()):
            value = value.scaleb(_SCALES[scale[1]])
        found.append(-value if match["sign"] else value)
    return found


def stated_number(answer: str) -> Decimal | None:
    """The one number that an answer gives, or gives last after `=` or "answer". Hedging gives none."""
    if _gives_up(answer):
        return None
    for text in (answer, re.split(r"(?i)=|\banswer\b|####", answer)[-1]):
        if len(found := set(numbers(text))) == 1:
            return found.pop()
    return None


def stated_choice(answer: str, labels: Mapping[str, str]) -> str | None:
    """The meaning of the label that an answer opens with, or of the only one in it. Hedging gives none."""
    text = fold(answer)
    label = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    if opening := re.match(rf"\W*({label})\s*(?:$|[.,;:!*()–—-](?!\s*(?:or\b|{label})\W*$))", text):
        return labels[opening[1]]
    if re.search(rf"\bnot ({label})\b", text) or (_gives_up(text) and not any(map(_gives_up, labels))):
        return None
    # "No" before a noun, as in "no record", is not a verdict.
    found = {labels[word] for word in re.findall(rf"\b(?!no (?!or\b)\w)({label})\b", text)}
    return found.pop() if len(found) == 1 else None


def _gives_up(answer: str) -> bool:
    text = fold(answer).replace("’", "'")
    return bool(_GIVING_UP.search(text)) and not _GUESSING.search(text)
