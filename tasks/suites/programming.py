"""Programming tasks: HumanEval (Chen et al., 2021), MBPP (Austin et al., 2021), and any file shaped like either."""

import ast
import re
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from planfirst.errors import InputError
from planfirst.task_input import Stub
from planfirst.tasks.suite import Draw, Suite, Task, World
from planfirst.tasks.suites.published import on_hub, read_tasks
from planfirst.tools.languages import LANGUAGES
from planfirst.tools.sandbox import Sandbox
from planfirst.trace import Trace
from planfirst.util.syntax import names_in, parse_module

LanguageName = Literal["python", "rust"]
Seconds = Annotated[int, Field(ge=1, le=600)]

_SPLIT = "test-00000-of-00001.parquet"
_INERT = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Assign)


def humaneval(
    draw: Draw, *, path: Path | None = None, language: LanguageName = "python", seconds: Seconds = 10
) -> Suite:
    """Write a function from its signature and description. Hidden tests score it, in a sandbox."""
    homes = {"python": ("openai/openai_humaneval", "openai_humaneval"), "rust": ("nuprl/MultiPL-E", "humaneval-rs")}
    return code(draw, path=path or _published("humaneval", *homes[language]), seconds=seconds)


def mbpp(draw: Draw, *, path: Path | None = None, language: LanguageName = "python", seconds: Seconds = 10) -> Suite:
    """Write a short function from a sentence and a signature. Hidden tests score it, in a sandbox."""
    homes = {"python": ("google-research-datasets/mbpp", "sanitized"), "rust": ("nuprl/MultiPL-E", "mbpp-rs")}
    return code(draw, path=path or _published("mbpp", *homes[language]), seconds=seconds)


def code(draw: Draw, *, path: Path, seconds: Seconds = 10) -> Suite:
    """Your own programming tasks, in Python or Rust, laid out like HumanEval, MBPP or LeetcodeHard.

    A record has `prompt`, `test` and `entry_point`, or `prompt`, `code` and `test_list`. Tests may be statements, a
    `check(candidate)` function, `test_` functions or a Rust `main`, but may not need unittest or pytest. A file with
    only `visible_tests` is scored on those.
    """
    tasks = read_tasks(path, "HumanEval or MBPP", partial(_task, path))
    names = {task.stub.language for task in tasks if task.stub} or {"python"}
    if len(names) > 1:
        raise InputError(f"{path} mixes {' and '.join(sorted(names))}. Give each language a file of its own.")
    language = LANGUAGES[names.pop()]
    sandbox = Sandbox(draw.sandbox, language, seconds)
    tools = [sandbox.tool()]

    def world(task: Task) -> nullcontext[World]:
        scores: dict[str, float] = {}  # a trial often repeats the last one's answer

        async def score(trace: Trace) -> float:
            if trace.answer and task.stub and trace.answer not in scores:
                async with sandbox.slots:
                    ran = await sandbox.run(language.program(task.stub, trace.answer, task.private["tests"]))
                scores[trace.answer] = float(ran.problem is None)
            return scores.get(trace.answer or "", 0.0)

        return nullcontext(World(tools, score))

    return Suite(tasks, max_steps=5, world=world, world_tools=tools, kind="code", check=sandbox.check)


def _published(suite: str, repository: str, folder: str) -> Path:
    return on_hub(suite, repository, f"{folder}/{_SPLIT}")


