"""How far a run has come, and how long the rest may take."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from planfirst.experiments.storage.records import Record
from planfirst.util.activity import working
from planfirst.util.text import plural


@contextmanager
def showing_progress(total: int) -> Iterator[Callable[[Record], None]]:
    """Gives the function to call as each episode ends."""
    bar = Progress(
        BarColumn(20), MofNCompleteColumn(), "episodes", TimeElapsedColumn(), TextColumn("{task.description}")
    )
    task, started = bar.add_task("", total=total), time.monotonic()
    done = tokens = 0

    def advance(record: Record) -> None:
        nonlocal done, tokens
        done += 1
        tokens += sum(call.reply.usage.input + call.reply.usage.output for call in record.trace.model_calls)
        left = (time.monotonic() - started) / done * (total - done)
        time_left = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
        state = f"{tokens:,} tokens, about {time_left} left"
        bar.update(task, completed=done, description=state)
        step.text = f"{done}/{total} episodes, {state}"

    with working(f"Running {plural(total, 'episode')}", bar) as step:
        yield advance
