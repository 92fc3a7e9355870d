"""`planfirst.audit`, and the `Audit` that it gives."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from planfirst.errors import InputError
from planfirst.experiments.audit import wording
from planfirst.experiments.audit.findings import Findings, examine
from planfirst.experiments.audit.runs import read_run
from planfirst.experiments.storage.database import FILE_NAME
from planfirst.models import prices
from planfirst.models.providers import read_environment
from planfirst.traces.files import files_in
from planfirst.traces.reading import Reading
from planfirst.util.activity import working
from planfirst.util.machine import collecting_rarely


class Audit:
    """Get one from `planfirst.audit`. `findings` holds all that `json()` gives."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.totals = findings.totals
        self.savings = {saving.change: saving for saving in findings.savings}
        self.advice = wording.advice(findings)
        self.command = wording.command(findings)

    def __str__(self) -> str:
        return "\n".join([*wording.what_was_read(self.findings), self.advice, self.command])

    def json(self) -> str:
        document = asdict(self.findings)
        document["advice"] |= {"sentence": self.advice, "command": self.command}
        for saving in document["savings"]:
            saving["assumption"] = wording.ASSUMPTIONS[saving["change"]]
        return json.dumps(document, indent=2)

    def html(self) -> str:
        """A page in the report's design."""
        from planfirst.experiments.audit.page import audit_page

        return audit_page(self.findings)


def audit(
    *paths: str | os.PathLike[str], price: str | None = None, price_as: str | None = None, agent: str | None = None
) -> Audit:
    """Read an agent's traces, and forecast what each change could save. It calls no model and no tool.

    A path is a file, a folder of them, or a run of `planfirst compare`, of which `agent` chooses one agent.
    """
    if not paths:
        raise InputError("Give a file or a folder of traces.")
    read_environment()  # so that no secret in it is shown
    if price:
        prices.given_price(price)  # a mistake is refused before the reading
    other_price = prices.price_as(price_as) if price_as else None
    files = files_in(Path(path).expanduser() for path in paths)
    runs = {file.parent for file in files if file.name == FILE_NAME}
    if agent and not runs:
        raise InputError("--agent chooses among the agents of a run, and no path is one. Remove it.")

    reading = Reading()
    known_prices: dict[str, prices.Price | None] = {}
    with collecting_rarely():
        for file in files:
            with working(f"Reading {file}"):
                if file.name == FILE_NAME:
                    known_prices |= read_run(file.parent, agent, reading)
                elif runs.isdisjoint(file.parents):  # a run's other files repeat it
                    reading.read_file(file)
        with working("Adding it up"):
            return Audit(examine(reading, known_prices, price, other_price))
