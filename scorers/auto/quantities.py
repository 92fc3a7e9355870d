"""Score a reply whose gold answer is a number or a date."""

import re
from decimal import Decimal

from planfirst.scorers.auto.context import is_emphasised, is_negated, is_singled_out
from planfirst.scorers.auto.reply import Match, Mention, Passage, Reply
from planfirst.scorers.auto.terms import Term, singular
from planfirst.scorers.auto.units import CURRENCIES
from planfirst.scorers.score import Score, wrong

_ABOVE = re.compile(
    r"(?i)(?:(?<!no )(?<!not )\b(?:more|greater|higher|longer) than|\b(?:over|above|at least)|(?<![-=])>) ?$"
)
_BELOW = re.compile(r"(?i)(?:(?<!no )(?<!not )\b(?:less|fewer|lower|shorter) than|\b(?:under|below|at most)|<) ?$")
_EARLIER_OR_LATER = re.compile(r"(?i)\b(?:before|after) $")
_RANGE_BEFORE = re.compile(r"(?i)(?:\d\w{0,2} ?(?:-|to)|\bbetween [^,]{1,25} and) ?$")
_RANGE_AFTER = re.compile(r"(?i) ?(?:-|to) ?\W?\d")
_ASKS_FOR_MONEY = re.compile(r"(?i)\b(?:how much|cost|price|total|amount|fee|spen[dt]|pa(?:y|id)|refund|balance|owe)")
_ASKS_FOR_LIMIT = re.compile(
    r"(?i)\b(?:min(?:imum)?|max(?:imum)?|limit|threshold|need|must|have to|require\w*|qualify)\b"
)
_BUT = re.compile(r"(?i)\b(?:but|only|however|now|after|while|whereas)\b")
_NOTHING = re.compile(r"(?i)\b(?:no|none|nothing|not (?:\w+ ){0,2}any|free)\b")


def same_quantity(given: Term, wanted: Term) -> bool:
    """A unit that only one side gives is no difference."""
    if wanted.dates and given.dates:
        return any(date.covers(gold) for date in given.dates for gold in wanted.dates)
    if given.value is None or wanted.value is None:
        return False
    if given.text.replace(" ", "").lower() == wanted.text.replace(" ", "").lower():  # 300K may be kelvins
        return True
    if given.unit and wanted.unit:
        same_size = given.value * given.unit.size == wanted.value * wanted.unit.size
        return same_size and given.unit.dimension == wanted.unit.dimension
    return given.value == wanted.value


def find_quantity(reply: Reply, gold: Passage, wanted: Term) -> list[Match] | Score:
    """The mentions of the gold number or date, or else why the reply is wrong."""
    mentions = [reply.mention(term) for term in reply.terms if same_quantity(term, wanted)]
    if not mentions:
        return _near_miss(reply, wanted)
    if wanted.unit and all(re.match(r" (?:business|working) ", mention.after) for mention in mentions):
        return wrong("It counts only working days.", borderline=True)
    bound = _bound(gold.text[: wanted.start], gold.text[wanted.end :], wanted)
    exact = [mention for mention in mentions if _bound(mention.before, mention.after, wanted) == bound]
    if not exact:
        # "Over 2 million" is often only a manner of speaking, but "more than 17" rules 17 out.
        is_round = wanted.key.endswith("00") or wanted.kind == "date" or bool(bound)
        if not bound and _ASKS_FOR_LIMIT.search(reply.question.text):
            return [Match(mention, "as a limit") for mention in mentions]
        return wrong("It gives a bound, where the gold answer does not, or the other way round.", borderline=is_round)
    rivals = [reply.mention(term) for term in reply.new_terms if _is_rival(term, wanted)]
    rivals = [rival for rival in rivals if not is_negated(rival)]
    return _among_rivals(exact, rivals, reply, gold) if rivals else [_alone(mention, gold) for mention in exact]


def _bound(before: str, after: str, wanted: Term) -> str:
    if wanted.dates:
        return found[0].lower() if (found := _EARLIER_OR_LATER.search(before)) else ""
    if _ABOVE.search(before) or re.match(r"\+(?! ?\d)| or more\b", after):
        return "above"
    return "below" if _BELOW.search(before) or re.match(r" or (?:less|fewer)\b", after) else ""


def _is_rival(term: Term, wanted: Term) -> bool:
    """Whether it is another answer of the same sort."""
    if term.kind not in ("number", "date") or same_quantity(term, wanted):
        return False
    if term.dates and wanted.dates:
        return not any(date.agrees_with(gold) for date in term.dates for gold in wanted.dates)
    if term.dates or wanted.dates:
        return False
    return not wanted.unit or term.unit == wanted.unit


