"""A session of model-written Python. It has no files and no network, and each tool call goes through the episode."""

import builtins
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, cast, get_args

import pydantic_monty as monty

from planfirst.arguments import from_python
from planfirst.errors import TooLarge
from planfirst.executors.calls import Caller
from planfirst.executors.python.process import Finished, Session, Waiting
from planfirst.executors.python.refusals import Refused
from planfirst.executors.python.rewriting import Rewriter
from planfirst.tool_caller import Call
from planfirst.toolspec import Tool
from planfirst.trace import ToolCall
from planfirst.util.text import clipped, scrub, unquote

# For one expression or script:
MOST_SECONDS = 5.0  # of its own work. Waiting for tools does not count
MOST_MEMORY = 64 << 20  # bytes
MOST_CALLS = 200
MOST_AT_ONCE = 32
MOST_PRINTED = 100_000  # characters

_DUMP_OVERHEAD = 4  # to dump its values takes so many times their memory
_MOST_SUSPENSIONS = 50_000  # between two waits. Each use of an undefined name is one
_NOT_FOR_TOOLS = ("NotImplementedError", "MemoryError", "RecursionError", "SystemExit")  # they speak of the interpreter
_NOT_YET_KNOWN = ...  # a write's result in a rehearsal. Code can keep or print it, and fails if it looks inside
_CLASS_NAME = re.compile(r"^\w+: ")


@dataclass
class Outcome:
    value: Any = None  # of its last line, as JSON values
    printed: str = ""
    error: str | None = None
    calls: list[ToolCall] = field(default_factory=list)
    has_lost_variables: bool = False
    after_refusal: list[Call] = field(default_factory=list)  # the known calls after the last that was declined

    def add_printed(self, stream: str, text: str) -> None:
        """One character more than is allowed, to show that there was more."""
        if stream == "stdout":
            self.printed += text[: MOST_PRINTED + 1 - len(self.printed)]

    @property
    def has_written(self) -> bool:
        return any(call.may_have_written for call in self.calls)

    @property
    def declined(self) -> list[ToolCall]:
        return [call for call in self.calls if call.failure == "declined"]

    @property
    def output(self) -> str:
        """What it printed, or else the value of its last line, as a notebook would show it."""
        return self.printed.strip() or ("" if self.value is None else value_as_text(self.value))


def value_as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class _OverLimit(Exception):
    """The code cannot catch this."""


_STOPS = (monty.MontyError, _OverLimit, TooLarge, ValueError, RecursionError)


