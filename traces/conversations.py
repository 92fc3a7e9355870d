"""Join calls into turns and conversations, and give each tool call its result."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import islice, pairwise

from networkx.utils import UnionFind

from planfirst.traces.messages import Pool
from planfirst.traces.record import (
    Call,
    Conversation,
    History,
    Message,
    ModelSpan,
    RequestSpan,
    Step,
    ToolCall,
    ToolSpan,
    Turn,
    what_was_asked,
)
from planfirst.traces.spans import Calls

_MOST_CANDIDATES = 64  # calls with the very same messages, among which a next call's own is sought
_SHORTEST_UNIQUE_REPLY = 40  # characters


def join_conversations(calls: Calls, pool: Pool) -> list[Conversation]:
    """Calls belong together if they share a session or a trace, or if one goes on from the other's messages."""
    for span in calls.model_calls:
        span.session = span.session or calls.sessions.get(span.trace, "")
    _restore_kept_histories(calls.model_calls, pool)
    steps = _link(calls.model_calls)

    groups: UnionFind[Hashable] = UnionFind()
    for step in steps:
        ids = [(kind, id) for kind, id in (("trace", step.call.trace), ("session", step.call.session)) if id]
        groups.union(step, step.previous or step, *ids)
    for trace, session in calls.sessions.items():
        groups.union(("trace", trace), ("session", session))
    steps_of, tool_spans_of = defaultdict(list), defaultdict(list)
    for step in steps:
        steps_of[groups[step]].append(step)
    for tool_span in sorted(calls.tool_calls, key=lambda span: span.start or 0):
        tool_spans_of[groups["trace", tool_span.trace]].append(tool_span)
    return [
        Conversation(_split_turns(its_steps), _pair_tool_calls(its_steps, tool_spans_of[group]))
        for group, its_steps in steps_of.items()
    ]


def news_of(step: Step) -> list[Message]:
    """The messages that follow the last reply in its prompt."""
    return _news_in(step.call.prompt.history)


def asked_in(turn: Turn) -> list[str]:
    """What the user said to begin it."""
    news = _news_in(what_was_asked(turn).history)
    return [message.text for message in news if message.role == "user" and message.text]


def _news_in(whole: History | None) -> list[Message]:
    news = []
    for history in whole.backwards() if whole else ():
        if history.last.role == "assistant":
            break
        news.append(history.last)
    return news[::-1]


def tool_waits(turn: Turn) -> list[float]:
    """The seconds after each model call, until the next began."""
    if turn[0].call.is_inside_a_tool:
        return [0.0] * len(turn)
    gaps = ((step.call.end, following.call.start) for step, following in pairwise(turn))
    waits = [max(0.0, start - end) if start and end else 0.0 for end, start in gaps]
    if turn[0].call.request:  # a pause for approval is no tool's time, and a script's output may be the answer
        in_tools = [sum(call.seconds or 0 for call in step.tool_calls) for step in turn]
        return [*map(min, waits, in_tools), in_tools[-1]]
    return [*waits, 0.0]


def _restore_kept_histories(calls: Sequence[ModelSpan], pool: Pool) -> None:
    """With `previous_response_id` or a `conversation`, a request holds only what is new."""
    by_response = {call.response_id: call for call in calls if call.response_id}
    latest: dict[str, ModelSpan] = {}
    followers: dict[ModelSpan | None, list[ModelSpan]] = defaultdict(list)
    for call in calls:
        if call.is_kept_in_session:
            followers[latest.get(call.session)].append(call)
            latest[call.session] = call
        else:
            followers[by_response.get(call.continues)].append(call)
    pending = followers.pop(None, [])
    while pending:
        call = pending.pop()
        for follower in followers.pop(call, ()):
            own = list(follower.prompt.history.backwards()) if follower.prompt.history else []
            history = call.prompt.history
            for message in filter(None, [call.reply, *(each.last for each in reversed(own))]):
                history = pool.extended(history, message)
            follower.prompt = replace(follower.prompt, history=history)
            pending.append(follower)


def _link(calls: Sequence[ModelSpan]) -> list[Step]:
    """Find the call that each goes on from. They come back in their order, each after that one."""
    steps = [Step(call, None) for call in calls]
    by_history: dict[tuple[str, History], deque[Step]] = defaultdict(deque)
    by_trace: dict[tuple[str, History], Step] = {}
    by_reply: dict[tuple[str, Hashable], list[Step]] = defaultdict(list)
    for step in steps:
        call = step.call
        if call.reply and (call.reply.calls or len(call.reply.text) >= _SHORTEST_UNIQUE_REPLY):
            by_reply[call.session, _identity(call.reply)].append(step)
        if call.prompt.history:
            by_history[call.session, call.prompt.history].append(step)
            by_trace[call.trace, call.prompt.history] = step

    continued: set[Step] = set()
    unmatched: list[tuple[Step, deque[Step]]] = []
    for step in steps:
        session, replied = step.call.session, up_to_last_reply(step.call.prompt.history)
        if replied is None or replied.before is None:
            continue
        if step.call.trace and (step.call.trace, replied.before) in by_trace:
            step.previous = by_trace[step.call.trace, replied.before]
        elif candidates := by_history.get((session, replied.before)):
            step.previous = _choose(candidates, continued, replied.last)
            if step.previous is None:
                unmatched.append((step, candidates))
        else:  # its history may have been trimmed or rewritten
            same_reply = by_reply.get((session, _identity(replied.last)), [])
            if len(same_reply) == 1 and same_reply[0] not in continued:
                step.previous = same_reply[0]
        if step.previous:
            continued.add(step.previous)
    for step, candidates in unmatched:  # the reply was not recorded, or a framework edited it
        step.previous = _choose(candidates, continued, None)
        if step.previous:
            continued.add(step.previous)
    return _in_order(steps)


