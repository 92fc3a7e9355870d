"""Run a plan. Each step starts the moment its own inputs are ready."""

import asyncio
from dataclasses import dataclass, field

import networkx as nx

from planfirst import clock
from planfirst.episode import Episode
from planfirst.planners.plan import Plan
from planfirst.solvers.evidence import Evidence
from planfirst.toolspec import Desk


@dataclass(frozen=True)
class _Done:
    text: str
    ok: bool
    arrivals: clock.Arrivals
    desk: Desk = field(default_factory=Desk)


async def execute(episode: Episode, plan: Plan) -> list[Evidence]:
    execution = Execution(episode, plan)
    for label in nx.topological_sort(plan.graph):
        execution.start(label, clock.arrivals())
    return await execution.finish()


@dataclass
class Execution:
    episode: Episode
    plan: Plan
    _running: dict[str, asyncio.Task[_Done]] = field(default_factory=dict)

    def start(self, label: str, written: clock.Arrivals) -> None:
        """Schedule a step whose inputs have been scheduled. `written` is when the planner gave it."""
        self._running[label] = asyncio.create_task(self._run(label, written))

    async def finish(self) -> list[Evidence]:
        # Let every branch end before raising, so that the trace does not depend on which was quicker.
        await asyncio.gather(*self._running.values(), return_exceptions=True)
        done = {label: self._running[label].result() for label in self.plan.steps}
        clock.continue_from(clock.merged(clock.arrivals(), *(step.arrivals for step in done.values())))
        return [Evidence(s.label, s.thought, s.tool, s.input, done[s.label].text) for s in self.plan.steps.values()]

    async def _run(self, label: str, written: clock.Arrivals) -> _Done:
        step, edges = self.plan.steps[label], self.plan.graph.pred[label]
        inputs = {source: await self._running[source] for source in edges}
        clock.continue_from(clock.merged(written, *(source.arrivals for source in inputs.values())))
        failed = [f"#{source}" for source, done in inputs.items() if edges[source]["needs_result"] and not done.ok]
        if failed:  # an error's text must never become another tool's input
            text = f"Skipped, because {' and '.join(failed)} failed."
            self.episode.note("skipped", f"{step}: {text}")
            return _Done(text, False, clock.arrivals())
        desk = inputs[self.plan.page_source[label]].desk if label in self.plan.page_source else Desk()
        resolved = step.resolve({source: done.text for source, done in inputs.items()})
        call = await self.episode.use(step.tool, resolved, desk, label)
        return _Done(call.text, call.ok, clock.arrivals(), desk)
