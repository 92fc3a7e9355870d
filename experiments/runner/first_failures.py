"""Stop a run whose first episodes all fail for one reason that no agent could help."""

import re
from collections import defaultdict
from collections.abc import Iterator

from planfirst.errors import REASONING_EXTRACTION_FIX, Reason, RunStopped
from planfirst.experiments.storage.records import Cell, Record
from planfirst.experiments.storage.store import Store

EPISODES = 8
TASKS = 2  # one odd task is not a broken run

_BY_STATUS = {
    "model_error": "",
    "refused": "Check the server's content filter.",
    "context_overflow": "Raise the server's context length, or shorten the prompts.",
    "truncated": "Use a new --out for that.",
    "timeout": "Use a new --out for that.",
}
_TOOL_HINTS = {"same thread": "Open the connection inside the tool, or with check_same_thread=False."}

Subject = tuple[str, str]  # a model, an agent or a tool, and its name


class FirstFailures:
    """It follows each model, agent and tool until that has once worked, or has failed in two ways."""

    def __init__(self, store: Store, episodes_to_play: int) -> None:
        self._store = store
        self._left = episodes_to_play
        self._cleared: set[Subject] = set()
        self._failures: dict[Subject, dict[Cell, str]] = defaultdict(dict)

    def add(self, record: Record) -> None:
        self._left -= 1
        for subject, failure, advice in _outcomes(record):
            failures = self._failures[subject]
            if subject in self._cleared or failure is None or any(other != failure for other in failures.values()):
                self._cleared.add(subject)
                continue
            failures[record.cell] = failure
            if self._left and len(failures) >= EPISODES and len({cell.task_id for cell in failures}) >= TASKS:
                if not self._has_ever_worked(subject):
                    raise self._stop(subject, advice)
                self._cleared.add(subject)

    def _has_ever_worked(self, subject: Subject) -> bool:
        """As it may have before the run was resumed."""
        outcomes = (outcome for record in self._store.records() for outcome in _outcomes(record))
        return any(other == subject and failure is None for other, failure, _ in outcomes)

    def _stop(self, subject: Subject, advice: str) -> RunStopped:
        kind, name = subject
        cells = list(self._failures[subject])
        self._store.forget(cells)  # or a resumed run would keep their zeros
        return RunStopped(
            Reason.FAILING_ALIKE,
            f"The first {len(cells)} episodes that used the {kind} {name} all failed alike: {advice.strip()} "
            "They are not scored, and their calls are saved. If this is what you meant to measure, add --keep-going.",
        )


def _outcomes(record: Record) -> Iterator[tuple[Subject, str | None, str]]:
    """For the episode's model, its agent and each of its tools: how it failed, if it did, and what to tell the user."""
    trace, model = record.trace, ("model", record.cell.model)
    replies = [call.reply for call in trace.model_calls]
    agent = ("agent", f"{record.cell.agent} on {record.cell.model}")
    if trace.reason is Reason.REASONING_EXTRACTION:  # its own prompt is the cause, whatever the task
        yield agent, trace.reason, f"the model refused them as `reasoning_extraction`. {REASONING_EXTRACTION_FIX}"
        return
    if trace.status in _BY_STATUS:
        yield model, trace.status, f"{trace.status} ({trace.detail}) {_BY_STATUS[trace.status]}"
    elif replies and not any(reply.text.strip() or reply.native_calls for reply in replies):
        yield model, "empty", "every reply was empty. Check the model and its server."
    elif replies:
        yield model, None, ""
    if trace.status == "model_error":
        yield agent, trace.status, f"{trace.detail} `planfirst check` shows what this model supports."
    elif trace.reason is Reason.CALL_AS_TEXT and not trace.tool_calls:
        yield agent, trace.reason, "its calls were written as text. Turn on tool calling in the model's server."
    else:
        yield agent, None, ""
    for call in trace.tool_calls:
        if not call.outside or call.fault or call.failure == "bad_call":
            continue
        # An error that a task expects is no fault of the run.
        is_broken = call.failure == "real" and record.grade.score != 1
        hint = next((hint for words, hint in _TOOL_HINTS.items() if words in call.text), "Fix the tool.")
        failure = re.sub(r"0x[0-9a-f]+|\d{7,}", "", call.text) if is_broken else None  # addresses and thread ids vary
        yield ("tool", call.tool), failure, f"{call.text[:300].rstrip('.')}. {hint}"
