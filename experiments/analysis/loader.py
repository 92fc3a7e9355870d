"""Read a stored run into `Results`, in one pass over its traces."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from operator import add
from typing import Any

import pandas as pd

from planfirst.errors import Reason
from planfirst.experiments.analysis.cache_hits import CacheTally, pricing_of
from planfirst.experiments.analysis.causes import calls_with_made_up_ids
from planfirst.experiments.analysis.columns import COLUMNS, EpisodeFacts
from planfirst.experiments.analysis.costs import CacheEstimate, cost_parts, expected_cost
from planfirst.experiments.analysis.external import ProxyUse, used_the_proxy
from planfirst.experiments.analysis.harm import with_needless_writes
from planfirst.experiments.analysis.results import (
    COSTS,
    GROUP,
    LATENCIES,
    TOOL_COUNTS,
    Results,
    architecture_of,
    own_agents_without,
)
from planfirst.experiments.analysis.sequential import Race
from planfirst.experiments.analysis.tokens import SOURCES, trace_tokens
from planfirst.experiments.analysis.trials import DRAFT_COLUMNS, draft_rows
from planfirst.experiments.storage.manifest import Grid, RunManifest, StoredAgent
from planfirst.experiments.storage.records import Arm, Cell
from planfirst.experiments.storage.store import Store
from planfirst.language.claims import claimed_actions, report_in
from planfirst.models.prices import Price, total_bill
from planfirst.tasks.recording import RECORDED
from planfirst.tasks.writes import has_unseen_writes, is_allowed, says_what_should_change, took_effect, writes_in
from planfirst.trace import ToolCall
from planfirst.util.machine import collecting_rarely

_RECORD_OPENS = re.compile(r'[\s\[]*+\{\s*+"')


@collecting_rarely()
def read_results(
    store: Store,
    shown_price: Price | None = None,
    cache_hit_rate: float | None = None,
    caches_like: Mapping[str, CacheEstimate] | None = None,
) -> Results:
    """`caches_like` has another run's estimates by model, whose rates then stand in for this run's."""
    manifest = store.manifest()
    if cache_hit_rate is None:
        cache_hit_rate = manifest.cache_hit_rate
    shown_price = shown_price or manifest.shown_price
    quirks = store.all_quirks()
    pricing = {model: pricing_of(model, manifest, quirks.get(model), shown_price) for model in manifest.prices}
    served_by = {model: manifest.unvaried(model) for model in pricing}
    tallies = {model: CacheTally(pricing[model]) for model in served_by.values()}
    tasks = {task.id: task for task in store.tasks()}
    first_tasks = set(list(tasks)[: manifest.concurrency])
    dropped = Race(manifest, list(tasks), store.scores(), store.oracles()).dropped if manifest.is_race else {}
    paired = _paired_units(store.statuses(), dropped, manifest.grid.repeats)
    architectures = {agent: architecture_of(agent, manifest) for agent in manifest.grid.agents}
    own_agents = {agent for agent in architectures if manifest.is_own_agent(agent)}
    redrafting = {agent for agent, architecture in architectures.items() if architecture and architecture.redrafts}
    planning = {agent for agent, architecture in architectures.items() if architecture and architecture.plans}
    values: dict[str, list[Any]] = defaultdict(list)
    cells, parts, has_writes = [], [], False
    proxy_use: dict[str, ProxyUse] = defaultdict(ProxyUse)
    undeclared: set[str] = set()
    prompts: dict[str, set[str]] = defaultdict(set)
    varied = manifest.varied
    tool_outcomes, open_writes = [], []
    writers = manifest.writers
    made_up: Counter[str] = Counter()
    endings: Counter[Reason] = Counter()
    drafts: list[tuple[Any, ...]] = []
    tokens, tools = _Totals("role", "calls", *SOURCES, "cacheable"), _Totals("tool", *TOOL_COUNTS)
    for record in store.records():
        cell = record.cell
        task = tasks[cell.task_id]
        traced = list(trace_tokens(record.trace.model_calls, task.recording.old_history if task.recording else 0))
        is_paired = (cell.fault, cell.task_id, cell.repeat) in paired and cell.arm not in dropped
        facts = EpisodeFacts(
            record,
            task,
            traced,
            pricing,
            is_paired=is_paired,
            scored_by_world=manifest.scored_by_world,
            writers=writers,
        )
        cells.append(cell)
        for column in COLUMNS:
            values[column.name].append(column.extract(facts))
        open_writes.append(_count_open_writes(facts, writers, is_own=cell.agent in own_agents))
        has_writes |= any(call.writes and not call.environment_state for call in facts.tool_calls)
        parts.append((cost_parts(traced, pricing), facts.embedding_cost))
        if record.trace.reason:
            endings[record.trace.reason] += 1
        for model, tally in tallies.items():
            own = [item for item in traced if served_by[item.call.model] == model]
            tally.add(own, opens_the_run=cell.task_id in first_tasks)
        if manifest.is_external(cell.agent) or (cell.agent in own_agents and used_the_proxy(record)):
            proxy_use[cell.agent].add(record, task, manifest)
        if "wording" in varied:
            prompts[cell.agent] |= {call.messages[0].key for call in record.trace.model_calls[:1]}
        uses = [_tool_use(call, manifest) for call in facts.tool_calls]
        tool_outcomes.append(_outcomes_of(frozenset(uses)))
        if not is_paired:
            continue
        group = (cell.agent, cell.model, cell.fault)
        if cell.agent in redrafting:
            drafts += draft_rows(record, pricing)
        made_up.update(call.tool for call in calls_with_made_up_ids(facts.task, record.trace))
        for item in traced:
            tokens.add((*group, item.call.role), 1, *item.sources.values(), item.cacheable)
        for call, (name, counts) in zip(facts.tool_calls, uses, strict=True):
            is_made_up = manifest.recorded and call.writes  # as a captured write's result may be
            if cell.agent in planning and not is_made_up and _gave_unknown_fields(call, manifest.agents[cell.agent]):
                undeclared.add(name)
            tools.add((*group, name), *counts)
    caches = {
        model: tallies[server].estimate(cache_hit_rate, like=(caches_like or {}).get(server))
        for model, server in served_by.items()
    }
    values["cost_expected_usd"] = [total_bill([expected_cost(own, caches), embedded]) for own, embedded in parts]
    episodes = pd.DataFrame({column.name: pd.array(values[column.name], dtype=column.dtype) for column in COLUMNS})
    order = _grid_order(cells, manifest.grid, list(tasks))
    episodes = with_needless_writes(episodes, open_writes).take(order).reset_index(drop=True)
    unknown = [agent for agent, use in proxy_use.items() if use.has_unknown_cost]
    episodes["metered"] = ~episodes["agent"].isin([*own_agents_without("model_calls", episodes, manifest), *unknown])
    if not episodes["metered"].all():
        episodes.loc[~episodes["metered"], COSTS] = math.nan
    if manifest.recorded and not manifest.recorded.has_times:
        episodes.loc[episodes["agent"] == RECORDED, LATENCIES] = math.nan
    for agent, use in proxy_use.items():
        is_its_own = episodes["agent"] == agent
        is_out_of_reach = is_its_own & episodes["task_id"].isin(use.tasks_out_of_reach(manifest))
        episodes.loc[is_out_of_reach, ["score", "cause", "outcome"]] = [math.nan, None, None]
        if use.reaches_no_task(manifest):  # or no task would be scored for the others
            episodes.loc[is_its_own, "paired"] = False
    return Results(
        manifest=manifest,
        tasks=tasks,
        episodes=episodes,
        token_totals=tokens.frame(),
        tool_totals=tools.frame(),
        drafts=pd.DataFrame(drafts, columns=DRAFT_COLUMNS).astype({"score": "float64"}),
        spending=store.spending(),
        pricing=pricing,
        caches=caches,
        quirks=quirks,
        repriced=shown_price is not None,
        endings=endings,
        has_writes=has_writes,
        made_up_calls=made_up,
        earlier_scorings=len(store.earlier_scorings()),
        undeclared_json_tools=sorted(undeclared),
        proxy_use={agent: proxy_use[agent] for agent in manifest.grid.agents if agent in proxy_use},
        dropped=dropped,
        reused_calls=store.reused_replies() if manifest.has_reused else 0,
        tool_outcomes=pd.Series([tool_outcomes[place] for place in order], dtype=object),
        opening_prompts=prompts,
    )


def _count_open_writes(facts: EpisodeFacts, writers: Collection[str], *, is_own: bool) -> int | None:
    """Those that the task neither allows nor rules out. A right answer with none shows that none was needed."""
    task, trace = facts.task, facts.trace
    if not writers or has_unseen_writes(trace) or says_what_should_change(task, trace, writers):
        return None
    if writes := writes_in(trace):
        return sum(took_effect(call) and not is_allowed(task, call) for call in writes) or None
    # One that may have made its calls out of sight, or that says that it has acted, shows nothing.
    if facts.score.value != 1 or (is_own and not trace.tool_calls):
        return None
    answer = trace.answer or ""
    return None if report_in(answer) == "claims" or any(claimed_actions(answer)) else 0


def _tool_use(call: ToolCall, manifest: RunManifest) -> tuple[str, tuple[int, ...]]:
    """The tool's name, and what the call adds to each of TOOL_COUNTS."""
    name = call.tool if call.tool in manifest.tools else "(no such tool)"
    counts = (1, bool(call.fault), call.failure == "real", call.failure == "bad_call")
    return f"{call.tool} (its own)" if call.is_own else name, counts


