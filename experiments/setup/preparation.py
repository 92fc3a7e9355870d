"""Load and validate the tasks, agents, models and tools. All input is read here, before any money is spent."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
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
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.material import (
    answer_length,
    examples_for,
    instructions_for,
    load_tasks,
    reordered,
    with_scoring,
    without_learnt_tasks,
)
from planfirst.experiments.setup.models import check_base_url, read_models
from planfirst.experiments.setup.permission import AskPermission, permit
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.setup.varying import varied_agents, with_sampling
from planfirst.experiments.storage.manifest import Defaults, RunManifest, check_min_score
from planfirst.faults.spec import read_fault, sweep
from planfirst.models.model import Model
from planfirst.models.prices import Price, given_price, price_as
from planfirst.models.providers import read_environment
from planfirst.prompts import Prompts, read_prompts
from planfirst.task_input import WORKER
from planfirst.tasks.scoring import RULES_VERSION, check_scorable, read_scoring
from planfirst.tasks.states import without_text_states
from planfirst.tasks.suite import Suite, slices
from planfirst.tools.catalogue import ToolLoader
from planfirst.tools.corpus import Corpus
from planfirst.tools.distractors import distractors
from planfirst.tools.worker import worker
from planfirst.toolspec import Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.text import digest
from planfirst.util.user_code import UserCode


def prepare(
    settings: Settings,
    loop: BackgroundLoop,
    resumed: RunManifest | None = None,
    models: dict[str, Model] | None = None,
    ask: AskPermission | None = None,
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

    stored = resumed.defaults if resumed else Defaults()
    suite = without_learnt_tasks(load_tasks(settings, code), settings)
    settings = settings.model_copy(update={"by": settings.by or suite.by})
    if settings.by:
        slices(suite.tasks, settings.by)
    scoring = read_scoring(settings.scorer or suite.scorer, suite.tasks, settings.judge, settings.model[0], code)
    suite = with_scoring(scoring, suite, settings)
    settings = _with_user_model(settings, suite, resumed)
    if suite.observation_limit and "observation_limit" not in settings.model_fields_set:
        settings = settings.model_copy(update={"observation_limit": suite.observation_limit})
    models = models or _load_models(settings, agents.values(), scoring.judge_models, resumed)
    agents = {label: _with_varied_models(config, models) for label, config in agents.items()}
    for external in filter(None, (config.external for config in agents.values())):
        external.model_addresses = [model.address for model in models.values() if model.address]
    shown_price = _shown_price(settings, models)

    corpus = Corpus(suite.corpus) if suite.corpus else None
    tools = ToolLoader(corpus, loop, code).load(suite.tools, settings.tools)
    read_environment()  # the user's files may have loaded more secrets
    tools, settings = permit(tools, settings, ask)
    most_distractors = max(
        config.varied_settings.get("distractor_tools", settings.distractor_tools) for config in agents.values()
    )
    added_tools = _added_tools(tools, max(most_distractors, settings.distractor_tools))
    has_state = any(map(scoring.needs_state, suite.tasks)) and (any(t.read_state for t in tools) or suite.has_state())
    if not has_state:
        suite = replace(suite, tasks=without_text_states(suite.tasks))
    defaults = choose_defaults(stored, settings.tasks, suite, tools, added_tools)
    settings = settings.model_copy(update={"answers": answer_length(settings, suite, scoring, resumed)})

    def shaped(varied: Mapping[str, Any]) -> Experiment:
        own = settings.model_copy(update={name: value for name, value in varied.items() if name != "wording"})
        prompts = Prompts(read_prompts(own.prompts), suite.kind, defaults.prompts, full=own.answers == "full")
        own_suite = replace(
            suite,
            examples=reordered(examples_for(defaults, [*suite.world_tools, *tools], own), varied.get("wording", 1)),
            instructions=instructions_for(defaults, own),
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
    check_tools(experiment.tools, suite)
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


def _with_rates(tools: list[Tool], rates: dict[str, int]) -> list[Tool]:
    check_tool_names(rates, tools, "--tool-rpm")
    rates = {name.casefold(): rpm for name, rpm in rates.items()}
    return [replace(tool, rpm=rates.get(tool.name.casefold(), tool.rpm)) for tool in tools]
