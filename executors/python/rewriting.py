"""Rewrite a model's plain Python, so that `record.field` works and the calls in a comprehension run side by side."""

import ast
from collections.abc import Sequence
from typing import cast

from planfirst.toolspec import Tool, tool_in_python
from planfirst.util.syntax import names_in, parse_python

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_BY_KEY = ("sorted", "min", "max")
# These stop reading a generator once they know their result, so no later write may be made.
_STOPS_EARLY = {"next": "_pf_until_found", "any": "_pf_until_true", "all": "_pf_until_false"}


class Rewriter(ast.NodeTransformer):
    """One serves a whole session, since a later script may call a function that an earlier one defined."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._tool_names = {tool.python_name for tool in tools}
        self._calling = set(self._tool_names)  # the tools, and the functions that call one
        self._ordered = {tool.python_name for tool in tools if tool.is_ordered}  # the same, for those that keep order

    def rewrite(self, code: str) -> str:
        """Code that cannot be rewritten runs as it is, so that the interpreter says what is wrong with it."""
        if (tree := parse_python(code)) is None:
            return code
        self._correct_case(tree)
        self._learn_functions(tree)
        try:
            return ast.unparse(ast.fix_missing_locations(self.visit(tree)))
        except (RecursionError, ValueError):
            return code

    def _correct_case(self, tree: ast.AST) -> None:
        nodes = list(ast.walk(tree))
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)} | self._calling
        for node in nodes:
            match node:
                case ast.Call(ast.Name(name) as function) if name not in defined:
                    tool = tool_in_python(name, self._tools)
                    function.id = tool.python_name if tool else name

    def _learn_functions(self, tree: ast.AST) -> None:
        uses: dict[str, set[str]] = {}
        for node in ast.walk(tree):
            match node:
                case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda() | ast.Name()):
                    uses[name] = names_in(node)
        for known in (self._calling, self._ordered):
            while found := {name for name, used in uses.items() if used & known} - known:
                known |= found

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return _call("_pf_field", node.value, ast.Constant(node.attr)) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Subscript(ast.Name(name), argument, ast.Load()) if name in self._tool_names:
                return _call(name, argument)  # the paper's brackets
            case ast.Subscript(value, ast.Constant(str()) as key, ast.Load()):
                return _call("_pf_item", value, key)
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node  # a pattern cannot hold a call

    def visit_Await(self, node: ast.Await) -> ast.AST:
        match node.value:
            case ast.Call(ast.Name(name)) if name in self._tool_names:
                return cast(ast.AST, self.visit(node.value))
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        makes_calls = any(names_in(statement) & self._calling for statement in node.body)
        self.generic_visit(node)
        node.iter = _call("_pf_items", node.iter) if makes_calls else node.iter
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(record, method)):  # `record.items()` is a method, even beside such a field
                node.func = record
                self.generic_visit(node)
                node.func = ast.Attribute(node.func, method, ast.Load())
                return node
            case ast.Call(ast.Name(name), [ast.GeneratorExp() as generator, *_]) if name in _STOPS_EARLY:
                node.args = node.args[1:]
                self.generic_visit(node)
                items = self._visit_comprehension(generator, _STOPS_EARLY[name])
                node.args.insert(0, _call("_pf_iter", items))  # a generator is a list here
                return node
        self.generic_visit(node)
        return self._with_calls_outside_builtins(node)

    def _with_calls_outside_builtins(self, node: ast.Call) -> ast.AST:
        """The interpreter cannot wait for a tool from inside `map`, or from inside a sort key."""
        key = next((option.value for option in node.keywords if option.arg == "key"), None)
        match node:
            case ast.Call(ast.Name("map"), [function, items], []) if names_in(function) & self._calling:
                return _call(self._applier(function), function, items)
            case ast.Call(ast.Name(name), [items]) if name in _BY_KEY and key and names_in(key) & self._calling:
                arguments: list[ast.expr] = [node.func, _name(self._applier(key)), items]
                return ast.Call(_name("_pf_by_key"), arguments, node.keywords)
        return node

    def _applier(self, code: ast.AST, in_turn: str = "_pf_in_turn") -> str:
        return in_turn if names_in(code) & self._ordered else "_pf_each"

    def _visit_comprehension(self, node: Comprehension, in_turn: str = "_pf_in_turn") -> ast.expr:
        self.generic_visit(node)
        element = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
        if (items := self._side_by_side(element, node.generators, in_turn)) is None:
            return node
        if isinstance(node, ast.DictComp):
            return _call("_pf_dict", items)
        return ast.Set([ast.Starred(items, ast.Load())]) if isinstance(node, ast.SetComp) else items

    def _side_by_side(self, element: ast.expr, loops: list[ast.comprehension], in_turn: str) -> ast.expr | None:
        """`[f(x) for x in xs if g(x)]` as a function of one `x`, applied to all of `xs`. None if it calls no tool."""
        first, *others = loops
        for_one = ast.comprehension(first.target, ast.List([_name("_pf_one")], ast.Load()), first.ifs, 0)
        body = ast.ListComp(element, [for_one, *others])
        if not names_in(body) & self._calling:
            return None
        if others and (inner := self._side_by_side(element, others, in_turn)):
            for_each = ast.comprehension(ast.Name("_pf_inner", ast.Store()), inner, [], 0)
            body = ast.ListComp(_name("_pf_inner"), [for_one, for_each])
        function = ast.Lambda(ast.arguments([], [ast.arg("_pf_one")], None, [], [], None, []), body)
        return _call("_pf_joined", _call(self._applier(body, in_turn), function, first.iter))

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_name(name), list(arguments), [])
