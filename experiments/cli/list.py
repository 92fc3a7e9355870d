"""`planfirst list`: what there is to choose from, read off the code itself."""

import inspect
import json
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, Literal, get_args, get_origin, get_type_hints

from planfirst.agents.external.options import EXTERNAL, ExternalOptions
from planfirst.agents.registry import AGENTS
from planfirst.errors import InputError, unknown
from planfirst.experiments.cli.terminal import print_table
from planfirst.experiments.report.table import Table
from planfirst.faults.kinds import KINDS
from planfirst.faults.spec import FaultOptions
from planfirst.models.embedded.weights import TOOL_CALLING_MODEL
from planfirst.models.providers import PROVIDERS
from planfirst.prompts import Prompts
from planfirst.runtime.models import model_options
from planfirst.scorers.catalogue import SCORERS
from planfirst.spec import options_of, summary_of
from planfirst.tasks.catalogue import SUITES
from planfirst.tasks.loaders.own import own_file
from planfirst.tools.catalogue import BUILT_IN

_FIRST_CHOICES = ("tool-calling", "react", "rewoo", "code-plan", "rewoo-react")

# Each entry's docstring and keyword-only parameters describe it, here and in the reference.
CATALOGUES: dict[str, Mapping[str, Callable[..., Any]]] = {
    "agents": {name: AGENTS[name].run for name in (*_FIRST_CHOICES, *AGENTS)} | {EXTERNAL: ExternalOptions},
    "suites": {**SUITES, "FILE": own_file},
    "tools": BUILT_IN,
    "faults": {name: kind.apply for name, kind in KINDS.items()},
    "scorers": SCORERS,
}


def list_command(topic: str | None, agent: str | None) -> None:
    if topic == "prompts":
        _print_prompts(agent)
        return
    if agent:
        raise InputError(f"Only prompts are listed for one agent. Write `planfirst list prompts {agent}`.")
    providers = [
        [name, f"{provider.base_url or f'${provider.url_variable}'}\n{provider.key_variable}; api={provider.api}"]
        for name, provider in PROVIDERS.items()
    ]
    embedded = ["local", f"The embedded model. No key. For native tool calls, use {TOOL_CALLING_MODEL}."]
    notes = {
        "agents": "Start with the first five. Or FILE.py:function. Every agent but external also takes prompts=FILE.",
        "tools": "Or FILE.py. Any takes reset= and state=, as FILE.py:function. Every agent also has the LLM worker.",
        "faults": f"KIND@RATE; {_options(FaultOptions)}",
        "scorers": "Or FILE.py:function.",
        "providers": f"PROVIDER/NAME; {_options(model_options)}",
    }
    topics = {name: _rows(functions) for name, functions in CATALOGUES.items()} | {"providers": [embedded, *providers]}
    headings = ("name", "what it is")
    for name, rows in topics.items():
        if topic in (name, None):
            print_table(Table(name.capitalize(), list(headings), {"": rows}, notes.get(name, ""), headings))


def _rows(functions: Mapping[str, Callable[..., Any]]) -> list[list[str]]:
    return [[name, f"{summary_of(function)}\n{_options(function)}".strip()] for name, function in functions.items()]


def _options(function: Callable[..., Any]) -> str:
    options = show_options(function)
    return f"options: {' '.join(options)}" if options else ""


def show_options(function: Callable[..., Any]) -> list[str]:
    """Each with its default, or with its choices, the default first."""
    hints = get_type_hints(function)

    def shown(name: str, default: Any) -> str:
        for hint in get_args(hints[name]) if default is None else [hints[name]]:
            if get_origin(hint) is Literal:
                return "|".join(dict.fromkeys(filter(None, [default, *get_args(hint)])))
        if default in (None, (), inspect.Parameter.empty):
            return "…"
        return "+".join(map(str, default)) if isinstance(default, tuple) else json.dumps(default).strip('"')

    return [f"{name}={shown(name, parameter.default)}" for name, parameter in options_of(function).items()]


def _print_prompts(agent: str | None) -> None:
    """An agent's are those for questions, in the usual wording."""
    shown = Prompts().templates
    if agent:
        if agent not in AGENTS:
            raise unknown("agent", agent, AGENTS)
        shown = {name: template for name, template in shown.items() if AGENTS[agent].uses(name)}
    for table, templates in groupby(shown.items(), lambda item: item[0].partition(".")[0]):
        print(f"[{table}]")
        for name, template in templates:
            print(f"{name.partition('.')[2]} = '''\n{template}'''")
        print()
