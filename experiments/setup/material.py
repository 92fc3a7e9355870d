"""Load a run's tasks, and fit them to its settings."""

import re
import shlex
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.prompts import exact_answer_prompts
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defaults import Defaults
from planfirst.runtime.defining import settings_of
from planfirst.runtime.examples import read_examples
from planfirst.runtime.shipment import corpus_of
from planfirst.spec import split_spec
from planfirst.task_input import Example
from planfirst.tasks.catalogue import SUITES, is_own_environment, load_suite
from planfirst.tasks.scoring import Scoring, needs_exact_answers, wants_full_answers
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.traces.files import read_documents
from planfirst.traces.reading import Reading
from planfirst.traces.record import ModelSpan
from planfirst.util.text import fold, plural
from planfirst.util.user_code import UserCode

_RECORDS_LOOKED_AT = 50
_NAMES_A_GOLD = re.compile(r"(?i)answer|expect|gold|ideal|reference|rubric|target|truth|must|assert")


def load_tasks(settings: Settings, agents: Iterable[AgentConfig], code: UserCode) -> Suite:
    if isinstance(settings.tasks, str):
        _refuse_traces(Path(settings.tasks).expanduser())
    suite = load_suite(settings.tasks, Draw(settings.seed, settings.limit, settings.sandbox), code)
    own_examples = [config.own_settings["examples"] for config in agents if "examples" in config.own_settings]
    corpus = corpus_of(settings, [*not_documents(dict(settings)), *own_examples])
    return replace(suite, corpus=corpus or suite.corpus)


def _refuse_traces(file: Path) -> None:
    """Read as tasks, they would lose their tool calls, and an old reply would pass for the truth."""
    if not (file.suffix.lower() in (".json", ".jsonl", ".ndjson", ".gz") and file.is_file()):
        return
    reading = Reading()
    for _, document in islice(read_documents(file), _RECORDS_LOOKED_AT):
        for record in document[:_RECORDS_LOOKED_AT] if isinstance(document, list) else [document]:
            if isinstance(record, dict) and not any(map(_NAMES_A_GOLD.search, record)):
                reading.read_document(record, set())
    if any(
        span.kind == "tool" or (isinstance(span, ModelSpan) and span.reply and span.reply.calls)
        for span in reading.spans
    ):
        raise InputError(
            f"{file} is a log of an agent's tool calls, and its replies are no gold answers. "
            f"To compare agents on it, give it as --traces {shlex.quote(str(file))}."
        )


def not_documents(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The questions may lie among the documents, and they hold the answers."""
    specs = (settings["tasks"], settings.get("examples"))
    names = (split_spec(spec)[0] for spec in specs if isinstance(spec, str))
    return tuple(name for name in names if Path(name).suffix)


def without_learnt_tasks(suite: Suite, agents: Iterable[AgentConfig], settings: Settings) -> tuple[Suite, list[Task]]:
    """An agent that is shown a task's solution has not solved it. It also gives the tasks that are left out."""
    examples: list[Example] = []
    for config in agents:
        if file := settings_of(config, settings).examples:
            examples += read_examples(Path(file).expanduser())
        elif config.file:
            examples += config.file.examples
    learnt = {fold(example.question) for example in examples if example.learnt}
    if not learnt:
        return suite, []
    # One that is skipped anyway keeps its place in the draw.
    tasks = [task for task in suite.tasks if fold(task.question) not in learnt or task.id in settings.skip_tasks]
    if not tasks:
        raise InputError("The examples were learnt from all of these tasks, so none is left. Add some.")
    left_out = [task for task in suite.tasks if fold(task.question) in learnt]
    if len(tasks) < len(suite.tasks):
        count = plural(len(suite.tasks) - len(tasks), "task")
        warnings.warn(f"Left out, since the examples were learnt from them: {count}.", stacklevel=1)
    return replace(suite, tasks=tasks), left_out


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


def defaults_of(suite: Suite, stored: Defaults, settings: Settings, scoring: Scoring) -> Defaults:
    """What a resumed run stored, and otherwise what its suite brings."""
    tasks_spec = settings.tasks
    if stored.examples is None and (suite.examples or suite.world):
        stored = replace(stored, examples=suite.examples, shots=suite.shots)
    if settings.answers == "short" or needs_exact_answers(suite.tasks, scoring):
        stored = replace(stored, prompts=exact_answer_prompts() | stored.prompts)
    max_steps = stored.max_steps
    if max_steps is None or is_own_environment(tasks_spec):
        max_steps = suite.max_steps
    instructions = _instructions(stored.instructions, tasks_spec, suite)
    return replace(stored, instructions=instructions, max_steps=max_steps)


def _instructions(stored: str | None, tasks_spec: object, suite: Suite) -> str:
    if stored is None or is_own_environment(tasks_spec):
        return suite.instructions
    if isinstance(tasks_spec, str) and split_spec(tasks_spec)[0] in SUITES:
        return stored
    # For a user's file the wording is ours, but the file decides whether there are any.
    return stored if stored and suite.instructions else suite.instructions
