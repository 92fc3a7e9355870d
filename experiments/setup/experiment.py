"""Load and validate the tasks, agents, models and tools. All input is read here, before any money is spent."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from planfirst.agents.config import AgentConfig, read_agents
from planfirst.errors import InputError
from planfirst.experiments.setup.checks import (
    check_agent,
    check_has_questions,
    check_native_calls,
    check_pair,
    check_race,
    check_tool_names,
    check_tool_rules,
    check_tools,
)
from planfirst.experiments.setup.defaults import choose_defaults, described
from planfirst.experiments.setup.models import check_base_url, read_models
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.setup.varying import varied_agents, with_sampling
from planfirst.experiments.storage.manifest import Defaults, RunManifest, Variant, check_min_score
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
from planfirst.util.text import digest, fold, plural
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
    variants: dict[str, Variant] = field(default_factory=dict)  # by the agent's label
    # The experiment as the agents with each combination of varied settings meet it. See `for_agent`.
    shapes: dict[str, "Experiment"] = field(default_factory=dict)
    varied_settings: Mapping[str, Any] = field(default_factory=dict)

    def for_agent(self, label: str) -> "Experiment":
        """With the settings that --vary gives this agent."""
        shape = self.shapes.get(digest(self.agents[label].varied_settings))
        return replace(shape, agents=self.agents, models=self.models) if shape else self

    def model_for(self, spec: str) -> str:
        return with_sampling(self.models[spec], self.varied_settings).spec

    @property
    def tools_of_any_agent(self) -> list[Tool]:
        return list({tool.name: tool for each in (self, *self.shapes.values()) for tool in each.all_tools}.values())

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
        own, wording = self.agents[agent].prompts, self.varied_settings.get("wording", 1)
        if not own and wording == 1:
            return self.prompts
        replaced = {**self.prompts.replaced, **own}
        return Prompts(replaced, self.suite.kind, self.defaults.prompts, full=self.prompts.full, wording=wording)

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
    check_min_score(settings.min_score)
    code = UserCode()
    agents = read_agents(settings.agents, code, resumed.built_in_agents if resumed else ())
    agents, variants = varied_agents(agents, settings)
    if settings.until_decided:
        check_pair(settings.until_decided, agents, settings)
    settings = _with_sweep_as_faults(settings)
    faults = {label: read_fault(label) for label in settings.faults}

    stored = resumed.defaults if resumed else Defaults(reader_version=READER_VERSION)
    suite = _without_learnt_tasks(_load_suite(settings, code, stored.reader_version), settings)
    settings = settings.model_copy(update={"by": settings.by or suite.by})
    if settings.by:
        slices(suite.tasks, settings.by)
    scoring = read_scoring(settings.scorer or suite.scorer, suite.tasks, settings.judge, settings.model[0], code)
    suite = _scored_by(scoring, suite, settings)
    settings = _with_user_model(settings, suite, resumed)
    if suite.observation_limit and "observation_limit" not in settings.model_fields_set:
        settings = settings.model_copy(update={"observation_limit": suite.observation_limit})
    models = models or _load_models(settings, agents.values(), scoring.judge_models, resumed)
    agents = {label: _with_varied_models(config, models) for label, config in agents.items()}
    for external in filter(None, (config.external for config in agents.values())):
        external.model_urls = [model.address.base_url for model in models.values() if model.address]
    shown_price = _shown_price(settings, models)

    corpus = Corpus(suite.corpus) if suite.corpus else None
    tools = ToolLoader(corpus, loop, code, only_functions=stored.reader_version == 1).load(suite.tools, settings.tools)
    most_distractors = max(
        config.varied_settings.get("distractor_tools", settings.distractor_tools) for config in agents.values()
    )
    added_tools = _added_tools(tools, max(most_distractors, settings.distractor_tools))
    has_state = any(map(scoring.needs_state, suite.tasks)) and (any(t.read_state for t in tools) or suite.has_state())
    if not has_state:
        suite = replace(suite, tasks=without_text_states(suite.tasks))
    defaults = choose_defaults(stored, settings.tasks, suite, tools, added_tools)
    settings = settings.model_copy(update={"answers": _answers(settings, suite, scoring, resumed)})

    def shaped(varied: Mapping[str, Any]) -> Experiment:
        own = settings.model_copy(update={name: value for name, value in varied.items() if name != "wording"})
        prompts = Prompts(read_prompts(own.prompts), suite.kind, defaults.prompts, full=own.answers == "full")
        own_suite = replace(
            suite,
            examples=_reordered(_examples(defaults, [*suite.world_tools, *tools], own), varied.get("wording", 1)),
            instructions=_instructions(defaults, own),
            max_steps=defaults.max_steps or suite.max_steps,
            world_tools=[described(tool, defaults) for tool in suite.world_tools],
        )
        offered = [described(tool, defaults) for tool in (*tools, *_added_tools(tools, own.distractor_tools))]
        offered = _with_rates(offered, own.tool_rates())
        parts = (own, own_suite, agents, faults, models, offered, scoring, prompts, shown_price, defaults, code)
        return Experiment(*parts, varied_settings=varied)

    combinations = {digest(config.varied_settings): config.varied_settings for config in agents.values()}
    shapes = {key: shaped(varied) for key, varied in combinations.items() if varied}
    experiment = replace(shaped({}), variants=variants, shapes=shapes)
    _check(experiment, loop)
    for spec in () if settings.dry_run else settings.model:
        check_native_calls(agents.values(), models[spec], resumed)
    if not resumed or resumed.scoring_rules == RULES_VERSION:  # an older run may hold what is now refused
        check_scorable(suite.tasks, scoring, experiment.prompts, has_state=has_state)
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
    check_race(settings, suite, experiment.agents)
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


def _without_learnt_tasks(suite: Suite, settings: Settings) -> Suite:
    """An agent that is shown a task's solution has not solved it."""
    examples = read_examples(Path(settings.examples).expanduser()) if settings.examples else ()
    learnt = {fold(example.question) for example in examples if example.learnt}
    tasks = [task for task in suite.tasks if fold(task.question) not in learnt] if learnt else suite.tasks
    if not tasks:
        raise InputError(f"{settings.examples} was learnt from all of these tasks, so none is left. Add some.")
    if left_out := len(suite.tasks) - len(tasks):
        warnings.warn(f"Left out, since the examples were learnt from them: {plural(left_out, 'task')}.", stacklevel=1)
    return replace(suite, tasks=tasks)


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
    settings: Settings, agents: Collection[AgentConfig], judges: Sequence[str], resumed: RunManifest | None
) -> dict[str, Model]:
    specs = [*settings.model, *(spec for agent in agents for spec in agent.other_models), *judges]
    specs += [settings.user_model] if settings.user_model else []
    models = read_models(specs, settings, resumed)
    for agent in agents:
        varied = (with_sampling(models[spec], agent.varied_settings) for spec in (*settings.model, *agent.other_models))
        models |= {model.spec: model for model in varied}
    check_base_url(settings, models.values())
    if not settings.dry_run:
        for model in models.values():
            model.check_key()
    return models


