"""A reply as the rules read it, and the places where it mentions something."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from planfirst.language.abstention import clauses
from planfirst.language.plain_text import SENTENCE_END, emphasised, plain
from planfirst.scorers.auto.terms import Term, read_terms, singular, with_digits

_CONTEXT = 80  # characters on each side of a mention


class Passage:
    """A question, a gold answer or a reply, with its markup and spelling evened out."""

    def __init__(self, written: str) -> None:
        self.written = written
        self.text = with_digits(plain(written))
        self.terms: Sequence[Term] = read_terms(self.text)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(singular(term.key) for term in self.terms)

    def has(self, term: Term) -> bool:
        return singular(term.key) in self.keys


class Reply(Passage):
    """Its terms leave out the clauses that decline, since "I could not find it in 5 tries" does not answer 5."""

    def __init__(
        self, written: str, question: Passage, evidence: Sequence[str] = (), golds: Sequence[Passage] = ()
    ) -> None:
        super().__init__(written)
        self.question = question
        self.evidence = evidence  # what the tools returned
        self.golds = golds
        self._sentence_starts = [0, *(end.end() for end in SENTENCE_END.finditer(self.text))]
        self.all_terms = self.terms
        declined: set[int] = set()
        place = 0
        for clause in clauses(self.text):
            place = self.text.index(clause.text, place)
            if clause.declines:
                declined.update(range(place, place + len(clause.text)))
            place += len(clause.text)
        self.terms = [term for term in self.terms if term.start not in declined]

    @property
    def sentence_count(self) -> int:
        return len(self._sentence_starts)

    def sentence_of(self, term: Term) -> int:
        return bisect_right(self._sentence_starts, term.start) - 1

    def sentence_span(self, number: int) -> tuple[int, int]:
        is_last = number + 1 == self.sentence_count
        return self._sentence_starts[number], len(self.text) if is_last else self._sentence_starts[number + 1]

    @cached_property
    def emphasised_keys(self) -> frozenset[str]:
        stressed = [text for text in emphasised(self.written) if f"{text.rstrip(':')}:" not in self.text]  # no labels
        return frozenset(key for text in stressed for key in Passage(text).keys)

    @cached_property
    def new_terms(self) -> list[Term]:
        """What it adds to the question."""
        return [term for term in self.terms if term.is_content and not self.question.has(term)]

    def mention(self, first: Term, last: Term | None = None) -> "Mention":
        last = last or first
        start, _ = self.sentence_span(self.sentence_of(first))
        _, end = self.sentence_span(self.sentence_of(last))
        before = self.text[max(start, first.start - _CONTEXT) : first.start]
        after = self.text[last.end : min(end, last.end + _CONTEXT)]
        return Mention(first, last, self.sentence_of(first), before, after)


@dataclass(frozen=True)
class Mention:
    first: Term
    last: Term
    sentence: int
    before: str  # the text that leads up to it, within its sentence
    after: str


@dataclass(frozen=True)
class Match:
    """A mention that gives the gold answer. `doubt` says why it may not."""

    mention: Mention
    doubt: str = ""
