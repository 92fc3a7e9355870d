"""A run that a release left half-finished is finished exactly as that release would have done, or not at all."""

import gzip
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import planfirst
from planfirst.experiments.storage.database import writing
from tests.conftest import ROOT
from tests.fixtures.store_half_finished import PORT, as_response, comparable_rows, stored_keys
from tests.scripted import ScriptedServer, error

pytestmark = pytest.mark.xdist_group("fixed port")


FIXTURES = {f"{path.parent.name}/{path.name}": path for path in sorted(ROOT.glob("tests/fixtures/half-finished-*/*"))}
TOO_OLD = [name for name in FIXTURES if name.startswith(("half-finished-1", "half-finished-2"))]
can_be_extended = pytest.mark.parametrize("expected", sorted(FIXTURES.keys() - TOO_OLD), indirect=True)


@pytest.fixture(params=FIXTURES)
def expected(request):
    """Unpacks the run into run/. Gives what the release sent and stored to finish it."""
    shutil.copytree(FIXTURES[request.param], ".", dirs_exist_ok=True)
    Path("run").mkdir()
    Path("run/run.sqlite").write_bytes(gzip.decompress(Path("run.sqlite.gz").read_bytes()))
    return json.loads(gzip.decompress(Path("finished.json.gz").read_bytes()))


@pytest.fixture
def replaying(expected):
    """A server that knows only the requests that the release sent, down to the order of their keys."""
    replies = {exchange["request"]: as_response(exchange["reply"]) for exchange in expected["exchanges"]}
    server = ScriptedServer(lambda body: replies.get(json.dumps(body), error(402, "An unexpected request")), PORT)
    planfirst.load("run").rescore()  # its rules may be older than today's
    yield server
    server.close()


def assert_finished_as_released(run, server, expected):
    assert run.stopped is None
    assert Counter(map(json.dumps, server.requests)) == Counter(item["request"] for item in expected["exchanges"])
    stored, released = stored_keys("run"), expected["keys"]
    assert (stored["replies"], stored["pins"]) == (released["replies"], released["pins"])
    assert set(released["messages"]) <= set(stored["messages"])  # which also has the tools' definitions
    for released_row, row in zip(expected["episodes"], comparable_rows(run), strict=True):
        assert {column: row[column] for column in released_row} == released_row


@can_be_extended
def test_the_folder_alone_finishes_it_and_nothing_is_paid_for_twice(expected, replaying):
    paid_for = stored_keys("run")["replies"]
    assert 0 < len(planfirst.load("run").episodes()) < len(expected["episodes"])
    assert_finished_as_released(planfirst.compare(out="run"), replaying, expected)
    assert len(paid_for) + len(replaying.requests) == len(expected["keys"]["replies"])


@can_be_extended
def test_the_original_command_finishes_it(expected, replaying):
    run = planfirst.compare("experiment.toml", model="scripted", base_url=replaying.url, out="run", report=False)
    assert_finished_as_released(run, replaying, expected)


@can_be_extended
def test_it_goes_on_with_the_prompts_examples_and_tool_descriptions_that_it_stored(expected, replaying, upgrade):
    upgrade()
    assert_finished_as_released(planfirst.compare(out="run"), replaying, expected)


def test_reading_it_changes_nothing_and_migrating_it_loses_nothing(expected):
    stored = Path("run/run.sqlite").read_bytes()
    run = planfirst.load("run")
    episodes, events, verdict = run.episodes(), run.events(), run.verdict()
    assert Path("run/run.sqlite").read_bytes() == stored
    with writing(Path("run")) as store:
        messages = [message for r in store.records() for call in r.trace.model_calls for message in call.messages]
    assert {message.key for message in messages} == set(stored_keys("run")["messages"])
    assert any(message.native_calls for message in messages)
    migrated = planfirst.load("run")
    assert (migrated.episodes().equals(episodes), migrated.events().equals(events)) == (True, True)
    assert migrated.verdict() == verdict


@can_be_extended
def test_what_the_release_would_refuse_is_still_refused_and_left_as_it_is(expected):
    stored = Path("run/run.sqlite").read_bytes()
    with pytest.raises(planfirst.InputError, match=r"--temperature was 0\.0 and is now 0\.5"):
        planfirst.compare(out="run", temperature=0.5)
    for file in Path().glob("*.py"):
        file.write_text(f"{file.read_text()}\nCHANGED = True")
    with pytest.raises(planfirst.InputError, match=r"the code (of --tasks|or options of --tools) has changed"):
        planfirst.compare(out="run")
    assert Path("run/run.sqlite").read_bytes() == stored


@pytest.mark.parametrize("expected", TOO_OLD, indirect=True)
def test_a_run_that_was_read_or_played_by_other_rules_is_left_as_it_is(expected):
    stored = Path("run/run.sqlite").read_bytes()
    with pytest.raises(planfirst.InputError, match=r"planfirst compare --reuse run --out run-new$"):
        planfirst.compare(out="run")
    assert Path("run/run.sqlite").read_bytes() == stored
