"""Find the reason behind a server's error."""

import json
import re
from collections.abc import Mapping
from typing import Any

from planfirst.errors import ErrorResponse, Reason
from planfirst.messages import Usage
from planfirst.util.text import scrub
from planfirst.util.waits import retry_after

# No request can succeed until the user fixes one of these, so the run stops at once.
FATAL = (Reason.BAD_KEY, Reason.NO_CREDIT, Reason.QUOTA, Reason.NOT_FOUND, Reason.UNREACHABLE, Reason.OVER_TOKEN_LIMIT)

_HINTS = {
    Reason.BAD_KEY: "Check the key.",
    Reason.NO_CREDIT: "Add credit to the account.",
    Reason.QUOTA: "Raise the account's limit, or wait until it resets.",
    Reason.NOT_FOUND: "Check the model's name, and the base URL, which usually ends in /v1.",
    Reason.UNREACHABLE: "Check the URL, and that the server is up.",
    Reason.OVER_TOKEN_LIMIT: "One request is over the account's limit of tokens a minute. Lower --max-tokens.",
    Reason.RATE_LIMIT: "Set --rpm, --tpm or --concurrency below the account's limits.",
    Reason.REJECTED: "Check the model's name, --api and --extra-body.",
    Reason.TIMEOUT: "Raise --request-timeout.",
}

# Each means something other than its status does.
_CODES = {"misalignment_policy_violation": Reason.CONTENT_FILTER, "in_flight_budget_exhausted": Reason.RATE_LIMIT}
_NO_MONEY = re.compile(r"insufficient.(quota|balance|funds|credit)|credit balance|billing.hard.limit|out of credit")
_QUOTA = re.compile(r'quota.?id": "[^"]{0,200}perday|spend.limit.reached|reached your specified (workspace )?api usage')
_BAD_KEY = re.compile(r"api.key.{0,12}(invalid|not valid|expired)|(invalid|incorrect).(x-)?api.key|authentication")
_NO_MODEL = re.compile(r"model.not.found|(unknown|invalid|not a valid|no such) model|model.{0,80}not (exist|found)")
_TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|maximum context|(prompt|input|message)s? (is |are )?too (long|large)"
    r"|(input|prompt).{0,40}exceeds|maximum (model|prompt) length|reduce the length|too many (input )?tokens"
    r"|`inputs` tokens"
)
# A server's own error is believed to be about the prompt only in these words.
_SURELY_TOO_LONG = re.compile(r"context_length_exceeded|exceeds the available context size|maximum context length is")
_FILTERED = re.compile(r"content.(filter|policy|management|exists risk)|usage polic|flagged|moderation")
_ABOUT_THE_PROMPT = re.compile(r"\b(input|prompt|message|content)s?\b|flagged_input")
_ABOUT_THE_ACCOUNT = re.compile(r"\b(account|organi[sz]ation|project|api.key|ip address|region|country)\b")
_BUSY = re.compile(r"\b(queue|overloaded|capacity|busy|try again later|temporar\w+|unavailable|concurren\w+)\b")
_UNREADABLE_OUTPUT = re.compile(
    r"tool_use_failed|json_validate_failed|failed_generation|(error parsing|failed to parse) tool call"
    r"|malformed_function_call|failed to parse input at pos|model produced output that does not match"
)
_AT_OUTPUT_CAP = re.compile(r"could not finish the message|model output limit was reached")
_RETRY_DELAY = re.compile(r'"retryDelay": "(\d{1,9}(?:\.\d{1,9})?)s"')  # Gemini gives it in the body
_RATE = re.compile(r"rate.limit|too many requests|resource.exhausted|per (minute|second|hour|day)\b")
_TIMED_OUT_UPSTREAM = (408, 504, 524)
_LONGEST_ERROR = 4000  # characters that are read


class Failure(Exception):
    """One attempt that brought no reply."""

    def __init__(
        self,
        reason: Reason,
        message: str,
        *,
        retry_after: float | None = None,
        possibly_billed: bool = False,
        is_not_an_api: bool = False,
    ) -> None:
        super().__init__(scrub(message[:_LONGEST_ERROR])[:600])
        self.reason = reason
        self.retry_after = retry_after
        self.possibly_billed = possibly_billed
        self.is_not_an_api = is_not_an_api  # something other than the model's API seems to have answered
        self.usage: Usage | None = None  # what the server billed all the same
        self.generation = ""  # what the model wrote, if the server could not parse that
        self.response: ErrorResponse | None = None
        self.hint = _HINTS.get(reason, "")


