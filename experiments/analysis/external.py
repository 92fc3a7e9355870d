"""What the traces show of agents that call their model through the proxy."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from planfirst.experiments.storage.manifest import RunManifest
from planfirst.experiments.storage.records import Record
from planfirst.faults.kinds import KINDS
from planfirst.faults.spec import read_fault
from planfirst.models.apis.forwarding import effort_in
from planfirst.runtime.tools import ALL
from planfirst.spec import split_spec
from planfirst.tasks.suite import Task
from planfirst.toolspec import name_only_reads
from planfirst.util.text import digest


@dataclass
class ProxyUse:
    """One agent's, over all its episodes."""

    # The names of its settings, by whether they were kept, replaced or added.
    settings: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    efforts: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # of reasoning, as sent, by model
    other_servers: set[str] = field(default_factory=set)  # of models, that it reached by itself
    billed_tools: set[str] = field(default_factory=set)  # of the provider's, whose fees are not known
    faults_not_imitated: set[str] = field(default_factory=set)
    # The faults that failed a call of its own which had already run and may have written, with those tools.
    faults_too_late: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    not_served: set[str] = field(default_factory=set)  # what it asked the proxy for in vain
    own_tools: set[str] = field(default_factory=set)  # that it called, in lower case
    calls_the_runs_tools: bool = False
    unseen_results: int = 0  # of calls that its model asked for
    replies_cut_by_the_run: int = 0
    requests_vary: bool = False
    _tasks: set[str] = field(default_factory=set)
    _tasks_on_state: set[str] = field(default_factory=set)
    _writes_code: bool = False  # so its answer is what is scored
    _end_states: set[str] = field(default_factory=set)
    _openings: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by task and model

    _asked_the_model: dict[tuple[str, str], set[bool]] = field(default_factory=lambda: defaultdict(set))

    @property
    def caches_answers(self) -> bool:
        """It needed a model for a task in one episode, and not in another."""
        return any(len(asked) > 1 for asked in self._asked_the_model.values())

    @property
    def has_unknown_cost(self) -> bool:
        return bool(self.other_servers or self.billed_tools or self.caches_answers)

    def add(self, record: Record, task: Task, manifest: RunManifest) -> None:
        trace, cell, run_date = record.trace, record.cell, manifest.started[:10]
        if trace.status == "answered" or trace.model_calls:
            self._asked_the_model[cell.task_id, cell.model].add(bool(trace.model_calls))
        if tools := _wrote_despite_faults(record, task, manifest):
            self.faults_too_late[cell.fault] |= tools
        self.other_servers |= {note.text for note in trace.notes("unmetered")}
        self.not_served |= {note.text for note in trace.notes("not_served")}
        self.own_tools |= {call.tool.casefold() for call in trace.tool_calls if call.is_own}
        self.calls_the_runs_tools |= any(not call.is_own for call in trace.tool_calls)
        self._writes_code |= bool(task.stub)
        self._tasks.add(task.id)
        if record.grade.reads_state or task.expected_state is not None:
            self._tasks_on_state.add(task.id)
        if trace.end_state is not None:
            self._end_states.add(digest(trace.end_state))
        if trace.status == "answered":
            asked = sum(len(call.tool_calls) for call in trace.model_calls)
            self.unseen_results += max(0, asked - sum(not call.is_retry for call in trace.tool_calls))
        if trace.notes("fault_not_imitated"):
            self.faults_not_imitated.add(cell.fault)
        for reply in (call.reply for call in trace.model_calls):
            if reply.forwarded is None:
                continue
            for how in ("kept", "replaced", "added"):
                self.settings[how] |= dict.fromkeys(getattr(reply.forwarded, how))
            self.billed_tools.update(reply.forwarded.billed_tools)
            if reply.forwarded.effort:
                self.efforts[cell.model].add(reply.forwarded.effort)
            if reply.reached_the_runs_cap:
                self.replies_cut_by_the_run += 1
        # Until a tool has answered, no fault can have changed a request.
        first_result = min((call.id for call in trace.tool_calls), default=len(trace.events))
        if opening := [call for call in trace.model_calls if not call.after and call.id < first_result]:
            keys = {digest([message.key for message in call.messages]) for call in opening}
            self.requests_vary |= keys.isdisjoint(self._openings.setdefault((cell.task_id, cell.model), keys))
            has_date = any(run_date in message.text for message in opening[0].messages)
            self.requests_vary |= has_date and run_date not in task.question

    def tasks_out_of_reach(self, manifest: RunManifest) -> set[str]:
        """Those that are scored on what the run's tools hold, if it worked with tools that do not reach that."""
        if self.calls_the_runs_tools or self._writes_code or not self.own_tools:
            return set()
        if manifest.has_world:  # it is made afresh for each episode
            return self._tasks
        # The run's tools may share a database with its own: then the state varies.
        return self._tasks_on_state if len(self._end_states) == 1 else set()

    def reaches_no_task(self, manifest: RunManifest) -> bool:
        return self.tasks_out_of_reach(manifest) == self._tasks

    def lacks_the_tools_of(self, fault: str, runs_tools: Collection[str]) -> bool:
        """Whether the fault names tools, and this agent has none of them."""
        named = {name.casefold() for name in read_fault(fault).options.tools}
        offered = {name.casefold() for name in runs_tools} if self.calls_the_runs_tools else set()
        return bool(named) and named.isdisjoint(self.own_tools | offered)


def _wrote_despite_faults(record: Record, task: Task, manifest: RunManifest) -> set[str]:
    """Such a fault keeps our own agents from writing. That matters if the state is scored, or is read afterwards."""
    calls, is_seen, tools = record.trace.tool_calls, record.grade.reads_state or task.expected_state is not None, set()
    reads = {name.casefold() for name in manifest.read_only}
    for call in reversed(calls):
        is_replaced = call.fault is not None and not KINDS[call.fault].alters_result
        only_reads = name_only_reads(call.tool) or call.tool.casefold() in reads
        is_undeclared = call.tool not in manifest.tools
        if call.is_own and is_replaced and is_seen and not (only_reads or (is_undeclared and ALL in reads)):
            tools.add(call.tool)
        is_seen |= not is_replaced
    return tools


def efforts_on(
    model: str, agents: Collection[str], manifest: RunManifest, proxy_use: Mapping[str, ProxyUse]
) -> dict[str, str]:
    """The reasoning effort that each agent's requests to this model asked for, where that is known."""
    efforts = {}
    for agent in agents:
        if agent not in proxy_use:
            options = split_spec(model)[1] | manifest.options_of(agent)
            asked = options.get("reasoning_effort") or manifest.settings.get("reasoning_effort")
            efforts[agent] = effort_in({"reasoning_effort": asked, **(manifest.settings.get("extra_body") or {})})
        elif sent := proxy_use[agent].efforts.get(model):
            efforts[agent] = " and ".join(sorted(sent))
    return efforts


def used_the_proxy(record: Record) -> bool:
    trace = record.trace
    has_notes = bool(trace.notes("unmetered") or trace.notes("not_served"))
    return has_notes or any(call.reply.forwarded for call in trace.model_calls)