def _with_varied_models(config: AgentConfig, models: Mapping[str, Model]) -> AgentConfig:
    """The models that its options name are sampled as its own is."""
    named = {name: spec for name in config.architecture.model_options if (spec := config.options[name])}
    varied = {name: with_sampling(models[spec], config.varied_settings).spec for name, spec in named.items()}
    return replace(config, options={**config.options, **varied})


def _shown_price(settings: Settings, models: Mapping[str, Model]) -> Price | None:
    all_embedded = not any(model.address for model in models.values())
    if settings.price_as:
        return price_as(settings.price_as)
    # Where nothing is billed, a price can only be a what-if.
    return given_price(settings.price) if settings.price and all_embedded else None


def _added_tools(tools: Sequence[Tool], distractor_count: int) -> list[Tool]:
    added = distractors(distractor_count)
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


def _reordered(examples: tuple[Example, ...], wording: int) -> tuple[Example, ...]:
    middle = len(examples) // 2
    return {1: examples, 2: examples[::-1], 3: examples[middle:] + examples[:middle]}[wording]


def _instructions(defaults: Defaults, settings: Settings) -> str:
    instructions = defaults.instructions or ""
    if not settings.instructions:
        return instructions
    return f"{instructions}\n{read_text(Path(settings.instructions).expanduser())}".strip()


def _with_rates(tools: list[Tool], rates: dict[str, int]) -> list[Tool]:
    check_tool_names(rates, tools, "--tool-rpm")
    rates = {name.casefold(): rpm for name, rpm in rates.items()}
    return [replace(tool, rpm=rates.get(tool.name.casefold(), tool.rpm)) for tool in tools]
