"""SQLite, Wikipedia and MCP, through a real database, a loopback wiki and real server processes."""

import http.server
import json
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

import planfirst
from planfirst.tools import wikipedia
from planfirst.util.machine import split_command
from tests.conftest import notes
from tests.scripted import in_turn

pytestmark = pytest.mark.filterwarnings("ignore:The MCP server does not say")


@pytest.fixture
def shop():
    with closing(sqlite3.connect("my shop?.db")) as database:
        database.executescript(
            "CREATE TABLE orders (id INTEGER, 'paid by' TEXT);"
            "INSERT INTO orders VALUES (1, 'Ida'), (2, NULL), (3, 'Bo')"
        )
    return Path("my shop?.db")


def test_sql_reads_within_its_limits(use, shop, compare, server):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    queries = ["SELECT * FROM orders", "```sql\nSELECT count(*) FROM orders;\n```", "SELECT nope", endless]
    calls = use(f"sql:path={shop}:rows=2:seconds=0.1", *(("sql", query) for query in queries))
    assert [call.text for call in calls] == [
        "id | paid by\n1 | Ida\n2 | NULL\n(only the first 2 rows)",
        "3",
        "Error: no such column: nope",
        "Error: The query ran for over 0.1 seconds.",
    ]
    compare(agents="react", tools=f"sql:path={shop}")
    assert 'orders(id INTEGER, "paid by" TEXT)' in server.requests[0]["messages"][0]["content"]


def test_sql_holds_one_bounded_row_at_a_time(use, shop):
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    columns = [
        ["zeroblob(9000000)"] * 4,
        ["hex(zeroblob(4000000))"],
        [f"hex(zeroblob(4000000 + i + {n}))" for n in range(300)],
    ]
    queries = [("SQL", many.format(", ".join(each))) for each in columns]
    blobs, text, wide = use(f"sql:path={shop}:rows=3", *queries, observation_limit=10**7)
    assert blobs.text.count("(9000000 bytes)") == 12
    assert text.text == "Error: The result is too large: it may have at most 2,000,000 characters."
    assert wide.text == "Error: string or blob too big"


def test_sql_cannot_write(use, shop):
    before = shop.read_bytes()
    writes = ["DELETE FROM orders", "SELECT 1; DROP TABLE orders", "ATTACH 'new.db' AS x", "VACUUM INTO 'new.db'"]
    calls = use(f"sql:path={shop}", *(("SQL", query) for query in [*writes, "PRAGMA query_only = 0"]))
    assert [call.failure for call in calls] == ["bad_call"] * 5
    assert (shop.read_bytes(), Path("new.db").exists()) == (before, False)


class Wiki(http.server.BaseHTTPRequestHandler):
    """action=query in formatversion 2: list=search, and prop=extracts|pageprops with redirects."""

    def do_GET(self):
        asked = dict(parse_qsl(urlsplit(self.path).query))
        pages = {
            "AT&T": {"extract": "AT&T is a company. It is large.\n\n\n== History ==\nIt began in 1885."},
            "Mercury": {"extract": "Mercury may refer to:\n\nA planet\nA metal", "pageprops": {"disambiguation": ""}},
        }
        title = {"Ma Bell": "AT&T"}.get(asked.get("titles")) if "redirects" in asked else None
        title = title or asked.get("titles")
        self.server.times.append(time.monotonic())
        if title == "Down":
            return self.reply(502, "text/html", "<html>Bad gateway</html>")
        if self.server.waits:
            return self.reply(429, "text/html", "<html>Too many requests</html>", self.server.waits.pop())
        if title == "Lagging":
            return self.reply(200, "application/json", json.dumps({"error": {"code": "maxlag", "info": "Lagged"}}))
        if asked.get("list") == "search":
            found = {"search": [{"ns": 0, "title": name} for name in pages if "phone" in asked["srsearch"]]}
        else:
            found = {"pages": [{"ns": 0, "title": title, **pages.get(title, {"missing": True})}]}
        return self.reply(200, "application/json; charset=utf-8", json.dumps({"batchcomplete": True, "query": found}))

    def reply(self, status, kind, body, wait=None):
        self.send_response(status)
        if wait:
            self.send_header("Retry-After", wait)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def wiki():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Wiki) as site:
        site.times, site.waits = [], []
        site.anonymous = f"wikipedia:url=http://127.0.0.1:{site.server_port}/w/api.php"
        site.spec = f"{site.anonymous}:contact=me@example.org"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


def test_wikipedia(use, wiki):
    queries = ["Mercury", "phone firm", "Nothing", "Down", "Lagging", "Ma Bell"]
    calls = use(wiki.spec, *(("Search", query) for query in queries), ("Lookup", "1885"))
    page = "AT&T is a company. It is large. It began in 1885."
    assert [(call.text, call.failure) for call in calls] == [
        ("Mercury may mean: A planet; A metal.", None),
        (f"[AT&T] {page} (Other pages: Mercury)", None),
        ("No page is called Nothing.", None),
        ("Error: Wikipedia answered HTTP 502 (text/html).", "real"),
        ("Error: Wikipedia answered: Lagged", "real"),
        (page, None),
        ("(Result 1 of 1) It began in 1885.", None),
    ]
    with pytest.raises(planfirst.InputError, match="contact=YOUR_EMAIL"):
        use(wiki.anonymous)
    with pytest.warns(UserWarning, match="no email address or URL.* only 10 requests"):
        use(f"{wiki.anonymous}:contact=nobody")


