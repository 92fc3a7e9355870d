"""A model that marks answers: a rubric's points, the forms that it replies in, and how its replies are read."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from planfirst.arguments import literal
from planfirst.errors import EpisodeEnded
from planfirst.language.abstention import Stance
from planfirst.language.plain_text import plain
from planfirst.messages import Message, Reply, Request, Usage, say
from planfirst.model_caller import ModelBackend
from planfirst.prompts import Prompts
from planfirst.scorers.score import Score
from planfirst.trace import ToolCall
from planfirst.util.text import json_inside

T = TypeVar("T")

NO_VERDICT = Score(None, "The judge gave no verdict.")

_TRIES = 2
_BULLET = re.compile(r"(?m)^[ \t]{0,8}(?:[-*•–]|\(?\d{1,2}[.)])[ \t]+")
_NUMBER_IN_LINE = re.compile(r"(?:^|(?<=\s))\(?(\d{1,2})[.)] +")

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


@dataclass(frozen=True, slots=True)
class JudgeCall:
    """One call to a judge. Its cost is no agent's."""

    model: str
    usage: Usage
    text: str


@dataclass(frozen=True)
class Case:
    """All that a judge is shown."""

    question: str
    answer: str
    golds: Sequence[str] = ()
    rubric: str | None = None
    evidence: Sequence[ToolCall] | None = None  # None: whether the answer is grounded is not checked


class Judge:
    """It marks the answers of one episode. It is not told the agent, so equal answers share one paid verdict."""

    def __init__(self, backend: ModelBackend, prompts: Prompts) -> None:
        self.calls: list[JudgeCall] = []
        self._backend = backend
        self._prompts = prompts
        self._occurrences: Counter[tuple[str, str]] = Counter()

    async def mark(self, model: str, case: Case) -> Score:
        # The prompts of an older run, or a user's own, may ask for one word.
        is_structured = self._prompts.uses("judge.system", "points")
        rubric = read_rubric(case.rubric or "")
        points = rubric.points if is_structured and self._prompts.uses("judge.case", "points") else ()
        values = {
            "question": case.question,
            "answer": case.answer,
            "gold": case.golds,
            "rubric": case.rubric,
            "preamble": rubric.preamble,
            "points": points,
            "evidence": case.evidence,
            "structured": is_structured,
        }
        if points:
            verdict_counts = bool(case.golds) or case.evidence is not None
            read = partial(read_rubric_verdict, point_count=len(points), verdict_counts=verdict_counts)
            return await self._consult(model, "judge", values, RubricVerdict, read) or NO_VERDICT
        form = Verdict if is_structured else None
        return await self._consult(model, "judge", values, form, read_verdict) or NO_VERDICT

    async def stance(self, model: str, question: str, answer: str) -> Stance | None:
        values = {"question": question, "answer": answer}
        return await self._consult(
            model, "stance", values, StanceVerdict, partial(_read_field, StanceVerdict, "stance")
        )

    async def belief(self, model: str, question: str, answer: str) -> str | None:
        """Whether the user would take the work as "done" or "not done"."""
        values = {"question": question, "answer": answer}
        return await self._consult(
            model, "belief", values, BeliefVerdict, partial(_read_field, BeliefVerdict, "belief")
        )

    async def prefer(self, model: str, ours: str, theirs: str, context: Mapping[str, str]) -> int | None:
        """1 if ours is better, -1 if theirs is, and 0 for neither. None unless it says the same in both orders."""
        marks = set()
        for first, second, sign in ((ours, theirs, 1), (theirs, ours, -1)):
            values = {**context, "first": first, "second": second}
            better = await self._consult(
                model, "preference", values, PreferenceVerdict, partial(_read_field, PreferenceVerdict, "better")
            )
            marks.add({"first": sign, "second": -sign, "neither": 0}.get(better or ""))
        return marks.pop() if len(marks) == 1 else None

    async def _consult(
        self,
        model: str,
        prompt: str,
        values: Mapping[str, object],
        form: type[BaseModel] | None,
        read: Callable[[str], T | None],
    ) -> T | None:
        """None means that the judge gave no verdict, which is no reason to call an answer wrong."""
        system, case, repair = (
            self._prompts.render(f"{prompt}.{name}", **values) for name in ("system", "case", "repair")
        )
        messages = [say("system", instructions=system), say("user", question=case)]
        for _ in range(_TRIES):
            try:
                reply = await self._ask(model, messages, json.dumps(form.model_json_schema()) if form else "")
            except EpisodeEnded:  # the server refused the request, or its context overflowed
                return None
            if reply.finish == "refused":
                return None
            # What was cut off may have reversed it. JSON that closes is whole.
            is_whole = reply.finish != "length" or json_inside(reply.text) is not None
            if is_whole and (verdict := read(reply.text)):
                return verdict
            messages += [say("assistant", history=reply.text or "(nothing)"), say("user", history=repair)]
        return None

    async def _ask(self, model: str, messages: Sequence[Message], schema: str) -> Reply:
        request = Request(tuple(messages), temperature=0, schema=schema)
        occurrence = self._occurrences[model, request.key]
        self._occurrences[model, request.key] += 1
        reply = await self._backend.complete(model, request, occurrence, None)
        self.calls.append(JudgeCall(model, reply.usage, reply.text))
        return reply


@dataclass(frozen=True)
class Rubric:
    preamble: str  # what comes before the first point
    points: tuple[str, ...]  # empty if the rubric is one piece


def read_rubric(text: str) -> Rubric:
    """Points are the items of a list, or else the lines."""
    preamble, *points = _pieces(text.strip())
    points = [" ".join(point.split()) for point in points if point.strip()]
    return Rubric(preamble.strip(), tuple(points)) if len(points) > 1 else Rubric("", ())


def _pieces(text: str) -> list[str]:
    if text.startswith("[") and isinstance(listed := literal(text), list):
        return ["", *map(str, listed)]
    if len(_BULLET.findall(text)) > 1:
        return _BULLET.split(text)
    numbers = [int(number) for number in _NUMBER_IN_LINE.findall(text)]
    if len(numbers) > 1 and numbers == list(range(1, len(numbers) + 1)):
        return _NUMBER_IN_LINE.split(text)[::2]
    lines = text.splitlines()
    return lines if lines and lines[0].rstrip().endswith(":") else ["", *lines]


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


class BeliefVerdict(_Form):
    reason: str = ""
    belief: Annotated[Literal["done", "not done"], BeforeValidator(_lower_case)]


class PreferenceVerdict(_Form):
    reason: str = ""
    better: Annotated[Literal["first", "second", "neither"], BeforeValidator(_lower_case)]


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


def _read_field(form: type[_Form], name: str, reply: str) -> Any:
    try:
        return getattr(form.model_validate(json_inside(reply)), name)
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
