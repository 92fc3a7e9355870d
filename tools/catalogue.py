"""From `--tools` values to tools."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.spec import read_options, split_spec
from planfirst.tools.calculator import calculator
from planfirst.tools.corpus import Corpus
from planfirst.tools.functions import function_tool, tools_in_file
from planfirst.tools.search import search
from planfirst.tools.worker import worker
from planfirst.toolspec import Tool

ToolSpec = str | Callable[..., Any]

BUILT_IN: dict[str, Callable[..., list[Tool]]] = {
    "search": search,
    "calculator": calculator,
}


def load_tools(suite_specs: Sequence[str], user_specs: Sequence[ToolSpec], corpus: Corpus | None) -> list[Tool]:
    """The suite's tools, then the user's, which replace any of the same name, then the LLM worker."""
    from_suite = [tool for spec in ["search"] * bool(corpus) + [*suite_specs] for tool in _load(spec, corpus)]
    from_user: dict[str, Tool] = {}
    for tool in (tool for spec in user_specs for tool in _load(spec, corpus)):
        if from_user.setdefault(tool.name.casefold(), tool) is not tool:
            raise InputError(f"Two tools are called {tool.name} (letter case aside). Rename or drop one.")
    tools = {tool.name.casefold(): tool for tool in from_suite} | from_user
    tools.setdefault("llm", worker())
    return list(tools.values())


def _load(spec: ToolSpec, corpus: Corpus | None) -> list[Tool]:
    if callable(spec):
        return [function_tool(spec)]
    name, options = split_spec(spec)
    if name.endswith(".py"):
        return tools_in_file(Path(name).expanduser())
    if (make := BUILT_IN.get(name.lower())) is None:
        raise unknown("tool", name, BUILT_IN, "Or give a FILE.py of functions.")
    values = read_options(name, make, options)
    if make is not search:
        return make(**values)
    if corpus is None:
        raise InputError("Search has no pages to read. Give --corpus.")
    return search(corpus, **values)
