"""A run's one conclusion, and how it follows from the results as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from planfirst.experiments.analysis.effects import Effect
from planfirst.experiments.analysis.evidence import Evidence, gather_evidence
from planfirst.experiments.analysis.notices import Notice
from planfirst.experiments.analysis.replay_rule import decide_on_replay
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.rule import Action, Decision, decide, recommend
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm


class WordingResult(NamedTuple):
    """Who comes first under one wording of the prompts. None is no one, clearly."""

    leader: Arm | None
    cheapest: Arm | None
    are_costs_comparable: bool
    recommended: Arm | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Conclusion:
    """What to do about a run, and why. Get one from `Run.conclusion`.

    `evidence.ranked` lists the pairs of an `agent` and a `model`, the most accurate first. `evidence.standings` gives
    each one's `accuracy`, with a `value`, `low` and `high`, and in a replay `evidence.versus` its gap to the recording.
    The `action` is one of:

    - `ship`, or where an agent is in use `keep` or `switch`: a choice is made.
    - `mark`: a replay's disagreements need marks.
    - `run_more_tasks`, `resume`: more tasks, or the unfinished episodes, could settle it.
    - `change_setup`: the run lacks answers, a rival, a price, working tools, a full measurement, whole prompts
      and replies, or a judge.
    - `change_requirements`: no agent that got a task right is inside your limits.
    - `read_traces`: no agent got any task right, or each of the most accurate does more harm than another.
    """

    decision: Decision
    requirements: Requirements
    evidence: Evidence = field(repr=False)
    recommendation: Decision | None = field(repr=False)  # by the requirements alone, if any are set
    notices: Sequence[Notice] = ()  # of each severity, the most serious first
    doubt: Notice | None = field(default=None, repr=False)  # how the borderline scores could change the verdict
    effects: Mapping[str, Mapping[Arm, Effect]] = field(default_factory=dict, repr=False)  # by varied setting
    wordings: Mapping[str, WordingResult] = field(default_factory=dict, repr=False)

    @property
    def action(self) -> Action:
        """It is "ship", "keep" or "switch" if a choice is made, and otherwise what to do before one can be."""
        return self.decision.action

    @property
    def agent(self) -> str | None:
        """The chosen agent's label."""
        return self.decision.choice.agent if self.decision.choice else None

    @property
    def model(self) -> str | None:
        """The model on which that agent was chosen."""
        return self.decision.choice.model if self.decision.choice else None


def weigh(results: Results, requirements: Requirements) -> Conclusion:
    """The conclusion without its notices. Sensitivity is this function, on altered results."""
    evidence = gather_evidence(results, requirements)
    recommendation = None
    decision = (decide_on_replay if results.recorded else decide)(evidence, requirements)
    if requirements.are_set and evidence.is_scored and not evidence.pair_test and decision.reason != "all_harmful":
        recommendation = recommend(evidence.without_harmful(), requirements)
    return Conclusion(decision=decision, requirements=requirements, evidence=evidence, recommendation=recommendation)


def withhold(conclusion: Conclusion, instead: Decision) -> Conclusion:
    return replace(conclusion, decision=instead, recommendation=None)
