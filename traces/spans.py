"""Keep one span for each call that was really made. Tracers nest, overlap and repeat their records of a call."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields

from planfirst.messages import Usage
from planfirst.traces.record import History, ModelSpan, Prompt, RequestSpan, Span, ToolSpan

Key = tuple[str, str]  # a trace's id and a span's


@dataclass(frozen=True)
class Calls:
    model_calls: list[ModelSpan]
    tool_calls: list[ToolSpan]
    sessions: dict[str, str]  # by trace
    repeats: int  # records of a model call that another record holds too
    failures: int  # model calls that gave nothing, and were not billed
    embeddings: int


def distinct_calls(spans: Sequence[Span]) -> Calls:
    by_id: dict[Key, Span] = {}
    without_id = []
    for span in spans:
        if not span.id:
            without_id.append(span)
        elif (same := by_id.setdefault((span.trace, span.id), span)) is not span:
            richer, other = (span, same) if same.kind == "other" else (same, span)
            by_id[span.trace, span.id] = _fill_in(richer, other)
    merged = [*by_id.values(), *without_id]
    outer = _nearest_calls_above(by_id)
    _find_requests(by_id)

    models = [span for span in merged if isinstance(span, ModelSpan)]
    for span in models:
        span.is_inside_a_tool = _is_inside_a_tool(span, outer)
    distinct = _without_earlier_rows(list(_without_copies(_without_parallel_records(_innermost(models, outer)))))
    made = [span for span in distinct if not span.failed or span.usage or span.reply]
    tools = [span for span in merged if isinstance(span, ToolSpan) and not _repeats_its_parent(span, outer.get(span))]
    tools = list(_without_parallel_tool_records(tools))
    sessions = {span.trace: span.session for span in reversed(merged) if span.trace and span.session}
    embeddings = sum(span.kind == "embedding" for span in merged)
    return Calls(made, tools, sessions, len(models) - len(distinct), len(distinct) - len(made), embeddings)


def _fill_in(span: Span, other: Span) -> Span:
    """Give it what only the other record of its call has."""
    for name in (field.name for field in fields(other) if hasattr(span, field.name)):
        if not getattr(span, name):
            setattr(span, name, getattr(other, name))
    if isinstance(span, ModelSpan) and isinstance(other, ModelSpan):
        ours, theirs = span.prompt, other.prompt
        span.prompt = Prompt(
            ours.instructions or theirs.instructions, ours.tools or theirs.tools, ours.history or theirs.history
        )
        if span.usage and other.usage and span.usage.cached is None and other.usage.cached is not None:
            span.usage = other.usage
    return span


def _find_requests(by_id: dict[Key, Span]) -> None:
    """Give each call of a shipped agent its request. Of one that paused, the last part has the reply."""
    parts = sorted((span for span in by_id.values() if isinstance(span, RequestSpan)), key=lambda span: span.start or 0)
    last_parts = {part.request_id: part for part in parts}
    for span in by_id.values() if parts else ():
        parent = by_id.get((span.trace, span.parent))
        if isinstance(parent, RequestSpan) and isinstance(span, ModelSpan | ToolSpan):
            span.request, span.session = last_parts[parent.request_id], parent.session


def _nearest_calls_above(by_id: dict[Key, Span]) -> dict[Span, Span]:
    """For each span, the nearest of its ancestors that is a model's, an agent's or a tool's."""
    children = defaultdict(list)
    for span in by_id.values():
        children[by_id.get((span.trace, span.parent))].append(span)
    above: dict[Span, Span] = {}
    pending = list(children[None])
    while pending:
        parent = pending.pop()
        nearest = above.get(parent) if parent.kind == "other" else parent
        for child in children.get(parent, ()):
            if nearest:
                above[child] = nearest
            pending.append(child)
    return above


def _is_inside_a_tool(span: Span, outer: dict[Span, Span]) -> bool:
    while span in outer:
        span = outer[span]
        if span.kind == "tool":
            return True
    return False


def _innermost(models: Sequence[ModelSpan], outer: dict[Span, Span]) -> Iterator[ModelSpan]:
    """A span round one call repeats it, and one round several sums them."""
    inner_count = Counter(outer[span] for span in models if span in outer)
    traces_with_calls = {span.trace for span in models if span.kind == "model"}
    for span in models:
        if inner_count[span] or (span.kind == "agent" and span.trace in traces_with_calls):
            continue
        wrapper = outer.get(span)
        while isinstance(wrapper, ModelSpan) and inner_count[wrapper] == 1:
            _fill_in(span, wrapper)
            wrapper = outer.get(wrapper)
        yield span


def _without_parallel_records(models: Iterable[ModelSpan]) -> Iterator[ModelSpan]:
    """A framework's tracer and an SDK's may each record a call, with neither span inside the other."""
    latest: dict[tuple[str, int, int], ModelSpan] = {}
    for span in sorted(models, key=lambda span: span.start or 0):
        if span.usage and span.trace and span.start:
            key = (span.trace, span.usage.input, span.usage.output)
            other = latest.get(key)
            if other and other.name != span.name and span.start < (other.end or 0):
                _fill_in(other, span)
                continue
            latest[key] = span
        yield span


def _without_parallel_tool_records(tools: Iterable[ToolSpan]) -> Iterator[ToolSpan]:
    latest: dict[tuple[str, str, str], ToolSpan] = {}
    for span in sorted(tools, key=lambda span: span.start or 0):
        key = (span.trace, span.name, span.call_id)
        other = latest.get(key)
        if other and span.call_id and span.start and span.start <= (other.end or 0):
            _fill_in(other, span)
        else:
            latest[key] = span
            yield span


def _without_copies(models: Iterable[ModelSpan]) -> Iterator[ModelSpan]:
    """Exports overlap. A response's id shows it, unless its server gives that id to others too. So does a time."""
    models = list(models)
    contents = defaultdict(set)
    for span in models:
        if span.response_id:
            contents[span.response_id].add(span.usage and (span.usage.input, span.usage.output))
    seen: dict[Hashable, ModelSpan] = {}
    for span in models:
        key: Hashable = span
        if span.response_id and len(contents[span.response_id]) == 1:
            key = (span.response_id, span.prompt.history)
        elif span.start and not span.id:
            key = (span.start, span.end, span.session, span.prompt, span.reply, span.usage)
        if seen.setdefault(key, span) is span:
            yield span


def _without_earlier_rows(models: list[ModelSpan]) -> list[ModelSpan]:
    """A log may hold a conversation again each time that it grows. The longest row stands for the others."""
    continued: set[History] = set()
    for whole in {span.inferred_from for span in models}:
        history = whole.before if whole else None
        while history and history not in continued:
            continued.add(history)
            history = history.before
    kept = []
    usages: dict[Hashable, list[Usage]] = defaultdict(list)
    for span in models:
        whole = span.inferred_from
        # Two conversations can open with the same words, and one of them end there.
        if whole and whole in continued and (whole.call_tokens or whole.last.role != "assistant"):
            usages[span.prompt.history, span.reply] += [span.usage] if span.usage else []
        else:
            kept.append(span)
    for span in kept:
        if span.usage is None and (recorded := usages.get((span.prompt.history, span.reply))):
            span.usage = recorded.pop()
    return kept


def _repeats_its_parent(span: ToolSpan, parent: Span | None) -> bool:
    """As when an MCP client and its server both record the call."""
    return parent is not None and parent.kind == "tool" and parent.name == span.name
