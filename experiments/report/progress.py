"""How far a run has come, and how long the rest may take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from planfirst.experiments.storage.records import Record
from planfirst.util.activity import Step, working
from planfirst.util.text import plural


class RunProgress:
    def __init__(self, bar: Progress, step: Step, total: int) -> None:
        self._bar, self._step, self._total = bar, step, total
        self._task = bar.add_task("", total=total)
        self._started = time.monotonic()
        self._done = self._tokens = 0

    def add(self, episodes: int) -> None:
        """So many more are to be played."""
        self._total += episodes

    def advance(self, record: Record) -> None:
        self._done += 1
        self._tokens += sum(call.reply.usage.input + call.reply.usage.output for call in record.trace.model_calls)
        left = (time.monotonic() - self._started) / self._done * (self._total - self._done)
        time_left = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
        state = f"{self._tokens:,} tokens, about {time_left} left"
        self._bar.update(self._task, completed=self._done, total=self._total, description=state)
        self._step.text = f"{self._done}/{self._total} episodes, {state}"


@contextmanager
def showing_progress(total: int) -> Iterator[RunProgress]:
    bar = Progress(
        BarColumn(20), MofNCompleteColumn(), "episodes", TimeElapsedColumn(), TextColumn("{task.description}")
    )
    with working(f"Running {plural(total, 'episode')}", bar) as step:
        yield RunProgress(bar, step, total)
