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
    topics = {
        "agents": (
            _rows({name: AGENTS[name].run for name in (*_FIRST_CHOICES, *AGENTS)} | {EXTERNAL: ExternalOptions}),
            "Start with the first five. Or FILE.py:function. Every agent but external also takes prompts=FILE.",
        ),
        "suites": (_rows({**SUITES, "FILE": own_file}), ""),
        "tools": (
            _rows(BUILT_IN),
            "Or FILE.py. Any takes reset= and state=, as FILE.py:function. Every agent also has the LLM worker.",
        ),
        "faults": (
            _rows({name: kind.apply for name, kind in KINDS.items()}),
            f"KIND@RATE; {_options(FaultOptions)}",
        ),
        "scorers": (_rows(SCORERS), "Or FILE.py:function."),
        "providers": ([embedded, *providers], f"PROVIDER/NAME; {_options(model_options)}"),
    }
    for name, (rows, note) in topics.items():
        if topic in (name, None):
            print_table(Table(name.capitalize(), ["name", "what it is"], {"": rows}, note, ("name", "what it is")))


def _rows(functions: Mapping[str, Callable[..., Any]]) -> list[list[str]]:
    return [[name, f"{summary_of(function)}\n{_options(function)}".strip()] for name, function in functions.items()]


def _options(function: Callable[..., Any]) -> str:
    hints = get_type_hints(function)

    def shown(name: str, default: Any) -> str:
        for hint in get_args(hints[name]) if default is None else [hints[name]]:
            if get_origin(hint) is Literal:
                return "|".join(dict.fromkeys(filter(None, [default, *get_args(hint)])))
        if default in (None, (), inspect.Parameter.empty):
            return "…"
        return "+".join(map(str, default)) if isinstance(default, tuple) else json.dumps(default).strip('"')

    options = [f"{name}={shown(name, parameter.default)}" for name, parameter in options_of(function).items()]
    return f"options: {' '.join(options)}" if options else ""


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
