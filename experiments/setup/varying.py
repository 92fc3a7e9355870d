"""`--vary`: each agent runs once for each combination of the values, under a label such as `react:shots=2`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.experiments.setup.settings import Settings, read_settings
from planfirst.experiments.storage.manifest import SAMPLING, Variant
from planfirst.models.model import Model
from planfirst.prompts import WORDINGS
from planfirst.runtime.config import AgentConfig, with_options
from planfirst.runtime.settings import VARIES
from planfirst.spec import split_spec

SETTINGS = Settings.marked(VARIES)
DEFAULT = "default"  # among the values of a setting that is text: as the run has it
MOST_VARIANTS = 200

_TEXTS = ("prompts", "instructions", "reasoning_effort")
_TAKEN = ("agent", "model", "fault", "repeat", "status", "answer", "score", "tasks", "tokens", "tool", "role", "trial")


def read_axes(specs: Sequence[str]) -> dict[str, list[str]]:
    """Each name's values, as they were typed."""
    axes: dict[str, list[str]] = {}
    for spec in specs:
        typed, _, listed = spec.partition("=")
        name = typed.strip().removeprefix("--").replace("-", "_")
        if not (name and (values := [value.strip() for value in listed.split(",") if value.strip()])):
            raise InputError(f"--vary {spec} is not NAME=V1,V2. Write it like --vary shots=0,2,4.")
        axes[name] = list(dict.fromkeys([*axes.get(name, ()), *values]))
    return axes


def varied_agents(
    agents: Mapping[str, AgentConfig], axes: Mapping[str, Sequence[str]]
) -> tuple[dict[str, AgentConfig], dict[str, Variant]]:
    """An agent's own option is varied only for the agents that have it."""
    _check_names(axes, agents)
    varied, variants = {}, {}
    for label, config in agents.items():
        names = [name for name in axes if name in (*SETTINGS, "wording", *config.option_names)]
        if clash := split_spec(config.spec)[1].keys() & names:
            raise InputError(f"{label} sets {min(clash)}, and --vary does too. Remove one.")
        for typed in (dict(zip(names, values, strict=True)) for values in product(*(axes[name] for name in names))):
            own = {name: text for name, text in typed.items() if name in config.option_names}
            changed = with_options(config, own) if own else config
            values = {
                name: changed.value_of(name) if name in own else _read(name, text) for name, text in typed.items()
            }
            full = ":".join([label, *(f"{name}={text}" for name, text in typed.items())])
            shaping = {name: value for name, value in values.items() if name not in own and value != DEFAULT}
            varied[full] = replace(changed, label=full, own_settings={**config.own_settings, **shaping})
            variants[full] = Variant(label, typed, values)
            if len(varied) > MOST_VARIANTS:
                raise InputError(f"--vary makes over {MOST_VARIANTS} variants of the agents. Give fewer values.")
    return varied, variants if axes else {}


def with_sampling(model: Model, varied: Mapping[str, Any]) -> Model:
    """The model under a spec of its own, so that its replies and what its server needs are kept apart."""
    changes = {name: varied[name] for name in SAMPLING if name in varied}
    if clash := split_spec(model.spec)[1].keys() & changes:
        raise InputError(f"{model.spec} sets {min(clash)}, and --vary does too. Remove one.")
    if (sampling := replace(model.sampling, **changes)) == model.sampling:
        return model
    spec = ":".join([model.spec, *(f"{name}={value}" for name, value in changes.items())])
    return replace(model, spec=spec, sampling=sampling)


def _check_names(axes: Mapping[str, object], agents: Mapping[str, AgentConfig]) -> None:
    options = [name for config in agents.values() for name in config.option_names if name not in _TAKEN]
    known = [*SETTINGS, "wording", *options]
    for name in axes:
        if name in ("model", "models", "agents", "faults"):
            raise InputError(f"The grid has that axis already. Give its values to --{name.replace('models', 'model')}.")
        if name not in known:
            choices = dict.fromkeys(each.replace("_", "-") if each in SETTINGS else each for each in known)
            raise unknown("name in --vary:", name, choices)


def _read(name: str, text: str) -> Any:
    if name == "wording":
        if text not in map(str, WORDINGS):
            raise InputError(f"There is no wording {text}. Write --vary wording={','.join(map(str, WORDINGS))}.")
        return int(text)
    return text if name in _TEXTS else getattr(read_settings({name: text}), name)
