"""How often the gate, the race and a pilot's forecast are wrong. README.md gives the figures.

The pilot's needs PLANFIRST_TEST_DATA, a folder that holds tau2/recorded.
"""

import gzip
import json
import os
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.calibration import EXPERIMENTS, scores
from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.gate import Finding, check_drop
from planfirst.experiments.analysis.repeats import Repeats
from planfirst.experiments.analysis.sequential import Elimination
from planfirst.experiments.analysis.statistics import Values

SIX_AGENTS = [0.8, 0.78, 0.6, 0.55, 0.4, 0.2]
PILOT_TASKS = 10


def play_gate(base: Values, new: Values, most: int) -> tuple[Finding, Repeats]:
    """As `compare --gate --max-drop 5` does. `new` has the score that each repeat would get."""
    played, is_critical = np.ones(len(base), dtype=np.int64), np.zeros(len(base), dtype=bool)
    while True:
        scores = np.where(np.arange(played.max()) < played[:, None], new[:, : played.max()], np.nan)
        repeats = Repeats(base, scores, played, is_critical)
        finding = check_drop(base, repeats.keep_counted(scores), 5)
        wanted = repeats.plan(most, needs_a_round=finding.needs_repeats)
        if (wanted == played).all():
            return finding, repeats
        played = wanted


def gate_outcomes(
    mean: float,
    drop: float,
    *,
    on_all: bool = True,
    weight: float = 1.4,
    base_repeats: int = 8,
    experiments: int = EXPERIMENTS,
) -> dict[str, float]:
    """Of 100 tasks, whose chances are drawn from a beta distribution. It may play 8 times as many episodes."""
    random = np.random.default_rng([round(100 * mean), round(100 * drop), on_all])
    outcomes: Counter[str] = Counter()
    for _ in range(experiments):
        before = random.beta(mean * weight, (1 - mean) * weight, 100)
        if on_all:
            after = before * (1 - drop / before.mean())
        else:  # the first tasks break altogether
            after = np.clip(before.cumsum() - 100 * drop, 0, before)
        base = (random.random((100, base_repeats)) < before[:, None]).astype(float)
        finding, repeats = play_gate(base, (random.random((100, 24)) < after[:, None]).astype(float), 8)
        outcomes[finding.outcome] += 1
        outcomes["episodes a task"] += repeats.played.mean()
        outcomes["said to have broken, and unchanged"] += ((repeats.changes == "broke") & (after == before)).sum()
    return {name: outcomes[name] / experiments for name in ("holds", "unknown", "broken", *outcomes)}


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


def _figures(found: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in found.items())


def gate() -> Iterator[str]:
    cases = [(0, True), *product((0.05, 0.1), (True, False))]
    for mean, (drop, on_all) in product((0.6, 0.8), cases):
        found = gate_outcomes(mean, drop, on_all=on_all)
        yield f"at {mean:.0%}, a drop of {100 * drop:.0f} on {'all' if on_all else 'a few'}: {_figures(found)}"
    for base_repeats in (1, 3):
        yield f"at 80%, no drop, a base of {base_repeats}: {_figures(gate_outcomes(0.8, 0, base_repeats=base_repeats))}"
    yield f"at 80%, a drop of 5 on tasks that hardly varied: {_figures(gate_outcomes(0.8, 0.05, weight=0.05))}"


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
