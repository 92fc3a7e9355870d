import csv
import io
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from planfirst.agents.registry import AGENTS
from planfirst.experiments.cli.main import main
from planfirst.experiments.cli.parser import build_parser
from planfirst.experiments.setup.settings import Settings
from planfirst.spec import flag_name
from planfirst.tasks.suites.atlas import DEMO_SIZE
from tests.conftest import write_tasks
from tests.scripted import atlas_reader, by_role, error, in_turn

PROMISED_COLUMNS = """task_id agent model fault repeat status answer score em f1 input_tokens cached_tokens
output_tokens reasoning_tokens usage_estimated cost_usd cost_uncached_usd model_calls tool_calls faults_seen latency_s
oracle"""


@pytest.fixture
def scripted(server):
    server.script = atlas_reader()
    return "--model", "scripted", "--base-url", server.url


def test_the_default_run_prints_the_table_and_calls_itself_a_demonstration(cli, scripted):
    done = cli("compare", *scripted, "--details")
    assert done.code == 0
    assert "too few to name a winner" in done.words
    assert "planfirst compare --limit 100" in done.words
    working, ablated = done.out.split("Working tools,")[1].split('Every tool returns "No evidence found.",')[:2]
    assert f"rewoo {100}%" in " ".join(working.split())
    assert "rewoo 0%" in " ".join(ablated.split())
    assert f"{DEMO_SIZE}\u00a0answered" in working
    assert max(len(line) for line in done.out.splitlines() if "planfirst " not in line) <= 80
    assert len(list(Path("runs").glob("*/run.sqlite"))) == 1


def test_export_gives_the_promised_columns_in_each_format(cli, scripted):
    cli("compare", *scripted, "--limit", 2, "--out", "run")
    rows = [json.loads(line) for line in cli("export", "run").out.splitlines()]
    assert list(rows[0])[:22] == PROMISED_COLUMNS.split()
    assert len(rows) == 12
    assert (rows[0]["cost_usd"], rows[0]["cached_tokens"]) == (None, None)
    assert [row["faults_seen"] for row in rows[:6]] == [0, 0, 0, 0, 2, 2]
    assert cli("export", "run", "-o", "rows.parquet").code == 0
    assert list(pd.read_parquet("rows.parquet")["input_tokens"]) == [row["input_tokens"] for row in rows]
    assert len(pd.read_csv(io.StringIO(cli("export", "run", "--format", "csv").out))) == 12
    events = [json.loads(line) for line in cli("export", "run", "--events").out.splitlines()]
    assert sum(event["input_tokens"] or 0 for event in events) == sum(row["input_tokens"] for row in rows)
    assert [cli("export", "run", "--events", "-o", name).code for name in ("e.parquet", "e.csv")] == [0, 0]


def test_a_models_text_stays_text(cli, compare):
    nasty = "=cmd|' /C calc'!A0 [bold red]x[/] \x1b]0;title\x07 \ud800"
    compare(in_turn(nasty), agents="direct", tasks=write_tasks(("[/b] \x1b[2J?", "x")), out="run")
    shown = cli("show", "run", "q1").out
    assert "[bold red]x[/]" in shown
    assert "\x1b" not in shown
    (row,) = csv.DictReader(io.StringIO(cli("export", "run", "--format", "csv").out))
    assert row["answer"].startswith("'=cmd")


def test_show_puts_agent_beside_agent(cli, scripted):
    cli("compare", *scripted, "--limit", 1, "--out", "run")
    shown = cli("show", "run", "atlas-1").out
    assert any("react" in line and "rewoo" in line for line in shown.splitlines())
    assert "Gold answer" in shown
    one = cli("show", "run", "atlas-1", "--agent=rewoo", "--fault=none").out
    assert ("rewoo" in one, "react" in one, "No evidence" in one) == (True, False, False)
    assert "Did you mean 'react'?" in cli("show", "run", "atlas-1", "--agent=reakt").err
    assert "It has atlas-1" in cli("show", "run", "nope").err


def test_ask_prints_each_trace_and_leaves_nothing_behind(cli, scripted, server):
    server.script = by_role(planner="#E1 = Calculator[6*7]", solver="42", react=["Calculator[6*7]", "Finish[42]"])
    done = cli("ask", "What is six times seven?", *scripted)
    assert (done.code, done.out.count("→ 42"), done.out.count("Answer: 42")) == (0, 2, 2)
    assert list(Path().iterdir()) == []


def test_list_names_everything_with_its_options(cli):
    listed = cli("list").words
    assert all(name in listed for name in [*AGENTS, "atlas", "calculator", "no-evidence", "final_guess=true"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agents", "reakt"], "Did you mean 'react'?"),
        (["--agents", "react:final_guess=perhaps"], "final_guess=perhaps is not valid"),
        (["--faults", "no-evidence@2"], "from 0 to 1"),
        (["--tasks", "missing.jsonl"], "missing.jsonl"),
        (["--tools", "missing.py"], "There is no file missing.py"),
        (["--limit", "0"], "--limit '0' is not valid"),
        (["--temperature", "nan"], "finite number"),
        (["--limt", "3"], "Did you mean --limit?"),
        (["--price", "cheap"], "IN,OUT"),
    ],
)
def test_bad_usage_exits_2_before_any_call(cli, scripted, server, arguments, message):
    done = cli("compare", *scripted, *arguments)
    assert (done.code, done.out, server.requests) == (2, "", [])
    assert message in done.err
    assert not Path("runs").exists()


