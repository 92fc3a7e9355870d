"""Arithmetic, and nothing else: the expression is walked, never evaluated."""

import ast
import math
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

from planfirst.errors import BadToolInput
from planfirst.task_input import Example, ExampleStep
from planfirst.toolspec import Arguments, Result, Tool, text_schema
from planfirst.util.syntax import parse_expression

LONGEST_EXPRESSION = 2000
LARGEST_DIGITS = 300

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": lambda number, digits=0: round(number, max(-LARGEST_DIGITS, digits)),
    **{name: getattr(math, name) for name in ("sqrt", "floor", "ceil", "exp", "log", "sin", "cos", "tan")},
}
_SIGNS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "$": "", "\n": " "})


def calculator() -> list[Tool]:
    """Arithmetic on numbers."""

    async def run(arguments: Arguments) -> Result:
        return Result(calculate(arguments["expression"]))

    description = "Works out arithmetic on numbers, such as (12 + 30) / 2."
    step = ExampleStep("Multiply the two numbers.", "Calculator", "14 * 35", "490", "14 times 35 is 490.")
    example = Example("What do 14 boxes of 35 nails hold?", (step,), "490")
    return [Tool("Calculator", description, text_schema("expression"), run, "read_only", examples=(example,))]


def calculate(expression: str) -> str:
    if len(expression) > LONGEST_EXPRESSION:
        raise BadToolInput(f"The expression is over {LONGEST_EXPRESSION} characters long.")
    text = unicodedata.normalize("NFKC", expression.replace("²", "^2").replace("³", "^3"))
    text = text.translate(_SIGNS).strip().rstrip("=?")
    if not re.search(r"min|max|round|log", text):  # there, a comma separates arguments
        text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            value = _value(parse_expression(text))
    except ZeroDivisionError:
        raise BadToolInput("Division by zero.") from None
    except OverflowError:
        raise BadToolInput(f"The result is over {LARGEST_DIGITS} digits long.") from None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise BadToolInput("Calculator takes only numbers, brackets and + - * / % ^, such as (12 + 30) / 2.") from None
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            result = value
        case ast.Name(id="pi"):
            result = math.pi
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            a, b = _value(left), _value(right)
            if isinstance(sign, ast.Pow):
                math.pow(a, b)  # overflows at once, where whole numbers would grow for hours
            result = _OPERATORS[type(sign)](a, b)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
            result = _FUNCTIONS[name](*map(_value, arguments))
        case _:
            raise ValueError("not arithmetic")
    if not abs(result) < 10**LARGEST_DIGITS:
        raise OverflowError
    return result
