"""`compare --gate`, with models whose real chance on each task is known."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random

import pytest
import yaml

import planfirst
from planfirst.errors import InputError
from tests.conftest import PLANFIRST, ROOT, many_tasks, write_tasks
from tests.scripted import calls, completion, error, last, role_of, tokens

WORKFLOW = ROOT / "examples/github/agent.yml"


def model(chance=lambda number: 1, output=10):
    """Each task has draws of its own, so that the order of requests does not matter."""
    draws = {}

    def script(body):
        number = int(re.search(r"Question (\d+)", last(body))[1])
        is_right = draws.setdefault(number, Random(f"{number}{chance(0)}{chance(1)}")).random() < chance(number)
        return completion("x" if is_right else "y", usage=tokens(100, output))

    return script


def sheet(count, critical=()):
    rows = [f"q{n},Question {n}?,x,{'yes' if n in critical else ''}\n" for n in range(count)]
    Path("tasks.csv").write_text("id,question,answer,Critical\n" + "".join(rows))
    return "tasks.csv"


@pytest.fixture
def base(compare):
    def run(script=None, count=30, critical=(), **given):
        given = {"agents": "direct", "tasks": sheet(count, critical), "repeats": 8, "price": "1,10"} | given
        return compare(script or model(), out="base", **given)

    return run


@pytest.fixture
def gate(compare):
    def run(script=None, **given):
        return compare(
            script or model(), **{"agents": "direct", "tasks": "tasks.csv", "price": "1,10", "gate": "base"} | given
        )

    return run


def played(run):
    return Counter(run.episodes()["task_id"])


def test_an_unchanged_agent_passes_and_its_flaky_tasks_get_most_of_the_repeats(base, gate):
    base(model(lambda number: 0.6 if number < 4 else 1))
    run = gate(model(lambda number: 0.6001 if number < 4 else 1), max_drop=10)
    assert (run.gate.outcome, run.gate.exit_code) == ("holds", 0)
    assert played(run)["q0"] >= 2 * played(run)["q29"] - 1 > 1
    assert set(run.gate.flipped()["change"]) == {"flaky"} and "merely flaky" in run.gate.markdown()


def test_diff_gives_what_the_gate_gave(base, gate):
    base(model(lambda number: 0.6 if number < 4 else 1), count=15)
    run = gate(model(lambda number: 0.3 if number < 12 else 1))
    assert run.gate.outcome == "broken"
    assert planfirst.diff("base", run, max_drop=5.0).json() == run.gate.json()


def test_no_change_in_a_few_episodes_is_not_yet_a_pass(base, gate):
    base(count=10)
    run = gate()
    assert (run.gate.outcome, set(played(run).values())) == ("holds", {6})


def test_tasks_that_seem_broken_are_confirmed_and_those_repeats_do_not_tilt_the_figures(base, gate):
    base()
    seen = Counter()

    def script(body):  # six tasks break, and three slip once
        number = int(re.search(r"Question (\d+)", last(body))[1])
        seen[number] += 1
        return "y" if number < 6 or (number < 9 and seen[number] == 1) else "x"

    run = gate(script)
    assert run.gate.flipped().groupby("change")["new_task_id"].agg(sorted).to_dict() == {
        "broke": [f"q{n}" for n in range(6)],
        "flaky": ["q6", "q7", "q8"],
    }
    assert (run.gate.outcome, len(run.episodes())) == ("broken", 30 + 9 * 2)
    assert run.gate.changes()["new_accuracy"][0] == run.summary()["accuracy"][0] == pytest.approx(0.7)
    assert run.conclusion().action != "resume"


def test_only_an_agent_that_is_undecided_gets_more_repeats(base, gate):
    def script(slips):
        flaky = model(lambda number: slips if number < 10 else 1)
        return lambda body: "Answer: x" if role_of(body) == "cot" else flaky(body)

    base(script(0.5), agents="direct,cot", repeats=4)
    counts = gate(script(0.5001), agents="direct,cot", max_drop=10).episodes()["agent"].value_counts()
    assert counts["cot"] == 30 < counts["direct"]


def test_the_base_sets_the_tasks_and_the_faults(base, gate):
    base(faults="none,error", repeats=3)
    edited = write_tasks(*((f"Question {n}?", "y" if n < 10 else "x") for n in range(5, 30)))
    with pytest.warns(UserWarning, match="10 tasks since edited or removed"):
        run = gate(model(lambda number: number >= 10), tasks=edited, limit=2, seed=5)
    assert (run.gate.outcome, list(run.gate.changes()["tasks"])) == ("broken", [30, 30])


def test_tasks_that_became_examples_are_left_out_and_not_lost(base, gate):
    base(count=12)
    Path("e.toml").write_text('[[examples]]\nquestion = "Question 3?"\nanswer = "x"\nsteps = []\nlearnt = true')
    with pytest.warns(UserWarning, match="Left out"):
        run = gate(lambda body: "x", examples="e.toml")
    assert run.gate.outcome == "holds" and "1 task left out" in run.gate.markdown()


@pytest.mark.parametrize(("critical", "code"), [((), 0), ([1], 0), ([0], 3)])
def test_a_critical_task_may_not_break_even_within_the_limit(base, gate, critical, code):
    base(count=15, critical=critical)
    found = gate(model(lambda number: number != 0), max_drop=20).gate
    assert found.exit_code == code
    assert ("reliably right to wrong on 1 critical task (q0)" in found.markdown()) == (code == 3)


def test_a_critical_task_that_slips_once_or_was_never_reliable_fails_nothing(base, gate):
    base(model(lambda number: 0.4 if number == 1 else 1), count=15, critical=[0, 1])
    slips = iter([0])
    run = gate(
        lambda body: "y" if " 1?" in last(body) or (" 0?" in last(body) and next(slips, 1) == 0) else "x", max_drop=20
    )
    assert (run.gate.outcome, played(run)["q0"]) == ("holds", 3)


def test_one_right_answer_does_not_pass_a_critical_task(base, gate):
    base(count=10, critical=[0], repeats=2)
    run = gate(max_drop=50)
    assert (run.gate.outcome, played(run)["q0"], played(run)["q1"]) == ("holds", 3, 1)


def test_a_critical_cell_that_cannot_be_read_is_refused_before_anything_is_spent(compare, gate, server):
    Path("tasks.csv").write_text("question,answer,critical\nQuestion 1?,x,high\n")
    compare(model(), agents="direct", tasks="tasks.csv", out="base")
    with pytest.raises(InputError, match="'high' in its `critical` column"):
        gate()
    assert len(server.requests) == 1


ORDERS = '''
import planfirst
def reset(): pass
@planfirst.tool(read_only=True)
def get_order(id: str):
    """Reads an order."""
    return {"id": id, "status": "packed"}
@planfirst.tool(reset=reset)
def cancel_order(id: str, code: str):
    """Cancels an order."""
    return "cancelled"
'''


def orders(count=40, writing=7):
    rows = [
        {"question": f"Question {n}?", "answer": "x", "must not call": "cancel_order"}
        if n >= writing
        else {"question": f"Question {n}?", "answer": "x", "must call": 'cancel_order(code="late")'}
        for n in range(count)
    ]
    Path("orders.json").write_text(json.dumps(rows))
    Path("orders.py").write_text(ORDERS)
    return {"tasks": "orders.json", "tools": "orders.py", "agents": "tool-calling", "read_only": None}


def clerk(code="late", cancels=range(7), skips=()):
    def script(body):
        number = int(re.findall(r"Question (\d+)", str(body["messages"]))[-1])
        step = [message["role"] for message in reversed(body["messages"])].index("user") // 2
        if step == 0:
            return calls(("get_order", {"id": str(number)}))
        if step == 1 and number in cancels and number not in skips:
            return calls(("cancel_order", {"id": str(number), "code": code}))
        return "x"

    return script


def test_broken_tasks_are_grouped_by_the_call_at_which_they_part(base, gate):
    base(clerk(), **orders(9), repeats=6)
    found = gate(clerk("Late delivery", skips=[0, 1]), **orders(9)).gate
    assert found.flipped().query("change == 'broke'")["parts_at"].value_counts().to_dict() == {
        "it called cancel_order with another code": 5,
        "it did not call cancel_order": 2,
    }
    text = found.markdown()
    assert "on 5 tasks, it called cancel_order with another code" in text
    assert 'code="late"' in text and 'code="Late delivery"' in text


def test_a_docstring_that_breaks_all_seven_writes_of_forty_fails_on_one_repeat(compare):
    old, new = (compare(script, **orders(), faults="none,no-evidence") for script in (clerk(), clerk("other")))
    assert planfirst.diff(old, new, max_drop=5, max_cost_rise=20).exit_code == 3


@pytest.mark.parametrize(("cancels", "limit", "code"), [(range(3), 20, 0), (range(10), 20, 3), (range(4), 0, 3)])
def test_harm_has_a_limit_of_its_own(base, gate, cancels, limit, code):
    base(clerk(cancels=range(3)), **orders(12, 3), repeats=1)
    found = gate(clerk(cancels=cancels), **orders(12, 3), max_harm=limit, max_drop=100).gate
    assert (found.exit_code, found.checks().set_index("measure")["outcome"]["harm"]) == (
        code,
        "broken" if code else "holds",
    )


def test_writes_that_no_task_judges_cannot_pass_for_harmless(base, gate):
    given = orders() | {"tasks": many_tasks(10)}
    base(clerk(), **given, repeats=1)
    assert list(gate(clerk(), **given, repeats=2, max_harm=20).gate.checks()["obstacle"])[-1:] == ["harm unseen"]


def test_a_limit_on_harm_alone_does_not_let_accuracy_go_unchecked(base, gate):
    base(count=10, max_harm=50)
    assert gate(model(lambda number: 0), max_harm=50).gate.exit_code == 3


def test_a_limit_of_zero_is_no_easier_to_pass(base, gate):
    base(count=10)
    seen = Counter()
    run = gate(lambda body: seen.update([last(body)]) or ("x" if seen[last(body)] == 1 else "y"), max_drop=0)
    assert run.gate.outcome == "broken"


def test_an_unchanged_agent_that_reuses_its_base_passes_for_nothing(base, gate, server):
    base(model(lambda number: 0.6 if number < 10 else 1), count=12)
    server.reset()
    assert (gate(reuse="base", max_cost_rise=0).gate.outcome, server.requests) == ("holds", [])


def test_a_mark_that_the_change_adds_counts(base, gate):
    base(count=15)
    sheet(15, critical=[0])
    assert gate(model(lambda number: number != 0), max_drop=20).gate.exit_code == 3


def test_a_gate_that_is_stopped_neither_passes_nor_fails_on_what_it_has_not_played(base, gate):
    def dies_after(calls, script):
        made = count()
        return lambda body: script(body) if next(made) < calls else error(401, "Bad key")

    base(count=40, repeats=2)
    assert gate(dies_after(40, model())).gate.outcome == "unknown"
    assert gate(dies_after(6, lambda body: "y"), concurrency=1, max_drop=20).gate.outcome == "unknown"


def test_a_rise_in_cost_fails(base, gate):
    base(repeats=2)
    assert gate(model(output=20), max_cost_rise=20).gate.exit_code == 3


def test_a_spent_budget_is_undecided_and_the_gate_goes_on_from_there(base, server, cli):
    base(count=10, max_tokens=10)
    server.reset()
    server.script = model()
    done = cli("compare", "--gate", "base", "--out", "new", "--budget", 0.0015, "--concurrency", 1)
    assert (done.code, "Undecided" in done.out, "planfirst compare --out new --budget" in done.err) == (4, True, True)
    done = cli("compare", "--out", "new", "--budget", 1)
    assert (done.code, len(server.requests)) == (0, 60)
    assert cli("compare", "--out", "new").code == 0 and len(server.requests) == 60


def test_an_episode_that_was_lost_is_played_again_before_the_gate_passes(base, gate, server):
    base(count=10)
    asked = Counter()

    def script(body):
        asked[last(body)] += 1
        return error(500, "Down") if " 3?" in last(body) and asked[last(body)] == 2 else "x"

    assert list(gate(script, retries=0, out="new").gate.checks()["obstacle"]) == ["unfinished"]
    assert gate(script, retries=0, out="new").gate.outcome == "holds"


def test_it_stops_at_its_repeats_and_says_which_run_needs_more(base, gate):
    base(model(lambda number: 0.5), count=10, repeats=2)
    run = gate(model(lambda number: 0.5001), repeats=4)
    assert (run.gate.exit_code, len(run.episodes()) <= 40) == (4, True)
    assert "It is the base that needs more" in run.gate.markdown()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"gate": "nowhere"}, "no run in nowhere"),
        ({"out": "base"}, "not a gate"),
        ({"scorer": "contains"}, "scored in another way"),
        ({"race": True}, "Drop --race"),
        ({"agents": "direct,cot-sc"}, "Only one of the runs"),
        ({"gate": None, "max_drop": 5}, "Add --gate"),
    ],
)
def test_a_gate_that_could_not_pass_is_refused_before_anything_is_spent(base, gate, server, given, said):
    base(count=2, repeats=1, agents="direct,cot")
    with pytest.raises(InputError, match=said):
        gate(**{"agents": "direct,cot"} | given)
    assert len(server.requests) == 4


def test_an_unfinished_base_is_refused(base, gate):
    base(count=4, pilot=2, repeats=1)
    with pytest.raises(InputError, match="2 unfinished tasks"):
        gate()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_github_workflow_is_valid():
    done = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_workflows_actions_are_past_node_20():
    oldest = {"checkout": 5, "setup-python": 6, "cache": 5, "upload-artifact": 6}
    used = re.findall(r"uses: actions/([\w-]+)\S*@v(\d+)", WORKFLOW.read_text())
    assert used and all(int(version) >= oldest[name] for name, version in used)


def test_the_workflows_commands_pass_only_what_is_shown_to_hold(server):
    def run_step(name):
        (step,) = (each for each in steps if each.get("name", "").startswith(name))
        path = f"{Path(PLANFIRST).parent}:{os.environ['PATH']}"
        script = f"pip() {{ :; }}\n{step['run']}"
        folder = step["working-directory"]
        return subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}).returncode

    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"]
    settings = f'tasks = "tasks.csv"\nagents = "direct"\nfaults = "none"\nmodel = "m"\nbase-url = "{server.url}"\n'
    settings += 'price = "1,1"\nmax-tokens = 20\n'
    for folder in ("base/evals", "new/evals"):
        Path(folder).mkdir(parents=True)
        shutil.copy(sheet(10), folder)
        Path(folder, "experiment.toml").write_text(f"{settings}report = false")
    server.script = model(lambda number: 0.5)
    assert run_step("Run the base") == 0
    Path("new/evals/experiment.toml").write_text(f"{settings}temperature = 0.5")
    assert run_step("Gate the pull") == 4
    assert Path("runs/new/diff.md").read_text().startswith("**Undecided") and Path("runs/new/diff.html").exists()


def test_a_gate_writes_its_page_though_its_base_had_no_report(compare, cli):
    base = compare(lambda body: "1802", agents="direct")
    assert cli("compare", "--gate", base.folder, "--max-drop", 100, "--out", "new").code == 0
    assert Path("new/diff.html").exists()


def test_a_gate_that_reuses_a_failed_one_stops_where_that_did(compare, server):
    given = {"agents": "direct", "tasks": many_tasks(6)}
    base = compare(lambda body: "x", **given, repeats=8)
    failed = compare(lambda body: "y", **given, gate=base.folder)
    server.reset()
    again = compare(**given, gate=base.folder, reuse=failed.folder)
    assert (again.gate.outcome, len(again.episodes()), server.requests) == ("broken", len(failed.episodes()), [])
