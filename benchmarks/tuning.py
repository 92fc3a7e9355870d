"""How often `tune` claims a gain that is not there, and how often it finds one that is.

The search, gepa and the rule for a claim are the real ones. Episodes are drawn by chance from a known truth.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from planfirst.experiments.analysis import statistics
from planfirst.experiments.tuning.account import Account, Sample, Trial
from planfirst.experiments.tuning.candidates import Candidate, Change
from planfirst.experiments.tuning.proof import judge
from planfirst.experiments.tuning.search import FOR_THE_UNTUNED, search
from planfirst.task_input import Example
from planfirst.tasks.suite import Task

SEARCHES = 200
TASKS = 100  # open, and as many sealed
EPISODES = 500  # for the search

_TASKS = [Task(str(number), f"Question {number}?") for number in range(2 * TASKS)]
_CHANGES = [
    *(Change("examples", (Example(kind, (), "", learnt=True),), kind) for kind in ("a chain", "a loop")),
    Change("examples", (), "none"),
    *(Change("wording", number, "") for number in (2, 3)),
    Change("notation", "python", ""),
    Change("on_failure", "continue", ""),
]

# Each says whether a candidate has what it takes. That lifts its accuracy from 50% to 75%.
TRUTHS: dict[str, Callable[[Candidate], bool]] = {
    "nothing helps": lambda candidate: False,
    "one kind of example helps": lambda candidate: "a loop" in candidate.learnt_questions,
    "a rule helps": lambda candidate: "in cents" in candidate.value_of("rules", ""),
}


@dataclass
class _Player:
    is_helped: Callable[[Candidate], bool]
    random: Random

    def play(self, wanted: Sequence[tuple[Candidate, Sample]]) -> list[Trial]:
        return [self._trial(candidate) for candidate, _ in wanted]

    def ask_tuner(self, rules: str, failures: Sequence[str]) -> tuple[str, float]:
        """It sees the rule only in a failure that the rule would have prevented, and then only 7 times in 10."""
        sees_it = "in cents" in " ".join([rules, *failures]) and self.random.random() < 0.7
        return f"<advice>{'Amounts are in cents.' if sees_it else f'Take care ({self.random.random()}).'}</advice>", 1

    def _trial(self, candidate: Candidate) -> Trial:
        luck = self.random.random()
        is_right = luck < (0.75 if self.is_helped(candidate) else 0.5)
        return Trial(is_right, False, 1000, 1, "It was in cents." if luck < 0.75 else "It slipped.")


def claims_a_gain(truth: str, seed: int) -> bool:
    player = _Player(TRUTHS[truth], Random(f"{truth} {seed}"))
    account, tasks = Account(player, Candidate("agent"), EPISODES), _TASKS[:TASKS]
    account.play([account.untuned], list(map(Sample, tasks[: int(FOR_THE_UNTUNED * EPISODES)])))
    finalist = search(account, tasks, _CHANGES, seed)
    assert account.spent <= EPISODES
    untuned, tuned = (
        player.play([(each, Sample(task)) for task in _TASKS[TASKS:]]) for each in (account.untuned, finalist)
    )
    gaps = np.array([new.score - old.score for old, new in zip(untuned, tuned, strict=True)], dtype=float)
    return bool(finalist.changes) and judge(gaps, statistics.p_value(gaps), statistics.UNKNOWN, 0.05, 1) == "better"


def tuning() -> Iterator[str]:
    for truth in TRUTHS:
        claims = sum(claims_a_gain(truth, seed) for seed in range(SEARCHES))
        yield f"where {truth}, it claims a gain in {claims / SEARCHES:.1%} of {SEARCHES} searches"
