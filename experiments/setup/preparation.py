"""Load and validate the tasks, agents, models and tools. All input is read here, before any money is spent."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

from planfirst.errors import InputError, unknown
from planfirst.experiments.setup.checks import (
    check_agent,
    check_has_questions,
    check_pair,
    check_race,
    check_tool_rules,
    check_tools,
)
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.gating import with_tasks_of_base
from planfirst.experiments.setup.lineup import check_files, read_agents, with_settings_of_files
from planfirst.experiments.setup.material import (
    answer_length,
    defaults_of,
    load_tasks,
    with_scoring,
    without_learnt_tasks,
)
from planfirst.experiments.setup.permission import AskPermission, permit
from planfirst.experiments.setup.replaying import Recordings, check_replayable, settings_for_replay, without_prices_of
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.setup.varying import read_axes, varied_agents, with_sampling
from planfirst.experiments.storage.manifest import RunManifest, check_min_score
from planfirst.faults.spec import read_fault, sweep
from planfirst.models.model import Model
from planfirst.models.prices import Price, given_price, price_as
from planfirst.models.providers import read_environment
from planfirst.prompts import Prompts, read_prompts
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defaults import Defaults, fill_defaults
from planfirst.runtime.defining import WORDING, settings_of
from planfirst.runtime.loaded import load_agent
from planfirst.runtime.models import check_base_url, check_native_calls, read_models
from planfirst.runtime.tools import describe_tools, load_tools, offer_tools
from planfirst.tasks.scoring import check_scorable, read_scoring
from planfirst.tasks.states import without_text_states
from planfirst.tasks.suite import Suite, Task, slices
from planfirst.toolspec import Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.user_code import UserCode


def prepare(
    settings: Settings,
    loop: BackgroundLoop,
    resumed: RunManifest | None = None,
    models: dict[str, Model] | None = None,
    ask: AskPermission | None = None,
    tasks_of_base: Sequence[Task] = (),
    other_models: Sequence[str] = (),
) -> Experiment:
    """`resumed` is the manifest of a run that holds work. A cluster's worker is given `models`, as it has no keys."""
    read_environment()  # so that a key that a tool prints is redacted, whichever model is run
    if settings.traces:
        settings = settings_for_replay(settings)
    elif not resumed:
        check_has_questions(settings)
    check_min_score(settings.min_score)
    code = UserCode()
    agents = read_agents(settings, code, resumed.built_in_agents if resumed else ())
    settings = _with_sweep_as_faults(with_settings_of_files(settings, agents.values()))
    check_files(settings, agents.values(), resumed)
    axes = read_axes(settings.vary)
    agents, variants = varied_agents(agents, axes)
    if WORDING in axes and (settings.race or settings.until_decided):
        raise InputError("--vary wording needs every agent to finish every task. Drop --race and --until-decided.")
    if settings.traces:
        check_replayable(agents.values())
    elif settings.current and settings.current not in (*agents, *(resumed.agents if resumed else ())):
        raise unknown("agent in --current:", settings.current, agents)
    if settings.until_decided:
        check_pair(settings.until_decided, agents, settings)
    faults = {label: read_fault(label) for label in settings.faults}

    recordings = None
    if settings.traces:
        recordings = Recordings(settings, load_tools(settings, None, loop, code, are_all=False))
    suite = recordings.suite if recordings else load_tasks(settings, agents.values(), code)
    if tasks_of_base:
        suite = with_tasks_of_base(suite, tasks_of_base)
    suite, learnt_from = without_learnt_tasks(suite, agents.values(), settings)
    settings = settings.model_copy(update={"by": settings.by or suite.by})
    if settings.by:
        slices(suite.tasks, settings.by)
    scoring = read_scoring(settings.scorer or suite.scorer, suite.tasks, settings.judge, settings.model[0], code)
    suite = with_scoring(scoring, suite, settings)
    settings = _with_user_model(settings, suite, resumed)
    if resumed and "observation_limit" not in settings.model_fields_set:
        settings = settings.model_copy(update={"observation_limit": resumed.settings["observation_limit"]})
    for_calls = without_prices_of(recordings.prices(settings.model), settings) if recordings else settings
    models = models or _load_models(for_calls, agents.values(), [*scoring.judge_models, *other_models], resumed)
    agents = {label: _with_varied_models(config, models) for label, config in agents.items()}
    for external in filter(None, (config.external for config in agents.values())):
        external.model_addresses = [model.address for model in models.values() if model.address]

    has_external = any(config.external for config in agents.values())
    said_to_read, tools = settings.read_only, list[Tool]()
    if not recordings:
        tools = load_tools(settings, suite.corpus, loop, code, suite.tools, are_all=not has_external)
        tools, settings = permit(tools, settings, ask)
    has_state = any(map(scoring.needs_state, suite.tasks)) and (any(t.read_state for t in tools) or suite.has_state())
    if not has_state:
        suite = replace(suite, tasks=without_text_states(suite.tasks))
    stored = resumed.defaults if resumed else Defaults()
    if recordings:
        chosen = stored if resumed else recordings.defaults
        settings = settings.model_copy(update={"answers": settings.answers or recordings.answers})
    else:
        chosen = defaults_of(suite, stored, settings, scoring)
    settings = settings.model_copy(update={"answers": answer_length(settings, suite, scoring, resumed)})
    distractors = max(settings.distractor_tools, *(settings_of(c, settings).distractor_tools for c in agents.values()))
    defaults = fill_defaults(chosen, tools, distractors, suite.kind, suite.world_tools)

    experiment = Experiment(
        settings=settings,
        suite=replace(suite, world_tools=describe_tools(suite.world_tools, defaults.tools)),
        agents={
            label: load_agent(config, settings, defaults, tools, suite.kind, suite.world_tools)
            for label, config in agents.items()
        },
        variants=variants,
        faults=faults,
        models=models,
        tools=offer_tools(tools, settings.distractor_tools, defaults.tools, settings.tool_rates()),
        said_to_read=said_to_read,
        scoring=scoring,
        prompts=Prompts(read_prompts(settings.prompts), suite.kind, defaults.prompts, full=settings.answers == "full"),
        shown_price=_shown_price(settings, models),
        defaults=defaults,
        code=code,
        recordings=recordings,
        learnt_from=tuple(task.asked for task in learnt_from),
    )
    _check(experiment, loop)
    check_scorable(suite.tasks, scoring, experiment.prompts, has_state=has_state)
    return experiment


