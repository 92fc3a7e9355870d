"""Play candidates for real. Episodes and replies are stored, so a search that is begun again pays for none twice."""

from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from planfirst.errors import EpisodeEnded, ModelError, Reason, RunStopped
from planfirst.experiments.analysis.columns import COLUMNS, EpisodeFacts
from planfirst.experiments.analysis.harm import harms_of
from planfirst.experiments.analysis.learning import learn_examples
from planfirst.experiments.runner.grid import GridRunner
from planfirst.experiments.runner.scouting import play_with_shapes
from planfirst.experiments.runner.session import Session
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.storage.records import Cell, Record
from planfirst.experiments.tuning.account import Sample, Trial
from planfirst.experiments.tuning.candidates import Candidate
from planfirst.faults.spec import baseline_among
from planfirst.messages import Request, Usage, say
from planfirst.models.prices import billed
from planfirst.runtime.backend import TaskBackend
from planfirst.task_input import Example
from planfirst.tasks.suite import Task
from planfirst.trace import ModelCall, ToolCall
from planfirst.util.text import clipped, digest

EXAMPLES_LEARNT = 3

_NEEDED = ("score", "agrees", "answer_kind", "tool_calls", "false_claim", "wrong_writes", "repeated_writes", "cause")
_LONGEST_EVENT, _MOST_EVENTS = 400, 16  # that the tuner reads of an episode