def _alone(mention: Mention, gold: Passage) -> Match:
    if len(mention.first.dates) > 1:
        return Match(mention, "its day and month can be read either way round")
    if any(term.unit for term in gold.terms) and not mention.first.unit and _nouns(mention):
        return Match(mention, "it may count something else")
    counted = [term.key for term in gold.terms if term.kind == "word" and term.is_content]
    if counted and (noun := _nouns(mention)) and not noun & set(map(singular, counted)):
        return Match(mention, "it may count something else")
    return Match(mention)


def _among_rivals(mentions: list[Mention], rivals: list[Mention], reply: Reply, gold: Passage) -> list[Match] | Score:
    """With several numbers in a reply, its answer is the one singled out, or that fits the question, or the first."""
    is_dated = bool(mentions[0].first.dates)
    if all(map(_is_in_range, mentions)):
        if is_dated:
            return [Match(mention, "it is one end of a period") for mention in mentions]
        return wrong("It gives a range.", borderline=len(reply.terms) > 8)
    for is_answer in (is_emphasised, is_singled_out, _fits_question):
        chosen = [mention for mention in mentions if is_answer(mention, reply)]
        other = next((rival for rival in rivals if is_answer(rival, reply)), None)
        if chosen and not other:
            return [_alone(mention, gold) for mention in chosen]
        if other and not chosen:
            return wrong(f"The gold answer is in it, but its answer seems to be {other.first.text}.", borderline=True)
    if len(reply.new_terms) == len(rivals) + len(mentions) and "=" not in reply.text and "(" not in reply.text:
        return wrong("It gives several answers.")
    if mentions[0].first.start < rivals[0].first.start:
        if any(rival.first.unit and rival.first.unit == mentions[0].first.unit for rival in rivals) and _BUT.search(
            reply.text
        ):
            return [Match(mention, f"it goes on to give {rivals[0].first.text}") for mention in mentions]
        return [_alone(mention, gold) for mention in mentions]
    return [Match(mention, f"it gives {rivals[0].first.text} first") for mention in mentions]


def _is_in_range(mention: Mention) -> bool:
    starts_range = mention.before.lower().endswith("between ") or _RANGE_AFTER.match(mention.after)
    return bool(starts_range or _RANGE_BEFORE.search(mention.before))


def _fits_question(mention: Mention, reply: Reply) -> bool:
    """Whether it counts what the question asks for, or is money where that is asked for."""
    question, term = reply.question.text, mention.first
    if asked := re.search(r"(?i)\b(?:how many|number of) ((?:\w+ ?){1,2})", question):
        unit_words = set(map(singular, re.findall(r"[a-z]+", term.text.lower())))
        return bool(set(map(singular, asked[1].lower().split())) & (_nouns(mention) | unit_words))
    return bool(term.unit and term.unit.dimension in CURRENCIES and _ASKS_FOR_MONEY.search(question))


def _nouns(mention: Mention) -> set[str]:
    """The words that follow a number, up to the first that cannot be part of what it counts."""
    following = re.match(
        r"(?:[ -](?!(?:in|of|on|at|and|to|for|as|is|are|was|were)\b)[a-z]+){0,3}", mention.after.lower()
    )
    return set(map(singular, re.findall("[a-z]+", following[0] if following else "")))


def _near_miss(reply: Reply, wanted: Term) -> list[Match] | Score:
    given = [term for term in reply.terms if term.kind in ("number", "date")]
    for term in given:
        if any(date.agrees_with(gold) for date in term.dates for gold in wanted.dates):
            if term.dates[0].day and wanted.dates[0].day:
                return [Match(reply.mention(term), "it leaves out the year")]
            if not reply.question.has(term):
                return wrong("It gives only part of the date.", borderline=True)
        elif _is_rounding(term, wanted):
            return wrong(f"It gives {term.text}, which is near the gold answer.", borderline=True)
    others = [term for term in given if not reply.question.has(term)]
    if wanted.value == 0 and not others and _NOTHING.search(reply.text):
        return Score(1.0, "It says that there are none.", borderline=True)
    return wrong(f"It gives {others[0].text}." if others else "The gold answer is not in it.")


def _is_rounding(given: Term, wanted: Term) -> bool:
    """Whether one is the other rounded, or written as a percentage."""
    if not given.value or not wanted.value or given.dates or wanted.dates:
        return False
    mine, gold = given.value, wanted.value
    if given.unit and wanted.unit:
        if given.unit.dimension != wanted.unit.dimension:
            return False
        mine *= given.unit.size / wanted.unit.size
    elif "%" in given.text + wanted.text and 100 in (mine / gold, gold / mine):
        return True
    are_counts = mine == int(mine) and gold == int(gold) and gold < 1000
    return not are_counts and abs(mine - gold) <= abs(gold) * Decimal("0.02")
