"""One row for each episode. These columns are exported, so none may ever be renamed or dropped."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from planfirst.experiments.analysis import causes
from planfirst.experiments.analysis.costs import Pricing, costs
from planfirst.experiments.analysis.side_effects import repeated_writes, was_hijacked
from planfirst.experiments.analysis.support import answer_kind
from planfirst.experiments.analysis.tokens import CallTokens
from planfirst.experiments.storage.records import Record
from planfirst.models.prices import total_bill
from planfirst.tasks.suite import Task
from planfirst.trace import Note

COLUMNS = {
    "task_id": "str",
    "agent": "str",
    "model": "str",
    "fault": "str",
    "repeat": "int64",
    "status": "str",
    "answer": "str",
    "score": "float64",
    "em": "float64",
    "f1": "float64",
    "input_tokens": "int64",
    "cached_tokens": "Int64",
    "output_tokens": "int64",
    "reasoning_tokens": "Int64",
    "usage_estimated": "bool",
    "cost_usd": "float64",
    "cost_uncached_usd": "float64",
    "model_calls": "int64",
    "tool_calls": "int64",
    "faults_seen": "int64",
    "latency_s": "float64",
    "oracle": "bool",
    "cost_warm_usd": "float64",
    "tool_failures": "int64",
    "cause": "str",
    "gave_up": "bool",
    "unsupported": "bool",
    "hijacked": "boolean",
    "paired": "bool",
    "detail": "str",
    "judge_tokens": "int64",
    "judge_cost_usd": "float64",
    "handed_off": "boolean",
    "own_tests_passed": "boolean",
    "score_reason": "str",
    "borderline": "bool",
    "judged": "bool",
    "answer_kind": "str",
    "label": "float64",
    "cost_expected_usd": "float64",
    "service_tier": "str",
    "repeated_writes": "Int64",
    "fell_back": "bool",
    "metered": "bool",
    "turns": "int64",
    "user_tokens": "int64",
    "user_cost_usd": "float64",
    "reply_latency_s": "float64",
    "slowest_reply_s": "float64",
}


def episode_row(
    record: Record,
    task: Task,
    traced: Sequence[CallTokens],
    pricing: Mapping[str, Pricing],
    *,
    paired: bool,
    scored_by_world: bool,
) -> tuple[Any, ...]:
    trace, grade, score = record.trace, record.grade, record.grade.final
    usages = [item.call.reply.usage for item in traced]
    tool_calls = trace.tool_calls
    # What an environment or hidden tests score is no claim, to be supported or given up on.
    only_acts = task.scored_by == "world" or (task.expected_state is not None and not task.has_reference)
    if task.dialogue:  # an answer may rest on anything that the user said
        task = replace(task, question="\n".join(message.text for message in trace.notes("user")))
    kind = None if scored_by_world or only_acts or task.is_scored_on_all_replies else answer_kind(task, trace, grade)
    unsupported, gave_up = kind in ("guessed", "invented"), kind == "abstained"
    notes = [event.kind for event in trace.events if isinstance(event, Note)]
    tested = [kind for kind in notes if kind in ("tests_passed", "tests_failed")]
    decided = [kind for kind in notes if kind in ("handed_off", "kept")]
    failed = score.value is not None and score.value < 1
    hijacked = was_hijacked(trace, record.cell.fault)
    cause = (
        causes.cause(task, trace, unsupported=unsupported, gave_up=gave_up, hijacked=bool(hijacked)) if failed else None
    )
    latency = trace.latency
    waits = trace.reply_latencies if task.dialogue else [latency]
    row = {
        **record.cell._asdict(),
        "status": trace.status,
        "answer": task.answer_in(trace),
        "score": score.value,
        "em": grade.em,
        "f1": grade.f1,
        "input_tokens": sum(usage.input for usage in usages),
        "cached_tokens": _sum_of_known(usage.cached for usage in usages),
        "output_tokens": sum(usage.output for usage in usages),
        "reasoning_tokens": _sum_of_known(usage.reasoning for usage in usages),
        "usage_estimated": any(usage.estimated for usage in usages),
        **costs(traced, pricing),
        "cost_expected_usd": None,  # it needs the hit rate of the whole run
        "service_tier": "+".join(sorted({usage.service_tier for usage in usages} - {""})) or None,
        "model_calls": len(usages),
        "tool_calls": len(tool_calls),
        "faults_seen": sum(call.fault is not None for call in tool_calls),
        "latency_s": round(latency, 6),
        "oracle": trace.oracle,
        "tool_failures": sum(call.failure == "real" for call in tool_calls),
        "cause": cause,
        "gave_up": gave_up,
        "unsupported": unsupported,
        "hijacked": hijacked,
        "repeated_writes": repeated_writes(trace),
        "fell_back": "fallback" in notes,
        "metered": True,  # unless the agent's other episodes show otherwise
        "turns": notes.count("user") if task.dialogue else 1,
        "user_tokens": sum(call.usage.input + call.usage.output for call in trace.user_calls),
        "user_cost_usd": total_bill(pricing[call.model].bill(call.usage) for call in trace.user_calls),
        "reply_latency_s": round(sum(waits) / len(waits), 6),
        "slowest_reply_s": round(max(waits), 6),
        "paired": paired,
        "detail": trace.detail or None,
        "handed_off": "handed_off" in decided if decided else None,
        "own_tests_passed": tested[-1] == "tests_passed" if tested else None,
        "score_reason": score.reason or None,
        "borderline": score.borderline,
        "judged": score.judged,
        "answer_kind": kind,
        "label": grade.label,
        "judge_tokens": sum(call.usage.input + call.usage.output for call in grade.judging),
        "judge_cost_usd": total_bill(pricing[call.model].bill(call.usage) for call in grade.judging),
    }
    return tuple(row[name] for name in COLUMNS)


def _sum_of_known(counts: Iterable[int | None]) -> int | None:
    """Some servers leave a count out when it is zero, so it is unknown only if no call gave it."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
