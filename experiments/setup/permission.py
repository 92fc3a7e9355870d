"""A run calls its tools many times, so one that may write runs only with a reset, or with the user's permission."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.experiments.setup.settings import Settings
from planfirst.toolspec import Tool

ALL = "all"

# Takes the tools that may write, and gives the settings that the user chooses to go on with.
AskPermission = Callable[[Sequence[Tool]], dict[str, Any]]


def permit(tools: Sequence[Tool], settings: Settings, ask: AskPermission | None) -> tuple[list[Tool], Settings]:
    """Apply --read-only, and refuse what is left. The settings come back with the user's answer in them."""
    tools = _mark_read_only(tools, settings.read_only)
    writers = [tool for tool in tools if tool.writes_for_good]
    if writers and not settings.allow_side_effects:
        if ask is None:
            raise InputError(f"{describe_writers(writers)}\n{_ways_to_go_on(writers)}")
        return permit(tools, settings.model_copy(update=ask(writers)), None)
    # By name, so that a stored `all` never covers a tool that is added later.
    names = [tool.name for tool in tools if tool.is_listed_read_only]
    return tools, settings.model_copy(update={"read_only": names})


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
    lines.append("  To let it write with nothing undone, add --allow-side-effects.")
    return "\n".join(lines)


def _mark_read_only(tools: Sequence[Tool], names: Sequence[str]) -> list[Tool]:
    by_name = {tool.name.casefold(): tool for tool in tools}
    for name in names:
        tool = by_name.get(name.casefold())
        if tool is None and name.casefold() != ALL:
            raise unknown("tool in --read-only:", name, [tool.name for tool in tools])
        if tool and tool.effects == "stateful":
            raise InputError(f"{tool.name} is declared to write, so --read-only cannot name it. Remove one of the two.")
    listed = {name.casefold() for name in names}
    return [
        replace(tool, is_listed_read_only=True) if tool.is_undeclared and listed & {ALL, tool.name.casefold()} else tool
        for tool in tools
    ]
