"""The built-in scorers. Each takes an episode's answer to a score between 0 and 1."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from planfirst.errors import unknown
from planfirst.language import matching
from planfirst.scorers.auto.rules import score_reply
from planfirst.scorers.judge import Case
from planfirst.scorers.letters import stated_letter
from planfirst.scorers.own import own_scorer
from planfirst.scorers.score import Score
from planfirst.scorers.scorer import Scorer, Submission
from planfirst.spec import read_options, split_spec
from planfirst.util.text import fold
from planfirst.util.user_code import UserCode


def _best_of(name: str, compare: Callable[[str, str], float], *, reads_long_answers: bool = False) -> Scorer:
    async def score(submission: Submission) -> Score:
        return _by_rule(name, max(float(compare(submission.answer, gold)) for gold in submission.golds))

    return Scorer(name, score, reads_long_answers=reads_long_answers)


def _by_rule(name: str, value: float) -> Score:
    outcome = {0.0: "does not match", 1.0: "matches"}.get(value, "partly matches")
    return Score(value, f"By `{name}`, it {outcome} the gold answer.")


def auto() -> Scorer:
    """Finds the gold answer in a natural reply, and marks the scores that it is unsure of as borderline."""

    async def score(submission: Submission) -> Score:
        results = [call.text for call in submission.trace.tool_calls if call.outside]
        return score_reply(submission.answer, submission.golds, submission.question, results)

    return Scorer("auto", score)


def exact() -> Scorer:
    """The same words, whatever their case, punctuation and articles. 3.5 is not 35."""
    return _best_of("exact", matching.same_words)


def em() -> Scorer:
    """HotpotQA's exact match, which drops all punctuation: 3.5 equals 35."""
    return _best_of("em", matching.official_em)


def f1() -> Scorer:
    """HotpotQA's F1: the overlap of words, from 0 to 1."""
    return _best_of("f1", matching.official_f1)


def contains() -> Scorer:
    """The answer holds the gold answer's words, in order. It rewards long answers."""
    return _best_of("contains", matching.contains, reads_long_answers=True)


def numeric(*, tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.0) -> Scorer:
    """The answer gives one number, within this share of the gold one. Units are not compared."""

    def close(answer: str, gold: str) -> bool:
        if (wanted := matching.stated_number(gold)) is None:
            return matching.same_words(answer, gold)
        given = matching.stated_number(answer)
        return given is not None and abs(given - wanted) <= abs(wanted) * Decimal(str(tolerance))

    return _best_of("numeric", close)


def choice(*, of: tuple[str, ...] = ()) -> Scorer:
    """The answer picks the gold one of these labels: by default a letter, or yes or no."""

    def picks(answer: str, gold: str, question: str) -> bool:
        if not of and (letter := re.fullmatch(r"\(?([A-Za-z])[).]?", gold)):
            return stated_letter(answer, question) == letter[1].upper()
        labels = {fold(label): fold(label) for label in of} or matching.YES_OR_NO
        if fold(gold) not in labels:
            return matching.same_words(answer, gold)
        return matching.stated_choice(answer, labels) == labels[fold(gold)]

    async def score(submission: Submission) -> Score:
        is_right = any(picks(submission.answer, gold, submission.question) for gold in submission.golds)
        return _by_rule("choice", float(is_right))

    return Scorer("choice", score, reads_long_answers=False)


def judge(*, model: str | None = None, evidence: bool = False) -> Scorer:
    """A model marks the answer against the gold one or the rubric. With evidence, against the tool results too."""

    async def score(submission: Submission) -> Score:
        assert submission.ask_judge is not None
        results = [call for call in submission.trace.tool_calls if call.outside] if evidence else None
        case = Case(submission.question, submission.answer, submission.golds, submission.rubric, results)
        return await submission.ask_judge(case)

    return Scorer("judge", score, needs_gold=False, is_judge=True, model=model, reads_evidence=evidence)


SCORERS: dict[str, Callable[..., Scorer]] = {
    scorer.__name__: scorer for scorer in (auto, exact, em, f1, numeric, contains, choice, judge)
}


def names_scorer(spec: str) -> bool:
    name = split_spec(spec)[0]
    return ".py" in name or name.lower() in SCORERS


def read_scorer(spec: str | Callable[..., Any], code: UserCode | None = None) -> Scorer:
    if callable(spec):
        return own_scorer(spec)
    name, options = split_spec(spec)
    if ".py" in name:
        return own_scorer((code or UserCode()).function(name))
    if name.lower() not in SCORERS:
        raise unknown("scorer", name, SCORERS, "Or give your own as FILE.py:function.")
    return SCORERS[name.lower()](**read_options(name, SCORERS[name.lower()], options))
