"""What planfirst uses of the machine: its cache folder, its network, its threads."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from planfirst.errors import InputError
from planfirst.text import digest

T = TypeVar("T")


def cache_folder(name: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "planfirst"
    folder = Path(os.environ.get("PLANFIRST_CACHE") or default) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the cache folder {folder} ({error.strerror}). Set PLANFIRST_CACHE to a writable one."
        ) from error
    return folder


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def offline() -> bool:
    return os.environ.get("PLANFIRST_OFFLINE", "").lower() not in ("", "0", "false", "no")


def hub_file(repository: str, name: str, *, kind: str = "model", cure: str = "") -> Path:
    """A file of the Hugging Face hub, from the local cache if it is there."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(repository, name, repo_type=kind), str):
            return Path(cached)
        if offline():
            raise OSError("PLANFIRST_OFFLINE forbids downloads")
        return Path(hf_hub_download(repository, name, repo_type=kind))
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot fetch {name} from {repository} on the hub ({reason}). {cure}") from error


def web_file(url: str, cure: str) -> Path:
    """A published file, downloaded once into the cache."""
    import httpx2

    target = cache_folder("downloads") / digest(url)[:12] / url.rpartition("/")[2]
    try:
        if not target.exists():
            if offline():
                raise OSError("PLANFIRST_OFFLINE forbids downloads")
            response = httpx2.get(url, follow_redirects=True, timeout=60).raise_for_status()
            target.parent.mkdir(exist_ok=True)
            partial = target.with_name(f"{os.getpid()}.partial")
            partial.write_bytes(response.content)
            partial.replace(target)
    except (OSError, httpx2.HTTPError) as error:
        raise InputError(f"Cannot fetch {url} ({str(error).partition(chr(10))[0]}). {cure}") from error
    return target


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Run blocking work in a thread of its own.

    A pool would let hung tools use up its workers, and would hold the process open at exit.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=_settle, args=(future, work), daemon=True).start()
    return future


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except (StopIteration, SystemExit) as error:  # neither may be raised into an event loop
        future.set_exception(RuntimeError(repr(error)))
    except BaseException as error:
        future.set_exception(error)


class OwnThread:
    """One thread for all the work on an object, since some, such as a SQLite connection, allow no other."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        start_thread(lambda: [job() for job in iter(self._queue.get, None)])

    async def run(self, work: Callable[[], T]) -> T:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._queue.put(lambda: _settle(future, work))
        return await asyncio.wrap_future(future)

    def close(self, last_work: Callable[[], None]) -> None:
        self._queue.put(last_work)
        self._queue.put(None)


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(start_thread(work))
