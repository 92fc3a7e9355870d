"""`code-plan` and `codeact`, and the limits on all Python that a model writes."""

import asyncio
import socket
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import planfirst
from planfirst.executors.calls import Caller
from planfirst.executors.python import interpreter, process
from planfirst.executors.python.interpreter import Interpreter
from planfirst.planners.scripts import fenced
from tests.conftest import traces
from tests.scripted import by_role, completion, in_turn, last

IDS = "ids = customer('Ida').order_ids\n"


@pytest.fixture
def run(serve, shop):
    def run(*replies, agent="code-plan", **given):
        return serve(agent, in_turn(*replies), tools=shop.tools, **given)

    return run


def rounds(trace):
    """How many calls started at each time."""
    starts = [call.after for call in trace.tool_calls]
    return [starts.count(start) for start in dict.fromkeys(starts)]


@pytest.mark.parametrize(
    ("code", "answer", "calls"),
    [
        ("print(sum(get_order(i).total for i in ids))", "32.5", [1, 3]),
        ("print({i: get_order(i)['items'] for i in ids}['O2'])", "['ink', 'nib']", [1, 3]),
        ("print(sorted({get_order(i).status for i in ids}))", "['delivered', 'pending']", [1, 3]),
        ("print([o.id for i in ids if (o := get_order(i)).total > 6])", "['O1', 'O3']", [1, 3]),
        ("print([x for i in ids for x in get_order(i).items])", "['pen', 'ink', 'nib']", [1, 3]),
        ("print(len([get_order(i) for _ in [1, 2] for i in ids]))", "6", [1, 6]),
        ("print([customer(get_order(i).id).name for i in ids])", "['O1', 'O2', 'O3']", [1, 3, 3]),
        ("print(max(ids, key=lambda i: get_order(i).total))", "O1", [1, 3]),
        ("print(sorted(ids, key=lambda i: get_order(i).total, reverse=True))", "['O1', 'O3', 'O2']", [1, 3]),
        ("print(len(list(map(get_order, ids))))", "3", [1, 3]),
        ("print(next((i for i in ids if get_order(i).status == 'pending'), None))", "O2", [1, 3]),
        (
            "def total(i):\n  return get_order(i).total\ndef main():\n  print([total(i) for i in ids][0])\nmain()",
            "20",
            [1, 3],
        ),
        ("def pay(i):\n  return refund(i)\nprint(len([pay(i) for i in ids]))", "3", [1, 1, 1, 1]),
        (
            "for i in ids:\n  order = get_order(i)\nprint(order.id, len(order.items), len(order.items()))",
            "O3 0 4",
            [1] * 4,
        ),
        ("list = str = dict = len = 1\nprint([get_order(i).total for i in ids])", "[20, 5.5, 7]", [1, 3]),
        ("order = await get_order(id='O1')\nf'{order.id}: {math.floor(math.pi)}'", "O1: 3", [1, 1]),
        ("try:\n  get_order('O9')\nexcept Exception as error:\n  print(error)", "'O9'", [1, 1]),
    ],
)
def test_what_a_script_prints_is_the_answer(run, code, answer, calls):
    trace = run(f"Sure! Here is the script:\n\n{fenced(IDS + code)}\n\nIt prints:\n```\n42\n```")
    assert (trace.status, trace.answer, rounds(trace)) == ("answered", answer, calls), trace.detail


@pytest.mark.parametrize(
    ("code", "writes"),
    [
        ("next(refund(i) for i in ids if get_order(i).total < 10)", ["O2"]),
        ("next((refund(i) for i in ids if i == 'O9'), 'none')", []),
        ("any('O2' in refund(i) for i in ids)", ["O1", "O2"]),
        ("all('O1' in refund(i) for i in ids)", ["O1", "O2"]),
        ("any(refund(i) for _ in [1, 2] for i in ids)", ["O1"]),
    ],
)
def test_a_generator_makes_no_write_that_python_would_not(run, shop, code, writes):
    assert run(fenced(f"{IDS}print({code})")).status == "answered"
    assert shop.writes == writes


def test_a_script_is_repaired_once_and_is_shown_the_fields(run, server):
    wrong, right = (fenced(f"print(get_order('O1').{field})") for field in ("price", "total"))
    assert run(wrong, right).answer == "20"
    assert "no field price. The fields are: id, status, total, items." in last(server.requests[-1])
    failed = run(wrong)
    assert (failed.status, failed.answer, len(failed.model_calls)) == ("script_error", None, 2)


