"""An agent's tools: load them, and describe them to its model."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from planfirst.errors import InputError, unknown
from planfirst.models.providers import read_environment
from planfirst.runtime.definition import ToolText
from planfirst.runtime.settings import ToolSettings
from planfirst.schemas import names_fields, parameters_in_words, results_in_words, sentence
from planfirst.task_input import WORKER
from planfirst.tools.catalogue import ToolLoader
from planfirst.tools.corpus import Corpus, Source
from planfirst.tools.distractors import distractors
from planfirst.tools.worker import worker
from planfirst.toolspec import Tool
from planfirst.util.background import BackgroundLoop
from planfirst.util.user_code import UserCode

ALL = "all"  # for --read-only


def load_tools(
    settings: ToolSettings,
    corpus: Source | None,
    loop: BackgroundLoop,
    code: UserCode,
    built_in: Sequence[str] = (),
    *,
    are_all: bool = True,
) -> list[Tool]:
    """`built_in` names the tools that a suite brings. They are not all if an external agent has its own."""
    tools = ToolLoader(Corpus(corpus) if corpus else None, loop, code).load(built_in, settings.tools)
    read_environment()  # the user's files may have loaded more secrets
    names = {ALL, *(tool.name.casefold() for tool in tools)}
    return mark_read_only(tools, [name for name in settings.read_only if are_all or name.casefold() in names])


def mark_read_only(tools: Sequence[Tool], names: Sequence[str]) -> list[Tool]:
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


def added_tools(tools: Sequence[Tool], distractor_count: int) -> list[Tool]:
    added = distractors(distractor_count)
    if all(tool.name.casefold() != WORKER.casefold() for tool in tools):
        added.append(worker())
    return added


def offer_tools(
    tools: Sequence[Tool], distractor_count: int, texts: Mapping[str, ToolText], rates: Mapping[str, int]
) -> list[Tool]:
    """All that an agent is offered, as it is told of them."""
    offered = describe_tools([*tools, *added_tools(tools, distractor_count)], texts)
    check_tool_names(rates, offered, "--tool-rpm")
    rates = {name.casefold(): rpm for name, rpm in rates.items()}
    return [replace(tool, rpm=rates.get(tool.name.casefold(), tool.rpm)) for tool in offered]


def texts_of(tools: Sequence[Tool]) -> dict[str, ToolText]:
    results = results_in_words({tool.name: tool.returns for tool in tools if tool.returns})
    return {
        tool.name: ToolText(
            tool.description,
            tool.usage,
            dict(tool.schema),
            parameters_in_words(tool.schema, with_types=not tool.usage_has_types),
            results.get(tool.name, ""),
            names_fields(tool.returns),
        )
        for tool in tools
    }


def with_own_parameters(texts: Mapping[str, ToolText], tools: Sequence[Tool]) -> dict[str, ToolText]:
    """A recorded tool's may differ from one conversation to the next."""
    changed = texts_of([tool for tool in tools if texts[tool.name].schema != tool.schema])
    own = {
        name: replace(texts[name], usage=text.usage, schema=text.schema, parameters=text.parameters)
        for name, text in changed.items()
    }
    return {**texts, **own}


def describe_tools(tools: Sequence[Tool], texts: Mapping[str, ToolText]) -> list[Tool]:
    return [_describe(tool, texts.get(tool.name) or texts_of([tool])[tool.name]) for tool in tools]


def _describe(tool: Tool, text: ToolText) -> Tool:
    if text.schema not in (None, tool.schema) and not tool.built_in:
        warnings.warn(f"The parameters of {tool.name} have changed since its agent was defined.", stacklevel=1)
        text = texts_of([tool])[tool.name]
    description = text.description
    if text.parameters or text.result:
        description = " ".join(filter(None, [sentence(description), text.parameters, text.result]))
    returns = tool.returns if text.result else None
    if text.names_fields and not tool.gives_data:  # they were inferred, so it may give text too
        returns = {"type": ["object", "array", "string"]}
    return replace(
        tool,
        description=description,
        native_description=text.description,
        stored_usage=text.usage,
        schema=text.schema or tool.schema,
        returns=returns,
    )


def check_tool_names(names: Iterable[str], tools: Sequence[Tool], source: str) -> None:
    known = {WORKER.casefold(), *(tool.name.casefold() for tool in tools)}
    for name in names:
        if name.casefold() not in known:
            raise unknown(f"tool in {source}:", name, [tool.name for tool in tools])
