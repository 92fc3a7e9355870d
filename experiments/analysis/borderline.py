"""Whether the verdict would be another if its borderline scores had gone the other way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from planfirst.experiments.analysis.differences import verdict_comparisons
from planfirst.experiments.analysis.recommendation import recommend
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm


@dataclass(frozen=True)
class Findings:
    """What a verdict claims."""

    leader: Arm | None  # only if it is clearly ahead of all the others
    is_inside_margin: bool = False  # of a followed pair
    ahead_under_faults: frozenset[tuple[str, Arm]] = frozenset()
    recommended: Arm | None = None


@dataclass(frozen=True)
class Change:
    favoured: Arm
    before: Findings
    after: Findings


def findings(results: Results, requirements: Requirements) -> Findings:
    if followed := results.followed_pair(requirements.margin):
        rule, sequence = followed.rule, followed.sequence
        leader = None if sequence.leader is None else Arm(rule.agents[sequence.leader], rule.model)
        return Findings(leader, is_inside_margin=leader is None and sequence.is_inside_margin)
    made = verdict_comparisons(results)
    return Findings(
        made.clear_leader,
        ahead_under_faults=frozenset((found.fault, found.ahead) for found in made.under_faults if found.is_clear),
        recommended=recommend(results, made.ranked, requirements).choice if requirements.are_set else None,
    )


def changes(results: Results, requirements: Requirements) -> Iterator[Change]:
    """Score the borderline answers in each arm's favour in turn, and give what then comes out differently."""
    before = findings(results, requirements)
    for arm in results.under(results.baseline):
        if arm.agent not in results.oracles and (after := findings(favouring(results, arm), requirements)) != before:
            yield Change(arm, before, after)


def favouring(results: Results, arm: Arm) -> Results:
    """Its borderline answers are right, and the others' are wrong. The same answer to a task scores the same."""
    episodes = results.episodes
    answers = pd.MultiIndex.from_frame(episodes[["task_id", "answer"]])
    is_own = (episodes["agent"] == arm.agent) & (episodes["model"] == arm.model)
    is_favoured = pd.Series(answers.isin(answers[is_own & episodes["borderline"]]), episodes.index, float)
    return replace(results, episodes=episodes.assign(score=episodes["score"].mask(episodes["borderline"], is_favoured)))
