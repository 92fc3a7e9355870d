"""smolagents. It calls tools natively, and sends their results back as the user's text."""

import shop
from smolagents import OpenAIModel, ToolCallingAgent, tool


@tool
def get_order(order_id: str) -> str:
    """Gets an order.

    Args:
        order_id: Such as A10.
    """
    return str(shop.get_order(order_id))


@tool
def get_carrier(carrier_id: str) -> str:
    """Gets a carrier.

    Args:
        carrier_id: Such as K1.
    """
    return str(shop.get_carrier(carrier_id))


agent = ToolCallingAgent([get_order, get_carrier], OpenAIModel("gpt-4.1"), instructions=shop.PROMPT)


def answer(question):
    return agent.run(question)
