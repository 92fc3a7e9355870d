"""`planfirst check`."""

import asyncio
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from planfirst.episode import Episode
from planfirst.errors import RunStopped
from planfirst.experiments.api import gather_settings
from planfirst.experiments.cli.questions import ask_permission
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.report.figures import dollars
from planfirst.experiments.runner.comparison import comparing
from planfirst.experiments.runner.trying import try_experiment
from planfirst.experiments.setup.forecast import FirstRequest
from planfirst.experiments.setup.settings import Settings
from planfirst.faults.spec import read_fault
from planfirst.messages import Request
from planfirst.models.apis.server import Server
from planfirst.models.check import Finding, ModelCheck
from planfirst.models.client import ModelClient
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.playing import play
from planfirst.runtime.models import check_base_url, read_models
from planfirst.runtime.shipment import ship_spec
from planfirst.util.activity import working
from planfirst.util.background import BackgroundLoop
from planfirst.util.text import plural, scrub

RETRIES = 2
MAIN_AGENTS = ("react", "rewoo", "code-plan")  # whose prompts ask for a format

_OF_AN_EXPERIMENT = {"tasks", "traces", "agents", "tools", "corpus"}
_ONCE = {"faults": "none", "sweep": None, "repeats": 1, "gate": None, "reuse": None, "out": None, "dry_run": False}
_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


def check_command(file: Path | None, **given: Any) -> int:
    for label in gather_settings(given, file).faults:  # they are not tried, but a misspelt one is named
        read_fault(label)
    settings = gather_settings({**given, **_ONCE}, file)
    if not (file or given.keys() & _OF_AN_EXPERIMENT):
        return 0 if _check_models(settings) else 1
    with TemporaryDirectory() as out, comparing(settings.model_copy(update={"out": out}), ask_permission) as comparison:
        findings: list[Finding] = []

        def report(finding: Finding) -> None:
            findings.append(finding)
            _print(finding)

        with working("Trying each agent on one task"), comparison.session() as session:
            try_experiment(comparison.experiment, session, report)
            spent = session.store.spending()
    _print_cost(spent.calls, spent.input_tokens + spent.output_tokens, spent.dollars)
    return 1 if any(finding.outcome == "failed" for finding in findings) else 0


def _check_models(settings: Settings) -> bool:
    models = read_models(settings.model, settings).values()
    check_base_url(settings, models)
    for model in models:
        model.check_key()
    passed = []
    for model in models:
        with working(f"Trying {model.spec}"), model.served() as address:
            # An embedded model refuses nothing, and would take minutes to read them.
            prompts = {agent: _first_request(agent, model.spec, address) for agent in MAIN_AGENTS if model.address}
            passed.append(asyncio.run(_check(model, address, prompts)))
    return all(passed)


def _first_request(name: str, spec: str, address: Address) -> Request:
    """What an agent would send to this model, for a question that needs one tool."""
    backend = FirstRequest()
    with BackgroundLoop() as loop, suppress(RunStopped):
        agent = ship_spec(name, {"model": [spec], "base_url": address.base_url, "tools": "calculator"}, loop).agent
        episode = Episode(
            agent.task_input("What is 17 times 23?"), spec, backend, agent.toolbox(backend), agent.prompts
        )
        asyncio.run(play(episode, agent.config.agent))
    return backend.request


async def _check(model: Model, address: Address, prompts: dict[str, Request]) -> bool:
    where = address.base_url if model.address else "this machine"
    say(f"{model.spec}, through the {model.api} API at {where}", "bold")
    api = Server(model, address)
    check, passed = ModelCheck(ModelClient(model, api, retries=RETRIES), prompts), True
    try:
        async for finding in check.findings():
            _print(finding)
            passed &= finding.outcome != "failed"
    finally:
        await api.close()
    tokens = sum(reply.usage.input + reply.usage.output for reply in check.replies)
    _print_cost(len(check.replies), tokens, check.dollars)
    return passed


def _print(finding: Finding) -> None:
    say(scrub(f"{finding.outcome:<8}{finding.subject}: {finding.detail}"), _STYLES[finding.outcome])


def _print_cost(calls: int, tokens: int, spent: float | None) -> None:
    cost = "" if spent is None else f", for {dollars(spent)}"
    say(f"This check used {plural(calls, 'call')} and {tokens:,} tokens{cost}.\n", "dim")
