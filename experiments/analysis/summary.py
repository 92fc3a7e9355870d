"""Each arm's figures under each fault, on the paired tasks."""

from dataclasses import replace
from math import comb
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.causes import CAUSES
from planfirst.experiments.analysis.differences import ratio_of
from planfirst.experiments.analysis.harm import OUTCOMES
from planfirst.experiments.analysis.results import GROUP, TOOL_COUNTS, Results
from planfirst.experiments.analysis.support import ANSWER_KINDS
from planfirst.experiments.analysis.tokens import SOURCES
from planfirst.experiments.analysis.what_if import count_borderline_as
from planfirst.experiments.storage.records import Arm
from planfirst.tasks.suite import slices

_BORDERLINE_BOUNDS = {"accuracy_if_borderline_wrong": 0.0, "accuracy_if_borderline_right": 1.0}


_summaries: WeakKeyDictionary[Results, pd.DataFrame] = WeakKeyDictionary()  # most tables and charts need it


def summary(results: Results) -> pd.DataFrame:
    if results not in _summaries:
        _summaries[results] = _summary(results)
    return _summaries[results].copy()


def _summary(results: Results) -> pd.DataFrame:
    rows = [_row(results, fault, arm) for fault, arm in results.groups]
    frame = pd.DataFrame(rows, columns=list(rows[0]) if rows else GROUP)
    if rows:
        for name, dollars in (("pareto", "usd_per_1000_uncached"), ("pareto_expected", "usd_per_1000_expected")):
            cost = dollars if results.has_costs else "tokens"
            frame[name] = [_is_on_front(row, frame, cost) for _, row in frame.iterrows()]
    return frame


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
    arms = sorted(results.under(fault), key=lambda arm: not results.by_task[fault, arm]["tokens"].any())
    return next((arm for arm in arms if results.manifest.architecture_of(arm.agent) == "rewoo"), arms[0])


def _row(results: Results, fault: str, arm: Arm) -> dict[str, Any]:
    episodes, tasks = results.groups[fault, arm], results.by_task[fault, arm]
    mean = tasks.mean(skipna=False)
    accuracy = statistics.accuracy(tasks["score"].dropna().to_numpy())
    token_ratio = ratio_of(results, fault, arm, reference(results, fault), "tokens")
    tool_calls, planted = episodes["tool_calls"].sum(), episodes["hijacked"].dropna()
    decided = episodes[["handed_off", "score"]].dropna(subset="handed_off")
    tested = episodes[["own_tests_passed", "score"]].dropna(subset="own_tests_passed")
    # The kind of an answer is not told where many replies are scored.
    classed = episodes[~episodes["task_id"].isin(results.scored_on_all_replies)]
    repeats = results.manifest.grid.repeats
    pass_k = _pass_k(episodes, repeats)
    return {
        **arm._asdict(),
        "fault": fault,
        "tasks": len(tasks),
        "episodes": len(episodes),
        **dict(zip(("accuracy", "accuracy_low", "accuracy_high"), accuracy, strict=True)),
        **{name: episodes[name].astype(float).mean() for name in ("em", "f1")},
        "steps": mean["tool_calls"] + episodes["turns"].mean(),
        **{name: mean[name] for name in ("tokens", "input_tokens", "output_tokens", "model_calls", "tool_calls")},
        **dict(zip(("token_ratio", "token_ratio_low", "token_ratio_high"), token_ratio, strict=True)),
        "latency_median_s": episodes["latency_s"].median(),
        "latency_p95_s": episodes["latency_s"].quantile(0.95),
        "usd_per_1000": 1000 * mean["cost_usd"],
        "usd_per_1000_uncached": 1000 * mean["cost_uncached_usd"],
        "usd_per_1000_warm": 1000 * mean["cost_warm_usd"],
        "usd_per_correct": mean["cost_uncached_usd"] / accuracy.value if accuracy.value else np.nan,
        "usd_per_1000_expected": 1000 * mean["cost_expected_usd"],
        "usd_per_correct_expected": mean["cost_expected_usd"] / accuracy.value if accuracy.value else np.nan,
        "pass_all_repeats": pass_k[repeats] if repeats > 1 else np.nan,
        "struck": episodes["faults_seen"].sum() / tool_calls if tool_calls else np.nan,
        "gave_up": classed["gave_up"].mean(),
        "unsupported": classed["unsupported"].mean(),
        **{f"answers_{kind.replace(' ', '_')}": _share(episodes["answer_kind"], kind) for kind in ANSWER_KINDS},
        "answers_none": episodes["answer"].isna().mean(),
        "answers_not_classed": (episodes["answer"].notna() & episodes["answer_kind"].isna()).mean(),
        **{f"outcome_{name.replace(' ', '_')}": _share(episodes["outcome"].dropna(), name) for name in OUTCOMES},
        "agreement": episodes["agrees"].astype(float).mean(),
        "same_writes": episodes["same_writes"].astype(float).mean(),
        "missed": episodes["unrecorded_calls"].astype(float).clip(upper=1).mean(),
        "harm": results.harm_rate(fault, arm),
        "borderline": episodes["borderline"].mean(),
        **{name: _accuracy(count_borderline_as(episodes, score)) for name, score in _BORDERLINE_BOUNDS.items()},
        "hijacked": planted.mean() if len(planted) else np.nan,
        "repeated_writes": episodes["repeated_writes"].astype(float).sum(min_count=1),
        "fell_back": episodes["fell_back"].mean(),
        "handed_off": decided["handed_off"].astype(float).mean(),
        "accuracy_when_kept": decided.loc[~decided["handed_off"], "score"].mean(),
        "success": (episodes["score"].dropna() == 1).groupby(episodes["task_id"]).mean().mean(),
        "own_tests_passed": tested["own_tests_passed"].astype(float).mean(),
        "wrong_when_own_tests_passed": (tested.loc[tested["own_tests_passed"], "score"] < 1).mean(),
        "right_when_own_tests_failed": (tested.loc[~tested["own_tests_passed"], "score"] == 1).mean(),
        "endings": episodes["status"].value_counts().to_dict(),
        "usage_estimated": episodes["usage_estimated"].any(),
        "oracle": episodes["oracle"].any(),
        "turns": episodes["turns"].mean(),
        "reply_latency_median_s": episodes["reply_latency_s"].median(),
        "slowest_reply_p95_s": episodes["slowest_reply_s"].quantile(0.95),
        **{f"pass^{k}": chance for k, chance in pass_k.items()},
    }


