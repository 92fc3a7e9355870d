"""`planfirst check`."""

import asyncio
from contextlib import suppress
from typing import Any

from planfirst.episode import Episode
from planfirst.errors import RunStopped
from planfirst.experiments.cli.terminal import say
from planfirst.experiments.report.figures import dollars
from planfirst.experiments.setup.forecast import FirstRequest
from planfirst.experiments.setup.settings import read_settings
from planfirst.messages import Request
from planfirst.models.apis.server import Server
from planfirst.models.check import ModelCheck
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

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


def check_command(**given: Any) -> int:
    settings = read_settings(given)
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
    return 0 if all(passed) else 1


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
            say(scrub(f"{finding.outcome:<8}{finding.subject}: {finding.detail}"), _STYLES[finding.outcome])
            passed &= finding.outcome != "failed"
    finally:
        await api.close()
    tokens = sum(reply.usage.input + reply.usage.output for reply in check.replies)
    cost = "" if check.dollars is None else f", for {dollars(check.dollars)}"
    say(f"This check used {plural(len(check.replies), 'call')} and {tokens:,} tokens{cost}.\n", "dim")
    return passed
