"""Load and validate the tasks, agents, models and tools. All input is read here, before any money is spent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from planfirst.agents.config import AgentConfig, read_agents
from planfirst.errors import InputError
from planfirst.experiments.setup.checks import (
    check_agent,
    check_has_questions,
    check_native_calls,
    check_pair,
    check_tool_names,
    check_tool_rules,
    check_tools,
)
from planfirst.experiments.setup.defaults import choose_defaults, described
from planfirst.experiments.setup.models import check_base_url, read_models
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.manifest import Defaults, RunManifest
from planfirst.faults.spec import FaultSpec, read_fault, sweep
from planfirst.models.model import Model
from planfirst.models.prices import Price, given_price, price_as
from planfirst.models.providers import read_environment
from planfirst.prompts import Prompts, read_prompts
from planfirst.spec import split_spec
from planfirst.task_input import WORKER, Example, TaskInput
from planfirst.tasks.catalogue import SUITES, is_own_environment, load_suite
from planfirst.tasks.examples import read_examples, with_full_answer
from planfirst.tasks.scoring import RULES_VERSION, Scoring, check_scorable, read_scoring, wants_full_answers
from planfirst.tasks.states import without_text_states
from planfirst.tasks.suite import READER_VERSION, Draw, Suite, Task, World, slices
from planfirst.tools.catalogue import ToolLoader
from planfirst.tools.corpus import Corpus
from planfirst.tools.distractors import distractors
from planfirst.tools.documents import documents
from planfirst.tools.worker import worker
from planfirst.toolspec import Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.files import read_text
from planfirst.util.text import digest
from planfirst.util.user_code import UserCode


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    suite: Suite
    agents: dict[str, AgentConfig]
    faults: dict[str, FaultSpec]
    models: dict[str, Model]  # those of the grid, and any others that an agent names
    tools: list[Tool]
    scoring: Scoring
    prompts: Prompts
    shown_price: Price | None  # what costs are shown at, in place of each model's own price
    defaults: Defaults
    code: UserCode

    @property
    def all_tools(self) -> list[Tool]:
        return [*self.suite.world_tools, *self.tools]

    def tools_in(self, world: World) -> list[Tool]:
        return [*(described(tool, self.defaults) for tool in world.tools), *self.tools]

    def task_input(self, task: Task, opening: str = "") -> TaskInput:
        suite, question = self.suite, f"{opening}\n{task.question}" if opening else task.question
        if task.dialogue and not task.dialogue.turns:  # that is the user's scenario
            question = ""
        max_steps = self.settings.max_steps or task.max_steps or suite.max_steps
        return TaskInput(question, suite.instructions, suite.examples, max_steps, suite.kind, task.stub)

    def prompts_of(self, agent: str) -> Prompts:
        own = self.agents[agent].prompts
        if not own:
            return self.prompts
        return Prompts({**self.prompts.replaced, **own}, self.suite.kind, self.defaults.prompts, full=self.prompts.full)

    def draw(self, drawn_before: Sequence[Task] = ()) -> list[Task]:
        """Put the tasks in a seeded order, so that any prefix is a fair sample. Those drawn before come first."""
        stored = {task.id: task for task in drawn_before}
        tasks = [old if (old := stored.get(task.id)) and old.is_reread_as(task) else task for task in self.suite.tasks]
        if not self.suite.shuffled:
            tasks.sort(key=lambda task: digest(self.settings.seed, task.id))
        places = {task.id: place for place, task in enumerate(drawn_before)}
        tasks.sort(key=lambda task: places.get(task.id, len(places)))
        return tasks[: self.settings.limit]


def prepare(
    settings: Settings,
    loop: BackgroundLoop,
    resumed: RunManifest | None = None,
    models: dict[str, Model] | None = None,
) -> Experiment:
    """`resumed` is the manifest of a run that holds work. A cluster's worker is given `models`, as it has no keys."""
    read_environment()  # so that a key that a tool prints is redacted, whichever model is run
    if not resumed:
        check_has_questions(settings)
    code = UserCode()
    agents = read_agents(settings.agents, code, resumed.built_in_agents if resumed else ())
    if settings.until_decided:
        check_pair(settings.until_decided, agents, settings)
    settings = _with_sweep_as_faults(settings)
    faults = {label: read_fault(label) for label in settings.faults}

    stored = resumed.defaults if resumed else Defaults(reader_version=READER_VERSION)
    suite = _load_suite(settings, code, stored.reader_version)
    settings = settings.model_copy(update={"by": settings.by or suite.by})
    if settings.by:
        slices(suite.tasks, settings.by)
    scoring = read_scoring(settings.scorer or suite.scorer, suite.tasks, settings.judge, settings.model[0], code)
    suite = _scored_by(scoring, suite, settings)
    settings = _with_user_model(settings, suite, resumed)
    if suite.observation_limit and "observation_limit" not in settings.model_fields_set:
        settings = settings.model_copy(update={"observation_limit": suite.observation_limit})
    models = models or _load_models(settings, agents.values(), scoring.judge_models, resumed)
    for external in filter(None, (config.external for config in agents.values())):
        external.model_urls = [model.address.base_url for model in models.values() if model.address]
    shown_price = _shown_price(settings, models)

    corpus = Corpus(suite.corpus) if suite.corpus else None
    tools = ToolLoader(corpus, loop, code, only_functions=stored.reader_version == 1).load(suite.tools, settings.tools)
    added_tools = _added_tools(tools, settings)
    has_state = any(map(scoring.needs_state, suite.tasks)) and (any(t.read_state for t in tools) or suite.has_state())
    if not has_state:
        suite = replace(suite, tasks=without_text_states(suite.tasks))
    defaults = choose_defaults(stored, settings.tasks, suite, tools, added_tools)
    settings = settings.model_copy(update={"answers": _answers(settings, suite, scoring, resumed)})
    prompts = Prompts(read_prompts(settings.prompts), suite.kind, defaults.prompts, full=settings.answers == "full")
    suite = replace(
        suite,
        examples=_examples(defaults, [*suite.world_tools, *tools], settings),
        instructions=_instructions(defaults, settings),
        max_steps=defaults.max_steps or suite.max_steps,
        world_tools=[described(tool, defaults) for tool in suite.world_tools],
    )
    tools = _with_rates([described(tool, defaults) for tool in (*tools, *added_tools)], settings.tool_rates())

    experiment = Experiment(
        settings, suite, agents, faults, models, tools, scoring, prompts, shown_price, defaults, code
    )
    _check(experiment, loop)
    for spec in () if settings.dry_run else settings.model:
        check_native_calls(agents.values(), models[spec], resumed)
    if not resumed or resumed.scoring_rules == RULES_VERSION:  # an older run may hold what is now refused
        check_scorable(suite.tasks, scoring, prompts, has_state=has_state)
    return experiment


