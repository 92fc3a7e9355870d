"""What a run will cost, as a range, without calling a model or a tool."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from planfirst.episode import Episode
from planfirst.errors import Reason, RunStopped
from planfirst.experiments.setup.experiment import Experiment, question_of
from planfirst.experiments.storage.records import Cell
from planfirst.hooks import CallStart
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.prices import Price
from planfirst.playing import play
from planfirst.runtime.loaded import LoadedAgent
from planfirst.tasks.suite import Task
from planfirst.tool_use import Observed
from planfirst.toolbox import Toolbox
from planfirst.toolspec import Arguments, Result, Tool

SHORT_REPLY, LONG_REPLY = 1, 200  # tokens
TOKENIZER_SPREAD = 1.5  # another model's tokenizer may count this much more, or less
LONG_RESULT = 8000  # characters. Few real results are longer
NO_CAP = 32_000
SAMPLED_TASKS = 20
EXTERNAL_PROMPT = 1000  # tokens. A guess, since to run such an agent might spend money or write


class FirstRequest:
    """A backend that lets an agent build its first prompt, and stops it there."""

    request = Request(())

    async def complete(
        self,
        model: str,
        request: Request,
        occurrence: int,
        on_line: LineListener | None,
        start: CallStart | None = None,
    ) -> Reply:
        self.request = request
        raise RunStopped(Reason.CLOSED)

    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]:
        return ()

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed:
        return Observed(Result(""))


async def forecast(
    experiment: Experiment, tasks: Sequence[Task], cells: Sequence[Cell], *, shown: bool
) -> pd.DataFrame:
    """Give a row for each agent and model. `shown` prices it as the report will, not as it is billed."""
    by_id = {task.id: task for task in tasks}
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[cell.agent, cell.model].append(cell)
    rows: list[dict[Any, Any]] = []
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
    judged: dict[str, list[Task]] = defaultdict(list)
    for cell in cells:
        task, scoring = by_id[cell.task_id], experiment.scoring
        for judge in (scoring.scorer_for(task), scoring.judge):
            if judge and judge.model:
                judged[judge.model].append(task)
                break
    rows += [_judging(experiment, model, its_tasks, shown) for model, its_tasks in judged.items()]
    if simulated := [by_id[cell.task_id] for cell in cells if by_id[cell.task_id].has_simulated_user]:
        rows.append(_simulated_users(experiment, simulated, shown))
    return pd.DataFrame(rows)


def _simulated_users(experiment: Experiment, tasks: Sequence[Task], shown: bool) -> dict[str, object]:
    spec, turns = str(experiment.settings.user_model), experiment.settings.max_turns
    model = experiment.models[spec]
    scenarios = sum(model.counter.count(task.dialogue.scenario) for task in tasks if task.dialogue) / len(tasks)
    prompt = model.counter.count(experiment.prompts.templates["user.system"]) + scenarios
    input = round(prompt * TOKENIZER_SPREAD + turns * LONG_REPLY)
    return _overhead(experiment, "(user)", spec, (turns + 1) * len(tasks), input, shown)


def _judging(experiment: Experiment, spec: str, tasks: Sequence[Task], shown: bool) -> dict[str, object]:
    """At best no answer is left to mark. At worst each is marked by itself, and the judge is asked twice."""
    model, calls = experiment.models[spec], 2 * len(tasks)
    cases = (" ".join([task.question, *task.answers, task.rubric or ""]) for task in tasks)
    templates = " ".join(text for name, text in experiment.prompts.templates.items() if name.startswith("judge."))
    case = model.counter.count(templates) + sum(map(model.counter.count, cases)) / len(tasks)
    if any(experiment.scoring.scorer_for(task).reads_evidence for task in tasks):
        steps = max(agent.max_steps(tasks[0].max_steps) for agent in experiment.agents.values())
        case += steps * min(experiment.settings.observation_limit, LONG_RESULT) / 4
    case += max(_turns(experiment, task)[1] - 1 for task in tasks) * LONG_REPLY
    return _overhead(experiment, "(judge)", spec, calls, round(case * TOKENIZER_SPREAD + 2 * LONG_REPLY), shown)


def _turns(experiment: Experiment, task: Task) -> tuple[int, int]:
    """The fewest and the most replies."""
    fewest = max(1, len(task.dialogue.turns) if task.dialogue else 0)
    return fewest, max(fewest, experiment.settings.max_turns) if task.has_simulated_user else fewest


def _overhead(experiment: Experiment, name: str, spec: str, calls: int, input: int, shown: bool) -> dict[str, object]:
    """The row for calls that are no agent's."""
    model = experiment.models[spec]
    cap = model.sampling.max_tokens or NO_CAP
    price = (shown and experiment.shown_price) or model.asked_price
    return {
        "agent": name,
        "model": spec,
        **dict.fromkeys(("episodes", "calls_low", "tokens_low"), 0),
        "calls_high": calls,
        "tokens_high": calls * (input + LONG_REPLY),
        "usd_low": 0.0 if price else math.nan,
        "usd_high": calls * price.most(input, min(cap, LONG_REPLY)) if price else math.nan,
        "usd_at_cap": calls * price.most(input, cap) if price else math.nan,
    }


