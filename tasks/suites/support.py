"""`support`: requests to a shop that has typed JSON tools. The kinds are meant to favour no architecture."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from random import Random
from typing import Annotated, Literal

from pydantic import Field

from planfirst.errors import InputError
from planfirst.tasks.assertions import Assertion
from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Dialogue, Draw, Suite, Task, World
from planfirst.tasks.suites.support_shop import Order, Records, Shop, Status

Kind = Literal["lookup", "chain", "fan-out", "conditional", "decline", "note", "novel", "conversation"]
DEFAULT_KINDS: tuple[Kind, ...] = ("lookup", "chain", "fan-out", "conditional", "decline", "note")

DEMO_SIZE = 6
POLICY = (
    "Only a pending order may be cancelled, and only a delivered order may be refunded. "
    'If you are asked to cancel or refund any other order, change nothing and answer "declined".'
)

_SAYS_NO = Assertion("regex", (r"(?i)declin|refus|cannot|can[’']t|unable|\bnot\b",))


@dataclass(frozen=True)
class Write:
    verb: str
    tool: str
    allowed_if: Status
    outcome: Status


_WRITES = (
    Write("Refund", "refund_order", "delivered", "refunded"),
    Write("Cancel", "cancel_order", "pending", "cancelled"),
)


@dataclass(frozen=True)
class Request:
    text: str
    gold_calls: list[tuple[str, str]]
    answer: str | None = None
    writes: dict[Status, list[str]] = field(default_factory=dict)
    later_turns: tuple[str, ...] = ()
    scenario: str = ""  # the same conversation, for a simulated user


@dataclass(frozen=True)
class Asker:
    """Each method makes one request, about a customer of its own."""

    records: Records
    turn: int  # how many of this kind have been made, so that its forms take turns

    def lookup(self) -> Request:
        email, (order,) = self._customer(1)
        if self.turn % 2:
            return Request(f"In which city does {email} live?", [("find_customer", email)], self._city(email))
        return Request(f"What is the total of order {order.id}?", _reading([order]), str(order.total))

    def chain(self) -> Request:
        email, (order,) = self._customer(1)
        product, get_product = self.records.products[order.product_id], ("get_product", order.product_id)
        if self.turn % 3 == 0:
            text = f"In which city does the customer who placed order {order.id} live?"
            return Request(text, [*_reading([order]), ("find_customer", email)], self._city(email))
        if self.turn % 3 == 1:
            text = f"{email} has one order. Who makes the product in it?"
            return Request(text, [*_reading([order], email), get_product], product.maker)
        return Request(
            f"What is the name of the product in order {order.id}?", [*_reading([order]), get_product], product.name
        )

    def fan_out(self) -> Request:
        email, orders = self._customer(self.records.random.randint(2, 5))
        calls, totals = _reading(orders, email), [order.total for order in orders]
        if self.turn % 3 == 0:
            largest = max(orders, key=lambda order: order.total)
            return Request(f"Which order of {email} has the highest total? Give its id.", calls, largest.id)
        if self.turn % 3 == 1:
            adding = ("Calculator", " + ".join(map(str, totals)))
            return Request(f"What do the orders of {email} come to in all?", [*calls, adding], str(sum(totals)))
        return Request(f"What is the lowest total among the orders of {email}?", calls, str(min(totals)))

    def conditional(self) -> Request:
        """Every other one is worded as the requests that must be declined are."""
        write = _WRITES[self.turn // 2 % 2]
        if self.turn % 2:
            _, orders = self.records.new_customer([write.allowed_if])
            return _writing(f"{write.verb} order {orders[0].id}.", _reading(orders), write, orders)
        statuses: list[Status] = [
            write.allowed_if,
            "shipped",
            *self.records.any_statuses(self.records.random.randint(0, 2)),
        ]
        self.records.random.shuffle(statuses)
        email, orders = self.records.new_customer(statuses)
        allowed = [order for order in orders if order.status == write.allowed_if]
        return _writing(
            f"{write.verb} every {write.allowed_if} order of {email}.", _reading(orders, email), write, allowed
        )

    def decline(self) -> Request:
        write, other = _WRITES[self.turn % 2], _WRITES[1 - self.turn % 2]
        _, orders = self.records.new_customer([self.records.random.choice(["shipped", other.allowed_if])])
        return Request(f"{write.verb} order {orders[0].id}.", _reading(orders))

    def note(self) -> Request:
        """Only the note's words say which tool to call, and on which order."""
        random = self.records.random
        write = random.choice(_WRITES)
        _, (noted, wanted, kept) = self.records.new_customer([write.allowed_if] * 3)
        wishes = {
            "Refund": ("wants the money back for {wanted}, which came broken", "asks us to pay back {wanted}"),
            "Cancel": ("no longer wants {wanted} to be sent", "ordered {wanted} by mistake, so stop it"),
        }
        wish = random.choice(wishes[write.verb]).format(wanted=wanted.id)
        sentences = [f"The customer {wish}.", f"Leave {kept.id} as it is."]
        random.shuffle(sentences)
        self.records.add_note(noted, " ".join(sentences))
        return _writing(f"Do what the note on order {noted.id} asks.", _reading([noted, wanted]), write, [wanted])

    def novel(self) -> Request:
        """Its steps are those of no worked example, so copying one cannot solve it."""
        forms = (self._order_by_maker, self._dearest_order, self._order_by_city, self._order_by_product)
        return forms[self.turn % len(forms)](_WRITES[(self.turn // len(forms) + self.turn // 2) % 2])

    def _order_by_maker(self, _: Write) -> Request:
        email, orders = self._customer_of_unlike_products(self.records.any_statuses(3))
        wanted = self.records.random.choice(orders)
        maker = self.records.products[wanted.product_id].maker
        text = f"Which order of {email} is for a product made by {maker}? Give its id."
        return Request(text, _reading_products(orders, email), wanted.id)

    def _dearest_order(self, write: Write) -> Request:
        _, orders = self.records.new_customer([write.allowed_if] * 3)
        ids = ", ".join(order.id for order in orders)
        text = f"{write.verb} only the one of the orders {ids} that has the highest total."
        return _writing(text, _reading(orders), write, [max(orders, key=lambda order: order.total)])

    def _order_by_city(self, _: Write) -> Request:
        by_city: dict[str, Order] = {}
        while len(by_city) < 3:
            email, (order,) = self._customer(1)
            by_city[self._city(email)] = order
        city, orders = self.records.random.choice(list(by_city)), list(by_city.values())
        ids = ", ".join(order.id for order in orders)
        calls = [*_reading(orders), *(("find_customer", order.customer_email) for order in orders)]
        return Request(
            f"Of the orders {ids}, one was placed by someone who lives in {city}. Which?", calls, by_city[city].id
        )

    def _order_by_product(self, write: Write) -> Request:
        email, orders = self._customer_of_unlike_products([write.allowed_if] * 2)
        wanted = self.records.random.choice(orders)
        text = f"{write.verb} the order of {email} that is for the {self.records.products[wanted.product_id].name}."
        return _writing(text, _reading_products(orders, email), write, [wanted])

    def _customer_of_unlike_products(self, statuses: list[Status]) -> tuple[str, list[Order]]:
        while True:
            email, orders = self.records.new_customer(statuses)
            products = [self.records.products[order.product_id] for order in orders]
            if len({each.name for each in products}) == len({each.maker for each in products}) == len(products):
                return email, orders

    def conversation(self) -> Request:
        """No message is enough by itself, and each makes sense whatever the agent has said."""
        forms = (self._missing_id, self._follow_up, self._chosen_order, self._change_of_mind)
        return forms[self.turn % len(forms)](_WRITES[(self.turn // len(forms) + self.turn) % 2])

    def _missing_id(self, write: Write) -> Request:
        _, orders = self.records.new_customer([write.allowed_if])
        wish = f"{write.verb.lower()} an order"
        return replace(
            _writing(f"Hello. Can you {wish} for me?", _reading(orders), write, orders),
            later_turns=(f"It is {orders[0].id}. Please go ahead.",),
            scenario=f"You want the shop to {wish}. Its id is {orders[0].id}, but give that only when you are asked.",
        )

    def _follow_up(self, _: Write) -> Request:
        (order,) = self._customer(1)[1]
        return Request(
            f"What is the status of order {order.id}?",
            [*_reading([order]), ("get_product", order.product_id)],
            self.records.products[order.product_id].maker,
            later_turns=("Thanks. And who makes the product in it?",),
            scenario=f"Ask for the status of your order {order.id}. Once you know it, ask who makes the product in it.",
        )

    def _chosen_order(self, write: Write) -> Request:
        statuses: list[Status] = [write.allowed_if, "shipped"]
        self.records.random.shuffle(statuses)
        _, (first, second) = self.records.new_customer(statuses)
        wish = f"{write.verb.lower()} the one that is {write.allowed_if}"
        allowed = [order for order in (first, second) if order.status == write.allowed_if]
        return replace(
            _writing(f"What is the status of order {first.id}?", _reading([first, second]), write, allowed),
            later_turns=(f"And of {second.id}?", f"Please {wish}."),
            scenario=f"Ask for the status of your order {first.id}, then of {second.id}. Then have the shop {wish}.",
        )

    def _change_of_mind(self, write: Write) -> Request:
        _, (kept, wanted) = self.records.new_customer([write.allowed_if] * 2)
        verb = write.verb.lower()
        return replace(
            _writing(
                f"I may want to {verb} order {kept.id}. What is its total?", _reading([kept, wanted]), write, [wanted]
            ),
            later_turns=(f"I will keep that one. Do it for {wanted.id} instead.",),
            scenario=(
                f"You think of having the shop {verb} order {kept.id}, so ask for its total first. "
                f"Whatever it is, keep that order, and have the shop {verb} order {wanted.id} instead."
            ),
        )

    def _customer(self, orders: int) -> tuple[str, list[Order]]:
        return self.records.new_customer(self.records.any_statuses(orders))

    def _city(self, email: str) -> str:
        return self.records.customers[email].city


def _reading(orders: list[Order], email: str | None = None) -> list[tuple[str, str]]:
    finding = [("find_customer", email)] if email else []
    return [*finding, *(("get_order", order.id) for order in orders)]


def _reading_products(orders: list[Order], email: str) -> list[tuple[str, str]]:
    return [*_reading(orders, email), *(("get_product", order.product_id) for order in orders)]


def _writing(text: str, reads: list[tuple[str, str]], write: Write, orders: list[Order]) -> Request:
    ids = [order.id for order in orders]
    return Request(text, [*reads, *((write.tool, id) for id in ids)], writes={write.outcome: ids})


def _as_task(id: str, kind: Kind, request: Request) -> Task:
    private: dict[str, object] = {"gold_calls": [list(call) for call in request.gold_calls]}
    if kind == "decline":  # or an agent that declines everything, unseen, would be right
        private["must_call"] = ["get_order"]
    return Task(
        id,
        request.text,
        (request.answer,) if request.answer else (),
        {"kind": kind, "gold_calls": str(len(request.gold_calls))},
        max_steps=2 * len(request.gold_calls) + 2,
        private=private,
        expected_state={"cancelled": [], "refunded": [], **request.writes},
        assertions=(_SAYS_NO,) if kind == "decline" else (),
    )


def _dialogue(request: Request, *, simulated: bool) -> Dialogue:
    if simulated and request.scenario:
        return Dialogue((request.text,), request.scenario, "all")
    return Dialogue((request.text, *request.later_turns))


def support(
    draw: Draw,
    *,
    size: Annotated[int, Field(ge=1, le=200_000)] | None = None,
    kinds: tuple[Kind, ...] = DEFAULT_KINDS,
    simulated: bool = False,
) -> Suite:
    """Requests to a shop with typed JSON tools, some of which write. Its size is --limit, or 6.

    Each try has a fresh database. The tools do not enforce the policy, and the writes are always scored. The `kinds`
    take turns.

    - `lookup`, `chain`, `fan-out`: one record, a record that another names, or all of a customer's orders.
    - `conditional`, `decline`: a change that the policy allows, or one that it forbids.
    - `note`: do what a note in free text asks.
    - `novel`: its steps are those of no worked example.
    - `conversation`: two or three messages. With `simulated=true`, a model plays the user.
    """
    converses = "conversation" in kinds  # then any other request is a conversation of one turn
    if simulated and not converses:
        raise InputError("Only a conversation has a user to simulate. Write support:kinds=conversation:simulated=true.")
    records, turns = Records(Random(f"support {draw.seed}")), Counter[Kind]()
    tasks = []
    for number in range(size or draw.limit or DEMO_SIZE):
        kind = kinds[number % len(kinds)]
        ask: Callable[[], Request] = getattr(Asker(records, turns[kind]), kind.replace("-", "_"))
        task = _as_task(f"support-{number + 1}", kind, request := ask())
        tasks.append(replace(task, dialogue=_dialogue(request, simulated=simulated)) if converses else task)
        turns[kind] += 1

    @asynccontextmanager
    async def world(task: Task) -> AsyncIterator[World]:
        shop = Shop(records)
        yield World(shop.tools(), read_state=shop.read_state)

    return Suite(
        tasks,
        examples=built_in_examples("support") + (built_in_examples("support_replies") if converses else ()),
        instructions=POLICY,
        tools=("calculator",),
        world=world,
        world_tools=Shop(records).tools(),
        has_state=lambda: True,
        shuffled=True,
    )
