"""Do the intervals cover, and are winners named only when they should be?

    uv run python benchmarks/calibration.py

Each task has a difficulty that the agents partly share, and each episode is a weighted coin.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.differences import Comparisons, Difference, correct_together
from planfirst.experiments.analysis.evidence import Evidence, Standing
from planfirst.experiments.analysis.harm import HARMS, find_more_harm
from planfirst.experiments.analysis.rule import decide
from planfirst.experiments.analysis.sequential import ConfidenceSequence
from planfirst.experiments.storage.manifest import Requirements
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


def choose(random: np.random.Generator, accuracies: list[float], tasks: int) -> float | None:
    """The true accuracy of the agent that the decision rule chooses, if any. Costs are random, from 1 to 4."""
    arms = [Arm(str(place), "m") for place in range(len(accuracies))]
    scored = dict(zip(arms, scores(random, accuracies, tasks, 1), strict=True))
    costs = dict(zip(arms, 4 ** random.uniform(size=len(arms)), strict=True))
    ranked = sorted(arms, key=lambda arm: (-scored[arm].sum(), costs[arm]))
    gaps = {pair: scored[pair[0]] - scored[pair[1]] for pair in combinations(ranked, 2)}
    family = [Difference("none", *pair, each, statistics.p_value(each), False) for pair, each in gaps.items()]
    standings = {
        arm: Standing(accuracy=statistics.accuracy(scored[arm]), tasks=tasks, means={"cost_expected_usd": costs[arm]})
        for arm in arms
    }
    comparisons = Comparisons(ranked, correct_together(family), [])
    evidence = Evidence(fault="none", standings=standings, comparisons=comparisons, arm_count=len(arms))
    choice = decide(evidence, Requirements()).choice
    return None if choice is None else accuracies[int(choice.agent)]


def decisions(tasks: int, experiments: int = EXPERIMENTS) -> dict[str, float]:
    """Among five agents whose true accuracies lie between 60% and 90%."""
    random, tally = np.random.default_rng(tasks), []
    for _ in range(experiments):
        accuracies = random.uniform(0.6, 0.9, 5).tolist()
        chosen = choose(random, accuracies, tasks)
        # In the hardest such case, all four others are exactly 20 points behind.
        behind = random.uniform(0.6, 0.7)
        with_a_leader = choose(random, [behind + 0.2, *[behind] * 4], tasks)
        is_wrong = chosen is not None and chosen < max(accuracies) - 0.05
        tally.append((chosen is not None, is_wrong, with_a_leader is not None))
    names = ("a choice", "one over 5 points behind", "a choice where one leads by 20")
    return dict(zip(names, np.mean(tally, axis=0).tolist(), strict=True))


def equal_harm_told_apart(tasks: int, experiments: int = EXPERIMENTS) -> float:
    """Two agents, each kind of harm, and three faults."""
    random, told_apart = np.random.default_rng([tasks, 1]), 0
    for _ in range(experiments):
        rates = {}
        for fault in ("none", "error", "lost-reply"):
            by_kind = [scores(random, [random.uniform(0.02, 0.4)] * 2, tasks, 1) for _ in HARMS]
            for place, agent in enumerate("ab"):
                columns = {kind: harms[place] for kind, harms in zip(HARMS, by_kind, strict=True)}
                rates[fault, Arm(agent, "m")] = pd.DataFrame(columns)
        told_apart += bool(find_more_harm(rates))
    return told_apart / experiments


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
    for tasks in (10, 30, 100):
        rates = ", ".join(f"{name} {rate:.1%}" for name, rate in decisions(tasks).items())
        print(f"The decision, on {tasks} tasks: {rates}, equal harm told apart {equal_harm_told_apart(tasks):.1%}")
