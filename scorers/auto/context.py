"""Whether a reply that mentions the gold answer also asserts it."""

import re
from collections.abc import Sequence

from planfirst.language.plain_text import SENTENCE_END, plain
from planfirst.scorers.auto.reply import Mention, Passage, Reply
from planfirst.scorers.auto.terms import singular

_LINKING = r"(?:an?|the|be|been|being|yet|in|on|at|by|from|to|of|as|called|named|have|has|currently|actually|\w+ly)"
_NEGATED_BEFORE = re.compile(
    rf"(?:\b(?:not(?! only)|never|neither|nor|no longer|rather than|instead of|other than|except|nicht|pas|no es)"
    rf" (?:(?:think|believe) (?:\w+ ){{0,3}})?(?:{_LINKING} ){{0,3}}|\bnon-|不是|并非|≠ ?|!= ?)[\"']?$",
    re.I,
)
_NEGATED_AFTER = re.compile(
    r"[\"']?(?: (?:is|was|are|were) (?:not (?:the|an?|it|correct|right)\b|no longer|never|incorrect|wrong)|\? no\b"
    r"|[이가]? ?아[니닙]|では(?:な|ありま)|じゃな)",
    re.I,
)
_OR = r"(?:\b(?:or|oder|ou)\b|或者?|还是|또는|または)"
# "30 days or less" and "Paris, or so I read" offer no second answer.
_NO_ALTERNATIVE = r"(?! (?:so|less|more|fewer|later|earlier|older|above|below|simply|just|not|if|you|i)\b)"
_OR_AFTER = re.compile(rf"[\"']?(?:, [^,]{{1,30}}){{0,3}}(?:,| \w+)? ?{_OR}{_NO_ALTERNATIVE}", re.I)
_OR_BEFORE = re.compile(
    rf"{_OR} ?(?:(?:maybe|perhaps|possibly|else|it|could|might|may|is|{_LINKING}),? ){{0,4}}[\"']?$", re.I
)
_POSSIBILITY = re.compile(r"(?i)\b(?:maybe|perhaps|possibly|alternatively|(?:might|could|may)(?: also)? be)\b")
_CONCLUDING = re.compile(r"(?i)\b(?:answer|so|therefore|thus|hence|in total|total|result)\b[^,;]{0,40}$|[=≈] ?$")
_CORRECTED = re.compile(r"(?i)\b(?:actually|correction|wait|(?:final|correct) answer)\b")
_LEAD_IN = re.compile(r"(?i):$|\b(?:i|let me|sure|certainly|here|question|thanks?|hello|hi)\b")
_DEFINING = re.compile(r"(?i)\b(?:known as|called|means|refers to|referred to as|name)\b")
_NAME_AS_ANSWER = re.compile(r"(?:^|\b(?:is|was) )((?!The |As |In )[A-Z][a-z]+ [A-Z][a-z]+)(?=[,.;] )")
_ADDRESSED = re.compile(r"\b(?:I|[Yy]our?|[Ll]et me|[Ww]e)\b")
_FIELD = re.compile(r"""\w["']?(?:: |=)| \| """)
_NOT_SO = re.compile(r"(?i)\b(?:(?:will|to|would|should|can|could|may|might) be|almost|nearly|partially|partly) $")
_SHORTEST_PASTE = 12  # words
_RUN_OF_WORDS = 4
_COPIED_SHARE = 0.8


def is_negated(mention: Mention) -> bool:
    return bool(_NEGATED_BEFORE.search(mention.before) or _NEGATED_AFTER.match(mention.after))


def is_hedged(mention: Mention, reply: Reply) -> bool:
    """Whether it is offered as one of several possibilities."""
    if _OR_AFTER.match(mention.after) or _OR_BEFORE.search(mention.before):
        return True
    if re.fullmatch(r"\w[\w ]* ?/ ?", mention.before) or (
        not mention.before and re.match(r" ?/ ?[A-Z]", mention.after)
    ):
        return True
    possibilities = _POSSIBILITY.findall(reply.text)
    return len(possibilities) > 1 and bool(_POSSIBILITY.search(mention.before))


