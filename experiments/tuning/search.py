"""Find one architecture's finalist. The search may flatter it, so none of its scores is ever reported."""

import math
from collections.abc import Sequence

from planfirst.experiments.tuning.account import Account, Sample
from planfirst.experiments.tuning.candidates import Candidate, Change
from planfirst.experiments.tuning.rewriting import rewrite
from planfirst.tasks.suite import Task

# The parts of its share that each stage may take. What one leaves goes to the next.
FOR_THE_UNTUNED = 0.15
FOR_CHEAP_CHANGES = 0.40
FOR_COMBINING = 0.10
FOR_THE_LAST_RACE = 0.10

FEWEST_SAMPLES = 3  # on which a candidate is dropped
MOST_REPEATS = 3  # of an open task


def search(account: Account, tasks: Sequence[Task], changes: Sequence[Change], seed: int) -> Candidate:
    untuned = account.untuned
    affordable = _most_candidates(account, FOR_CHEAP_CHANGES * account.share)
    candidates = [untuned.with_change(change) for change in changes[: affordable - 1]]
    # An example holds its own task's answer.
    learnt = {question for candidate in candidates for question in candidate.learnt_questions}
    tasks = [task for task in tasks if task.question not in learnt]
    samples = [Sample(task, repeat) for repeat in range(MOST_REPEATS) for task in tasks]

    ranked = race(account, [untuned, *candidates], samples, FOR_CHEAP_CHANGES * account.share)
    best = ranked[0]
    helpful = [change for each in ranked[1 : ranked.index(untuned)] for change in each.changes.values()]
    combined = [best.with_change(change) for change in helpful if change.part not in best.changes][:2]
    best = race(account, [best, *combined], samples, FOR_COMBINING * account.share)[0]

    rewritten = rewrite(account, best, tasks, account.left - FOR_THE_LAST_RACE * account.share, seed)
    last = [*rewritten, best, *([] if rewritten else ranked[1:2])]
    return race(account, last, samples, account.left)[0]


def race(
    account: Account, candidates: Sequence[Candidate], samples: Sequence[Sample], allowance: float
) -> list[Candidate]:
    """Successive halving: each round drops the worse half, and the rest go on to more samples. Gives the best first."""
    running, dropped = list({each.label: each for each in candidates}.values()), list[Candidate]()
    limit = account.spent + allowance
    for rounds_left in range(_rounds(len(running)), 0, -1):
        played = account.play_within(running, samples, (limit - account.spent) / rounds_left)
        running.sort(key=lambda each: account.worth(each, played), reverse=True)
        kept = math.ceil(len(running) / 2)
        running, dropped = running[:kept], [*running[kept:], *dropped]
    return [*running, *dropped]


def _rounds(candidates: int) -> int:
    return math.ceil(math.log2(candidates))


def _most_candidates(account: Account, allowance: float) -> int:
    """With the untuned one, whose first trials are paid for already."""
    trials, count = allowance / max(account.price_of(account.untuned), 1e-9), 2
    while count < 32 and trials / _rounds(count + 1) >= FEWEST_SAMPLES * count:
        count += 1
    return count