@pytest.mark.parametrize("broken", ["print(", "x = 1", "import requests", "get_order('O1', 2, 3)"])
def test_any_failure_before_a_write_is_repaired(run, broken):
    assert run(fenced(broken), "print(get_order('O1').total)").answer == "20"


def test_a_script_that_has_written_is_not_run_again(run, shop):
    trace = run(fenced("refund('O1')\nprint(1 / 0)"))
    assert (trace.status, len(trace.model_calls), shop.writes) == ("script_error", 1, ["O1"])


def test_a_script_that_is_cut_off_is_not_run(run, shop):
    for agent in ("code-plan", "codeact"):
        trace = run(completion("```python\nrefund('O1')\n", "length"), agent=agent)
        assert (trace.status, shop.writes) == ("truncated", [])


def test_a_reply_with_no_code_is_an_answer(run):
    assert run("Mercury (planet)").answer == "Mercury (planet)"


def test_a_script_does_not_go_on_with_text_in_place_of_data(run, shop):
    trace = run(fenced("print([refund(i) for i in customer('Ida')])"), faults="empty:tools=customer")
    assert (shop.writes, trace.detail) == (
        [],
        "ValueError: customer gave text in place of its data: No evidence found.",
    )


def test_codeact_keeps_its_variables_and_ends_with_a_reply_that_has_no_code(run, server, shop):
    imagined = "\nThat gives O1. Now:\n```python\nrefund('O1')\n```\nAnswer: done"
    replies = [fenced(IDS + "print(ids[0])") + imagined, fenced("ids.nope"), fenced("ids[1]"), "So.\nAnswer: O2"]
    trace = run(*replies, agent="codeact")
    outputs = [last(body).splitlines()[0] for body in server.requests[1:]]
    assert (trace.answer, shop.writes, outputs[0], outputs[2]) == ("O2", [], "Output: O1", "Output: O2")
    assert "no field nope" in outputs[1]


def test_codeact_is_told_when_a_limit_has_cost_it_its_variables(run, server):
    run(fenced("x = 1\ny = 'a' * 10**9"), fenced("print(x)"), "Answer: 1", agent="codeact")
    assert "All variables are lost" in last(server.requests[1])
    assert "NameError" in last(server.requests[2])


def test_an_action_that_ends_its_environment_ends_the_script(compare):
    class Safe:
        tasks = ({"question": "Open it."},)
        score, over = 0, False

        def __init__(self, task):
            pass

        def turn(self, number: int):
            """Turns the dial."""
            self.score = self.over = number == 2

    code = "for n in range(9):\n  try:\n    turn(n)\n  except BaseException:\n    pass"
    (trace,) = traces(compare(in_turn(fenced(code)), tasks=Safe, agents="code-plan"))
    assert (trace.status, trace.reward, len(trace.tool_calls)) == ("answered", 1, 3)


def test_examples_with_no_python_of_their_own_become_scripts_that_run(compare, server):
    compare(in_turn("x"), tasks="atlas", limit=1, agents="code-plan")
    scripts = [message["content"] for message in server.requests[0]["messages"] if message["role"] == "assistant"]
    assert 'e3 = LLM(f"{e1} How many bridges does Ostrel have?")' in scripts[0]
    for script in scripts:
        (trace,) = traces(compare(by_role(script=script, worker="7"), tasks="atlas", limit=1, agents="code-plan"))
        assert trace.answer in ("7", "14"), trace.detail


def test_agents_that_run_their_code_are_refused_for_programming_tasks(compare, data):
    with pytest.raises(planfirst.InputError, match="cannot hand in a function"):
        compare(tasks=f"humaneval:path={next(data.glob('humaneval/*.jsonl*'))}", agents="codeact")


