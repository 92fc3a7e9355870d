"""What the traces show of agents that call their model through the proxy."""

from collections import defaultdict
from dataclasses import dataclass, field

from planfirst.experiments.storage.store import Record
from planfirst.tasks.suite import Task
from planfirst.util.text import digest


@dataclass
class ProxyUse:
    """One agent's, over all its episodes."""

    # The names of its settings, by whether they were kept, replaced or added.
    settings: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    other_servers: set[str] = field(default_factory=set)  # of models, that it reached by itself
    faults_not_imitated: set[str] = field(default_factory=set)
    has_own_tools: bool = False
    requests_vary: bool = False
    _openings: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by task and model

    def add(self, record: Record, task: Task, run_date: str) -> None:
        trace, cell = record.trace, record.cell
        self.other_servers |= {note.text for note in trace.notes("unmetered")}
        self.has_own_tools |= any(call.is_own for call in trace.tool_calls)
        if trace.notes("fault_not_imitated"):
            self.faults_not_imitated.add(cell.fault)
        for call in trace.model_calls:
            for how in ("kept", "replaced", "added") if call.reply.forwarded else ():
                self.settings[how] |= dict.fromkeys(getattr(call.reply.forwarded, how))
        # Until a tool has answered, no fault can have changed a request.
        first_result = min((call.id for call in trace.tool_calls), default=len(trace.events))
        if opening := [call for call in trace.model_calls if not call.after and call.id < first_result]:
            keys = {digest([message.key for message in call.messages]) for call in opening}
            self.requests_vary |= keys.isdisjoint(self._openings.setdefault((cell.task_id, cell.model), keys))
            has_date = any(run_date in message.text for message in opening[0].messages)
            self.requests_vary |= has_date and run_date not in task.question


def used_the_proxy(record: Record) -> bool:
    return any(call.reply.forwarded for call in record.trace.model_calls) or bool(record.trace.notes("unmetered"))
