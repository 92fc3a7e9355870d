"""Read YAML with its values as typed: `no` is not False, and 1.50 is not 1.5."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from planfirst.errors import InputError

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_MOST_VALUES_A_CHARACTER = 100  # aliases can make a few lines hold billions


class _Loader(Composer, CParser, SafeConstructor, Resolver):
    """libyaml's parser takes `{question: Who?}`, and Python's composer survives any depth of nesting."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TAGS]
        for first, resolvers in Resolver.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        Resolver.__init__(self)


class _TypedLoader(_Loader):
    """With the numbers and truth values that JSON has, and no others."""


for _name, _pattern in (("bool", "true|false"), ("int", r"-?(?:0|[1-9]\d*)"), ("float", r"-?\d+\.\d+(?:e[-+]\d+)?")):
    _TypedLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(f"(?i:{_pattern})$"), None)


def yaml_document(text: str, path: Path, *, is_typed: bool = False) -> Any:
    """Several documents in one file are a list."""
    try:
        loader = (_TypedLoader if is_typed else _Loader)(text.replace("\xa0", " "))
        documents = []
        while loader.check_node():
            node = loader.get_node()
            assert node is not None
            if _size(node, {}) > _MOST_VALUES_A_CHARACTER * len(text):
                raise yaml.YAMLError("its aliases repeat too much")
            documents.append(loader.construct_document(node))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = "it is nested hundreds of levels deep" if isinstance(error, RecursionError) else _cause(error)
        raise InputError(
            f"{path} is not valid YAML ({cause}). Indent with spaces, and quote any text that holds a colon."
        ) from None
    documents = [document for document in documents if document is not None]
    return documents[0] if len(documents) == 1 else documents


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """The number of values once the aliases are followed. It also refuses a key that stands twice."""
    if id(node) not in known:
        parts = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            parts = [value for _, value in node.value]
            keys = Counter(str(key.value) for key, _ in node.value if key.value != "<<")
            if repeated := [key for key, times in keys.items() if times > 1]:
                raise yaml.YAMLError(f"from line {node.start_mark.line + 1}, the key {repeated[0]!r} stands twice")
        known[id(node)] = 1 + sum(_size(part, known) for part in parts)
    return known[id(node)]


def _cause(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error)
