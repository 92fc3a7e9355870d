"""The ways in which a command, a run or an episode ends early."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum, auto
from pathlib import Path
from traceback import walk_tb
from typing import Literal, NamedTuple

from planfirst.secrecy import redact

Status = Literal[
    "answered",
    "step_limit",
    "format_error",
    "truncated",
    "context_overflow",
    "refused",
    "timeout",
    "over_budget",  # only for a shipped agent's request
    "cancelled",  # likewise
    "needs_approval",  # likewise
    "script_error",
    "agent_error",
    "model_error",
]


class Reason(StrEnum):
    """Why a call failed or a run stopped. Code branches on this, and never on the wording of a message."""

    # From a model's server
    BAD_KEY = auto()
    NO_CREDIT = auto()
    NOT_FOUND = auto()  # the model's name or the base URL is wrong
    QUOTA = auto()  # a daily quota or a spending limit is used up
    UNREACHABLE = auto()
    OVER_TOKEN_LIMIT = auto()  # one request is larger than the account's tokens a minute
    RATE_LIMIT = auto()
    REJECTED = auto()  # the server does not accept something in the request
    TIMEOUT = auto()
    SERVER_ERROR = auto()
    CONTEXT_OVERFLOW = auto()
    CONTENT_FILTER = auto()
    UNREADABLE_OUTPUT = auto()  # the server could not parse what its model wrote
    OUTPUT_CAP = auto()  # the reply reached the cap, and the server gave an error in its place
    # From the run
    SETTING_REFUSED = auto()  # going on would drop a setting of the user's, or change one for some agents only
    BUDGET = auto()
    NO_OUTPUT_CAP = auto()
    USER_CODE = auto()  # a scorer, an environment or a tool's reset failed
    TOOL_UNAVAILABLE = auto()  # a sandbox or an MCP server did not start
    FAILING_ALIKE = auto()  # its first episodes all failed for one reason outside the agents
    DISK = auto()
    CLUSTER = auto()
    CLOSED = auto()  # the run was already stopping for another reason
    # From an episode. These are stored
    USER_STAYED = auto()  # a simulated user passed --max-turns
    CALL_AS_TEXT = auto()  # the model wrote its native calls as text
    REASONING_EXTRACTION = auto()  # the model refused a prompt, as asking it to write out its reasoning


REASONING_EXTRACTION_FIX = (
    "Such a prompt is read as asking the model to write out its reasoning. Leave that agent out, or reword its prompt "
    "with --prompts in a new run. `act` is `react` with no thoughts."
)


class ErrorResponse(NamedTuple):
    """A server's error as it came, for an agent that wrote the request itself."""

    status: int
    error: str  # JSON


class InputError(ValueError):
    """Bad usage or input. The message names the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class RunStopped(Exception):
    """The run cannot go on, but can be resumed. Episodes under way are left unscored."""

    def __init__(self, reason: Reason, message: str = "The run has stopped.") -> None:
        super().__init__(redact(message))
        self.reason = reason


class AgentRefused(RunStopped):
    """The server refuses the settings of a user's own agent. It has been seen to take them with these changes."""

    def __init__(self, message: str, *, needs_no_effort: bool = False, drop: tuple[str, ...] = ()) -> None:
        super().__init__(Reason.SETTING_REFUSED, message)
        self.needs_no_effort = needs_no_effort
        self.drop = drop
        self.agent = ""  # its label, which only the run knows


class ModelError(Exception):
    """The endpoint failed or stalled. This is never counted as a wrong answer."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ToolError(Exception):
    """A tool failed. The agent is shown this message unchanged."""


class NothingWritten(ToolError):
    """Raise this from a tool that has failed before it changed anything. Its call may then be retried."""


class TooLarge(ToolError):
    """A value that cannot be passed on whole."""


class BadToolInput(ToolError):
    """The agent called a tool wrongly: its own failure, not the tool's."""


class EpisodeEnded(Exception):
    """Ends an episode with a named status. It is scored, with `answer` if there is one."""

    def __init__(
        self, status: Status, detail: str = "", answer: str | None = None, *, reason: Reason | None = None
    ) -> None:
        super().__init__(detail or status)
        self.reason = reason
        self.status = status
        self.detail = detail
        self.answer = answer
        self.response: ErrorResponse | None = None  # of the server that caused it

    @classmethod
    def truncated(cls) -> "EpisodeEnded":
        return cls("truncated", "The reply was cut off at the output cap. Raise --max-tokens.")

    @classmethod
    def refused(cls, text: str, category: str) -> "EpisodeEnded":
        if not category:
            return cls("refused", text or "The server's content filter stopped the reply.")
        reason = Reason.REASONING_EXTRACTION if category == "reasoning_extraction" else None
        return cls("refused", f"The model refused the prompt as `{category}`. {text}".strip(), reason=reason)


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = list(known)
    near = get_close_matches(name.lower(), choices, n=1)
    guess = f" Did you mean {near[0]!r}?" if near else ""
    listed = f" Choose from: {', '.join(choices)}." if choices else " There are none."
    return InputError(f"Unknown {kind} {name!r}.{guess}{listed} {hint}".strip())


def with_location(error: BaseException) -> str:
    """Describe an error, with the last line of the user's own code that it passed through."""
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        package, file = frame.f_globals.get("__name__", "").partition(".")[0], Path(frame.f_code.co_filename)
        if package not in ("planfirst", *sys.stdlib_module_names) and "site-packages" not in file.parts:
            return f"{type(error).__name__}: {error} ({file.name}, line {line})"
    return f"{type(error).__name__}: {error}"
