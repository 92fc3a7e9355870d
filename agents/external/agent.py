"""The agent `external`: a user's function or program, run as it is."""

import asyncio
import os
import secrets
import shlex
import shutil
import sys
from collections.abc import Awaitable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from planfirst.agents.external.options import ExternalOptions
from planfirst.agents.external.proxy import Proxy
from planfirst.agents.external.relay import Relay
from planfirst.agents.external.workers import Job, Report, Worker, WorkerPool
from planfirst.chats import Turn, with_earlier_turns
from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded, InputError, Reason, RunStopped
from planfirst.models.providers import PROVIDERS, Address
from planfirst.playing import converse
from planfirst.util.text import scrub

GRACE = 2.0  # seconds for an agent to return by itself, once its episode has ended
LONGEST_START = 300.0  # seconds

_OTHER_CREDENTIALS = ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY")


@dataclass(eq=False)
class ExternalAgent:
    options: ExternalOptions
    proxy: Proxy
    folder: Path = field(default_factory=Path.cwd)
    model_addresses: Collection[Address] = ()  # of the run's own servers

    def __post_init__(self) -> None:
        self.job = _read_job(self.options)
        self._python = _find_program(self.options.python, "python=") if self.options.python else sys.executable
        self._pool = WorkerPool(reuses=not (self.options.fresh or self.options.remembers))

    async def __call__(self, episode: Episode) -> object:
        async with self._pool.lease() as worker:
            relay = Relay(episode, self.options)
            with self.proxy.serving(relay, worker.key):
                if not worker.is_free:
                    await self._start(worker, relay)
                return await converse(episode, partial(self._answer, worker, relay, secrets.token_hex(16)))

    async def _answer(self, worker: Worker, relay: Relay, thread_id: str, episode: Episode) -> str:
        relay.begin_reply()
        report = await _until_ended(worker.ask(self._order(episode, thread_id)), relay, self.options.idle)
        for address in self._models_among(report.addresses if report else ()):
            episode.note("unmetered", address)
        relay.end_reply()
        await relay.check_not_refused()
        if relay.ending:
            raise relay.ending
        if report is None:
            detail = f"It did nothing for {self.options.idle:g} s, and was stopped. If it needs longer, raise idle=."
            raise EpisodeEnded("timeout", detail)
        if report.answer is None:
            raise relay.last_refusal or EpisodeEnded("agent_error", report.error or "")
        return report.answer

    def _order(self, episode: Episode, thread_id: str) -> dict[str, object]:
        """The conversation in each form that an agent may take it in. The worker chooses."""
        messages = [*episode.history, {"role": "user", "content": episode.question}]
        if self.options.instructions and episode.instructions:
            messages[0]["content"] = f"{episode.instructions}\n\n{messages[0]['content']}"
        *earlier, latest = (Turn(message["role"].capitalize(), message["content"]) for message in messages)
        text = latest.text if self.options.remembers else with_earlier_turns(latest.text, earlier)
        return {"messages": messages, "thread_id": thread_id, "text": text}

    async def _start(self, worker: Worker, relay: Relay) -> None:
        """It starts within an episode, since it may list the tools as it is imported."""
        async with self._pool.starting:
            starting = worker.start(self._python, self.job, self.folder, self._environment(worker.key))
            report = await _until_ended(starting, relay, LONGEST_START)
        if report and not report.error:
            return
        worker.kill()
        cause = report.error if report else f"it did nothing for {LONGEST_START:g} s"
        hint = "Fix it first."
        if "ModuleNotFoundError" in str(cause):
            hint = "Install that, or name your own environment's Python with :python=PATH."
        name = self.options.call or self.options.command
        raise relay.ending or RunStopped(Reason.USER_CODE, scrub(f"{name} failed to load: {cause}. {hint}"))

    def _environment(self, key: str) -> dict[str, str]:
        """Ours, with the proxy in place of every provider."""
        withheld = {*_OTHER_CREDENTIALS, *(provider.key_variable for provider in PROVIDERS.values())}
        keys = {*(os.environ.get(name, "").strip() for name in withheld), *(each.key for each in self.model_addresses)}
        keys = {key for key in keys if scrub(key) != key}  # not a placeholder, such as "none"
        # Its other secrets are its own, and it needs them.
        kept = {
            name: value
            for name, value in os.environ.items()
            if name not in withheld and not any(key in value for key in keys)
        }
        url = self.proxy.url
        no_proxy = ",".join(filter(None, [kept.get("NO_PROXY") or kept.get("no_proxy"), urlsplit(url).hostname]))
        return kept | {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), url),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), key),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), no_proxy),
            "PLANFIRST_MCP_URL": f"{url}/{key}/mcp",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",  # or it would send the proxy's key to OpenAI
        }

    def _models_among(self, addresses: Collection[str]) -> list[str]:
        hosted = (provider.base_url for provider in PROVIDERS.values() if provider.base_url and provider.priced_as)
        urls = [urlsplit(url) for url in (*hosted, *(address.base_url for address in self.model_addresses))]
        servers = {f"{url.hostname}:{url.port or (443 if url.scheme == 'https' else 80)}" for url in urls}
        return sorted({*map(_by_number, servers)} & {*map(_by_number, addresses)})


def _by_number(address: str) -> str:
    host, _, port = address.rpartition(":")
    return f"127.0.0.1:{port}" if host in ("localhost", "::1") else address


async def _until_ended(work: Awaitable[Report], relay: Relay, most_idle: float) -> Report | None:
    """None if the worker hangs, or goes on after its episode has ended."""
    working, ended = asyncio.ensure_future(work), asyncio.ensure_future(relay.has_ended.wait())
    relay.touch()
    try:
        while not (working.done() or ended.done()) and relay.idle_for() < most_idle:
            await asyncio.wait([working, ended], timeout=most_idle - relay.idle_for(), return_when="FIRST_COMPLETED")
        if ended.done():
            await asyncio.wait([working], timeout=GRACE)
        return working.result() if working.done() else None
    finally:
        working.cancel()
        ended.cancel()


def _read_job(options: ExternalOptions) -> Job:
    if bool(options.call) == bool(options.command):
        raise InputError("Write external:call=FILE.py:function, or external:command=PROGRAM, and not both.")
    if options.command:
        if options.python:
            raise InputError("python= is for call=. With command=, name that Python in the command itself.")
        try:
            program, *arguments = shlex.split(options.command)
        except ValueError as error:
            raise InputError(f"command={options.command} cannot be read ({error}). Quote it as in a shell.") from None
        return Job(command=[_find_program(program, "command="), *arguments])
    module, _, function = str(options.call).rpartition(":")
    if not (module and function.replace(".", "_").isidentifier()):
        raise InputError(f"call={options.call} names no function. Write call=FILE.py:function.")
    job = Job(module, function)
    if not module.endswith(".py"):
        return job
    if not (file := Path(module).expanduser()).is_file():
        raise InputError(f"There is no file {module}. Check the path.")
    return replace(job, module=str(file.absolute()))


def _find_program(name: str, option: str) -> str:
    if (found := shutil.which(Path(name).expanduser() if name.startswith("~") else name)) is None:
        raise InputError(f"{name}, in {option}, is not a program that can be run. Give its whole path.")
    return str(Path(found).absolute())  # not resolved: a virtual environment's Python is a link
