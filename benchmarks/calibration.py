"""Do the intervals cover, and are winners named only when they should be?

    uv run python benchmarks/calibration.py

Each task has a difficulty that the agents partly share, and each episode is a weighted coin.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.differences import Difference
from planfirst.experiments.analysis.sequential import ConfidenceSequence
from planfirst.experiments.storage.records import Arm

EXPERIMENTS = 2000
SHARED, OWN = 1.0, 0.7  # how much a task's difficulty varies: for all agents, and for each alone


def scores(random: np.random.Generator, accuracies: list[float], tasks: int, repeats: int) -> np.ndarray:
    """Each agent's mean score on each task. Over all possible tasks, its accuracy is exactly the one given."""
    skills = ndtri(accuracies) * np.sqrt(1 + SHARED**2 + OWN**2)
    ease = SHARED * random.normal(size=tasks) + OWN * random.normal(size=(len(accuracies), tasks))
    return random.binomial(repeats, ndtr(skills[:, None] + ease)) / repeats


def is_ahead(gaps: np.ndarray) -> bool:
    """The verdict's own rule, where it makes one comparison and so is at its least cautious."""
    p = statistics.p_value(gaps)
    return Difference("none", Arm("a", "m"), Arm("b", "m"), gaps, p, False, p).is_clear


def calibrate(tasks: int, repeats: int, experiments: int = EXPERIMENTS) -> dict[str, float]:
    random = np.random.default_rng([tasks, repeats])
    tally = []
    for _ in range(experiments):
        level, other, lower = random.uniform(0.05, 0.95), random.uniform(0.05, 0.95), random.uniform(0.05, 0.75)
        a, twin, b, worse, better = scores(random, [level, level, other, lower, lower + 0.2], tasks, repeats)
        accuracy, gap = statistics.accuracy(a), statistics.difference(a - b)
        tally.append(
            (
                is_ahead(a - twin if a.sum() > twin.sum() else twin - a),
                accuracy.low <= level <= accuracy.high,
                gap.low <= level - other <= gap.high,
                is_ahead(better - worse),
            )
        )
    names = ("false winner", "accuracy covered", "difference covered", "20 points found")
    return dict(zip(names, np.mean(tally, axis=0).tolist(), strict=True))


def race(gap: float, most_tasks: int, experiments: int = EXPERIMENTS) -> dict[str, float]:
    """--until-decided, looking after every task."""
    random = np.random.default_rng([int(gap * 100), most_tasks])
    stops, leaders = [], []
    for _ in range(experiments):
        lower = random.uniform(0.05, 0.95 - gap)
        sequence = ConfidenceSequence()
        for first, second in scores(random, [lower + gap, lower], most_tasks, 1).T.tolist():
            sequence.add([first], [second])
            if sequence.is_decided:
                break
        stops.append(sequence.tasks)
        leaders.append(sequence.leader)
    false = sum(leader is not None and (gap == 0 or leader == 1) for leader in leaders)
    return {"false winner": false / experiments, "median tasks": float(np.median(stops))}


def until_decided() -> Iterator[str]:
    yield f"equal agents, up to 1,000 tasks: {race(0, 1000)}"
    yield f"a 20-point gap: {race(0.2, 1000)}"


if __name__ == "__main__":
    for tasks in (10, 30, 300):
        for repeats in (1, 5):
            rates = ", ".join(f"{name} {rate:.1%}" for name, rate in calibrate(tasks, repeats).items())
            print(f"{tasks} tasks, {repeats} repeats: {rates}")
