"""Write reference.md from the source: `python docs/update_reference.py`."""

import inspect
from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, cast

import planfirst
from planfirst.experiments.analysis.columns import COLUMNS
from planfirst.experiments.cli.list import CATALOGUES, show_options
from planfirst.experiments.cli.parser import build_parser
from planfirst.experiments.report.details import HOW_ANSWERS_ARE_SORTED
from planfirst.experiments.report.words import CAUSE_MEANINGS, ENDINGS, OUTCOME_MEANINGS
from planfirst.experiments.setup.settings import Settings
from planfirst.faults.spec import FaultOptions
from planfirst.models.providers import PROVIDERS
from planfirst.runtime.models import model_options
from planfirst.spec import flag_name
from planfirst.tasks.loaders.columns import USUAL_NAMES

PAGE = Path(__file__).with_name("reference.md")

_OPENING = """\
# Reference

<!-- Written by docs/update_reference.py, from the source. -->

The names here and in the manual keep working in later releases. Any other, and every submodule of `planfirst`, is
internal.

An agent, model, tool, fault, scorer or suite is written `NAME[:option=value...]`, with `+` between the items of a list.
A colon starts an option only if `option=` follows it. Results go to standard output, and progress to standard error
unless `PLANFIRST_QUIET=1`. The exit code is 0 if all is done, 1 if a run stopped and can be resumed, 2 for bad input, 3
or 4 from a gate, and 130 after Ctrl-C or SIGTERM."""

_TYPES = {"str": "text", "int64": "integer", "float64": "number", "bool": "boolean"}
_FUNCTIONS = ("audit", "compare", "diff", "load", "tool", "tune")
_CLASSES = (
    *("Run", "Conclusion", "Notice", "Diff", "Audit", "Tuning"),
    *("Agent", "AgentResult", "AgentEvent", "Episode", "InputError", "NothingWritten"),
)
_PUBLIC_OF_EPISODE = ("ask", "call")
_INTERNAL = (  # parameters and fields
    *("self", "page", "step", "clock"),
    *("decision", "requirements", "recommendation", "doubt", "effects", "wordings"),
)


def write_page() -> str:
    return "\n\n".join([_OPENING, *_commands(), *_flags(), *_catalogues(), *_library(), *_columns()]) + "\n"


def _commands() -> Iterator[str]:
    """The flags that they share with `compare` are only named."""
    yield "## Commands"
    parser = build_parser(explains_every_flag=True)
    (commands,) = (action for action in parser._actions if isinstance(action, _SubParsersAction))
    for name, command in commands.choices.items():
        yield f"### planfirst {name}\n\n{command.description.splitlines()[0]}"
        if own := list(_own_arguments(command)):
            yield _table(["Argument", "Meaning"], own)
        shared = [flag_name(action.dest) for action in command._actions if _is_a_setting(action)]
        if len(shared) > len(Settings.model_fields) / 3:
            yield "It takes [the flags of a run](#the-flags-of-a-run) that apply to it."
        elif shared:
            yield f"It also takes {_as_code(shared)}."


def _is_a_setting(action: Action) -> bool:
    return action.dest in Settings.model_fields and action.default is SUPPRESS


def _own_arguments(command: ArgumentParser) -> Iterator[list[str]]:
    for action in command._actions:
        if not _is_a_setting(action) and action.dest not in ("help", "help_all", "debug"):
            value = action.metavar or "|".join(action.choices or ())
            yield [f"`{' '.join([*action.option_strings[-1:], str(value)]).strip()}`", action.help or ""]


def _flags() -> Iterator[str]:
    yield "## The flags of a run\n\nEach is also a key of an experiment file, and a keyword of `planfirst.compare`."
    groups: dict[str, list[list[str]]] = {}
    for name, field in Settings.model_fields.items():
        extra = cast(dict[str, str], field.json_schema_extra)
        usage = f"{flag_name(name)} {extra['metavar']}".strip()
        default = _write_default(field.get_default(call_default_factory=True))
        groups.setdefault(extra["group"], []).append([f"`{usage}`", default, str(field.description)])
    for group, rows in groups.items():
        yield f"### {group.capitalize()}\n\n{_table(['Flag', 'Default', 'Meaning'], rows)}"