@dataclass
class SessionPlayer:
    experiment: Experiment
    session: Session
    run: Callable[[Coroutine[Any, Any, Any]], Any]
    tasks: Sequence[Task]  # the open ones, and no others
    tuner: str
    counts_episodes: bool  # against the budget, and not dollars
    on_progress: Callable[[], None] = lambda: None
    charged: float = 0.0
    _paid_for: set[str] = field(default_factory=set)
    _played: set[Cell] = field(default_factory=set)  # so far. The store may hold more, of a search that was stopped
    _times_asked: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._models = models = self.experiment.models
        self.has_prices = all(model.price and not model.price.is_free for model in models.values())
        self._stored = {cell for cell, status in self.session.store.statuses().items() if status != "model_error"}

    @property
    def episodes_stored(self) -> int:
        return len(self._stored)

    def scout(self, agents: Sequence[str], tasks: Sequence[Task]) -> None:
        """The untuned agents go first, as in any run, so that planners are told the shapes of results."""
        runner = self._runner(self.experiment)
        cells = [cell for task in tasks for agent in agents for cell in self._cells(Candidate(agent), Sample(task))]
        self.run(play_with_shapes(runner, [cell for cell in cells if cell not in self._stored], runner.run, None))
        self.experiment = runner.experiment

    def play(self, wanted: Sequence[tuple[Candidate, Sample]]) -> list[Trial]:
        agents = {each.label: each.load(self.experiment.agents[each.agent]) for each, _ in wanted}
        cells = [self._cells(*each) for each in wanted]
        if missing := [cell for each in cells for cell in each if cell not in self._stored]:
            self.run(self._runner(replace(self.experiment, agents=self.experiment.agents | agents)).run(missing))
        self._played.update(cell for each in cells for cell in each)
        records = ([self.session.store.record(cell) for cell in each] for each in cells)
        return [self._trial(sample.task, each) for (_, sample), each in zip(wanted, records, strict=True)]

    def ask_tuner(self, rules: str, failures: Sequence[str]) -> tuple[str, float]:
        prompt = self.experiment.prompts.render("tuner.request", rules=rules, failures=failures)
        request = Request((say("user", question=prompt),))
        self._times_asked[request.key] += 1
        asking = TaskBackend(self.session, "tuner", 0).complete(
            self.tuner, request, self._times_asked[request.key], None
        )
        try:
            reply = self.run(asking)
        except ModelError as error:
            raise RunStopped(error.reason, f"The tuner failed: {error}") from None
        except EpisodeEnded:  # it refused this prompt, or found it too long
            return "", self._charge(0, 1)
        text = reply.text if reply.finish == "stop" else ""
        return text, self._charge(self._dollars(self.tuner, reply.usage), 1)

    def learn(self, agent: str) -> dict[str, list[Example]]:
        """From the right episodes so far. Where this one failed, a rival's has the most to teach."""
        own, rivals = [], []
        for task in self.tasks if self.experiment.suite.kind == "question" else ():
            records = [each for each in self.session.store.records(task.id) if each.cell in self._played]
            own.append((task, [each for each in records if each.cell.agent == agent]))
            rivals.append((task, [each for each in records if each.cell.agent != agent]))
        has_solved = {task.id: any(each.grade.final.value == 1 for each in records) for task, records in own}
        rivals.sort(key=lambda pair: has_solved[pair[0].id])
        tools, answers = self.experiment.defaults.tools, self.experiment.settings.answers or "short"
        return {
            source: learn_examples(solved, tools, answers, EXAMPLES_LEARNT)
            for source, solved in (("its rivals' episodes", rivals), ("its own episodes", own))
        }

    def _runner(self, experiment: Experiment) -> GridRunner:
        def on_episode(record: Record) -> None:
            self._stored.add(record.cell)
            self.on_progress()

        return GridRunner(experiment, self.session, {task.id: task for task in self.tasks}, on_episode)

    def _cells(self, candidate: Candidate, sample: Sample) -> list[Cell]:
        model = candidate.value_of("model", self.experiment.settings.model[0])
        return [Cell(sample.task.id, candidate.label, model, fault, sample.repeat) for fault in self.experiment.faults]

    def _trial(self, task: Task, records: Sequence[Record]) -> Trial:
        if failed := next((each.trace for each in records if each.trace.status == "model_error"), None):
            raise RunStopped(Reason.SERVER_ERROR, f"The model's server failed: {failed.detail}")
        rows = pd.DataFrame([self._row(task, record) for record in records])
        harms = harms_of(rows.astype({"score": float, "agrees": "boolean"})) > 0
        place = list(self.experiment.faults).index(baseline_among(list(self.experiment.faults)))
        score, calls = records[place].grade.final.value or 0.0, records[place].trace.model_calls
        if self.has_prices:
            cost = sum(self._dollars(call.model, call.reply.usage) for call in calls)
        else:
            cost = sum(call.reply.usage.input + call.reply.usage.output for call in calls)
        shown = place if score < 1 else int(harms.any(axis=1).argmax())
        faults = [*filter(None, [rows["cause"].fillna("")[shown]]), *harms.columns[harms.iloc[shown]]]
        charge = self._charge(sum(dollars for each in records for dollars in self._new_dollars(each)), len(records))
        return Trial(score, bool(harms.any(axis=None)), cost, charge, _feedback(task, records[shown], faults))

    def _row(self, task: Task, record: Record) -> dict[str, Any]:
        writers = [tool.name for tool in self.experiment.all_tools if tool.may_write]
        is_acted = self.experiment.suite.kind != "question"
        facts = EpisodeFacts(record, task, [], {}, is_paired=True, scored_by_world=is_acted, writers=writers)
        return {column.name: column.extract(facts) for column in COLUMNS if column.name in _NEEDED}

    def _new_dollars(self, record: Record) -> Iterator[float]:
        """Episodes share a call that they have in common, and only the first is charged for it."""
        for call in record.trace.model_calls:
            key = digest(record.cell.task_id, record.cell.repeat, call.model, [m.key for m in call.messages], call.text)
            if key not in self._paid_for:
                self._paid_for.add(key)
                yield self._dollars(call.model, call.reply.usage)
        yield from (self._dollars(call.model, call.usage) for call in record.grade.judging)
        yield from (self._dollars(call.model, call.usage) for call in record.trace.user_calls)

    def _dollars(self, model: str, usage: Usage) -> float:
        return billed(usage, self._models[model].price) or 0.0

    def _charge(self, dollars: float, episodes: int) -> float:
        charge = episodes if self.counts_episodes else dollars
        self.charged += charge
        self.on_progress()
        return charge


def _feedback(task: Task, record: Record, faults: Sequence[str]) -> str:
    trace, lines = record.trace, [f"The task: {clipped(task.question, 2 * _LONGEST_EVENT)}"]
    for event in trace.events[-_MOST_EVENTS:]:
        if isinstance(event, ToolCall):
            lines.append(clipped(f"{event.tool}[{event.input}] gave: {event.text}", _LONGEST_EVENT))
        elif isinstance(event, ModelCall) and event.text.strip() and event.role != "worker":
            lines.append(f"It wrote: {clipped(event.text.strip(), _LONGEST_EVENT)}")
    lines.append(f"Its answer: {clipped(trace.answer or 'none', _LONGEST_EVENT)}")
    if task.answers and record.grade.final.value != 1:
        lines.append(f"The right answer: {clipped(task.answers[0], _LONGEST_EVENT)}")
    reasons = filter(None, [", ".join(faults), record.grade.final.reason, trace.detail])
    return "\n".join([*lines, f"What was wrong: {clipped('; '.join(reasons), _LONGEST_EVENT)}"])
