"""Rewrite everyday Python that the interpreter lacks, or that a model has reason to expect."""

import ast

from planfirst.util.syntax import name_node, parse_expression, parse_module

_OF_THE_DATETIME_CLASS = {"strptime", "fromisoformat", "fromtimestamp", "combine", "now", "today"}
_OPERATORS = {
    "itemgetter": "lambda *keys: lambda of: of[keys[0]] if len(keys) == 1 else tuple([of[key] for key in keys])",
    "attrgetter": "lambda name: lambda of: _pf_field(of, name)",
    "add": "lambda a, b: a + b",
    "sub": "lambda a, b: a - b",
    "mul": "lambda a, b: a * b",
}


class FillGaps(ast.NodeTransformer):
    """One serves a whole session."""

    _has_operator = False

    def visit_Delete(self, node: ast.Delete) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        statements: list[ast.stmt] = []
        for target in node.targets:
            match target:
                case ast.Subscript(container, key) if not isinstance(key, ast.Slice):
                    statements.append(ast.Expr(ast.Call(ast.Attribute(container, "pop", ast.Load()), [key], [])))
                case ast.Name():
                    statements.append(ast.Pass())
                case _:
                    return node
        return statements

    def visit_Import(self, node: ast.Import) -> ast.AST:
        others = [alias for alias in node.names if (alias.name, alias.asname) != ("operator", None)]
        self._has_operator |= others != node.names
        return ast.Import(others) if others else ast.Pass()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | list[ast.stmt]:
        if node.module != "operator" or not all(alias.name in _OPERATORS for alias in node.names):
            return node
        return parse_module(
            "\n".join(f"{each.asname or each.name} = {_OPERATORS[each.name]}" for each in node.names)
        ).body

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Name("operator"), name, ast.Load()) if self._has_operator and name in _OPERATORS:
                return parse_expression(_OPERATORS[name])
            case ast.Attribute(ast.Name("datetime"), name) if name in _OF_THE_DATETIME_CLASS:
                node.value = name_node("_pf_datetime")  # whichever of the module and the class was meant
        return self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.keyword(_, ast.Attribute(ast.Name("str"), method)):  # a method is no value in the interpreter
                node.value = parse_expression(f"lambda text: text.{method}()")
            case ast.keyword("key", ast.Attribute(attr="get" | "count" | "index") as method):
                node.value = parse_expression(f"lambda _pf_key: {ast.unparse(method)}(_pf_key)")
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Attribute(ast.Name("json"), "loads") if len(node.args) == 1 and not node.keywords:
                node.func = name_node("_pf_loads")
        return self.generic_visit(node)
