"""`planfirst.audit`, and the `Audit` that it gives."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict

from planfirst.errors import InputError
from planfirst.experiments.audit import wording
from planfirst.experiments.audit.findings import Findings, examine
from planfirst.experiments.setup.traffic import read_traces
from planfirst.models import prices
from planfirst.util.activity import working
from planfirst.util.machine import collecting_rarely


class Audit:
    """Get one from `planfirst.audit`. It has `totals`, `savings` by change, `advice` and `command`.

    `findings` holds all that `json()` gives, in which null means not known:

    - `totals`: `conversations`, `turns`, `model_calls`, `tool_calls`, `input_tokens`, `cached_tokens`, `output_tokens`,
      `cost_usd`, `calls_without_usage` and `calls_without_content`.
    - `whole_cost_usd`: the bill with an estimate for the calls that have no usage. Savings are of this.
    - `files`, `skipped`; `models`, `sources`, `cache`; `tools`, `unused_tools`, `faults`; `dependencies`.
    - `savings`: for each `change` (`parallel`, `plan`, `script`, `cache`, `tools`, `results` or `model`), the `low` and
      `high` of `cost_usd`, `cost_share`, `tokens_share`, `model_calls_share`, `waiting_share` and `tokens_after`.
    - `advice`: its `sentence`, `change` and `command`, the `ceiling` on what a switch could save, and its `action`:
      `try`, `keep`, `measure`, `record_more` or `record_content`.
    """

    def __init__(self, findings: Findings, paths: Sequence[str | os.PathLike[str]]) -> None:
        self.findings = findings
        self.totals = findings.totals
        self.savings = {saving.change: saving for saving in findings.savings}
        self.advice = wording.advice(findings)
        self.command = wording.command(findings, list(map(str, paths)))

    def __str__(self) -> str:
        return "\n".join([*wording.what_was_read(self.findings), self.advice, self.command])

    def json(self) -> str:
        """All of the findings, for a program."""
        document = asdict(self.findings)
        document["advice"] |= {"sentence": self.advice, "command": self.command}
        for saving in document["savings"]:
            saving["assumption"] = wording.ASSUMPTIONS[saving["change"]]
        return json.dumps(document, indent=2)

    def html(self) -> str:
        """A page in the report's design."""
        from planfirst.experiments.audit.page import audit_page

        return audit_page(self.findings, self.command)


def audit(
    *paths: str | os.PathLike[str], price: str | None = None, price_as: str | None = None, agent: str | None = None
) -> Audit:
    """Read an agent's traces, and forecast what each change could save. It calls no model and no tool.

    A path is a file, a folder of them, or a run of `planfirst compare`, of which `agent` chooses one agent.
    """
    if not paths:
        raise InputError("Give a file or a folder of traces.")
    if price:
        prices.given_price(price)  # a mistake is refused before the reading
    other_price = prices.price_as(price_as) if price_as else None
    with collecting_rarely():
        traces = read_traces(paths, agent)
        with working("Adding it up"):
            return Audit(examine(traces, price, other_price), paths)
