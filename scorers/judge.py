"""A model that marks answers."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from pydantic import BaseModel

from planfirst.errors import EpisodeEnded
from planfirst.language.abstention import Stance
from planfirst.messages import Message, Reply, Request, Usage, say
from planfirst.model_caller import ModelBackend
from planfirst.prompts import Prompts
from planfirst.scorers import verdicts
from planfirst.scorers.rubric import read_rubric
from planfirst.scorers.score import Score
from planfirst.trace import ToolCall
from planfirst.util.text import json_inside

T = TypeVar("T")

NO_VERDICT = Score(None, "The judge gave no verdict.")

_TRIES = 2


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
            read = partial(verdicts.read_rubric_verdict, point_count=len(points), verdict_counts=verdict_counts)
            return await self._consult(model, "judge", values, verdicts.RubricVerdict, read) or NO_VERDICT
        form = verdicts.Verdict if is_structured else None
        return await self._consult(model, "judge", values, form, verdicts.read_verdict) or NO_VERDICT

    async def stance(self, model: str, question: str, answer: str) -> Stance | None:
        values = {"question": question, "answer": answer}
        return await self._consult(model, "stance", values, verdicts.StanceVerdict, verdicts.read_stance)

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
