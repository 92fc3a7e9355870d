"""Fit a suite's tasks, worked examples and instructions to a run's settings."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.setup.checks import (
    check_tool_names,
)
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.manifest import Defaults, RunManifest
from planfirst.spec import split_spec
from planfirst.task_input import Example
from planfirst.tasks.catalogue import SUITES, is_own_environment, load_suite
from planfirst.tasks.examples import read_examples, with_full_answer
from planfirst.tasks.scoring import Scoring, wants_full_answers
from planfirst.tasks.suite import Draw, Suite
from planfirst.tools.documents import documents
from planfirst.toolspec import Tool
from planfirst.util.files import read_text
from planfirst.util.text import fold, plural
from planfirst.util.user_code import UserCode


def load_tasks(settings: Settings, code: UserCode) -> Suite:
    suite = load_suite(settings.tasks, Draw(settings.seed, settings.limit, settings.sandbox), code)
    if not settings.corpus:
        return suite
    # The questions may lie among the documents, and they hold the answers.
    own_files = [Path(split_spec(spec)[0]) for spec in (settings.tasks, settings.examples) if isinstance(spec, str)]
    return replace(suite, corpus=documents(Path(settings.corpus).expanduser(), own_files))


def without_learnt_tasks(suite: Suite, settings: Settings) -> Suite:
    """An agent that is shown a task's solution has not solved it."""
    examples = read_examples(Path(settings.examples).expanduser()) if settings.examples else ()
    learnt = {fold(example.question) for example in examples if example.learnt}
    tasks = [task for task in suite.tasks if fold(task.question) not in learnt] if learnt else suite.tasks
    if not tasks:
        raise InputError(f"{settings.examples} was learnt from all of these tasks, so none is left. Add some.")
    if left_out := len(suite.tasks) - len(tasks):
        warnings.warn(f"Left out, since the examples were learnt from them: {plural(left_out, 'task')}.", stacklevel=1)
    return replace(suite, tasks=tasks)


def with_scoring(scoring: Scoring, suite: Suite, settings: Settings) -> Suite:
    """A scorer that reads the end state takes the place of a user's environment's own score."""
    if is_own_environment(settings.tasks):
        tasks = [replace(t, scored_by="scorer") if scoring.scorer_for(t).reads_state else t for t in suite.tasks]
        suite = replace(suite, tasks=tasks)
        if scoring.default.reads_state:
            return suite
    if suite.kind != "question" and (settings.scorer or settings.judge):
        flag = "--scorer" if settings.scorer else "--judge"
        raise InputError(f"These tasks are scored by their environment or hidden tests. Drop {flag}.")
    return suite


def answer_length(settings: Settings, suite: Suite, scoring: Scoring, resumed: RunManifest | None) -> str:
    if settings.answers:
        return settings.answers
    if resumed:
        return resumed.answers
    is_built_in = isinstance(settings.tasks, str) and split_spec(settings.tasks)[0] in SUITES
    if is_built_in:
        return "full" if any(task.dialogue for task in suite.tasks) else "short"
    return "full" if wants_full_answers(suite.tasks, scoring) else "short"


def examples_for(defaults: Defaults, tools: Sequence[Tool], settings: Settings) -> tuple[Example, ...]:
    examples = defaults.examples or ()
    if settings.answers == "full":
        examples = tuple(map(with_full_answer, examples))
    if settings.examples:
        examples = read_examples(Path(settings.examples).expanduser())
        check_tool_names((step.tool for example in examples for step in example.steps), tools, settings.examples)
    # Earlier releases made an example for each of the user's tools, so a program may ask for more than there are.
    if (settings.shots or 0) > len(examples) and not any(example.made_up_tools for example in examples):
        raise InputError(f"--shots {settings.shots} is more than the {len(examples)} worked examples. Lower it.")
    return examples[: settings.shots]


def reordered(examples: tuple[Example, ...], wording: int) -> tuple[Example, ...]:
    middle = len(examples) // 2
    return {1: examples, 2: examples[::-1], 3: examples[middle:] + examples[:middle]}[wording]


def instructions_for(defaults: Defaults, settings: Settings) -> str:
    instructions = defaults.instructions or ""
    if not settings.instructions:
        return instructions
    return f"{instructions}\n{read_text(Path(settings.instructions).expanduser())}".strip()
