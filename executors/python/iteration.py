"""Rewrite comprehensions and generators, so that reads run side by side and all else runs when CPython would run it.

The interpreter makes a list of every generator at once, and its built-in functions cannot wait for a tool.
"""

import ast
from enum import Enum, auto
from typing import cast

from planfirst.executors.python.names import Effect, Names
from planfirst.executors.python.refusals import Refused
from planfirst.util.syntax import call_to, name_node, names_in

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_SEARCHES = {"any": "_pf_any", "all": "_pf_all", "next": "next"}
_MAKE_A_LIST_FIRST = ("list", "tuple", "sorted", "join")
_PASS_ITEMS_ON = ("iter", "zip", "enumerate", "islice", "chain", "takewhile", "dropwhile")
_USED_UP = ("zip", "enumerate", "reversed")  # by their first loop, though the interpreter makes lists of them
_BY_KEY = ("sorted", "min", "max")
_INSTEAD = "Use a for loop or a list comprehension."


class Reader(Enum):
    """What takes a generator's items."""

    LIST = auto()  # all of them, before it does anything else
    WHOLE = auto()  # all of them at once, but it may fail at any one
    SEARCH = auto()  # until it has found what it wants
    LOOP = auto()  # one at a time, and it may act between them
    UNKNOWN = auto()


