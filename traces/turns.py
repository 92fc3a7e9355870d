"""Turn each recorded turn into a task, and into the trace of the agent that was recorded."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from planfirst import trace
from planfirst.messages import Message, NativeCall, Reply, Speaker, as_json, say
from planfirst.task_input import USUAL_MAX_STEPS
from planfirst.tasks.recording import RecordedCall, Recording
from planfirst.tasks.suite import Task
from planfirst.tasks.writes import says_it_failed
from planfirst.toolspec import Tool
from planfirst.traces import record
from planfirst.traces.conversations import asked_in, results_of, tool_waits, up_to_last_reply
from planfirst.traces.failures import failure_of
from planfirst.traces.record import Conversation, History, Step, Turn, what_was_asked
from planfirst.traces.tokens import Tokens
from planfirst.util.text import digest, scrub
from planfirst.util.values import data_of

_SPARE_STEPS = 3  # beyond the calls that the recorded agent made


@dataclass(frozen=True)
class OwnRun:
    """What a run of ours says of its traces, so that its loop's own prompt is not taken for the user's."""

    instructions: str
    has_short_answers: bool


@dataclass(frozen=True)
class RecordedTurn:
    task: Task
    steps: Turn
    calls: Sequence[Sequence[RecordedCall]]  # of its whole conversation, by turn
    place: int  # among those turns


def read_turns(
    conversations: Sequence[Conversation], tools: Mapping[str, Tool], own_run: OwnRun | None
) -> tuple[list[RecordedTurn], Counter[str]]:
    """Also counts the turns that cannot be replayed, by reason. `tools` are by their recorded names."""
    read, left_out, ids = [], Counter[str](), Counter[str]()
    for conversation in conversations:
        calls = [_calls_of(turn, tools) for turn in conversation.turns]
        opening = conversation.turns[0]
        id = "c" + digest(_question_of(opening), _identity_of(opening))[:7]
        ids[id] += 1
        id += f"x{ids[id]}" if ids[id] > 1 else ""
        examples = up_to_last_reply(opening[0].call.prompt.history) if own_run else None
        for place, turn in enumerate(conversation.turns):
            if obstacle := _why_not_replayable(turn, calls[place]):
                left_out[obstacle] += 1
                continue
            prompt, question, reply = what_was_asked(turn), _question_of(turn), _reply_of(turn)
            history = _as_messages(up_to_last_reply(prompt.history))[examples.length if examples else 0 :]
            instructions = scrub(prompt.instructions.text) if prompt.instructions else ""
            if own_run:
                instructions, question = own_run.instructions, question.removeprefix("Question: ")
                reply = reply.rpartition("Answer:")[2].strip() if reply and own_run.has_short_answers else reply
            is_chat = bool(history) or len(conversation.turns) > 1
            recording = Recording(id, is_chat, instructions, tuple(history), calls[place], reply)
            steps = max(USUAL_MAX_STEPS, len(calls[place]) + _SPARE_STEPS)
            task = Task(f"{id}-{place + 1}", question, max_steps=steps, recording=recording)
            read.append(RecordedTurn(task, turn, calls, place))
    return read, left_out


def _identity_of(turn: Turn) -> object:
    """What tells apart conversations that open with the same words, wherever they stand in their files."""
    call = turn[0].call
    return call.session or call.response_id, call.start, call.reply and (call.reply.text, call.reply.calls)


def _why_not_replayable(turn: Turn, calls: Sequence[RecordedCall]) -> str:
    if turn[0].call.is_inside_a_tool:
        return "a sub-agent's"
    if not _question_of(turn):
        return "no message of the user's was recorded"
    if len(turn) > 1 and not (calls or turn[0].call.request):
        return "its tools were called in text"
    if _reply_of(turn) is None and not any(call.writes for call in calls):
        return "it ends before any reply or write"
    return ""


def _question_of(turn: Turn) -> str:
    return scrub("\n\n".join(asked_in(turn)))


def _reply_of(turn: Turn) -> str | None:
    reply = (turn[-1].call.request or turn[-1].call).reply
    return scrub(reply.text) if reply and reply.text and not reply.calls else None


def _calls_of(turn: Turn, tools: Mapping[str, Tool]) -> tuple[RecordedCall, ...]:
    steps = zip(turn, tool_waits(turn), strict=True)
    return tuple(call for step, wait in steps for call in _calls_after(step, wait, tools))


def _calls_after(step: Step, wait: float, tools: Mapping[str, Tool]) -> Iterator[RecordedCall]:
    for call in step.tool_calls:
        tool, arguments = tools.get(call.name), data_of(scrub(call.arguments))
        if tool and isinstance(arguments, dict):  # any other never reached a tool
            result = None if call.result is None else scrub(call.result)
            failed = bool(failure_of(call)) or (tool.may_write and says_it_failed(result or ""))
            seconds = wait if call.seconds is None else call.seconds
            yield RecordedCall(tool.name, tool.defaults | arguments, result, tool.may_write, failed, seconds)


def _as_messages(history: History | None) -> list[Message]:
    """Servers refuse a call with no id or no result, and a result with no call."""
    said = [each.last for each in history.backwards()][::-1] if history else []
    messages = []
    for place, message in enumerate(said):
        if message.role == "tool" or not (message.text or message.calls):
            continue
        asked = message.calls if message.role == "assistant" else ()
        ids = [call.id or f"call_{place}_{number}" for number, call in enumerate(asked)]
        native = tuple(NativeCall(id, call.name, scrub(call.arguments)) for id, call in zip(ids, asked, strict=True))
        speaker: Speaker = "assistant" if message.role == "assistant" else "user"
        messages.append(Message(speaker, say(speaker, history=scrub(message.text)).parts, native))
        results = results_of(asked, _results_after(said, place))
        for number, id in enumerate(ids):
            text = scrub(results[number].text) if number in results else ""
            messages.append(Message("tool", say("tool", history=text or "(nothing)").parts, answers_call=id))
    return [message for message in messages if message.parts or message.native_calls]


def _results_after(said: Sequence[record.Message], place: int) -> Sequence[record.Message]:
    end = place + 1
    while end < len(said) and said[end].role == "tool":
        end += 1
    return said[place + 1 : end]


def recorded_trace(
    turn: RecordedTurn, tools: Mapping[str, Tool], tokens: Mapping[Step, Tokens], models: Mapping[str, str]
) -> trace.Trace:
    """With its real usage and times. `models` gives the run's name for each recorded one."""
    events: list[trace.Event] = []
    clock = 0.0
    for step, wait in zip(turn.steps, tool_waits(turn.steps), strict=True):
        asked = _model_call(step, tokens[step], models[step.call.model], len(events), clock)
        events.append(asked)
        for call in _calls_after(step, wait, tools):
            events.append(_tool_call(call, len(events), asked))
        clock = asked.end + wait
    reply = turn.task.recording and turn.task.recording.reply
    detail = "The recording ends before its reply." if reply is None else ""
    return trace.Trace("answered", reply or "", tuple(events), detail)


