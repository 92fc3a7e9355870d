"""Tell from its result whether a tool failed. Frameworks give most errors to the model as ordinary text."""

import re
from contextlib import suppress
from typing import Literal
from warnings import catch_warnings

from planfirst.traces.fields import first_of
from planfirst.traces.record import ToolCall
from planfirst.util.syntax import parse_literal
from planfirst.util.values import data_of

# The first three are the faults that imitate them. A bad call is the model's mistake, and not the tool's failure.
Failure = Literal["error", "timeout", "rate-limit", "bad call"]

_OPENING = 400  # characters, in which an error shows
_LONGEST_REPR = 2000
_AN_ERROR = re.compile(
    r"""(?ix) \s* (?:
        (?:\w{1,20}[ _])? (?:error|exception|[\w.]{1,60}(?-i:Error|Exception)) (?:\ \d{3})? \s*[:(]
        | error\ (?:executing|invoking|calling|running|while|in\ tool|code) | an\ error\ occurred
        | traceback\ \(most | failed\ to\b | http\ [45]\d\d\b | <tool_use_error>
        | https?connectionpool\( | (?:\w{1,20}\ ){0,2} timed\ out\b
        | (?:fehler|erreur|errore?|erro|ошибка|错误|錯誤|エラー|오류) \s*[:：]
    )"""
)
_NAMES_A_FAILURE = re.compile(r"""(?i)["'](?:(?:is_?)?errors?|success|ok|status|status_?code)["']""")
_KINDS: dict[Failure, re.Pattern[str]] = {
    "rate-limit": re.compile(r"(?i)\b429\b|rate.?limit|too many requests"),
    "timeout": re.compile(r"(?i)\b504\b|timed?.?out|deadline exceeded"),
    "bad call": re.compile(
        r"(?i)validation.?error|field required|invalid json|not a valid tool|unknown tool|no such tool"
        r"|unexpected keyword|missing (?:\d+ )?required"
    ),
}


def failure_of(call: ToolCall) -> Failure | None:
    result = call.result or ""
    if not (call.is_marked_failed or _AN_ERROR.match(result) or _is_an_error_object(result)):
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(result[:_OPENING])), "error")


def _is_an_error_object(result: str) -> bool:
    if not _NAMES_A_FAILURE.search(result, 0, _OPENING):
        return False
    data = data_of(result)
    if isinstance(data, str) and result.startswith("{") and len(result) <= _LONGEST_REPR:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError), catch_warnings(action="ignore"):
            data = parse_literal(result)  # many frameworks send `str(result)`
    if not isinstance(data, dict):
        return False
    if data.get("error") or data.get("isError") or data.get("is_error") or data.get("status") == "error":
        return True
    if data.get("errors") and data.keys() <= {"errors", "data", "message"} and not data.get("data"):  # as GraphQL does
        return True
    status = first_of(data, "status_code", "statusCode", "status")
    return status in range(400, 600) or data.get("success") is False or data.get("ok") is False
