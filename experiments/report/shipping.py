"""The lines of code that put the recommended agent in a service."""

import json
from pathlib import Path

from planfirst.experiments.storage.manifest import GIVEN_IN_PYTHON, RunManifest
from planfirst.experiments.storage.records import Arm


def shipping_code(manifest: RunManifest, arm: Arm | None, folder: Path) -> str:
    """Empty if no agent is chosen, or if that is a user's own."""
    if arm is None or manifest.is_own_agent(arm.agent):
        return ""
    arguments, maker = [_quoted(arm.agent)], f"load({_quoted(_as_typed(folder))}).agent"
    if len(manifest.grid.models) > 1:
        arguments.append(f"model={_quoted(arm.model)}")
    if manifest.tasks_bring_tools or GIVEN_IN_PYTHON in manifest.settings["tools"]:
        arguments.append("tools=your_tools")
    return f"import planfirst\nagent = planfirst.{maker}({', '.join(arguments)})\nprint(agent.run_sync(question).text)"


def _as_typed(folder: Path) -> str:
    """A report is forwarded, so it does not show more of the path than it must."""
    here = Path.cwd()
    return str(folder.relative_to(here) if folder.is_relative_to(here) else folder)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
