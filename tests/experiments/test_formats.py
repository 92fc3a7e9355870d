"""Runs stored by earlier versions open whole. A fixture is never rewritten."""

import gzip
import json
import shutil

import pytest

from tests.conftest import ROOT


@pytest.mark.parametrize("fixture", sorted((ROOT / "tests/fixtures").glob("format-*")), ids=lambda path: path.name)
def test_a_stored_run_opens_whole(cli, fixture):
    shutil.copytree(fixture, "run")
    for name, flags in {"episodes": [], "events": ["--events"]}.items():
        stored = [
            json.loads(line) for line in gzip.decompress((fixture / f"{name}.jsonl.gz").read_bytes()).splitlines()
        ]
        read = [json.loads(line) for line in cli("export", "run", *flags).out.splitlines()]
        # Columns may be added, and none may change.
        assert [{column: row[column] for column in old} for old, row in zip(stored, read, strict=True)] == stored
    assert "Verdict" in cli("report", "run").out
    assert "Answer: " in cli("show", "run", "atlas-1").out
