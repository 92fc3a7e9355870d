"""Scorers: from an episode's answer to a score between 0 and 1."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from planfirst.errors import unknown
from planfirst.spec import read_options, split_spec
from planfirst.tasks import matching
from planfirst.tasks.suite import Task
from planfirst.trace import Trace


@dataclass(frozen=True)
class Submission:
    task: Task
    answer: str
    trace: Trace


Scorer = Callable[[Submission], Awaitable[float]]


def _best_of(compare: Callable[[str, str], float]) -> Scorer:
    async def score(submission: Submission) -> float:
        return max(float(compare(submission.answer, gold)) for gold in submission.task.answers)

    return score


def auto() -> Scorer:
    """The same number where the gold answer is one, and otherwise the same words."""

    def same(answer: str, gold: str) -> bool:
        if (number := matching.as_number(gold)) is not None:
            return matching.stated_number(answer) == number
        return matching.words(answer) == matching.words(gold)

    return _best_of(same)


def official() -> Scorer:
    """HotpotQA's exact match, which drops all punctuation: 3.5 equals 35."""
    return _best_of(matching.official_em)


SCORERS: dict[str, Callable[..., Scorer]] = {"auto": auto, "em": official}


def read_scorer(spec: str) -> Scorer:
    name, options = split_spec(spec)
    if name not in SCORERS:
        raise unknown("scorer", name, SCORERS)
    return SCORERS[name](**read_options(name, SCORERS[name], options))
