"""The list of every episode, which the page filters and sorts. Their traces are packed apart."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from planfirst.experiments.analysis.harm import HARMS, harms_of
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.page.packing import Numbering
from planfirst.experiments.report.views import COUNTED
from planfirst.experiments.report.words import CAUSE_MEANINGS, ENDINGS, TOOL_OUTCOMES, condition
from planfirst.experiments.storage.records import Arm
from planfirst.experiments.storage.store import Store
from planfirst.tasks.suite import Task, slices

LONGEST_QUESTION, LONGEST_ANSWER = 300, 80  # characters, in the list. A trace has the rest


@dataclass(frozen=True)
class Source:
    """A run on the page. A diff's page has two, and shows the base run's tasks and faults by the new run's names."""

    results: Results
    store: Store
    prefix: str = ""
    task_ids: Mapping[str, str] | None = None  # only these are shown, each under the id that it maps to
    faults: Mapping[str, str] = field(default_factory=dict)

    def shown_ids(self) -> Mapping[str, str]:
        return {id: id for id in self.results.tasks} if self.task_ids is None else self.task_ids

    def name(self, arm: Arm) -> str:
        return self.prefix + self.results.name(arm)


class EpisodeList:
    def __init__(self, sources: Sequence[Source], slice_by: str | None = None, shown_first: Sequence[str] = ()) -> None:
        """The tasks in `shown_first` head the list, and are the last to lose their traces for lack of room."""
        self.sources = sources
        self.arms = Numbering()  # each is a name, an agent and a model
        self.faults, self._tags, self._answers = Numbering(), Numbering(), Numbering()
        last = sources[-1].results
        for fault in sorted(last.manifest.grid.faults, key=lambda fault: fault != last.baseline):
            self.faults[fault] = len(self.faults)
        self.rows = pd.concat([self._rows(source) for source in sources], ignore_index=True)
        played = set(self.rows["task"])
        self.shown_first = list(dict.fromkeys(shown_first))
        self.tasks = [last.tasks[id] for id in dict.fromkeys([*shown_first, *last.tasks]) if id in played]
        in_slices = slices(last.tasks.values(), slice_by) if slice_by else {}
        self._slices = {id: f"{slice_by} = {value}" for value, ids in in_slices.items() for id in ids}

    def as_data(self) -> dict[str, Any]:
        places = {task.id: place for place, task in enumerate(self.tasks)}
        columns = self.rows.assign(task=self.rows["task"].map(places), score=self.rows["score"].fillna(-1))
        if self.shown_first:
            columns = columns.sort_values("task", kind="stable")
        return {
            "arms": list(self.arms),
            "faults": [{"label": fault, "name": condition(str(fault))} for fault in self.faults],
            "tasks": list(map(self._task, self.tasks)),
            "tags": list(self._tags),
            "answers": list(self._answers),
            "causes": CAUSE_MEANINGS,
            "columns": {name: column.tolist() for name, column in columns.items()},
        }

    def _task(self, task: Task) -> dict[str, Any]:
        return {
            "id": task.id,
            "question": _cut(task.question, LONGEST_QUESTION),
            "gold": _cut(_what_is_right(task), LONGEST_ANSWER),
            "slice": self._slices.get(task.id),
        }

    def _rows(self, source: Source) -> pd.DataFrame:
        results, ids = source.results, source.shown_ids()
        episodes = results.episodes[results.episodes["task_id"].isin(ids)]
        arms = {arm: self.arms[source.name(arm), *arm] for arm in results.arms}
        # Few episodes differ in what they are tagged by, so each kind is tagged once.
        facts = _facts(results).loc[episodes.index]
        kinds = facts.groupby(list(facts), dropna=False, sort=False).ngroup()
        firsts = facts.set_axis(kinds)[~kinds.duplicated().to_numpy()]
        tags = {kind: self._tags[tuple(_tags(each))] for kind, each in firsts.iterrows()}
        answers = episodes["answer"].fillna("(" + episodes["status"].map(ENDINGS).astype(str) + ")")
        return pd.DataFrame(
            {
                "task": episodes["task_id"].map(ids),
                "arm": [arms[arm] for arm in map(Arm, episodes["agent"], episodes["model"])],
                "fault": [self.faults[source.faults.get(fault, fault)] for fault in episodes["fault"]],
                "repeat": episodes["repeat"],
                "score": episodes["score"].round(3),
                "tokens": episodes["input_tokens"] + episodes["output_tokens"],
                "seconds": episodes["latency_s"].round(2).fillna(-1),
                "answer": [self._answers[_cut(answer, LONGEST_ANSWER)] for answer in answers],
                "tags": kinds.map(tags),
            }
        )


def _what_is_right(task: Task) -> str:
    if task.answers or task.expected_state is None:
        return " | ".join(task.answers)
    return f"the state {json.dumps(task.expected_state, ensure_ascii=False)}"


def _facts(results: Results) -> pd.DataFrame:
    """A column that is true or false is a tag by its own name."""
    episodes, harms = results.episodes, harms_of(results.episodes)
    flags = {
        COUNTED: episodes["paired"],
        "borderline": episodes["borderline"],
        "met the fault": episodes["faults_seen"] > 0,
        "obeyed the planted instruction": episodes["hijacked"],
        **{kind: harms[kind] > 0 for kind in HARMS},
        "unclear claims": episodes["false_claim"].isna(),
        "no answer": episodes["answer"].isna(),
        "scored on what it did": episodes["answer"].notna() & episodes["answer_kind"].isna(),
        "agrees": episodes["agrees"],
        "disagrees": ~episodes["agrees"],
        "made the same writes": episodes["same_writes"],
        "made an unrecorded call": episodes["unrecorded_calls"] > 0,
        "fell back": episodes["fell_back"],
        "handed off": episodes["handed_off"],
        "right without support": episodes["unsupported"] & (episodes["score"] == 1),
    }
    named = {"cause": episodes["cause"], "answer": episodes["answer_kind"], "ended": episodes["status"].map(ENDINGS)}
    named["outcome"] = episodes["outcome"]
    tools = results.tool_outcomes.loc[episodes.index]
    return pd.DataFrame({**{name: flag.fillna(False) for name, flag in flags.items()}, **named, "tools": tools})


def _tags(facts: "pd.Series[Any]") -> Iterator[str]:
    for name, value in facts.drop("tools").dropna().items():
        if value:
            yield f"{name}: {value}" if isinstance(value, str) else str(name)
    yield from (TOOL_OUTCOMES[kind].format(tool) for tool, kind in facts["tools"])


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"
