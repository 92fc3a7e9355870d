"""The traces that the page carries, as data for its script."""

import json
from typing import Any

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.support import supporting_calls
from planfirst.experiments.report.tables import condition
from planfirst.experiments.storage.store import Arm, Record, Store
from planfirst.tasks.suite import Task
from planfirst.trace import Event, ModelCall, Note

TRACE_BYTES = 8_000_000
LONGEST_TEXT = 4000


def page_data(results: Results, store: Store) -> dict[str, Any]:
    """Whole tasks, in the run's seeded order, for as long as they fit."""
    tasks: list[dict[str, Any]] = []
    room = TRACE_BYTES
    for task in results.tasks.values():
        episodes = [_episode(results, task, record) for record in store.records(task.id)]
        entry = {"id": task.id, "question": _short(task.question), "gold": task.answers[:5], "episodes": episodes}
        room -= len(script_json(entry))
        if room < 0 and tasks:
            break
        if episodes:
            tasks.append(entry)
    faults = sorted(results.manifest.grid.faults, key=lambda fault: fault != results.baseline)
    return {
        "arms": [results.name(arm) for arm in results.arms],
        "faults": [{"label": fault, "name": condition(fault)} for fault in faults],
        "tasks": tasks,
    }


def script_json(data: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _episode(results: Results, task: Task, record: Record) -> dict[str, Any]:
    cell, trace, score = record.cell, record.trace, record.grade.final
    supporting, answer = {call.id for call in supporting_calls(task, trace)}, task.answer_in(trace)
    return {
        "arm": results.name(Arm(cell.agent, cell.model)),
        "fault": cell.fault,
        "repeat": cell.repeat,
        "status": trace.status,
        "detail": trace.detail,
        "answer": answer and _short(answer),
        "score": score.value,
        "reason": f"Borderline. {score.reason}" if score.borderline else score.reason,
        "latency": round(trace.latency, 3),
        "events": [_event(event, event.id in supporting) for event in trace.events],
    }


def _event(event: Event, supports: bool) -> dict[str, Any]:
    shown: dict[str, Any] = {"id": event.id, "type": event.type, "text": _short(event.text)}
    if isinstance(event, Note):
        return shown | {"name": event.kind.replace("_", " ")}
    shown |= {"after": event.after, "start": round(event.start, 3), "end": round(event.end, 3)}
    if isinstance(event, ModelCall):
        reply = event.reply
        shown["text"] = _short(reply.text or reply.function_calls)
        more = {
            "name": event.role,
            "tokens": reply.usage.input + reply.usage.output,
            "reasoning": _short(reply.reasoning),
        }
    else:
        more = {"name": event.tool, "input": _short(event.input), "step": event.step, "fault": event.fault or ""}
        more |= {"failed": not event.ok, "supports": supports}
    return shown | {name: value for name, value in more.items() if value}


def _short(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}… [`planfirst show` has the rest]"