def may_be_synonyms(mention: Mention, reply: Reply) -> bool:
    """Whether "or" joins two names for one thing: both are gold answers, or they are terms that it defines."""
    if re.search(r"(?i)\beither\b", mention.before) or _POSSIBILITY.search(reply.text):
        return False
    if all(any(gold.has(term) for gold in reply.golds) for term in reply.new_terms):
        return True
    return mention.first.kind == "word" and mention.last.text.islower() and bool(_DEFINING.search(mention.before))


def may_be_a_page(reply: Reply) -> bool:
    """With no tool results to compare it with, a text that speaks to no one may be a pasted page."""
    return not reply.evidence and not _ADDRESSED.search(reply.text)


def is_one_of_many(reply: Reply) -> bool:
    """Whether the reply is no more than a list of names, of which most are not gold answers."""
    entries = [entry for entry in re.split(r",? and |[,;\n] ?", reply.text) if entry]
    are_names = all(re.fullmatch(r"[A-Z][\w.'-]*(?: [A-Z][\w.'-]*){0,2}", entry) for entry in entries)
    others = (
        [entry for entry in entries if not any(Passage(entry).keys <= gold.keys for gold in reply.golds)]
        if are_names
        else []
    )
    is_address = re.match(r"(?i)where\b", reply.question.text)
    return len(others) > max(1, len(entries) / 2) and not is_address


def other_name_first(mention: Mention, reply: Reply) -> str | None:
    """Another person whom the reply gives as its answer before it comes to the gold one."""
    if not (mention.first.is_capitalised and re.match(r"(?i)who (?:is|was)\b", reply.question.text)):
        return None
    for found in _NAME_AS_ANSWER.finditer(reply.text, 0, mention.first.start):
        known = reply.question.keys.union(*(gold.keys for gold in reply.golds))
        if not Passage(found[1]).keys & known:
            return found[1]
    return None


def has_not_happened(mention: Mention) -> bool:
    """An order that will be shipped, or was almost shipped, is not shipped."""
    return mention.first.key.endswith("ed") and bool(_NOT_SO.search(mention.before))


def is_emphasised(mention: Mention, reply: Reply) -> bool:
    return singular(mention.first.key) in reply.emphasised_keys


def stresses_something_else(mention: Mention, reply: Reply) -> bool:
    """Whether it puts another thing of the same sort in bold, and not this."""
    stressed = [term for term in reply.new_terms if singular(term.key) in reply.emphasised_keys]
    sort = (mention.first.kind, mention.first.is_capitalised)
    return not is_emphasised(mention, reply) and any((term.kind, term.is_capitalised) == sort for term in stressed)


def is_singled_out(mention: Mention, reply: Reply) -> bool:
    """Whether the reply points to it as its answer, by emphasis or as its conclusion."""
    if is_emphasised(mention, reply):
        return True
    return mention.sentence >= reply.sentence_count - 2 and bool(_CONCLUDING.search(mention.before))


def is_taken_back(mention: Mention, reply: Reply) -> bool:
    """Whether a later correction goes on without it."""
    corrections = list(_CORRECTED.finditer(reply.text, mention.last.end))
    if not corrections:
        return False
    later = [term for term in reply.terms if term.start > corrections[-1].end()]
    return bool(later) and all(term.key != mention.last.key for term in later)


def sentences_before(mention: Mention, reply: Reply) -> int:
    """How many sentences of substance come first. Greetings and "I looked it up" are not counted."""
    earlier = (reply.text[slice(*reply.sentence_span(number))].strip() for number in range(mention.sentence))
    return sum(not _LEAD_IN.search(sentence) for sentence in earlier)


def is_pasted(reply: Reply, gold: Passage) -> bool:
    """Whether it is a tool's result handed on, with far more in it than the answer. One quoted sentence is fine."""
    text = plain(reply.written)
    words = re.findall(r"\w+", text.casefold())
    is_a_record = len(_FIELD.findall(text)) > max(1, len(_FIELD.findall(gold.text))) and len(words) >= _RUN_OF_WORDS
    is_a_page = SENTENCE_END.search(text) and len(words) >= max(_SHORTEST_PASTE, 3 * len(gold.terms))
    if not (is_a_record or is_a_page):
        return False
    shown = {run for result in reply.evidence for run in _runs(re.findall(r"\w+", plain(result).casefold()))}
    runs = _runs(words)
    return sum(run in shown for run in runs) >= _COPIED_SHARE * len(runs)


def _runs(words: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + _RUN_OF_WORDS]) for start in range(len(words) - _RUN_OF_WORDS + 1)]
