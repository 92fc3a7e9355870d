"""Accuracy and cost by trial, for agents that answer more than once."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from planfirst.experiments.analysis.costs import Pricing
from planfirst.experiments.storage.records import Cell, Record

DRAFT_COLUMNS = [*Cell._fields, "trial", "score", "tokens", "cost_uncached_usd"]


def draft_rows(record: Record, pricing: Mapping[str, Pricing]) -> Iterator[tuple[Any, ...]]:
    """A row for each trial, with what it cost to get there. The last holds the episode's own score and whole cost."""
    drafts, calls = record.trace.drafts, record.trace.model_calls
    ends: list[float] = [draft.id for draft in drafts[:-1]]
    scores = [*record.grade.earlier_drafts, record.grade.final.value]
    for trial, (end, score) in enumerate(zip([*ends, float("inf")], scores, strict=True), 1):
        used = [(pricing[call.model].compared, call.reply.usage) for call in calls if call.id < end]
        cost = sum(price.cost(usage.input, usage.output) if price else float("nan") for price, usage in used)
        yield *record.cell, trial, score, sum(usage.input + usage.output for _, usage in used), cost


def by_trial(drafts: pd.DataFrame) -> pd.DataFrame:
    """An episode that has stopped keeps its last answer and cost through the later trials."""
    rows = []
    for (fault, model, agent), group in drafts.groupby(["fault", "model", "agent"], sort=False):
        before = None
        for trial in range(1, group["trial"].max() + 1):
            latest = group[group["trial"] <= trial].drop_duplicates(["task_id", "repeat"], keep="last")
            latest = latest.set_index(["task_id", "repeat"]).sort_index()
            means = latest.groupby("task_id")[["score", "tokens", "cost_uncached_usd"]].mean().mean()
            is_priced = latest["cost_uncached_usd"].notna().all()
            right = latest["score"] == 1
            before = right if before is None else before
            rows.append(
                {
                    "agent": agent,
                    "model": model,
                    "fault": fault,
                    "trial": trial,
                    "accuracy": means["score"],
                    "tokens": means["tokens"],
                    "usd_per_1000_uncached": 1000 * means["cost_uncached_usd"] if is_priced else float("nan"),
                    "wrong_to_right": int((right & ~before).sum()),
                    "right_to_wrong": int((before & ~right).sum()),
                }
            )
            before = right
    return pd.DataFrame(rows)