def _task(path: Path, number: int, record: Mapping[str, Any]) -> Task:
    id = str(record.get("task_id", record.get("name", record.get("id", number))))
    has_only_visible = record.get("visible_tests") and not (record.get("test") or record.get("tests"))
    read = _like_mbpp if "test_list" in record else _like_leetcode if has_only_visible else _like_humaneval
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes in the code
            question, stub, tests = read(record)
            runs_something = _runs_something(stub.language, tests)
    except SyntaxError as error:
        raise InputError(f"{path}, task {id}: its tests or code are not valid Python ({error}). Fix them.") from None
    if stub.language == "python" and re.search(r"(?m)^class Test|\bunittest\b|\bpytest\b", tests):
        raise InputError(f"{path}, task {id}: its tests need a test runner. Write them as asserts or test_ functions.")
    if not re.search(rf"\b{re.escape(stub.name)}\b", tests) or not runs_something:
        raise InputError(f"{path}, task {id}: its tests never call {stub.name}, so any answer would pass. Fix them.")
    return Task(
        id, question, (), {"tests": "visible"} if read is _like_leetcode else {}, private={"tests": tests}, stub=stub
    )


def _like_humaneval(record: Mapping[str, Any]) -> tuple[str, Stub, str]:
    prompt, tests = record["prompt"], record["test"] if "test" in record else record["tests"]
    language = "rust" if re.search(r"\bfn main\(", tests) else "python"
    name = record.get("entry_point") or re.findall(r"(?m)^(?:pub )?(?:def|fn) (\w+)", prompt)[-1]
    if language == "python":
        tests = "\n".join([tests, *_calls_left_out(tests, name)])
    return prompt, Stub(language, name, prompt), tests


def _like_leetcode(record: Mapping[str, Any]) -> tuple[str, Stub, str]:
    """LeetcodeHard's hidden tests are on a website, and its code counts on what that site provides."""
    prompt, listed = record["prompt"], record["visible_tests"]
    lines = [line.strip() for line in (listed.splitlines() if isinstance(listed, str) else listed)]
    keyword, name = re.findall(r"(?m)^(?:pub )?(def|fn) (\w+)", prompt)[-1]
    if keyword == "fn":
        return prompt, Stub("rust", name, prompt), LANGUAGES["rust"].as_tests(list(map(_with_rust_types, lines)))
    stub = Stub("python", name, f"from typing import *\n\n{prompt}")
    return stub.code, stub, "\n".join(["true, false, null = True, False, None", *lines])


def _with_rust_types(test: str) -> str:
    """Its arguments are written as JSON, and the signatures take Vec and String."""

    def typed(literal: re.Match[str]) -> str:
        return "vec![" if literal[0] == "[" else f"String::from({literal[0]})"

    is_typed = "vec![" in test or "String::" in test or ".to_string()" in test
    return test if is_typed else re.sub(r'"(?:[^"\\]|\\.)*+"|\[', typed, test)


def _calls_left_out(tests: str, function: str) -> list[str]:
    """HumanEval leaves it to the harness to call `check`, and pytest to call each test."""
    module = parse_module(tests)
    used = names_in(module)
    uncalled = [node.name for node in module.body if isinstance(node, ast.FunctionDef) and node.name not in used]
    tests_to_call = [name for name in uncalled if name == "check" or name.startswith("test")]
    return [f"check({function})" if name == "check" else f"{name}()" for name in tests_to_call]


def _like_mbpp(record: Mapping[str, Any]) -> tuple[str, Stub, str]:
    """The usual prompt shows the tests, to give the function's name. Ours shows the reference's signature."""
    tests = "\n".join([*record.get("test_imports", ()), record.get("test_setup_code", ""), *record["test_list"]])
    used = names_in(parse_module(tests))
    reference = parse_module(record["code"]).body
    function = [node for node in reference if isinstance(node, ast.FunctionDef) and node.name in used][-1]
    classes = [ast.unparse(node) for node in reference if isinstance(node, ast.ClassDef) and node.name in used]
    imports = [ast.unparse(node) for node in reference if isinstance(node, ast.Import) and node.names[0].name in used]
    stub = "\n".join([*imports, *classes, f"def {function.name}({ast.unparse(function.args)}):"])
    return f"{record.get('prompt') or record['text']}\n\n{stub}", Stub("python", function.name, stub), tests


def _runs_something(language: str, tests: str) -> bool:
    return language == "rust" or not all(
        isinstance(node, _INERT) or _is_text(node) for node in parse_module(tests).body
    )


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
