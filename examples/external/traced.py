"""A LangGraph agent that writes its traces to shop.jsonl, with OpenInference. It recorded examples/traces."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.json.file import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from shop import get_carrier, get_order

PROMPT = """You answer questions about orders, in one short sentence.
An order's id is like A17. Only get_order takes one, so always call get_order first, and wait for its result.
That result holds the order's item and its carrier_id.
For the carrier's name or depot, then call get_carrier with that carrier_id, such as K2.
For how many are in stock, then call get_stock with that item, such as lamp.
Never cancel an order unless you are asked to."""

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(FileSpanExporter("shop.jsonl")))
LangChainInstrumentor().instrument(tracer_provider=provider)


def get_stock(item: str) -> str:
    """Says how many of an item are in stock."""
    return "Error: the warehouse timed out" if item == "radio" else f"{3 * len(item)} in stock"


def cancel_order(order_id: str, reason: str) -> str:
    """Cancels an order that has not left the depot, and pays it back."""
    return "Cancelled."


tools = [get_order, get_carrier, get_stock, cancel_order]
graph = create_agent(ChatOpenAI(model="HuggingFaceTB/SmolLM3-3B"), tools, system_prompt=PROMPT)


def answer(question):
    return graph.invoke({"messages": [("user", question)]})["messages"][-1].text
