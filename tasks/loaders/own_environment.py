"""A user's class as an environment: its tasks, and what each is scored on."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic_core import to_jsonable_python

from planfirst.errors import InputError
from planfirst.tasks.environments import SEE_EXAMPLE, Environment
from planfirst.tasks.loaders.cells import scoring_fields
from planfirst.tasks.loaders.own import MAY_DECLINE
from planfirst.tasks.suite import Suite, Task
from planfirst.tasks.tool_rules import CALL_LISTS, has_tool_rules
from planfirst.util.text import scrub

_ANSWER_KEYS = ("answer", "answers", "rubric", "unanswerable")
_IGNORED_KEYS = {"answer": ("expected_state",), "state": _ANSWER_KEYS, "both": ()}  # by what a task is scored on


def own_environment(kind: Any) -> Suite:
    """A user's class: `tasks` lists dictionaries with a question, and each try gets `kind(task)`."""
    name, given = getattr(kind, "__name__", kind), getattr(kind, "tasks", None)
    if not (inspect.isclass(kind) and isinstance(given, Sequence) and all(_has_question(task) for task in given)):
        raise InputError(
            f"{name} must be a class whose `tasks` is a list of dictionaries with a question. {SEE_EXAMPLE}"
        )
    actions = {
        name: method for name, method in inspect.getmembers_static(kind, inspect.isfunction) if not name.startswith("_")
    }
    if not actions:
        raise InputError(f"{name} has no public method, so an agent could do nothing. {SEE_EXAMPLE}")
    make: Callable[[Any], object] = kind
    attributes = cache(lambda: _attributes_of(make, given[0]) - actions.keys())
    tasks = []
    for number, fields in enumerate(given, 1):
        try:
            tasks.append(_task(fields, number, getattr(kind, "scored_on", None), lambda: "score" in attributes()))
        except ValueError as error:
            raise InputError(f"{name}, task {number}: {error}") from None
    by_id = {task.id: original for task, original in zip(tasks, given, strict=True)}
    instructions = inspect.getdoc(kind) or ""
    if any(task.is_unanswerable for task in tasks):
        instructions = f"{instructions}\n{MAY_DECLINE}".strip()
    return Environment(lambda task: make(deepcopy(by_id[task.id])), actions, built_in=False).suite(
        tasks,
        instructions=instructions,
        max_steps=getattr(kind, "max_steps", 15),
        has_state=lambda: "state" in attributes(),
    )


def _has_question(task: object) -> bool:
    return isinstance(task, Mapping) and isinstance(task.get("question"), str) and bool(task["question"].strip())


def _attributes_of(make: Callable[[Any], object], fields: Mapping[str, Any]) -> set[str]:
    """`score` and `state` may be set in `__init__`, so only an object can tell whether it has them."""
    try:
        target = make(deepcopy(fields))
        with target if isinstance(target, AbstractContextManager) else nullcontext():
            return set(dir(target))
    except Exception as error:
        raise InputError(f"The environment of the first task did not start ({error!r}). Fix it.") from error


def _task(given: Mapping[str, Any], number: int, default: object, keeps_score: Callable[[], bool]) -> Task:
    private = to_jsonable_python(given, fallback=lambda value: type(value).__name__)
    fields = {str(key).replace(" ", "_"): value for key, value in private.items()}
    columns = {key: str(value) for key, value in given.items() if isinstance(value, str | int)}
    rules = scoring_fields({key: fields.get(key) for key in CALL_LISTS}).private
    task = Task(str(given.get("id", number)), scrub(given["question"]), (), columns, private={**private, **rules})
    if scored_on := _scored_on(fields, fields.get("scored_on", default), keeps_score):
        return _scored(task, fields, scored_on)
    if (has_tool_rules(task) or fields.get("scorer")) and not keeps_score():
        return replace(task, scored_by="scorer", scorer=fields.get("scorer"))
    return replace(task, scored_by="world")


def _scored_on(fields: Mapping[str, Any], asked: object, keeps_score: Callable[[], bool]) -> str | None:
    """None if the task is scored on neither its answer nor its state."""
    has_answer = any(fields.get(key) not in (None, "") for key in _ANSWER_KEYS)
    has_expected_state = fields.get("expected_state") is not None
    if asked is not None:
        if str(asked) not in _IGNORED_KEYS:
            raise ValueError(f'scored_on is {asked!r}. Write "answer", "state" or "both".')
        if asked != "state" and not has_answer:
            raise ValueError('it is scored on its answer, and has none. Give it one, or "scored_on": "state".')
        return str(asked)
    if not (has_answer or has_expected_state):
        return None
    if keeps_score():  # those keys may be only for its own use
        warnings.warn(
            "The environment keeps its own score, so its tasks' answers and expected states are not checked. "
            'To check them, set scored_on to "answer", "state" or "both", on the class or on a task.',
            stacklevel=1,
        )
        return None
    if has_answer and has_expected_state:
        return "both"
    return "answer" if has_answer else "state"


def _scored(task: Task, fields: Mapping[str, Any], scored_on: str) -> Task:
    ignored = _IGNORED_KEYS[scored_on]
    fields = {key: value for key, value in fields.items() if key not in ignored}
    read = scoring_fields({**fields, "aliases": fields.get("answers")})
    private = {key: value for key, value in task.private.items() if key not in ignored} | dict(read.private)
    task = replace(
        task, answers=read.answers, private=private, expected_state=read.expected_state, scorer=fields.get("scorer")
    )
    if scored_on == "answer" or read.expected_state is not None:
        return replace(task, scored_by="scorer")
    # With no expected state, the environment's own score is what judges the state.
    return replace(task, scored_by="both" if scored_on == "both" else "world")
