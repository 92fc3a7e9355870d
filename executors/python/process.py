"""A session of the sandboxed interpreter, pydantic-monty, which runs in a process of its own.

It is driven from a thread, through the blocking API. The async one calls into Python from native threads that cannot be
stopped, and they abort a program that is ending.
"""

import json
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import pydantic_monty as monty

from planfirst.errors import TooLarge
from planfirst.util.text import scrub
from planfirst.util.threads import OwnThread
from planfirst.util.values import LARGEST_VALUE, as_plain

_HOST = "_pf_host"


@dataclass(frozen=True)
class Waiting:
    """The code can go no further without the results of its calls."""

    calls: dict[int, tuple[list[Any], dict[str, Any]]]  # the new ones' arguments, by id


@dataclass(frozen=True)
class Finished:
    value: Any  # of its last line, as JSON values


class MontyProcess:
    def __init__(self) -> None:
        self._thread = OwnThread()
        self._held = ExitStack()
        self._pid: int | None = None
        self._is_working = False

    async def open(self, limits: monty.ResourceLimits, prelude: str) -> None:
        def start_process() -> None:
            pool = self._held.enter_context(monty.Monty(min_processes=0, max_processes=1))
            checkout = pool.checkout(limits=limits, os_policy={"sleep": "zero", "random_start": {"seed": 0}})
            self._session = self._held.enter_context(checkout)
            self._session.feed_run(prelude)
            self._pid = self._session.worker_pid

        await self._thread.run(start_process)

    async def start(
        self, code: str, variables: dict[str, Any], on_print: Callable[[str, str], None]
    ) -> Waiting | Finished:
        return await self._advance(lambda: self._session.feed_start(code, inputs=variables, print_callback=on_print))

    async def resume(self, results: dict[int, monty.ExternalSettledResult]) -> Waiting | Finished:
        return await self._advance(lambda: self._waiting.resume(results))

    async def close(self) -> None:
        if self._is_working and self._pid:  # its caller was cancelled, and should not wait for a long computation
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)
        try:
            await self._thread.run(self._held.close)
        finally:
            self._thread.close(lambda: None)

    async def _advance(self, step: Callable[[], monty.SyncSnapshot]) -> Waiting | Finished:
        def work() -> Waiting | Finished:
            self._is_working = True
            try:
                return self._run_until_blocked(step())
            finally:
                self._is_working = False

        return await self._thread.run(work)

    def _run_until_blocked(self, state: monty.SyncSnapshot) -> Waiting | Finished:
        calls: dict[int, Any] = {}
        while not isinstance(state, monty.MontyComplete):
            if isinstance(state, monty.FutureSnapshot):
                self._waiting = state
                return Waiting(calls)
            if isinstance(state, monty.FunctionSnapshot) and state.function_name == _HOST:
                calls[state.call_id] = tuple(_as_json_values([state.args, state.kwargs]))
                state = state.resume({"future": ...})
            else:  # an undefined name, a file or the like: with nothing to offer, this raises in the code
                state = state.resume_auto()
        return Finished(_as_json_values(state.output))


def _as_json_values(value: Any) -> Any:
    if _least_size(value, {}) <= LARGEST_VALUE:
        text = json.dumps(as_plain(value), ensure_ascii=False)
        if len(text) <= LARGEST_VALUE:
            return json.loads(scrub(text))
    raise TooLarge(f"a value may have at most {LARGEST_VALUE:,} characters.")


def _least_size(value: Any, known: dict[int, tuple[Any, int]]) -> int:
    """Of its JSON, without writing that out: a small value may hold one list many thousands of times."""
    if isinstance(value, str | bytes):
        return len(value) + 1
    if isinstance(value, int):
        return value.bit_length() // 4 + 1
    if id(value) not in known:  # the value is kept too, so that no other is given its id
        known[id(value)] = value, 2 + sum(_least_size(part, known) for part in _parts_of(value))
    return known[id(value)][1]


def _parts_of(value: Any) -> Iterable[Any]:
    if isinstance(value, monty.MontyClassProxy):
        return value.attributes.values()
    if isinstance(value, dict):
        return [*value.keys(), *value.values()]
    return value if isinstance(value, list | tuple | set | frozenset | deque) else ()
