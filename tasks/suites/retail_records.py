"""The database of tau2-bench's retail domain, and one episode's changes to it."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal

from typing_extensions import TypedDict

from planfirst.errors import ToolError
from planfirst.util.text import digest

Table = Literal["users", "orders", "products"]
Tables = Mapping[str, Mapping[str, Any]]


class Address(TypedDict):
    address1: str
    address2: str
    city: str
    country: str
    state: str
    zip: str


class Name(TypedDict):
    first_name: str
    last_name: str


class User(TypedDict):
    user_id: str
    name: Name
    address: Address
    email: str
    payment_methods: dict[str, dict[str, Any]]
    orders: list[str]


class Variant(TypedDict):
    item_id: str
    options: dict[str, str]
    available: bool
    price: float


class Product(TypedDict):
    name: str
    product_id: str
    variants: dict[str, Variant]


class Item(TypedDict):
    name: str
    product_id: str
    item_id: str
    price: float
    options: dict[str, str]


class Fulfillment(TypedDict):
    tracking_id: list[str]
    item_ids: list[str]


class Payment(TypedDict):
    transaction_type: str
    amount: float
    payment_method_id: str


class Order(TypedDict):
    order_id: str
    user_id: str
    address: Address
    items: list[Item]
    status: str
    fulfillments: list[Fulfillment]
    payment_history: list[Payment]
    cancel_reason: str | None
    exchange_items: list[str] | None
    exchange_new_items: list[str] | None
    exchange_payment_method_id: str | None
    exchange_price_difference: float | None
    return_items: list[str] | None
    return_payment_method_id: str | None


def read_tables(document: Mapping[str, Any]) -> Tables:
    """The file leaves out an order's fields that are null, and the tools show them."""
    orders = {id: dict.fromkeys(Order.__annotations__) | order for id, order in document["orders"].items()}
    return {"users": dict(document["users"]), "products": dict(document["products"]), "orders": orders}


class Database:
    """All episodes share the tables. A record is copied when it is first written."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._written: dict[tuple[Table, str], Any] = {}

    def read(self, table: Table, id: str) -> Any:
        if id not in self.tables[table]:
            raise ToolError(f"There is no {table.removesuffix('s')} {id}.")
        return self._written.get((table, id)) or self.tables[table][id]

    def for_writing(self, table: Table, id: str) -> Any:
        if (table, id) not in self._written:
            self._written[table, id] = deepcopy(self.read(table, id))
        return self._written[table, id]

    def undo_all(self) -> None:
        self._written.clear()

    def state(self) -> dict[str, Any]:
        """What has changed. States are compared leniently, so the hash is there to make this comparison exact."""
        changes = {}
        for (table, id), record in sorted(self._written.items()):
            if fields := {name: value for name, value in record.items() if value != self.tables[table][id][name]}:
                changes[id] = deepcopy(fields)
        # 0 and 0.0 are the same amount.
        exact = json.loads(json.dumps(changes, sort_keys=True), parse_int=float)
        return {"changed": list(changes), "records": changes, "hash": digest(exact)}
