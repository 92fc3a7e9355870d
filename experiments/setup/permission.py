"""A run calls its tools many times, so one that may write runs only with a reset, or with the user's permission."""

from collections.abc import Callable, Sequence
from typing import Any

from planfirst.errors import InputError
from planfirst.experiments.setup.settings import Settings
from planfirst.runtime.tools import ALL, mark_read_only
from planfirst.toolspec import Tool

# Takes the tools that may write, and gives the settings that the user chooses to go on with.
AskPermission = Callable[[Sequence[Tool]], dict[str, Any]]


def permit(tools: Sequence[Tool], settings: Settings, ask: AskPermission | None) -> tuple[list[Tool], Settings]:
    """Refuse, or else ask. The tools and the settings come back with the user's answer in them."""
    writers = [tool for tool in tools if tool.writes_for_good]
    if writers and not settings.allow_side_effects:
        if ask is None:
            raise InputError(f"{describe_writers(writers)}\n{_ways_to_go_on(writers)}")
        settings = settings.model_copy(update=ask(writers))
        return permit(mark_read_only(tools, settings.read_only), settings, None)
    # By name, so that a stored `all` never covers a tool that is added later.
    names = [tool.name for tool in tools if tool.is_listed_read_only]
    return list(tools), settings.model_copy(update={"read_only": names})


def describe_writers(writers: Sequence[Tool]) -> str:
    lines = ["These tools may write, and a run would call them many times, for real:"]
    for tool in writers:
        if tool.is_undeclared:
            lines.append(f"  {tool.name}: nothing says that it only reads")
        else:
            lines.append(f"  {tool.name}: it has side effects and no reset")
    return "\n".join(lines)


def _ways_to_go_on(writers: Sequence[Tool]) -> str:
    lines = ["Nothing was run. To go on:"]
    if any(tool.is_undeclared for tool in writers):
        lines.append(
            "  If one only reads, put @planfirst.tool(read_only=True) above it, or add --read-only NAME,... "
            f"(--read-only {ALL} covers every undeclared tool)."
        )
    lines.append("  If its writes can be undone, put @planfirst.tool(reset=FUNCTION) above it.")
    lines.append("  For a server's tools, add :reset=FILE.py:function to its --tools, or leave them out with :only=.")
    lines.append("  To let it write with nothing undone, add --allow-side-effects.")
    return "\n".join(lines)