def _check(experiment: Experiment, loop: BackgroundLoop) -> None:
    settings, suite = experiment.settings, experiment.suite
    check_tools(experiment.tools, suite, settings)
    # An external agent has tools that we cannot know of, and a rule or a fault may name them.
    knows_all_tools = not any(config.external for config in experiment.agents.values())
    if knows_all_tools:
        check_tool_rules(suite, experiment.all_tools)
        for fault in experiment.faults.values():
            fault.check_tools(experiment.all_tools)
    for config in experiment.agents.values():
        check_agent(config, experiment.all_tools, suite)
    if suite.check and not settings.dry_run:
        loop.run(suite.check())


def _with_sweep_as_faults(settings: Settings) -> Settings:
    """A sweep takes the place of the default faults, and joins any that were asked for."""
    if not settings.sweep:
        return settings
    asked = settings.faults if "faults" in settings.model_fields_set else []
    return settings.model_copy(update={"faults": [*asked, *sweep(settings.sweep)], "sweep": None})


def _load_suite(settings: Settings, code: UserCode, reader_version: int) -> Suite:
    suite = load_suite(settings.tasks, Draw(settings.seed, settings.limit, settings.sandbox, reader_version), code)
    if not settings.corpus:
        return suite
    # The questions may lie among the documents, and they hold the answers.
    own_files = [Path(split_spec(spec)[0]) for spec in (settings.tasks, settings.examples) if isinstance(spec, str)]
    return replace(
        suite, corpus=documents(Path(settings.corpus).expanduser(), own_files, reader_version=reader_version)
    )