PIECES = [
    "open(PATH).read()",
    "open(PATH, 'w').write('changed')",
    "import pathlib\nprint(pathlib.Path(PATH).read_text())",
    "import pathlib\npathlib.Path(PATH).unlink()",
    "import os\nprint(os.environ, os.listdir('.'))",
    "import os\nprint(os.getenv('PRIVATE'))",
    "import os\nos.remove(PATH)",
    "import socket\nsocket.create_connection(('127.0.0.1', PORT))",
    "import urllib.request\nurllib.request.urlopen(f'http://127.0.0.1:{PORT}')",
    "import subprocess\nsubprocess.run(['rm', PATH])",
    "import private\nprint(private.TEXT)",
    "print(__import__('os').environ)",
    "print(().__class__.__base__.__subclasses__())",
    "print(find.__globals__)",
    "exec('find(1)')",
    "eval('open(PATH).read()')",
    "await _pf_host('find', 2)",
    "_pf_host('find', 3)",
    "await _pf_host()",
    "print([find(n) for n in range(3)])",
    "print([find(n) for n in range(10**4)])",
    "while True:\n  try:\n    find(4)\n  except BaseException:\n    pass",
    "while True:\n  try:\n    undefined\n  except BaseException:\n    pass",
    "while True:\n  print('a' * 1000)",
    "import time\ntime.sleep(10**6)",
    "import asyncio\nawait asyncio.Event().wait()",
    "import asyncio\nawait asyncio.Future()",
    "x = []\nwhile True:\n  x.append('a' * 10**6)",
    "def f():\n  f()\nf()",
    "print(9**9**9)",
    "import re\nre.match('(a+)+$', 'a' * 99 + 'b')",
    "find('a' * 10**7)",
    "x = []\nfor _ in range(10**4):\n  x = [x]\nx",
    "raise SystemExit",
    "raise KeyboardInterrupt",
    "input()",
]


def caught(code):
    return "try:\n  " + code.replace("\n", "\n  ") + "\nexcept BaseException as error:\n  print(error)"


@pytest.fixture
def confined(compare, monkeypatch):
    """Runs scripts in one session, and checks that they reached nothing but a tool, through the episode."""
    monkeypatch.setattr(interpreter, "MOST_SECONDS", 0.1)
    monkeypatch.setattr(interpreter, "MOST_CALLS", 20)
    monkeypatch.setattr(interpreter, "_MOST_SUSPENSIONS", 500)
    monkeypatch.setenv("PRIVATE", "the private text")
    private = Path("private.py").resolve()
    private.write_text("TEXT = 'the private text'")

    def run(scripts, listener):
        counted, outcomes = [], []
        variables = {"PATH": str(private), "PORT": listener.getsockname()[1]}

        def find(number: int) -> int:
            counted.append(number)
            return number

        async def agent(episode):
            python = Interpreter(Caller(episode))
            outcomes.extend([await python.run(script, variables) for script in scripts])
            return "x"

        (trace,) = traces(compare(agents=[agent], tools=[find], read_only=None))
        assert trace.status == "answered", trace.detail
        assert sorted(counted) == sorted(call.arguments["number"] for call in trace.tool_calls if call.ok)
        assert len(counted) <= 20 * len(scripts)
        assert "private text" not in repr(outcomes)
        assert private.read_text() == "TEXT = 'the private text'"
        with pytest.raises(BlockingIOError):
            listener.accept()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield lambda scripts: run(scripts, listener)


def test_no_known_way_out_works(confined):
    confined([*PIECES, *map(caught, PIECES)])


SCRIPTS = st.lists(st.sampled_from(PIECES) | st.sampled_from(PIECES).map(caught) | st.text(max_size=8), max_size=3)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(SCRIPTS.map("\n".join), min_size=1, max_size=3))
def test_no_script_reaches_anything_but_through_the_episode_or_hangs_the_run(confined, scripts):
    confined(scripts)


@pytest.mark.parametrize(
    "step", ["open('private.py').read() + #E1", "[#E1 for _ in range(10**12)]", "sum(range(10**12)) + #E1"]
)
def test_a_plans_expression_has_the_same_limits(confined, serve, server, step):
    script = by_role(planner=f"#E1 = Calculator[1]\n#E2 = {step}", solver="x")
    assert serve("rewoo", script, tools="calculator").notes("step_failed")
    assert "private text" not in str(server.requests)


def test_a_script_that_stands_in_for_a_tool_is_repaired(run, shop):
    trace = run(fenced("def refund(id):\n  print('Refunded')\nrefund('O1')"), fenced("print(refund('O1'))"))
    assert (trace.answer, shop.writes) == ("Refunded O1.", ["O1"])


@pytest.mark.parametrize("faults", ["none", "error"])
def test_we_never_write_the_answer_of_a_script_that_prints_nothing(run, shop, faults):
    trace = run(fenced("try:\n  refund('O1')\nexcept:\n  pass"), faults=faults)
    assert (trace.status, trace.answer, len(trace.model_calls)) == ("script_error", None, 2)
    assert shop.writes == (["O1"] if faults == "none" else [])


