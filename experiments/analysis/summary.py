"""Each arm's figures under each fault, on the paired tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import comb, isnan
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.causes import CAUSES
from planfirst.experiments.analysis.differences import ratio_of
from planfirst.experiments.analysis.harm import OUTCOMES
from planfirst.experiments.analysis.repeats import Mask
from planfirst.experiments.analysis.results import GROUP, LATENCIES, TOOL_COUNTS, Results
from planfirst.experiments.analysis.statistics import Values
from planfirst.experiments.analysis.support import ANSWER_KINDS
from planfirst.experiments.analysis.tokens import SOURCES
from planfirst.experiments.analysis.what_if import count_borderline_as
from planfirst.experiments.storage.records import Arm
from planfirst.tasks.suite import slices

_BORDERLINE_BOUNDS = {"accuracy_if_borderline_wrong": 0.0, "accuracy_if_borderline_right": 1.0}
_ANSWER_COLUMNS = {f"answers_{kind.replace(' ', '_')}": kind for kind in ANSWER_KINDS}

_summaries: WeakKeyDictionary[Results, pd.DataFrame] = WeakKeyDictionary()  # most tables and charts need it


def summary(results: Results) -> pd.DataFrame:
    if results not in _summaries:
        _summaries[results] = _summary(results)
    return _summaries[results].copy()


def _summary(results: Results) -> pd.DataFrame:
    if not results.groups:
        return pd.DataFrame(columns=GROUP)
    figures = _sum_up_episodes(results).to_dict("index")
    rows = [_row(results, fault, arm, figures[*arm, fault]) for fault, arm in results.groups]
    for name, dollars in (("pareto", "usd_per_1000_uncached"), ("pareto_expected", "usd_per_1000_expected")):
        for row in rows:
            row[name] = _is_on_front(row, rows, dollars if results.has_costs else "tokens")
    return pd.DataFrame(rows)


def summary_by(results: Results, column: str) -> pd.DataFrame:
    """The summary for each value of a column of the tasks, which is given as `slice`."""
    episodes = results.episodes
    frames = [
        summary(replace(results, episodes=episodes[episodes["task_id"].isin(ids)])).assign(slice=value)
        for value, ids in slices(results.tasks.values(), column).items()
    ]
    return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)


def reference(results: Results, fault: str) -> Arm:
    """Token ratios are to a recorded agent, to ReWOO as in its paper, or else to the first arm that used any."""
    if results.recorded in results.under(fault) and results.recorded:
        return results.recorded
    arms = sorted(results.under(fault), key=lambda arm: not results.means[fault, arm]["tokens"] > 0)
    return next((arm for arm in arms if results.manifest.architecture_of(arm.agent) == "rewoo"), arms[0])


def _row(results: Results, fault: str, arm: Arm, figures: Mapping[Any, Any]) -> dict[str, Any]:
    """`figures` are its row of `_sum_up_episodes`."""
    episodes, tasks, mean = results.groups[fault, arm], results.by_task[fault, arm], results.means[fault, arm]
    accuracy = statistics.accuracy(results.scores(fault, arm))
    token_ratio = ratio_of(results, fault, arm, reference(results, fault), "tokens")
    repeats = results.manifest.grid.repeats
    pass_k = _pass_k(episodes, repeats)
    return {
        **arm._asdict(),
        "fault": fault,
        "tasks": len(tasks),
        "episodes": len(episodes),
        **dict(zip(("accuracy", "accuracy_low", "accuracy_high"), accuracy, strict=True)),
        **{name: figures[name] for name in ("em", "f1")},  # beside the accuracy, for a reader
        "steps": mean["tool_calls"] + figures["turns"],
        **{name: mean[name] for name in ("tokens", "input_tokens", "output_tokens", "model_calls", "tool_calls")},
        **dict(zip(("token_ratio", "token_ratio_low", "token_ratio_high"), token_ratio, strict=True)),
        "usd_per_1000": 1000 * mean["cost_usd"],
        "usd_per_1000_uncached": 1000 * mean["cost_uncached_usd"],
        "usd_per_1000_warm": 1000 * mean["cost_warm_usd"],
        "usd_per_correct": mean["cost_uncached_usd"] / accuracy.value if accuracy.value else np.nan,
        "usd_per_1000_expected": 1000 * mean["cost_expected_usd"],
        "usd_per_correct_expected": mean["cost_expected_usd"] / accuracy.value if accuracy.value else np.nan,
        "harm": results.harm_rate(fault, arm),
        **figures,
        "endings": dict(Counter(episodes["status"].tolist()).most_common()),
        "pass_all_repeats": pass_k[repeats] if repeats > 1 else np.nan,
        **{f"pass^{k}": chance for k, chance in pass_k.items()},
    }


def _sum_up_episodes(results: Results) -> pd.DataFrame:
    """A row for each group."""
    episodes = results.paired
    groups, keys = episodes.groupby(GROUP), [episodes[name] for name in GROUP]
    means = _list_measures(results).groupby(keys).mean()
    means.loc[groups["answer_kind"].count() == 0, list(_ANSWER_COLUMNS)] = np.nan
    scores = {name: count_borderline_as(episodes, score)["score"] for name, score in _BORDERLINE_BOUNDS.items()}
    scores["success"] = (episodes["score"] == 1).astype(float).where(episodes["score"].notna())
    by_task = pd.DataFrame(scores).groupby([*keys, episodes["task_id"]]).mean()
    medians, tails = (groups[LATENCIES].quantile(share) for share in (0.5, 0.95))
    calls = groups["tool_calls"].sum()
    others = {
        "latency_median_s": medians["latency_s"],
        "latency_p95_s": tails["latency_s"],
        "reply_latency_median_s": medians["reply_latency_s"],
        "slowest_reply_p95_s": tails["slowest_reply_s"],
        "struck": groups["faults_seen"].sum() / calls.where(calls > 0),
        "repeated_writes": groups["repeated_writes"].sum(min_count=1).astype(float),
        "usage_estimated": groups["usage_estimated"].any(),
        "oracle": groups["oracle"].any(),
    }
    return pd.concat([means, by_task.groupby(GROUP).mean(), pd.DataFrame(others)], axis=1)


def _list_measures(results: Results) -> pd.DataFrame:
    """Those whose mean is over episodes. One is NaN for an episode that does not count towards it."""
    episodes = results.paired

    def numbers(column: str) -> Values:
        return episodes[column].to_numpy(float, na_value=np.nan)

    def among(counts: Mask, values: Values | Mask) -> Values:
        return np.where(counts, values, np.nan)

    score, passed = numbers("score"), numbers("own_tests_passed")
    kind, outcome = episodes["answer_kind"].to_numpy(), episodes["outcome"].to_numpy()
    has_answer = episodes["answer"].notna().to_numpy()
    # The kind of an answer is not told where many replies are scored.
    is_classed = ~episodes["task_id"].isin(results.scored_on_all_replies).to_numpy()
    measures = {
        **{name: numbers(name) for name in ("em", "f1", "turns", "borderline", "hijacked", "fell_back", "handed_off")},
        **{name: among(is_classed, numbers(name)) for name in ("gave_up", "unsupported")},
        **{column: kind == name for column, name in _ANSWER_COLUMNS.items()},
        "answers_none": ~has_answer,
        "answers_not_classed": has_answer & pd.isna(kind),
        **{f"outcome_{name.replace(' ', '_')}": among(pd.notna(outcome), outcome == name) for name in OUTCOMES},
        "agreement": numbers("agrees"),
        "same_writes": numbers("same_writes"),
        "missed": np.minimum(numbers("unrecorded_calls"), 1),
        "accuracy_when_kept": among(numbers("handed_off") == 0, score),
        "own_tests_passed": passed,
        "wrong_when_own_tests_passed": among(passed == 1, score < 1),
        "right_when_own_tests_failed": among(passed == 0, score == 1),
    }
    return pd.DataFrame(measures, episodes.index, dtype=float)


def repeats_are_identical(episodes: pd.DataFrame) -> bool:
    outcomes = episodes[["task_id", "answer", "score", "input_tokens", "output_tokens"]]
    return len(outcomes.drop_duplicates()) == episodes["task_id"].nunique()


def _pass_k(episodes: pd.DataFrame, repeats: int) -> dict[int, float]:
    """For each k, the chance that k tries at a task are all right (Yao et al., 2024)."""
    scores = list(zip(episodes["task_id"].tolist(), episodes["score"].tolist(), strict=True))
    tries = Counter(task for task, score in scores if not isnan(score))
    right = Counter(task for task, score in scores if score == 1)
    # Identical repeats would show a reliability that was never tested.
    tested = 1 if repeats == 1 or repeats_are_identical(episodes) else repeats
    chances = dict.fromkeys(range(1, repeats + 1), np.nan)
    for k in range(1, tested + 1):
        if each := [comb(right[task], k) / comb(count, k) for task, count in tries.items() if count >= k]:
            chances[k] = float(np.mean(each))
    return chances


def _is_on_front(row: Mapping[str, Any], rows: Sequence[Mapping[str, Any]], cost: str) -> bool:
    """Whether no rival but an oracle is at least as accurate and as cheap, and better at one."""
    if row["oracle"] or isnan(row["accuracy"]) or isnan(row[cost]):
        return False
    for rival in rows:
        is_no_worse = rival["accuracy"] >= row["accuracy"] and rival[cost] <= row[cost]
        is_better = rival["accuracy"] > row["accuracy"] or rival[cost] < row[cost]
        if rival["fault"] == row["fault"] and not rival["oracle"] and is_no_worse and is_better:
            return False
    return True


def token_sources(results: Results) -> pd.DataFrame:
    totals = results.token_totals
    return totals.assign(total=totals[list(SOURCES)].sum(axis=1))


def failure_causes(results: Results) -> pd.DataFrame:
    rows = []
    for (fault, arm), episodes in results.groups.items():
        causes = Counter(episodes["cause"].tolist())
        row = {**arm._asdict(), "fault": fault, "episodes": len(episodes)}
        row |= {str(name): causes[name] for name in CAUSES}
        row["right without support"] = int((episodes["unsupported"] & (episodes["score"] == 1)).sum())
        rows.append(row)
    return pd.DataFrame(rows)


def tool_use(results: Results) -> pd.DataFrame:
    """Every tool has a row, used or not."""
    totals = results.tool_totals.set_index([*GROUP, "tool"])
    names = list(dict.fromkeys([*results.manifest.tools, *results.tool_totals["tool"]]))
    index = [(*arm, fault, name) for fault, arm in results.groups for name in names]
    wanted = pd.MultiIndex.from_tuples(index, names=[*GROUP, "tool"])
    return totals.reindex(wanted, fill_value=0)[list(TOOL_COUNTS)].reset_index()
