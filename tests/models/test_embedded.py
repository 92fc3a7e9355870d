"""The real thing, on the 135M model."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from jinja2 import Environment

import planfirst
from planfirst.errors import InputError
from planfirst.messages import Request, say
from planfirst.models.embedded.families import family_of
from planfirst.models.embedded.serving import serving
from planfirst.models.embedded.weights import model_file
from planfirst.models.tokens import TokenCounter, counter_for, encoding_from_vocabulary
from planfirst.util.downloads import hub_file
from tests.conftest import HUB_CACHE, PLANFIRST, ROOT, SMALL, traces, write_tasks

pytestmark = pytest.mark.xdist_group("embedded")  # each worker that needs the model converts it


def post(url, key, path, body):
    request = urllib.request.Request(url.removesuffix("/v1") + path, json.dumps(body).encode())
    request.add_header("Authorization", f"Bearer {key}")
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def test_the_command_compares_agents_end_to_end(small_model):
    tasks = write_tasks(("What is the capital of France?", "Paris"))
    command = [PLANFIRST, "compare", "--model", f"local/{SMALL}", "--tasks", tasks, "--out", "run"]
    done = subprocess.run([*command, "--max-tokens", "24", "--max-steps", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    run = planfirst.load("run")
    rows = run.episodes()
    assert len(rows) == 6
    assert "Paris" in traces(run)[0].model_calls[0].text
    assert (rows["input_tokens"] > 20).all()
    assert not rows["usage_estimated"].any()
    assert (rows["cost_usd"] == 0).all()
    assert not list(small_model.parent.glob("*.partial"))


def test_the_real_server_gives_the_same_reply_through_all_three_apis(small_model):
    models = [f"local/{SMALL}:api={api}" for api in ("chat", "responses", "messages")]
    tasks = write_tasks(("What is the capital of France?", "Paris"))
    given = {"agents": "direct,llmcompiler:rounds=1", "faults": "none", "max_tokens": 24, "report": False}
    run = planfirst.compare(tasks=tasks, model=models, **given)
    rows = run.episodes()
    assert (len(rows), set(rows.query("agent == 'direct'")["score"])) == (6, {1})
    assert rows.query("agent == 'direct'")[["answer", "input_tokens", "output_tokens"]].nunique().max() == 1
    assert not rows["usage_estimated"].any()
    assert "model_error" not in set(rows["status"])


def test_a_model_that_makes_no_native_calls_is_refused_for_tool_calling(small_model):
    with pytest.raises(InputError, match=r"cannot make native tool calls.*SmolLM3-3B"):
        planfirst.compare(model=f"local/{SMALL}", agents="react,tool-calling")


def test_our_smollm3_template_writes_earlier_calls_back_and_never_a_date():
    template = Environment().from_string((ROOT / "models/embedded/smollm3.jinja").read_text())
    call = {"function": {"name": "look", "arguments": {"key": 1}}}
    messages = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "content": "I will.", "tool_calls": [call]},
        {"role": "tool", "content": "Seen."},
    ]
    prompt = template.render(messages=messages, tools=[call], add_generation_prompt=True)
    assert '<tool_call>\n{"name": "look", "arguments": {"key": 1}}\n</tool_call>' in prompt
    assert prompt.rstrip().endswith("</think>")
    assert time.strftime("%Y") not in prompt


def test_the_server_wants_its_key_and_our_count_matches_its_own(small_model, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", HUB_CACHE)
    assert counter_for.__wrapped__(hosted=False).name == "smollm2"
    text = "Zürich had 421,878 people in 2020 — 北京 had more.\n\n  #E1 = Search[naïve] \x04"
    encoding = encoding_from_vocabulary(json.loads(hub_file(SMALL, "tokenizer.json").read_bytes()))
    with serving(small_model) as (url, key):
        assert url.startswith("http://127.0.0.1:")
        assert post(url, key, "/tokenize", {"content": text[:-2]})["tokens"] == encoding.encode(text[:-2])
        with pytest.raises(urllib.error.HTTPError, match="401"):
            post(url, "guess", "/v1/chat/completions", {"messages": []})
    assert encoding.decode(encoding.encode(text)) == text
    assert TokenCounter(None).request(Request((say("user", question="12345678"),))) == 6


def test_the_server_dies_with_a_killed_parent(small_model):
    script = (
        "import pathlib, sys; from planfirst.models.embedded.serving import serving\n"
        "with serving(pathlib.Path(sys.argv[1])) as (url, _): print(url, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script, small_model], stdin=-1, stdout=-1, text=True) as parent:
        port = int(parent.stdout.readline().split(":")[2].split("/")[0])
        os.kill(parent.pid, signal.SIGKILL)
    with pytest.raises(ConnectionError):
        for _ in range(200):
            socket.create_connection(("127.0.0.1", port)).close()
            time.sleep(0.05)


def test_what_cannot_be_run_is_explained():
    Path("bad.gguf").write_text("not a model")
    with pytest.raises(InputError, match="Cannot load the model"), serving(Path("bad.gguf")):
        pass
    with pytest.raises(InputError, match="no model file"):
        model_file("missing.gguf")
    with pytest.raises(InputError, match="PLANFIRST_OFFLINE"):
        model_file("nobody/nothing")
    with pytest.raises(InputError, match="GGUF build"):
        family_of("a/b", {"model_type": "qwen2"}, {})
