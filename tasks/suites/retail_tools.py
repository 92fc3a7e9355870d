"""The 16 tools of tau2-bench's retail domain, written from its rules. Their docstrings are what agents are told."""

from collections import Counter
from dataclasses import replace
from typing import Any, Literal

from planfirst.errors import ToolError
from planfirst.tasks.suites.retail_records import Address, Database, Order, Payment, Product, User, Variant
from planfirst.tools.calculator import calculate
from planfirst.tools.functions import function_tool
from planfirst.toolspec import Tool

CancelReason = Literal["no longer needed", "ordered by mistake"]

READS = (
    *("find_user_id_by_email", "find_user_id_by_name_zip", "get_user_details", "get_order_details"),
    *("get_product_details", "get_item_details", "list_all_product_types", "calculate", "transfer_to_human_agents"),
)
WRITES = (
    *("cancel_pending_order", "modify_pending_order_address", "modify_pending_order_items"),
    *("modify_pending_order_payment", "modify_user_address"),
    *("exchange_delivered_order_items", "return_delivered_order_items"),
)


class Retail:
    """A tool that refuses has changed nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find_user_id_by_email(self, email: str) -> str:
        """Gives the id of the user who has this email address."""
        for id, user in self._database.tables["users"].items():
            if user["email"].lower() == email.lower():
                return id
        raise ToolError("No user has that email address.")

    def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str) -> str:
        """Gives the id of the user with this name and zip code. Use it if the user cannot give an email address."""
        for id in self._database.tables["users"]:
            user = self.get_user_details(id)
            name = (user["name"]["first_name"].lower(), user["name"]["last_name"].lower())
            if name == (first_name.lower(), last_name.lower()) and user["address"]["zip"] == zip:
                return id
        raise ToolError("No user has that name and zip code.")

    def get_user_details(self, user_id: str) -> User:
        """Gets a user, with their payment methods by id, and the ids of their orders."""
        user: User = self._database.read("users", user_id)
        return user

    def get_order_details(self, order_id: str) -> Order:
        """Gets an order. Its id starts with #, as in #W1234567."""
        order: Order = self._database.read("orders", order_id)
        return order

    def get_product_details(self, product_id: str) -> Product:
        """Gets a product, with its variants by item id. A product's id is not that of an item."""
        product: Product = self._database.read("products", product_id)
        return product

    def get_item_details(self, item_id: str) -> Variant:
        """Gets one variant of a product."""
        for id in self._database.tables["products"]:
            if variant := self.get_product_details(id)["variants"].get(item_id):
                return variant
        raise ToolError(f"There is no item {item_id}.")

    def list_all_product_types(self) -> dict[str, str]:
        """Gives the id of each product, by its name."""
        return dict(sorted((product["name"], id) for id, product in self._database.tables["products"].items()))

    def calculate(self, expression: str) -> float:
        """Works out an expression of numbers, + - * / and brackets, to two decimal places."""
        if not set(expression) <= set("0123456789+-*/(). "):
            raise ToolError("An expression may hold only numbers, + - * / and brackets.")
        return round(float(calculate(expression)), 2)

    def transfer_to_human_agents(self, summary: str) -> str:
        """Passes the user to a person, with a summary. Only if they ask, or the policy and tools cannot help."""
        return "Transfer successful"

    def cancel_pending_order(self, order_id: str, reason: CancelReason) -> Order:
        """Cancels a pending order and refunds it: a gift card at once, anything else in 5 to 7 business days."""
        self._check_status(order_id, "pending")
        order = self._order_to_change(order_id)
        for payment in list(order["payment_history"]):
            self._transact(order, "refund", payment["amount"], payment["payment_method_id"])
        order["status"], order["cancel_reason"] = "cancelled", reason
        return order

    def modify_pending_order_address(
        self, order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> Order:
        """Changes where a pending order is sent. address2 may be empty. Write state and country like CA and USA."""
        self._check_status(order_id, "pending", "pending (item modified)")
        order = self._order_to_change(order_id)
        order["address"] = Address(
            address1=address1, address2=address2, city=city, country=country, state=state, zip=zip
        )
        return order

    def modify_user_address(
        self, user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> User:
        """Changes a user's default address. address2 may be empty. Write state and country like CA and USA."""
        user: User = self._database.for_writing("users", user_id)
        user["address"] = Address(
            address1=address1, address2=address2, city=city, country=country, state=state, zip=zip
        )
        return user

    def modify_pending_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Order:
        """Swaps items of a pending order, each for the variant of the same product in the same place of new_item_ids.

        The payment method pays or receives the difference. It can be done only once for an order.
        """
        self._check_status(order_id, "pending")
        variants, difference = self._replacements(order_id, item_ids, new_item_ids)
        if any(old == new for old, new in zip(item_ids, new_item_ids, strict=True)):
            raise ToolError("A new item must differ from the one that it replaces.")
        self._check_can_pay(order_id, payment_method_id, difference)
        order = self._order_to_change(order_id)
        self._transact(order, "payment" if difference > 0 else "refund", abs(difference), payment_method_id)
        for old, new in zip(item_ids, new_item_ids, strict=True):
            item = next(item for item in order["items"] if item["item_id"] == old)
            # The original gives each the last variant's price and options, and its gold states depend on that.
            item["item_id"], item["price"], item["options"] = new, variants[-1]["price"], variants[-1]["options"]
        order["status"] = "pending (item modified)"
        return order

    def modify_pending_order_payment(self, order_id: str, payment_method_id: str) -> Order:
        """Has another of the user's payment methods pay for a pending order, and refunds the first."""
        self._check_status(order_id, "pending", "pending (item modified)")
        history = self.get_order_details(order_id)["payment_history"]
        if [payment["transaction_type"] for payment in history] != ["payment"]:
            raise ToolError("The payment can be changed only if the order has had one payment, and no refund.")
        amount, old_method = history[0]["amount"], history[0]["payment_method_id"]
        if payment_method_id == old_method:
            raise ToolError("The order is already paid with that method.")
        self._check_can_pay(order_id, payment_method_id, amount)
        order = self._order_to_change(order_id)
        self._transact(order, "payment", amount, payment_method_id)
        self._transact(order, "refund", amount, old_method)
        return order

    def exchange_delivered_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Order:
        """Asks to exchange delivered items, each for the variant of the same product in the same place of new_item_ids.

        The payment method pays or receives the difference. An order can have only one exchange or return.
        """
        self._check_status(order_id, "delivered")
        difference = round(self._replacements(order_id, item_ids, new_item_ids)[1], 2)
        self._check_can_pay(order_id, payment_method_id, difference)
        order = self._order_to_change(order_id)
        order["status"] = "exchange requested"
        order["exchange_items"], order["exchange_new_items"] = sorted(item_ids), sorted(new_item_ids)
        order["exchange_payment_method_id"], order["exchange_price_difference"] = payment_method_id, difference
        return order

    def return_delivered_order_items(self, order_id: str, item_ids: list[str], payment_method_id: str) -> Order:
        """Asks to return delivered items. The refund goes to the method that paid, or to a gift card.

        An order can have only one exchange or return.
        """
        self._check_status(order_id, "delivered")
        paid_with = self.get_order_details(order_id)["payment_history"][0]["payment_method_id"]
        if self._method(order_id, payment_method_id)["source"] != "gift_card" and payment_method_id != paid_with:
            raise ToolError("A refund must go to the method that paid, or to a gift card.")
        self._check_has_items(order_id, item_ids)
        order = self._order_to_change(order_id)
        order["status"] = "return requested"
        order["return_items"], order["return_payment_method_id"] = sorted(item_ids), payment_method_id
        return order

    def tools(self) -> list[Tool]:
        async def reset() -> None:
            self._database.undo_all()

        reads = [replace(function_tool(getattr(self, name)), effects="read_only") for name in READS]
        writes = [replace(function_tool(getattr(self, name)), effects="stateful", reset=reset) for name in WRITES]
        return [replace(tool, built_in=True) for tool in (*reads, *writes)]

    def _order_to_change(self, order_id: str) -> Order:
        order: Order = self._database.for_writing("orders", order_id)
        return order

    def _check_status(self, order_id: str, *allowed: str) -> None:
        if (status := self.get_order_details(order_id)["status"]) not in allowed:
            raise ToolError(f"This needs an order that is {allowed[0]}, and the status of {order_id} is: {status}.")

    def _check_has_items(self, order_id: str, item_ids: list[str]) -> None:
        ordered = Counter(item["item_id"] for item in self.get_order_details(order_id)["items"])
        if missing := Counter(item_ids) - ordered:
            raise ToolError(f"The order does not hold the item {next(iter(missing))}, or not so many of it.")

    def _replacements(self, order_id: str, item_ids: list[str], new_item_ids: list[str]) -> tuple[list[Variant], float]:
        """The new variants, and how much more they cost."""
        self._check_has_items(order_id, item_ids)
        if len(item_ids) != len(new_item_ids):
            raise ToolError("Give one new item for each old one.")
        variants, difference = [], 0.0
        for old, new in zip(item_ids, new_item_ids, strict=True):
            item = next(item for item in self.get_order_details(order_id)["items"] if item["item_id"] == old)
            variant = self.get_product_details(item["product_id"])["variants"].get(new)
            if not (variant and variant["available"]):
                raise ToolError(f"{new} is not an available variant of the same product as {old}.")
            variants.append(variant)
            difference += variant["price"] - item["price"]
        return variants, difference

    def _method(self, order_id: str, method_id: str) -> dict[str, Any]:
        methods = self.get_user_details(self.get_order_details(order_id)["user_id"])["payment_methods"]
        if method_id not in methods:
            raise ToolError(f"The user has no payment method {method_id}.")
        return methods[method_id]

    def _check_can_pay(self, order_id: str, method_id: str, amount: float) -> None:
        method = self._method(order_id, method_id)
        if method["source"] == "gift_card" and method["balance"] < amount:
            raise ToolError("The gift card's balance is too low.")

    def _transact(self, order: Order, kind: Literal["payment", "refund"], amount: float, method_id: str) -> None:
        order["payment_history"].append(Payment(transaction_type=kind, amount=amount, payment_method_id=method_id))
        method = self._database.for_writing("users", order["user_id"])["payment_methods"][method_id]
        if method["source"] == "gift_card":
            method["balance"] = round(method["balance"] + (amount if kind == "refund" else -amount), 2)
