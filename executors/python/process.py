"""A session of the sandboxed interpreter, pydantic-monty.

Code has a process only while it computes. While it waits for a tool or a model, it is a dump. So few processes serve
any number of requests, and a script can be tried out from where it stands.

It is driven from a thread, through the blocking API. The async one calls into Python from native threads that cannot be
stopped, and they abort a program that is ending.
"""

import asyncio
import json
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import pydantic_monty as monty

from planfirst.errors import TooLarge
from planfirst.util.output import OUR_THREAD
from planfirst.util.text import scrub
from planfirst.util.values import LARGEST_VALUE, as_plain

MOST_PROCESSES = 8

_HOST = "_pf_host"

Printer = Callable[[str, str], None]  # takes the name of a stream, and text


@dataclass(frozen=True)
class Waiting:
    """The code can go no further without the results of its calls."""

    calls: dict[int, tuple[list[Any], dict[str, Any]]]  # the new ones' arguments, by id
    dump: bytes


@dataclass(frozen=True)
class Finished:
    value: Any  # of its last line, as JSON values


@dataclass
class _Job:
    pid: int | None = None  # while it has a process
    is_cancelled: bool = False

    def cancel(self) -> None:
        """Its caller should not wait for a long computation, and nor should those next in line."""
        self.is_cancelled = True
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)


@dataclass
class Session:
    limits: monty.ResourceLimits
    prelude: str
    now: datetime | None  # at which the code's clock stands still
    _variables: bytes = b""  # as the last piece of code left them

    async def start(self, code: str, variables: dict[str, Any], on_print: Printer) -> Waiting | Finished:
        def step(session: monty.MontySession) -> monty.SyncSnapshot:
            if self._variables:
                session.load_session(self._variables)
            else:
                session.feed_run(self.prelude)
            return session.feed_start(code, inputs=variables, print_callback=on_print)

        return await self._advance(step)

    async def resume(
        self, waiting: Waiting, results: dict[int, monty.ExternalSettledResult], on_print: Printer
    ) -> Waiting | Finished:
        def step(session: monty.MontySession) -> monty.SyncSnapshot:
            snapshot = session.load_snapshot(waiting.dump, print_callback=on_print)
            assert isinstance(snapshot, monty.FutureSnapshot)
            return snapshot.resume(results)

        return await self._advance(step)

    def forget_variables(self) -> None:
        self._variables = b""

    async def _advance(self, step: Callable[[monty.MontySession], monty.SyncSnapshot]) -> Waiting | Finished:
        job = _Job()
        try:
            return await asyncio.wrap_future(_threads(os.getpid()).submit(self._in_a_process, step, job))
        except asyncio.CancelledError:
            job.cancel()
            raise

    def _in_a_process(self, step: Callable[[monty.MontySession], monty.SyncSnapshot], job: _Job) -> Waiting | Finished:
        policy: monty.OSPolicy = {"sleep": "zero", "random_start": {"seed": 0}, "datetime": self.now or "system"}
        with (
            monty.Monty(min_processes=0, max_processes=1) as pool,
            pool.checkout(limits=self.limits, os_policy=policy) as session,
        ):
            job.pid = session.worker_pid
            try:
                state = Finished(None) if job.is_cancelled else _run_until_blocked(step(session))
            except (monty.MontySyntaxError, monty.MontyRuntimeError):
                with suppress(monty.MontyError, RuntimeError):  # past a limit, they are lost anyway
                    self._variables = session.dump()
                raise
            finally:
                job.pid = None
            if isinstance(state, Finished):
                self._variables = session.dump()
            return state


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One for each of our own processes, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(MOST_PROCESSES, OUR_THREAD)


def _run_until_blocked(state: monty.SyncSnapshot) -> Waiting | Finished:
    calls: dict[int, Any] = {}
    while not isinstance(state, monty.MontyComplete):
        if isinstance(state, monty.FutureSnapshot):
            return Waiting(calls, state.dump())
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
