"""No secret is stored or printed, and nothing else is taken for one."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import planfirst
from planfirst import secrecy
from planfirst.secrecy import keep_secret_variables, keep_secrets_in, redact
from tests.conftest import many_tasks
from tests.scripted import by_role, in_turn
from tests.tools.test_outside import RAW_MCP_SERVER

SECRET = "zq8w7e6r5t4y3u2i1o"


@pytest.fixture(autouse=True)
def forget_secrets(monkeypatch):
    monkeypatch.setattr(secrecy, "_replacements", {})
    secrecy._keep_secret_variable.cache_clear()
    yield
    secrecy._keep_secret_variable.cache_clear()


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("STRIPE_SECRET_KEY", SECRET, SECRET),
        ("API_KEYS", f"first{SECRET}, {SECRET}", SECRET),
        ("MAPS_KEY", SECRET, SECRET),
        ("GITHUB_TOKEN_PROD", SECRET, SECRET),
        ("PGPASSWORD", 'tr0ub"adör&3', 'tr0ub"adör&3'),
        ("DATABASE_URL", "postgres://app:s3cret%21pw@db/shop", "s3cret!pw"),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/T1/B2/abc", "https://hooks.example/T1/B2/abc"),
    ],
)
def test_a_secret_variable_is_redacted_however_it_is_escaped(name, value, secret):
    keep_secret_variables({name: value})
    assert (redact(secret), json.loads(redact(json.dumps(secret)))) == ("[key]", "[key]")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "postgres"),
        ("MAX_TOKENS", "10000000"),
        ("SORT_KEY", "created_at"),
        ("PAGE_KEY", "order_id"),
        ("AUTH_DOMAIN", "login.example.com"),
        ("GIT_AUTHOR_NAME", "Ida Lindqvist"),
        ("GOOGLE_APPLICATION_CREDENTIALS", sys.executable),
        ("SECRET_MANAGER_REGION", "us-east-1"),
        ("JIRA_PROJECT_KEY", "HELPDESK-2026"),
        ("API_KEY_HEADER", "Authorization"),
        ("EMAIL_SIGNATURE", "Kind regards"),
        ("DB_PASSWORD", "shop_dev"),
        ("PIN_SECRET", "123456789012"),
        ("SECRET_NAME", "prod/billing/2024"),
    ],
)
def test_an_ordinary_value_is_left_in_results(name, value):
    keep_secret_variables({name: value})
    assert redact(f"The answer is {value}.") == f"The answer is {value}."


@pytest.mark.parametrize(
    "written",
    [
        "mcp:command=server --token {}:only=a",
        "external:command=agent --api-key={} --verbose",
        "external:command=env DB_PASSWORD={} agent",
        "mcp:command=npx mcp-remote --header 'Authorization: Bearer {}'",
        'mcp:command=npx mcp-remote --header "X-API-Key:{}"',
        "mcp:command=server postgres://app:{}@db/shop",
        "mcp:url=https://example.test/mcp?v=2&access_token={}",
        '{{"metadata": {{"apiKey": "{}"}}, "top_k": 5}}',
    ],
)
@pytest.mark.parametrize("secret", [SECRET, "abc123"])
def test_a_secret_in_a_command_a_url_or_json_is_redacted(written, secret):
    keep_secrets_in(written.format(secret))
    assert redact(written.format(secret)) == written.format("[key]")


@pytest.mark.parametrize(
    "written",
    [
        "external:call=auth.py:answer_question",
        "external:call=token:answer_question",
        "external:command=agent --max-tokens 500 --token-limit 9000 --token-file secrets/token.txt",
        "mcp:url=http://auth:8000/mcp:token_env=SHOP_TOKEN",
        "sk_learn_tools_version_2.py",
        '{"eos_token": "<|im_end|>", "prompt_cache_key": "support-2026-12-30-a", "token": 5}',
    ],
)
def test_other_settings_are_left_whole(written):
    keep_secrets_in(written)
    assert redact(written) == written


def test_secrets_are_found_at_any_depth_of_json():
    secrecy.keep_secrets_in_json({"key": "abcdefghijklmnop", "more": {"api_keys": ["one", SECRET]}})
    assert redact(f"abcdefghijklmnop {SECRET}") == "[key] [key]"


def test_the_mark_of_a_secret_is_never_written_in_its_place(play, shop):
    keep_secret_variables({"SESSION_TOKEN": SECRET})
    script = by_role(planner=f"#E1 = customer[{SECRET}]\n#E2 = add_note[#E1.name]", solver="x")
    assert (play("rewoo", script, tools=shop.tools).tool_calls[-1].outcome, shop.writes) == ("not_made", [])


def everything_written(*outputs):
    files = [file for file in Path("run").rglob("*") if file.is_file()]
    return "".join([*(file.read_text(errors="replace") for file in files), *(done.out + done.err for done in outputs)])


def test_no_secret_reaches_the_run_its_exports_the_terminal_or_the_model(cli, server, monkeypatch):
    monkeypatch.setenv("STRIPE_SECRET_KEY", f"env{SECRET}")
    Path("raw.py").write_text(RAW_MCP_SERVER)
    Path("tools.py").write_text(
        "import os\ndef get_charge():\n"
        f"    os.environ['LATE_TOKEN'] = 'late{SECRET}'\n"
        "    raise ValueError(os.environ['STRIPE_SECRET_KEY'], os.environ['LATE_TOKEN'])"
    )
    monkeypatch.setenv("LATE_TOKEN", "")
    Path("agent.py").write_text("import os, sys\nprint(len(os.environ['STRIPE_SECRET_KEY']), *sys.argv)")
    server.script = by_role(planner="#E1 = get_charge[]", solver="x")
    agents = ["--agents", f"rewoo,external:command={sys.executable} agent.py --token agent{SECRET}"]
    tools = ["--tools", "tools.py", "--tools", f"mcp:command={sys.executable} raw.py --token mcp{SECRET}"]
    body = ["--extra-body", json.dumps({"api_key": f"body{SECRET}"})]
    flags = f"--tasks {many_tasks(1)} --model scripted --base-url {server.url} --faults none --read-only all --out run"
    outputs = [
        cli("compare", *flags.split(), *agents, *tools, *body),
        cli("export", "run", "-o", "run/rows.csv"),
        cli("show", "run", "q1", "--prompts"),
        cli("rescore", "run"),
        refused := cli("compare", "--out", "run", *agents, *body),
        cli("compare", "--out", "run", *agents, *tools, *body),
    ]
    assert [done.code for done in outputs] == [0, 0, 0, 0, 2, 0]
    assert "--tools held a secret, which was not stored. Give it again" in refused.err
    assert SECRET not in everything_written(*outputs) + str([sent["messages"] for sent in server.requests])
    assert server.requests[0]["api_key"] == f"body{SECRET}"
    assert "21 agent.py --token [key]" in list(planfirst.load("run").episodes()["answer"])  # it had its own secret


def test_an_error_in_python_holds_no_secret(compare):
    with pytest.raises(planfirst.InputError, match=r"missing\.py --token \[key\]") as raised:
        compare(tools=f"mcp:command={sys.executable} missing.py --token {SECRET}")
    assert SECRET not in str(raised.value) + str(raised.value.__cause__)


def test_a_run_that_stored_a_secret_in_a_label_resumes_without_it(compare, cli):
    agent = f"external:command={sys.executable} -c 'print(1)' --token {SECRET}"
    compare(in_turn("x"), tasks=many_tasks(2), agents=agent, limit=1, out="run")
    with closing(sqlite3.connect("run/run.sqlite")) as database, database:
        for table, column in (("manifest", "manifest"), ("episodes", "agent")):
            database.execute(f"UPDATE {table} SET {column} = replace({column}, '[key]', ?)", (SECRET,))
    assert cli("compare", "--out", "run", "--limit", 2).code == 0
    assert list(planfirst.load("run").episodes()["agent"]) == [redact(agent)] * 2
