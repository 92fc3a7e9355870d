"""An experiment's fingerprint: everything on which the outcome of an episode depends."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from planfirst.experiments.setup.code_hash import code_hash, job_hash
from planfirst.experiments.setup.dependencies import dependencies
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.varying import read_axes
from planfirst.experiments.storage.manifest import BUILT_IN_AGENT, Aspect, Fingerprint
from planfirst.prompts import Prompts, read_prompts
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.defaults import Defaults
from planfirst.runtime.defining import examples_for, instructions_for, settings_of
from planfirst.runtime.examples import read_examples
from planfirst.runtime.settings import AgentSettings, Limits, SamplingSettings, ToolSettings
from planfirst.scorers.scorer import Scorer
from planfirst.spec import split_spec
from planfirst.task_input import TaskKind
from planfirst.tasks.catalogue import SUITES, is_own_environment
from planfirst.tasks.scoring import Scoring
from planfirst.tools.catalogue import helpers_in
from planfirst.tools.corpus import Source
from planfirst.tools.frameworks import code_behind
from planfirst.toolspec import Tool
from planfirst.util.text import digest, scrub
from planfirst.util.user_code import UserCode


def fingerprint_of(experiment: Experiment) -> Fingerprint:
    """Each value is compared with what a run stored, so to compute it in another way takes a migration."""
    settings, suite, code = experiment.settings, experiment.suite, experiment.code
    fingerprint = agent_fingerprint(settings, experiment.defaults, experiment.configs, code, suite.kind)
    fingerprint[Aspect.SETTING] |= {
        "seed": settings.seed,
        "until_decided": sorted(settings.until_decided) if settings.until_decided else None,
        "vary": sorted(read_axes(settings.vary)),
    }
    if experiment.recordings:
        fingerprint[Aspect.SETTING]["read_only"] = sorted(t.name for t in suite.world_tools if not t.may_write)
    if settings.approve:
        fingerprint[Aspect.SETTING]["approve"] = sorted(settings.approve)
    if settings.user_model:
        fingerprint[Aspect.SETTING] |= {"user_model": settings.user_model, "max_turns": settings.max_turns}
    of_the_run = {
        Aspect.MODEL_LOCATION: {spec: model.location for spec, model in experiment.models.items()},
        Aspect.MODEL_API: {spec: model.api for spec, model in experiment.models.items()},
        **_of_tasks("--traces" if settings.traces else settings.tasks, code),
        **scorer_fingerprint(settings.scorer or suite.scorer, experiment.scoring, code),
    }
    return _as_stored(fingerprint | of_the_run) | tool_fingerprint(settings, experiment.tools, suite.corpus, code)


def agent_fingerprint(
    settings: AgentSettings, defaults: Defaults, agents: Sequence[AgentConfig], code: UserCode, kind: TaskKind
) -> Fingerprint:
    own = {agent.label: agent.source for agent in agents if not (agent.is_built_in or agent.external)}
    hashes = {agent.label: BUILT_IN_AGENT for agent in agents}
    hashes |= {label: code_hash(source, code) for label, source in own.items()}
    hashes |= {agent.label: job_hash(agent.external.job) for agent in agents if agent.external}
    fingerprint: Fingerprint = {
        Aspect.SETTING: {
            **dict(Limits.part_of(settings)),
            **dict(SamplingSettings.part_of(settings)),
            "answers": settings.answers,
        },
        Aspect.INSTRUCTIONS: {"": instructions_for(settings, defaults.instructions or "")},
        Aspect.EXAMPLES: {"": list(map(asdict, examples_for(settings, defaults)))},
        Aspect.PROMPT: Prompts(read_prompts(settings.prompts), kind, defaults.prompts).templates,
        Aspect.AGENT_CODE: hashes,
        Aspect.AGENT_DEPENDENCIES: {label: dependencies(source, code) for label, source in own.items()},
        Aspect.AGENT_PROMPTS: {agent.label: digest(agent.prompts) for agent in agents if agent.prompts},
        Aspect.VARIED_FILES: {
            agent.label: _of_own_files(settings_of(agent, settings), defaults)
            for agent in agents
            if agent.own_settings.keys() & {"prompts", "instructions"}
        },
        Aspect.DEFINITION: {agent.label: _of_definition(agent) for agent in agents},
    }
    return _as_stored(fingerprint)


def tool_fingerprint(
    settings: ToolSettings, tools: Sequence[Tool], corpus: Source | None, code: UserCode
) -> Fingerprint:
    specs = [*map(code_behind, settings.tools), *(each for spec in settings.tools for each in helpers_in(spec))]
    fingerprint: Fingerprint = {
        Aspect.CORPUS: {"": corpus.fingerprint if corpus else None},
        Aspect.TOOLS: {"": [f"{tool.usage}: {tool.description} ({tool.effects}) {tool.version}" for tool in tools]},
        Aspect.TOOL_CODE: {"": [code_hash(spec, code) for spec in specs]},
        Aspect.TOOL_DEPENDENCIES: {str(position): dependencies(spec, code) for position, spec in enumerate(specs)},
    }
    return _as_stored(fingerprint)


def _as_stored(fingerprint: Fingerprint) -> Fingerprint:
    """So that the two compare equal."""
    return {aspect: json.loads(scrub(json.dumps(values))) for aspect, values in fingerprint.items()}


def scorer_fingerprint(spec: Any, scoring: Scoring, code: UserCode) -> Fingerprint:
    """The run's scorer is under "", and each scorer that a task names is under its spec."""
    scorers = {"": (spec, scoring.default)} | {spec: (spec, scorer) for spec, scorer in scoring.by_spec.items()}
    return {
        Aspect.SCORER: {subject: _of_scorer(spec, scorer, code) for subject, (spec, scorer) in scorers.items()},
        Aspect.SCORER_DEPENDENCIES: {subject: dependencies(spec, code) for subject, (spec, _) in scorers.items()},
        Aspect.JUDGE: {"": scoring.judge.model if scoring.judge else None},
    }


