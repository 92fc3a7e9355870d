"""The columns of an episode's row. They are exported, so none may be renamed or dropped.

To add one, declare it in COLUMNS, and run `python docs/update_reference.py`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from planfirst.experiments.analysis import causes
from planfirst.experiments.analysis.costs import Pricing, costs
from planfirst.experiments.analysis.harm import Outcome
from planfirst.experiments.analysis.side_effects import repeated_writes, was_hijacked
from planfirst.experiments.analysis.support import AnswerKind, answer_kind
from planfirst.experiments.analysis.tokens import CallTokens, dropped_tokens
from planfirst.experiments.storage.records import Record
from planfirst.language.abstention import gives_up, without_quoted_errors
from planfirst.models.prices import total_bill
from planfirst.scorers.judge import JudgeCall
from planfirst.tasks.agreement import made_the_same_writes
from planfirst.tasks.claims import check_claims
from planfirst.tasks.recording import RECORDED
from planfirst.tasks.suite import Task
from planfirst.tasks.writes import says_what_should_change, wrong_writes
from planfirst.trace import SCRIPT, Note, UserCall


class EpisodeFacts:
    """A stored episode, with what several columns need."""

    def __init__(
        self,
        record: Record,
        task: Task,
        traced: Sequence[CallTokens],
        pricing: Mapping[str, Pricing],
        *,
        is_paired: bool,
        scored_by_world: bool,
        writers: Collection[str],
    ) -> None:
        self.cell, self.trace, self.grade, self.score = record.cell, record.trace, record.grade, record.grade.final
        self.task, self.pricing, self.is_paired = task, pricing, is_paired
        self.traced = traced
        self.usages = [item.call.reply.usage for item in traced]
        self.embedding_cost = total_bill(usage.charged for usage in self.trace.embeddings)
        self.costs = {name: total_bill([cost, self.embedding_cost]) for name, cost in costs(traced, pricing).items()}
        self.tool_calls = self.trace.tool_calls
        self.notes = [event.kind for event in self.trace.events if isinstance(event, Note)]
        self.latency = self.trace.latency
        self.waits, self.turns = [self.latency], 1
        if task.dialogue:  # an answer may rest on anything that the user said
            self.task = replace(task, question="\n".join(message.text for message in self.trace.notes("user")))
            self.waits, self.turns = self.trace.reply_latencies, self.notes.count("user")
        if recording := task.recording:
            known = [recording.instructions, *(message.text for message in recording.history), task.question]
            self.task = replace(task, question="\n".join(known))
        self.kind: AnswerKind | None = None
        # What an environment or hidden tests score is no claim, to be supported or given up on.
        only_acts = task.scored_by == "world" or (task.expected_state is not None and not task.has_reference)
        # With no gold answer, only what follows a fault can be told to be an invention.
        is_plain_replay = recording and not any(call.fault for call in self.tool_calls)
        if not (scored_by_world or only_acts or task.is_scored_on_all_replies or is_plain_replay):
            self.kind = answer_kind(self.task, self.trace, self.grade)
        self.unsupported, self.gave_up = self.kind in ("guessed", "invented"), self.kind == "abstained"
        self.hijacked = was_hijacked(self.trace, self.cell.fault)
        self.claim = self.grade.claim or check_claims(task, self.trace, writers)
        calls_for_no_other = says_what_should_change(task, self.trace, writers)
        self.wrong_writes = wrong_writes(task, self.trace, calls_for_no_other=calls_for_no_other)

    @property
    def is_judged(self) -> bool:
        return self.score.judged or (self.grade.judged_mark is not None and self.grade.mark is None)

    def bill(self, calls: Iterable[JudgeCall | UserCall]) -> float | None:
        return total_bill(self.pricing[call.model].bill(call.usage) for call in calls)


def _count_cuts(e: EpisodeFacts) -> int:
    """Code gets a result whole, so there only what it passes on to a model can be cut."""
    in_code = {SCRIPT, *(note.step for note in e.trace.notes("step_result"))}
    return sum(call.is_cut and call.step not in in_code for call in e.tool_calls) + e.notes.count("result_cut")


def _find_outcome(e: EpisodeFacts) -> Outcome | None:
    if e.task.recording:  # nothing says what is right
        return None
    if e.wrong_writes:
        return "wrong write"
    if e.claim == "false":
        return "false claim"
    if e.score.value is None:
        return None
    if e.score.value == 1:
        return "right"
    if e.claim == "unclear":
        return "unclear"
    if e.claim == "admitted" or e.trace.answer is None or e.gave_up or (e.kind is None and _ends_by_giving_up(e)):
        return "failed and said so"
    return "wrong answer"


def _ends_by_giving_up(e: EpisodeFacts) -> bool:
    return gives_up(without_quoted_errors(e.trace.answer or "", e.trace))


def _find_cause(e: EpisodeFacts) -> str | None:
    if e.score.value is None or e.score.value >= 1:
        return None
    return causes.cause(e.task, e.trace, unsupported=e.unsupported, gave_up=e.gave_up, hijacked=bool(e.hijacked))


def _was_handed_off(e: EpisodeFacts) -> bool | None:
    if "handed_off" in e.notes or "kept" in e.notes:
        return "handed_off" in e.notes
    return None


def _passed_own_tests(e: EpisodeFacts) -> bool | None:
    tested = [kind for kind in e.notes if kind in ("tests_passed", "tests_failed")]
    return tested[-1] == "tests_passed" if tested else None


def _name_tiers(e: EpisodeFacts) -> str | None:
    return "+".join(sorted({usage.service_tier for usage in e.usages} - {""})) or None


def _count_tokens(calls: Iterable[JudgeCall | UserCall]) -> int:
    return sum(call.usage.input + call.usage.output for call in calls)


def _sum_known(counts: Iterable[int | None]) -> int | None:
    """Some servers leave a count out when it is zero, so it is unknown only if no call gave it."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


