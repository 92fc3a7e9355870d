"""`planfirst ask`: a run of one question, printed as it happens."""

from contextlib import nullcontext
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.cli.parser import ASK_DEFAULTS
from planfirst.experiments.cli.questions import ask_permission
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.cli.traces import PrintEvents, ending, print_live
from planfirst.experiments.report.words import condition
from planfirst.experiments.runner.comparison import comparing
from planfirst.experiments.runner.grid import GridRunner, missing_cells
from planfirst.experiments.runner.registration import register_run
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.settings import read_settings
from planfirst.experiments.storage.records import Cell, Record
from planfirst.tasks.suite import Task
from planfirst.util.activity import working
from planfirst.util.text import digest, scrub


def ask_command(question: str, out: str | None = None, **given: Any) -> int:
    if not (question := scrub(question).strip()):
        raise InputError("The question is empty. Write it in quotes after `ask`.")
    defaults: dict[str, Any] = dict(ASK_DEFAULTS)
    if given.keys() & {"tools", "corpus"}:  # then atlas's pages and examples would only mislead
        defaults["tasks"] = [{"question": question}]
    statuses = []

    def print_ending(record: Record) -> None:
        statuses.append(record.trace.status)
        print_live(ending(record.trace, record.grade.final))

    with (
        nullcontext(out) if out else TemporaryDirectory() as folder,
        comparing(read_settings({**defaults, **given, "out": folder}), ask_permission) as comparison,
    ):
        experiment = _with_one_question(comparison.experiment, question)
        with comparison.session() as session:
            tasks = register_run(experiment, session.store)
            runner = GridRunner(experiment, session, {task.id: task for task in tasks}, print_ending, PrintEvents())
            with working("Waiting for the model and the tools"):
                session.run(lambda: _play_in_turn(runner, missing_cells(experiment, tasks, {})))
    return 1 if "model_error" in statuses else 0


def _with_one_question(experiment: Experiment, question: str) -> Experiment:
    """A question that the suite knows keeps its gold answer."""
    suite = experiment.suite
    if suite.world:
        raise InputError("`ask` takes a question, and these tasks are environments. Use `compare --limit 1`.")
    known = (task for task in suite.tasks if task.question == question)
    task = next(known, Task(f"ask-{digest(question)[:8]}", question))
    return replace(experiment, suite=replace(suite, tasks=[task], shuffled=True))


async def _play_in_turn(runner: GridRunner, cells: list[Cell]) -> None:
    for cell in cells:
        say(f"\n{cell.agent} · {cell.model} · {condition(cell.fault)}", "bold cyan")
        await runner.run([cell])
