"""Fix the shapes of undeclared results before a run's first plan.

The agents that do not plan go first on a few tasks. Those episodes are part of the grid, so they cost nothing more.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from planfirst.experiments.runner.grid import GridRunner
from planfirst.experiments.runner.registration import register_run
from planfirst.experiments.storage.manifest import Aspect
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.store import Store
from planfirst.runtime.shapes import Shapes, infer_shapes, may_give_unnamed_fields, results_in
from planfirst.toolspec import Tool

FIRST_TASKS = (2, 10)  # the second, if some tool has still not been called

_TOOLS_CODE = (Aspect.TOOLS, Aspect.TOOL_CODE, Aspect.TOOL_DEPENDENCIES, Aspect.TASK_CODE)


async def play_with_shapes(
    runner: GridRunner, cells: Sequence[Cell], play: Callable[[Sequence[Cell]], Awaitable[None]], earlier: Store | None
) -> None:
    """`earlier` is the run of --reuse."""
    experiment, store = runner.experiment, runner.session.store
    planners = {label for label, agent in experiment.agents.items() if agent.awaits_shapes}
    tools = list(filter(may_give_unnamed_fields, experiment.all_tools))
    if experiment.defaults.shapes is not None or not (tools and any(cell.agent in planners for cell in cells)):
        await play(cells)
        return
    for count in FIRST_TASKS:
        seen = {name for name, data in _results_of(store) if isinstance(data, str)}  # text has no shape to wait for
        if {tool.name for tool in tools} <= {*seen, *infer_shapes(tools, _results_of(store))}:
            break
        first_tasks = list(runner.tasks)[:count]
        if scouts := [cell for cell in cells if cell.agent not in planners and cell.task_id in first_tasks]:
            await play(scouts)
            cells = [cell for cell in cells if cell.agent in planners or cell.task_id not in first_tasks]
    examples = (example for agent in experiment.agents.values() for example in agent.definition.examples)
    shapes = _earlier_shapes(earlier, store, tools) if earlier else {}
    shapes |= infer_shapes(tools, chain(_results_of(store), results_in(examples)))
    runner.experiment = replace(
        experiment,
        defaults=replace(experiment.defaults, shapes=shapes),
        agents={label: agent.with_shapes(shapes) for label, agent in experiment.agents.items()},
    )
    register_run(runner.experiment, store)
    await play(cells)


def _earlier_shapes(earlier: Store, store: Store, tools: Sequence[Tool]) -> Shapes:
    """None if the tools have changed, since a stale shape is worse than none."""
    old, new = earlier.manifest(), store.manifest()
    if any(old.fingerprint.get(aspect) != new.fingerprint.get(aspect) for aspect in _TOOLS_CODE):
        return {}
    return infer_shapes(tools, _results_of(earlier)) | (old.defaults.shapes or {})


def _results_of(store: Store) -> Iterator[tuple[str, Any]]:
    """In an order that does not depend on which call ended first."""
    for task in store.tasks():
        for record in sorted(store.records(task.id), key=lambda record: record.cell):
            calls = [call for call in record.trace.tool_calls if call.ok and not (call.fault or call.is_own)]
            for call in sorted(calls, key=lambda call: call.input):
                yield call.tool, call.data
