"""`planfirst steer`: replace one thought of a stored ReAct episode, and let it go on from there."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from planfirst.agents.registry import AGENTS
from planfirst.errors import InputError, unknown
from planfirst.experiments.analysis.results import architecture_of
from planfirst.experiments.api import gather_settings
from planfirst.experiments.cli.questions import ask_permission
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.cli.traces import PrintEvents, ending
from planfirst.experiments.runner.comparison import comparing
from planfirst.experiments.runner.grid import play_episode
from planfirst.experiments.setup.changes import check_unchanged
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.storage.database import reading
from planfirst.experiments.storage.records import Record
from planfirst.trace import ModelCall, Note, Trace
from planfirst.util.activity import working
from planfirst.util.text import plural, scrub


def steer_command(folder: Path, task_id: str, step: int, thought: str, **given: Any) -> int:
    if not (thought := scrub(thought).strip()):
        raise InputError("The thought is empty. Write it in quotes after --thought.")
    place = {axis: given.pop(axis) for axis in ("agent", "model", "fault", "repeat")}
    original = _stored_episode(folder, task_id, place)
    cell = original.cell
    with (
        comparing(gather_settings({**given, "out": folder}), ask_permission) as comparison,
        comparison.session() as session,
    ):
        experiment, store = comparison.experiment, session.store
        check_unchanged(experiment, store)
        task = next(task for task in store.tasks() if task.id == task_id)
        final_guess = (
            experiment.agents[cell.agent].config.options["final_guess"] and experiment.suite.kind != "environment"
        )
        steps = _steps_in(original.trace, final_guess=final_guess)
        if not 1 <= step <= steps:
            raise InputError(f"That episode has {plural(steps, 'thought')}. Give --step from 1 to {steps}.")
        experiment = _with_thought(experiment, cell.agent, step, thought)
        calls_before = store.spending().calls
        with working("Waiting for the model and the tools"):
            steered = session.run(lambda: play_episode(experiment, task, cell, session, PrintEvents()))
        sent = plural(store.spending().calls - calls_before, "new model call")
    Console().print(ending(steered.trace, steered.grade.final))
    say(f"It was {original.trace.answer!r} before. {sent}; the run's scores are unchanged.", "dim")
    return 1 if steered.trace.status == "model_error" else 0


def _steps_in(trace: Trace, *, final_guess: bool) -> int:
    """Count the turns that the model took. A repair belongs to the turn before it, and the last guess is no turn."""
    turns, is_repeat = 0, False
    for event in trace.events:
        if isinstance(event, Note):
            is_repeat = event.kind in ("format_repair", "asked_again")
        elif isinstance(event, ModelCall):
            if event.role == "react" and not is_repeat:
                turns += 1
            is_repeat = False
    return turns - 1 if trace.status == "step_limit" and final_guess else turns


def _with_thought(experiment: Experiment, agent: str, step: int, thought: str) -> Experiment:
    loaded = experiment.agents[agent]
    steered = replace(loaded.config, options={**loaded.config.options, "given_thoughts": {step: thought}})
    return replace(experiment, agents=experiment.agents | {agent: replace(loaded, config=steered)})


def _stored_episode(folder: Path, task_id: str, place: dict[str, str | int | None]) -> Record:
    with reading(folder) as store:
        records, manifest = list(store.records(task_id)), store.manifest()
    records = [record for record in records if architecture_of(record.cell.agent, manifest) is AGENTS["react"]]
    if any(record.trace.messages for record in records):
        raise InputError(f"Task {task_id} is a conversation, and `steer` works only on a single question.")
    if not records:
        raise InputError(f"This run has no `react` episode of task {task_id!r}. `planfirst export` lists its episodes.")
    for axis, wanted in place.items():
        values = list(dict.fromkeys(getattr(record.cell, axis) for record in records))
        if wanted is None:
            wanted = min(values, key=int if axis == "repeat" else manifest.grid.axis(axis).index)
        elif wanted not in values:
            raise unknown(axis, str(wanted), map(str, values))
        records = [record for record in records if getattr(record.cell, axis) == wanted]
    return records[0]
