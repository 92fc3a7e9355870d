"""A worker process. It runs in the user's own Python, 3.9 or later, so it imports only the standard library.

It reads its job and then each question as a line of JSON, and writes a line for each. It ends when its parent does.
"""

from __future__ import annotations

import asyncio
import gc
import importlib
import importlib.util
import inspect
import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TextIO

Order = dict[str, Any]  # a question, or a conversation up to the user's latest message

_HISTORY = ("history", "chat_history")
_THREAD = ("thread_id", "session_id", "conversation_id")


def main() -> None:
    orders, reports = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    # What the agent prints or reads must not mix with those lines.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    lines: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=read_until_parent_ends, args=(orders, lines), daemon=True).start()
    addresses: set[str] = set()
    sys.addaudithook(partial(note_address, addresses))

    def report(**fields: object) -> None:
        print(json.dumps({**fields, "addresses": list(addresses.copy())}), file=reports, flush=True)

    loop = asyncio.new_event_loop()  # one for all questions, since a client may be bound to it
    asyncio.set_event_loop(loop)
    job = lines.get()
    try:
        agent = partial(run_command, job["command"]) if job["command"] else load(job["module"], job["function"])
    except (Exception, SystemExit) as error:
        return report(error=described(error))
    report()
    while True:
        try:
            answer = agent(lines.get())
            report(answer=as_text(loop.run_until_complete(answer) if inspect.isawaitable(answer) else answer))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            report(error=described(error))


def read_until_parent_ends(orders: TextIO, lines: SimpleQueue[Any]) -> None:
    for line in orders:
        lines.put(json.loads(line))
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)  # this process leads its own group, which holds whatever the agent started
    os._exit(1)


def note_address(addresses: set[str], event: str, arguments: tuple[Any, ...]) -> None:
    """So that the parent can tell whether the agent went round the proxy."""
    if event == "socket.getaddrinfo":
        host, port = arguments[:2]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    else:
        return
    addresses.add(f"{host.decode() if isinstance(host, bytes) else host}:{port}")


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """By default, a third of the time that a framework takes to import is spent looking for garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.freeze()  # or the search that was put off would be timed as part of an answer
        gc.set_threshold(*thresholds)


@collecting_rarely()
def load(name: str, function: str) -> Callable[[Order], Any]:
    """`name` is a file or a module."""
    sys.argv, sys.path[0] = [name], str(Path.cwd())
    if name.endswith(".py"):
        file = Path(name).resolve()
        sys.path.insert(0, str(file.parent))
        spec = importlib.util.spec_from_file_location(file.stem, file)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(file.stem, module)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(name)
    agent = attrgetter(function)(module)
    try:
        signature = inspect.signature(agent)
        first, *others = signature.parameters
        asked_for = [name for name in others if name in _HISTORY + _THREAD]
        signature.bind("a question", **dict.fromkeys(asked_for))
    except (TypeError, ValueError):
        raise TypeError(f"{function} must be a function that can be called with the question alone") from None
    return partial(call_function, agent, first, asked_for)


def call_function(agent: Callable[..., Any], first: str, asked_for: list[str], order: Order) -> Any:
    """The names of its parameters say how it takes a conversation."""
    *history, latest = order["messages"]
    named = {name: history if name in _HISTORY else order["thread_id"] for name in asked_for}
    if first == "messages":
        return agent(order["messages"], **named)
    return agent(latest["content"] if named else order["text"], **named)


def run_command(command: list[str], order: Order) -> str:
    question = order["text"]
    done = subprocess.run(command, input=f"{question}\n", capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise RuntimeError(f"it ended with exit code {done.returncode}. {done.stderr.strip()[-600:]}")
    return done.stdout


def as_text(answer: object) -> str:
    """An object's repr would be scored as if the agent had said it."""
    if isinstance(answer, str):
        return answer.strip()
    if isinstance(answer, (int, float, list, dict)):
        with suppress(TypeError):  # it holds objects, as a graph's state does
            return json.dumps(answer, ensure_ascii=False)
    raise TypeError(f"The agent returned a {type(answer).__name__}. Return the text of its answer")


def described(error: BaseException) -> str:
    """With the last line of the user's own code that it passed through."""
    library = str(Path(os.__file__).parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = frame.filename
        if not (file == __file__ or file.startswith((library, "<")) or "site-packages" in file):
            return f"{type(error).__name__}: {str(error)[:800]} ({Path(file).name}, line {frame.lineno})"
    return f"{type(error).__name__}: {str(error)[:800]}"


if __name__ == "__main__":
    main()