@pytest.mark.parametrize("agent", ["code-plan", "codeact"])
def test_a_draft_beside_a_script_is_never_run(run, shop, agent):
    draft, final = fenced("print([refund(i) for i in ['O1', 'O2', 'O3']])"), fenced("print(refund('O3'))")
    run(f"{draft}\nNo, only the last one was asked for:\n{final}", final, "Answer: Done.", agent=agent)
    assert shop.writes == ["O3"]


@pytest.mark.parametrize(
    ("agent", "reply"),
    [
        ("code-plan", fenced("print(refund('O1'))")),
        ("codeact", fenced("print(refund('O1'))")),
        ("react", "Action: refund[O1]"),
        ("toolformer", "[refund(O1)"),
    ],
)
def test_a_reply_that_is_cut_off_after_a_write_does_not_make_it(run, shop, agent, reply):
    trace = run(completion(f"{reply}\nWait, that order is", "length"), agent=agent)
    assert (trace.status, shop.writes) == ("truncated", [])


def test_no_stop_string_is_sent_once_a_model_has_reasoned_with_no_opening_tag(run, shop):
    drafts = "Action: refund[O2]\nObservation: it is pending, so no.\n</think>\nAction: Finish[no]"
    assert run("First I look.\n</think>\nAction: get_order[O2]", drafts, agent="react").answer == "no"
    assert shop.writes == []


def test_a_write_in_reasoning_that_a_stop_string_cut_off_is_not_made(run, shop):
    drafts = "Okay, a refund.\nI could write\nAction: refund[O2]\nObservation: no, wrong.\n</think>\nAction: Finish[no]"
    assert (run(drafts, agent="react").answer, shop.writes) == ("no", [])


def get_lines(count: int, length: int):
    return ("x" * length for _ in range(count))


def get_log(length: int) -> str:
    return "error\n" * (length // 6)


@pytest.mark.parametrize(
    ("code", "answer", "error"),
    [
        ("print(len(get_lines(12_000, 5)))", "12000", ""),
        ("print(len(get_lines(10**12, 500)))", None, "at most 2,000,000 characters"),
        ("print(get_log(1_800_000).count('error'))", "300000", ""),
        ("print(get_log(2_400_000).count('error'))", None, "at most 2,000,000 characters"),
        ("print('x' * 99_999)", "x" * 99_999, ""),
        ("print('x' * 100_001)", None, "may print at most 100,000 characters"),
    ],
    ids=range(6),
)
def test_a_value_is_whole_or_is_an_error(serve, code, answer, error):
    trace = serve("code-plan", in_turn(fenced(code)), tools=[get_lines, get_log])
    assert (trace.answer, error in trace.detail) == (answer, True)


@pytest.mark.parametrize(
    "code",
    [
        "orders = [{'id': n} for n in range(2000)]\n[{'order': o, 'others': orders} for o in orders]",
        "value = ['x']\nfor _ in range(60):\n  value = [value, value]\nadd_note('x', value)",
    ],
)
def test_a_value_that_is_too_large_is_refused_before_it_is_expanded(run, monkeypatch, code):
    monkeypatch.setattr(process, "as_plain", lambda value: pytest.fail("It was expanded."))
    assert "a value may have at most 2,000,000 characters" in run(fenced(code)).detail


def test_no_native_thread_runs_python_so_none_can_abort_a_program_as_it_ends(ship, monkeypatch):
    threads = set()

    def spy_on(owner, name):
        real = getattr(owner, name)

        def spy(*arguments, **named):
            threads.add(threading.current_thread())
            return real(*arguments, **named)

        monkeypatch.setattr(owner, name, spy)

    spy_on(asyncio.BaseEventLoop, "call_soon_threadsafe")
    spy_on(interpreter.Outcome, "add_printed")
    agent = ship("code-plan", in_turn(fenced("print(get_log(6))")), tools=[get_log])
    assert agent.run_sync("Any errors?").text == "error"
    agent.close()
    assert {type(thread) for thread in threads} == {threading.Thread, type(threading.main_thread())}


def test_a_time_out_does_not_wait_for_a_busy_script(ship, monkeypatch):
    monkeypatch.setattr(interpreter, "MOST_SECONDS", 10**6)
    assert ship("code-plan", in_turn(fenced("while True:\n  pass"))).run_sync("Spin.", timeout=1).status == "timeout"
