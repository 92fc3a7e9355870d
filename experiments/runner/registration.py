"""Record an experiment in its run's store, whether the run is new or is being resumed."""

import platform
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from planfirst.errors import InputError
from planfirst.experiments.runner.resume import settings_to_store
from planfirst.experiments.setup.changes import check_unchanged
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.storage.manifest import (
    PLAYING_RULES,
    REQUIREMENTS,
    Grid,
    Requirements,
    RunManifest,
    StoppingRule,
    StoredAgent,
    Variant,
)
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.store import Store
from planfirst.models.prices import Price
from planfirst.runtime.loaded import LoadedAgent
from planfirst.tasks.recording import RECORDED
from planfirst.tasks.scoring import RULES_VERSION
from planfirst.tasks.suite import READER_VERSION, Task
from planfirst.util.text import digest

_PACKAGES = ("planfirst", "openai", "anthropic", "genai-prices", "tiktoken", "xllamacpp")


def register_run(experiment: Experiment, store: Store) -> list[Task]:
    """Give the tasks to run."""
    settings, spending = experiment.settings, store.spending()
    fingerprint = check_unchanged(experiment, store)
    if settings.budget and None in (spending.dollars, spending.possibly_billed):
        raise InputError("Earlier calls in this run had no price or no cap, so no --budget can cover them. Drop it.")
    if store.has_manifest():
        store.set_manifest(store.manifest())  # without the secrets that were not known when it was stored
    before, done = store.manifest() if store.has_manifest() else None, store.statuses()
    has_started = bool(done or spending.calls)

    old_tasks = store.tasks() if has_started else []
    tasks = experiment.draw(old_tasks)
    all_tasks = {task.id: task for task in (*old_tasks, *tasks)}.values()
    tool_names = [tool.name for tool in experiment.all_tools]
    reads = [tool.name for tool in experiment.all_tools if not tool.may_write]
    pair = settings.until_decided
    tasks_spec = ", ".join(settings.traces) or (settings.tasks if isinstance(settings.tasks, str) else None)
    grid = _grid(experiment, before.grid if before else Grid([], [], [], 1), done)
    variants = (before.variants if before else {}) | experiment.variants
    agents = (before.agents if before else {}) | {
        label: _stored_agent(agent) for label, agent in experiment.agents.items()
    }
    agents = {label: agents[label] for label in grid.agents}
    recorded = None
    if experiment.recordings:
        agents[RECORDED] = StoredAgent(RECORDED, RECORDED, [])
        if variants:
            variants[RECORDED] = Variant(RECORDED, {}, {})
        recorded = experiment.recordings.agent(grid.models)
        if before and before.recorded and done:
            recorded = replace(recorded, model=before.recorded.model)  # its episodes are stored under that
    manifest = RunManifest(
        started=before.started if before else datetime.now(UTC).isoformat(timespec="seconds"),
        versions=dict(_versions()),
        settings=settings_to_store(settings),
        concurrency=before.concurrency if before else settings.concurrency,
        fingerprint=fingerprint,
        defaults=experiment.defaults,
        grid=grid,
        agents=agents,
        recorded=recorded,
        learnt_from=experiment.learnt_from,
        may_write=experiment.suite.kind != "question" or any(tool.may_write for tool in experiment.all_tools),
        reader_version=READER_VERSION,
        variants={label: variants[label] for label in agents if label in variants},
        is_race=settings.race,
        has_reused=bool(settings.reuse or (before and before.has_reused)),
        playing_rules=before.playing_rules if before and has_started else PLAYING_RULES,
        seed=settings.seed,
        temperature=settings.temperature,
        stopping_rule=StoppingRule((pair[0], pair[1]), settings.model[0]) if pair else None,
        tasks_spec=tasks_spec,
        tasks_hash=digest([(task.id, task.question, task.answers) for task in all_tasks]),
        is_demonstration=tasks_spec == "atlas" and settings.limit is None,
        tools=list(dict.fromkeys(before.tools + tool_names if before else tool_names)),
        read_only=sorted({*reads, *experiment.said_to_read, *(before.read_only if before else ())}),
        unisolated_tools=[tool.name for tool in experiment.tools if tool.writes_for_good],
        model_judged=experiment.scoring.judges_any(experiment.suite.tasks),
        scored_by_world=experiment.suite.kind != "question",
        has_world=experiment.suite.world is not None,
        holds_conversations=all(task.dialogue for task in all_tasks),
        scoring_rules=before.scoring_rules if before and store.has_scored_episodes() else RULES_VERSION,
        answers=settings.answers or "short",
        prices=_prices(experiment, before.prices if before else {}, keep_old=has_started and not settings.price),
        shown_price=experiment.shown_price,
        token_counters={spec: model.counter.name for spec, model in experiment.models.items()},
        requirements=Requirements(**{name: getattr(settings, name) for name in REQUIREMENTS}),
        slice_by=settings.by,
        cache_hit_rate=settings.cache_hit_rate,
    )
    with store.transaction():
        store.set_tasks(all_tasks)
        store.set_manifest(manifest)
    return tasks


def _stored_agent(agent: LoadedAgent) -> StoredAgent:
    known = [tool for tool, text in agent.definition.tool_texts.items() if text.names_fields]
    return StoredAgent(agent.config.spec, agent.config.architecture_name, known)


def _prices(experiment: Experiment, old: dict[str, Price | None], *, keep_old: bool) -> dict[str, Price | None]:
    """A run keeps the rates that it started with, so that its figures never drift."""
    prices = old | {spec: model.price for spec, model in experiment.models.items()}
    if experiment.recordings:
        recorded = experiment.recordings.prices(experiment.settings.model)
        prices |= {name: price or prices.get(name) for name, price in recorded.items()}
    if keep_old:
        prices |= {spec: price for spec, price in old.items() if price}
    return prices


def _grid(experiment: Experiment, old: Grid, done: Collection[Cell]) -> Grid:
    """Each axis keeps the values that already have episodes, and gains those that are asked for now."""

    def axis(name: str, asked: Iterable[str]) -> list[str]:
        wanted = {*asked, *(getattr(cell, name) for cell in done)}
        return list(dict.fromkeys([*(value for value in old.axis(name) if value in wanted), *asked]))

    return Grid(
        axis("agent", experiment.agents),
        axis("model", experiment.settings.model),
        axis("fault", experiment.faults),
        max([experiment.repeats, *(cell.repeat + 1 for cell in done if not experiment.settings.gate)]),
    )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
