"""A sheet of answers for a person to mark, and how well each scorer agrees with the marks."""

from collections.abc import Mapping

import pandas as pd

from planfirst.errors import InputError
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.scorings import ScoringRecord
from planfirst.experiments.storage.store import Store
from planfirst.language import matching
from planfirst.scorers.auto.rules import score_reply
from planfirst.tasks.suite import Task
from planfirst.trace import Trace
from planfirst.util.text import digest

PASS_MARK = 0.5  # a part score of this or more counts as accepting the answer

_SCORE_COLUMNS = ["score", "score_reason", "borderline"]


def check_sample_size(size: int | None) -> None:
    if size is not None and size < 1:
        raise InputError(f"--sample {size} would hold nothing. Give 1 or more.")


def marking_sheet(results: Results, size: int | None, *, only_borderline: bool) -> pd.DataFrame:
    """A seeded sample. It shows no score, and has the agent last, so that neither sways the person who marks it."""
    check_sample_size(size)
    episodes = results.episodes.dropna(subset="answer")
    if only_borderline:
        episodes = episodes[episodes["borderline"]]
    rows = []
    for episode in episodes.to_dict("records"):
        task = results.tasks[episode["task_id"]]
        shown = {
            "question": task.question,
            "gold": " | ".join([*task.answers, *map(str, task.assertions)]),
            "rubric": task.rubric or "",
        }
        rows.append(shown | {name: episode[name] for name in ("answer", "label", *Cell._fields)})
    rows.sort(key=lambda row: digest(results.manifest.seed, [row[name] for name in Cell._fields]))
    sheet = pd.DataFrame(rows[:size], columns=["question", "gold", "rubric", "answer", "label", *Cell._fields])
    return sheet if sheet["rubric"].any() else sheet.drop(columns="rubric")


def scorings(store: Store) -> pd.DataFrame:
    """A row for each episode under each scoring. The one in force has the highest number."""
    earlier = store.earlier_scorings()
    rows = []
    for number, scoring in (*earlier.items(), (None, ScoringRecord.of(store.manifest()))):
        for cell, grade in store.grades(number).items():
            score = grade.final
            made_by = (number or len(earlier) + 1, scoring.name, scoring.rules, number is None)
            rows.append((*made_by, *cell, score.value, score.reason or None, score.borderline, grade.label))
    columns = ["scoring", "scorer", "rules", "in_force", *Cell._fields, *_SCORE_COLUMNS, "label"]
    return pd.DataFrame(rows, columns=columns).astype({"score": "float64", "label": "float64"})


def agreement(store: Store) -> pd.DataFrame:
    """A row for each scorer that the run has had, and for each free one that it has not."""
    labels = {cell: grade.label for cell, grade in store.grades().items() if grade.label is not None}
    current = ScoringRecord.of(store.manifest())
    by_scorer: dict[str, dict[Cell, float | None]] = {}
    for number, scoring in ((None, current), *reversed(store.earlier_scorings().items())):
        name = scoring.name if scoring.rules == current.rules else f"{scoring.name} (other rules)"
        if name not in by_scorer:
            by_scorer[name] = {cell: grade.score for cell, grade in store.grades(number).items()}
    tasks, free = {task.id: task for task in store.tasks()}, {}
    has_one_answer = {id for id, task in tasks.items() if task.answers and not task.is_scored_on_all_replies}
    for task_id in {cell.task_id for cell in labels} & has_one_answer:
        for record in store.records(task_id):
            if record.cell in labels:
                free[record.cell] = _free_scores(tasks[task_id], record.trace)
    for name in next(iter(free.values()), {}):
        by_scorer.setdefault(name, {cell: scores[name] for cell, scores in free.items()})
    rows = [_agreement(name, scores, labels) for name, scores in by_scorer.items()]
    return pd.DataFrame(rows, columns=["scorer", "marked", "agreed", "wrongly_accepted", "wrongly_rejected"])


def _free_scores(task: Task, trace: Trace) -> dict[str, float | None]:
    answer, results = trace.answer or "", [call.text for call in trace.tool_calls if call.outside]
    return {
        "auto": score_reply(answer, task.answers, task.question, results).value,
        "exact": float(any(matching.same_words(answer, gold) for gold in task.answers)),
        "contains": float(any(matching.contains(answer, gold) for gold in task.answers)),
    }


def _agreement(name: str, scores: Mapping[Cell, float | None], labels: Mapping[Cell, float]) -> tuple[object, ...]:
    pairs = [
        (score >= PASS_MARK, label >= PASS_MARK)
        for cell, label in labels.items()
        if (score := scores.get(cell)) is not None
    ]
    accepted, rejected = pairs.count((True, False)), pairs.count((False, True))
    return name, len(pairs), 1 - (accepted + rejected) / len(pairs) if pairs else float("nan"), accepted, rejected