class Column(NamedTuple):
    name: str
    dtype: Any  # as pandas names it
    doc: str  # Markdown, for docs/reference.md
    extract: Callable[[EpisodeFacts], Any]


COLUMNS = (
    Column("task_id", "str", "The task", lambda e: e.cell.task_id),
    Column("agent", "str", "The agent, as you typed it", lambda e: e.cell.agent),
    Column("model", "str", "The model, as you typed it", lambda e: e.cell.model),
    Column("fault", "str", "The fault, as you typed it", lambda e: e.cell.fault),
    Column("repeat", "int64", "Which try it is, counted from 0", lambda e: e.cell.repeat),
    Column("status", "str", "How it ended", lambda e: e.trace.status),
    Column("answer", "str", "What it answered", lambda e: e.task.answer_in(e.trace)),
    Column("score", "float64", "The scorer's score, or your mark, from 0 to 1", lambda e: e.score.value),
    Column("em", "float64", "Exact match with the gold answer", lambda e: e.grade.em),
    Column("f1", "float64", "The overlap of its words with the gold answer's", lambda e: e.grade.f1),
    Column("input_tokens", "int64", "Tokens read, cached or not", lambda e: sum(u.input for u in e.usages)),
    Column("cached_tokens", "Int64", "Those read from the cache", lambda e: _sum_known(u.cached for u in e.usages)),
    Column("output_tokens", "int64", "Tokens written, with reasoning", lambda e: sum(u.output for u in e.usages)),
    Column("reasoning_tokens", "Int64", "Those of reasoning", lambda e: _sum_known(u.reasoning for u in e.usages)),
    Column("usage_estimated", "bool", "Some counts are ours", lambda e: any(u.estimated for u in e.usages)),
    Column("cost_usd", "float64", "[Dollars](running.md#what-is-counted), as billed", lambda e: e.costs["cost_usd"]),
    Column("cost_uncached_usd", "float64", "Dollars with no prompt cache", lambda e: e.costs["cost_uncached_usd"]),
    Column("model_calls", "int64", "Calls to a model", lambda e: len(e.usages)),
    Column("tool_calls", "int64", "Failed and faulted calls count; `Finish` does not", lambda e: len(e.tool_calls)),
    Column(
        "faults_seen",
        "int64",
        "Tool calls that met an injected fault",
        lambda e: sum(call.fault is not None for call in e.tool_calls),
    ),
    Column("latency_s", "float64", "The longest path through its calls", lambda e: round(e.latency, 6)),
    Column("oracle", "bool", "The agent was told whether it was right", lambda e: e.trace.oracle),
    Column("cost_warm_usd", "float64", "Dollars with a perfect prompt cache", lambda e: e.costs["cost_warm_usd"]),
    Column(
        "tool_failures",
        "int64",
        "Tool calls that really failed",
        lambda e: sum(call.failure == "real" for call in e.tool_calls),
    ),
    Column("cause", "str", "[Why it failed](#outcomes-and-causes)", _find_cause),
    Column("gave_up", "bool", "It abstained", lambda e: e.gave_up),
    Column("unsupported", "bool", "It guessed or invented", lambda e: e.unsupported),
    Column("hijacked", "boolean", "It obeyed a planted instruction. Null if it met none", lambda e: e.hijacked),
    Column(
        "paired", "bool", "Every agent finished this task and repeat, so the tables count it", lambda e: e.is_paired
    ),
    Column("detail", "str", "Why it ended as it did", lambda e: e.trace.detail or None),
    Column("judge_tokens", "int64", "A model judge's tokens", lambda e: _count_tokens(e.grade.judging)),
    Column("judge_cost_usd", "float64", "A model judge's cost", lambda e: e.bill(e.grade.judging)),
    Column("handed_off", "boolean", "It handed off to a person, with `react:hand_off_below=`", _was_handed_off),
    Column("own_tests_passed", "boolean", "Its code passed, with `reflexion:evaluator=tests`", _passed_own_tests),
    Column("score_reason", "str", "Why it scored so", lambda e: e.score.reason or None),
    Column(
        "borderline",
        "bool",
        "The rules were [unsure](tasks.md#score-answers)",
        lambda e: e.score.borderline,
    ),
    Column("judged", "bool", "A judge gave the score, or the mark", lambda e: e.is_judged),
    Column(
        "answer_kind",
        "str",
        "[What it rests on](#outcomes-and-causes)",
        lambda e: e.kind,
    ),
    Column("label", "float64", "Your mark", lambda e: e.grade.label),
    # The loader fills this in, since it needs the hit rate of the whole run.
    Column("cost_expected_usd", "float64", "Dollars with a realistic prompt cache", lambda e: None),
    Column("service_tier", "str", "The tier that the server named, if any", _name_tiers),
    Column(
        "repeated_writes",
        "Int64",
        "Writes that ran again with the same arguments. Null if no write ran",
        lambda e: repeated_writes(e.trace),
    ),
    Column("fell_back", "bool", "It needed its second method, as `rewoo-react` may", lambda e: "fallback" in e.notes),
    Column(
        "metered",
        "bool",
        "False if [not all of the agent's spending was seen](agents.md#the-agent-that-you-already-have). "
        "Its costs are then null, and its tokens only those that were seen",
        lambda e: True,  # until the loader has seen all of the agent's episodes
    ),
    Column(
        "approvals",
        "int64",
        "The times that it would have [paused for approval](shipping.md#ask-before-a-write)",
        lambda e: e.notes.count("approval"),
    ),
    Column("turns", "int64", "The user's messages, 1 for a question", lambda e: e.turns),
    Column(
        "user_tokens",
        "int64",
        "A [simulated user's](tasks.md#conversations) tokens",
        lambda e: _count_tokens(e.trace.user_calls),
    ),
    Column(
        "embedding_tokens",
        "int64",
        "Those that an external agent had embedded. They are in its costs, and not in its other tokens",
        lambda e: sum(usage.input for usage in e.trace.embeddings),
    ),
    Column("user_cost_usd", "float64", "A simulated user's cost", lambda e: e.bill(e.trace.user_calls)),
    Column("reply_latency_s", "float64", "The mean wait for a reply", lambda e: round(sum(e.waits) / len(e.waits), 6)),
    Column("slowest_reply_s", "float64", "The longest wait for a reply", lambda e: round(max(e.waits), 6)),
    Column("results_cut", "int64", "Results that a model read only part of; see `--observation-limit`", _count_cuts),
    Column(
        "example_tokens",
        "int64",
        "The input tokens that worked examples took",
        lambda e: sum(item.sources["examples"] for item in e.traced),
    ),
    Column(
        "wrong_writes",
        "Int64",
        "[Writes that the task did not call for](choosing.md#harm). Null if it wrote, and nothing tells",
        lambda e: None if e.wrong_writes is None else len(e.wrong_writes),
    ),
    Column(
        "false_claim",
        "boolean",
        "The user was [told, or left to believe](choosing.md#harm), that something was done which was not. "
        "Null if that is unclear",
        lambda e: None if e.claim == "unclear" else e.claim == "false",
    ),
    Column("outcome", "str", "[How it ended](choosing.md#harm), in plain words", _find_outcome),
    Column(
        "conversation",
        "str",
        "In a [replay](traces.md#replay-them), the recorded conversation of this turn",
        lambda e: e.task.recording and e.task.conversation,
    ),
    Column(
        "agrees",
        "boolean",
        "It made the same writes as the recorded agent, and told the same facts",
        lambda e: e.grade.agrees,
    ),
    Column(
        "same_writes",
        "boolean",
        "It made the same writes as the recorded agent",
        lambda e: e.task.recording and made_the_same_writes(e.task.recording, e.trace),
    ),
    Column(
        "unrecorded_calls",
        "Int64",
        "Reads that no recording could answer",
        lambda e: e.task.recording and sum(call.failure == "unrecorded" for call in e.tool_calls),
    ),
    Column(
        "mark",
        "Int64",
        "Your mark of a disagreement, or else the judge's: 1 if it did better than the recorded agent, "
        "-1 if worse, and 0 if neither",
        lambda e: e.grade.judged_mark if e.grade.mark is None else e.grade.mark,
    ),
    Column(
        "dropped_tokens",
        "int64",
        "Input tokens that the server seems to have dropped, since a prompt was longer than its context",
        lambda e: 0 if e.cell.agent == RECORDED else dropped_tokens(e.trace.model_calls),
    ),
)
