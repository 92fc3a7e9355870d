import gc
import json
import os
import sys
import time
import warnings
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants as hub
from hypothesis import settings

import planfirst
from planfirst.experiments.analysis.caveats import find_cautions, find_footnotes
from planfirst.experiments.cli.main import main
from planfirst.experiments.report.cautions import word_notice
from planfirst.experiments.storage.database import reading
from planfirst.models import client
from planfirst.models.embedded.weights import model_file
from planfirst.models.providers import PROVIDERS
from tests.scripted import ScriptedServer
from tests.shop import Shop

ROOT = Path(__file__).parent.parent
PLANFIRST = str(Path(sys.executable).with_name("planfirst"))
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HUB_CACHE = hub.HF_HUB_CACHE

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries are loaded by now, and to look through them for garbage would slow every test."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def sealed(tmp_path_factory):
    """No test sees a real key, downloads anything unasked, or writes to the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        for provider in PROVIDERS.values():
            for variable in filter(None, (provider.key_variable, provider.url_variable)):
                patch.delenv(variable, raising=False)
        patch.setenv("PLANFIRST_OFFLINE", "1")
        patch.setenv("PLANFIRST_CACHE", str(tmp_path_factory.mktemp("cache")))
        # Token counts would otherwise depend on whether this machine has yet fetched a tokenizer.
        patch.setattr(hub, "HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_CACHE", hub.HF_HUB_CACHE)
        patch.setenv("PLANFIRST_QUIET", "1")  # or a busy machine would add lines to what a test reads
        patch.setenv("COLUMNS", "80")
        patch.setenv("LANGSMITH_TRACING", "false")
        patch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        patch.setattr(client, "FIRST_BACKOFF", 0.002)
        yield


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    server = ScriptedServer()
    yield server
    server.close()


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def data():
    if not (folder := os.environ.get("PLANFIRST_TEST_DATA")):
        pytest.skip("PLANFIRST_TEST_DATA does not name a folder of the public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def small_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PLANFIRST_OFFLINE")
        patch.setattr(hub, "HF_HUB_CACHE", HUB_CACHE)
        return model_file(SMALL)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().split()[2] != "Z"
    except OSError:
        return False


def many_tasks(count, answer="x"):
    return write_tasks(*((f"Question {n}?", answer) for n in range(count)))


def write_tasks(*pairs, name="tasks.jsonl"):
    rows = [{"id": f"q{n}", "question": question, "answer": answer} for n, (question, answer) in enumerate(pairs, 1)]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.fixture
def compare(server):
    """`planfirst.compare` against the scripted server: by default, one question and working tools that only read."""
    folders = count()

    def run(script=None, **given):
        server.script = script or server.script
        defaults = {"model": "scripted", "base_url": server.url, "faults": "none", "out": f"run{next(folders)}"}
        defaults |= {"report": False, "read_only": "all"}
        if "tasks" not in given:
            defaults["tasks"] = write_tasks(("When was Velm founded?", "1802"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The run stopped early")
            return planfirst.compare(**defaults | given)

    return run


def traces(run):
    with reading(run.folder) as store:
        return [record.trace for record in store.records()]


def notes(run):
    results = run._results
    return " ".join(word_notice(each, results.name) for each in (*find_cautions(results), *find_footnotes(results)))


@pytest.fixture
def play(compare):
    """The trace of one episode."""

    def run(agent, script, **given):
        (trace,) = traces(compare(script, agents=[agent], **given))
        return trace

    return run


@pytest.fixture
def ship(server):
    made = []

    def make(agent="direct", script=None, **given):
        server.script = script or server.script
        made.append(planfirst.Agent(agent, **{"model": "scripted", "base_url": server.url} | given))
        return made[-1]

    yield make
    for agent in made:
        agent.close()


@pytest.fixture
def serve(ship, play):
    """As `play`, but quicker: it is a shipped agent's trace, so nothing is scored or stored."""

    def run(agent, script, **given):
        if "faults" in given:  # only a run injects them
            return play(agent, script, **given)
        shipped = ship(agent, script, **{"answers": "short", "read_only": "all"} | given)
        return shipped.run_sync("When was Velm founded?").trace

    return run


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, words=" ".join(out.split()))

    return run
