"""From `--tools` values to tools."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from planfirst.errors import InputError, unknown
from planfirst.spec import read_options, split_spec
from planfirst.tools.calculator import calculator
from planfirst.tools.corpus import Corpus
from planfirst.tools.frameworks import is_tool_object
from planfirst.tools.functions import python_tool
from planfirst.tools.mcp_servers import mcp
from planfirst.tools.openapi.tools import openapi
from planfirst.tools.search import search
from planfirst.tools.sql import sql
from planfirst.tools.tool_files import tools_in_file
from planfirst.tools.wikipedia import wikipedia
from planfirst.toolspec import Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.threads import awaitable
from planfirst.util.user_code import UserCode

ToolSpec = object  # text, a function, or another framework's tool

_HELPERS = ("reset", "state")  # the options that any source of tools takes

BUILT_IN: dict[str, Callable[..., list[Tool]]] = {
    make.__name__: make for make in (search, calculator, sql, mcp, openapi, wikipedia)
}


@dataclass(frozen=True)
class ToolLoader:
    corpus: Corpus | None
    loop: BackgroundLoop  # where a server's connection lives
    code: UserCode = field(default_factory=UserCode)

    def load(self, suite_specs: Sequence[str], user_specs: Sequence[ToolSpec]) -> list[Tool]:
        """Load the suite's tools, then the user's, which replace any of the same name."""
        from_user: dict[str, Tool] = {}
        helpers = {(self.code.path(file), name) for spec in user_specs for file, name in _helper_names(spec)}
        loaded = [(spec, tool) for spec in user_specs for tool in self._tools_of(spec)]
        for spec, tool in loaded:
            if isinstance(spec, str) and (self.code.path(split_spec(spec)[0]), tool.name) in helpers:
                continue  # an agent that could reset the state would hide its own writes
            if from_user.setdefault(tool.name.casefold(), tool) is not tool:
                raise InputError(f"Two tools are called {tool.name} (letter case aside). Rename or drop one.")
        if self.corpus or "search" in from_user:
            suite_specs = [spec for spec in suite_specs if spec != "wikipedia"]
        if self.corpus:
            suite_specs = ["search", *suite_specs]
        from_suite = {tool.name.casefold(): tool for spec in suite_specs for tool in self._tools_of(spec)}
        return list((from_suite | from_user).values())

    def _tools_of(self, spec: ToolSpec) -> list[Tool]:
        if callable(spec) or is_tool_object(spec):
            return [python_tool(spec)]
        if not isinstance(spec, str):
            raise InputError(
                f"A {type(spec).__name__} cannot be a tool. Give a function, a method, or a tool of LangChain, "
                "the OpenAI Agents SDK or pydantic-ai."
            )
        name, options = split_spec(spec)
        helpers = {role: self.code.function(options.pop(role)) for role in _HELPERS if role in options}
        tools = self._read(name, options)
        return _with_reset(tools, name, **helpers) if helpers else tools

    def _read(self, name: str, options: Mapping[str, str]) -> list[Tool]:
        if name.endswith(".py"):
            return tools_in_file(Path(name), self.code)
        if (make := BUILT_IN.get(name.lower())) is None:
            raise unknown("tool", name, BUILT_IN, "Or give a FILE.py of functions.")
        if make is search and self.corpus is None:
            raise InputError("Search has no pages to read. Give --corpus.")
        arguments: dict[object, list[object]] = {search: [self.corpus], mcp: [self.loop], openapi: [self.loop]}
        return make(*arguments.get(make, []), **read_options(name, make, options))


def helpers_in(spec: ToolSpec) -> list[str]:
    """The `FILE.py:function` of its reset= and state=."""
    options = split_spec(spec)[1] if isinstance(spec, str) else {}
    return [options[role] for role in _HELPERS if role in options]


def _helper_names(spec: ToolSpec) -> list[list[str]]:
    return [reference.rsplit(":", 1) for reference in helpers_in(spec) if ":" in reference]


def _with_reset(
    tools: list[Tool], source: str, reset: Callable[[], object] | None = None, state: Callable[[], object] | None = None
) -> list[Tool]:
    if reset is None:
        raise InputError(f"{source} has state= and needs a reset= too, so that each episode starts alike.")
    if not any(tool.may_write for tool in tools):
        raise InputError(f"No tool of {source} writes, so there is nothing to reset. Remove reset= and state=.")
    return [replace(tool, reset=awaitable(reset), read_state=state) if tool.may_write else tool for tool in tools]