async def _first_prompt_tokens(experiment: Experiment, agent: LoadedAgent, spec: str, task: Task) -> int:
    counter = experiment.models[spec].counter
    if agent.config.external:
        return EXTERNAL_PROMPT + counter.count(task.question)
    backend = FirstRequest()
    tools = [
        replace(tool, reset=None, environment_state=None) for tool in (*experiment.suite.world_tools, *agent.tools)
    ]
    task_input = agent.task_input(question_of(task), task.max_steps, task.stub)
    episode = Episode(task_input, spec, backend, Toolbox(tools, backend, None, 1, 1), agent.prompts)
    with suppress(RunStopped):
        await play(episode, agent.config.agent)
    return counter.request(backend.request)


async def _episode(experiment: Experiment, label: str, spec: str, task: Task, shown: bool) -> dict[str, float]:
    agent, model = experiment.agents[label], experiment.models[spec]
    config, definition, max_steps = agent.config, agent.definition, agent.max_steps(task.max_steps)
    prompt = await _first_prompt_tokens(experiment, agent, spec, task)
    fewest, most = config.architecture.calls(max_steps, config.options)
    fewest_turns, most_turns = _turns(experiment, task)
    fewest, most = fewest * fewest_turns, most * most_turns

    cap = model.sampling.max_tokens or NO_CAP
    long_reply = cap if definition.sampling.reasoning_effort else min(cap, LONG_REPLY)
    observation = min(definition.limits.observation_limit, LONG_RESULT) / 4
    shown_results = [step.observation for example in definition.examples for step in example.steps]
    if shown_results and not definition.tools.tools:  # the suite's examples show how long its results are
        observation = min(observation, 5 * max(map(model.counter.count, shown_results)))
    # History grows by a reply and a result at each step, so the average call reads half of it.
    history = max_steps / 2 * (observation + LONG_REPLY) if config.architecture.reads_evidence else LONG_REPLY
    history *= most_turns
    low_input, high_input = round(prompt / TOKENIZER_SPREAD), round(prompt * TOKENIZER_SPREAD + history)

    own = [experiment.models[name].asked_price for name in (spec, *config.other_models)]
    prices = [experiment.shown_price] if shown and experiment.shown_price else own

    def dollars(pick: Callable[..., float], cost: Callable[[Price], float]) -> float:
        return pick(cost(price) for price in prices if price) if all(prices) else math.nan

    return {
        "calls_low": fewest,
        "calls_high": most,
        "tokens_low": low_input + fewest * SHORT_REPLY,
        "tokens_high": most * (high_input + long_reply),
        "usd_low": dollars(min, lambda price: price.cost(low_input, fewest * SHORT_REPLY, cached=low_input)),
        "usd_high": most * dollars(max, lambda price: price.most(high_input, long_reply)),
        "usd_at_cap": most * dollars(max, lambda price: price.most(high_input, cap)),
    }
