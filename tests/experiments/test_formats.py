"""Runs stored by earlier versions open whole. A fixture is never rewritten."""

import gzip
import json
import shutil
import warnings

import pytest

import planfirst
from tests.conftest import ROOT, traces

FIXTURES = sorted((ROOT / "tests/fixtures").glob("format-*"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def fixture(request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    shutil.copytree(request.param, "run")
    return request.param


def test_a_stored_run_opens_whole(cli, fixture):
    for name, flags in {"episodes": [], "events": ["--events"]}.items():
        stored = [
            json.loads(line) for line in gzip.decompress((fixture / f"{name}.jsonl.gz").read_bytes()).splitlines()
        ]
        read = [json.loads(line) for line in cli("export", "run", *flags).out.splitlines()]
        # Columns may be added, and none may change.
        assert [{column: row[column] for column in old} for old, row in zip(stored, read, strict=True)] == stored
    assert "before you choose" in cli("report", "run").words
    assert "Working tools" in cli("show", "run", stored[0]["task_id"]).out
    assert all(call.outcome for trace in traces(planfirst.load("run")) for call in trace.tool_calls if call.writes)


def test_it_can_be_rescored_diffed_and_shipped_from(cli, server, fixture):
    shutil.copytree("run", "before")
    assert cli("rescore", "run").code == cli("diff", "before", "run").code == 0
    label = next(label for label in planfirst.load("run")._results.manifest.agents if label.startswith("rewoo"))
    exported = cli("export", "run", "--agent", label, "-o", "agent.toml")
    assert (exported.code, "an earlier release measured it" in exported.err) == (0, "format-3" not in fixture.name)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "This agent is not quite the one that was measured: an earlier release")
        for agent in (
            planfirst.Agent.from_run("before", label, base_url=server.url),
            planfirst.Agent.from_file("agent.toml", base_url=server.url),
        ):
            with agent:
                assert agent.run_sync("Who is the mayor?").text == "ok"
    assert server.sent[: len(server.sent) // 2] == server.sent[len(server.sent) // 2 :]