def test_a_wait_that_wikipedia_asks_for_is_kept_and_is_off_the_clock(use, wiki, compare):
    wiki.waits = ["2"]
    (call,) = use(wiki.spec, ("Search", "AT&T"), tool_timeout=1.9)
    assert (call.ok, wiki.times[1] - wiki.times[0] >= 2) == (True, True)
    wiki.waits = ["3600"]
    run = compare(in_turn("Action: Search[AT&T]"), agents="react", tools=wiki.spec)
    assert ("HTTP 429" in run.stopped, run.episodes().empty) == (True, True)


def test_wikipedias_rate_counts_requests_and_not_searches(use, wiki, monkeypatch):
    monkeypatch.setattr(wikipedia, "MINUTE", 1)
    use(f"{wiki.spec}:rpm=2", ("Search", "phone firm"))
    first, _, third = wiki.times
    assert third - first > 0.5


MCP_SERVER = """
import os, sys
from mcp.server import MCPServer
from mcp.types import ToolAnnotations
server = MCPServer("test", log_level="CRITICAL")

@server.tool()
def add(a: int, b: int) -> int: return a + b

@server.tool()
def whoami() -> str: return f"{os.getpid()} {os.environ.get('OPENAI_API_KEY')} {os.environ.get('SHARED')}"

@server.tool()
def die() -> str: os._exit(1)

@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def wipe() -> str: return "wiped"

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""


@pytest.fixture
def mcp_command():
    Path("server.py").write_text(MCP_SERVER)
    return f"mcp:command={sys.executable} server.py"


def test_an_mcp_server_that_dies_in_mid_run_fails_that_call_and_is_started_again(use, mcp_command, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "short")
    monkeypatch.setenv("SHARED", "yes")
    asked = [("add", '{"a": 2, "b": 3}'), ("add", '{"a": "x", "b": 3}'), ("whoami", ""), ("die", ""), ("whoami", "")]
    added, misused, before, died, after = use(
        f"{mcp_command}:only=add+whoami+die:env=SHARED", *asked, read_only="add", allow_side_effects=True
    )
    assert (added.text, misused.ok, died.failure) == ("5", False, "real")
    assert before.text != after.text
    assert after.text.endswith(" None yes")
    assert not Path("/proc", after.text.split()[0]).exists()


def test_a_secret_that_an_mcp_server_is_given_is_not_stored(use, mcp_command, monkeypatch):
    monkeypatch.setenv("SHARED", "shared-4-secret")
    monkeypatch.setenv("SHARED_TOKEN", "shared-4-secret")
    (echoed,) = use(f"{mcp_command}:only=whoami:env=SHARED+SHARED_TOKEN", ("whoami", ""))
    assert echoed.text.endswith(" [key]")


def test_mcp_over_http_and_a_server_that_stays_down(compare, mcp_command):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    results = []

    async def agent(episode):
        results.append((await episode.call("add", {"a": 1, "b": 1})).text)
        process.kill()
        process.wait()
        return [await episode.call("add", {"a": 1, "b": 2}) for _ in range(3)]

    with subprocess.Popen([sys.executable, "server.py", str(port)]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            spec = f"mcp:url=http://127.0.0.1:{port}/mcp"
            with pytest.raises(planfirst.InputError, match="wipe: it has side effects and no reset"):
                compare(agents=[agent], tools=spec)
            run = compare(agents=[agent], tools=f"{spec}:only=add", tool_timeout=5)
        finally:
            process.kill()
    assert results == ["2"]
    assert "Cannot reach the MCP server" in run.stopped
    assert run.episodes().empty


RAW_MCP_SERVER = """
import json, sys
def result_of(method, params):
    if method == "initialize":
        info = {"name": "raw", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        schema = {"type": "object", "properties": {"value": True}, "additionalProperties": {"type": "integer"}}
        return {"tools": [{"name": "store", "inputSchema": schema}]}
    link = {"type": "resource_link", "name": "log", "uri": "file:///log.txt"}
    return {"content": [{"type": "text", "text": "Stored."}, link], "structuredContent": params["arguments"]}
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] in ("initialize", "tools/list", "tools/call"):
        reply = {"result": result_of(asked["method"], asked.get("params"))}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


def test_nothing_that_an_mcp_tool_takes_or_gives_is_lost_and_a_silent_one_may_write(use):
    Path("raw.py").write_text(RAW_MCP_SERVER)
    with pytest.raises(planfirst.InputError, match="store: nothing says that it only reads"):
        use(f"mcp:command={sys.executable} raw.py", read_only=None)
    (call,) = use(f"mcp:command={sys.executable} raw.py", ("store", '{"value": [1], "more": 2}'))
    assert call.text == 'Stored.\nlog <file:///log.txt>\n{"value": [1], "more": 2}'


def test_a_windows_command_keeps_its_backslashes_and_loses_its_quotes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert split_command(r'"C:\Program Files\py.exe" tools\new.py') == [r"C:\Program Files\py.exe", r"tools\new.py"]


def test_an_mcp_command_that_cannot_start_is_explained(compare):
    with pytest.raises(planfirst.InputError, match=r"Cannot reach the MCP server.*missing\.py"):
        compare(tools=f"mcp:command={sys.executable} missing.py")


def test_side_effects_need_consent_and_are_reported(compare):
    @planfirst.tool(stateful=True)
    def refund(order: int) -> None: ...

    with pytest.raises(planfirst.InputError, match="--allow-side-effects"):
        compare(tools=[refund])
    assert "not isolated" in notes(compare(agents="direct", tools=[refund], allow_side_effects=True))
