"""Read plain text as words, codes, numbers and dates."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Literal

import snowballstemmer
from text_to_num import alpha2digit

from planfirst.scorers.auto.dates import Date, date_at, is_month
from planfirst.scorers.auto.units import CURRENCY_SIGN, UNIT, Unit, unit_named
from planfirst.util.text import CJK

Kind = Literal["word", "code", "number", "ordinal", "date"]

FUNCTION_WORDS = frozenset(
    """a an the of in on at to by for from with as and or is are was were be been it its this that these those he she
    they his her their them you your we our i s has have had do does did will would can into about around
    approximately roughly nearly almost until between
    some which who what when where how there also then than so if""".split()  # noqa: SIM905
)

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "lakh": 5, "crore": 7}
_SCALES |= {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9, "万": 4, "만": 4, "亿": 8, "억": 8}
_LETTERS = rf"(?:[^\W\d_{CJK}]|[\u0900-\u0dff\u0e00-\u0e7f])+"  # with the vowel signs of Indic scripts and Thai
_NUMBER = rf"""
    (?P<minus>(?<![\w)%])-|minus\ |negative\ )? (?:(?P<currency>{CURRENCY_SIGN})\ ?)? (?P<inner_minus>(?<=[$€£])-)?
    (?: (?:(?P<whole>\d{{1,9}})\ (?=\d/\d))? (?P<above>\d{{1,9}})/(?P<below>[1-9]\d{{0,2}})(?![\d/])
      | (?P<comma_decimal>(?<!\d,)(?:\d{{1,3}}(?:\.\d{{3}})+|\d{{1,9}}),\d\d?(?!,?\d))
      | (?P<digits>(?:\d{{1,3}}(?:,\d{{3}}){{1,9}}(?!\d)|\d{{1,40}})(?:\.\d{{1,40}})?|(?<![\w.])\.\d{{1,40}}) )
    (?:(?:e|\ ?[x×*]\ ?10\^)(?P<power>[-+]?\d{{1,3}})(?!\w))?
    (?: (?P<ordinal>st|nd|rd|th)\b
      | (?:(?P<scale>\ ?(?:hundred|thousand|[mb]illion|trillion|lakh|crore|bn)\b|(?-i:[kKMB])\b|[万만亿억]))?
        (?:[ -]?(?P<unit>{UNIT}))? )
