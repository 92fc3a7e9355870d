"""From `--tools` values to tools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from planfirst.errors import InputError, unknown
from planfirst.spec import read_options, split_spec
from planfirst.tools.calculator import calculator
from planfirst.tools.corpus import Corpus
from planfirst.tools.frameworks import is_tool_object
from planfirst.tools.functions import python_tool
from planfirst.tools.mcp_servers import mcp
from planfirst.tools.search import search
from planfirst.tools.sql import sql
from planfirst.tools.tool_files import tools_in_file
from planfirst.tools.wikipedia import wikipedia
from planfirst.toolspec import Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.user_code import UserCode

ToolSpec = object  # text, a function, or another framework's tool

BUILT_IN: dict[str, Callable[..., list[Tool]]] = {
    make.__name__: make for make in (search, calculator, sql, mcp, wikipedia)
}


@dataclass(frozen=True)
class ToolLoader:
    corpus: Corpus | None
    loop: BackgroundLoop  # where a server's connection lives
    code: UserCode = field(default_factory=UserCode)

    def load(self, suite_specs: Sequence[str], user_specs: Sequence[ToolSpec]) -> list[Tool]:
        """Load the suite's tools, then the user's, which replace any of the same name."""
        from_user: dict[str, Tool] = {}
        for tool in (tool for spec in user_specs for tool in self._tools_of(spec)):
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
        if name.endswith(".py"):
            return tools_in_file(Path(name), self.code)
        if (make := BUILT_IN.get(name.lower())) is None:
            raise unknown("tool", name, BUILT_IN, "Or give a FILE.py of functions.")
        if make is search and self.corpus is None:
            raise InputError("Search has no pages to read. Give --corpus.")
        arguments: dict[object, list[object]] = {search: [self.corpus], mcp: [self.loop]}
        return make(*arguments.get(make, []), **read_options(name, make, options))
