"""Find a gold answer that is a name or a phrase."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher

from planfirst.scorers.auto.quantities import same_quantity
from planfirst.scorers.auto.reply import Match, Mention, Passage, Reply
from planfirst.scorers.auto.terms import FUNCTION_WORDS, Term, singular, stem
from planfirst.scorers.score import Score, wrong
from planfirst.util.text import CJK

Same = Callable[[Term, Term], bool]

_MOST_TERMS_BETWEEN = 6
_MOST_MENTIONS = 20
_SHARED_START = 9  # letters, as in sharecropper and sharecropping
_NEGATIONS = frozenset(["no", "not", "non", "never", "without"])
_TITLES = frozenset(["dr", "mr", "mrs", "ms", "sir", "president", "king", "queen", "general", "saint", "st"])
_SUFFIXES = frozenset(["jr", "ii", "iii", "iv"])
_ASKS_FOR_PERSON = re.compile(r"(?i)\bwho(?:m|se)?\b")
_EDITION = re.compile(r" (Plus|Pro|Max|Mini|Lite|Ultra|Premium)\b")
_CHANGES_A_NAME = re.compile(r"\b(?:North|South|East|West|New|Vice)[ -]$")


def find_phrase(reply: Reply, gold: Passage) -> list[Match] | Score:
    """The mentions of the gold words, from the surest way of finding them to the least, or else why there are none."""
    if mentions := _spelled_out(reply, gold):
        return _whole_names(mentions, gold)
    wanted = needed_terms(gold, reply.question)
    if re.search(f"[{CJK}]", gold.text):  # single characters in another order mean something else
        return _miss(reply, wanted)
    if mentions := _close_together(reply, wanted, same_term):
        kept = [mention for mention in mentions if not _has_other_words(mention, gold, only_in_names=True)]
        if kept and all(_is_shuffled(mention, reply, wanted) for mention in kept):
            return [Match(mention, "its words are in another order") for mention in kept]
        return _whole_names(kept, gold) if kept else _miss(reply, wanted)
    if mentions := _close_together(reply, wanted, _similar):
        return [Match(mention, "in another form or spelling") for mention in mentions]
    if matches := _part_of_name(reply, gold) or _shortened(reply, gold) or _initials(reply, gold):
        return matches
    if all(any(_similar(term, each) for term in reply.terms) for each in wanted):
        return wrong("The gold answer's words are in it, but far apart.", borderline=True)
    return _miss(reply, wanted)


def needed_terms(gold: Passage, question: Passage) -> list[Term]:
    """The gold answer's words that are not in the question. A last letter counts, as in Hepatitis A."""
    terms = [term for term in gold.terms if term.is_content]
    letter = [term for term in gold.terms[-1:] if not term.is_content and term.text.isupper()]
    return [*([term for term in terms if not question.has(term)] or terms), *letter] or list(gold.terms)


def same_term(given: Term, wanted: Term) -> bool:
    if wanted.value is not None or wanted.dates:
        is_version = wanted.key.endswith("0") and "." in wanted.key
        return given.key == wanted.key if is_version else same_quantity(given, wanted)
    if not wanted.is_content and wanted.text.isupper() and len(wanted.text) == 1:
        return given.text == wanted.text
    key = given.key
    if wanted.kind == "word" and given.kind == "code":  # a footnote's number may be joined to a word
        key = re.sub(r"(?<=[a-z]{3})\d{1,3}$", "", key)
    return singular(key) == singular(wanted.key)


def share_found(reply: Reply, wanted: Sequence[Term]) -> float:
    stems = {stem(term.key) for term in reply.terms}
    found = [
        stem(each.key) in stems if each.kind == "word" else any(same_term(term, each) for term in reply.terms)
        for each in wanted
    ]
    return sum(found) / len(found)


def _similar(given: Term, wanted: Term) -> bool:
    if same_term(given, wanted):
        return True
    if given.kind != "word" or wanted.kind != "word" or given.key[0] != wanted.key[0]:
        return False
    if stem(given.key) == stem(wanted.key) or given.key[:_SHARED_START] == wanted.key[:_SHARED_START]:
        return True
    is_long = 6 <= len(wanted.key) <= 30 and abs(len(given.key) - len(wanted.key)) <= 1
    return is_long and SequenceMatcher(None, given.key, wanted.key).ratio() >= 0.85


def _spelled_out(reply: Reply, gold: Passage) -> list[Mention]:
    """The same letters in the same order, however they are split into words."""
    wanted = "".join(term.key for term in gold.terms)
    if any(term.unit for term in gold.terms) or sum(term.value is not None for term in gold.terms) > 1:
        return []
    mentions = []
    for start, first in enumerate(reply.terms):
        joined, end = "", start
        while end < len(reply.terms) and wanted.startswith(joined) and joined != wanted:
            joined, end = joined + reply.terms[end].key, end + 1
        # "US" is not "us", and "May" is not "may".
        is_common_word = len(wanted) <= 3 and gold.text[0].isupper() and first.text.islower() and len(reply.terms) > 3
        if joined == wanted and not is_common_word:
            mentions.append(reply.mention(first, reply.terms[end - 1]))
    return mentions[:_MOST_MENTIONS]


def _close_together(
    reply: Reply, wanted: Sequence[Term], same: Same, most_between: int = _MOST_TERMS_BETWEEN
) -> list[Mention]:
    """The places where all the wanted terms stand near each other, in any order."""
    mentions: list[Mention] = []
    last_seen: dict[int, int] = {}
    for place, term in enumerate(reply.terms):
        hits = [number for number, each in enumerate(wanted) if same(term, each)]
        last_seen |= dict.fromkeys(hits, place)
        if hits and len(last_seen) == len(wanted):
            first = min(last_seen.values())
            if place - first < len(wanted) + most_between:
                mentions.append(reply.mention(reply.terms[first], term))
    return mentions[:_MOST_MENTIONS]