def up_to_last_reply(history: History | None) -> History | None:
    while history and history.last.role != "assistant":
        history = history.before
    return history


def _identity(reply: Message) -> Hashable:
    """What stays the same when a framework sends a reply back."""
    return tuple((call.id, call.name) for call in reply.calls) or reply.text.strip()


def _choose(candidates: deque[Step], continued: set[Step], reply: Message | None) -> Step | None:
    """Conversations may open alike. Each call is taken once, and then again only by a retry that repeats its reply."""
    while len(candidates) > 1 and candidates[0] in continued:
        candidates.popleft()
    free = [step for step in islice(candidates, _MOST_CANDIDATES) if step not in continued]
    if reply is None:
        return next(iter(free), None)
    identity = _identity(reply)
    return next((s for s in free or [candidates[0]] if s.call.reply and _identity(s.call.reply) == identity), None)


def _in_order(steps: Iterable[Step]) -> list[Step]:
    ordered: dict[Step, None] = {}
    for last in steps:
        chain: dict[Step, None] = {}
        step: Step | None = last
        while step and step not in ordered:
            chain[step] = None
            if step.previous in chain:  # only records that contradict each other make a circle
                step.previous = None
            step = step.previous
        ordered |= dict.fromkeys(reversed(chain))
    return list(ordered)


def _split_turns(steps: Sequence[Step]) -> list[Turn]:
    """A turn goes on until a user speaks. Where no messages were recorded, a trace is taken for one turn."""
    turns: list[Turn] = []
    open_turns: dict[Hashable, Turn] = {}  # by the last step, the request or the trace
    for step in steps:
        if step.call.request or step.call.prompt.history is None:
            turn = open_turns.setdefault(step.call.request or step.call.trace or step, [])
        else:
            turn = open_turns.pop(step.previous, []) if _follows_tool_calls(step) else []
            open_turns[step] = turn
        if not turn:
            turns.append(turn)
        turn.append(step)
    return turns


def _follows_tool_calls(step: Step) -> bool:
    if step.previous is None:
        return False
    reply, news = step.previous.call.reply, news_of(step)
    return bool(reply and reply.calls) or bool(news and news[0].role == "tool")


def _pair_tool_calls(steps: Sequence[Step], spans: Sequence[ToolSpan]) -> list[ToolCall]:
    """Fill in each step's tool calls, and give those that no step asked for."""
    next_steps = {step.previous: step for step in steps if step.previous}
    spans = _pair_by_time(steps, spans)
    unpaired = dict.fromkeys(spans)
    by_id, by_name = defaultdict[str, deque[ToolSpan]](deque), defaultdict[str, deque[ToolSpan]](deque)
    for span in spans:
        by_id[span.call_id].append(span)
        by_name[span.name].append(span)
    by_id.pop("", None)

    def take_span(call: Call) -> ToolSpan | None:
        for queue in (by_id[call.id], by_name[call.name]) if unpaired else ():
            while queue:
                if (span := queue.popleft()) in unpaired:
                    del unpaired[span]
                    return span
        return None

    for step in steps:
        asked = () if step.call.request else _calls_asked_for(step, next_steps.get(step))
        results = results_of(asked, news_of(next_steps[step])) if asked and step in next_steps else {}
        for place, call in enumerate(asked):
            step.tool_calls.append(_tool_call(call, results.get(place), take_span(call)))
    return [_tool_call(Call("", span.name, span.arguments), None, span) for span in unpaired]


def _pair_by_time(steps: Sequence[Step], spans: Sequence[ToolSpan]) -> list[ToolSpan]:
    """A shipped agent may call tools in a plan or a script. Each call goes to the model call before it.

    Gives the spans that are left.
    """
    by_request: dict[RequestSpan, list[Step]] = defaultdict(list)
    for step in steps:
        if step.call.request:
            by_request[step.call.request].append(step)
    left = []
    for span in spans:
        own = by_request[span.request] if span.request else []
        if earlier := [step for step in own if (step.call.start or 0) <= (span.start or 0)]:
            earlier[-1].tool_calls.append(_tool_call(Call(span.call_id, span.name, span.arguments), None, span))
        else:
            left.append(span)
    return left


def _calls_asked_for(step: Step, following: Step | None) -> tuple[Call, ...]:
    """Where a reply was not recorded, the next request repeats it."""
    if step.call.reply and (step.call.reply.calls or step.call.reply.text):
        return step.call.reply.calls
    replied = up_to_last_reply(following.call.prompt.history) if following else None
    return replied.last.calls if replied else ()


def results_of(asked: Sequence[Call], news: Sequence[Message]) -> dict[int, Message]:
    """By the place of its call. Results with no id, or all with the same one, come in the calls' order."""
    results = [message for message in news if message.role == "tool"]
    by_id = {message.answers: message for message in results}
    if len(by_id) == len(results) and any(call.id in by_id for call in asked if call.id):
        return {place: by_id[call.id] for place, call in enumerate(asked) if call.id in by_id}
    return dict(enumerate(results))


def _tool_call(call: Call, result: Message | None, span: ToolSpan | None) -> ToolCall:
    text = result.text if result else span.result if span else None
    failed = bool(result and result.is_error) or bool(span and span.failed)
    return ToolCall(call.name, call.arguments, text, failed, span.seconds if span else None)