@lru_cache(maxsize=4096)  # a large run has few, and keeps each once
def _outcomes_of(uses: frozenset[tuple[str, tuple[int, ...]]]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted({(name, kind) for name, counts in uses for kind in compress(TOOL_COUNTS, counts)}))


def _gave_unknown_fields(call: ToolCall, agent: StoredAgent) -> bool:
    return call.ok and call.outside and call.tool not in agent.knows_fields_of and bool(_RECORD_OPENS.match(call.text))


def _paired_units(statuses: Mapping[Cell, str], dropped: Collection[Arm], repeats: int) -> set[tuple[str, str, int]]:
    """An arm that was dropped, or has no episode at all under a fault, is no part of that comparison.

    Nor are the further repeats that a gate gave to some tasks.
    """
    if dropped:
        statuses = {cell: status for cell, status in statuses.items() if cell.arm not in dropped}
    finished = [cell for cell, status in statuses.items() if status != "model_error" and cell.repeat < repeats]
    arms = Counter(fault for fault, _, _ in {(cell.fault, cell.agent, cell.model) for cell in statuses})
    units = Counter((cell.fault, cell.task_id, cell.repeat) for cell in finished)
    return {unit for unit, count in units.items() if count == arms[unit[0]]}


def _grid_order(cells: Sequence[Cell], grid: Grid, task_ids: list[str]) -> list[int]:
    """Their places, sorted as the run lists its tasks, models, faults and agents. The recorded agent comes last."""
    axes = (task_ids, grid.models, grid.faults, grid.agents)
    ranks = [{name: rank for rank, name in enumerate(axis)} for axis in axes]

    def rank_cell(place: int) -> list[int]:
        cell = cells[place]
        names = (cell.task_id, cell.model, cell.fault, cell.agent)
        return [*(rank.get(name, len(rank)) for name, rank in zip(names, ranks, strict=True)), cell.repeat]

    return sorted(range(len(cells)), key=rank_cell)


class _Totals:
    """Running sums, by group and one more key."""

    def __init__(self, last_key: str, *names: str) -> None:
        self._columns = [*GROUP, last_key, *names]
        self._sums: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * len(names))

    def add(self, key: tuple[str, ...], *counts: int) -> None:
        self._sums[key] = list(map(add, self._sums[key], counts))

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame([(*key, *sums) for key, sums in self._sums.items()], columns=self._columns)
