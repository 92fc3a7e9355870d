"""An event loop in a thread of its own, so that a run works inside a notebook's loop and Ctrl-C always lands."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from types import TracebackType
from typing import Any, Self, TypeVar

from planfirst.util.output import OUR_THREAD

T = TypeVar("T")

GRACE_SECONDS = 5.0  # for servers and connections to close
GRACE_AFTER_INTERRUPT = 0.5


class BackgroundLoop:
    def __enter__(self) -> Self:
        self._loop, self._thread = start_loop()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._wind_down(GRACE_AFTER_INTERRUPT if kind is KeyboardInterrupt else GRACE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(0.1)
        if not self._thread.is_alive():
            self._loop.close()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        future = self.submit(coroutine)
        try:
            while not wait([future], timeout=0.2).done:  # an endless wait is deaf to Ctrl-C on Windows
                pass
        except KeyboardInterrupt:
            self._wind_down(GRACE_AFTER_INTERRUPT)
            raise
        return future.result()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def is_current_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def soon(self, callback: Callable[..., object], *arguments: object) -> None:
        self._loop.call_soon_threadsafe(callback, *arguments)

    def _wind_down(self, seconds: float) -> None:
        async def cancel_all() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        wait([asyncio.run_coroutine_threadsafe(cancel_all(), self._loop)], seconds)


def start_loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    loop = asyncio.new_event_loop()

    def keep_running() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # a user's sys.exit() ends its own task, not everyone's loop
                return loop.run_forever()

    thread = threading.Thread(target=keep_running, name=OUR_THREAD, daemon=True)
    thread.start()
    return loop, thread
