"""Run a plan. Each step starts the moment its own inputs are ready."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import networkx as nx

from planfirst.clock import Clock, following
from planfirst.episode import Episode
from planfirst.executors.steps import Done, foresee_step, run_step
from planfirst.planners.plan import Plan
from planfirst.solvers.evidence import Evidence
from planfirst.tool_caller import Call
from planfirst.toolspec import PageState
from planfirst.util.text import NO_EVIDENCE

# What a step does when one that it needs has failed: nothing; run on "No evidence found."; or run on the error's text.
# A write always does nothing.
OnFailure = Literal["skip", "continue", "pass_error"]


async def execute(
    episode: Episode, plan: Plan, *, serial: bool = False, on_failure: OnFailure = "skip"
) -> list[Evidence]:
    if serial:
        plan.make_serial()
    return await Execution(episode, plan, on_failure).finish()


@dataclass
class Execution:
    episode: Episode
    plan: Plan
    on_failure: OnFailure = "skip"
    _running: dict[str, asyncio.Task[Done]] = field(default_factory=dict)
    _clocks: dict[str, Clock] = field(default_factory=dict)
    _done: dict[str, Done] = field(default_factory=dict)

    def start_if_ready(self, label: str, written: Clock) -> None:
        """Schedule a step whose inputs have been scheduled. `written` is when the planner gave it."""
        if label not in self._running and all(source in self._running for source in self.plan.graph.pred[label]):
            self._clocks[label] = written.copy()
            self._running[label] = asyncio.create_task(self._run(label))

    async def finish(self) -> list[Evidence]:
        self.episode.announce_plan("\n".join(map(str, self.plan.steps.values())))
        for label in nx.topological_sort(self.plan.graph):
            self.start_if_ready(label, self.episode.clock)
        await self.settle()
        done = [(step, self._running[label].result()) for label, step in self.plan.steps.items()]
        if self.plan.first_write and self.plan.why_no_writes:  # or the solver would take the writes as made
            text = f"Not run, and nor was any other step that writes. The plan was rejected: {self.plan.why_no_writes}"
            done.append((self.plan.first_write, Done.failed(text)))
        elif self.plan.dropped:  # or it would take the rest for the whole
            text = f"Not run, and nor was any step that needs it. {' '.join(self.plan.problems)}"
            done.append((self.plan.dropped[0], Done.failed(text)))
        return [Evidence(s.label, s.thought, s.tool, s.input, d.text, d.ok, d.calls, d.mistake) for s, d in done]

    def cancel(self) -> None:
        for task in self._running.values():
            task.cancel()

    async def settle(self) -> None:
        """Let every branch end before any error is raised, so that the trace does not depend on which was quicker."""
        await asyncio.gather(*self._running.values(), return_exceptions=True)
        self.episode.clock.wait_for(*self._clocks.values())

    async def _run(self, label: str) -> Done:
        step, edges, clock = self.plan.steps[label], self.plan.graph.pred[label], self._clocks[label]
        inputs = {source: await self._running[source] for source in edges}
        clock.wait_for(*(self._clocks[source] for source in inputs))
        failed = [source for source, done in inputs.items() if edges[source]["needs_result"] and not done.ok]
        if failed and (self.on_failure == "skip" or step.writes(self.episode.find_tool)):
            text = f"Skipped, because {' and '.join(f'#{source}' for source in failed)} failed."
            self.episode.note("skipped", f"{step}: {text}")
            return Done.failed(text)
        results = {source: done.result for source, done in inputs.items()}
        if self.on_failure == "continue":
            results |= {source: replace(results[source], text=NO_EVIDENCE, data=NO_EVIDENCE) for source in failed}
        page = inputs[self.plan.page_source[label]].page if label in self.plan.page_source else PageState()
        with following(clock):
            self._done[label] = await run_step(self.episode, step, results, page, partial(self._writes_after, label))
        return self._done[label]

    async def _writes_after(self, label: str) -> list[Call]:
        """Those whose inputs have arrived. Only a write looks ahead, since every step above it has ended."""
        if not self.plan.steps[label].writes(self.episode.find_tool):
            return []
        results = {source: done.result for source, done in self._done.items() if done.ok}
        later, calls = nx.descendants(self.plan.graph, label), []
        for step in self.plan.steps.values():
            if step.label in later and step.writes(self.episode.find_tool) and results.keys() >= set(step.references):
                calls += await foresee_step(self.episode, step, results)
        return calls
