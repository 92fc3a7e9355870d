"""An experiment's fingerprint: everything on which the outcome of an episode depends."""

import json
from dataclasses import asdict
from typing import Any

from planfirst.experiments.setup.code_hash import code_hash, job_hash
from planfirst.experiments.setup.dependencies import dependencies
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.setup.varying import read_axes
from planfirst.experiments.storage.manifest import BUILT_IN_AGENT, Aspect, Fingerprint
from planfirst.scorers.scorer import Scorer
from planfirst.spec import split_spec
from planfirst.tasks.catalogue import SUITES, is_own_environment
from planfirst.tasks.scoring import Scoring
from planfirst.tools.frameworks import code_behind
from planfirst.util.text import digest, scrub
from planfirst.util.user_code import UserCode

_SETTINGS = (
    "seed",
    "temperature",
    "max_tokens",
    "reasoning_effort",
    "extra_body",
    "max_steps",
    "timeout",
    "tool_timeout",
    "tool_retries",
    "observation_limit",
    "answers",
    "service_tier",  # it changes no answer, but some agents would be priced and timed unlike the rest
)


def fingerprint_of(experiment: Experiment) -> Fingerprint:
    """Each value is compared with what a run stored, so to compute it in another way takes a migration."""
    settings, suite = experiment.settings, experiment.suite
    pair = sorted(settings.until_decided) if settings.until_decided else None
    names = (*_SETTINGS, "user_model", "max_turns") if settings.user_model else _SETTINGS
    fingerprint: Fingerprint = {
        Aspect.SETTING: {name: getattr(settings, name) for name in names}
        | {"until_decided": pair, "vary": sorted(read_axes(settings.vary))},
        Aspect.CORPUS: {"": suite.corpus.fingerprint if suite.corpus else None},
        Aspect.INSTRUCTIONS: {"": suite.instructions},
        Aspect.EXAMPLES: {"": list(map(asdict, suite.examples))},
        Aspect.PROMPT: experiment.prompts.templates,
        Aspect.MODEL_LOCATION: {spec: model.location for spec, model in experiment.models.items()},
        Aspect.MODEL_API: {spec: model.api for spec, model in experiment.models.items()},
        **_of_tasks(settings.tasks, experiment.code),
        **_of_tools(experiment),
        **_of_agents(experiment),
        **scorer_fingerprint(settings.scorer or suite.scorer, experiment.scoring, experiment.code),
    }
    # In the form that it is stored in, so that the two compare equal.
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


def _of_tools(experiment: Experiment) -> Fingerprint:
    specs, code = list(map(code_behind, experiment.settings.tools)), experiment.code
    described = [f"{tool.usage}: {tool.description} ({tool.effects}) {tool.version}" for tool in experiment.tools]
    return {
        Aspect.TOOLS: {"": described},
        Aspect.TOOL_CODE: {"": [code_hash(spec, code) for spec in specs]},
        Aspect.TOOL_DEPENDENCIES: {str(position): dependencies(spec, code) for position, spec in enumerate(specs)},
    }


def _of_agents(experiment: Experiment) -> Fingerprint:
    agents, code = experiment.agents, experiment.code
    own = {label: agent.source for label, agent in agents.items() if not (agent.is_built_in or agent.external)}
    own_hashes = {label: code_hash(source, code) for label, source in own.items()}
    own_hashes |= {label: job_hash(agent.external.job) for label, agent in agents.items() if agent.external}
    return {
        Aspect.AGENT_CODE: dict.fromkeys(agents, BUILT_IN_AGENT) | own_hashes,
        Aspect.AGENT_DEPENDENCIES: {label: dependencies(source, code) for label, source in own.items()},
        Aspect.AGENT_PROMPTS: {label: digest(agent.prompts) for label, agent in agents.items() if agent.prompts},
        Aspect.VARIED_FILES: {
            label: _of_varied_files(experiment.for_agent(label))
            for label, agent in agents.items()
            if agent.varied_settings.keys() & {"prompts", "instructions"}
        },
    }


def _of_varied_files(shape: Experiment) -> str:
    return digest(shape.prompts.replaced, shape.suite.instructions)
