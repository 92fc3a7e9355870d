"""A LangGraph agent that writes its traces to shop.jsonl, with OpenInference. It recorded examples/traces."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.json.file import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from shop import PROMPT, get_carrier, get_order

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


def worked_example(question, calls, reply):
    """A small model needs to be shown that one result leads to the next call."""
    yield {"role": "user", "content": question}
    for tool, arguments, result in calls:
        id = f"{tool}_{next(iter(arguments.values()))}"
        yield {"role": "assistant", "content": "", "tool_calls": [{"id": id, "name": tool, "args": arguments}]}
        yield {"role": "tool", "tool_call_id": id, "content": result}
    yield {"role": "assistant", "content": reply}


EXAMPLES = [
    *worked_example(
        "Where is the depot of the carrier of order A90?",
        [
            ("get_order", {"order_id": "A90"}, '{"id": "A90", "item": "drum", "carrier_id": "K7"}'),
            ("get_carrier", {"carrier_id": "K7"}, '{"name": "Polar", "depot": "Oulu"}'),
        ],
        "Oulu.",
    ),
    *worked_example(
        "How many of the item in order A91 are in stock?",
        [
            ("get_order", {"order_id": "A91"}, '{"id": "A91", "item": "vase", "carrier_id": "K8"}'),
            ("get_stock", {"item": "vase"}, "5 in stock"),
        ],
        "5.",
    ),
]


def answer(question):
    return graph.invoke({"messages": [*EXAMPLES, ("user", question)]})["messages"][-1].text
