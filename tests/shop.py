from dataclasses import dataclass
from typing import Literal

import planfirst


@dataclass
class Order:
    id: str
    status: Literal["pending", "delivered"]
    total: float
    items: list[str]


class Shop:
    """JSON tools that keep a log of what they were really called with."""

    def __init__(self):
        self.log, self.writes = log, writes = [], []
        orders = {"O1": Order("O1", "delivered", 20, ["pen"]), "O2": Order("O2", "pending", 5.5, ["ink", "nib"])}
        orders["O3"] = Order("O3", "delivered", 7, [])

        @planfirst.tool(read_only=True)
        def customer(name: str) -> dict:
            """Finds a customer."""
            return {"name": name, "zip": "01234", "vip": True, "order_ids": list(orders)}

        @planfirst.tool(read_only=True)
        def get_order(id: str) -> Order:
            """Gets an order."""
            log.append(id)
            return orders[id]

        @planfirst.tool(reset=writes.clear)
        def refund(id: str, amount: float = 0) -> str:
            """Refunds an order."""
            writes.append(id)
            return f"Refunded {id}."

        @planfirst.tool(reset=writes.clear)
        def add_note(note: str, tags: list[str] | None = None) -> str:
            """Adds a note."""
            writes.append(note if tags is None else (note, tags))
            return "Noted."

        self.tools = [customer, get_order, refund, add_note]
