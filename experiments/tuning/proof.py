"""Whether a finalist is shown, on the sealed tasks, to deserve the untuned agent's place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.borderline import is_mostly_borderline
from planfirst.experiments.analysis.harm import find_more_harm, harms_of
from planfirst.experiments.analysis.results import is_of
from planfirst.experiments.analysis.rule import SMALLEST_SAVING_OF_INTEREST
from planfirst.experiments.analysis.statistics import ALPHA, UNKNOWN, Interval, Values
from planfirst.experiments.analysis.what_if import charge_in_full, favour, mend_cuts
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import baseline_among

Outcome = Literal["better", "cheaper", "more_harm", "not_shown", "borderline", "cut"]


@dataclass(frozen=True)
class Proof:
    outcome: Outcome
    untuned_score: float
    tuned_score: float
    gap: Interval
    cost_ratio: Interval  # of the finalist's to the untuned agent's
    saving: float  # on each request
    is_in_dollars: bool  # or else in tokens

    @property
    def is_chosen(self) -> bool:
        return self.outcome in ("better", "cheaper")


def prove(episodes: pd.DataFrame, pairs: Sequence[tuple[Arm, Arm]], margin: float) -> list[Proof]:
    """For each pair of an untuned agent and its finalist. Each further pair raises the bar for all."""
    proofs = _compare(episodes, pairs, margin)
    for place, (untuned, _) in enumerate(pairs):
        proof = proofs[place]
        if not proof.is_chosen:
            continue
        uncut = charge_in_full(mend_cuts(episodes, untuned))
        if uncut is not episodes and not _compare(uncut, pairs, margin)[place].is_chosen:
            proofs[place] = replace(proof, outcome="cut")
            continue
        favoured = favour(uncut, untuned)
        if favoured is uncut:
            continue
        at_worst = _compare(favoured, pairs, margin)[place]
        floor = 0 if proof.outcome == "better" else -margin
        if not at_worst.is_chosen and is_mostly_borderline(proof.gap.value - floor, at_worst.gap.value - floor):
            proofs[place] = replace(proof, outcome="borderline")
    return proofs


def _compare(episodes: pd.DataFrame, pairs: Sequence[tuple[Arm, Arm]], margin: float) -> list[Proof]:
    fault = baseline_among(list(episodes["fault"].unique()))
    is_in_dollars = bool((episodes["cost_expected_usd"] > 0).any())
    means = [_paired_means(episodes[episodes["fault"] == fault], pair) for pair in pairs]
    all_gaps = [(tuned["score"] - untuned["score"]).to_numpy() for untuned, tuned in means]
    p_values = statistics.holm([statistics.p_value(gaps) for gaps in all_gaps])
    proofs = []
    for pair, (untuned, tuned), gaps, p_value in zip(pairs, means, all_gaps, p_values, strict=True):
        in_dollars = is_in_dollars and not (untuned["dollars"].isna().any() or tuned["dollars"].isna().any())
        old, new = (each["dollars" if in_dollars else "tokens"].to_numpy() for each in (untuned, tuned))
        # Tokens of different models are not the same money.
        ratio = statistics.ratio(new, old) if in_dollars or pair[0].model == pair[1].model else UNKNOWN
        outcome = "more_harm" if _does_more_harm(episodes, pair) else judge(gaps, p_value, ratio, margin, len(pairs))
        gap, saving = statistics.difference(gaps), old.mean() - new.mean()
        proofs.append(Proof(outcome, untuned["score"].mean(), tuned["score"].mean(), gap, ratio, saving, in_dollars))
    return proofs


def judge(gaps: Values, p_value: float, cost_ratio: Interval, margin: float, pairs: int) -> Outcome:
    if p_value < ALPHA and gaps.mean() > 0:
        return "better"
    is_as_good = statistics.difference(gaps, ALPHA / pairs).low > -margin
    is_cheaper = cost_ratio.high < 1 and cost_ratio.value < 1 - SMALLEST_SAVING_OF_INTEREST
    return "cheaper" if is_as_good and is_cheaper else "not_shown"


def _paired_means(episodes: pd.DataFrame, pair: tuple[Arm, Arm]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By task, for those on which both have a score."""
    measures = episodes.assign(
        tokens=episodes["input_tokens"] + episodes["output_tokens"], dollars=episodes["cost_expected_usd"]
    ).dropna(subset="score")
    columns = ["score", "tokens", "dollars"]
    untuned, tuned = (measures[is_of(measures, arm)].groupby("task_id")[columns].mean() for arm in pair)
    return untuned.align(tuned, join="inner", axis=0)


def _does_more_harm(episodes: pd.DataFrame, pair: tuple[Arm, Arm]) -> bool:
    rates = {}
    for fault, of_fault in episodes.groupby("fault"):
        for arm in pair:
            rows = of_fault[is_of(of_fault, arm)]
            rates[str(fault), arm] = harms_of(rows).groupby(rows["task_id"]).mean()
    return any(found.arm == pair[1] for found in find_more_harm(rates))
