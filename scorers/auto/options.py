"""Which option a reply picks, where the question offers the gold answer beside others."""

import re
from collections.abc import Iterator, Sequence

from planfirst.scorers.auto.context import is_emphasised, is_negated, is_singled_out
from planfirst.scorers.auto.reply import Mention, Passage, Reply
from planfirst.scorers.auto.terms import Term, singular
from planfirst.scorers.score import Score, wrong

_OFFERS = re.compile(r"(?i)\b(?:or|vs|versus|which|compare|between)\b")
_JOINS_WORDS = re.compile(r",? (?:or|vs\.?|versus) (?:an? |the )?")
_JOINS_NAMES = re.compile(r"[ -]|, |(?:'s)?(?: \w+)?,? (?:or|and|vs\.?|versus) (?:\w+ ){0,2}")
_CRITERION = re.compile(
    r"(?i)\b(?:(?:cheap|larg|bigg|small|high|low|old|young|new|earli|lat|long|short|tall|fast|slow|heavi|light|clos"
    r"|near|great|few)(?:er|est)|better|best|worse|worst|first|last|(?:more|most|less|least)(?: \w+)?)\b"
)
_LINK = r"(?:'s)?(?: \([^()]*\))?(?: (?!(?:not|never|no|than|and|but|while)\b)\w+){0,4}"


def score_choice(mention: Mention, reply: Reply, gold: Passage) -> Score | None:
    """None unless the reply names another option too, and does not clearly pick the gold one."""
    keys = _rival_keys(reply.question, gold)
    named = (reply.mention(term) for term in reply.terms if singular(term.key) in keys)
    rivals = [each for each in named if not is_negated(each)]
    if not rivals:
        return None
    picked = [each for each in rivals if _meets_criterion(each, reply)]
    if _meets_criterion(mention, reply) or _stands_alone(mention, rivals):
        return wrong("It seems to pick more than one option.", borderline=True) if picked else None
    if picked:
        return wrong(f"It seems to pick {picked[0].first.text}.", borderline=True)
    others = [each for each in rivals if each.sentence == mention.sentence]
    if is_emphasised(mention, reply) and not any(is_emphasised(each, reply) for each in rivals):
        return None
    if is_singled_out(mention, reply) and not others:
        return None
    is_first = mention.first.start < rivals[0].first.start
    return Score(float(is_first), f"It names {rivals[0].first.text} too, and does not clearly pick.", borderline=True)


def _rival_keys(question: Passage, gold: Passage) -> set[str]:
    if not _OFFERS.search(question.text):
        return set()
    content = [term for term in question.terms if term.is_content]
    names = [term for term in content if not _is_common_word(term)]
    wanted = {singular(term.key) for term in gold.terms if term.is_content}
    for terms, joins in ((names, _JOINS_NAMES), (content, _JOINS_WORDS)):
        for chain in _chains(question, terms, joins):
            keys = {singular(term.key) for term in chain}
            is_enumeration = re.search(r"\b(?:or|and|vs|versus)\b", question.text[chain[0].end : chain[-1].start])
            if is_enumeration and keys & wanted and wanted <= question.keys:
                return keys - wanted - _rest_of_name(question, chain, wanted)
    return set()


def _chains(question: Passage, terms: Sequence[Term], joins: re.Pattern[str]) -> Iterator[list[Term]]:
    """The runs of terms that have only a joining text between them."""
    chain: list[Term] = []
    for term in terms:
        if chain and not joins.fullmatch(question.text, chain[-1].end, term.start):
            yield chain
            chain = []
        chain.append(term)
    if chain:
        yield chain


def _rest_of_name(question: Passage, chain: Sequence[Term], wanted: set[str]) -> set[str]:
    """In "Dell XPS or Lenovo Yoga", Yoga is no rival of Lenovo."""
    names = ({singular(term.key) for term in name} for name in _chains(question, chain, re.compile("[ -]")))
    return {key for name in names if name & wanted for key in name}


def _is_common_word(term: Term) -> bool:
    return term.kind == "word" and term.text.islower()


def _meets_criterion(mention: Mention, reply: Reply) -> bool:
    """Whether the reply says of it what the question asks, as in "Dell is cheaper" or "the cheaper one is Dell"."""
    if re.search(r"(?i)\b(?:than|against|unlike) (?:\w+ )?$", mention.before):
        return False
    for criterion in map(re.escape, _CRITERION.findall(reply.question.text)):
        if re.match(rf"(?i){_LINK} {criterion}\b", mention.after):
            return True
        if re.search(rf"(?i)\b{criterion}(?: (?!than)\w+){{0,3}}(?: is| was|:) (?:the )?$", mention.before):
            return True
    return False


def _stands_alone(mention: Mention, rivals: Sequence[Mention]) -> bool:
    """Whether the reply opens with it as the whole answer, before any reasons."""
    if mention.sentence or mention.before.casefold() not in ("", "the "):
        return False
    if any(rival.first.start - mention.last.end <= len(", and ") and not rival.sentence for rival in rivals):
        return False
    return bool(re.match(r"\s*$|[.!;]|,? (?:because|since|as|at|with|by)\b| [(—-]", mention.after))