def test_help_explains_the_common_flags_and_help_all_the_rest(capsys):
    def explained(flag):
        with pytest.raises(SystemExit):
            main(["compare", flag])
        return set(re.findall(r"(?m)^  (--[\w-]+)", capsys.readouterr().out)) - {"--debug", "--help-all"}

    common = explained("--help")
    assert len(common) == 14 and {"--tasks", "--tools", "--model", "--budget", "--current"} < common
    assert explained("--help-all") == set(map(flag_name, Settings.model_fields))


def test_the_help_of_ask_gives_its_own_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["ask", "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "(default: react,rewoo)" in text and "(default: none)" in text and "runs/TIME" not in text


def test_help_imports_nothing_heavy():
    script = "import sys, planfirst.experiments.cli.main as m; m.main([]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"openai", "pandas", "networkx", "numpy"} & set(modules)


def test_a_workbook_is_a_workbook_and_its_text_is_no_formula(cli, compare):
    compare(in_turn("=1+1\x07"), agents="direct", out="run")
    assert cli("export", "run", "-o", "rows.XLSX").code == cli("export", "run", "--events", "-o", "e.xlsx").code == 0
    headings, row = openpyxl.load_workbook("rows.XLSX").active.rows
    cells = {heading.value: (cell.value, cell.data_type) for heading, cell in zip(headings, row, strict=True)}
    assert (cells["answer"], cells["score"]) == (("=1+1\\x07", "s"), (0, "n"))
    assert "writes no xls file" in cli("export", "run", "-o", "rows.xls").err
    compare(in_turn("x" * 40_000), agents="direct", out="long")
    assert "cannot hold so much" in cli("export", "long", "-o", "long.xlsx").err


def test_a_crashed_agent_names_its_line_and_can_be_replaced_without_paying_again(cli, scripted, server):
    Path("mine.py").write_text("import json\nasync def first(episode):\n    return json.loads('')")
    words = cli("compare", *scripted, "--limit=1", "--faults=none", "--agents=mine.py:first,react", "--out=run").words
    assert "(mine.py, line 3)" in words
    assert "The ratio is of tokens, to react's" in cli("report", "run", "--details").words
    assert "mine.py:first made no model call" in words
    sent = len(server.requests)
    Path("mine.py").write_text("async def first(episode): return 'x'\nsecond = first")
    assert "the code of mine.py:first has changed." in cli("compare", "--out=run").err
    assert cli("compare", "--out=run", "--agents=mine.py:second").code == 0
    assert len(server.requests) == sent


def test_agents_with_no_tools_are_warned_of_before_and_after(cli, scripted, server):
    server.script = in_turn("x")
    done = cli("compare", *scripted, "--tasks", write_tasks(("a?", "x")), "--agents=direct")
    assert "Add --corpus or --tools" in done.err
    assert "Add --corpus or --tools" in done.words


def test_an_unfinished_run_names_the_agents_that_have_nothing_yet(cli, scripted, server):
    server.script = by_role(direct="x", planner=error(401, "no"))
    flags = ["--limit=1", "--faults=none", "--concurrency=1", "--agents=direct,rewoo"]
    done = cli("compare", *scripted, *flags)
    assert "1 of 2 episodes, and none yet of rewoo" in done.words
    assert "resume the run for others" in done.words
    assert "HTTP 401: no. No key was sent" in done.err


def test_an_option_is_not_broken_in_the_middle_at_80_columns(cli, scripted):
    out = cli(
        "compare", *scripted, "--limit=1", "--no-report", "--details", "--agents=rewoo:on_failure=continue,react"
    ).out
    rows = out.partition("Working tools,")[2].splitlines()[1:4]
    assert [row.split()[0] for row in rows] == ["rewoo", ":on_failure=", "continue"]
    wide = cli("compare", *scripted, "--limit=500", "--dry-run", "--price=1,2", "--agents=react:final_guess=false").out
    assert max(map(len, wide.splitlines())) <= 80


def test_one_agents_prompts_are_listed_alone_as_a_file_that_changes_what_it_sends(cli, compare, server):
    listed = cli("list", "prompts", "rewoo").out
    assert set(tomllib.loads(listed)) == {"planner", "solver", "worker", "conversation"}
    Path("mine.toml").write_text(listed.replace("system = '''\n", "system = '''\nBe brief. "))
    compare(lambda body: "#E1 = LLM[x]", agents="rewoo", prompts="mine.toml")
    assert server.requests[0]["messages"][0]["content"].startswith("Be brief.")
    assert "rewoo" in cli("list", "prompts", "rewo").err


def test_the_help_leads_with_each_job_and_its_commands_parse():
    parser = build_parser(explains_every_flag=False)
    jobs = re.findall(r"(?m)^  planfirst (.*)", parser.format_help().partition("options:")[0])
    assert {parser.parse_args(job.split()).command for job in jobs} == {"audit", "compare", "tune", "export"}
