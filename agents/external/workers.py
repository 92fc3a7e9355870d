"""Worker processes. Each plays one episode at a time, so whatever it sends belongs to that episode."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from planfirst.agents.external.proxy import new_key

_LONGEST_REPORT = 64 << 20  # bytes
_LAST_WORDS = 600  # bytes of its standard error that are kept


@dataclass(frozen=True)
class Job:
    """What a worker runs: a function in a file or a module, or else a command."""

    module: str = ""
    function: str = ""
    command: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    answer: str | None = None
    error: str | None = None
    addresses: Sequence[str] = ()  # each host:port that the worker has reached


class Worker:
    def __init__(self) -> None:
        self.key = new_key()
        self.is_free = False  # loaded, and waiting for a question
        self._process: asyncio.subprocess.Process | None = None
        self._last_words = b""

    async def start(self, python: str, job: Job, folder: Path, environment: Mapping[str, str]) -> Report:
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            python,
            Path(__file__).with_name("worker.py"),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=folder,
            env=environment,
            start_new_session=True,
            limit=_LONGEST_REPORT,
        )
        self._keeper = asyncio.create_task(self._keep(self._process))
        return await self.ask(asdict(job))

    async def ask(self, question: object) -> Report:
        process, self.is_free = self._process, False
        assert process and process.stdin and process.stdout
        process.stdin.write(f"{json.dumps(question)}\n".encode())
        with suppress(ValueError):  # the line is missing, cut off or too long
            report = Report(**json.loads(await process.stdout.readline()))
            self.is_free = True
            return report
        await asyncio.wait([self._keeper], timeout=1)  # for its last words
        self.kill()
        code, said = await process.wait(), self._last_words.decode(errors="replace").strip()
        return Report(error=f"Its process ended with exit code {code}. {said}".strip())

    def kill(self) -> None:
        """With every process that it has started."""
        process, self._process, self.is_free = self._process, None, False
        if process is None:
            return
        with suppress(ProcessLookupError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)

    async def _keep(self, process: asyncio.subprocess.Process) -> None:
        """The run cancels this when it ends."""
        assert process.stderr and process.stdin
        try:
            while printed := await process.stderr.read(1 << 16):
                self._last_words = (self._last_words + printed)[-_LAST_WORDS:]
            await process.wait()
        finally:
            self.kill()
            process.stdin.close()
            await process.wait()


class WorkerPool:
    def __init__(self, *, reuses: bool) -> None:
        self._reuses = reuses
        self._free: list[Worker] = []
        self.starting = asyncio.Semaphore(os.cpu_count() or 1)  # a framework takes seconds to import

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Worker]:
        """A free worker, or else one that is yet to be started. One that is still busy at the end is killed."""
        self._free = [worker for worker in self._free if worker.is_free]
        worker = self._free.pop() if self._free else Worker()
        try:
            yield worker
        finally:
            if worker.is_free and self._reuses:
                self._free.append(worker)
            else:
                worker.kill()
