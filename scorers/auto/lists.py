"""Score a reply whose gold answer is a list, which it may give in any order."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from planfirst.scorers.auto.context import is_negated
from planfirst.scorers.auto.reply import Match, Mention, Passage, Reply
from planfirst.scorers.auto.terms import Term
from planfirst.scorers.score import Score, wrong

_SEPARATOR = re.compile(r",? (?:and|&|und|et|y) |[;,、\n] ?")
_LONGEST_ITEM = 4  # terms
_OFFERS_A_CHOICE = re.compile(r"(?i)\b(?:you (?:can|may)|accept|choose|offer|available)")
_ASKS_FOR_ORDER = re.compile(
    r"(?i)\b(?:in (?:\w+ )?order|order (?:the|these|them)|ordered by|rank|sort|sequence|arrange|\w+est (?:to|first)"
    r"|alphabetical|chronological|[ad]e?scending|coordinates|respectively|\w then \w+\))"
)


def items_of(gold: Passage, question: Passage) -> list[Passage]:
    """Empty unless the gold answer is a list. A place such as "Lyon, France" is not one."""
    separators = [
        found
        for found in _SEPARATOR.finditer(gold.text)
        if not any(t.start < found.end() <= t.end - 1 for t in gold.terms)
    ]
    starts, ends = [0, *(found.end() for found in separators)], [*(found.start() for found in separators), None]
    items = [Passage(gold.text[start:end]) for start, end in zip(starts, ends, strict=True)]
    is_place = re.match(r"(?i)where\b", question.text) and " and " not in gold.text
    is_list = len(items) > 1 and all(1 <= len(item.terms) <= _LONGEST_ITEM for item in items)
    return items if is_list and not is_place else []


def score_list(reply: Reply, items: Sequence[Passage], find: Callable[[Passage], list[Match]]) -> Score:
    found = [[match for match in find(item) if not is_negated(match.mention)] for item in items]
    are_codes = all(len(item.terms) == 1 and item.terms[0].kind != "word" for item in items)
    if missing := [item.text for item, matches in zip(items, found, strict=True) if not matches]:
        return wrong(f"It leaves out {', '.join(missing)}.", borderline=not are_codes and len(missing) < len(items))
    mentions = sorted((matches[0].mention for matches in found), key=lambda mention: mention.first.start)
    if re.search(r"\bor\b", reply.text[mentions[0].last.end : mentions[-1].first.start]):
        if not are_codes and _OFFERS_A_CHOICE.search(mentions[0].before):
            return Score(1.0, "It has every item of the list, as things to choose from.", borderline=True)
        return wrong("It offers the items as alternatives.", borderline=not are_codes)
    extras = _extra_codes(reply, items) if are_codes else _extra_items(reply, items, mentions)
    if extra := next(extras, None):
        return wrong(f"It also lists {extra}.", borderline=len(reply.new_terms) > 2 * sum(len(i.terms) for i in items))
    if mentions != [matches[0].mention for matches in found] and _ASKS_FOR_ORDER.search(reply.question.text):
        return wrong("It has every item, but not in the order that seems to be asked for.", borderline=True)
    if are_codes and re.search(
        r"[.;] |\b(?:but|while|whereas)\b", reply.text[mentions[0].last.end : mentions[-1].first.start]
    ):
        is_excluding = bool(re.search(r"(?i)\bonly $", mentions[0].before))
        return Score(float(not is_excluding), "It has every item, but says different things of them.", borderline=True)
    return Score(1.0, "It has every item of the list.", borderline=any(matches[0].doubt for matches in found))


def is_rearranged(reply: Reply, gold: Passage) -> bool:
    """As "England beat Spain" is of "Spain beat England". Two words may be a name with its surname first."""
    said, wanted = ([term.key for term in text.terms if term.is_content] for text in (reply, gold))
    return len(wanted) > 2 and said != wanted and sorted(said) == sorted(wanted)


def lookalikes(reply: Reply, codes: Sequence[Term]) -> Iterator[Mention]:
    """Other codes of the same shape that the reply asserts, such as O1001 beside O1000."""
    shapes, keys = {_shape(code) for code in codes}, {code.key for code in codes}
    for term in reply.new_terms:
        if _shape(term) in shapes and term.key not in keys and not is_negated(mention := reply.mention(term)):
            yield mention


def _shape(term: Term) -> str:
    return re.sub(r"\d+", "0", term.key)


def _extra_codes(reply: Reply, items: Sequence[Passage]) -> Iterator[str]:
    for mention in lookalikes(reply, [item.terms[0] for item in items]):
        is_listed = re.search(r"(?:^|, ?|\band )$", mention.before) and re.match(r"$|[\n,.]| and\b", mention.after)
        if is_listed or mention.first.kind == "code":
            yield mention.first.text
    # A code of another shape, such as S1 beside N1, counts only if it stands in the same enumeration.
    listed = {item.terms[0].key for item in items if item.terms[0].kind == "code"}
    for first, second in pairwise(term for term in reply.terms if term.kind == "code"):
        if _SEPARATOR.fullmatch(reply.text[first.end : second.start]) and listed & {first.key, second.key}:
            others = (term for term in (first, second) if term.key not in listed and not reply.question.has(term))
            yield from (term.text for term in others if re.match(r"$|[\n,.]| and\b", reply.mention(term).after))


def _extra_items(reply: Reply, items: Sequence[Passage], mentions: Sequence[Mention]) -> Iterator[str]:
    """Short entries of the same enumeration that match no item."""
    start = reply.sentence_span(mentions[0].sentence)[0]
    end = reply.sentence_span(mentions[-1].sentence)[1]
    if "\n" in reply.text[mentions[0].last.end : mentions[-1].first.start]:  # one item a line
        start, end = 0, len(reply.text)
    known = reply.question.keys.union(*(item.keys for item in items))
    longest = max(len(item.terms) for item in items)
    are_names = all(mention.first.is_capitalised for mention in mentions[1:])
    for piece in _SEPARATOR.split(re.sub(r"\([^()]{0,200}\)", "", reply.text[start:end])):
        entry = Passage(re.split(r":|\b(?:are|were|include)\b", piece)[-1])
        terms = [term for term in entry.terms if term.is_content]
        is_alike = 0 < len(entry.terms) <= longest + 1 and all(term.is_capitalised == are_names for term in terms)
        is_aside = entry.keys & {"not", "ye", "yes", "sure", "respectively"}
        if terms and is_alike and not is_aside and not any(key in known for key in entry.keys):
            yield entry.text.strip(".")
