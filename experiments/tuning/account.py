"""One architecture's share of the budget, and what it has learnt for it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, Protocol

from planfirst.experiments.tuning.candidates import Candidate
from planfirst.tasks.suite import Task

WORTH_OF_HALF_THE_COST = 0.03  # in accuracy
TASKS_AT_ONCE = 8


class Sample(NamedTuple):
    task: Task
    repeat: int = 0


@dataclass(frozen=True)
class Trial:
    """A candidate's episodes on one sample, one under each fault."""

    score: float  # with working tools
    did_harm: bool  # under any fault
    cost: float  # of a request: dollars, or tokens where there is no price
    charge: float  # against the budget: dollars, or episodes
    feedback: str = ""  # what went wrong, for the tuner

    @property
    def value(self) -> float:
        return self.score - self.did_harm

    @property
    def worth(self) -> float:
        return self.value - WORTH_OF_HALF_THE_COST * math.log2(max(self.cost, 1e-9))


class Player(Protocol):
    def play(self, wanted: Sequence[tuple[Candidate, Sample]]) -> list[Trial]: ...

    def ask_tuner(self, rules: str, failures: Sequence[str]) -> tuple[str, float]:
        """Gives the reply, and its charge."""


@dataclass
class Account:
    player: Player
    untuned: Candidate
    share: float = math.inf
    spent: float = 0.0
    _trials: dict[str, dict[tuple[str, int], Trial]] = field(default_factory=dict)  # by label, then by sample

    @property
    def left(self) -> float:
        return self.share - self.spent

    @property
    def candidates_tried(self) -> int:
        return len(self._trials) - 1

    def trials(self, candidate: Candidate) -> list[Trial]:
        return list(self._trials.get(candidate.label, {}).values())

    def trial(self, candidate: Candidate, sample: Sample) -> Trial | None:
        return self._trials.get(candidate.label, {}).get((sample.task.id, sample.repeat))

    def price_of(self, candidate: Candidate) -> float:
        """What one more of its trials is likely to be charged."""
        return fmean(trial.charge for trial in self.trials(candidate) or self.trials(self.untuned))

    def play(self, candidates: Iterable[Candidate], samples: Sequence[Sample]) -> None:
        """Nothing is played twice."""
        wanted = [(each, sample) for each in candidates for sample in samples if not self.trial(each, sample)]
        for (candidate, sample), trial in zip(wanted, self.player.play(wanted), strict=True):
            self._trials.setdefault(candidate.label, {})[sample.task.id, sample.repeat] = trial
            self.spent += trial.charge

    def play_within(self, candidates: Sequence[Candidate], samples: Sequence[Sample], allowance: float) -> list[Sample]:
        """Play them all on as many of the first samples as the allowance covers, and give those."""
        limit, done = self.spent + min(allowance, self.left), 0
        while done < len(samples):
            # One that has not been tried may cost many times as much, as on another model.
            at_once = TASKS_AT_ONCE if all(map(self.trials, candidates)) else 1
            room, end = limit - self.spent, done
            for sample in samples[done : done + at_once]:
                room -= sum(self.price_of(each) for each in candidates if not self.trial(each, sample))
                if room < 0 and not all(self.trial(each, sample) for each in candidates):
                    break
                end += 1
            if end == done:
                break
            self.play(candidates, samples[done:end])
            done = end
        return list(samples[:done])

    def ask_tuner(self, rules: str, failures: Sequence[str]) -> str:
        reply, charge = self.player.ask_tuner(rules, failures)
        self.spent += charge
        return reply

    def worth(self, candidate: Candidate, samples: Sequence[Sample]) -> float:
        worths = [trial.worth for sample in samples if (trial := self.trial(candidate, sample))]
        return fmean(worths) if worths else 0.0
