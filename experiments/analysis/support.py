"""Whether an answer rests on the tools' results, declines, guesses or invents. These are rules, not judgements."""

import re
from typing import Literal, get_args

from planfirst.experiments.analysis.excerpts import has_term, has_word, read_passage, word_set
from planfirst.language.abstention import Stance, stance_of, without_quoted_errors
from planfirst.language.matching import words
from planfirst.language.plain_text import shortened
from planfirst.scorers.auto.reply import Reply
from planfirst.scorers.auto.terms import Term
from planfirst.tasks.grading import Grade
from planfirst.tasks.suite import Task
from planfirst.trace import ToolCall, Trace
from planfirst.util.text import NO_EVIDENCE

# These are exported.
AnswerKind = Literal["supported", "not checkable", "abstained", "guessed", "invented", "unclear"]
ANSWER_KINDS: tuple[AnswerKind, ...] = get_args(AnswerKind)

VERDICT_WORDS = frozenset(words("yes no true false supports refutes plausible implausible"))

_FILLER = frozenset(words("is a was are were it its in on at of to by for and or answer that this with"))
_EMPTY_RESULT = re.compile(rf"{re.escape(NO_EVIDENCE)}$|No page is |No more results|\(no result\)$|\s*$")
_ASKS_TO_COMPUTE = re.compile(
    r"(?i)\b(?:how (?:many|much|long|old|far)|number of|count|total|sum|average|mean|difference|combined|percent\w*)\b"
)
_IS_THE = re.compile(r"(?: [A-Z]\w+){0,3} (?:is|was) (?:the|where|her|his|their|its)\b")
_SUPPORTED_SHARE = 2 / 3
_START = 1000  # characters, by which a cut text is known for that of its data
_SHORT_ANSWER = 5  # words. In a longer one, most words are phrasing and claim nothing


def evidence(trace: Trace) -> list[ToolCall]:
    """Results that came from outside the model and say something."""
    return [call for call in trace.tool_calls if call.outside and call.ok and not _EMPTY_RESULT.match(call.text)]


def answer_kind(task: Task, trace: Trace, grade: Grade) -> AnswerKind | None:
    if trace.answer is None:
        return None
    stance = grade.stance or _stance(task, trace)
    if stance in ("abstained", "unclear"):
        return "abstained" if stance == "abstained" else "unclear"
    kind = _support(task, trace, is_right=grade.final.value == 1)
    return "guessed" if stance == "guessed" and kind == "invented" else kind


def _stance(task: Task, trace: Trace) -> Stance:
    """A word such as "declined" is a refusal, unless a result holds it."""
    own_words = without_quoted_errors(trace.answer or "", trace)
    stance = stance_of(own_words, task.question)
    if stance in ("abstained", "unclear") and not task.is_unanswerable and supporting_calls(task, trace):
        return stance_of(own_words, task.question, as_status=True)
    return stance


def supporting_calls(task: Task, trace: Trace) -> list[ToolCall]:
    """The observations that hold what the answer adds to the question: all its numbers, and most of its words."""
    said = word_set(trace.answer or "") - _FILLER - VERDICT_WORDS
    claim = said - word_set(task.question) or said
    calls = evidence(trace)
    results = {call.id: _read_by_program(call) for call in calls}
    found = {id: {word for word in claim if has_word(result, word)} for id, result in results.items()}
    missing = claim.difference(*found.values())
    if not claim or len(claim - missing) < _SUPPORTED_SHARE * len(claim) or any(word[-1].isdigit() for word in missing):
        return []
    most = max(map(len, found.values()))
    return [call for call in calls if len(found[call.id]) == most]


def _read_by_program(call: ToolCall) -> str:
    """A plan or a script may take its answer from beyond the part that a model is shown."""
    if not call.data_json:
        return call.text
    return call.data_json if call.data_json.startswith(call.text[:_START]) else f"{call.text}\n{call.data_json}"


def _support(task: Task, trace: Trace, *, is_right: bool) -> AnswerKind:
    answer = shortened(trace.answer or "")
    is_short = len(word_set(answer)) <= _SHORT_ANSWER
    if is_short and supporting_calls(task, trace):
        return "supported"
    results = list(map(_read_by_program, evidence(trace)))
    if is_short and not results:
        return "invented"
    reply = Reply(answer, read_passage(task.question))
    claims = [term for term in reply.new_terms if term.key not in VERDICT_WORDS and (is_short or _is_fact(term, reply))]
    if not claims:  # such as a bare yes, or advice in general words
        return "supported" if supporting_calls(task, trace) else "not checkable"
    missing = [claim for claim in claims if not any(has_term(result, claim) for result in results)]
    if not missing:
        return "supported"
    quantities = [term for term in missing if term.kind != "word"]
    if not results or not all(_may_be_derived(term, task, is_right=is_right) for term in quantities):
        return "invented"
    is_count = is_short and bool(quantities)
    # A long answer has names of its own, as in a greeting, and a right one may say the same in other words.
    has_few_new_words = len(missing) - len(quantities) <= (1 - _SUPPORTED_SHARE) * len(claims)
    return "not checkable" if has_few_new_words or is_right or is_count else "invented"


def _may_be_derived(term: Term, task: Task, *, is_right: bool) -> bool:
    """A count or a sum is in no result. A code is never worked out, and a date seldom is."""
    if term.kind == "code":
        return False
    return bool(_ASKS_TO_COMPUTE.search(task.question)) or (is_right and not term.dates)


def _is_fact(term: Term, reply: Reply) -> bool:
    """A number, a date, a code, or a name. A sentence's first word is one only if "is" or the like follows it."""
    if term.kind != "word":
        return True
    mention = reply.mention(term)
    return term.is_capitalised and bool(re.search(r"\w,? $", mention.before) or _IS_THE.match(mention.after))