class Interpreter:
    """Variables last from one `run` to the next, unless a run passes a limit."""

    def __init__(self, caller: Caller, already_read: int = 0) -> None:
        self._caller = caller
        self._episode = caller.episode
        self._rewriter = Rewriter(self._episode.tools)
        self.may_write = self._rewriter.may_write
        self._readable = already_read  # characters that a loop would have read, had it made the same calls
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": MOST_SECONDS,
            "max_memory": _DUMP_OVERHEAD * MOST_MEMORY,
            "max_suspensions": _MOST_SUSPENSIONS,
        }
        tools = [f"{tool.python_name} = _pf_tool({tool.name!r})" for tool in self._episode.tools]
        self._session = Session(limits, "\n".join([_prelude(), *tools]), self._episode.now)

    def as_read(self, text: str) -> str:
        """Code works on whole results, but a model reads no more of them than it would in a loop."""
        most = max(self._readable, self._episode.observation_limit)
        if len(text) > most:
            self._episode.note("result_cut", f"The code gave {len(text):,} characters, and {most:,} are shown.")
        return clipped(text, most)

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        try:
            code = self._rewriter.rewrite(code)
        except Refused as refusal:
            return Outcome(error=f"None of the code was run: {refusal}")
        outcome = Outcome()
        try:
            outcome.value = await self._drive(code, dict(variables or {}), outcome)
        except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
            if not isinstance(error.exception(), SystemExit):  # by which code may end early
                outcome.error, outcome.has_lost_variables = _explain(error, outcome)
        except _STOPS as error:
            outcome.error, outcome.has_lost_variables = f"The code was stopped: {error}", True
        if outcome.error and self._rewriter.is_foreseeable:  # a refusal has stopped it short of them
            outcome.calls += await self._caller.call_decided(outcome.after_refusal)
        if outcome.has_lost_variables:
            self._session.forget_variables()
        if len(outcome.printed) > MOST_PRINTED and not outcome.error:
            outcome.error = f"The code may print at most {MOST_PRINTED:,} characters."
        outcome.printed = scrub(outcome.printed)
        outcome.error = outcome.error and self.as_read(scrub(outcome.error))
        return outcome

    async def foresee(self, code: str, variables: Mapping[str, Any]) -> list[Call]:
        """The calls that this code would begin with. None is made."""
        with suppress(Refused, *_STOPS):
            state = await copy(self._session).start(self._rewriter.rewrite(code), dict(variables), _print_nothing)
            return await self._rehearse(state, {}, [])
        return []

    async def _rehearse(self, state: Waiting | Finished, asked: Mapping[int, Call], made: list[int]) -> list[Call]:
        """The calls that would follow those `made`, as far as no read and no write's result decides them."""
        session, calls, known = copy(self._session), dict(asked), list[Call]()
        with suppress(*_STOPS):
            while isinstance(state, Waiting) and len(known) < MOST_CALLS:
                calls |= {id: self._as_call(*given) for id, given in state.calls.items() if id not in calls}
                for id in sorted(calls.keys() - made):
                    if str(_NOT_YET_KNOWN) in str(calls[id]):
                        return known
                    known.append(calls[id])
                tools = [self._episode.find_tool(name) for name, _ in calls.values()]
                only_writes = bool(tools) and all(tool and tool.may_write for tool in tools)
                if not (only_writes and self._rewriter.is_foreseeable):
                    break
                stand_in: monty.ExternalSettledResult = {"return_value": _NOT_YET_KNOWN}
                state = await session.resume(state, dict.fromkeys(calls, stand_in), _print_nothing)
                calls, made = {}, []
        return known

    async def _drive(self, code: str, variables: dict[str, Any], outcome: Outcome) -> Any:
        """Calls are made only when the code can go no further. So their order and timing are the same on a replay."""
        asked: dict[int, Call] = {}
        state = await self._session.start(code, variables, outcome.add_printed)
        while isinstance(state, Waiting):
            asked |= {id: self._as_call(*arguments) for id, arguments in state.calls.items()}
            ids = sorted(asked)[:MOST_AT_ONCE]
            if not ids:
                raise _OverLimit("it waits for something that will never happen.")
            if len(outcome.calls) + len(asked) > MOST_CALLS:
                raise _OverLimit(f"it may make at most {MOST_CALLS} tool calls.")
            rest = partial(self._rehearse, state, dict(asked), ids)
            calls = await self._caller.call_all([asked.pop(id) for id in ids], rest)
            outcome.calls += calls
            outcome.after_refusal = await rest() if any(call.failure == "declined" for call in calls) else []
            self._readable += sum(len(call.text) + len(", ") for call in calls)
            results = {id: self._result(call) for id, call in zip(ids, calls, strict=True)}
            state = await self._session.resume(state, results, outcome.add_printed)
        return state.value

    def _as_call(self, args: list[Any], named: dict[str, Any]) -> Call:
        name, *positional = args or [""]
        if (tool := self._episode.find_tool(str(name))) is None:
            return str(name), ""
        arguments = from_python(tool, positional, named)
        if tool.needs == "episode":
            arguments = {key: self._as_request(value_as_text(value)) for key, value in arguments.items()}
        return tool.name, arguments

    def _as_request(self, text: str) -> str:
        """A long one loses its middle, since what is asked may come before the text that it is about, or after it."""
        most = self._readable + self._episode.observation_limit
        if len(text) <= most:
            return text
        self._episode.note("result_cut", f"The worker was sent {most:,} of {len(text):,} characters.")
        return f"{text[: most // 2]} … {text[-(most // 2 + 1) :]}"

    def _result(self, call: ToolCall) -> monty.ExternalSettledResult:
        tool = self._episode.find_tool(call.tool)
        if not call.ok:
            return _error_of(call, tool)
        if tool and tool.never_gives_text and call.lacks_data:
            return {"exception": ValueError(f"{call.tool} gave text in place of its data: {call.text}")}
        if tool and tool.needs == "episode" and not isinstance(call.data, str):  # the worker's words are text
            return {"return_value": call.text}
        return {"return_value": call.data}


def _print_nothing(stream: str, text: str) -> None:
    pass


@cache
def _prelude() -> str:
    return Path(__file__).with_name("prelude.py").read_text(encoding="utf-8")


def _error_of(call: ToolCall, tool: Tool | None) -> monty.ExternalExceptionData:
    """An exception keeps its message, and its class or the nearest that the interpreter has, for `except` to catch."""
    message = call.text.removeprefix("Error: ")
    if call.exception is None:
        return {"exc_type": "RuntimeError", "message": message.replace(tool.usage, tool.signature) if tool else message}
    message = _CLASS_NAME.sub("", message)
    classes = [kind.__name__ for kind in getattr(builtins, call.exception).__mro__]
    name = next(kind for kind in classes if kind in get_args(monty.ExcType) and kind not in _NOT_FOR_TOOLS)
    if name == "KeyError":  # which quotes its message again
        message = unquote(message)
    return {"exc_type": cast(monty.ExcType, name), "message": message}


def _explain(error: monty.MontySyntaxError | monty.MontyRuntimeError, outcome: Outcome) -> tuple[str, bool]:
    """Give the message, and whether the code has passed a limit."""
    cause, message = error.exception(), error.display("msg")
    for call in outcome.calls:
        if call.exception and _error_of(call, None).get("message") == message:  # this names the tool's own class
            return call.text.removeprefix("Error: "), False
    if isinstance(
        cause, TimeoutError | MemoryError
    ):  # its message holds measured figures, and would differ on a replay
        return f"The code passed its limit of {MOST_SECONDS:g} s or {MOST_MEMORY >> 20} MB.", True
    return f"{type(cause).__name__}: {message}", False
