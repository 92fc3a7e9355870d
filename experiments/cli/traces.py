"""Print an episode's events and how it ended."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from planfirst.experiments.cli.terminal import text
from planfirst.experiments.report import figures
from planfirst.hooks import CallStart, Hooks
from planfirst.scorers.score import Score
from planfirst.trace import Event, ModelCall, Note, Trace
from planfirst.util.activity import printing
from planfirst.util.output import real_stdout
from planfirst.util.text import plural


def event_lines(event: Event, *, prompts: bool = False) -> Iterator[Text]:
    if isinstance(event, Note) and event.kind in ("user", "reply"):
        speaker, style = ("User", "bold magenta") if event.kind == "user" else ("Agent", "bold")
        yield text(f"{speaker}: {event.text}", style)
    elif isinstance(event, Note):
        yield text(f"note, {event.kind}: {event.text}", "yellow")
    elif isinstance(event, ModelCall):
        reply, usage = event.reply, event.reply.usage
        tokens = f"{figures.estimate_mark(usage.estimated)}{usage.input:,} in, {usage.output:,} out"
        yield text(f"{event.role} · {tokens} · {figures.seconds(reply.seconds)}", "dim")
        if prompts and event.tools_json:
            yield text(f"[tools] {event.tools_json}", "dim")
        if prompts:
            for message in event.messages:
                yield text(f"[{message.speaker}] {message.text}{message.calls_json}", "dim")
        if reply.reasoning:
            yield text(reply.reasoning, "italic dim")
        yield text(reply.text or reply.function_calls)
    else:
        label = f"#{event.step}: " if event.step else ""
        fault = f"  (injected fault: {event.fault})" if event.fault else ""
        yield text(f"{label}{event.tool}[{event.input}]{fault}", "cyan")
        yield text(f"→ {event.text}", "green" if event.ok and not event.fault else "red")


class PrintEvents(Hooks):
    def on_event(self, event: Event, start: CallStart | None) -> None:
        print_live(*event_lines(event))


def print_live(*lines: Text) -> None:
    """From the run's own thread, whose other prints go to standard error."""
    with printing():
        Console(file=real_stdout()).print(*lines, sep="\n")


def ending(trace: Trace, score: Score) -> Text:
    tokens = sum(call.reply.usage.input + call.reply.usage.output for call in trace.model_calls)
    oracle = " (oracle)" if trace.oracle else ""
    doubt = " (borderline)" if score.borderline else ""
    scored = "" if score.value is None else f"score {score.value:g}{oracle}{doubt} · "
    details = f"{scored}{trace.status} · {tokens:,} tokens · {figures.seconds(trace.latency)}"
    answer = "No answer" if trace.answer is None else f"Answer: {trace.answer}"
    if turns := len(trace.notes("user")):
        answer = f"It ended after {plural(turns, 'turn')}."
    shown = text(f"{answer}\n{details} {trace.detail}".strip(), "bold")
    return shown + text(f"\n{score.reason}", "dim not bold") if score.reason and score.value is not None else shown
