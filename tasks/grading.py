"""An episode's scores."""

from dataclasses import dataclass

from planfirst.tasks.matching import official_em, official_f1
from planfirst.tasks.scorers import Scorer, Submission
from planfirst.tasks.suite import Task, World
from planfirst.trace import Trace


@dataclass(frozen=True, slots=True)
class Grade:
    """None is "not known": the task has no gold answer, or the endpoint failed."""

    score: float | None = None
    em: float | None = None
    f1: float | None = None


async def grade(task: Task, trace: Trace, scorer: Scorer, world: World) -> Grade:
    if trace.status == "model_error":
        return Grade()
    if world.score:
        return Grade(await world.score(trace))
    if not task.answers:
        return Grade()
    if (answer := trace.answer) is None:
        return Grade(0.0, 0.0, 0.0)
    return Grade(
        await scorer(Submission(task, answer, trace)),
        max(official_em(answer, gold) for gold in task.answers),
        max(official_f1(answer, gold) for gold in task.answers),
    )
