"""Which scorer and which judge each task gets, and whether that can score it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from planfirst.errors import InputError
from planfirst.prompts import Prompts
from planfirst.scorers.auto.rules import is_too_long
from planfirst.scorers.catalogue import judge, read_scorer
from planfirst.scorers.scorer import Scorer
from planfirst.tasks.suite import Task
from planfirst.tasks.tool_rules import has_tool_rules
from planfirst.util.user_code import UserCode

# Raise this whenever a built-in scorer may score an answer differently. An older run must then be rescored first.
RULES_VERSION = 4


@dataclass(frozen=True)
class Scoring:
    default: Scorer
    by_spec: Mapping[str, Scorer]  # those that tasks name for themselves
    judge: Scorer | None  # for what the rules cannot settle

    def scorer_for(self, task: Task) -> Scorer:
        scorer = self.by_spec[task.scorer] if task.scorer else self.default
        only_a_judge_can = task.rubric and (scorer.name == "auto" or (scorer.needs_gold and not task.answers))
        return self.judge if self.judge and only_a_judge_can else scorer

    @property
    def judge_models(self) -> list[str]:
        scorers = (self.default, *self.by_spec.values(), self.judge)
        return list(dict.fromkeys(scorer.model for scorer in scorers if scorer and scorer.model))

    def judges_any(self, tasks: Sequence[Task]) -> bool:
        """Whether some task is scored by a judge alone."""
        return any(self.scorer_for(task).is_judge for task in tasks)

    def needs_state(self, task: Task) -> bool:
        return task.expected_state is not None or self.scorer_for(task).reads_state

    def can_score_answer(self, task: Task) -> bool:
        scorer = self.scorer_for(task)
        if scorer.is_judge:
            return bool(task.answers or task.rubric or scorer.reads_evidence)
        return bool(task.answers) or not scorer.needs_gold


def read_scoring(
    spec: str | Callable[..., Any], tasks: Sequence[Task], judge_model: str | None, first_model: str, code: UserCode
) -> Scoring:
    """A judge is the model that its spec names, or else that of --judge, or else the run's first."""

    def read(spec: str | Callable[..., Any]) -> Scorer:
        scorer = read_scorer(spec, code)
        return replace(scorer, model=scorer.model or judge_model or first_model) if scorer.is_judge else scorer

    by_spec: dict[str, Scorer] = {}
    for task in tasks:
        if task.scorer and task.scorer not in by_spec:
            try:
                by_spec[task.scorer] = read(task.scorer)
            except InputError as error:
                raise InputError(f"The scorer of task {task.id}: {error}") from None
    return Scoring(read(spec), by_spec, judge(model=judge_model) if judge_model else None)


def check_scorable(tasks: Sequence[Task], scoring: Scoring, prompts: Prompts, *, has_state: bool) -> None:
    for task in tasks:
        scorer = scoring.scorer_for(task)
        if task.rubric and not task.answers and scorer.needs_gold:
            raise InputError(
                f"Task {task.id} has a rubric and no answer. Only a judge can score it: "
                "add --judge MODEL, or --scorer judge to have every task judged."
            )
        if scoring.needs_state(task) and not has_state:
            raise InputError(
                f"Task {task.id} is scored on the end state, and there is none. Give your environment a `state` "
                "attribute or property, or declare a tool with @planfirst.tool(reset=..., state=...), in a new run."
            )
        if scorer.reads_evidence and not prompts.uses("judge.case", "evidence"):
            raise InputError("The prompt judge.case does not show the judge any `evidence`. Add it, or drop yours.")
        is_scored_otherwise = (
            task.is_unanswerable or task.assertions or has_tool_rules(task) or scoring.needs_state(task)
        )
        if scorer.is_judge and not (scoring.can_score_answer(task) or is_scored_otherwise or task.scored_by == "world"):
            raise InputError(
                f"Task {task.id} has no answer and no rubric, so a judge has nothing to go by. Give it one, or "
                "use --scorer judge:evidence=true to check answers against the tool results."
            )


def warn_of_long_golds(tasks: Sequence[Task], scoring: Scoring) -> None:
    if scoring.judge:
        return
    by_rules = [task for task in tasks if task.answers and scoring.scorer_for(task).name == "auto"]
    if long := [task for task in by_rules if all(map(is_too_long, task.answers))]:
        warnings.warn(
            f"The gold answer is too long for rules in {len(long):,} of {len(tasks):,} tasks, such as "
            f"task {long[0].id}. Their scores will be borderline. Shorten each to its key fact, or add --judge MODEL.",
            stacklevel=1,
        )
    if rubrics := [task for task in by_rules if task.rubric]:
        warnings.warn(f"Rubrics, such as that of task {rubrics[0].id}, are used only with --judge MODEL.", stacklevel=1)


def needs_exact_answers(tasks: Sequence[Task], scoring: Scoring) -> bool:
    """Whether a sentence round the right answer would lose marks."""
    must_equal = any(each.kind == "equals" and not each.negated for task in tasks for each in task.assertions)
    return must_equal or not all(scoring.scorer_for(task).reads_long_answers for task in tasks)


def wants_full_answers(tasks: Sequence[Task], scoring: Scoring) -> bool:
    """Full answers are asked for where some task needs them, and no scorer would mark them down."""
    if needs_exact_answers(tasks, scoring):
        return False
    scorers = map(scoring.scorer_for, tasks)
    return any(scorer.reads_evidence for scorer in scorers) or any(map(_needs_long_answer, tasks))


def _needs_long_answer(task: Task) -> bool:
    return bool(task.rubric or task.assertions or task.dialogue) or (
        bool(task.answers) and all(map(is_too_long, task.answers))
    )
