"""Say on standard error what planfirst is busy with, so that a slow step is never taken for a hang.

A terminal shows the step beside a spinner. A log gets a line once the step has proved slow, and then one now and then.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from planfirst.util.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

LONGEST_SILENCE = 1.2  # seconds, before a log is told of a step
QUICK_STEP = 0.3  # seconds. A log is never told of a shorter one
SECONDS_BETWEEN_LINES = 10.0


@dataclass(eq=False)
class Step:
    text: str  # the step may change this as it goes
    bar: "RenderableType | None" = None  # shown in place of the spinner and the text
    is_drawn: bool = False


_steps: list[Step] = []  # that are under way. The one that began last is shown
_narrators: list[object] = []


@contextmanager
def narrating() -> Iterator[None]:
    """Steps are shown only inside this, so that a program that reads a run or serves an agent stays quiet."""
    _narrators.append(object())
    try:
        yield
    finally:
        _narrators.pop()


@contextmanager
def working(text: str, bar: "RenderableType | None" = None, *, may_prompt: bool = False) -> Iterator[Step]:
    """A step that may prompt the user gets no spinner, which would erase the prompt."""
    step = Step(text, bar)
    if not _narrators or os.environ.get("PLANFIRST_QUIET", "") not in ("", "0") or sys.stderr is None:
        yield step
        return
    step.is_drawn = not may_prompt and _can_draw(step)
    _steps.append(step)
    try:
        _spinner.update()
        with nullcontext() if step.is_drawn else _log.showing(step):
            yield step
    finally:
        _steps.remove(step)
        _spinner.update()


def printing() -> AbstractContextManager[None]:
    """For results that are printed while a step is under way. The spinner would draw over them."""
    return _spinner.hidden()


def _can_draw(step: Step) -> bool:
    if "ipykernel" in sys.modules:  # a notebook draws with widgets, and each leaves an empty cell behind
        return step.bar is not None and find_spec("ipywidgets") is not None
    try:
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):  # a program may put any writer in the place of standard error
        return False


def _drawn_steps() -> list[Step]:
    return [step for step in _steps if step.is_drawn]


class _Spinner:
    def __init__(self) -> None:
        self._live: Live | None = None
        self._lock = threading.RLock()

    def update(self) -> None:
        with self._lock:
            if _drawn_steps():
                self._start()
            else:
                self._stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        with self._lock:
            self._stop()
            try:
                yield
            finally:
                self._start()

    def _start(self) -> None:
        if self._live or not _drawn_steps():
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def latest() -> "RenderableType":
            steps = _drawn_steps()
            step = steps[-1] if steps else Step("")
            spinner.update(text=Text(printable(step.text), no_wrap=True, overflow="ellipsis"))
            return spinner if step.bar is None else step.bar

        console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._live = Live(console=console, get_renderable=latest, transient=True, redirect_stdout=False)
        self._live.start(refresh=True)

    def _stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


class _Log:
    def __init__(self) -> None:
        self._last_line = time.monotonic()

    @contextmanager
    def showing(self, step: Step) -> Iterator[None]:
        has_ended = threading.Event()
        reporter = threading.Thread(target=self._report, args=(step, has_ended), daemon=True)
        reporter.start()
        try:
            yield
        finally:
            has_ended.set()
            reporter.join()

    def _report(self, step: Step, has_ended: threading.Event) -> None:
        """Silence is counted from the last line, since several quick steps add up to a long wait."""
        silence = LONGEST_SILENCE
        while not has_ended.wait(QUICK_STEP):
            if _steps[-1] is step and time.monotonic() - self._last_line >= silence:
                print(f"{printable(step.text)}...", file=sys.stderr, flush=True)
                self._last_line, silence = time.monotonic(), SECONDS_BETWEEN_LINES


_spinner, _log = _Spinner(), _Log()
