"""A definition as TOML, for people to read, review and edit. docs/shipping.md describes it."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from planfirst.errors import InputError
from planfirst.prompts import check_templates
from planfirst.runtime.definition import AgentDefinition
from planfirst.runtime.paths import beside, change_paths
from planfirst.util.records import read_toml
from planfirst.util.text import scrub

SUFFIX = ".toml"
VERSION = 1  # a change to the file's form raises this, and goes on reading the older ones

_HEADER = """\
# An agent of planfirst. Ship it with planfirst.Agent.from_file(FILE), and measure it with --agents FILE.
# Files that it names are looked for beside it, and then in the working folder.
"""


def write_definition(definition: AgentDefinition) -> str:
    document = definition.model_dump(mode="json", exclude_none=True, exclude={"examples", "quirks"})
    document |= definition.model_dump(
        mode="json", exclude_none=True, exclude_defaults=True, include={"examples", "quirks"}
    )
    # TOML has no null, so JSON that may hold one stays JSON.
    document["sampling"]["extra_body"] = json.dumps(definition.sampling.extra_body, ensure_ascii=False)
    for name, text in definition.tool_texts.items():
        document["tool_texts"][name]["schema"] = json.dumps(text.schema, ensure_ascii=False)
    document["options"] = {name: value for name, value in document["options"].items() if value is not None}
    document = {name: value for name, value in document.items() if value not in ({}, [])}
    keeps_line_ends = "\\r" not in json.dumps(document)  # a string of several lines would lose its carriage returns
    return scrub(_HEADER + tomli_w.dumps({"version": VERSION, **document}, multiline_strings=keeps_line_ends))


def read_definition(path: Path) -> AgentDefinition:
    document = read_toml(path)
    version = document.pop("version", None)
    if "architecture" not in document or not isinstance(version, int):
        raise InputError(
            f"{path} is no agent's definition. Write one with `planfirst export DIR --agent NAME -o FILE`."
        )
    if version > VERSION:
        raise InputError(
            f"{path} is a definition of version {version}, and this planfirst reads up to {VERSION}. Upgrade it."
        )
    try:
        for text in document.get("tool_texts", {}).values():
            text["schema"] = json.loads(text.get("schema", "null"))
        definition = AgentDefinition.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}, {'.'.join(map(str, problem['loc']))}: {problem['msg']}. Correct it.") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}, tool_texts: each must be a table, whose schema is JSON ({error}).") from None
    check_templates(definition.prompts, path)
    return with_paths_changed(definition, partial(beside, path))


def with_paths_changed(definition: AgentDefinition, find: Callable[[str], str]) -> AgentDefinition:
    tools = definition.tools
    moved: dict[str, Any] = {
        "tools": [change_paths(str(spec), find) for spec in tools.tools],
        "corpus": tools.corpus and find(tools.corpus),
    }
    changes = {
        "architecture": change_paths(definition.architecture, find),
        "not_documents": tuple(map(find, definition.not_documents)),
        "tools": tools.model_copy(update=moved),
    }
    return definition.model_copy(update=changes)
