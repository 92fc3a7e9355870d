from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks import decisions
from benchmarks.calibration import calibrate
from planfirst.experiments.analysis import reruns, statistics


def gaps(wins, losses, ties):
    return np.array([1.0] * wins + [-1.0] * losses + [0.0] * ties)


@pytest.mark.parametrize(("right", "tasks"), [(5, 5), (0, 4), (17, 40)])
def test_accuracy_has_wilsons_interval(right, tasks):
    wilson = binomtest(right, tasks).proportion_ci(method="wilson")
    assert statistics.accuracy(gaps(right, 0, tasks - right)) == pytest.approx((right / tasks, *wilson))


def test_a_difference_has_bonett_and_prices_interval():
    p12, p21, n = (12 + 1) / 52, (3 + 1) / 52, 52
    half = 1.959964 * ((p12 + p21 - (p12 - p21) ** 2) / n) ** 0.5
    assert statistics.difference(gaps(12, 3, 35)) == pytest.approx((0.18, p12 - p21 - half, p12 - p21 + half))


def test_right_or_wrong_scores_get_the_exact_mcnemar_test():
    assert statistics.p_value(gaps(12, 3, 35)) == pytest.approx(binomtest(3, 15).pvalue)


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=8))
def test_fractional_scores_get_the_exact_sign_flip_test(fifths):
    flips = [abs(np.dot(signs, fifths)) >= abs(sum(fifths)) for signs in product((1, -1), repeat=len(fifths))]
    assert statistics.p_value(np.array(fifths) / 5) == pytest.approx(np.mean(flips))


def test_holms_correction():
    assert statistics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_a_ratios_interval_covers():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(500):
        above, below = random.gamma(4, size=40) * random.gamma(6, size=(2, 40)) * [[3], [1]]
        _, low, high = statistics.ratio(above, below)
        covered.append(low <= 3 <= high)
    assert 0.91 < np.mean(covered) < 0.98


def test_the_tasks_said_to_settle_a_gap_do_settle_it():
    needed = statistics.tasks_to_settle(gaps(6, 3, 21), 0.1, comparisons=1)
    random = np.random.default_rng(0)
    found = [statistics.p_value(random.choice(gaps(6, 3, 21), needed)) < 0.05 for _ in range(300)]
    assert 0.75 < np.mean(found) < 0.95


@pytest.mark.parametrize(("tasks", "repeats"), list(product((10, 30, 300), (1, 5))))
def test_calibration_in_its_quick_form(tasks, repeats):
    rates = calibrate(tasks, repeats, experiments=300)
    assert rates["false winner"] <= 0.07
    assert min(rates["accuracy covered"], rates["difference covered"]) >= 0.92
    assert tasks < 300 or rates["20 points found"] >= 0.9


def test_the_gate_passes_most_equal_agents_and_no_real_drop():
    equal, at_limit, beyond = (decisions.gate_outcomes(0.8, drop, experiments=80) for drop in (0, 0.05, 0.1))
    assert equal["holds"] >= 0.7 and equal["broken"] <= 0.05
    assert at_limit["holds"] <= 0.05
    assert beyond["broken"] >= 0.95 and beyond["episodes a task"] <= 3


@pytest.mark.parametrize("base_repeats", [1, 8])
def test_the_gates_boundaries_are_crossed_once_in_twenty_however_often_it_looks(base_repeats):
    random, rounds = np.random.default_rng(0), np.arange(1, 13)
    gaps = random.normal(size=(100_000, 12)).cumsum(axis=1) / rounds
    gaps -= random.normal(size=(100_000, 1)) / base_repeats**0.5
    boundaries = [reruns._boundary(base_repeats, count, count, 0.05, 0.55) for count in rounds.tolist()]
    crossed = (gaps / np.sqrt(1 / rounds + 1 / base_repeats) > boundaries).any(axis=1)
    assert 0.04 < crossed.mean() < 0.052


def test_a_race_saves_half_and_keeps_the_best():
    found = decisions.race_outcomes(decisions.SIX_AGENTS, 30)
    assert found["episodes run"] <= 0.5 and found["best dropped"] <= 0.05


def test_a_pilots_interval_holds_the_recorded_totals(data):
    found = [decisions.pilot_outcomes(decisions.recorded_costs(file)) for file in (data / "tau2/recorded").iterdir()]
    assert [each["held"] >= 0.85 and each["median width"] < 2 for each in found] == [True] * 4