def classify(status: int, body: Any, headers: Mapping[str, str]) -> Failure:
    """Classify an error response. If the status is 200, the error in the body decides."""
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    said = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
    if status == 200 and isinstance(error, dict):
        codes = (str(error.get(name)) for name in ("code", "status", "status_code"))
        default = 400 if "invalid_request" in said or "invalid_prompt" in said else 200
        status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), default)
    reason = _reason(status, said[:_LONGEST_ERROR].lower(), (_message(error) or said)[:_LONGEST_ERROR].lower())
    is_a_page = status in (403, 404) and said.lstrip().startswith("<")
    is_busy = bool(_BUSY.search(said[:_LONGEST_ERROR].lower()))
    wait = retry_after(headers)
    if wait is None and (delay := _RETRY_DELAY.search(said[:_LONGEST_ERROR])):
        wait = float(delay[1])
    if reason in FATAL:
        said = _message(error) or said
    failure = Failure(
        reason,
        f"HTTP {status}: {said}",
        retry_after=wait,
        possibly_billed=status == 200 or status in _TIMED_OUT_UPSTREAM,
        is_not_an_api=is_a_page or (status == 200 and reason is Reason.SERVER_ERROR and not is_busy),
    )
    if isinstance(error, dict):
        failure.generation = str(error.get("failed_generation") or "")
        failure.response = ErrorResponse(status if status >= 400 else 400, scrub(json.dumps(error)))
    return failure


def _message(error: Any) -> str:
    message = error.get("message") if isinstance(error, dict) else None
    return f"{message.rstrip('. ')}." if message and isinstance(message, str) else ""


def _reason(status: int, said: str, message: str) -> Reason:
    """A known code decides, and then the status. Wording only chooses among the things that the status can mean.

    `said` is the whole error, and `message` its sentence for people.
    """
    for code, reason in _CODES.items():
        if f'"{code}"' in said:
            return reason
    match status:
        case 400 | 422:
            return _bad_request(said, message)
        case 401:
            return Reason.NO_CREDIT if _NO_MONEY.search(said) else Reason.BAD_KEY
        case 402:
            return Reason.NO_CREDIT
        case 403:
            return _forbidden(said, message)
        case 404 | 405 | 410:
            return Reason.NOT_FOUND
        case 413 | 429:
            return _too_much(status, said)
        case 200 | 500:
            return _server_error(status, said)
    if 300 <= status < 400:
        return Reason.NOT_FOUND
    return Reason.REJECTED if status < 500 and status not in (408, 409, 425, 499) else Reason.SERVER_ERROR


def _bad_request(said: str, message: str) -> Reason:
    if _UNREADABLE_OUTPUT.search(said):  # first, since the error quotes whatever the model wrote
        return Reason.UNREADABLE_OUTPUT
    if _AT_OUTPUT_CAP.search(said):
        return Reason.OUTPUT_CAP
    if _QUOTA.search(said):
        return Reason.QUOTA
    if _NO_MONEY.search(said):
        return Reason.NO_CREDIT
    if _RATE.search(said):
        return Reason.RATE_LIMIT
    if _SURELY_TOO_LONG.search(said) or (_TOO_LONG.search(said) and not _BUSY.search(message)):
        return Reason.CONTEXT_OVERFLOW
    if _is_filtered(said, message):
        return Reason.CONTENT_FILTER
    if _BAD_KEY.search(said):
        return Reason.BAD_KEY
    if _NO_MODEL.search(said):
        return Reason.NOT_FOUND
    return Reason.SERVER_ERROR if _BUSY.search(message) else Reason.REJECTED


def _forbidden(said: str, message: str) -> Reason:
    """OpenRouter gives this status to a prompt that moderation has flagged."""
    if _NO_MONEY.search(said):
        return Reason.NO_CREDIT
    if _is_filtered(said, message) and _ABOUT_THE_PROMPT.search(message):
        return Reason.CONTENT_FILTER
    if _BUSY.search(message):
        return Reason.SERVER_ERROR
    return Reason.RATE_LIMIT if _RATE.search(said) else Reason.BAD_KEY


def _is_filtered(said: str, message: str) -> bool:
    return bool(_FILTERED.search(said)) and not (_ABOUT_THE_ACCOUNT.search(message) or _BUSY.search(message))


def _too_much(status: int, said: str) -> Reason:
    if _QUOTA.search(said):
        return Reason.QUOTA
    if _NO_MONEY.search(said):
        return Reason.NO_CREDIT
    if "request too large" in said and "per min" in said:
        return Reason.OVER_TOKEN_LIMIT
    return Reason.RATE_LIMIT if status == 429 or _RATE.search(said) else Reason.CONTEXT_OVERFLOW


def _server_error(status: int, said: str) -> Reason:
    """Small servers give these two statuses to everything."""
    if _UNREADABLE_OUTPUT.search(said):
        return Reason.UNREADABLE_OUTPUT
    if _SURELY_TOO_LONG.search(said):
        return Reason.CONTEXT_OVERFLOW
    if _NO_MONEY.search(said):
        return Reason.NO_CREDIT
    if _RATE.search(said):
        return Reason.RATE_LIMIT
    if status == 200 and _BAD_KEY.search(said):
        return Reason.BAD_KEY
    return Reason.NOT_FOUND if _NO_MODEL.search(said) else Reason.SERVER_ERROR
