"""Checks that an experiment's parts fit together. They run before any money is spent."""

import warnings
from collections.abc import Iterable, Mapping, Sequence, Sized

from planfirst.agents.external.options import HOW_TO_SHARE_TOOLS
from planfirst.errors import InputError, unknown
from planfirst.experiments.setup.settings import Settings
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defining import WORDING
from planfirst.runtime.tools import check_tool_names
from planfirst.spec import flag_name, split_spec
from planfirst.tasks.suite import Suite
from planfirst.tasks.tool_rules import CALL_LISTS, rules_of
from planfirst.toolspec import Tool
from planfirst.util.text import plural


def check_has_questions(settings: Settings) -> None:
    """The default tasks are about an invented land, of which a user's documents and tools know nothing."""
    if "tasks" in settings.model_fields_set:
        return
    if settings.corpus:
        raise InputError(
            "--corpus needs questions about those documents. Add --tasks FILE, or try one with `planfirst ask`."
        )
    if any(not isinstance(spec, str) or split_spec(spec)[0] not in ("search", "calculator") for spec in settings.tools):
        warnings.warn("With no --tasks, your tools are tried on atlas's questions. Add --tasks FILE.", stacklevel=1)


def check_pair(pair: Sequence[str], agents: Mapping[str, AgentConfig], settings: Settings) -> None:
    for name in pair:
        if name not in agents:
            raise unknown("agent in --until-decided:", name, agents, "It must be one of --agents.")
    if len(pair) != 2 or len(settings.model) > 1 or any(agents[name].is_oracle for name in pair):
        raise InputError("--until-decided follows two agents, neither an oracle, on one model: write react,rewoo.")


def check_race(settings: Settings, suite: Suite, agents: Sized) -> None:
    if not settings.race:
        return
    if settings.until_decided:
        raise InputError("--race and --until-decided are two rules for stopping early. Keep one.")
    for name in ("min_score", "max_cost", "max_latency", "max_harm"):
        if getattr(settings, name) is not None:
            raise InputError(
                f"--race drops agents by accuracy alone, and might drop the one that {flag_name(name)} "
                "would choose. Keep one."
            )
    if not (suite.world or any(task.is_scored for task in suite.tasks) or settings.scorer):
        raise InputError("--race goes by scores, and these tasks have no answers. Drop it.")
    if len(agents) * len(settings.model) < 2:
        raise InputError("--race needs two agents or models, or more. Add one.")


def check_tools(tools: Sequence[Tool], suite: Suite) -> None:
    if shared := {tool.name.casefold() for tool in tools} & {tool.name.casefold() for tool in suite.world_tools}:
        raise InputError(f"These tasks have a tool of their own called {min(shared)}. Rename or drop yours.")


def check_tool_rules(suite: Suite, tools: Sequence[Tool]) -> None:
    parameters = {tool.name.casefold(): tool.parameters for tool in tools}
    for task in suite.tasks:
        for rule in (rule for kind in CALL_LISTS for rule in rules_of(task, kind)):
            check_tool_names([rule.tool], tools, "the tasks' tool rules")
            known = parameters.get(rule.tool.casefold())
            for name in rule.arguments:
                if known is not None and name not in known:
                    raise unknown(f"argument of {rule.tool} in the tool rules of task {task.id}:", name, known)


def check_agent(config: AgentConfig, suite: Suite) -> None:
    if WORDING in config.own_settings and suite.kind != "question":
        raise InputError("Environments and programming tasks have only one wording. Use --vary prompts=FILE,FILE.")
    if config.is_oracle and any(task.dialogue for task in suite.tasks):
        raise InputError(
            f"{config.label} needs a score for each reply, and a conversation has none. Change its evaluator."
        )
    if config.is_oracle and not (suite.world or any(task.is_scored for task in suite.tasks)):
        raise InputError(f"{config.label} asks for the gold answer, and these tasks have none. Change its evaluator.")


def warn_of_unreachable_state(agents: Iterable[AgentConfig], suite: Suite) -> None:
    count = sum(task.expected_state is not None for task in suite.tasks)
    for config in agents:
        if config.external and count:
            warnings.warn(
                f"If {config.label} uses only tools of its own, it cannot be scored on the {plural(count, 'task')} "
                f"with an expected state. {HOW_TO_SHARE_TOOLS}",
                stacklevel=1,
            )
