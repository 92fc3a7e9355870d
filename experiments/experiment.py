"""Settings made real. All input is read and checked here, before any money is spent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from planfirst.briefing import Briefing
from planfirst.errors import InputError, unknown
from planfirst.experiments.contenders import Contender, read_contender
from planfirst.experiments.models import Model, read_model
from planfirst.experiments.settings import Settings
from planfirst.models.prices import Price, given_price, price_as
from planfirst.prompts import Prompts
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.scorers import Scorer, read_scorer
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.text import digest
from planfirst.tools.catalogue import load_tools
from planfirst.tools.corpus import Corpus
from planfirst.tools.faults import FaultSpec, read_fault, sweep
from planfirst.toolspec import Tool


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    suite: Suite
    agents: dict[str, Contender]
    faults: dict[str, FaultSpec]
    models: dict[str, Model]  # those of the grid, and any others that an agent names
    tools: list[Tool]
    scorer: Scorer
    prompts: Prompts
    shown_price: Price | None  # what costs are shown at, in place of each model's own price

    def briefing(self, task: Task) -> Briefing:
        suite = self.suite
        max_steps = self.settings.max_steps or task.max_steps or suite.max_steps
        return Briefing(task.question, suite.instructions, suite.examples, max_steps)

    def draw(self, drawn_before: Sequence[Task] = ()) -> list[Task]:
        """Tasks in a seeded order, so that any prefix is a fair sample. Those drawn before come first."""
        tasks = list(self.suite.tasks)
        if not self.suite.shuffled:
            tasks.sort(key=lambda task: digest(self.settings.seed, task.id))
        places = {task.id: place for place, task in enumerate(drawn_before)}
        tasks.sort(key=lambda task: places.get(task.id, len(places)))
        return tasks[: self.settings.limit]


def prepare(settings: Settings) -> Experiment:
    contenders = [read_contender(spec) for spec in settings.agents]
    agents = {contender.label: contender for contender in contenders}
    if len(agents) < len(contenders):
        raise InputError("Two agents have the same name. Rename one.")
    if settings.sweep:  # it takes the default faults' place, and joins any that were asked for
        asked = settings.faults if "faults" in settings.model_fields_set else []
        settings = settings.model_copy(update={"faults": [*asked, *sweep(settings.sweep)], "sweep": None})
    faults = {label: read_fault(label) for label in settings.faults}
    specs = [*settings.model, *(spec for agent in contenders for spec in agent.other_models)]
    models = {spec: read_model(spec, settings) for spec in dict.fromkeys(specs)}
    all_embedded = not any(model.address for model in models.values())
    if settings.base_url and all_embedded:
        raise InputError("--base-url needs the name of a model on that server. Add --model NAME.")
    shown_price = price_as(settings.price_as) if settings.price_as else None
    if settings.price and all_embedded:  # nothing is billed, so the price can only be a what-if
        shown_price = shown_price or given_price(settings.price)

    suite = load_suite(settings.tasks, Draw(settings.seed, settings.limit))
    tools = load_tools(suite.tools, settings.tools, Corpus(suite.corpus) if suite.corpus else None)
    for fault in faults.values():
        fault.check_tools(tools)
    tools = _with_rates(tools, settings.tool_rates())
    return Experiment(settings, suite, agents, faults, models, tools, read_scorer(suite.scorer), Prompts(), shown_price)


def _with_rates(tools: list[Tool], rates: dict[str, int]) -> list[Tool]:
    by_name = {tool.name.casefold(): tool for tool in tools}
    for name, rpm in rates.items():
        if name.casefold() not in by_name:
            raise unknown("tool in --tool-rpm:", name, [tool.name for tool in tools])
        by_name[name.casefold()] = replace(by_name[name.casefold()], rpm=rpm)
    return list(by_name.values())