def _check(experiment: Experiment, loop: BackgroundLoop) -> None:
    settings, suite, configs = experiment.settings, experiment.suite, experiment.configs
    if missing := set(settings.skip_tasks) - {task.id for task in suite.tasks}:
        raise InputError(f"There is no task {min(missing)!r}, which --skip-tasks names. Check its id, and --limit.")
    if settings.skip_tasks and not experiment.draw():
        raise InputError("--skip-tasks leaves no task. Name fewer, or raise --limit.")
    check_tools(experiment.tools, suite)
    # An external agent has tools that we cannot know of, and a rule or a fault may name them.
    if not any(config.external for config in configs):
        check_tool_rules(suite, experiment.all_tools)
        for fault in experiment.faults.values():
            fault.check_tools(experiment.all_tools)
    check_race(settings, suite, experiment.agents)
    for config in configs:
        check_agent(config, suite)
    if settings.dry_run:
        return
    if suite.check:
        loop.run(suite.check())
    for config, spec in product(configs, settings.model):
        check_native_calls(config, experiment.models[spec])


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
    settings: Settings, agents: Collection[AgentConfig], others: Sequence[str], resumed: RunManifest | None
) -> dict[str, Model]:
    specs = [*settings.model, *(spec for agent in agents for spec in agent.other_models), *others]
    specs += [settings.user_model] if settings.user_model else []
    embedders = [spec for agent in agents for spec in agent.embedding_models if spec not in specs]
    models = read_models([*specs, *embedders], settings, resumed.apis if resumed else {}, embedders)
    for agent in agents:
        varied = (with_sampling(models[spec], agent.own_settings) for spec in (*settings.model, *agent.other_models))
        models |= {model.spec: model for model in varied}
    check_base_url(settings, models.values())
    if not settings.dry_run:
        for model in models.values():
            model.check_key()
    return models


def _with_varied_models(config: AgentConfig, models: Mapping[str, Model]) -> AgentConfig:
    """The models that its options name are sampled as its own is."""
    named = {name: spec for name in config.architecture.model_options if (spec := config.options[name])}
    varied = {name: with_sampling(models[spec], config.own_settings).spec for name, spec in named.items()}
    return replace(config, options={**config.options, **varied})


def _shown_price(settings: Settings, models: Mapping[str, Model]) -> Price | None:
    all_embedded = not any(model.address for model in models.values())
    if settings.price_as:
        return price_as(settings.price_as)
    # Where nothing is billed, a price can only be a what-if.
    return given_price(settings.price) if settings.price and all_embedded else None
