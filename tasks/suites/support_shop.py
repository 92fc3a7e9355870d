"""The shop of the `support` suite: its generated records, and its tools."""

from dataclasses import dataclass, field, replace
from random import Random
from typing import Literal

from planfirst.errors import ToolError
from planfirst.tools.functions import function_tool
from planfirst.toolspec import Tool

Status = Literal["pending", "shipped", "delivered", "cancelled", "refunded"]

_FIRST_NAMES = ("Ana", "Ben", "Cleo", "Dev", "Eli", "Farah", "Gus", "Hana", "Ivo", "Jun", "Kit", "Lena", "Milo", "Nia")
_SYLLABLES = ("bar", "cor", "del", "fen", "gar", "hol", "kem", "lor", "mar", "nor", "pel", "ris", "tan", "ven", "wick")
_THINGS = ("kettle", "lamp", "rucksack", "blender", "tent", "keyboard", "umbrella", "skillet", "radio", "hammock")
_MATERIALS = ("steel", "copper", "canvas", "bamboo", "walnut", "wool")
_OPEN_STATUSES: tuple[Status, ...] = ("pending", "shipped", "delivered")


@dataclass(frozen=True)
class Customer:
    id: str
    name: str
    city: str
    order_ids: tuple[str, ...]


@dataclass(frozen=True)
class Order:
    id: str
    customer_email: str
    product_id: str
    status: Status
    total: int
    note: str


@dataclass(frozen=True)
class Product:
    id: str
    name: str
    maker: str


@dataclass
class Records:
    """They grow as tasks are drawn, so a larger suite starts with the same tasks. No episode changes them."""

    random: Random
    customers: dict[str, Customer] = field(default_factory=dict)  # by email
    orders: dict[str, Order] = field(default_factory=dict)
    products: dict[str, Product] = field(default_factory=dict)

    def new_customer(self, statuses: list[Status]) -> tuple[str, list[Order]]:
        """A customer with an order in each of these states. Gives the email address and the orders."""
        first, last = self.random.choice(_FIRST_NAMES), self._new_name()
        email = f"{first}.{last}{len(self.customers) + 1}@example.com".lower()
        totals = self.random.sample(range(12, 400), len(statuses))
        orders = [self._new_order(email, status, total) for status, total in zip(statuses, totals, strict=True)]
        order_ids = tuple(order.id for order in orders)
        self.customers[email] = Customer(f"C{len(self.customers) + 1}", f"{first} {last}", self._new_name(), order_ids)
        return email, orders

    def any_statuses(self, count: int) -> list[Status]:
        return self.random.choices(_OPEN_STATUSES, k=count)

    def add_note(self, order: Order, note: str) -> None:
        self.orders[order.id] = replace(order, note=note)

    def _new_order(self, email: str, status: Status, total: int) -> Order:
        name = f"{self.random.choice(_MATERIALS)} {self.random.choice(_THINGS)}"
        product = Product(self._new_id("P", len(self.products)), name, self._new_name())
        order = Order(self._new_id("O", len(self.orders)), email, product.id, status, total, "")
        self.products[product.id], self.orders[order.id] = product, order
        return order

    def _new_id(self, letter: str, count: int) -> str:
        """Its last digits are random, so that one id cannot be guessed from another."""
        return f"{letter}{count + 10}{self.random.randrange(100):02}"

    def _new_name(self) -> str:
        return "".join(self.random.sample(_SYLLABLES, 2)).capitalize()


class Shop:
    """One episode's database: the records, and what the episode has written.

    As in a real shop, the tools do not enforce the policy. That is the agent's job.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._writes: list[tuple[Status, str]] = []

    def find_customer(self, email: str) -> Customer:
        """Finds a customer by email address."""
        if (customer := self._records.customers.get(email.strip().lower())) is None:
            raise ToolError(f"No customer has the email address {email}.")
        return customer

    def get_order(self, order_id: str) -> Order:
        """Gets an order."""
        if (order := self._records.orders.get(order_id.strip().upper())) is None:
            raise ToolError(f"There is no order {order_id}.")
        statuses = [status for status, id in self._writes if id == order.id]
        return replace(order, status=statuses[-1]) if statuses else order

    def get_product(self, product_id: str) -> Product:
        """Gets a product."""
        if (product := self._records.products.get(product_id.strip().upper())) is None:
            raise ToolError(f"There is no product {product_id}.")
        return product

    def cancel_order(self, order_id: str) -> str:
        """Cancels an order. It does not check the order's status."""
        return self._write("cancelled", order_id)

    def refund_order(self, order_id: str) -> str:
        """Pays back an order's total. It does not check the order's status."""
        return self._write("refunded", order_id)

    def tools(self) -> list[Tool]:
        reads = [function_tool(read) for read in (self.find_customer, self.get_order, self.get_product)]
        writes = [function_tool(write) for write in (self.cancel_order, self.refund_order)]
        return [
            *(replace(tool, effects="read_only", built_in=True) for tool in reads),
            *(replace(tool, effects="stateful", reset=self._reset, built_in=True) for tool in writes),
        ]

    async def read_state(self) -> dict[str, list[str]]:
        """To cancel twice does no harm, but a second refund pays twice."""
        cancelled = dict.fromkeys(id for status, id in self._writes if status == "cancelled")
        return {"cancelled": list(cancelled), "refunded": [id for status, id in self._writes if status == "refunded"]}

    async def _reset(self) -> None:
        self._writes.clear()

    def _write(self, status: Status, order_id: str) -> str:
        order = self.get_order(order_id)
        self._writes.append((status, order.id))
        return f"{order.id} is {status}."