class MapsAsGenerators(ast.NodeTransformer):
    """So that `map` and `filter` need no rules of their own."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        item, is_spread = name_node("_pf_each_item"), any(isinstance(part, ast.Starred) for part in node.args)
        if is_spread or not (isinstance(node.func, ast.Name) and self._names.is_builtin(node.func.id)):
            return node
        match node:
            case ast.Call(ast.Name("map" | "filter"), [ast.Call() as making, _], []):  # it must be made only once
                node.args[0] = name_node("_pf_function")
                generator = cast(ast.GeneratorExp, self.visit_Call(node))
                once = ast.comprehension(ast.Name("_pf_function", ast.Store()), ast.List([making], ast.Load()), [], 0)
                return ast.GeneratorExp(generator.elt, [once, *generator.generators])
            case ast.Call(ast.Name("map"), [function, items], []):
                return _generator(ast.Call(function, [item], []), items)
            case ast.Call(ast.Name("map"), [function, *lists], []) if lists:
                return _generator(ast.Call(function, [ast.Starred(item, ast.Load())], []), call_to("zip", *lists))
            case ast.Call(ast.Name("filter"), [ast.Constant(None), items], []):
                return _generator(item, items, item)
            case ast.Call(ast.Name("filter"), [function, items], []):
                return _generator(item, items, ast.Call(function, [item], []))
        return node


class Iteration(ast.NodeTransformer):
    """Each method looks at a node before its parts have been rewritten."""

    def __init__(self, names: Names, script: ast.Module) -> None:
        self._names = names
        self._shared_walruses = _with_shared_walruses(script)

    def visit_For(self, node: ast.For) -> ast.AST:
        makes_calls = self._names.calls_a_tool(*node.body)
        items, node.iter = self._read(node.iter, Reader.LOOP), ast.Constant(None)
        self.generic_visit(node)
        node.iter = _not_text(items) if makes_calls else items
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        node.value = self._read(node.value, Reader.LIST)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        unpacks = isinstance(node.targets[0], ast.Tuple | ast.List)
        node.value = self._read(node.value, Reader.WHOLE if unpacks else Reader.UNKNOWN)
        node.targets = [self.visit(target) for target in node.targets]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self._read(node, Reader.UNKNOWN)

    def visit_GeneratorExp(self, node: Comprehension) -> ast.AST:
        return self._read(node, Reader.UNKNOWN)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp

    def _read(self, node: ast.expr, reader: Reader) -> ast.expr:
        if isinstance(node, ast.GeneratorExp):
            return self._generator(node, reader)
        if isinstance(node, Comprehension):
            return self._comprehension(node)
        if isinstance(node, ast.Call):
            return self._call(node, reader)
        return cast(ast.expr, self.visit(node))

    def _call(self, node: ast.Call, reader: Reader) -> ast.expr:
        name = self._name_of(node.func)
        if reader is Reader.LOOP and self._names.may_write and (zipped := _as_zip(name, node)):
            return call_to("_pf_Zip", *(self._read(items, Reader.LOOP) for items in zipped))
        by_key = self._by_key(name, node)
        own_reader, replacement = self._reader_for(name, node, reader)
        node.func = name_node(replacement) if replacement else self.visit(node.func)
        node.args = [self._read(argument, own_reader) for argument in node.args]
        node.keywords = [self.visit(option) for option in node.keywords]
        if by_key:
            return ast.Call(name_node("_pf_by_key"), [node.func, name_node(by_key), *node.args], node.keywords)
        if name in _USED_UP and reader is Reader.UNKNOWN and self._names.may_write:
            return call_to("_pf_iter", node)
        return node

    def _name_of(self, function: ast.expr) -> str:
        """Empty unless it is Python's own."""
        match function:
            case ast.Name(name) if self._names.is_builtin(name) or name in ("islice", "chain"):
                return name
            case ast.Attribute(attr=name) if name == "join" or name in _PASS_ITEMS_ON:
                return name
        return ""

    def _reader_for(self, name: str, call: ast.Call, reader: Reader) -> tuple[Reader, str | None]:
        """How a call reads its arguments, and the function that must take its place for that."""
        if name in _SEARCHES:
            return Reader.SEARCH, _SEARCHES[name]
        if name in _MAKE_A_LIST_FIRST:
            return Reader.LIST, None
        if name in _PASS_ITEMS_ON:
            return (Reader.WHOLE if reader in (Reader.LIST, Reader.WHOLE) else Reader.UNKNOWN), None
        if name == "sum" and self._names.effect_of(*call.args) is Effect.ACTS:
            return Reader.LOOP, "_pf_sum"
        match call.func:
            case ast.Attribute(collection, "extend" | "update"):
                reads_itself = any(names_in(collection) & names_in(argument) for argument in call.args)
                if reads_itself and self._names.may_write and any(isinstance(a, ast.GeneratorExp) for a in call.args):
                    raise Refused(f"a generator cannot read the collection that it is added to. {_INSTEAD}")
                return Reader.WHOLE, None
        return (Reader.WHOLE if self._names.is_harmless(call.func) else Reader.UNKNOWN), None

    def _by_key(self, name: str, call: ast.Call) -> str | None:
        """The function that works out the keys of a sort, if they call a tool."""
        key = next((option.value for option in call.keywords if option.arg == "key"), None)
        if name not in _BY_KEY or key is None or not self._names.calls_a_tool(key):
            return None
        if len(call.args) > 1:
            call.args = [ast.List(call.args, ast.Load())]
        return "_pf_in_turn" if self._names.effect_of(ast.Call(key, [], [])) is Effect.ACTS else "_pf_each"

    def _generator(self, node: ast.GeneratorExp, reader: Reader) -> ast.expr:
        effect, may_write = self._effect_of(node), self._names.may_write
        if may_write and reader is Reader.WHOLE and effect is Effect.ACTS:
            raise Refused(f"a generator, map or filter that changes anything cannot be used in that way. {_INSTEAD}")
        if may_write and reader is Reader.UNKNOWN and effect is not Effect.NONE:
            raise Refused(f"in code that writes, a generator, map or filter cannot be kept for later. {_INSTEAD}")
        if reader in (Reader.LIST, Reader.WHOLE):
            return self._comprehension(node)
        if not may_write and effect is not Effect.NONE and reader is not Reader.SEARCH:
            return call_to("_pf_iter", self._comprehension(node))
        if node in self._shared_walruses:
            raise Refused(f"a name that := sets inside a generator cannot be used outside it. {_INSTEAD}")
        self._rewrite_parts(node, Reader.LOOP)
        if effect is Effect.READS and reader is Reader.SEARCH and len(node.generators) == 1:
            (loop,) = node.generators
            return call_to("_pf_ahead", _function_of(ast.ListComp(node.elt, [_for_one(loop)])), loop.iter)
        return _lazily(node.elt, node.generators)

    def _comprehension(self, node: Comprehension) -> ast.expr:
        acts = self._effect_of(node) is Effect.ACTS
        self._rewrite_parts(node, Reader.LOOP if acts else Reader.WHOLE)
        element = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
        if acts or node in self._shared_walruses or (items := self._side_by_side(element, node.generators)) is None:
            return ast.ListComp(node.elt, node.generators) if isinstance(node, ast.GeneratorExp) else node
        if isinstance(node, ast.DictComp):
            return call_to("_pf_dict", items)
        return ast.Set([ast.Starred(items, ast.Load())]) if isinstance(node, ast.SetComp) else items

    def _effect_of(self, node: Comprehension) -> Effect:
        """Its first list is made at once, and so does not count, unless that is a generator too."""
        first = node.generators[0].iter
        is_lazy = any(isinstance(part, ast.GeneratorExp) for part in ast.walk(first))
        return self._names.effect_of(*_parts_after(node, 0), *([first] if is_lazy else []))

    def _rewrite_parts(self, node: Comprehension, reader: Reader) -> None:
        for place, loop in enumerate(node.generators):
            makes_calls = self._names.calls_a_tool(*_parts_after(node, place))
            items = self._read(loop.iter, reader)
            loop.iter = _not_text(items) if makes_calls else items
            loop.ifs = [self.visit(condition) for condition in loop.ifs]
        if isinstance(node, ast.DictComp):
            node.key, node.value = self.visit(node.key), self.visit(node.value)
        else:
            node.elt = self.visit(node.elt)

    def _side_by_side(self, element: ast.expr, loops: list[ast.comprehension]) -> ast.expr | None:
        """`[f(x) for x in xs if g(x)]` as a function of one `x`, applied to all of `xs`. None if it calls no tool."""
        first, *others = loops
        body = ast.ListComp(element, [_for_one(first), *others])
        if not self._names.calls_a_tool(body):
            return None
        if others and (inner := self._side_by_side(element, others)):
            for_each = ast.comprehension(ast.Name("_pf_inner", ast.Store()), inner, [], 0)
            body = ast.ListComp(name_node("_pf_inner"), [_for_one(first), for_each])
        return call_to("_pf_joined", call_to("_pf_each", _function_of(body), first.iter))


