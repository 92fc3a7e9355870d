"""A session of model-written Python. It has no files and no network, and each tool call goes through the episode."""

import json
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import pydantic_monty as monty

from planfirst.arguments import from_python
from planfirst.executors.calls import Call, Caller
from planfirst.executors.python.rewriting import Rewriter
from planfirst.trace import ToolCall
from planfirst.util.text import clipped, scrub
from planfirst.util.values import as_plain

# For one expression or script:
MOST_SECONDS = 5.0  # of its own work. Waiting for tools does not count
MOST_MEMORY = 64 << 20  # bytes
MOST_CALLS = 200
MOST_AT_ONCE = 32
MOST_PRINTED = 100_000  # characters
LARGEST_VALUE = 2_000_000  # characters of JSON, for a call's arguments or an expression's value

_HOST = "_pf_host"
_MOST_SUSPENSIONS = 50_000  # in a session. Each call is two, and each use of an undefined name is one


@dataclass
class Outcome:
    value: Any = None  # of its last line, as JSON values
    printed: str = ""
    error: str | None = None
    calls: list[ToolCall] = field(default_factory=list)
    has_lost_variables: bool = False

    def add_printed(self, stream: str, text: str) -> None:
        self.printed += scrub(text)[: MOST_PRINTED - len(self.printed)]

    @property
    def output(self) -> str:
        """What it printed, or else the value of its last line, as a notebook would show it."""
        return self.printed.strip() or ("" if self.value is None else value_as_text(self.value))


def value_as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class _OverLimit(Exception):
    """The code cannot catch this."""


class Interpreter:
    """Variables last from one `run` to the next, unless a run passes a limit."""

    def __init__(self, caller: Caller, already_read: int = 0) -> None:
        self._caller = caller
        self._episode = caller.episode
        self._rewriter = Rewriter(self._episode.tools)
        self._readable = already_read  # characters that a loop would have read, had it made the same calls
        self._stack = AsyncExitStack()
        self._session: monty.AsyncMontySession | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._close()

    def as_read(self, text: str) -> str:
        """Code works on whole results, but a model reads no more of them than it would in a loop."""
        return clipped(text, max(self._readable, self._episode.observation_limit))

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        outcome, session = Outcome(), self._session or await self._open()
        try:
            value = await self._drive(session, self._rewriter.rewrite(code), dict(variables or {}), outcome)
            outcome.value = _as_json_values(value)
        except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
            cause = error.exception()
            outcome.error = f"{type(cause).__name__}: {error.display('msg')}"
            outcome.has_lost_variables = isinstance(cause, TimeoutError | MemoryError)
            if outcome.has_lost_variables:  # the message holds measured figures, and would differ on a replay
                outcome.error = f"The code passed its limit of {MOST_SECONDS:g} s or {MOST_MEMORY >> 20} MB."
        except (monty.MontyError, _OverLimit, ValueError, RecursionError) as error:
            outcome.error, outcome.has_lost_variables = f"The code was stopped: {error}", True
        if outcome.has_lost_variables:
            await self._close()
        outcome.error = outcome.error and self.as_read(scrub(outcome.error))
        return outcome

    async def _open(self) -> monty.AsyncMontySession:
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": MOST_SECONDS,
            "max_memory": MOST_MEMORY,
            "max_suspensions": _MOST_SUSPENSIONS,
        }
        pool = await self._stack.enter_async_context(monty.AsyncMonty(max_processes=1))
        checkout = pool.checkout(limits=limits, os_policy={"sleep": "zero", "random_start": {"seed": 0}})
        self._session = await self._stack.enter_async_context(checkout)
        tools = [f"{tool.python_name} = _pf_tool({tool.name!r})" for tool in self._episode.tools]
        await self._session.feed_run("\n".join([_prelude(), *tools]))
        return self._session

    async def _close(self) -> None:
        self._session = None
        await self._stack.aclose()

    async def _drive(
        self, session: monty.AsyncMontySession, code: str, variables: dict[str, Any], outcome: Outcome
    ) -> Any:
        """Calls are made only when the code can go no further. So their order and timing are the same on a replay."""
        asked: dict[int, Call] = {}
        state = await session.feed_start(code, inputs=variables, print_callback=outcome.add_printed)
        while not isinstance(state, monty.MontyComplete):
            if isinstance(state, monty.AsyncFunctionSnapshot) and state.function_name == _HOST:
                asked[state.call_id] = self._as_call(*_as_json_values([state.args, state.kwargs]))
                state = await state.resume({"future": ...})
            elif isinstance(state, monty.AsyncFutureSnapshot):
                ids = sorted(asked)[:MOST_AT_ONCE]
                if not ids:
                    raise _OverLimit("it waits for something that will never happen.")
                if len(outcome.calls) + len(asked) > MOST_CALLS:
                    raise _OverLimit(f"it may make at most {MOST_CALLS} tool calls.")
                calls = await self._caller.call_all([asked.pop(id) for id in ids])
                outcome.calls += calls
                self._readable += sum(len(call.text) + len(", ") for call in calls)
                state = await state.resume({id: self._result(call) for id, call in zip(ids, calls, strict=True)})
            else:  # an undefined name, a file or the like: with nothing to offer, this raises in the code
                state = await state.resume_auto()
        return state.output

    def _as_call(self, args: list[Any], named: dict[str, Any]) -> Call:
        name, *positional = args or [""]
        if (tool := self._episode.find_tool(str(name))) is None:
            return str(name), ""
        arguments = from_python(tool, positional, named)
        if tool.needs == "episode":
            most = self._readable + self._episode.observation_limit
            arguments = {key: _without_middle(value_as_text(value), most) for key, value in arguments.items()}
        return tool.name, arguments

    def _result(self, call: ToolCall) -> "monty.ExternalReturnValue | monty.ExternalException":
        tool = self._episode.find_tool(call.tool)
        if not call.ok:
            problem = call.text.removeprefix("Error: ")
            return {"exception": RuntimeError(problem.replace(tool.usage, tool.signature) if tool else problem)}
        if tool and tool.never_gives_text and call.lacks_data:
            return {"exception": ValueError(f"{call.tool} gave text in place of its data: {call.text}")}
        return {"return_value": call.data}


@cache
def _prelude() -> str:
    return Path(__file__).with_name("prelude.py").read_text(encoding="utf-8")


def _as_json_values(value: Any) -> Any:
    if len(text := json.dumps(as_plain(value), ensure_ascii=False)) > LARGEST_VALUE:
        raise _OverLimit(f"a value may have at most {LARGEST_VALUE:,} characters.")
    return json.loads(scrub(text))


def _without_middle(text: str, most: int) -> str:
    """The request to the worker may come before the text that it is about, or after it."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-(most // 2 + 1) :]}"
