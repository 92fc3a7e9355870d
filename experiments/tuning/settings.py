"""The settings of a search, beside those of `compare`."""

from collections.abc import Mapping
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.setup.settings import Settings
from planfirst.runtime.settings import COMMON, Group, flag
from planfirst.spec import flag_name

# They would choose tasks, agents or replies in ways of their own.
NOT_FOR_TUNING = (
    *("traces", "vary", "pilot", "until_decided", "race", "dry_run", "reuse", "ray"),
    *("gate", "max_drop", "max_cost_rise", "max_latency_rise"),
)


class TuningSettings(Group):
    episodes: int | None = flag(None, "N", COMMON, "the most episodes in all, for a model with no price", ge=1)
    tuner: str | None = flag(None, "MODEL", COMMON, "the model that rewrites instructions (default: the first --model)")


def split_keywords(given: Mapping[str, Any]) -> tuple[TuningSettings, dict[str, Any]]:
    own = {name: value for name, value in given.items() if name in TuningSettings.model_fields}
    return TuningSettings.read(own), {name: value for name, value in given.items() if name not in own}


def check_for_tuning(settings: Settings, tuning: TuningSettings) -> None:
    if settings.traces:
        raise InputError("Recorded turns have no right answers to tune on. Give --tasks.")
    for name in NOT_FOR_TUNING:
        if getattr(settings, name):
            raise InputError(f"`tune` does not take {flag_name(name)}. Remove it.")
    if not (settings.budget or tuning.episodes):
        raise InputError("Say what the search may spend, with --budget DOLLARS, or --episodes N if there is no price.")
