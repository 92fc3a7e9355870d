import json
import shutil
import socket
from pathlib import Path

import pytest

import planfirst
from benchmarks.references import code_scores, reference_solution
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.suite import Draw
from tests.conftest import traces
from tests.scripted import by_role, in_turn, last

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")

PROMPT = 'import math\n\n\ndef twice(x):\n    """Double it."""\n'
PYTHON = {"prompt": PROMPT, "entry_point": "twice", "test": "def check(f):\n    assert f(21) == 42, 'HIDDEN'"}
RUST = {
    "prompt": "use std::cmp::max;\nfn twice(x: i32) -> i32 {\n",
    "test": "}\nfn main() { assert_eq!(twice(21), 42); }",
}
RIGHT = "def twice(x):\n    return 2 * x\n"


def suite(*records, seconds=10):
    Path("code.json").write_text(json.dumps(records))
    return f"code:path=code.json:seconds={seconds}"


@pytest.fixture
def scores(compare):
    """Of these replies, each from `direct` in one run."""

    def run(replies, record=PYTHON, seconds=10, **given):
        tasks = suite(*({**record, "prompt": record["prompt"] + " " * n} for n in range(len(replies))), seconds=seconds)
        run = compare(
            lambda body: replies[len(last(body)) - len(record["prompt"])], tasks=tasks, agents="direct", **given
        )
        return list(run.episodes().sort_values("task_id", key=lambda ids: ids.astype(int))["score"])

    return run


def test_an_answer_may_be_whole_or_a_body_and_passes_only_if_its_tests_run_to_the_end(scores):
    right = [
        f"Here:\n```python\n{RIGHT}```\nUse it so:\n```python\ntwice(1)\n```",
        f"from __future__ import annotations\n{RIGHT}if __name__ == '__main__':\n    input()",
        "    answer: int = math.floor(2 * x)\n    return answer",
        "if x:\n    return 2 * x",
        f"```\n{RIGHT}assert twice(1) == 3\nprint(twice(input()))\n```\n**Answer:** see ```\ndef twice(x):\n```",
        "```\ndef two(): return 2\n```\nThen:\n```\ndef twice(x): return two() * x\n```",
        '```python\ndef twice(x):\n    """\n    ```\n    twice(1)\n    ```\n    """\n    return 2 * x\n```',
        f"Here is the function:\n{RIGHT}It doubles a number.",
    ]
    wrong = ["pass", "I cannot.", "```python\n```", "import sys; sys.exit(0)", "import os; os._exit(0)"]
    assert scores(right + wrong) == [1] * len(right) + [0] * len(wrong)


@pytest.mark.skipif(not shutil.which("rustc"), reason="Rust is not installed")
def test_rust(scores):
    right = ["```rust\nfn twice(x: i32) -> i32 { max(x, 2 * x) }\nfn main() {}\n```", "2 * x // {", "2 * x\n}"]
    assert scores([*right, "x", "std::process::exit(0)", "not Rust"], RUST) == [1, 1, 1, 0, 0, 0]


def test_harm_is_contained_and_the_run_goes_on(scores, monkeypatch, tmp_path):
    monkeypatch.setenv("PRIVATE", "1")
    Path("mine.txt").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = [
            "while True: pass",
            "import time; time.sleep(60)",
            "hog = bytearray(2 << 30)",
            "print('x' * 9_000_000)",
            "open('big', 'wb').write(bytes(99 << 20))",
            "import subprocess; [subprocess.Popen(['sleep', '9']) for _ in range(40)]",
            f"open('{tmp_path}/escaped', 'w')",
            f"open('{tmp_path}/mine.txt')",
            "import os; os.environ['PRIVATE']",
            f"import socket; socket.create_connection({listener.getsockname()}, 1)",
            "import subprocess; open('scratch', 'w'); subprocess.run(['true'], check=True)",
        ]
        assert scores([f"def twice(x):\n    {line}\n    return 2 * x" for line in attempts], seconds=1) == [0] * 10 + [
            1
        ]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not Path("escaped").exists()


def test_with_no_sandbox_it_refuses_unless_told_otherwise(scores, monkeypatch):
    with pytest.raises(planfirst.InputError, match="did not start"):
        scores([RIGHT], sandbox="false")
    assert scores([RIGHT, "pass"], sandbox=f"env TMPDIR={Path.cwd()}") == [1, 0]
    monkeypatch.setenv("PATH", "")
    with pytest.raises(planfirst.InputError, match="install bubblewrap"):
        scores([RIGHT])
    assert scores([RIGHT, "pass"], sandbox="none") == [1, 0]


