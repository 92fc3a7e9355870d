"""Traces that other systems really wrote."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest

import planfirst
from benchmarks.audits import MODELS, as_log, recorded_conversations
from planfirst.experiments.audit.wording import outline
from tests.conftest import ROOT
from tests.scripted import ScriptedServer, calls, completion, tokens
from tests.traces.logs import counts, save

TRUE_COUNTS = {
    "otel/openai_agents_genai_live_spans.json": (1, 8, 5, 1870, 253),
    "otel/openai_agents_openinference_live_spans.json": (1, 5, 4, 1228, 194),
    "otel/tempo_export_with_batches.json": (1, 2, 1, 4648, 129),
    "otel/smol_deep_research_agent.json": (1, 6, 2, 17952, 7122),
    "langfuse/openai-agents-2025-09-30.trace.json": (1, 2, 1, 140, 44),
    "langfuse/claude-agent-2025-12-22.trace.json": (1, 4, 2, 34, 232),
    "langsmith/trace_albums_tracks.jsonl": (1, 4, 3, 6907, 406),
    "langsmith/trace_genres_revenue.jsonl": (1, 4, 3, 3327, 302),
    "mlflow/tr-006eee07eed4484592661b1bdba32a75.json": (1, 8, 6, 5160, 419),
    "messages/sft_test.jsonl": (103, 964, 584, None, None),
    "messages/workplace_assistant_rollouts.jsonl": (5, 13, 8, 11673, 218),
}
# Model calls, tool calls, input, output and cached tokens; and the calls and dollars left with two calls a turn.
TAU2 = {
    "gpt-4.1-mini": ((1448, 896, 7_791_848, 103_044, 5_765_888), 0.89, 0.90),
    "gpt-5-mini": ((1364, 796, 8_160_310, 352_652, 6_325_632), 0.73, 0.85),
    "gpt-5-nano": ((1489, 920, 9_337_792, 551_925, 6_868_608), 0.77, 0.84),
    "gemini-3-flash": ((1148, 866, 7_844_831, 117_928, 3_627_906), 0.69, 0.82),
}


@pytest.mark.parametrize("name", TRUE_COUNTS)
def test_a_public_file_gives_its_true_counts(data, name):
    assert counts(planfirst.audit(data / "traces" / name)) == TRUE_COUNTS[name]


def test_a_folder_of_many_formats_gives_their_sum(data):
    audit = planfirst.audit(data / "traces")
    assert counts(audit) == tuple(
        sum(count or 0 for count in column) for column in zip(*TRUE_COUNTS.values(), strict=True)
    )
    assert [(each.unit, each.count) for each in audit.findings.skipped if each.unit == "file"] == [("file", 8)]


@pytest.mark.parametrize("name", TAU2)
def test_conversations_are_found_in_a_log_with_no_session_ids(data, name):
    logs = [list(as_log(each, MODELS[name])) for each in recorded_conversations(data, name)]
    at_once = [log[place] for place in range(max(map(len, logs))) for log in logs if place < len(log)]
    audit = planfirst.audit(save(at_once))
    truth, calls_left, dollars_left = TAU2[name]
    conversations = sum(map(bool, logs))  # of the 456 recordings, 7 hold no message
    assert (*counts(audit), audit.totals.cached_tokens) == (conversations, *truth)
    assert audit.savings["plan"].model_calls_share.high == pytest.approx(1 - calls_left, abs=0.006)
    assert audit.findings.advice.ceiling <= 1 - dollars_left
    assert audit.advice.startswith("Do not switch")


def shop_assistant(body):
    asked = len(body["messages"])
    usage = tokens(1000 + 50 * asked, 20, prompt_tokens_details={"cached_tokens": 1024 if asked > 2 else 0})
    match asked:
        case 2:
            return calls(("get_customer", {"email": "ada@example.com"}), usage=usage)
        case 4:
            return calls(("get_order", {"order_id": "A-1041"}), ("get_order", {"order_id": "A-1077"}), usage=usage)
        case 7:
            return calls(("track", {"parcel": "P-9921"}), usage=usage)
    return completion("One left Ghent on Monday." if asked == 9 else "You are welcome.", usage=usage)


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    """Of each recording that record.py makes, by name."""
    folder, server = tmp_path_factory.mktemp("traces"), ScriptedServer(shop_assistant)
    variables = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
    subprocess.run([sys.executable, ROOT / "tests/traces/record.py"], cwd=folder, env=variables, check=True)
    server.close()
    return {file.stem: planfirst.audit(file) for file in folder.glob("*.jsonl")}


def without_times(audit):
    found = asdict(audit.findings)
    for saving in found["savings"]:
        del saving["waiting_share"]
    for tool in found["tools"]:
        del tool["median_seconds"]
    return json.dumps({name: value for name, value in found.items() if name not in ("files", "skipped")}, indent=1)


@pytest.mark.xdist_group("recordings")
def test_four_instrumentation_packages_give_the_same_audit(audits):
    first, *others = (audits[name] for name in ("genai", "openinference", "openllmetry", "mlflow"))
    found = first.findings
    assert (*counts(first), first.totals.cached_tokens) == (1, 5, 4, 6650, 100, 4096)
    assert (found.faults, found.unused_tools) == (["error@0.5:tools=get_order"], ["close_account"])
    assert list(map(outline, found.dependencies.shapes)) == [
        "get_customer → get_order ×n (fan-out) → track (reference)"
    ]
    for other in others:
        assert without_times(other) == without_times(first)


@pytest.mark.xdist_group("recordings")
def test_with_content_off_it_gives_the_counts_and_says_how_to_turn_it_on(audits):
    audit = audits["no-content"]
    assert counts(audit) == (1, 5, 4, 6650, 100)
    assert (list(audit.savings), audit.findings.advice.action) == (["plan"], "record_content")
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in str(audit)
