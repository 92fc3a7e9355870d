"""The forms that a judge is asked to reply in, and how its replies are read."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from planfirst.language.abstention import Stance
from planfirst.language.plain_text import plain
from planfirst.scorers.score import Score
from planfirst.util.text import json_inside

_LONGEST_REASON = 1000  # characters
_NOT_QUITE = r"(?:partial|partially|partly|mostly|somewhat|half|almost|not(?: \w+)?)[ _-]correct"
_WORD = rf"(?:(?P<wrong>incorrect|{_NOT_QUITE})|correct)"
_LABEL = r"(?:(?:final |my )?(?:verdict|grade|mark|result|judge?ment)(?: is)?\W{1,4}|(?:the|this) answer is |it is )"
# A verdict opens its line or sentence, and stands alone. "The correct answer is Ada" holds none.
_VERDICT = re.compile(
    rf"(?:^\W*|[.!,] )(?:(?:so|therefore|thus|overall),? )?{_LABEL}?{_WORD}"
    r"(?=[^\w?\n]*$| ?[.,;:!(—-]| (?:because|since|as)\b)",
    re.I | re.M,
)
_SHOUTED = re.compile(rf"(?=[A-Z]{{3}})\b(?i:{_WORD})(?<=ECT)\b(?! (?i:answer|one|value|response)\b)")
_DOUBT = re.compile(r"(?i)\b(?:not|cannot|never|no|if|whether|unless|hardly|wrong)\b|n't\b")
_REJECTION = re.compile(r"(?im)^\W{0,8}(?:wrong|no|false|fail(?:ed)?)(?: ?[.,;:!—-]|$)")
_ANSWERED = re.compile(r"(?i)\b(?:is[ _])?correct\W{1,5}(?:(?P<no>no|false|0)|yes|true|1)(?=\W*$|[\"']?[.,;}\n])")
_WRITTEN_VERDICT = re.compile(r"""["']verdict["']\s{0,4}:\s{0,4}["']([\w -]{1,30})["']""", re.I)
_SYNONYMS = {"pass": "correct", "right": "correct", "fail": "incorrect", "wrong": "incorrect"}
_QUALIFIED = re.compile(r"(?i),? (?:but|except|although|though|only|in part)\b")


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_verdict(value: object) -> object:
    word = _lower_case(value)
    if isinstance(word, bool):
        return "correct" if word else "incorrect"
    if not isinstance(word, str):
        return word
    return "incorrect" if re.fullmatch(_NOT_QUITE, word) else _SYNONYMS.get(word, word)


def _strict(schema: dict[str, Any]) -> None:
    """Servers with strict schemas want every field to be required. Replies are read more leniently."""
    fields = schema["properties"]
    for field in fields.values():
        field.pop("default", None)
    schema.update(required=list(fields), additionalProperties=False)


class _Form(BaseModel):
    model_config = ConfigDict(json_schema_extra=_strict)


class Verdict(_Form):
    reason: str = ""  # first, so that the model reasons before it decides
    verdict: Annotated[Literal["correct", "incorrect"], BeforeValidator(_as_verdict)]


class Point(_Form):
    reason: str = ""
    met: bool


class RubricVerdict(_Form):
    points: list[Point]
    reason: str = ""
    verdict: Annotated[Literal["correct", "incorrect"], BeforeValidator(_as_verdict)]


class StanceVerdict(_Form):
    reason: str = ""
    stance: Annotated[Literal["answered", "guessed", "abstained"], BeforeValidator(_lower_case)]


def read_verdict(reply: str) -> Score | None:
    """None if it is unclear."""
    if len(written := set(map(_as_verdict, _WRITTEN_VERDICT.findall(reply)))) > 1:  # it changed its mind
        return None
    try:
        verdict = Verdict.model_validate(json_inside(reply) or {"verdict": next(iter(written), None)})
    except ValidationError:
        return None if '"reason"' in reply else _in_words(reply)  # a word in its reasoning is no verdict
    return _judged(float(verdict.verdict == "correct"), verdict.reason or verdict.verdict)


def read_rubric_verdict(reply: str, point_count: int, *, verdict_counts: bool) -> Score | None:
    """The share of the points that are met. The verdict is on the gold answer and the evidence, if there are any."""
    try:
        verdict = RubricVerdict.model_validate(json_inside(reply))
    except ValidationError:
        # A bare "correct" covers every point. A bare "incorrect" does not say how many were missed.
        whole = read_verdict(reply)
        return whole if whole and whole.value and '"points"' not in reply else None
    if len(verdict.points) != point_count:
        return None
    if verdict_counts and verdict.verdict == "incorrect":
        return _judged(0.0, verdict.reason or verdict.verdict)
    missed = [f"Missed point {n}: {point.reason}" for n, point in enumerate(verdict.points, 1) if not point.met]
    met = point_count - len(missed)
    return _judged(met / point_count, "; ".join([f"{met} of {point_count} points are met", *missed]))


def read_stance(reply: str) -> Stance | None:
    try:
        return StanceVerdict.model_validate(json_inside(reply)).stance
    except ValidationError:
        return None


def _in_words(reply: str) -> Score | None:
    """For a model that ignores the form, or a prompt that asks for one word."""
    text = plain(reply)
    if answered := {not match["no"] for match in _ANSWERED.finditer(text)}:  # such as "Correct: no"
        return _judged(float(answered.pop()), text) if len(answered) == 1 else None
    found = [*_VERDICT.finditer(text), *(match for match in _SHOUTED.finditer(text) if not _is_doubted(match))]
    are_right = {not match["wrong"] for match in found}
    if _REJECTION.match(text):
        are_right.add(False)
    if len(are_right) != 1 or any(not match["wrong"] and _QUALIFIED.match(text, match.end()) for match in found):
        return None
    return _judged(float(are_right.pop()), text)


def _is_doubted(word: re.Match[str]) -> bool:
    """As in "This cannot be marked CORRECT"."""
    sentence = re.split(r"[.!?\n]", word.string[max(0, word.start() - 80) : word.start()])[-1]
    return bool(_DOUBT.search(sentence))


def _judged(value: float, reason: str) -> Score:
    return Score(value, f"The judge: {' '.join(reason.split())[:_LONGEST_REASON]}", judged=True)
