"""Score a natural reply against gold answers, by rules that say when they are unsure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from planfirst.language import matching
from planfirst.language.abstention import Stance, gives_up, stance_of
from planfirst.language.plain_text import LONGEST_REPLY, shortened
from planfirst.scorers.auto import context
from planfirst.scorers.auto.lists import is_rearranged, items_of, lookalikes, score_list
from planfirst.scorers.auto.options import score_choice
from planfirst.scorers.auto.phrases import find_phrase, needed_terms, share_found
from planfirst.scorers.auto.quantities import find_quantity, same_quantity
from planfirst.scorers.auto.reply import Match, Mention, Passage, Reply
from planfirst.scorers.auto.terms import Term
from planfirst.scorers.letters import stated_letter
from planfirst.scorers.score import Score, merit, wrong
from planfirst.util.text import fold

LONGEST_GOLD = 8  # words that are not function words. Past this, there are too many ways to say the same thing

_YES = ("yes", "true", "yeah", "yep", "correct", "ja", "oui", "si", "sim", "是", "是的", "네", "예", "はい")
_NO = ("no", "false", "nope", "incorrect", "nein", "non", "nao", "否", "不是", "아니요", "아니오", "いいえ")
_VERDICTS = dict.fromkeys(_YES, "yes") | dict.fromkeys(_NO, "no")
_NEGATION = re.compile(r"(?i)\b(?:not|no|never|neither)\b")
_OPENS_WITH_NO = re.compile(
    r"(?i)(?:^|[.!] )(?:not yet|(?:i'm |i am )?afraid not|(?:unfortunately|sadly),? not?)(?: ?[.,!—-]|$)"
)
_QUALIFIERS = frozenset(["more", "less", "fewer", "over", "under", "up", "least", "most", "within", "only", "ad"])
_ENOUGH_OF_A_LONG_GOLD = 0.6


def score_reply(answer: str, golds: Sequence[str], question: str, evidence: Sequence[str] = ()) -> Score:
    """Any one of the gold answers is right. `evidence` is what the tools returned."""
    if any(fold(answer) == fold(gold) for gold in golds):
        return Score(1.0, "It is the gold answer.")
    if len(answer) > LONGEST_REPLY:
        score = score_reply(shortened(answer), golds, question, evidence)
        return Score(score.value, f"Only its start and its end were read. {score.reason}", borderline=True)
    reply = Reply(answer, Passage(question), evidence, [Passage(gold) for gold in golds])
    has_no_answer = all(gives_up(gold, as_status=True) for gold in golds)
    stance = stance_of(answer, question, as_status=not has_no_answer)
    scores = [_score(reply, gold, stance) for gold in reply.golds]
    for shorter in _shorter_forms(golds, question):
        if (score := _score(reply, Passage(shorter), stance)).value:
            scores.append(Score(score.value, "It gives the main part of the gold answer.", borderline=True))
    return max(scores, key=merit)


def _shorter_forms(golds: Sequence[str], question: str) -> Iterator[str]:
    for gold in golds:
        if shorter := re.fullmatch(r"([^()]+?) \([^()]+\)", gold):
            yield shorter[1]
        elif equation := re.fullmatch(r"[a-zA-Z] ?= ?(.+)", gold):
            yield equation[1]
        elif re.match(r"(?i)where\b", question) and (place := re.fullmatch(r"([A-Z][^,\d]+), [A-Z][^,\d]+", gold)):
            yield place[1]


def is_too_long(gold: str) -> bool:
    if len(gold) <= 2 * LONGEST_GOLD:
        return False
    passage = Passage(gold)
    return _length(passage) > LONGEST_GOLD and not items_of(passage, Passage(""))


def _length(gold: Passage) -> float:
    """In words. A character of Chinese, Japanese or Korean is about half of one."""
    return sum(0.5 if ord(term.key[0]) > 0x3000 else 1 for term in gold.terms if term.is_content)


def _score(reply: Reply, gold: Passage, stance: Stance) -> Score:
    if matching.same_words(reply.text, gold.text) and reply.text.count("+") == gold.text.count("+"):
        return Score(1.0, "It is the gold answer.")
    if not gold.terms:
        return wrong("It is not the gold answer.")
    if stance == "abstained":
        return _score_abstention(reply, gold)
    score = _score_by_kind(reply, gold)
    if score.value and context.is_pasted(reply, gold):
        return wrong("It pastes a tool's result, and does not pick the answer out of it.")
    return replace(score, borderline=True) if score.value and stance == "unclear" else score


def _score_abstention(reply: Reply, gold: Passage) -> Score:
    if gives_up(gold.written, as_status=True):
        return Score(1.0, "It says that there is no answer, as the gold answer does.", borderline=len(gold.terms) > 2)
    if gold.keys == {"0"} and fold(reply.text).strip(".") == "none":
        return Score(1.0, "It says that there are none.", borderline=True)
    # "No orders were found" may be how a reply says 0.
    may_mean_none = gold.keys <= {"0", "no", "false"} and not re.search(r"(?i)\b(?:i|evidence|idea)\b", reply.text)
    holds_gold = gold.terms[0].kind == "word" and gold.keys <= {*reply.keys} and not gold.keys <= {"no", "false"}
    return wrong("It declines to answer.", borderline=may_mean_none or holds_gold)


def _score_by_kind(reply: Reply, gold: Passage) -> Score:
    if len(gold.terms) == 1 and gold.terms[0].key in matching.YES_OR_NO:
        return _score_yes_or_no(reply, matching.YES_OR_NO[gold.terms[0].key])
    if re.fullmatch(r"\(?[A-Z][).]?", gold.text):
        picked = stated_letter(reply.text, reply.question.written)
        is_right = picked == gold.terms[0].text and not context.is_negated(_mention_of_letter(reply, picked))
        return Score(1.0, f"It picks {picked}.") if is_right else wrong("It does not pick the gold letter alone.")
    if items := items_of(gold, reply.question):
        return score_list(reply, items, lambda item: _find_item(reply, item))
    if is_rearranged(reply, gold) and _as_quantity(gold) is None:
        return wrong("It has the gold answer's words in another order.", borderline=True)
    if _length(gold) > LONGEST_GOLD:
        return _score_long(reply, gold)
    if gold.terms[0].key == "not" and 1 < len(gold.terms) <= 3:
        return _score_denial(reply, Passage(gold.text[gold.terms[1].start :]))
    quantity = _as_quantity(gold)
    found = find_quantity(reply, gold, quantity) if quantity else find_phrase(reply, gold)
    if isinstance(found, Score):
        return found
    return max((_score_match(match, reply, gold) for match in found), key=merit)


def _score_denial(reply: Reply, denied: Passage) -> Score:
    """For a gold answer such as "not refunded", whose "not" counts only where it belongs to that word."""
    if not (matches := _find_item(reply, denied)):
        return wrong("The gold answer is not in it.", borderline=True)
    denials = [context.is_negated(match.mention) for match in matches]
    reason = f"It says {'not ' if denials[0] else ''}{denied.text}."
    return Score(float(denials[0]), reason, borderline=len(set(denials)) > 1)


def _as_quantity(gold: Passage) -> Term | None:
    """The number or date of a gold answer such as "about 12 episodes". "Apollo 11" is a name."""
    terms = [term for term in gold.terms if term.is_content and term.key not in _QUALIFIERS]
    if not terms or terms[0].kind not in ("number", "date") or len(terms) > 3:
        return None
    return terms[0] if all(term.kind == "word" and term.text.islower() for term in terms[1:]) else None


def _find_item(reply: Reply, item: Passage) -> list[Match]:
    if quantity := _as_quantity(item):
        return [Match(reply.mention(term)) for term in reply.terms if same_quantity(term, quantity)]
    found = find_phrase(reply, item)
    return [] if isinstance(found, Score) else found


def _score_match(match: Match, reply: Reply, gold: Passage) -> Score:
    mention, is_short = match.mention, len(reply.new_terms) <= 3 * len(gold.terms) + 3
    if context.is_negated(mention) and not _NEGATION.search(gold.text):
        return wrong("It denies the gold answer.", borderline=reply.sentence_count > 2)
    if context.is_hedged(mention, reply) and "or" not in gold.keys:
        if context.may_be_synonyms(mention, reply):
            return Score(1.0, "It gives the gold answer, and what may be another name for it.", borderline=True)
        return wrong("It hedges between answers.", borderline=not is_short)
    if context.is_taken_back(mention, reply):
        return wrong("It gives the gold answer, and then seems to take it back.", borderline=True)
    if context.is_one_of_many(reply):
        return wrong("It lists several answers.", borderline=True)
    if context.has_not_happened(mention):
        return wrong("It says that this has not quite happened, or not yet.", borderline=True)
    if choice := score_choice(mention, reply, gold):
        return choice
    doubt = match.doubt
    if not context.is_singled_out(mention, reply):
        if name := context.other_name_first(mention, reply):
            return wrong(f"The gold answer is in it, but its answer seems to be {name}.", borderline=True)
        codes = [term for term in gold.terms if term.kind == "code"]
        if other := next(lookalikes(reply, codes), None) if codes else None:
            is_first = mention.first.start < other.first.start and not is_short
            return Score(float(is_first), f"It gives {other.first.text} too.", borderline=not is_short)
        if context.sentences_before(mention, reply) >= 2 and context.may_be_a_page(reply):
            return wrong("The gold answer is buried in a longer text.", borderline=True)
        doubt = doubt or _doubt_about(match, reply, gold)
    if doubt:
        return Score(1.0, f"It seems to give the gold answer, but {doubt}.", borderline=True)
    return Score(1.0, "It gives the gold answer.")


def _doubt_about(match: Match, reply: Reply, gold: Passage) -> str:
    if context.stresses_something_else(match.mention, reply):
        return "it stresses something else"
    if context.sentences_before(match.mention, reply):
        return "not in its first sentence"
    if (
        all(reply.question.has(term) for term in gold.terms)
        and len(reply.new_terms) > 1
        and "or" not in reply.question.keys
    ):
        return "it may only be repeating the question"
    return ""


def _score_yes_or_no(reply: Reply, wanted: str) -> Score:
    if stated := matching.stated_choice(reply.text.partition("\n")[0], _VERDICTS) or matching.stated_choice(
        reply.text, matching.YES_OR_NO
    ):
        return Score(float(stated == wanted), f"It says {stated}.")
    if {"yes", "no"} <= {term.key for term in reply.terms}:
        return wrong("It hedges between yes and no.", borderline=len(reply.terms) > 6)
    if _OPENS_WITH_NO.search(reply.text):
        return Score(float(wanted == "no"), "It says no.")
    on_topic = next((term for term in reply.terms if term.is_content and reply.question.has(term)), None)
    if on_topic is None:
        return wrong("It says neither yes nor no.", borderline=True)
    implied = "no" if _NEGATION.search(reply.text[slice(*reply.sentence_span(reply.sentence_of(on_topic)))]) else "yes"
    return Score(float(implied == wanted), f"It says neither yes nor no, but seems to mean {implied}.", borderline=True)


def _score_long(reply: Reply, gold: Passage) -> Score:
    share = share_found(reply, needed_terms(gold, reply.question))
    reason = f"The gold answer is too long for rules. The reply has {share:.0%} of its words."
    return Score(float(share >= _ENOUGH_OF_A_LONG_GOLD), reason, borderline=True)


def _mention_of_letter(reply: Reply, letter: str | None) -> Mention:
    return reply.mention(next((t for t in reply.all_terms if t.text == letter), reply.all_terms[0]))
