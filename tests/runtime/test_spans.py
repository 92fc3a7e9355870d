import asyncio
import json

import pytest
from opentelemetry.exporter.otlp.json.file import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import planfirst
from planfirst.runtime import spans
from tests.runtime.clerk import CANCEL, LIST, SIX, clerk
from tests.scripted import by_role, calls, error, in_turn, text_of


@pytest.fixture
def tracer(monkeypatch, tmp_path):
    """It keeps its spans in `finished`, and in spans.jsonl."""
    provider, memory = TracerProvider(), InMemorySpanExporter()
    for exporter in (memory, FileSpanExporter(tmp_path / "spans.jsonl")):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    tracer.finished = memory.get_finished_spans
    monkeypatch.setattr(spans, "_tracer", tracer)  # a process can set its global provider only once
    monkeypatch.delenv(spans.CAPTURE_CONTENT, raising=False)
    yield tracer
    provider.shutdown()


def hold_a_conversation(agent):
    results = [agent.run_sync(LIST, history=[], context="ada")]
    results.append(agent.run_sync(CANCEL, history=results[-1].history, context="ada"))
    while results[-1].pending:
        results.append(agent.resume_sync(results[-1].state, approve=True, context="ada"))
    return results


@pytest.mark.parametrize("has_content", [False, True])
@pytest.mark.parametrize("agent", SIX)
def test_an_audit_of_the_spans_gives_the_calls_and_tokens_of_the_results(
    agent, has_content, tracer, ship, store, monkeypatch, tmp_path
):
    if has_content:
        monkeypatch.setenv(spans.CAPTURE_CONTENT, "true")
    results = hold_a_conversation(ship(agent, clerk, tools=store.tools, answers="full"))
    audit = planfirst.audit("spans.jsonl")
    totals, traces = audit.totals, [result.trace for result in results]
    assert (totals.conversations, totals.turns) == (1, 2)
    assert totals.model_calls == sum(len(trace.model_calls) for trace in traces)
    assert totals.tool_calls == sum(len(trace.tool_calls) for trace in traces) == 4
    assert totals.input_tokens == sum(result.input_tokens for result in results)
    assert totals.output_tokens == sum(result.output_tokens for result in results)
    assert ("plan" in audit.savings) == (agent in ("tool-calling", "react", "codeact"))
    assert audit.advice in audit.html().replace("&#39;", "'")
    written = (tmp_path / "spans.jsonl").read_text()
    assert [word in written for word in ("kettle", "A1", "ordered", '"ada"')] == [has_content] * 3 + [False]


@pytest.mark.parametrize("agent", SIX)
def test_a_shipped_agents_traffic_is_replayed_as_tasks(agent, tracer, ship, store, compare, server, monkeypatch):
    monkeypatch.setenv(spans.CAPTURE_CONTENT, "SPAN_ONLY")
    hold_a_conversation(ship(agent, clerk, tools=store.tools, answers="full"))
    server.reset()
    run = planfirst.compare(
        traces="spans.jsonl",
        agents="rewoo",
        model="scripted",
        base_url=server.url,
        faults="none",
        out="run",
        report=False,
    )
    rows = run.episodes().query("agent == 'rewoo'").sort_values("task_id")
    assert list(rows["answer"]) == ["You have ordered: kettle and lamp.", "Your orders are cancelled now."]
    assert list(rows["agrees"])[1]
    planned = next(body["messages"] for body in server.requests if CANCEL in text_of(body["messages"][-1]))
    assert "kettle and lamp" in json.dumps(planned)


@pytest.mark.parametrize("is_async", [False, True])
def test_spans_nest_under_the_hosts_and_a_tools_own_nest_under_them(is_async, tracer, ship):
    def get_plain(text: str):
        with tracer.start_as_current_span("query"):
            return "found"

    async def get_async(text: str):
        return get_plain(text)

    plan = f"#E1 = {'get_async' if is_async else 'get_plain'}[x]\n#E2 = LLM[Read #E1]"
    agent = ship("rewoo", by_role(planner=plan, worker="ok", solver="ok"), tools=[get_plain, get_async])
    with tracer.start_as_current_span("host"):
        asyncio.run(agent.run("Q?"))
    names = {
        span.context.span_id: span.name.removesuffix("_async").removesuffix("_plain") for span in tracer.finished()
    }
    assert [
        (names[span.context.span_id], span.parent and names[span.parent.span_id]) for span in tracer.finished()
    ] == [
        ("chat scripted", "invoke_agent rewoo"),
        ("query", "execute_tool get"),
        ("execute_tool get", "invoke_agent rewoo"),
        ("chat scripted", "execute_tool LLM"),
        ("execute_tool LLM", "invoke_agent rewoo"),
        ("chat scripted", "invoke_agent rewoo"),
        ("invoke_agent rewoo", "host"),
        ("host", None),
    ]


def test_a_native_call_keeps_its_id_and_a_failure_gives_its_type_alone(tracer, ship, shop):
    script = in_turn(calls(("get_order", {"id": "private"}), ("nothing", {})), error(401, "private"))
    assert ship("tool-calling", script, tools=shop.tools).run_sync("Q?").status == "model_error"
    found = {
        (span.attributes.get("gen_ai.tool.call.id"), span.attributes.get("error.type")) for span in tracer.finished()
    }
    failures = {
        ("call_get_order0", "KeyError"),
        ("call_nothing1", "bad_call"),
        (None, "unfinished"),
        (None, "model_error"),
    }
    assert found == {(None, None), *failures}
    assert not any("private" in span.to_json() for span in tracer.finished())


def test_a_refusal_is_no_failure_of_the_tools(tracer, ship, store, monkeypatch):
    monkeypatch.setenv(spans.CAPTURE_CONTENT, "true")
    agent = ship("rewoo", clerk, tools=store.tools, answers="full")
    agent.resume_sync(agent.run_sync(CANCEL, context="ada").state, approve=["call_1"], context="ada")
    assert planfirst.audit("spans.jsonl").findings.faults == []
