"""The languages of programming tasks: how to make a program of an answer, and how to run it."""

import ast
import re
import textwrap
import warnings
from typing import Protocol

from planfirst.task_input import Stub
from planfirst.util.syntax import names_in, parse_module
from planfirst.util.text import code_inside

_OPENS_CODE = re.compile(r"(?:async )?def |class \w|import \w|from \S+ import |@\w")


class Language(Protocol):
    name: str
    # Shell lines that read the program from standard input, and print $mark if it runs to its end.
    script: str

    def runnable(self, source: str) -> str: ...

    def program(self, stub: Stub, answer: str, tests: str) -> str:
        """An answer may be the whole function or only its body, fenced or not."""

    def assertion_form(self, function: str) -> str: ...

    def assertions(self, reply: str, function: str) -> list[str]: ...

    def as_tests(self, assertions: list[str]) -> str: ...


class Python:
    name = "Python"
    script = """cat > main.py; limit; echo "$mark" | "$PYTHON" -s -u -c '
import runpy, sys, traceback
mark = input()
try:
    runpy.run_path("main.py", run_name="__main__")
except Exception as error:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "main.py"]
    sys.exit("".join(traceback.format_list(frames[-3:]) + traceback.format_exception_only(error)))
print(mark, file=sys.__stdout__)'"""

    def runnable(self, source: str) -> str:
        return source

    def program(self, stub: Stub, answer: str, tests: str) -> str:
        head, blocks = stub.code.rstrip(), code_inside(answer)
        parts = [_statements(block) for block in blocks]
        if whole := [place for place, part in enumerate(parts) if any(stub.name in _defined(s) for s in part)]:
            kept = (s for part in parts[: whole[-1] + 1] for s in part if not _is_a_demonstration(s, stub.name))
            # The stub brings the imports and helpers, and the answer's own function then replaces the stub's.
            heads = (head, f"{head}\n    pass", f"{head}\n        pass")
            code = "\n".join([next(filter(compiles, heads), ""), *map(ast.unparse, kept), ""])
        else:  # a reply loses the indent of its first line
            bodies = (blocks[0], f"    {blocks[0]}", textwrap.indent(blocks[0], "    "))
            code = next(filter(compiles, (f"{head}\n{body}" for body in bodies)), f"{head}\n{blocks[0]}")
        futures = re.compile(r"(?m)^from __future__ import .*\n")
        return f"{''.join(futures.findall(code))}{futures.sub('', code)}\n\n{tests}\n"

    def assertion_form(self, function: str) -> str:
        return f"assert {function}(arguments) == result"

    def assertions(self, reply: str, function: str) -> list[str]:
        tests, setup = [], ""
        for line in reply.splitlines():
            if (text := line.strip(" `")).startswith("assert ") and compiles(text):
                tests.append(setup + text)
                setup = ""
            elif re.match(r"\w+ = |import ", line) and compiles(line):
                setup += f"{line}\n"
        return [test for test in dict.fromkeys(tests) if function in test]

    def as_tests(self, assertions: list[str]) -> str:
        return "\n".join(assertions)


class Rust:
    name = "Rust"
    script = """cat > main.rs; (ulimit -t 60; "$RUSTC" --edition 2021 -A warnings -C overflow-checks=on main.rs) || exit
limit; echo "$mark" | ./main"""

    _MAIN = re.compile(r"\bfn\s+main\s*\(")

    def runnable(self, source: str) -> str:
        call = "the_program();" if self._MAIN.search(source) else ""
        return f"""{self._MAIN.sub("fn the_program(", source)}
fn main() {{
    let mut mark = String::new();
    std::io::stdin().read_line(&mut mark).unwrap();
    {call}
    print!("{{}}", mark);
}}"""

    def program(self, stub: Stub, answer: str, tests: str) -> str:
        blocks = code_inside(answer)
        whole = [block for block in blocks if re.match(rf"(?s)(?>.*?\bfn\s+{stub.name}\b)(?>.*?\{{).*\}}", block)]
        code, head = whole[-1] if whole else blocks[0], stub.code
        if whole:  # of the stub, only the imports that the answer lacks
            wanted = re.findall(r"(?m)^use .*::(\w+);", head)
            lacking = [name for name in wanted if not re.search(rf"(?m)^use .*\b{name}\b", code)]
            head = "".join(re.findall(rf"(?m)^use .*::(?:{'|'.join(lacking)});\n", head))
        code = self._MAIN.sub("fn answers_own_main(", f"{head}\n{code}")
        bare = re.sub(r"""//.*|'\\?.'|"(?:[^"\\]|\\.)*+"?""", "", code)
        closing = "}" if bare.count("{") > bare.count("}") else ""
        return f"{code}\n{closing}\n{tests.lstrip().removeprefix('}')}"

    def assertion_form(self, function: str) -> str:
        return f"assert_eq!({function}(arguments), result);"

    def assertions(self, reply: str, function: str) -> list[str]:
        lets = r"(?: *+let .*;\n){0,20}"
        found = re.findall(rf"(?m)^({lets})[ `]*+(assert(?:_eq|_ne)?!\(.*\));?[ `]*+(?://.*)?$", reply)
        return [f"{setup}{line};" for setup, line in dict.fromkeys(found) if function in setup + line]

    def as_tests(self, assertions: list[str]) -> str:
        return "\n".join(["fn main() {", *assertions, "}"])


LANGUAGES: dict[str, Language] = {"python": Python(), "rust": Rust()}


def compiles(source: str) -> bool:
    """Compiling runs none of it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return len(source) < 200_000 and bool(compile(parse_module(source), "main.py", "exec"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _statements(block: str) -> list[ast.stmt]:
    """Parse a block's Python, ignoring the prose above and below it."""
    pieces = re.split(r"(?m)^(?=\S)", textwrap.dedent(block))[:200]
    first = next((place for place, piece in enumerate(pieces) if _OPENS_CODE.match(piece)), 0)
    tries = ("".join(pieces[start:end]) for start in (0, first) for end in range(len(pieces), first, -1))
    with warnings.catch_warnings(action="ignore"):
        return parse_module(next(filter(compiles, tries), "")).body


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    return [statement.name] if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else []


def _is_a_demonstration(statement: ast.stmt, function: str) -> bool:
    """An answer is judged on its function, not on the examples that it runs below it."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) or function in _defined(statement):
        return False
    return isinstance(statement, ast.Assert) or bool(names_in(statement) & {function, "print", "input", "__name__"})
