"""A shop's database, and the agent's tools. Each tool is told who is signed in, and the model is not."""

import os
import sqlite3
from contextlib import closing
from typing import TypedDict

import planfirst


class Order(TypedDict):
    id: str
    item: str
    status: str


def query(sql: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect(os.environ.get("SHOP_DATABASE", "shop.sqlite"), timeout=30)) as database, database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql, values)]


def set_up() -> None:
    query("CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, user TEXT, item TEXT, status TEXT)")
    query("CREATE TABLE IF NOT EXISTS paused (id TEXT PRIMARY KEY, user TEXT, state TEXT)")
    for order in [("A1", "ada", "kettle"), ("A2", "ada", "lamp"), ("B1", "bob", "bicycle")]:
        query("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, 'open')", *order)


@planfirst.tool(read_only=True)
def list_orders(user: planfirst.Context[str]) -> list[Order]:
    """Gives the customer's orders."""
    return query("SELECT id, item, status FROM orders WHERE user = ?", user)


@planfirst.tool(needs_approval=True)
def cancel_order(order_id: str, user: planfirst.Context[str]) -> str:
    """Cancels one of the customer's orders."""
    if not query("UPDATE orders SET status = 'cancelled' WHERE id = ? AND user = ? RETURNING id", order_id, user):
        raise planfirst.NothingWritten(f"The customer has no order {order_id}.")
    return f"Order {order_id} is cancelled."
