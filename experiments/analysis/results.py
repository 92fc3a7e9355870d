"""A run as DataFrames, from which every table and chart is made."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from planfirst.agents.architecture import Architecture
from planfirst.agents.registry import AGENTS
from planfirst.errors import Reason
from planfirst.experiments.analysis.costs import CacheEstimate, Pricing
from planfirst.experiments.analysis.external import ProxyUse
from planfirst.experiments.analysis.harm import harms_of, may_have_done
from planfirst.experiments.analysis.sequential import Drop, FollowedPair
from planfirst.experiments.analysis.statistics import Values
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.experiments.storage.records import Arm, Cell
from planfirst.experiments.storage.store import Spending
from planfirst.faults.spec import baseline_among, read_fault
from planfirst.models.prices import Price
from planfirst.models.quirks import ServerQuirks
from planfirst.tasks.recording import RECORDED
from planfirst.tasks.suite import Task

GROUP = ["agent", "model", "fault"]
TOOL_COUNTS = ("calls", "struck", "failed", "bad_calls")

LATENCIES = ["latency_s", "reply_latency_s", "slowest_reply_s"]
_TOKENS = ["tokens", "input_tokens", "output_tokens", "example_tokens"]
_MEASURES = ["score", *_TOKENS, "model_calls", "tool_calls", "latency_s"]
_METERED = [*_TOKENS, "model_calls", *LATENCIES]
COSTS = ["cost_usd", "cost_uncached_usd", "cost_warm_usd", "cost_expected_usd"]


def architecture_of(agent: str, manifest: RunManifest) -> Architecture | None:
    """None for a user's own agent, even if it has the name of a built-in one."""
    return AGENTS.get(manifest.architecture_of(agent) or "")


def is_of(episodes: pd.DataFrame, arm: Arm) -> "pd.Series[bool]":
    return (episodes["agent"] == arm.agent) & (episodes["model"] == arm.model)


def own_agents_without(calls: str, episodes: pd.DataFrame, manifest: RunManifest) -> list[str]:
    """Only those that answered. One that always crashed made no calls either."""
    agents, own = episodes["agent"], list(filter(manifest.is_own_agent, manifest.grid.agents))
    answered = agents[episodes["status"] == "answered"].unique()
    return [agent for agent in answered if agent in own and not episodes[calls][agents == agent].any()]


@dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    manifest: RunManifest
    tasks: Mapping[str, Task]
    episodes: pd.DataFrame
    token_totals: pd.DataFrame  # of paired episodes, by group and role
    tool_totals: pd.DataFrame  # of paired episodes, by group and tool
    drafts: pd.DataFrame  # of paired episodes, for agents that answer more than once
    spending: Spending
    pricing: Mapping[str, Pricing]  # by model
    caches: Mapping[str, CacheEstimate]  # by model
    quirks: Mapping[str, ServerQuirks]  # by model
    repriced: bool
    has_writes: bool  # some episode called a tool that writes, outside an environment
    made_up_calls: Mapping[str, int]  # by tool: those of paired episodes that failed on an id which the agent invented
    endings: Mapping[Reason, int]  # how many episodes ended for each reason
    earlier_scorings: int  # how many times it has been rescored
    undeclared_json_tools: list[str]  # they gave records to a planner that was not told the fields
    proxy_use: Mapping[str, ProxyUse]  # by agent
    dropped: Mapping[Arm, Drop]  # from a race
    reused_calls: int  # from an earlier run
    tool_outcomes: "pd.Series[Any]"  # for each episode: its pairs of a tool and one of TOOL_COUNTS
    opening_prompts: Mapping[str, set[str]]  # their keys, by agent, where the wording is varied

    @cached_property
    def past_the_step_limit(self) -> dict[str, int]:
        """For each agent that plans: its episodes with more tool calls than a loop of single calls could make."""
        manifest, episodes = self.manifest, self.paired
        architectures = {agent: architecture_of(agent, manifest) for agent in manifest.grid.agents}
        planning = [agent for agent, architecture in architectures.items() if architecture and architecture.plans]
        given = episodes["agent"].map({agent: manifest.setting_of(agent, "max_steps") for agent in architectures})
        usual = {id: task.max_steps or manifest.defaults.max_steps for id, task in self.tasks.items()}
        limits = given.astype(float).fillna(episodes["task_id"].map(usual).astype(float))
        over = episodes[episodes["agent"].isin(planning) & (episodes["tool_calls"] > limits * episodes["turns"])]
        return {str(agent): int(count) for agent, count in over["agent"].value_counts(sort=False).items()}

    @cached_property
    def paired(self) -> pd.DataFrame:
        """The episodes of those tasks and repeats that every arm finished under that fault."""
        paired = self.episodes[self.episodes["paired"]]
        # An answer that a judge could not mark leaves its task unscored for everyone.
        unscored = (
            paired["score"].isna().groupby([paired[key] for key in ("fault", "task_id", "repeat")]).transform("any")
        )
        paired = paired.assign(
            tokens=paired["input_tokens"] + paired["output_tokens"], score=paired["score"].mask(unscored)
        )
        if self.unmetered:
            is_unmetered = paired["agent"].isin(self.unmetered)
            paired = paired.assign(**{name: paired[name].mask(is_unmetered) for name in _METERED})
        if self.on_flex:
            is_on_flex = paired["model"].isin(self.on_flex)
            paired = paired.assign(**{name: paired[name].mask(is_on_flex) for name in LATENCIES})
        return paired

    @property
    def prices(self) -> dict[str, Price | None]:
        """At which each model's costs are shown."""
        return {model: priced.price for model, priced in self.pricing.items()}

    @cached_property
    def on_flex(self) -> list[str]:
        """The models whose calls waited in the flex tier's queue, so that their latency means nothing."""
        is_flex = self.episodes["service_tier"].str.contains("flex", na=False)
        return list(self.episodes.loc[is_flex, "model"].unique())

    @cached_property
    def unmetered(self) -> list[str]:
        """Users' agents that spent money out of sight, or made no call through their episode and so may have."""
        return list(self.episodes.loc[~self.episodes["metered"], "agent"].unique())

    @cached_property
    def unfaulted(self) -> list[str]:
        """Users' agents that made no tool call through their episode, so that no fault could reach them."""
        return own_agents_without("tool_calls", self.episodes, self.manifest)

    @cached_property
    def has_conversations(self) -> bool:
        return any(task.dialogue for task in self.tasks.values())

    @cached_property
    def scored_on_all_replies(self) -> set[str]:
        return {id for id, task in self.tasks.items() if task.is_scored_on_all_replies}

    @property
    def unit(self) -> str:
        if self.recorded:
            return "turn"
        return "conversation" if self.has_conversations else "question"

    @cached_property
    def is_all_paired(self) -> bool:
        return bool(self.episodes["paired"].all())

    @cached_property
    def injected_faults(self) -> list[str]:
        return [fault for fault in self.manifest.grid.faults if not read_fault(fault).is_baseline]

    @property
    def has_faults(self) -> bool:
        return bool(self.injected_faults)

    @cached_property
    def not_recommendable(self) -> set[str]:
        out_of_reach = filter(self.escapes_every_fault, self.manifest.grid.agents)
        return {*self.unmetered, *out_of_reach, *(agent for agent, use in self.proxy_use.items() if use.not_served)}

    def escapes_every_fault(self, agent: str) -> bool:
        return self.has_faults and not any(self.is_measured_under(fault, agent) for fault in self.injected_faults)

    def is_measured_under(self, fault: str, agent: str) -> bool:
        if read_fault(fault).is_baseline:
            return True
        use = self.proxy_use.get(agent)
        if use and (use.caches_answers or fault in use.faults_not_imitated or fault in use.faults_too_late):
            return False
        if use and use.lacks_the_tools_of(fault, self.manifest.tools):
            return False
        return agent not in self.unfaulted

    @cached_property
    def without_native_calls(self) -> list[Arm]:
        """The arms that depend on native calls and made none, where another agent did call a tool."""
        calls = self.episodes.groupby(["agent", "model"])["tool_calls"].sum()
        native = [
            arm for arm in self.arms if (known := architecture_of(arm.agent, self.manifest)) and known.native_calls
        ]
        return [arm for arm in native if calls.get(arm) == 0] if calls.any() else []

    @cached_property
    def groups(self) -> dict[tuple[str, Arm], pd.DataFrame]:
        """Paired episodes by fault and arm, in the grid's order."""
        found = dict(iter(self.paired.groupby(GROUP)))
        return {
            (fault, arm): found[*arm, fault]
            for fault in self.manifest.grid.faults
            for arm in self.arms
            if (*arm, fault) in found and self.is_measured_under(fault, arm.agent)
        }

    @cached_property
    def by_task(self) -> dict[tuple[str, Arm], pd.DataFrame]:
        """Each group's means over repeats. Its rows line up with those of any other group under that fault."""
        tasks = self.paired.groupby([*GROUP, "task_id"])
        # An unknown cost is not left out of a mean: the rest would pass for the whole.
        means = tasks[_MEASURES].mean().join(tasks[COSTS].mean(skipna=False))
        found = dict(iter(means.groupby(GROUP)))
        return {(fault, arm): found[*arm, fault].reset_index(GROUP, drop=True) for fault, arm in self.groups}

    @cached_property
    def means(self) -> dict[tuple[str, Arm], dict[str, float]]:
        """Of each column of `by_task` but the score. One is NaN if any task's is."""
        means = {}
        for key, tasks in self.by_task.items():
            means[key] = dict(zip(tasks.columns, tasks.to_numpy(float).mean(axis=0).tolist(), strict=True))
            del means[key]["score"]
        return means

    @cached_property
    def harms(self) -> dict[tuple[str, Arm], pd.DataFrame]:
        """Each group's `harms_of`, by episode."""
        harms = harms_of(self.paired)
        return {key: harms.loc[group.index] for key, group in self.groups.items()}

    def harm_rate(self, fault: str, arm: Arm) -> float:
        """The share of its episodes that are known to have done any."""
        return float((self.harms[fault, arm].to_numpy() > 0).any(axis=1).mean())

    def possible_harm_rate(self, fault: str, arm: Arm) -> float:
        return float(may_have_done(self.harms[fault, arm]).to_numpy().any(axis=1).mean())

    @cached_property
    def arms(self) -> list[Arm]:
        grid = self.manifest.grid
        played = [Arm(agent, model) for model in grid.models for agent in grid.agents]
        return [self.recorded, *played] if self.recorded else played

    @property
    def recorded(self) -> Arm | None:
        """The agent of a replay's traces."""
        return Arm(RECORDED, self.manifest.recorded.model) if self.manifest.recorded else None

    def summed_by_conversation(self, fault: str, arm: Arm, column: str) -> "pd.Series[Any]":
        """Independent amounts. Only in a replay is a task less than a conversation."""
        amounts = self.by_task[fault, arm][column]
        return amounts.groupby(amounts.index.map(self.conversation_of)).sum(skipna=False) if self.recorded else amounts

    @cached_property
    def conversation_of(self) -> dict[str, str]:
        return {id: task.conversation for id, task in self.tasks.items()}

    @cached_property
    def faults(self) -> list[str]:
        return list(dict.fromkeys(fault for fault, _ in self.groups))

    @cached_property
    def baseline(self) -> str:
        return baseline_among(self.faults)

    @cached_property
    def oracles(self) -> set[str]:
        return set(self.episodes.loc[self.episodes["oracle"], "agent"])

    @cached_property
    def episodes_planned(self) -> int:
        grid = self.manifest.grid
        played = sum(len(self.episodes_of(arm)) for arm in self.dropped)
        arms = len(grid.agents) * len(grid.models) - len(self.dropped)
        played += int((self.episodes["repeat"] >= grid.repeats).sum())  # by a gate
        return played + len(self.tasks) * (arms * len(grid.faults) + bool(self.recorded)) * grid.repeats

    @cached_property
    def may_be_unsettled(self) -> bool:
        """Most runs are not, and need no search for such episodes."""
        is_unjudged = self.episodes["score"].isna() & (self.episodes["judge_tokens"] > 0)
        is_doubtful = is_unjudged | self.episodes["status"].isin(["model_error", "truncated", "refused"])
        return len(self.episodes) < self.episodes_planned or bool(is_doubtful.any())

    @cached_property
    def has_model_errors(self) -> bool:
        return bool((self.episodes["status"] == "model_error").any())

    @cached_property
    def has_costs(self) -> bool:
        """Whether dollars can tell the arms apart: all are known, and not all are zero."""
        return self.has_prices and bool(self.paired["cost_uncached_usd"].any())

    @cached_property
    def has_prices(self) -> bool:
        metered = self.paired[~self.paired["agent"].isin(self.unmetered)]
        return bool(metered["cost_uncached_usd"].notna().all())

    @property
    def cost_column(self) -> str:
        return "cost_expected_usd" if self.has_costs else "tokens"

    def followed_pair(self, margin: float | None) -> FollowedPair | None:
        """None unless the run was told to stop once its pair was decided."""
        if (rule := self.manifest.stopping_rule) is None:
            return None
        rows = self.episodes[[*Cell._fields, "score"]].itertuples(index=False)
        scores = {Cell(*row[:-1]): None if pd.isna(row[-1]) else row[-1] for row in rows}
        return FollowedPair(rule, self.manifest.grid, margin, list(self.tasks), scores)

    def scores(self, fault: str, arm: Arm) -> Values:
        """Of the tasks that have one. They line up with any other arm's under that fault."""
        scores = self.by_task[fault, arm]["score"].to_numpy()
        return np.asarray(scores[~np.isnan(scores)])

    def score(self, fault: str, arm: Arm) -> float:
        return float(self.by_task[fault, arm]["score"].mean())

    def only(self, agents: Collection[str]) -> "Results":
        grid = replace(self.manifest.grid, agents=[agent for agent in self.manifest.grid.agents if agent in agents])
        episodes = self.episodes[self.episodes["agent"].isin([*agents, RECORDED] if self.recorded else agents)]
        return replace(self, manifest=replace(self.manifest, grid=grid), episodes=episodes)

    def episodes_of(self, arm: Arm) -> pd.DataFrame:
        return self._by_arm[arm] if arm in self._by_arm else self.episodes.iloc[:0]

    @cached_property
    def _by_arm(self) -> dict[Any, pd.DataFrame]:
        return dict(iter(self.episodes.groupby(["agent", "model"])))

    @cached_property
    def idle_arms(self) -> list[Arm]:
        """Those with no episode yet."""
        return [arm for arm in self.arms if arm not in self._by_arm]

    def under(self, fault: str) -> list[Arm]:
        return [arm for arm in self.arms if (fault, arm) in self.groups]

    def name(self, arm: Arm) -> str:
        if arm == self.recorded:
            return RECORDED
        name = f"{arm.agent} on {arm.model}" if len(self.manifest.grid.models) > 1 else arm.agent
        known = architecture_of(arm.agent, self.manifest)
        if arm.agent in self.unmetered and self.manifest.is_external(arm.agent):
            return f"{name} (not metered)"
        if arm.agent in self.oracles:
            return f"{name} (oracle)"
        return f"{name} ({known.caveat})" if known and known.caveat else name
