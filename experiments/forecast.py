"""What a run will cost, as a range, without calling a model or a tool."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from planfirst.episode import Episode, LineListener
from planfirst.errors import RunStopped
from planfirst.experiments.experiment import Experiment
from planfirst.experiments.store import Cell
from planfirst.messages import Reply, Request
from planfirst.models.prices import Price
from planfirst.tasks.suite import Task
from planfirst.toolbox import Observed, Toolbox
from planfirst.toolspec import Arguments, Result, Tool

SHORT_REPLY, LONG_REPLY = 1, 200  # tokens
TOKENIZER_SPREAD = 1.5  # another model's tokenizer may count this much more, or less
NO_CAP = 32_000
SAMPLED_TASKS = 20


class _FirstRequest:
    """A gate that lets an agent build its first prompt, and stops it there."""

    request = Request(())

    async def complete(self, model: str, request: Request, occurrence: int, on_line: LineListener | None) -> Reply:
        self.request = request
        raise RunStopped

    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]:
        return ()

    async def run(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed:
        return Observed(Result(""))


async def forecast(
    experiment: Experiment, tasks: Sequence[Task], cells: Sequence[Cell], *, shown: bool
) -> pd.DataFrame:
    """A row for each agent and model. `shown` prices it as the report will, not as it is billed."""
    by_id = {task.id: task for task in tasks}
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[cell.agent, cell.model].append(cell)
    rows = []
    for (agent, model), group in groups.items():
        # At best, all the faults of a task share every call.
        fewest_episodes = len({(cell.task_id, cell.repeat) for cell in group})
        ids = list(dict.fromkeys(cell.task_id for cell in group))
        sample = ids[:: max(1, len(ids) // SAMPLED_TASKS)]
        each = pd.DataFrame([await _episode(experiment, agent, model, by_id[id], shown) for id in sample]).mean()
        totals = {
            name: value * (fewest_episodes if str(name).endswith("low") else len(group)) for name, value in each.items()
        }
        rows.append({"agent": agent, "model": model, "episodes": len(group), **totals})
    return pd.DataFrame(rows)


async def _episode(experiment: Experiment, agent: str, spec: str, task: Task, shown: bool) -> dict[str, float]:
    contender, model, settings = experiment.agents[agent], experiment.models[spec], experiment.settings
    gate, briefing = _FirstRequest(), experiment.briefing(task)
    toolbox = Toolbox([replace(tool, reset=None) for tool in experiment.tools], gate, None, 1, 1)
    with suppress(RunStopped):
        await Episode(briefing, spec, gate, toolbox, experiment.prompts_of(agent)).run(contender.agent)
    prompt = model.counter.request(gate.request)
    fewest, most = contender.architecture.calls(briefing.max_steps, contender.options)

    cap = model.sampling.max_tokens or NO_CAP
    long_reply = cap if settings.reasoning_effort else min(cap, LONG_REPLY)
    observation = settings.observation_limit / 4
    shown_results = [step.observation for example in briefing.examples for step in example.steps]
    if shown_results and not settings.tools:  # the suite's examples show how long its results are
        observation = min(observation, 5 * max(map(model.counter.count, shown_results)))
    # History grows by a reply and a result at each step, so the average call reads half of it.
    history = (
        briefing.max_steps / 2 * (observation + LONG_REPLY) if contender.architecture.reads_evidence else LONG_REPLY
    )
    low_input, high_input = round(prompt / TOKENIZER_SPREAD), round(prompt * TOKENIZER_SPREAD + history)

    own = [experiment.models[name].price for name in (spec, *contender.other_models)]
    prices = [experiment.shown_price] if shown and experiment.shown_price else own

    def dollars(pick: Callable[..., float], cost: Callable[[Price], float]) -> float:
        return pick(cost(price) for price in prices if price) if all(prices) else float("nan")

    return {
        "calls_low": fewest,
        "calls_high": most,
        "tokens_low": low_input + fewest * SHORT_REPLY,
        "tokens_high": most * (high_input + long_reply),
        "usd_low": dollars(min, lambda price: price.cost(low_input, fewest * SHORT_REPLY, cached=low_input)),
        "usd_high": most * dollars(max, lambda price: price.most(high_input, long_reply)),
        "usd_at_cap": most * dollars(max, lambda price: price.most(high_input, cap)),
    }
