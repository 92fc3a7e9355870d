"""`planfirst show`: print one task's traces, agent beside agent."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from rich import box
from rich.console import Console, Group
from rich.table import Table

from planfirst.errors import InputError, unknown
from planfirst.experiments.cli.terminal import say, text
from planfirst.experiments.cli.traces import ending, event_lines
from planfirst.experiments.report.words import condition
from planfirst.experiments.storage.database import reading
from planfirst.experiments.storage.records import Record
from planfirst.tasks.recording import RECORDED

NARROWEST_TRACE = 36  # columns


def show_command(folder: Path, task_id: str, prompts: bool, **only: str | None) -> None:
    with reading(folder) as store:
        tasks, grid = {task.id: task for task in store.tasks()}, store.manifest().grid
        if task_id not in tasks:
            some = ", ".join(list(tasks)[:5])
            raise InputError(
                f"This run has no task {task_id!r}. It has {some} and so on; `planfirst export` lists them."
            )
        records = list(store.records(task_id))
    agents = [RECORDED, *grid.agents]
    for axis, wanted in only.items():
        if wanted and wanted not in (*grid.axis(axis), *(getattr(record.cell, axis) for record in records)):
            raise unknown(axis, wanted, grid.axis(axis))
        records = [record for record in records if wanted in (None, getattr(record.cell, axis))]
    task = tasks[task_id]
    say(f"{task.id}: {task.question}", "bold")
    if task.dialogue and task.dialogue.scenario:
        say(f"The user's scenario: {task.dialogue.scenario}" if task.dialogue.turns else "That is the user's scenario.")
    if task.answers:
        say(f"Gold answer: {' | '.join(task.answers)}")
    if not records:
        say("No episode of this task has finished.")

    def place(record: Record) -> tuple[int, str, int]:
        return grid.faults.index(record.cell.fault), record.cell.model, record.cell.repeat

    records.sort(key=lambda record: (place(record), agents.index(record.cell.agent)))
    for (fault, model, repeat), group in groupby(records, place):
        heading = f"\n{condition(grid.faults[fault])} · {model}"
        say(f"{heading} · repeat {repeat}" if grid.repeats > 1 else heading, "bold cyan")
        _print_side_by_side(list(group), prompts=prompts)


def _print_side_by_side(records: Sequence[Record], *, prompts: bool) -> None:
    console = Console()
    in_a_row = max(1, console.width // NARROWEST_TRACE)
    # Rows are filled from the end, so that react and rewoo share one where direct does not fit.
    for end in reversed(range(len(records), 0, -in_a_row)):
        table = Table(box=box.SQUARE, expand=True)
        cells = []
        for record in records[max(0, end - in_a_row) : end]:
            table.add_column(text(record.cell.agent), ratio=1, overflow="fold")
            lines = (line for event in record.trace.events for line in event_lines(event, prompts=prompts))
            cells.append(Group(*lines, ending(record.trace, record.grade.final)))
        table.add_row(*cells)
        console.print(table)
