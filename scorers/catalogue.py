"""The built-in scorers, and a user's function as one. Each takes an episode's answer to a score between 0 and 1."""

import inspect
import re
from collections.abc import Callable
from copy import deepcopy
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from planfirst.errors import Reason, RunStopped, unknown
from planfirst.language import matching
from planfirst.scorers.auto.rules import score_reply
from planfirst.scorers.judge import Case
from planfirst.scorers.letters import stated_letter
from planfirst.scorers.score import Score
from planfirst.scorers.scorer import Scorer, Submission
from planfirst.spec import read_options, split_spec
from planfirst.util.text import fold
from planfirst.util.threads import awaitable
from planfirst.util.user_code import UserCode

_ARGUMENTS: dict[str, Callable[[Submission], object]] = {
    "answer": lambda submission: submission.answer,
    "gold": lambda submission: submission.golds[0],
    "golds": lambda submission: submission.golds,
    "question": lambda submission: submission.question,
    "columns": lambda submission: dict(submission.columns),
    "trace": lambda submission: submission.trace,
    "state": lambda submission: deepcopy(submission.trace.end_state),
}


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
    """A model marks the answer against the gold one or the rubric. With evidence, against the tool results too.

    It is not told which agent answered. A rubric in a list is marked point by point, and "partially correct" is wrong.
    An unclear verdict is asked for once more. If that fails too, a borderline score stands, and any other task is
    unscored for every agent. The model is this one, or else that of --judge, or else the run's first.
    """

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


def own_scorer(function: Callable[..., Any]) -> Scorer:
    """The function is given whichever of the arguments it names."""
    name, parameters = getattr(function, "__name__", "scorer"), inspect.signature(function).parameters
    for parameter in parameters.values():
        if parameter.default is parameter.empty and parameter.name not in _ARGUMENTS:
            raise unknown(f"parameter of the scorer {name}:", parameter.name, _ARGUMENTS)
    wanted = [key for key in parameters if key in _ARGUMENTS]
    if "state" in wanted and parameters["state"].default not in (inspect.Parameter.empty, None):
        wanted.remove("state")  # its default is the user's own object

    async def score(submission: Submission) -> Score:
        try:
            value = await awaitable(function)(**{key: _ARGUMENTS[key](submission) for key in wanted})
            if isinstance(value, str) or value is None or not 0 <= float(value) <= 1:
                raise ValueError(f"it returned {value!r}, not a number from 0 to 1")
        except Exception as error:
            raise RunStopped(
                Reason.USER_CODE,
                f"The scorer {name} failed on task {submission.task_id} ({type(error).__name__}: {error}). "
                "Fix it: no model call is lost.",
            ) from error
        return Score(float(value), f"{name} gave {float(value):g}.")

    needs_gold = "gold" in wanted or "golds" in wanted
    needs_state = "state" in wanted and parameters["state"].default is not None
    return Scorer(name, score, needs_gold=needs_gold, is_own=True, reads_state=needs_state)
