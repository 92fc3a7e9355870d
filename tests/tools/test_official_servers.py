"""The MCP project's own filesystem, memory and SQLite servers, from its packages."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.conftest import notes, traces
from tests.scripted import by_role, calls, in_turn, last

UV = os.environ.get("UV") or shutil.which("uv")

pytestmark = [
    pytest.mark.skipif(not (UV and shutil.which("npm")), reason="it needs uv and npm"),
    pytest.mark.xdist_group("official servers"),
]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    packages = [f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("filesystem", "memory")]
    subprocess.run(
        ["npm", "install", "--silent", "--no-audit", "--ignore-scripts", "--prefix", folder, *packages], check=True
    )
    subprocess.run([UV, "venv", "-q", folder / "python"], check=True)
    sqlite = ["mcp-server-sqlite==2025.4.25", "mcp<2"]  # it was written for that SDK
    subprocess.run([UV, "pip", "install", "-q", "--python", folder / "python", *sqlite], check=True)
    return lambda name: next(folder.glob(f"*/*bin/mcp-server-{name}"))


@pytest.fixture
def run(compare, server):
    def run(spec, hooks, state, native, script):
        """Both agents do one task. It gives what the loop's model read of each result, and what the script printed."""
        Path("hooks.py").write_text(hooks)
        replies = by_role(functions=in_turn(*map(calls, native), "Done."), script=f"```python\n{script}\n```")
        done = compare(
            replies,
            agents="tool-calling,code-plan",
            tools=f"{spec}:reset=hooks.py:reset:state=hooks.py:state",
            tasks=[{"question": "Do it.", "expected state": state}],
            read_only=None,
            answers="short",
        )
        assert list(done.episodes()["score"]) == [1, 1] and "not isolated" not in notes(done)
        assert all(call.ok for trace in traces(done) for call in trace.tool_calls)
        read = [last(body) for body in server.requests if "tools" in body][1:]
        return read, done.episodes()["answer"][1]

    return run


def test_the_filesystem_server(programs, run):
    Path("files").mkdir()
    Path("files/in.txt").write_text("Velm")
    hooks = """
from pathlib import Path
def reset(): Path("files/out.txt").unlink(missing_ok=True)
def state(): return {file.name: file.read_text() for file in Path("files").iterdir()}
"""
    native = [
        ("read_text_file", {"path": "in.txt", "head": None}),
        ("write_file", {"path": "out.txt", "content": "VELM"}),
    ]
    script = """
names = [entry["name"] for entry in directory_tree(".")]
write_file("out.txt", read_text_file(names[0]).upper())
print(names)"""
    read, printed = run(f"mcp:command={programs('filesystem')} files", hooks, {"out.txt": "VELM"}, native, script)
    assert (read[0].count("Velm"), printed) == (1, "['in.txt']")


def test_the_memory_server(programs, run, monkeypatch):
    monkeypatch.setenv("MEMORY_FILE_PATH", str(Path("graph.jsonl").absolute()))
    hooks = """
import json, pathlib
GRAPH = pathlib.Path("graph.jsonl")
def reset(): GRAPH.write_text("")
def state(): return {"names": [json.loads(line)["name"] for line in GRAPH.read_text().splitlines()]}
"""
    entities = [{"name": name, "entityType": "town", "observations": "old"} for name in ("Velm", "Orn")]
    native = [("create_entities", {"entities": json.dumps(entities)}), ("delete_entities", {"entityNames": "Orn"})]
    script = f'made = create_entities({entities[:1]})\nprint(made["entities"][0]["observations"])'
    spec = f"mcp:command={programs('memory')}:env=MEMORY_FILE_PATH"
    read, printed = run(spec, hooks, {"names": ["Velm"]}, native, script)
    assert (read[0].count("Velm"), read[1].count("deleted"), printed) == (1, 1, "['old']")


def test_the_sqlite_server(programs, run):
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript("CREATE TABLE t (n, note); INSERT INTO t VALUES (1, NULL), (2, 'it''s')")
    hooks = """
import sqlite3
def reset(): sqlite3.connect("shop.db").executescript("DELETE FROM t WHERE n > 2")
def state(): return {"rows": sqlite3.connect("shop.db").execute("SELECT count(*) FROM t").fetchone()[0]}
"""
    insert = "INSERT INTO t VALUES (3, 'new')"
    script = f'rows = read_query("SELECT * FROM t")\nwrite_query("{insert}")\nprint(len(rows), rows[0]["note"])'
    spec = f"mcp:command={programs('sqlite')} --db-path shop.db"
    _, printed = run(spec, hooks, {"rows": 3}, [("write_query", {"query": insert})], script)
    assert printed == "2 None"
