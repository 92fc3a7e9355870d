"""Try an experiment's tools, and each of its agents on one task."""

import re
import shlex
from collections.abc import Callable
from functools import partial

from planfirst.errors import AgentRefused, RunStopped, ToolError
from planfirst.experiments.runner.grid import GridRunner, missing_cells
from planfirst.experiments.runner.refusals import changed_flags
from planfirst.experiments.runner.registration import register_run
from planfirst.experiments.runner.session import Session
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.storage.records import Record
from planfirst.models.check import Finding, Outcome
from planfirst.shared_state import reset_tools
from planfirst.util.text import clipped, plural

# With any other status, the set-up is at fault, and not the model's skill.
_ITS_OWN_FAILURES = ("step_limit", "format_error", "script_error")
_IS_NOT_LET_IN = re.compile(r"^Error: HTTP 40[13]\b")


def try_experiment(experiment: Experiment, session: Session, report: Callable[[Finding], None]) -> None:
    tasks = register_run(experiment, session.store)[:1]

    async def try_all() -> None:
        for check in dict.fromkeys(tool.check for tool in experiment.tools if tool.check):
            try:
                report(Finding("tools", "ok", await check()))
            except (RunStopped, ToolError) as error:
                report(Finding("tools", "failed", str(error)))
        for cell in missing_cells(experiment, tasks, {}):
            subject = f"{cell.agent} on {cell.model}" if len(experiment.settings.model) > 1 else cell.agent
            # A runner for each, so that one agent's failure does not hide the others'.
            runner = GridRunner(experiment, session, {tasks[0].id: tasks[0]}, partial(judge, subject))
            try:
                await runner.run([cell])
            except RunStopped as stopped:
                report(Finding(subject, "failed", f"{stopped}{_remedy(stopped, experiment)}"))
        await reset_tools(experiment.tools)

    def judge(subject: str, record: Record) -> None:
        report(Finding(subject, *_judge(record, experiment)))

    session.run(try_all)


def _remedy(stopped: RunStopped, experiment: Experiment) -> str:
    flags = changed_flags(stopped, experiment) if isinstance(stopped, AgentRefused) else []
    return f" The server takes it with: {shlex.join(flags)}" if flags else ""


def _judge(record: Record, experiment: Experiment) -> tuple[Outcome, str]:
    trace, score = record.trace, record.grade.final.value
    calls = f"{plural(len(trace.model_calls), 'model call')} and {plural(len(trace.tool_calls), 'tool call')}"
    if trace.status != "answered":
        outcome: Outcome = "warning" if trace.status in _ITS_OWN_FAILURES else "failed"
        return outcome, f"It ended with {trace.status}, after {calls}. {trace.detail}"
    if refused := trace.notes("not_served"):
        return "failed", f"The proxy refused its request for {refused[0].text}."
    if experiment.agents[record.cell.agent].config.external and (trace.notes("unmetered") or not trace.model_calls):
        return "failed", "Its model calls did not all come to the proxy. Let its client read OPENAI_BASE_URL."
    if failure := next((call for call in trace.tool_calls if call.failure == "real"), None):
        outcome = "failed" if _IS_NOT_LET_IN.search(failure.text) else "warning"
        return outcome, f"It answered, but {failure.tool} failed: {clipped(failure.text, 200)}"
    scored = "got no score" if score is None else f"scored {score:g}"
    return "ok", f"It answered task {record.cell.task_id} with {calls}, and {scored}."
