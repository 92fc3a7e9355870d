"""The command with which a user's agent can work with the run's model."""

import re
import shlex
from pathlib import Path

from planfirst.errors import AgentRefused
from planfirst.experiments.setup.experiment import Experiment


def changed_flags(refused: AgentRefused, experiment: Experiment) -> list[str]:
    """Empty if none is known to work."""
    flags = ["--reasoning-effort", "none"] if refused.needs_no_effort else []
    config = experiment.agents[refused.agent].config
    if not refused.drop:
        return flags
    if config.external is None:
        return []
    dropped = "+".join((*config.external.options.drop, *refused.drop))
    changed = re.sub(r":drop=[^:]*", "", config.spec) + f":drop={dropped}"
    specs = (changed if each.spec == config.spec else each.spec for each in experiment.configs)
    return [*flags, "--agents", ",".join(dict.fromkeys(specs))]


def how_to_go_on(refused: AgentRefused, experiment: Experiment, out: Path | None) -> str:
    if not (flags := changed_flags(refused, experiment)):
        return "\nChange that in your agent, or give the --model that it was written for, with a new --out."
    if experiment.settings.allow_side_effects:
        flags.append("--allow-side-effects")
    command = ["planfirst", "compare", "--reuse", str(out), "--out", f"{out}-new", *flags]
    return f"\nTo run it with settings that the server takes:\n{shlex.join(command)}"
