"""The traces that the page carries. Each task's are packed by themselves, and unpacked when it is opened."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from planfirst.experiments.analysis.support import supporting_calls
from planfirst.experiments.report.page.episodes import EpisodeList, Source
from planfirst.experiments.report.page.packing import Numbering, packed
from planfirst.experiments.report.words import call_as_written, in_plain_words
from planfirst.experiments.storage.records import Record
from planfirst.messages import FIXED_LABELS, Message
from planfirst.tasks.states import named_part
from planfirst.tasks.suite import Task
from planfirst.trace import Event, ModelCall, Note, ToolCall
from planfirst.util.text import digest

TRACE_BYTES = 8_000_000
MOST_TRACES = 6_000  # reading them is what takes the time
LONGEST_TEXT = 20_000
SHORTEST_SHARED = 200  # characters. A shorter result is not worth looking for in a prompt


def pack_traces(episodes: EpisodeList) -> tuple[dict[int, str], str]:
    """Whole tasks for as long as they fit, by their place in the list; and the fixed texts, which all tasks share."""
    by_task: dict[int, str] = {}
    fixed, room, count = Numbering(), TRACE_BYTES, 0
    own_ids = [{shown: own for own, shown in source.shown_ids().items()} for source in episodes.sources]
    for place in _most_telling_first(episodes):
        task, fixed_before = episodes.tasks[place], len(fixed)
        packer = _TaskPacker(episodes, task, fixed)
        for source, ids in zip(episodes.sources, own_ids, strict=True):
            for record in source.store.records(ids[task.id]) if task.id in ids else ():
                packer.add(source, record)
        data = packed(packer.as_data())
        room -= len(data) + sum(len(str(text)) for text in list(fixed)[fixed_before:])
        count += len(packer.traces)
        if by_task and (room < 0 or count > MOST_TRACES):
            break
        by_task[place] = data
    return by_task, packed(list(fixed))


def _most_telling_first(episodes: EpisodeList) -> list[int]:
    """After any that head the list: where agents disagree, then where they fail, and working tools before a fault."""
    scores = episodes.rows.groupby(["task", "fault", "arm"])["score"].mean().groupby(["task", "fault"])
    found = (scores.max() > scores.min()).to_frame("disagree").assign(fail=scores.min() < 1).reset_index()
    in_order = [found.loc[found[kind] & (found["fault"] == 0), "task"] for kind in ("disagree", "fail")]
    in_order += [found.loc[found[kind], "task"] for kind in ("disagree", "fail")]
    groups = list(map(set, in_order))
    tasks, first = episodes.tasks, len(episodes.shown_first)
    rest = sorted(range(first, len(tasks)), key=lambda place: [tasks[place].id not in group for group in groups])
    return [*range(first), *rest]


class _TaskPacker:
    """A long text is a list of numbers of pieces. A negative one is of a fixed text, counted from -1."""

    def __init__(self, episodes: EpisodeList, task: Task, fixed: Numbering) -> None:
        self.traces: list[dict[str, Any]] = []
        self._episodes, self._task, self._fixed = episodes, task, fixed
        self._pieces = Numbering()
        self._message_numbers: dict[str, int] = {}
        self._messages: list[dict[str, Any]] = []

    def add(self, source: Source, record: Record) -> None:
        cell, trace, score = record.cell, record.trace, record.grade.final
        sources = supporting_calls(self._task, trace) if score.value in (1, None) else []
        supporting = {call.id for call in sources if not call.fault}
        results = [call.text for call in trace.tool_calls if len(call.text) >= SHORTEST_SHARED]
        answer = self._task.answer_in(trace)
        self.traces.append(
            {
                "arm": self._episodes.arms[source.name(cell.arm), *cell.arm],
                "fault": self._episodes.faults[source.faults.get(cell.fault, cell.fault)],
                "repeat": cell.repeat,
                "detail": trace.detail,
                "answer": answer and _short(answer),
                "reason": in_plain_words(score.reason),
                "state": self._named_part_of(trace.end_state),
                "events": [self._event(event, event.id in supporting, results) for event in trace.events],
            }
        )

    def as_data(self) -> dict[str, Any]:
        task = self._task
        about = {"question": _short(task.question), "gold": task.answers[:5], "rubric": task.rubric}
        about["expected"] = self._named_part_of(task.expected_state)
        return about | {"pieces": list(self._pieces), "messages": self._messages, "traces": self.traces}

    def _named_part_of(self, state: Any) -> str:
        """As much of it as the task's expected state names."""
        if (expected := self._task.expected_state) is None:
            return ""
        return _short(json.dumps(named_part(state, expected), ensure_ascii=False))

    def _event(self, event: Event, supports: bool, results: Sequence[str]) -> dict[str, Any]:
        shown: dict[str, Any] = {"id": event.id, "type": event.type, "text": self._pieces[_short(event.text)]}
        if isinstance(event, Note):
            return shown | {"name": event.kind.replace("_", " ")}
        shown |= {"after": event.after, "start": round(event.start, 3), "end": round(event.end, 3)}
        more = self._of_model(event, results) if isinstance(event, ModelCall) else _of_tool(event, supports)
        return shown | {name: value for name, value in more.items() if value}

    def _of_model(self, call: ModelCall, results: Sequence[str]) -> dict[str, Any]:
        return {
            "name": call.role,
            "tokens": call.reply.usage.input + call.reply.usage.output,
            "reasoning": _short(call.reply.reasoning),
            "calls": [_as_written(made.name, made.arguments) for made in call.reply.native_calls],
            "tools": call.tools_json and -1 - self._fixed[_definitions_of(call.tools_json)],
            "prompt": [self._message(message, results) for message in call.messages],
        }

    def _message(self, message: Message, results: Sequence[str]) -> int:
        if message.key not in self._message_numbers:
            if all(part.label in FIXED_LABELS for part in message.parts):
                text = [-1 - self._fixed[_short(message.text)]]
            else:
                text = [self._pieces[_short(piece)] for piece in _split_at(results, message.text)]
            calls = [_as_written(made.name, made.arguments) for made in message.native_calls]
            self._message_numbers[message.key] = len(self._messages)
            self._messages.append({"speaker": message.speaker, "text": text, "calls": calls})
        return self._message_numbers[message.key]


@lru_cache(maxsize=64)
def _definitions_of(tools_json: str) -> str:
    """A paragraph for each tool."""
    try:
        tools = [each["function"] for each in json.loads(tools_json)]
    except ValueError:  # a secret was cut out of it
        return _short(tools_json)
    return "\n\n".join(_short(json.dumps(tool, ensure_ascii=False)) for tool in tools)


def _of_tool(call: ToolCall, supports: bool) -> dict[str, Any]:
    written = _as_written(call.tool, call.input)
    shown = {"name": call.tool, "written": written, "step": call.step, "fault": call.fault}
    made = digest(call.tool, call.arguments or call.input)[:8]  # the same in any notation
    return shown | {"failed": not call.ok, "supports": supports, "writes": call.writes, "made": made}


def _split_at(results: Sequence[str], text: str) -> list[str]:
    """A prompt repeats the tools' results, which the trace holds already."""
    pieces = []
    for result in results:
        before, found, after = text.partition(result)
        if found:
            pieces += [*_split_at(results, before), found]
            text = after
    return [*pieces, text]


def _as_written(tool: str, input: str) -> str:
    return _short(call_as_written(tool, input))


def _short(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}… [`planfirst show` has the rest]"
