"""Forecast the rest of a run from the tasks that it has finished."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.cache_hits import pricing_of
from planfirst.experiments.analysis.costs import Pricing
from planfirst.experiments.analysis.statistics import Values
from planfirst.experiments.storage.records import Arm, Cell, Record
from planfirst.experiments.storage.store import Store
from planfirst.messages import Usage
from planfirst.models.prices import Price

FEWEST_PILOT_TASKS = 2

_MEASURES = ("calls", "tokens", "usd")


def forecast_from_episodes(
    store: Store, missing: Sequence[Cell], prices: Mapping[str, Price | None], shown_price: Price | None
) -> pd.DataFrame:
    """A row for each arm that has finished some tasks under all that is missing, with 90% intervals.

    It counts what would be sent, a judge's and a simulated user's calls included. A shared call counts once.
    """
    manifest = store.manifest()
    manifest = replace(manifest, prices={**manifest.prices, **prices})
    episodes_left = Counter(cell.arm for cell in missing)
    pricing = {model: pricing_of(model, manifest, store.quirks(model), shown_price) for model in manifest.prices}
    unfinished = {(cell.arm, cell.task_id) for cell in missing}
    spent: dict[Arm, list[Values]] = defaultdict(list)  # on each finished task
    played: dict[Arm, set[tuple[str, int]]] = defaultdict(set)
    for task_id in dict.fromkeys(cell.task_id for cell in store.statuses()):
        # An arm with nothing left to run will not pay for the calls that it shared.
        records = [record for record in store.records(task_id) if record.cell.arm in episodes_left]
        records.sort(key=lambda record: record.cell.arm)
        seen: set[object] = set()
        for arm, own in groupby(records, lambda record: record.cell.arm):
            episodes = list(own)
            total = np.sum([_spent_on(record, pricing, seen) for record in episodes], axis=0)
            if (arm, task_id) not in unfinished:
                spent[arm].append(total)
                played[arm] |= {(record.cell.fault, record.cell.repeat) for record in episodes}
    rows = []
    for arm, count in episodes_left.items():
        if len(spent[arm]) >= FEWEST_PILOT_TASKS:
            rows.append(_row(arm, count, np.array(spent[arm]), count / len(played[arm])))
    return pd.DataFrame(rows, columns=list(rows[0]) if rows else ["agent", "model"])


def _row(arm: Arm, episodes: int, spent: Values, tasks_left: float) -> dict[str, Any]:
    row: dict[str, Any] = {**arm._asdict(), "episodes": episodes}
    for name, per_task in zip(_MEASURES, spent.T, strict=True):
        row[name], row[f"{name}_low"], row[f"{name}_high"] = statistics.total_to_come(per_task, tasks_left)
    return row | {"usd_at_cap": row["usd_high"], "pilot_tasks": len(spent)}


def _spent_on(record: Record, pricing: Mapping[str, Pricing], seen: set[object]) -> Values:
    total = np.zeros(len(_MEASURES))
    occurrences: Counter[object] = Counter()
    for model, usage, mark in _calls_in(record):
        call = (record.cell.repeat, model, usage, mark)
        occurrences[call] += 1
        if (call, occurrences[call]) not in seen:
            seen.add((call, occurrences[call]))
            dollars = pricing[model].bill(usage)
            total += (1, usage.input + usage.output, np.nan if dollars is None else dollars)
    return total


def _calls_in(record: Record) -> Iterator[tuple[str, Usage, object]]:
    """Each with something that two episodes have alike only if they shared the call."""
    for call in record.trace.model_calls:
        yield call.model, call.reply.usage, call.reply.seconds
    for judged in record.grade.judging:
        yield judged.model, judged.usage, (record.trace.answer, judged.text)
    replies = [reply.text for reply in record.trace.notes("reply")]
    for place, spoken in enumerate(record.trace.user_calls):
        yield spoken.model, spoken.usage, tuple(replies[:place])