def _model_call(step: Step, tokens: Tokens, model: str, id: int, start: float) -> trace.ModelCall:
    prompt, reply = step.call.prompt, step.call.reply
    messages = [say("system", instructions=scrub(prompt.instructions.text))] if prompt.instructions else []
    examples = tokens.shown.length if tokens.shown else 0
    for place, message in enumerate(_as_messages(prompt.history)):
        label = "examples" if place < examples else "observation" if message.speaker == "tool" else "history"
        messages.append(replace(message, parts=say(message.speaker, **{label: message.text}).parts))
    sizes = (
        record.estimate_tokens(message.text + "".join(c.arguments for c in message.native_calls))
        for message in messages
    )
    part_tokens = tuple(map(round, (tokens.tools + tokens.unrecorded, *sizes)))
    native = tuple(NativeCall(*call) for call in reply.calls) if reply else ()
    answer = Reply(reply.text if reply else "", tokens.usage, step.call.seconds or 0, native_calls=native)
    after = (id - 1,) if id else ()
    call = trace.ModelCall(id, after, start, "functions", model, tuple(messages), part_tokens, answer, may_grow=True)
    return replace(call, tools_json=as_json(prompt.tools.definitions)) if prompt.tools else call


def _tool_call(call: RecordedCall, id: int, asked: trace.ModelCall) -> trace.ToolCall:
    return trace.ToolCall(
        id,
        (asked.id,),
        asked.end,
        call.tool,
        json.dumps(call.arguments, ensure_ascii=False),
        call.result or "",
        call.seconds,
        failure="real" if call.failed else None,
        arguments=call.arguments,
        writes=call.writes,
        outcome=("failed" if call.failed else "done") if call.writes else None,
    )