def _share(kinds: "pd.Series[str]", kind: str) -> float:
    return float((kinds == kind).mean()) if kinds.notna().any() else np.nan


def _accuracy(episodes: pd.DataFrame) -> float:
    return float(episodes["score"].groupby(episodes["task_id"]).mean().mean())


def repeats_are_identical(episodes: pd.DataFrame) -> bool:
    outcomes = episodes[["task_id", "answer", "score", "input_tokens", "output_tokens"]]
    return len(outcomes.drop_duplicates()) == episodes["task_id"].nunique()


def _pass_k(episodes: pd.DataFrame, repeats: int) -> dict[int, float]:
    """For each k, the chance that k tries at a task are all right (Yao et al., 2024)."""
    scored = episodes[["task_id", "score"]].dropna(subset="score")
    counts = (scored["score"] == 1).groupby(scored["task_id"]).agg(["sum", "count"]).to_numpy().tolist()
    # Identical repeats would show a reliability that was never tested.
    tested = 1 if repeats == 1 or repeats_are_identical(episodes) else repeats
    chances = dict.fromkeys(range(1, repeats + 1), np.nan)
    for k in range(1, tested + 1):
        if each := [comb(right, k) / comb(tries, k) for right, tries in counts if tries >= k]:
            chances[k] = float(np.mean(each))
    return chances


def _is_on_front(row: "pd.Series[Any]", frame: pd.DataFrame, cost: str) -> bool:
    """Whether no rival but an oracle is at least as accurate and as cheap, and better at one."""
    rivals = frame[(frame["fault"] == row["fault"]) & ~frame["oracle"]]
    no_worse = (rivals["accuracy"] >= row["accuracy"]) & (rivals[cost] <= row[cost])
    better = (rivals["accuracy"] > row["accuracy"]) | (rivals[cost] < row[cost])
    return bool(row[["accuracy", cost]].notna().all() and not row["oracle"] and not (no_worse & better).any())


def token_sources(results: Results) -> pd.DataFrame:
    totals = results.token_totals
    return totals.assign(total=totals[list(SOURCES)].sum(axis=1))


def failure_causes(results: Results) -> pd.DataFrame:
    rows = [
        {
            **arm._asdict(),
            "fault": fault,
            "episodes": len(episodes),
            **{cause: int((episodes["cause"] == cause).sum()) for cause in CAUSES},
            "right without support": int((episodes["unsupported"] & (episodes["score"] == 1)).sum()),
        }
        for (fault, arm), episodes in results.groups.items()
    ]
    return pd.DataFrame(rows)


def tool_use(results: Results) -> pd.DataFrame:
    """Every tool has a row, used or not."""
    totals = results.tool_totals.set_index([*GROUP, "tool"])
    names = list(dict.fromkeys([*results.manifest.tools, *results.tool_totals["tool"]]))
    index = [(*arm, fault, name) for fault, arm in results.groups for name in names]
    wanted = pd.MultiIndex.from_tuples(index, names=[*GROUP, "tool"])
    return totals.reindex(wanted, fill_value=0)[list(TOOL_COUNTS)].reset_index()
