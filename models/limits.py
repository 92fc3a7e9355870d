"""The budget and the rate limits."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from asyncio_throttle import Throttler

from planfirst.errors import Reason, RunStopped
from planfirst.util.waits import MINUTE


class Budget:
    """Money is reserved before each attempt, so that calls in flight can never pass the cap."""

    def __init__(self, cap: float | None = None, spent: float = 0.0) -> None:
        self._cap = cap
        self._committed = spent  # spent, possibly billed, or reserved
        self._in_flight = 0
        self._lock = asyncio.Lock()
        self._settled = asyncio.Event()

    @property
    def is_set(self) -> bool:
        return self._cap is not None

    @property
    def committed(self) -> float:
        return self._committed

    async def reserve(self, most_cost: Callable[[], float | None], why_so_much: str = "") -> float | None:
        """Gives what was reserved. It is worked out again after each wait, since a reply may have raised it."""
        async with self._lock:
            while self._committed + ((dollars := most_cost()) or 0) > (self._cap or math.inf):
                if not self._in_flight:
                    raise RunStopped(
                        Reason.BUDGET,
                        f"The budget of ${self._cap:g} is used up: ${self._committed:.4f} is spent or possibly "
                        f"billed, and the next call could cost ${dollars or 0:.4f}{why_so_much}. Raise --budget.",
                    )
                self._settled.clear()
                await self._settled.wait()
            self._committed += dollars or 0
            self._in_flight += 1
            return dollars

    def settle(self, reserved: float, spent: float) -> None:
        self._committed += spent - reserved
        self._in_flight -= 1
        self._settled.set()


@dataclass(slots=True)
class _Use:
    time: float
    tokens: int


class Pace:
    """Requests and tokens a minute, first come first served, and the pause that a 429 asks for."""

    def __init__(self, rpm: int | None = None, tpm: int | None = None) -> None:
        self._requests = Throttler(rpm, period=MINUTE, retry_interval=0.02) if rpm else None
        self._tpm = tpm
        self._window: deque[_Use] = deque()
        self._tokens = 0
        self._paused_until = 0.0
        self._lock = asyncio.Lock()  # the throttler polls, and keeps no order: let one waiter do it

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def admit(self, most_tokens: int = 0) -> _Use:
        async with self._lock:
            await self._wait_for_room(most_tokens)
            if self._requests:
                await self._requests.acquire()
                # A 429 came while we waited. The place that we took is stale by the pause's end.
                while self._paused_until > time.monotonic():
                    await self._wait_for_room(most_tokens)
                    await self._requests.acquire()
            use = _Use(time.monotonic(), most_tokens)
            if self._tpm:
                self._window.append(use)
                self._tokens += most_tokens
            return use

    def correct(self, use: _Use, tokens: int) -> None:
        """Replace a call's reservation with what it really used."""
        if self._window and use.time >= self._window[0].time:
            self._tokens += tokens - use.tokens
            use.tokens = tokens

    async def _wait_for_room(self, tokens: int) -> None:
        while True:
            now = time.monotonic()
            while self._window and now - self._window[0].time > MINUTE:
                self._tokens -= self._window.popleft().tokens
            # A call too large for any minute goes alone.
            full = self._tpm and self._window and self._tokens + tokens > self._tpm
            if not full and now >= self._paused_until:
                return
            await asyncio.sleep(max(self._paused_until - now, 0.02))