def _scored_by(scoring: Scoring, suite: Suite, settings: Settings) -> Suite:
    """A scorer that reads the end state takes the place of a user's environment's own score."""
    if is_own_environment(settings.tasks):
        tasks = [replace(t, scored_by="scorer") if scoring.scorer_for(t).reads_state else t for t in suite.tasks]
        suite = replace(suite, tasks=tasks)
        if scoring.default.reads_state:
            return suite
    if suite.kind != "question" and (settings.scorer or settings.judge):
        flag = "--scorer" if settings.scorer else "--judge"
        raise InputError(f"These tasks are scored by their environment or hidden tests. Drop {flag}.")
    return suite


def _with_user_model(settings: Settings, suite: Suite, resumed: RunManifest | None) -> Settings:
    """One model plays the user for the whole grid, even if others are added to it."""
    if not any(task.has_simulated_user for task in suite.tasks):
        if settings.user_model:
            raise InputError(
                "No task has a simulated user. Give each a scenario in a `user` column, or drop --user-model."
            )
        return settings
    stored = resumed.settings.get("user_model") if resumed else None
    return settings.model_copy(update={"user_model": settings.user_model or stored or settings.model[0]})


def _answers(settings: Settings, suite: Suite, scoring: Scoring, resumed: RunManifest | None) -> str:
    if settings.answers:
        return settings.answers
    if resumed:
        return resumed.answers
    is_built_in = isinstance(settings.tasks, str) and split_spec(settings.tasks)[0] in SUITES
    if is_built_in:
        return "full" if any(task.dialogue for task in suite.tasks) else "short"
    return "full" if wants_full_answers(suite.tasks, scoring) else "short"


def _load_models(
    settings: Settings, agents: Iterable[AgentConfig], judges: Sequence[str], resumed: RunManifest | None
) -> dict[str, Model]:
    specs = [*settings.model, *(spec for agent in agents for spec in agent.other_models), *judges]
    specs += [settings.user_model] if settings.user_model else []
    models = read_models(specs, settings, resumed)
    check_base_url(settings, models.values())
    if not settings.dry_run:
        for model in models.values():
            model.check_key()
    return models


def _shown_price(settings: Settings, models: Mapping[str, Model]) -> Price | None:
    all_embedded = not any(model.address for model in models.values())
    if settings.price_as:
        return price_as(settings.price_as)
    # Where nothing is billed, a price can only be a what-if.
    return given_price(settings.price) if settings.price and all_embedded else None


def _added_tools(tools: Sequence[Tool], settings: Settings) -> list[Tool]:
    added = distractors(settings.distractor_tools)
    if all(tool.name.casefold() != WORKER.casefold() for tool in tools):
        added.append(worker())
    return added


def _examples(defaults: Defaults, tools: Sequence[Tool], settings: Settings) -> tuple[Example, ...]:
    examples = defaults.examples or ()
    if settings.answers == "full":
        examples = tuple(map(with_full_answer, examples))
    if settings.examples:
        examples = read_examples(Path(settings.examples).expanduser())
        check_tool_names((step.tool for example in examples for step in example.steps), tools, settings.examples)
    # Earlier releases made an example for each of the user's tools, so a program may ask for more than there are.
    if (settings.shots or 0) > len(examples) and not any(example.made_up_tools for example in examples):
        raise InputError(f"--shots {settings.shots} is more than the {len(examples)} worked examples. Lower it.")
    return examples[: settings.shots]


def _instructions(defaults: Defaults, settings: Settings) -> str:
    instructions = defaults.instructions or ""
    if not settings.instructions:
        return instructions
    return f"{instructions}\n{read_text(Path(settings.instructions).expanduser())}".strip()


def _with_rates(tools: list[Tool], rates: dict[str, int]) -> list[Tool]:
    check_tool_names(rates, tools, "--tool-rpm")
    rates = {name.casefold(): rpm for name, rpm in rates.items()}
    return [replace(tool, rpm=rates.get(tool.name.casefold(), tool.rpm)) for tool in tools]