"""
_TERM = re.compile(
    rf"""
    (?P<time>(?P<hour>[012]?\d)(?=:[0-5]\d|\ ?[ap]\.?m\b)(?::(?P<minute>[0-5]\d)(?::00)?)?(?:\ ?(?P<half>[ap])\.?m\b)?)
    | (?P<address>[\w.+-]{{1,64}}@[a-z\d-]{{1,64}}(?:\.[a-z\d-]{{1,64}})+)
    | (?P<dotted>\d{{1,9}}(?:\.\d{{1,9}}){{2,}}(?![\d,])|0\d+)
    | (?P<number>{_NUMBER})
    | (?P<code>[a-z]{{1,20}}(?:(?-i:(?<=[A-Z]))-|_)?\d[a-z\d]*(?:[-_.]\d[a-z\d]*)*)
    | (?P<word>(?:[a-z]\.){{2,9}}|[{CJK}]|{_LETTERS}(?:'(?!s\b)[a-z]+)?(?:\+\+?(?!\w)|\#|(?<=\b[abo])-(?![\w-]))?)
    """,
    re.I | re.X,
)
# "One" as a pronoun, "second" as a unit, and a scale after digits are not numbers of their own.
_NOT_A_NUMBER_WORD = re.compile(
    r"(?i)((?:\b(?:no|the|this|that|which|any|each|same|other|\w{2,}est) one|\bone (?:of|another)"
    r"|\b(?:per|one|\d) second|\d (?:hundred|thousand|[mb]illion|trillion))\b)"
)
_NUMBER_PHRASES = {"a dozen": "12", "twice": "2 times", "a hundred": "100", "a thousand": "1000"}
_NUMBER_PHRASES |= {"one[ -]half": "1/2", "one[ -]third": "1/3", "two[ -]thirds": "2/3", "three[ -]quarters": "3/4"}
# A line, or part of a long one: the time that the library takes on a run of number words is quadratic.
_STRETCH = re.compile(r"(?m).{1,1000}$|.{1,1000}[.,;] |.{1,1000} |.{1,1000}")
_VERSIONED = re.compile(r"(?:\bversion|\b[A-Z]\w+) $")
_STEMMER_LANGUAGE = "english"
_LONGEST_WORD = 40


@dataclass(frozen=True, slots=True)
class Term:
    kind: Kind
    text: str
    start: int
    end: int
    key: str  # the same for any spelling of it
    value: Decimal | None = None
    unit: Unit | None = None
    dates: tuple[Date, ...] = ()  # its readings. A number that may be a year has one too

    @property
    def is_content(self) -> bool:
        return self.key not in FUNCTION_WORDS

    @property
    def is_capitalised(self) -> bool:
        return self.kind == "word" and self.text[0].isupper()


@lru_cache(maxsize=1024)  # each agent meets the same questions and gold answers
def with_digits(text: str) -> str:
    """Write English number words as digits."""
    for phrase, digits in _NUMBER_PHRASES.items():
        text = re.sub(rf"(?i)\b{phrase}\b(?! and)", digits, text)
    text = re.sub(r"(?i)(?<=[a-z])-(?=(?:minute|hour|day|week|month|year)\b)", " ", text)
    pieces = _NOT_A_NUMBER_WORD.split(text)
    pieces[::2] = [_STRETCH.sub(lambda stretch: alpha2digit(stretch[0], "en", 0), piece) for piece in pieces[::2]]
    text = re.sub(r"\b(1\d|20)(\d\d)-(1[3-9]|[2-9]\d)\b(?!-)", r"\1\2-\1\3", "".join(pieces))  # 1648-51
    return re.sub(r"(?<=\d) and a half\b", ".5", text)


@lru_cache(maxsize=1024)
def read_terms(text: str) -> tuple[Term, ...]:
    terms, place = [], 0
    while match := _TERM.search(text, place):
        start = match.start()
        may_be_date = match[0][0].isdigit() or is_month(match[0])
        if may_be_date and (found := date_at(text, start)):
            end, readings = found
            term = Term("date", text[start:end], start, end, str(readings[0]), dates=readings)
        else:
            term = _term(match)
        terms.append(term)
        place = term.end
    return tuple(terms)


@lru_cache(maxsize=16384)
def singular(key: str) -> str:
    return re.sub(r"(?<=\w{3})(?:(?<=[sxh])es|(?<!s)s)$", "", re.sub(r"(?<=\w\w)ies$", "y", key))


@lru_cache(maxsize=16384)
def stem(key: str) -> str:
    return key if len(key) > _LONGEST_WORD else str(snowballstemmer.stemmer(_STEMMER_LANGUAGE).stemWord(key))


def _term(match: re.Match[str]) -> Term:
    text, start, end = match[0], match.start(), match.end()
    key = text.casefold()
    if match["word"]:
        return Term("word", text, start, end, re.sub("[.']", "", key))
    if match["time"]:
        hour = int(match["hour"])
        if match["half"]:
            hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
        return Term("code", text, start, end, f"{hour}:{match['minute'] or '00'}")
    # Python 3.10 is not Python 3.1.
    is_version = re.fullmatch(r"\d+\.[1-9]0", text) and _VERSIONED.search(match.string, max(0, start - 30), start)
    if not match["number"]:
        return Term("code", text, start, end, re.sub(r"(?<=[a-z])[-_](?=\d)", "", key))
    value = _value(match)
    spelling = match["currency"] or match["unit"]
    is_year = re.fullmatch(r"1\d{3}|20\d\d", text)
    return Term(
        "ordinal" if match["ordinal"] else "number",
        text,
        start,
        end,
        text if is_version else f"{value.normalize():f}",
        value,
        unit_named(spelling) if spelling else None,
        (Date(int(text), None, None),) if is_year else (),
    )


def _value(number: re.Match[str]) -> Decimal:
    if number["above"]:
        value = Decimal(number["whole"] or 0) + Decimal(number["above"]) / Decimal(number["below"])
    elif number["comma_decimal"]:
        value = Decimal(number["comma_decimal"].replace(".", "").replace(",", "."))
    else:
        value = Decimal(number["digits"].replace(",", ""))
    scale = (number["scale"] or "").strip()
    if power := int(number["power"] or 0) + _SCALES.get(scale, _SCALES.get(scale.lower(), 0)):
        value = value.scaleb(power)
    return value.copy_negate() if number["minus"] or number["inner_minus"] else value