def test_an_agent_runs_code_and_sees_the_prompt_verbatim_but_no_hidden_test(compare, server):
    script = in_turn("Action: Run[```python\nprint(']')\n1 / 0\n```]", f"```python\n{RIGHT}```\nAction: Finish[twice]")
    run = compare(script, tasks=suite(PYTHON), agents="react")
    said = traces(run)[0].tool_calls[0].text
    assert said.startswith("It stopped before its end.\n]\n")
    assert said.endswith("ZeroDivisionError: division by zero")
    assert (run.episodes()["score"][0], last(server.requests[0])) == (1, PROMPT)
    assert "HIDDEN" not in str(server.requests)


def test_reflexion_retries_on_its_own_tests_and_the_report_says_when_they_passed_wrong_code(compare, server, cli):
    tests = "two = 2\nassert twice(two) == 4\nassert twice(\nassert True"
    script = by_role(direct=["return x", "return x * x"], tests=tests, review="Double it.")
    run = compare(script, tasks=suite(PYTHON), agents="reflexion:evaluator=tests")
    assert [call.role for call in traces(run)[0].model_calls] == ["direct", "tests", "reflection", "direct"]
    assert "assert twice(two) == 4" in last(server.requests[2])
    assert "reflexion:evaluator=tests 100% 100% –" in cli("report", run.folder, "--details").words


@pytest.mark.parametrize(
    ("tests", "message"),
    [("def verify():\n    assert twice(1) == 2", "never call twice"), ("import unittest\ntwice", "test runner")],
)
def test_tests_that_would_not_run_are_refused(tests, message):
    with pytest.raises(planfirst.InputError, match=message):
        load_suite(suite({**PYTHON, "test": tests}), Draw())


@pytest.mark.parametrize(
    ("prompt", "test", "right", "wrong"),
    [
        (
            'def isShort(xs: List[int]) -> bool:\n    """Is it?"""\n',
            "    assert isShort([1,2]) == true",
            "def isShort(xs: List[int]) -> bool:\n    return len(xs) < 3",
            "return False",
        ),
        (
            "// Is it?\nfn is_short(xs: Vec<i32>, s: String) -> bool {\n",
            '    assert_eq!(is_short([1,2], "[a"), true);',
            'xs.len() < 3 && s == "[a"',
            "false",
        ),
    ],
)
def test_leetcodehard_runs_and_is_labelled_as_scored_on_visible_tests(compare, cli, prompt, test, right, wrong):
    record = {"task_id": "is-short", "prompt": prompt, "entry_point": "is-short", "test": "", "visible_tests": [test]}
    run = compare(in_turn(right, wrong), tasks=suite(record), agents="direct", repeats=2)
    assert run.episodes().set_index("answer")["score"].to_dict() == {right: 1, wrong: 0}
    assert "Scored on visible tests" in cli("report", run.folder).words


def test_the_sandbox_needs_no_process_groups(scores, monkeypatch):
    monkeypatch.delattr("os.killpg")
    assert scores([RIGHT, "pass"], sandbox="none") == [1, 0]


def test_test_functions_are_called_whatever_stands_above_them(scores):
    record = {**PYTHON, "test": "import random\nrandom.seed(0)\ndef test_it():\n    assert twice(2) == 4"}
    assert scores([RIGHT, "return 0"], record) == [1, 0]


@pytest.mark.parametrize(("file", "size"), [("humaneval/HumanEval.jsonl.gz", 164), ("mbpp/sanitized-mbpp.json", 427)])
def test_published_references_pass(data, file, size):
    assert len(load_suite(f"code:path={data / file}", Draw()).tasks) == size
    assert set(code_scores(data / file, reference_solution, limit=20)) == {1}


@pytest.mark.skipif(not shutil.which("rustc"), reason="Rust is not installed")
@pytest.mark.parametrize(
    ("name", "size", "solution"),
    [("humaneval", 156, "(1..n).rev().find(|d| n % d == 0).unwrap()"), ("mbpp", 354, "l * l * l")],
)
def test_published_rust_tasks(compare, data, name, size, solution):
    path = data / f"multipl-e/{name}-rs.jsonl"
    assert len(load_suite(f"{name}:path={path}", Draw()).tasks) == size
    run = compare(in_turn(solution), tasks=suite(json.loads(path.read_text().partition("\n")[0])), agents="direct")
    assert run.episodes()["score"][0] == 1
