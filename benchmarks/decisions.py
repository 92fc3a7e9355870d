"""How often the gate, the race and a pilot's forecast are wrong. docs/statistics.md and docs/cost.md give the figures.

The pilot's needs PLANFIRST_TEST_DATA, a folder that holds tau2/recorded.
"""

import gzip
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.calibration import EXPERIMENTS, scores
from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.gate import check
from planfirst.experiments.analysis.sequential import Elimination

SIX_AGENTS = [0.8, 0.78, 0.6, 0.55, 0.4, 0.2]
PILOT_TASKS = 10


def gate_outcomes(drop: float, experiments: int = EXPERIMENTS) -> dict[str, float]:
    """With 100 tasks and a limit of 5 points."""
    random = np.random.default_rng(round(100 * drop))
    outcomes: Counter[str] = Counter()
    for _ in range(experiments):
        lower = random.uniform(0.05, 0.95 - drop)
        base, new = scores(random, [lower + drop, lower], 100, 1)
        outcomes[check("accuracy", base, new, 5).outcome] += 1
    return {outcome: outcomes[outcome] / experiments for outcome in ("holds", "unknown", "broken")}


def race_outcomes(accuracies: list[float], experiments: int = EXPERIMENTS, tasks: int = 500) -> dict[str, float]:
    """The first agent is the best, or as good as any."""
    random = np.random.default_rng(len(accuracies))
    episodes = best_dropped = 0
    for _ in range(experiments):
        elimination = Elimination(len(accuracies), margin=0)
        for on_task in scores(random, accuracies, tasks, 1).T:
            episodes += int(elimination.is_left.sum())
            elimination.add(on_task, on_task)
        best_dropped += not elimination.is_left[0]
    grid = experiments * tasks * len(accuracies)
    return {"episodes run": episodes / grid, "best dropped": best_dropped / experiments}


def recorded_costs(file: Path) -> np.ndarray:
    """Of each conversation, the simulated user's messages included."""
    with gzip.open(file) as lines:
        conversations = [json.loads(line)["messages"] or () for line in lines]
    return np.array([sum(message.get("cost") or 0 for message in messages) for messages in conversations])


def pilot_outcomes(costs: np.ndarray, experiments: int = EXPERIMENTS) -> dict[str, float]:
    random = np.random.default_rng(0)
    held, widths = [], []
    for _ in range(experiments):
        pilot, rest = np.split(random.permutation(costs), [PILOT_TASKS])
        _, low, high = statistics.total_to_come(pilot, len(rest))
        held.append(low <= rest.sum() <= high)
        widths.append(high / low)
    return {"held": float(np.mean(held)), "median width": float(np.median(widths))}


def _shares(outcomes: dict[str, float]) -> str:
    return ", ".join(f"{name} {share:.1%}" for name, share in outcomes.items())


def gate() -> Iterator[str]:
    for drop in (0, 0.05, 0.1, 0.2):
        yield f"a true drop of {100 * drop:.0f} points: {_shares(gate_outcomes(drop))}"


def race() -> Iterator[str]:
    yield f"agents at {SIX_AGENTS}: {_shares(race_outcomes(SIX_AGENTS))}"
    yield f"six equal agents: {_shares(race_outcomes([0.6] * 6))}"


def pilot() -> Iterator[str]:
    if not (data := os.environ.get("PLANFIRST_TEST_DATA")):
        yield "not measured: PLANFIRST_TEST_DATA is not set"
        return
    for file in sorted(Path(data, "tau2/recorded").glob("*.jsonl.gz")):
        found = pilot_outcomes(recorded_costs(file))
        yield f"{file.name}: held {found['held']:.1%}, upper end {found['median width']:.2f} times the lower"