def _is_shuffled(mention: Mention, reply: Reply, wanted: Sequence[Term]) -> bool:
    """A credit card in store is no store credit. Names and codes may be given either way round."""
    is_description = all(term.kind == "word" and not term.is_capitalised for term in wanted)
    has_a_break = "," in reply.text[mention.first.end : mention.last.start]
    return is_description and has_a_break and not same_term(mention.first, wanted[0])


def _whole_names(mentions: Sequence[Mention], gold: Passage) -> list[Match] | Score:
    """West Virginia is not Virginia."""

    def is_another_name(mention: Mention) -> bool:
        if (edition := _EDITION.match(mention.after)) and edition[1].lower() not in gold.keys:
            return True
        changed = _CHANGES_A_NAME.search(mention.before)
        return bool(changed and mention.first.is_capitalised and changed[0][:-1].lower() not in gold.keys)

    matches = [Match(mention) for mention in mentions if not is_another_name(mention)]
    return matches or wrong("It gives a longer name that holds the gold one.", borderline=True)


def _part_of_name(reply: Reply, gold: Passage) -> list[Match]:
    """A name without its middle names is the same name. With only its last word, it may be."""
    name = [term for term in gold.terms if term.is_content and term.key not in _TITLES | _SUFFIXES]
    if not 2 <= len(name) <= 5 or not all(term.is_capitalised for term in name) or not gold.terms[-1].is_content:
        return []
    # "River" is no part of an answer by itself, as a surname is.
    is_a_person = bool(_ASKS_FOR_PERSON.search(reply.question.text)) and not gold.text.lower().startswith("the ")
    matches = []
    for mention, words in _names_ending_in(reply, name[-1]):
        if len(words) > 1 and same_term(words[0], name[0]) and all(gold.has(w) or len(w.key) == 1 for w in words):
            matches.append(Match(mention))
        elif is_a_person or len(words) == len(reply.terms):
            is_new = not all(map(reply.question.has, words))
            if is_new and all(_is_short_for(word, name) for word in words):
                matches.append(Match(mention, "it gives only part of the name"))
    return matches


def _shortened(reply: Reply, gold: Passage) -> list[Match]:
    """At least half of the gold words in a row, with none of the others replaced."""
    content = [term for term in gold.terms if term.is_content]
    for size in range(len(content) - 1, max(1, (len(content) - 1) // 2), -1):
        for kept, left_out in ((content[:size], content[size:]), (content[-size:], content[:-size])):
            if any(term.kind != "word" or term.key in _NEGATIONS for term in left_out):
                continue
            if all(map(reply.question.has, kept)):
                continue
            mentions = _close_together(reply, kept, same_term, most_between=0)
            if whole := [mention for mention in mentions if not _has_other_words(mention, gold)]:
                return [Match(mention, "it leaves out some of its words") for mention in whole]
    return []


def _has_other_words(mention: Mention, gold: Passage, *, only_in_names: bool = False) -> bool:
    """Whether another word stands where the gold answer has one of its own: Chief Judge is not District Judge."""
    content = [term for term in gold.terms if term.is_content] or gold.terms
    neighbours = []
    if not same_term(mention.first, content[0]) and (before := re.search(r"([^\W\d]+)[ -]$", mention.before)):
        neighbours.append(before[1])
    if not same_term(mention.last, content[-1]) and (after := re.match(r"[ -](\w+)", mention.after)):
        neighbours.append(after[1])
    if only_in_names:
        neighbours = [word for word in neighbours if word[0].isupper() and content[0].is_capitalised]
    return any(word.lower() not in FUNCTION_WORDS and singular(word.lower()) not in gold.keys for word in neighbours)


def _names_ending_in(reply: Reply, surname: Term) -> Iterator[tuple[Mention, list[Term]]]:
    is_lower_case = reply.text.islower() and len(reply.terms) <= 4
    for place, term in enumerate(reply.terms):
        if not same_term(term, surname):
            continue
        words = [term]
        for earlier in reversed(reply.terms[max(0, place - 4) : place]):
            is_joined = reply.text[earlier.end : words[0].start] in (" ", ". ", "-")
            is_name = (earlier.is_capitalised or is_lower_case) and earlier.is_content and earlier.key not in _TITLES
            if not (is_joined and is_name):
                break
            words.insert(0, earlier)
        yield reply.mention(words[0], term), words


def _is_short_for(word: Term, name: Sequence[Term]) -> bool:
    return any(part.key.startswith(word.key[:3]) or word.key[0] == part.key for part in name)


def _initials(reply: Reply, gold: Passage) -> list[Match]:
    letters = "".join(term.key[0] for term in gold.terms if term.is_content)
    pattern = rf"{re.escape(letters)}\w?"  # USA has one letter more than United States
    found = [t for t in reply.new_terms if len(letters) > 1 and t.text.isupper() and re.fullmatch(pattern, t.key)]
    return [Match(reply.mention(term), "it gives only the initials") for term in found[:1]]


def _miss(reply: Reply, wanted: Sequence[Term]) -> Score:
    share = share_found(reply, wanted)
    if share >= 0.5:
        return wrong("Only part of the gold answer is in it.", borderline=True)
    # A description can be given in quite other words, which a name or a code cannot.
    is_description = sum(term.kind == "word" and not term.is_capitalised for term in wanted) >= 2
    return wrong("The gold answer is not in it.", borderline=is_description)
