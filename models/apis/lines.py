"""Pass on a streamed reply line by line, or as its text grows."""

from planfirst.messages import LineListener, TextListener
from planfirst.models.apis.completion import Completion
from planfirst.util.stopwatch import Stopwatch

_MOST_REREAD = 20_000_000  # characters


class LineTimer:
    """Passes each whole line of a streamed reply to a listener, and records when it arrived."""

    def __init__(self, on_line: LineListener | None) -> None:
        self._on_line = on_line
        self._stopwatch = Stopwatch()
        self._read = 0
        self._lines: list[str] = []
        self._seconds: list[float] = []

    def elapsed(self) -> float:
        return self._stopwatch.elapsed()

    def report_new(self, completion: Completion) -> None:
        if not completion.has_new_line:
            return
        completion.has_new_line = False
        # Each look reads the whole reply again. Lines past the limit are passed on when it has ended.
        self._read += completion.size
        if self._on_line is None or self._read > _MOST_REREAD:
            return
        lines = completion.split()[0].split("\n")[:-1]
        if lines[: len(self._lines)] != self._lines:
            return
        for line in lines[len(self._lines) :]:
            self._lines.append(line)
            self._seconds.append(self.elapsed())
            self._on_line(line, self._seconds[-1])

    def times_in(self, text: str) -> tuple[float, ...]:
        # Reasoning with no opening tag looks like text until it closes. Its lines are not the reply's.
        return tuple(self._seconds) if text.startswith("\n".join(self._lines)) else ()


class TextReporter:
    def __init__(self, on_text: TextListener | None) -> None:
        self._on_text = on_text
        self._reported = 0

    def report_new(self, completion: Completion) -> None:
        # Each look reads the whole reply again, so a long one is looked at less often.
        if self._on_text and completion.size > self._reported * 1.001:
            self._reported = completion.size
            text, reasoning = completion.split()
            self._on_text(text, bool(reasoning) or completion.has_unmarked_reasoning)