def _lazily(element: ast.expr, loops: list[ast.comprehension]) -> ast.expr:
    first, *others = loops
    if others:
        body: ast.expr = call_to("_pf_chained", ast.ListComp(_lazily(element, others), [_for_one(first)]))
    else:
        body = ast.ListComp(element, [_for_one(first)])
    return call_to("_pf_Generator", _function_of(body), first.iter)


def _for_one(loop: ast.comprehension) -> ast.comprehension:
    return ast.comprehension(loop.target, ast.List([name_node("_pf_one")], ast.Load()), loop.ifs, 0)


def _function_of(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [ast.arg("_pf_one")], None, [], [], None, []), body)


def _generator(element: ast.expr, items: ast.expr, *conditions: ast.expr) -> ast.GeneratorExp:
    loop = ast.comprehension(ast.Name("_pf_each_item", ast.Store()), items, list(conditions), 0)
    return ast.GeneratorExp(element, [loop])


def _parts_after(node: Comprehension, place: int) -> list[ast.AST]:
    """The code that runs for each item of one of its loops."""
    elements = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    return [*node.generators[place].ifs, *node.generators[place + 1 :], *elements]


def _not_text(items: ast.expr) -> ast.expr:
    return items if isinstance(items, ast.Constant) else call_to("_pf_items", items)


def _as_zip(name: str, call: ast.Call) -> list[ast.expr] | None:
    """The lists that `zip` or `enumerate` goes through."""
    if name == "zip" and call.args and not call.keywords:
        return call.args
    if name == "enumerate" and call.args:
        start = [*call.args[1:], *(option.value for option in call.keywords)]
        return [call_to("_pf_count", *start), call.args[0]]
    return None


def _with_shared_walruses(script: ast.Module) -> set[ast.AST]:
    """The comprehensions whose `:=` sets a name that is used outside. Made into a function, one would keep it."""
    return {
        node
        for node in ast.walk(script)
        if isinstance(node, Comprehension)
        for walrus in ast.walk(node)
        if isinstance(walrus, ast.NamedExpr) and _is_used_outside(walrus.target.id, node, script)
    }


def _is_used_outside(name: str, comprehension: ast.AST, code: ast.AST) -> bool:
    if code is comprehension:
        return False
    if isinstance(code, ast.Name):
        return code.id == name
    if isinstance(code, Comprehension | ast.For) and comprehension not in ast.walk(code):
        stored = (part for part in ast.walk(code) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store))
        if any(part.id == name for part in stored):  # it has a variable of its own by that name
            return False
    return any(_is_used_outside(name, comprehension, part) for part in ast.iter_child_nodes(code))
