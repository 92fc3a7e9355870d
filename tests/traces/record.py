"""Hold a conversation with a LangGraph agent for each of RECORDINGS, and trace it into NAME.jsonl."""

import multiprocessing
import os
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

RECORDINGS = {name: (name, "SPAN_ONLY") for name in ("genai", "openinference", "openllmetry", "mlflow")}
RECORDINGS["no-content"] = ("genai", "NO_CONTENT")


def get_customer(email: str) -> dict:
    """Gets a customer."""
    return {"name": "Ada", "orders": ["A-1041", "A-1077"]}


def get_order(order_id: str) -> dict | str:
    """Gets an order."""
    return {"id": order_id, "parcel": "P-9921"} if order_id == "A-1041" else "Error: the order service is unavailable"


def track(parcel: str) -> str:
    """Says where a parcel is."""
    return "It left Ghent on Monday."


def close_account(email: str) -> str:
    """Closes an account."""
    return "Closed."


def trace_with_opentelemetry(package, file):
    from opentelemetry.exporter.otlp.json.file import FileSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    if package == "genai":
        from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor as Instrumentor
    elif package == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(FileSpanExporter(file)))
    Instrumentor().instrument(tracer_provider=provider)
    return provider.shutdown


def trace_with_mlflow(file):
    import mlflow

    mlflow.set_tracking_uri(Path(file).with_suffix(".store").absolute().as_uri())
    mlflow.set_experiment("shop")
    mlflow.langchain.autolog()

    def save():
        mlflow.flush_trace_async_logging()
        Path(file).write_text("".join(f"{trace.to_json()}\n" for trace in mlflow.search_traces(return_type="list")))

    return save


def record(file, package, content):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = content
    save = trace_with_mlflow(file) if package == "mlflow" else trace_with_opentelemetry(package, file)
    tools = [get_customer, get_order, track, close_account]
    model = ChatOpenAI(model="gpt-4.1-mini")
    graph = create_agent(model, tools, system_prompt="You help a shop's customers.", checkpointer=InMemorySaver())
    for message in ("Where are the parcels of ada@example.com?", "Thank you."):
        graph.invoke({"messages": [("user", message)]}, {"configurable": {"thread_id": "thread-1"}})
    save()


if __name__ == "__main__":
    for name, how in RECORDINGS.items():
        # Each package patches LangChain, so it needs a process of its own. A fork need not import LangChain again.
        process = multiprocessing.get_context("fork").Process(target=record, args=(f"{name}.jsonl", *how))
        process.start()
        process.join()
        assert process.exitcode == 0
