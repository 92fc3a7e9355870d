"""Learn worked examples from a run. Only the calls that proved useful are kept, as in Toolformer (Schick et al.)."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.analysis.own_work import OwnWork
from planfirst.experiments.analysis.support import evidence, supporting_calls
from planfirst.experiments.storage.records import Record
from planfirst.experiments.storage.store import Store
from planfirst.faults.spec import read_fault
from planfirst.language.matching import contains
from planfirst.references import REFERENCE, MissingField
from planfirst.runtime.definition import ToolText
from planfirst.task_input import WORKER, Example, ExampleStep
from planfirst.tasks.suite import Task
from planfirst.trace import ToolCall
from planfirst.util.text import fold
from planfirst.util.values import data_of

_SHORTEST_VALUE = 2  # characters. A shorter one turns up by chance


def learn_from_run(store: Store, count: int) -> list[Example]:
    """If the run has `direct`, a task that it got right needed no tool, and is passed over."""
    manifest = store.manifest()
    if manifest.scored_by_world:
        raise InputError("Examples are learnt from questions, and this run's tasks are environments or code.")

    def needed_tools(records: Sequence[Record]) -> bool:
        from_memory = (record for record in records if manifest.architecture_of(record.cell.agent) == "direct")
        return all(record.grade.final.value != 1 for record in from_memory)

    played = ((task, list(store.records(task.id))) for task in store.tasks())
    solved = ((task, records) for task, records in played if needed_tools(records))
    return learn_examples(solved, manifest.defaults.tools, manifest.answers, count)


def learn_examples(
    played: Iterable[tuple[Task, Sequence[Record]]], tools: Mapping[str, ToolText], answers: str, count: int
) -> list[Example]:
    """The shortest solution of each task. Those that call different tools are chosen first."""
    by_tools: dict[tuple[str, ...], list[Example]] = {}
    for task, records in played:
        examples = filter(
            None, (_example(task, each, tools, answers) for each in records if _is_worth_imitating(task, each))
        )
        if example := min(examples, key=_length_of, default=None):
            by_tools.setdefault(tuple(step.tool for step in example.steps), []).append(example)
    ranked = [(place, example) for examples in by_tools.values() for place, example in enumerate(examples)]
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])[:count]]


def _is_worth_imitating(task: Task, record: Record) -> bool:
    """What one user's context showed must not reach every other user."""
    score, trace = record.grade.final, record.trace
    is_right = score.value == 1 and not score.borderline and trace.status == "answered" and not trace.oracle
    return is_right and read_fault(record.cell.fault).is_baseline and not task.dialogue and task.tool_context is None


def _length_of(example: Example) -> tuple[int, bool, int]:
    return len(example.steps), not (example.plan or example.script), len(example.answer)


def _example(task: Task, record: Record, tools: Mapping[str, ToolText], answers: str) -> Example | None:
    calls = _useful_calls(task, record)
    if not calls or any(call.is_own or REFERENCE.search(call.input) for call in calls):
        return None
    work, steps = OwnWork(record.trace, tools), list[ExampleStep]()
    for call in calls:
        _add_step(steps, call, task.question, work.thought_before(call) or _purpose_of(call, tools))
    answer = task.answers[0] if task.answers and answers == "short" else str(record.trace.answer)
    example = Example(task.question, tuple(steps), answer, plan=work.plan(), script=work.script(), learnt=True)
    with suppress(MissingField):  # an agent is shown a result cut short, and the field may be beyond the cut
        for step in steps:
            example.resolve(step.input)
        return example
    return None


def _purpose_of(call: ToolCall, tools: Mapping[str, ToolText]) -> str:
    purpose = re.split(r"(?<=[.!?])\s", tools[call.tool].description)[0].rstrip(".")
    return f"Use {call.tool}: {purpose[:1].lower()}{purpose[1:]}."


def _useful_calls(task: Task, record: Record) -> list[ToolCall]:
    """Those that wrote, that the answer rests on, or whose results went into another useful call."""
    distinct: dict[tuple[str, str, str], ToolCall] = {}
    for call in evidence(record.trace):
        distinct.setdefault((call.tool, fold(call.input), call.text), call)
    calls = list(distinct.values())
    supporting = {call.id for call in supporting_calls(task, record.trace)}
    sources = [call for call in calls if call.id in supporting]
    # A choice among things, a count or a verdict rests on results that do not hold it.
    is_derived = not sources or any(contains(task.question, gold) for gold in task.answers)
    useful = {call.id for call in calls if is_derived or call.writes} | {call.id for call in sources[:1]}
    for call in reversed(calls):
        if call.id not in useful:
            continue
        useful |= {other.id for other in calls if other.tool == call.tool and other.after == call.after and other.after}
        needed = _not_in_question(call, task)
        if not needed:  # the question names several things, and nobody could know beforehand which to look up
            useful |= {other.id for other in calls if other.tool == call.tool and not _not_in_question(other, task)}
        for earlier in calls:
            if earlier.id < call.id and (found := needed & _words(earlier.text)):
                useful.add(earlier.id)
                needed -= found
    return [call for call in calls if call.id in useful]


def _not_in_question(call: ToolCall, task: Task) -> set[str]:
    return _words(" ".join(map(str, (call.arguments or {}).values()))) - _words(task.question)


def _words(text: str) -> set[str]:
    """An id such as O-1042 is one word."""
    return set(re.findall(r"\w+(?:-\w+)*", fold(text)))


def _add_step(steps: list[ExampleStep], call: ToolCall, question: str, thought: str) -> None:
    arguments = {name: _with_references(value, name, steps, question) for name, value in (call.arguments or {}).items()}
    values = list(arguments.values())
    input = values[0] if len(values) == 1 and isinstance(values[0], str) else json.dumps(arguments, ensure_ascii=False)
    steps.append(ExampleStep(thought, call.tool, input, call.text))


def _with_references(value: Any, name: str, steps: list[ExampleStep], question: str) -> Any:
    """Put a reference in place of whatever came from an earlier result, and not from the question."""
    if isinstance(value, list):
        return [_with_references(item, name, steps, question) for item in value]
    if not isinstance(value, str | int | float) or isinstance(value, bool) or _holds(question, str(value)):
        return value
    known: dict[str, str] = {}
    for number, step in enumerate(steps, 1):
        for path, text in _values_in(data_of(step.observation), f"#E{number}"):
            if len(text) >= _SHORTEST_VALUE and not _holds(question, text):
                known.setdefault(text, path)
    if str(value) in known:
        return known[str(value)]
    if not isinstance(value, str):
        return value
    for number, step in enumerate(steps, 1):
        if len(value) >= _SHORTEST_VALUE and _holds(step.observation, value):  # a plan needs the worker to read it
            asked = f"#E{number} What must be looked up next to answer this: {question} Give only the {name}."
            steps.append(ExampleStep(f"Read off the {name}.", WORKER, asked, value, f"The {name} is {value}."))
            return f"#E{len(steps)}"
    longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    return (
        re.sub(rf"(?<![\w.])(?:{longest_first})(?![\w.\[])", lambda match: known[match[0]], value) if known else value
    )


def _values_in(data: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, value in data.items():
            if key.isidentifier():
                yield from _values_in(value, f"{path}.{key}")
    elif isinstance(data, list):
        for place, value in enumerate(data):
            yield from _values_in(value, f"{path}[{place}]")
    elif isinstance(data, str | int | float) and not isinstance(data, bool):
        yield path, str(data)


def _holds(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(fold(value))}(?!\w)", fold(text)))