def _of_scorer(spec: Any, scorer: Scorer, code: UserCode) -> str:
    if scorer.is_own:
        return f"your own, {code_hash(spec, code)}"
    if scorer.is_judge and "model" not in split_spec(spec)[1]:  # another --model would replace the judge
        return f"{spec.strip()}:model={scorer.model}"
    return str(spec)


def _of_tasks(spec: Any, code: UserCode) -> Fingerprint:
    name, options = split_spec(spec) if isinstance(spec, str) else ("", {})
    if name in SUITES:
        shape = {option: value for option, value in options.items() if option not in ("size", "path")}
        return {Aspect.SUITE: {"": [name, shape]}}
    fingerprint: Fingerprint = {Aspect.SUITE: {"": "your own"}}
    if is_own_environment(spec):
        fingerprint[Aspect.TASK_CODE] = {"": code_hash(spec, code)}
        fingerprint[Aspect.TASK_DEPENDENCIES] = {"": dependencies(spec, code)}
    return fingerprint


def _of_own_files(settings: AgentSettings, defaults: Defaults) -> str:
    return digest(read_prompts(settings.prompts), instructions_for(settings, defaults.instructions or ""))


def _of_definition(agent: AgentConfig) -> str:
    """What its label may not show. Paths are left out, since a file may be found from another folder."""
    examples = agent.own_settings.get("examples")
    file = agent.file and agent.file.model_dump(exclude={"architecture", "server", "tools", "not_documents"})
    options = vars(agent.external.options) if agent.external else agent.options
    return digest(
        agent.architecture_name,
        {name: text for name, text in split_spec(agent.spec)[1].items() if name in options or name == "shots"},
        examples and read_examples(Path(examples).expanduser()),
        bool(agent.prompts or agent.own_settings.get("instructions")),
        file,
        agent.file and agent.file.server.model,
    )
