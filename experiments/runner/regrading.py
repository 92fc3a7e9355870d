"""Grade a run's stored episodes again, from their traces."""

import asyncio
from dataclasses import replace

from planfirst.errors import ModelError, RunStopped
from planfirst.experiments.runner.session import Session
from planfirst.experiments.storage.records import Cell, Record
from planfirst.prompts import Prompts
from planfirst.runtime.backend import TaskBackend
from planfirst.scorers.judge import Judge
from planfirst.tasks.environments import reward
from planfirst.tasks.grading import Grade, Grader
from planfirst.tasks.scoring import Scoring
from planfirst.tasks.suite import NO_WORLD, Task, World
from planfirst.util.gathering import gather_or_cancel


def regrade(session: Session, scoring: Scoring, prompts: Prompts, at_once: int) -> dict[Cell, Grade]:
    """Give new grades for the episodes, and store none. People's marks are kept.

    A judge's calls are stored, so a second try does not pay for them again.
    """
    by_id, records = {task.id: task for task in session.store.tasks()}, session.store.records()
    manifest = session.store.manifest()
    grades: dict[Cell, Grade] = {}

    async def grade(record: Record, task: Task) -> Grade:
        judge = Judge(TaskBackend(session, task.id, record.cell.repeat), prompts)
        scored_by = task.scored_by or ("world" if manifest.scored_by_world else "scorer")
        uses_reward = scored_by != "scorer" and not scoring.scorer_for(task).reads_state
        grader = Grader(task, scoring, judge, World((), reward) if uses_reward else NO_WORLD, manifest.writers)
        return replace(await grader.grade(record.trace), label=record.grade.label, mark=record.grade.mark)

    async def grade_each() -> None:
        for record in records:
            grades[record.cell] = await grade(record, by_id[record.cell.task_id])
            await asyncio.sleep(0)  # rules never yield, and Ctrl-C must get in

    try:
        session.run(lambda: gather_or_cancel(grade_each() for _ in range(at_once)))
    except ModelError as error:
        raise RunStopped(error.reason, f"The judge failed ({error}). No score has changed; try again.") from error
    return grades
