"""`planfirst check`."""

import asyncio
from typing import Any

from planfirst.experiments.cli.terminal import say
from planfirst.experiments.report.figures import dollars
from planfirst.experiments.setup.settings import read_settings
from planfirst.models.apis.server import Server
from planfirst.models.check import ModelCheck
from planfirst.models.client import ModelClient
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.runtime.models import check_base_url, read_models
from planfirst.util.activity import working
from planfirst.util.text import plural, scrub

RETRIES = 2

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
            passed.append(asyncio.run(_check(model, address)))
    return 0 if all(passed) else 1


async def _check(model: Model, address: Address) -> bool:
    where = address.base_url if model.address else "this machine"
    say(f"{model.spec}, through the {model.api} API at {where}", "bold")
    api = Server(model, address)
    check, passed = ModelCheck(ModelClient(model, api, retries=RETRIES)), True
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
