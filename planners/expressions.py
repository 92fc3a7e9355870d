"""A step that is a Python expression over labels and tools, such as `[get_order(i) for i in #E2.order_ids]`."""

import ast
import builtins
import re
from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from planfirst.arguments import takes_plain_text
from planfirst.references import REFERENCE, Results, labels_in, resolve_text
from planfirst.toolspec import Tool, tool_in_python
from planfirst.util.syntax import call_to, names_in, parse_python

LONGEST_EXPRESSION = 4000  # characters

_MARK = "_label_E"  # stands for #E while the code is parsed, since # would start a comment
_LABEL = re.compile(rf"(?:{_MARK}|E)(\d{{1,9}})")
_KNOWN_NAMES = {*dir(builtins), "datetime", "json", "math", "re"}
# A step cannot import. These are known where they are called, or are followed by a dot.
_IMPORTS = {
    **{name: f"from datetime import {name}" for name in ("date", "datetime", "timedelta", "timezone")},
    "statistics": "import statistics",
    "Counter": "from collections import Counter",
    "Decimal": "from decimal import Decimal",
}
_JSON_WORDS = {"true": "True", "false": "False", "null": "None"}
_STRING = r'"(?:[^"\\\n]|\\.)*+"' + r"|'(?:[^'\\\n]|\\.)*+'"
_TOKEN = re.compile(rf"{_STRING}|[\[\](){{}}\n]")
_MOST_NODES = 400  # a deeper tree could not be copied or rewritten
# Inside the brackets of a tool that takes text, these show that Python is meant.
_ONLY_IN_PYTHON = (ast.Attribute, ast.Subscript, ast.JoinedStr, ast.comprehension, ast.IfExp)


@dataclass(frozen=True)
class Expression:
    tree: ast.expr  # a label in it is a name such as E1, or #E1 inside a string
    all_tools: Sequence[Tool]

    @cached_property
    def variables(self) -> list[str]:
        """The labels that it uses as values."""
        return [name for name in self._names if _LABEL.fullmatch(name)]

    @cached_property
    def labels(self) -> list[str]:
        in_strings = labels_in(" ".join(str(string.value) for string in _strings(self.tree)))
        return list(dict.fromkeys([*self.variables, *in_strings]))

    @cached_property
    def tools(self) -> list[Tool]:
        return [tool for name in self._names if (tool := tool_in_python(name, self.all_tools))]

    @cached_property
    def undefined(self) -> list[str]:
        unknown = (name for name in self._names if name not in {*_KNOWN_NAMES, *self.variables, *self._imported})
        return [name for name in unknown if not self._is_tool(name)]

    @property
    def is_constant(self) -> bool:
        return not (self.labels or self.tools)

    def has_condition(self, conditional_labels: Collection[str]) -> bool:
        """A comprehension over a list that an earlier step has filtered has one too."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.IfExp | ast.BoolOp) or (isinstance(node, ast.Name) and node.id in ("min", "max")):
                return True
            if isinstance(node, ast.comprehension) and (
                node.ifs or names_in(node.iter).intersection(conditional_labels)
            ):
                return True
        return False

    @property
    def is_paper_notation(self) -> bool:
        """`Search[Velm]`, or the same with round brackets. In `Calculator(#E1 + #E2)` the labels stand for text."""
        match self.tree:
            case ast.Subscript(ast.Name(name)):
                return not _LABEL.fullmatch(name)
            case ast.Call(ast.Name(name), [] | [ast.Constant()], []):
                return self._is_tool(name)
            case ast.Call(ast.Name(name), [argument], []) if tool := tool_in_python(name, self.all_tools):
                inner = Expression(argument, self.all_tools)
                is_python = inner.tools or any(isinstance(node, _ONLY_IN_PYTHON) for node in ast.walk(argument))
                return takes_plain_text(tool) and not (is_python or _strings(argument))
        return False

    def code(self, results: Results) -> str:
        """Its source, with results in place of the references in its strings."""
        tree = deepcopy(self.tree)
        for string in _strings(tree):
            string.value = resolve_text(str(string.value), results)
        match tree:
            case ast.GeneratorExp() | ast.Call(ast.Name("map" | "filter")):  # a step's result is a whole value
                tree = call_to("list", tree)
        return "\n".join([*(_IMPORTS[name] for name in self._imported), ast.unparse(tree)])

    @cached_property
    def _imported(self) -> list[str]:
        used = set()
        for node in ast.walk(self.tree):
            match node:
                case ast.Call(ast.Name(name)):
                    used.add(name)
                case ast.Attribute(ast.Name(name)) if name != "datetime":  # which is then the module, as it is already
                    used.add(name)
        return [name for name in self._names if name in used & _IMPORTS.keys() and not self._is_tool(name)]

    def _is_tool(self, name: str) -> bool:
        return tool_in_python(name, self.all_tools) is not None

    @cached_property
    def _names(self) -> list[str]:
        """Those that it reads and does not bind."""
        nodes = list(ast.walk(self.tree))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        return list(dict.fromkeys(node.id for node in names if node.id not in bound))


def logical_line_end(text: str, start: int) -> int | None:
    """The first line end that is outside all brackets. None if a bracket stays open."""
    depth, limit = 0, min(len(text), start + LONGEST_EXPRESSION)
    for token in _TOKEN.finditer(text, start, limit):
        if token[0] == "\n" and depth <= 0:
            return token.start()
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return limit if depth <= 0 and limit == len(text) else None


def read_expression(written: str, tools: Sequence[Tool]) -> Expression | None:
    """Models leave out the `else` of a condition, and the brackets of a comprehension."""
    code = REFERENCE.sub(rf"{_MARK}\1", written)
    for completed in (f"({code}\n)", f"({code}\nelse None)"):
        match parse_python(completed):
            case ast.Module([ast.Expr(tree)]) if len(nodes := list(ast.walk(tree))) <= _MOST_NODES:
                for node in nodes:
                    _restore_labels(node)
                return Expression(tree, tools)
    return None


def _restore_labels(node: ast.AST) -> None:
    if isinstance(node, ast.Name):
        label = _LABEL.fullmatch(node.id)
        node.id = f"E{int(label[1])}" if label else _JSON_WORDS.get(node.id, node.id)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        node.value = node.value.replace(_MARK, "#E")


def _strings(tree: ast.AST) -> list[ast.Constant]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
