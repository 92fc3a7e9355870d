"""A tool may write unless it is known not to."""

import os
import pty
import sys
from pathlib import Path

import pytest

import planfirst
from planfirst.toolspec import name_only_reads
from tests.conftest import many_tasks
from tests.scripted import by_role

TOOLS = """
def get_order(order: str) -> str:
    return "delivered"

def send_refund(order: str) -> str:
    open("refunds", "a").write(order)

def delete_user(name: str) -> str: ...
"""
PLAN = by_role(planner="#E1 = send_refund[O17]", solver="x")


@pytest.fixture
def flags(server):
    Path("tools.py").write_text(TOOLS)
    server.script = PLAN
    run = f"--tasks {many_tasks(2)} --tools tools.py --agents rewoo --faults none --no-report --out run"
    return ["compare", *run.split(), "--model", "scripted", "--base-url", server.url]


@pytest.mark.parametrize(
    "name", ["get_order", "getOrder", "GET-ORDER", "list", "Search", "look_up_user", "lookUp", "lookup2", "get_add_ons"]
)
def test_a_name_that_only_reads(name):
    assert name_only_reads(name)


@pytest.mark.parametrize(
    "name",
    [
        "get_or_create",
        "findOneAndUpdate",
        "read_then_delete",
        "readjust",
        "search_replace",
        "listRemoveItem",
        "fetch_send_email",
        "listen",
        "getaway",
        "look",
        "forget",
        "退款",
    ],
)
def test_a_name_that_may_write(name):
    assert not name_only_reads(name)


def test_undeclared_tools_are_refused_before_anything_runs(cli, flags, server):
    done = cli(*flags)
    assert (done.code, server.requests, Path("run").exists()) == (2, [], False)
    for words in ("send_refund", "delete_user", "read_only=True", "--read-only all", "--allow-side-effects"):
        assert words in done.err
    assert "get_order" not in done.err


def test_naming_one_tool_leaves_the_other_refused(cli, flags):
    done = cli(*flags, "--read-only", "delete_user")
    assert (done.code, "send_refund" in done.err, "delete_user" in done.err) == (2, True, False)


def test_the_opening_line_names_the_tools_that_are_trusted_by_name(cli, flags):
    done = cli(*flags, "--allow-side-effects")
    assert "Taken to only read, by name: get_order." in done.err.splitlines()[0]
    assert Path("refunds").read_text() == "O17O17"


@pytest.mark.parametrize(("name", "message"), [("refnud", "Did you mean 'refund'"), ("refund", "declared to write")])
def test_read_only_cannot_name_an_unknown_tool_or_a_declared_write(compare, shop, name, message):
    with pytest.raises(planfirst.InputError, match=message):
        compare(tools=shop.tools, read_only=name)


@pytest.mark.parametrize(("typed", "code", "refunds"), [("", 2, ""), ("n", 2, ""), ("y", 0, "O17O17"), ("r", 0, "O17")])
def test_at_a_terminal_it_asks(flags, cli, monkeypatch, typed, code, refunds):
    Path("refunds").touch()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    with open(terminal) as stdin:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", stdin)
        done = cli(*flags)
    assert (done.code, Path("refunds").read_text()) == (code, refunds)
    assert "[r/y/N]" in done.err


def test_what_was_said_of_a_mock_does_not_cover_the_real_tool(compare):
    def send_refund(order: str) -> str:
        return "sent"

    Path("tools.py").write_text(TOOLS)
    run = compare(PLAN, agents="rewoo", tools="tools.py", read_only="all")
    with run.agent("rewoo") as agent:
        assert not agent.run_sync("Refund it.").trace.tool_calls[0].writes
    with pytest.warns(UserWarning, match="not quite"), run.agent("rewoo", tools=[send_refund]) as agent:
        assert agent.run_sync("Refund it.").trace.tool_calls[0].writes
