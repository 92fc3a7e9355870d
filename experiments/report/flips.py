"""The tasks whose score changed between two runs, in tables. Those that got worse are grouped by their likely cause."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from planfirst.experiments.analysis.between_runs import TwoRuns
from planfirst.experiments.analysis.flips import Attempts, Flip
from planfirst.experiments.analysis.parting import Kind
from planfirst.experiments.report import figures
from planfirst.experiments.report.diff import pair_name, side_names
from planfirst.experiments.report.table import Table
from planfirst.experiments.report.views import linked, task_view
from planfirst.experiments.report.words import ENDINGS, call_as_written, condition, in_plain_words
from planfirst.trace import ToolCall
from planfirst.util.text import clipped, plural

MOST_SHOWN = 20  # in a table
MOST_IN_A_GROUP = 5

_PARTINGS: dict[Kind, str] = {
    "other tool": "it called {new} where the base called {base}",
    "other arguments": "it called {new} with another {arguments}",
    "other result": "the same call to {new} gave another result",
    "skipped": "it did not call {base}",
    "extra": "it also called {new}",
    "other order": "it called {new} before {base}",
    "other ending": "it made the same tool calls, if any, and ended differently",
}
_COUNTED_AS = {"broke": "broke", "worse": "worse", "better": "better", "fixed": "fixed", "flaky": "merely flaky"}


def describe_parting(flip: Flip) -> str:
    assert flip.parting
    base, new = (call and call.tool for call in (flip.parting.base, flip.parting.new))
    return _PARTINGS[flip.parting.kind].format(base=base, new=new, arguments=" and ".join(flip.parting.arguments))


def flips_tables(runs: TwoRuns, flips: Sequence[Flip]) -> list[Table]:
    """Flaky tasks are only counted."""
    tables = [
        _falls_table(runs, "Tasks that broke", [flip for flip in flips if flip.change == "broke"]),
        _falls_table(runs, "Tasks that were worse, in too few repeats to rule out chance", _with(flips, "worse")),
        _gains_table(runs, _with(flips, "fixed") + _with(flips, "better")),
    ]
    tables = [table for table in tables if table.sections]
    counts = Counter[str](flip.change for flip in flips)
    note = ", ".join(f"{counts[change]:,} {words}" for change, words in _COUNTED_AS.items() if counts[change])
    if note:
        note = f"In all: {note}. `planfirst diff --format json` lists them."
        last = tables.pop() if tables else Table("No task broke", [], {})
        tables.append(replace(last, note=note))
    return tables


def _with(flips: Sequence[Flip], change: str) -> list[Flip]:
    return [flip for flip in flips if flip.change == change]


def _falls_table(runs: TwoRuns, title: str, flips: Sequence[Flip]) -> Table:
    groups: dict[object, list[Flip]] = {}
    for flip in sorted(flips, key=lambda flip: not flip.is_critical):
        groups.setdefault((_subject(runs, flip), flip.parting and flip.parting.group), []).append(flip)
    sections, room = {}, MOST_SHOWN
    for group in sorted(groups.values(), key=lambda group: (not group[0].is_critical, -len(group))):
        shown = group[: min(room, MOST_IN_A_GROUP if len(groups) > 1 else MOST_SHOWN)]
        room -= len(shown)
        if shown:
            caption = f"{_subject(runs, group[0])}: on {plural(len(group), 'task')}, {describe_parting(group[0])}"
            sections[caption] = [_row(runs, flip, *_where_they_part(flip)) for flip in shown]
    return _table(title, sections)


def _gains_table(runs: TwoRuns, flips: Sequence[Flip]) -> Table:
    sections: dict[str, list[list[str]]] = {}
    for flip in flips[:MOST_IN_A_GROUP]:
        sections.setdefault(_subject(runs, flip), []).append(_row(runs, flip, _ending(flip.base), _ending(flip.new)))
    return _table("Tasks that were better", sections)


def _table(title: str, sections: dict[str, list[list[str]]]) -> Table:
    headings = ["task", "question", "right", "base", "new"]
    return Table(title, headings, sections, text_columns=("task", "question", "base", "new"))


def _subject(runs: TwoRuns, flip: Flip) -> str:
    return f"{pair_name(runs, flip.pair)}, {condition(flip.pair.fault).lower()}"


def _row(runs: TwoRuns, flip: Flip, base: str, new: str) -> list[str]:
    task = flip.new.task
    view = task_view(task.id, *side_names(runs, flip.pair), flip.pair.fault, flip.new.repeat)
    name = linked(f"{task.id} (critical)" if flip.is_critical else task.id, view)
    scores = " → ".join(map(_score, (flip.base, flip.new)))
    if flip.base.answer == flip.new.answer:  # so what was said does not explain it
        base, new = _with_reason(base, flip.base), _with_reason(new, flip.new)
    return [name, _line(task.question), scores, base, new]


def _with_reason(text: str, attempts: Attempts) -> str:
    return f"{text} ({_line(in_plain_words(attempts.reason), 160)})" if attempts.reason else text


def _score(attempts: Attempts) -> str:
    right = attempts.score * attempts.repeats
    return f"{round(right)}/{attempts.repeats}" if abs(right - round(right)) < 1e-9 else figures.percent(attempts.score)


def _where_they_part(flip: Flip) -> Iterator[str]:
    assert flip.parting
    for call, attempts in ((flip.parting.base, flip.base), (flip.parting.new, flip.new)):
        if call is None:
            yield _ending(attempts)
        elif flip.parting.kind == "other result" or not call.ok:
            yield f"{_call(call)} gave: {_line(call.text)}"
        else:
            yield _call(call)


def _call(call: ToolCall) -> str:
    return _line(call_as_written(call.tool, call.input), 120)


def _ending(attempts: Attempts) -> str:
    return (
        f"(no answer: {ENDINGS[attempts.status]})" if attempts.answer is None else f"answered: {_line(attempts.answer)}"
    )


def _line(text: str, length: int = 80) -> str:
    return clipped(" ".join(text.split()), length)
