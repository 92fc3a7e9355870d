"""The languages of programming tasks: how to make a program of an answer, and how to run it."""

import ast
import re
import textwrap
import warnings
from typing import Protocol

from planfirst.briefing import Stub
from planfirst.text import code_inside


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
        defines = rf"(?m)^ *(?:(?:async )?def {stub.name}\b|class {stub.name}\b)|^{stub.name} *="
        code, is_whole = _chosen(answer, defines)
        head = stub.code.rstrip()
        if is_whole:
            # The stub brings the imports and helpers, and the answer's own function then replaces the stub's.
            heads = (head, f"{head}\n    pass", f"{head}\n        pass")
            code = f"{next(filter(compiles, heads), '')}\n{textwrap.dedent(code)}"
        else:  # a reply loses the indent of its first line
            bodies = (code, f"    {code}", textwrap.indent(code, "    "))
            code = next(filter(compiles, (f"{head}\n{body}" for body in bodies)), f"{head}\n{code}")
        code = re.sub(r"""(?m)^if __name__ == ['"]__main__['"]""", "if False", code)
        futures = re.compile(r"(?m)^from __future__ import .*\n")
        return f"{''.join(futures.findall(code))}{futures.sub('', code)}\n\n{tests}\n"

    def assertion_form(self, function: str) -> str:
        return f"assert {function}(arguments) == result"

    def assertions(self, reply: str, function: str) -> list[str]:
        lines = (line.strip(" `") for line in reply.splitlines())
        return list(dict.fromkeys(x for x in lines if x.startswith("assert ") and function in x and compiles(x)))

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
        code, is_whole = _chosen(answer, rf"\bfn\s+{stub.name}\b")
        head = stub.code
        if is_whole:  # of the stub, only the imports that the answer lacks
            wanted = re.findall(r"(?m)^use .*::(\w+);", head)
            lacking = [name for name in wanted if not re.search(rf"(?m)^use .*\b{name}\b", code)]
            head = "".join(re.findall(rf"(?m)^use .*::(?:{'|'.join(lacking)});\n", head))
        code = self._MAIN.sub("fn answers_own_main(", f"{head}\n{code}")
        bare = re.sub(r"""//.*|'\\?.'|"(?:[^"\\]|\\.)*\"""", "", code)
        return f"{code}\n{'}' * (bare.count('{') > bare.count('}'))}\n{tests.lstrip().removeprefix('}')}"

    def assertion_form(self, function: str) -> str:
        return f"assert_eq!({function}(arguments), result);"

    def assertions(self, reply: str, function: str) -> list[str]:
        found = re.findall(r"(?m)^[ `]*(assert(?:_eq|_ne)?!\(.*\));?[ `]*(?://.*)?$", reply)
        return [f"{line};" for line in dict.fromkeys(found) if function in line]

    def as_tests(self, assertions: list[str]) -> str:
        return "\n".join(["fn main() {", *assertions, "}"])


LANGUAGES: dict[str, Language] = {"python": Python(), "rust": Rust()}


def compiles(source: str) -> bool:
    """Compiling runs none of it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return len(source) < 200_000 and bool(compile(ast.parse(source), "main.py", "exec"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _chosen(answer: str, defines: str) -> tuple[str, bool]:
    """The last block that defines the function, or else the first; and whether it defines it."""
    blocks = code_inside(answer)
    whole = [block for block in blocks if re.search(defines, block)]
    return (whole[-1], True) if whole else (blocks[0], False)