def _write_default(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        value = ",".join(value)
    if value in (None, "", {}):
        return ""
    return f"`{value}`"


def _catalogues() -> Iterator[str]:
    for topic, functions in CATALOGUES.items():
        yield f"## {topic.capitalize()}"
        yield from (_entry(f"**`{name}`**: ", function) for name, function in functions.items())
        if topic == "faults":
            yield _entry("", FaultOptions)
    rows = [
        [f"`{name}`", f"`{provider.key_variable}`", provider.base_url or f"`${provider.url_variable}`", provider.api]
        for name, provider in PROVIDERS.items()
    ]
    yield f"## Providers\n\n{_table(['Provider', 'Key', 'Address', 'API'], rows)}\n\n{_entry('', model_options)}"
    rows = [[role.replace("_", " "), _as_code("|".join(names).split("|"))] for role, names in USUAL_NAMES.items()]
    yield f"## A task file's columns\n\n{_table(['Column', 'Its names, in any letter case'], rows)}"


def _entry(opening: str, function: Callable[..., Any]) -> str:
    summary, _, rest = (inspect.getdoc(function) or "").partition("\n\n")
    options = f" Options: {_as_code(show_options(function))}." if show_options(function) else ""
    return f"{opening}{summary.strip()}{options}\n\n{rest}".strip()


def _library() -> Iterator[str]:
    yield "## The library"
    for name in _FUNCTIONS:
        yield _describe(f"planfirst.{name}", getattr(planfirst, name))
    yield "**`planfirst.Context[T]`**: The type of a tool's parameter that is given the request's context."
    for name in _CLASSES:
        kind = getattr(planfirst, name)
        yield f"### {name}\n\n{inspect.getdoc(kind)}"
        if is_dataclass(kind):
            yield f"Fields: {_as_code(field.name for field in fields(kind) if field.name not in _INTERNAL)}."
        public = [each for each, value in vars(kind).items() if each[0] != "_" and _is_code(value)]
        for member in _PUBLIC_OF_EPISODE if kind is planfirst.Episode else public:
            yield _describe(member, getattr(kind, member))


def _is_code(member: object) -> bool:
    return inspect.isfunction(member) or isinstance(member, property | classmethod)


def _describe(name: str, member: Any) -> str:
    """The keywords of `compare` are left to the table of flags."""
    if callable(member):
        hidden = (*_INTERNAL, *(Settings.model_fields if member is planfirst.compare else ()))
        parameters = inspect.signature(member).parameters.values()
        shown = [each for each in parameters if each.name not in hidden or each.kind is each.VAR_KEYWORD]
        name += str(inspect.Signature([each.replace(annotation=each.empty) for each in shown]))
    paragraphs = (inspect.getdoc(member) or "").split("\n\n")
    text = "\n\n".join(paragraph for paragraph in paragraphs if not paragraph.startswith("tasks: "))
    return f"**`{name}`**: {text}"


def _columns() -> Iterator[str]:
    yield (
        "## An episode's columns\n\nThese are the columns of `planfirst export` and `run.episodes()`. An unknown "
        "figure is null. In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe."
    )
    rows = [[f"`{each.name}`", _TYPES.get(each.dtype.lower(), each.dtype.lower()), each.doc] for each in COLUMNS]
    yield _table(["Column", "Type", "Meaning"], rows)
    yield "### Outcomes and causes\n\nAn episode has the worst `outcome` that fits, and the first `cause`."
    yield _meanings(["Outcome", "Meaning"], OUTCOME_MEANINGS)
    yield _meanings(["Cause", "Meaning"], CAUSE_MEANINGS)
    yield _meanings(["Status", "In the report"], ENDINGS)
    yield f"`answer_kind`: {HOW_ANSWERS_ARE_SORTED}"


def _meanings(headings: Sequence[str], meanings: Mapping[Any, str]) -> str:
    return _table(headings, [[f"`{name}`", meaning] for name, meaning in meanings.items()])


def _as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    for row in rows:
        cells = [cell.replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(write_page(), "utf-8")
