"""Make an orders database, and questions about it whose answers come from the same data."""

import csv
import random
import sqlite3
from contextlib import closing
from pathlib import Path

CUSTOMERS = ["Aldous Bakery", "Brightwell Clinic", "Corvid Books", "Dunmore Garage", "Elm Street Deli"]
QUESTIONS = {
    "How many orders are there?": "SELECT count(*) FROM orders",
    "What is the status of order 1017?": "SELECT status FROM orders WHERE id = 1017",
    "Which customer placed order 1042?": "SELECT customer FROM orders WHERE id = 1042",
    "Which customer spent most last month?": (
        "SELECT customer FROM orders WHERE month = '2025-03' GROUP BY customer ORDER BY sum(amount) DESC"
    ),
    "How many orders have been returned?": "SELECT count(*) FROM orders WHERE status = 'returned'",
    "Who placed the largest order?": "SELECT customer FROM orders ORDER BY amount DESC",
    "What did Corvid Books spend in February 2025?": (
        "SELECT sum(amount) FROM orders WHERE customer = 'Corvid Books' AND month = '2025-02'"
    ),
    "How many orders were placed last month?": "SELECT count(*) FROM orders WHERE month = '2025-03'",
    "What was the amount of order 1058?": "SELECT amount FROM orders WHERE id = 1058",
    "How many of Dunmore Garage's orders are still packed?": (
        "SELECT count(*) FROM orders WHERE customer = 'Dunmore Garage' AND status = 'packed'"
    ),
    "How many orders has the customer who placed order 1009 placed in all?": (
        "SELECT count(*) FROM orders WHERE customer = (SELECT customer FROM orders WHERE id = 1009)"
    ),
    "Which customer has returned the most orders?": (
        "SELECT customer FROM orders WHERE status = 'returned' GROUP BY customer ORDER BY count(*) DESC"
    ),
    "What is the total amount of the orders that are shipped?": (
        "SELECT sum(amount) FROM orders WHERE status = 'shipped'"
    ),
    "What is the id of Aldous Bakery's smallest order?": (
        "SELECT id FROM orders WHERE customer = 'Aldous Bakery' ORDER BY amount"
    ),
}


def main(folder: Path) -> None:
    chance = random.Random(1)
    orders = [
        (
            id,
            chance.choice(CUSTOMERS),
            f"2025-0{chance.randint(1, 3)}",
            chance.randint(20, 400),
            chance.choice(["packed", "shipped", "delivered", "returned"]),
        )
        for id in range(1001, 1074)
    ]
    (folder / "orders.sqlite").unlink(missing_ok=True)
    with closing(sqlite3.connect(folder / "orders.sqlite")) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER, customer TEXT, month TEXT, amount INTEGER, status TEXT)")
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", orders)
        rows = [(question, database.execute(query).fetchone()[0], "SQL") for question, query in QUESTIONS.items()]
    with (folder / "questions.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("question", "answer", "must call"), *rows])


if __name__ == "__main__":
    main(Path(__file__).parent)
