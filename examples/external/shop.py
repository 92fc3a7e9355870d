"""The prompt and the tools that all these agents share."""

from typing_extensions import TypedDict


class Order(TypedDict):
    id: str
    item: str
    carrier_id: str


class Carrier(TypedDict):
    name: str
    depot: str


PROMPT = "You answer questions about orders. Look each fact up with a tool, and never guess an id. Be brief."
ITEMS = ["kettle", "lamp", "tent", "radio", "skillet", "hammock", "blender", "umbrella"]
CARRIERS = {
    "K1": Carrier(name="Swiftline", depot="Ghent"),
    "K2": Carrier(name="Norpost", depot="Bergen"),
    "K3": Carrier(name="Vela", depot="Porto"),
}
ORDERS = {f"A{n + 10}": Order(id=f"A{n + 10}", item=ITEMS[n % 8], carrier_id=f"K{n % 3 + 1}") for n in range(40)}


def get_order(order_id: str) -> Order | str:
    """Gets an order."""
    return ORDERS.get(order_id) or f"There is no order {order_id}."


def get_carrier(carrier_id: str) -> Carrier | str:
    """Gets a carrier."""
    return CARRIERS.get(carrier_id) or f"There is no carrier {carrier_id}."
