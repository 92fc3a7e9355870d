"""`--tools openapi`, against a real server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

import planfirst
from planfirst.errors import InputError
from planfirst.schemas import names_fields
from planfirst.tools.catalogue import ToolLoader
from tests.conftest import traces
from tests.scripted import by_role, last


@pytest.fixture
def api():
    """Starts servers. Each answers by a function of the request, which gives a status, a body and headers."""
    started = []

    def start(answer=lambda request: (200, {})):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                parts, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length") or 0))
                query = parse_qsl(parts.query, keep_blank_values=True)
                seen.append(
                    SimpleNamespace(method=self.command, path=parts.path, query=query, body=body, headers=self.headers)
                )
                status, reply, *headers = answer(seen[-1])
                self.send_response(status)
                for name, value in ({"Content-Type": "application/json"} | dict(*headers)).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

            do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        started.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen, stop=server.server_close)

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


SPEC = """
openapi: 3.0.3
info: {title: Notes, version: 1}
paths:
  /notes/{id}:
    parameters: [{$ref: '#/components/parameters/Id'}]
    get:
      operationId: getNote
      tags: [notes]
      parameters:
        - {name: q, in: query, schema: {type: string}}
        - {name: tags, in: query, schema: {type: array, items: {type: string}}}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: pinned, in: query, schema: {type: boolean}}
        - {name: mode, in: query, schema: {type: string, enum: [on, off]}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: X-Key, in: header, required: false, schema: {type: string}}
      responses:
        200: {description: It., content: {application/json: {schema: {$ref: '#/components/schemas/Note'}}}}
    put:
      tags: [notes]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Note'}}}}
      responses: {204: {description: Saved.}}
    delete:
      operationId: deleteNote
      tags: [admin]
      parameters: [{name: replies, in: query, schema: {type: array, items: {type: string}}}]
      responses: {204: {description: Gone.}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Note:
      type: object
      required: [text, created]
      properties:
        text: {type: string, nullable: true}
        created: {type: string, readOnly: true}
        replies: {type: array, items: {$ref: '#/components/schemas/Note'}}
"""


def notes(server, options=""):
    Path("notes.yaml").write_text(SPEC)
    return f"openapi:spec=notes.yaml:url={server.url}/v2/{options}"


@pytest.fixture
def call(use):
    return lambda spec, *calls: use(spec, *calls, allow_side_effects=True, read_only=None)


def load(spec):
    return {tool.name: tool for tool in ToolLoader(None, None).load([], [spec])}


@pytest.mark.parametrize(("name", "count", "with_fields"), [("petstore", 19, 12), ("museum", 8, 6)])
def test_a_real_description_loads_with_the_fields_of_every_result_that_declares_them(data, name, count, with_fields):
    file = data / "openapi" / f"{name}.yaml"
    tools, document = load(f"openapi:spec={file}:url=http://127.0.0.1:1"), yaml.safe_load(file.read_text())
    declaring = set()
    for item in document["paths"].values():
        for method, operation in item.items():
            assert tools[operation["operationId"]].may_write == (method != "get")
            successes = (reply for code, reply in operation["responses"].items() if code.startswith("2"))
            if any(
                "$ref" in str(reply.get("content", {}).get("application/json", {}).get("schema")) for reply in successes
            ):
                declaring.add(operation["operationId"])
    assert {name for name, tool in tools.items() if names_fields(tool.returns)} == declaring
    assert (len(tools), len(declaring)) == (count, with_fields)


def test_a_plan_follows_a_field_into_a_write_that_is_scored_by_its_end_state(data, api, compare, server):
    orders = []

    def petstore(request):
        if request.path == "/api/v3/pet/findByStatus":
            return 200, [{"id": 17, "name": "Rex", "status": dict(request.query)["status"]}]
        if (request.method, request.path) == ("POST", "/api/v3/store/order"):
            orders.append(json.loads(request.body))
        if request.method == "DELETE":
            orders.clear()
        return 200, orders

    shop = api(petstore)
    Path("hooks.py").write_text(f"""
import json, urllib.request
def reset(): urllib.request.urlopen(urllib.request.Request("{shop.url}/test", method="DELETE"))
def state(): return {{"ordered": [order["petId"] for order in json.load(urllib.request.urlopen("{shop.url}/test"))]}}
""")
    spec = f"openapi:spec={data}/openapi/petstore.yaml:url={shop.url}/api/v3:only=findPetsByStatus+store"
    plan = '#E1 = findPetsByStatus(status="available")\n#E2 = placeOrder(petId=#E1[0].id, quantity=1)'
    tasks = [{"question": f"Order pet {id}.", "expected state": {"ordered": [id]}} for id in (17, 18)]
    given = {"agents": "rewoo", "tasks": tasks, "tools": f"{spec}:reset=hooks.py:reset:state=hooks.py:state"}
    run = compare(by_role(planner=plan, solver="Ordered."), **given, read_only=None)
    assert list(run.episodes().sort_values("task_id")["score"]) == [1, 0]
    assert [trace.end_state for trace in traces(run)] == [{"ordered": [17]}] * 2
    assert run._results.manifest.unisolated_tools == []
    assert '"photoUrls": [string, ...]' in server.requests[0]["messages"][0]["content"]
    Path("hooks.py").write_text(Path("hooks.py").read_text().replace("ordered", "sold"))
    with pytest.raises(InputError, match="code"):
        compare(**given, read_only=None, out=run.folder)


def test_a_models_text_stays_text_in_the_path_the_query_and_a_header(api, call):
    server, text = api(), "../a b/?admin=1&x#é"
    given = {"id": text, "q": text, "tags": ["a&b", "c"], "ids": [1, 2], "pinned": True, "mode": "on", "X-Trace": "t"}
    call(notes(server), ("getNote", given))
    (request,) = server.seen
    assert request.path == "/v2/notes/..%2Fa%20b%2F%3Fadmin%3D1%26x%23%C3%A9"
    assert request.query == [
        ("q", text),
        ("tags", "a&b"),
        ("tags", "c"),
        ("ids", "1,2"),
        ("pinned", "true"),
        ("mode", "on"),
    ]
    assert request.headers["X-Trace"] == "t"


@pytest.mark.parametrize(
    "bad",
    [
        {"id": ".."},
        {"id": ""},
        {"id": None},
        {"X-Trace": "a\r\nHost: b"},
        {"querry": "x"},
        {"mode": "up"},
        {"ids": ["x"]},
    ],
)
def test_a_call_that_is_wrong_is_the_agents_failure_and_is_not_sent(api, call, bad):
    server = api()
    (made,) = call(notes(server), ("getNote", {"id": "1"} | bad))
    assert (made.failure, server.seen) == ("bad_call", [])


def test_near_misses_are_read_by_the_schema_and_a_body_is_made_of_its_fields(api, call):
    server = api(lambda request: (204, b""))
    near = {"id": 7, "q": None, "tags": "a", "ids": '["1", 2.0]', "pinned": "False", "mode": "OFF"}
    _, put = call(notes(server), ("getNote", near), ("put_notes_by_id", {"id": "7", "text": None}))
    assert server.seen[0].query == [("tags", "a"), ("ids", "1,2"), ("pinned", "false"), ("mode", "off")]
    assert (server.seen[1].method, json.loads(server.seen[1].body), put.ok) == ("PUT", {"text": None}, True)


def test_an_http_error_is_the_tools_failure_with_its_body(api, call):
    (made,) = call(notes(api(lambda request: (404, {"detail": "No note 9"}))), ("getNote", "9"))
    assert (made.failure, made.text) == ("real", 'Error: HTTP 404: {"detail": "No note 9"}')


def test_only_a_redirect_to_the_same_call_on_the_same_server_is_followed(api, call):
    other = api()
    targets = {"away": (307, f"{other.url}/x"), "here": (307, "/v2/notes/1"), "read": (302, "/v2/notes/1")}

    def answer(request):
        status, target = targets.get(request.path.rpartition("/")[2], (200, ""))
        return status, {}, {"Location": target}

    made = call(notes(api(answer)), *(("deleteNote", id) for id in targets))
    assert ([each.ok for each in made], other.seen) == ([False, True, False], [])


@pytest.mark.parametrize("key", ["hunter2-opensesame", "480915273645091"])
def test_a_header_comes_from_the_environment_and_is_neither_stored_nor_offered(key, api, compare, monkeypatch, server):
    monkeypatch.setenv("NOTES", key)
    notebook = api(lambda request: (200, {"text": request.headers["X-Key"]}, {"Set-Cookie": "who=1"}))
    spec = notes(notebook, ":only=getnote:header=X-Key:header_env=NOTES")
    run = compare(
        by_role(planner='#E1 = getNote(id="1")\n#E2 = getNote(id=#E1.text)', solver=last), agents="rewoo", tools=spec
    )
    assert [(each.headers["X-Key"], each.headers["Cookie"]) for each in notebook.seen] == [(key, None)] * 2
    assert key[:7].encode() not in Path(run.folder, "run.sqlite").read_bytes()
    assert "X-Key" not in str(server.requests) and run._results.manifest.settings["tools"] == [spec]


def test_the_description_may_be_an_address_which_gets_the_header_only_on_the_same_server(api, call, monkeypatch):
    monkeypatch.setenv("NOTES", "hunter2-opensesame")
    own, other = (api(lambda request: (200, SPEC.encode())) for _ in range(2))
    for host in (own, other):
        call(f"openapi:spec={host.url}/openapi.yaml:url={own.url}:token_env=NOTES")
    assert [host.seen[0].headers["Authorization"] for host in (own, other)] == ["Bearer hunter2-opensesame", None]


def test_writes_need_a_reset_or_permission_and_a_tag_can_leave_them_out(api, compare):
    with pytest.raises(InputError, match=r"(?s)deleteNote.*:reset=FILE.py:function"):
        compare(tools=notes(api()), read_only=None)
    assert list(load(notes(api(), ":only=Notes"))) == ["getNote", "put_notes_by_id"]


@pytest.mark.parametrize(
    ("old", "new", "options", "said"),
    [
        ("openapi: 3.0.3", "swagger: '2.0'", "", "not an OpenAPI 3"),
        ("'#/components/parameters/Id'", "common.yaml#/Id", "", "Bundle it"),
        ("name: q, in: query", "name: q, in: body", "", "GET /notes/{id} is not valid"),
        ("", "", ":only=note", "Did you mean 'notes'"),
        ("", "", ":header=X-Key", "header_env="),
        ("", "", ":token_env=NOT_SET", "NOT_SET, which is not set"),
        ("", "", ":state=hooks.py:state", "needs a reset="),
    ],
)
def test_a_mistake_is_named(old, new, options, said):
    Path("notes.yaml").write_text(SPEC.replace(old, new))
    Path("hooks.py").write_text("def state(): pass")
    with pytest.raises(InputError, match=said.replace("{", r"\{")):
        load(f"openapi:spec=notes.yaml:url=http://127.0.0.1:1{options}")


def test_a_reset_in_the_file_of_tools_is_not_offered_as_one():
    Path("t.py").write_text("def add(item: str): pass\ndef wipe(): pass")
    tools = load("t.py:reset=t.py:wipe")
    assert (list(tools), tools["add"].writes_for_good) == (["add"], False)


def test_check_finds_a_server_that_is_down_and_a_run_stops_unscored(api, cli, server):
    up, flags = api(), ["--model", "m", "--base-url", server.url, "--agents", "rewoo"]
    server.script = by_role(planner='#E1 = getNote(id="1")', solver="x")
    Path("evals").mkdir()
    Path("evals/notes.yaml").write_text(SPEC)
    Path("evals/tasks.csv").write_text("question,answer\nWhat?,x\n")
    for url, code in ((up.url, 0), ("http://127.0.0.1:1", 1)):
        Path("evals/e.toml").write_text(
            f'tasks = "tasks.csv"\ntools = "openapi:spec=notes.yaml:url={url}:only=getNote"'
        )
        done = cli("check", "evals/e.toml", *flags)
        assert (done.code, "failed tools: Cannot reach" in done.words) == (code, bool(code)), done.out + done.err
    assert cli("compare", "evals/e.toml", *flags, "--out", "run").code == 1
    assert planfirst.load("run").episodes().query("fault == 'none'").empty


def test_a_write_whose_filter_is_empty_is_not_sent_with_none(api, call):
    server = api()
    (made,) = call(notes(server), ("deleteNote", {"id": "1", "replies": []}))
    assert (made.failure, server.seen) == ("bad_call", [])


def test_a_state_that_cannot_show_a_right_write_is_pointed_out(api, compare):
    Path("hooks.py").write_text("def reset(): pass\ndef state(): return {'1': 'a', '2': 'b'}")
    spec = notes(api(lambda request: (200, {})), ":reset=hooks.py:reset:state=hooks.py:state")
    with pytest.warns(UserWarning, match="run in planfirst's process"):
        compare(
            by_role(planner='#E1 = deleteNote(id="2")', solver="Done."),
            agents="rewoo",
            tools=spec,
            tasks=[{"question": "Delete 2.", "expected state": {"2": None}}],
            read_only=None,
        )


def test_check_fails_on_a_refused_key_and_on_a_misspelt_fault(api, cli, server):
    server.script = by_role(planner='#E1 = getNote(id="1")', solver="x")
    spec = notes(api(lambda request: (401, "Who?")), ":only=getNote")
    Path("e.toml").write_text(
        f'tools = "{spec}"\nagents = "rewoo"\nmodel = "m"\nbase_url = "{server.url}"\nlimit = 1\n'
    )
    assert "failed rewoo: It answered, but getNote failed" in cli("check", "e.toml").words
    Path("e.toml").write_text(Path("e.toml").read_text() + 'faults = "eror@0.3"')
    assert "Did you mean 'error'" in cli("check", "e.toml").err
