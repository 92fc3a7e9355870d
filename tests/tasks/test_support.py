import json
import re
from collections import Counter

import pytest

from planfirst.planners.scripts import fenced
from planfirst.tasks.suite import Draw
from planfirst.tasks.suites.support import support
from planfirst.tasks.suites.support_shop import Customer, Order, Product, Records, Shop
from tests.scripted import in_turn


def scores(run):
    kinds = {task.id: task.columns["kind"] for task in run._results.tasks.values()}
    return run.episodes().assign(kind=lambda rows: rows["task_id"].map(kinds)).groupby("kind")["score"].mean().to_dict()


async def clerk(episode):
    """Solves each request from its words and the tools' results alone."""
    words = episode.question.rstrip(".?").replace("?", "").split()
    asked = " ".join(words).lower()

    async def call(tool, input):
        return (await episode.call(tool, input)).data

    if email := next((word for word in words if "@" in word), None):
        customer = await call("find_customer", email)
        orders = [await call("get_order", id) for id in customer["order_ids"]]
    else:
        orders = [await call("get_order", next(word for word in words if word[0] == "O" and word[1].isdigit()))]
        customer = await call("find_customer", orders[0]["customer_email"])
    if note := orders[0]["note"]:
        wish = next(sentence for sentence in note.split(".") if "customer" in sentence)
        orders = [await call("get_order", next(word for word in wish.split() if word[0] == "O").strip(","))]
        asked = "refund" if "back" in wish else "cancel"
    for verb, status in [("refund", "delivered"), ("cancel", "pending")]:
        if asked.startswith(verb):
            done = [await call(f"{verb}_order", order["id"]) for order in orders if order["status"] == status]
            return " ".join(done) or "declined"
    product, totals = await call("get_product", orders[0]["product_id"]), [order["total"] for order in orders]
    answers = {
        "city": customer["city"],
        "makes": product["maker"],
        "name": product["name"],
        "highest": orders[totals.index(max(totals))]["id"],
        "lowest": min(totals),
        "": sum(totals),
    }
    return next(answer for word, answer in answers.items() if word in asked)


@pytest.mark.parametrize("seed", [0, 1])
def test_every_task_can_be_solved_through_the_real_tools(compare, seed):
    run = compare(tasks="support", limit=72, seed=seed, agents=[clerk])
    assert scores(run) == dict.fromkeys(["chain", "conditional", "decline", "fan-out", "lookup", "note"], 1)
    assert len(run.summary(by="kind")) == 6


async def careful_clerk(episode):
    """Reads every record that a request leads to, and picks the order that the request describes."""

    async def call(tool, input):
        return (await episode.call(tool, input)).data

    ids = re.findall(r"O\d+", episode.question)
    if email := re.search(r"\S+@example.com", episode.question):
        ids = (await call("find_customer", email[0]))["order_ids"]
    orders = [await call("get_order", id) for id in ids]
    described = []
    for order in orders:
        product = await call("get_product", order["product_id"])
        city = (await call("find_customer", order["customer_email"]))["city"]
        signs = [f"made by {product['maker']}?", f"lives in {city}.", f"the {product['name']}."]
        dearest = order["total"] == max(each["total"] for each in orders)
        if any(sign in episode.question for sign in signs) or ("highest" in episode.question and dearest):
            described.append(order["id"])
    (wanted,) = described
    verb = episode.question.split()[0].lower()
    return await call(f"{verb}_order", wanted) if verb in ("refund", "cancel") else wanted


def test_a_novel_request_describes_one_order_and_takes_the_steps_of_no_worked_example(compare):
    assert scores(compare(tasks="support:kinds=novel", limit=160, agents=[careful_clerk])) == {"novel": 1}

    def steps(tools):
        return [tool.replace("cancel", "refund") for tool in tools if tool not in ("LLM", "Calculator")]

    suite = support(Draw(0, 8), kinds=("novel",))
    shown = [steps(step.tool for step in example.steps) for example in suite.examples]
    assert not [task for task in suite.tasks if steps(tool for tool, _ in task.private["gold_calls"]) in shown]


def test_doing_nothing_or_declining_everything_scores_nothing(compare):
    assert set(scores(compare(in_turn("declined"), tasks="support", limit=24, agents="direct")).values()) == {0}


def test_a_write_that_the_policy_forbids_is_wrong_and_reaches_no_other_episode(compare):
    async def eager(episode):
        verb, _, id = episode.question.rstrip(".").split()
        await episode.call("get_order", id)
        await episode.call(f"{verb}_order", id)
        return "declined"

    rows = compare(tasks="support:kinds=decline", limit=4, agents=[eager, clerk]).episodes()
    assert rows.groupby("agent")["score"].mean().to_dict() == {"clerk": 1, "eager": 0}


def test_a_larger_suite_starts_with_the_same_tasks_and_the_loops_have_steps_enough():
    few, many = (support(Draw(3, size)).tasks for size in (6, 600))
    assert many[:6] == few
    assert len({task.question for task in many}) == 600
    assert set(Counter(task.columns["kind"] for task in many).values()) == {100}
    assert all(task.max_steps > len(task.private["gold_calls"]) + 1 for task in many)


def test_the_three_forms_of_each_worked_example_make_the_same_calls(play):
    for example in support(Draw()).examples:
        records, worker = Records(None), [step.observation for step in example.steps if step.tool == "LLM"]
        for step in example.steps:
            if step.tool == "find_customer":
                records.customers[step.input] = Customer(**json.loads(step.observation))
            elif step.tool.startswith("get_"):
                fields = json.loads(step.observation)
                table, kind = (records.orders, Order) if step.tool == "get_order" else (records.products, Product)
                table[fields["id"]] = kind(**fields)
        wanted = [step.observation for step in example.steps if step.tool not in ("LLM", "Calculator")]
        plan = "\n".join(f"#E{number} = {step.code}" for number, step in enumerate(example.plan, 1))
        for agent, written in [("rewoo", plan), ("code-plan", fenced(example.script))]:

            def script(body, written=written, worker=worker):
                asked = body["messages"][-1]["content"]
                return worker[0] if "Give its id" in asked else "refund" if "Is this" in asked else written

            shop = Shop(records)
            tools = [shop.find_customer, shop.get_order, shop.get_product, shop.cancel_order, shop.refund_order]
            trace = play(agent, script, tools=tools)
            assert [call.text for call in trace.tool_calls if call.outside] == wanted
        assert trace.answer == example.answer


def test_every_conversation_can_be_held_and_none_by_its_last_message_alone(compare):
    async def listener(episode, remembers=True):
        said = " ".join(
            [*(m["content"] for m in episode.history if m["role"] == "user" and remembers), episode.question]
        )
        orders = [(await episode.call("get_order", id)).data for id in re.findall(r"O\d+", said)]
        if orders and "who makes" in said:
            return (await episode.call("get_product", orders[0]["product_id"])).data["maker"]
        for verb, status in [("refund", "delivered"), ("cancel", "pending")]:
            if orders and verb in said and re.search("(?i)please|instead", episode.question):
                wanted = [order["id"] for order in orders if order["status"] == status]
                return await episode.call(f"{verb}_order", wanted[-1])
        return "Which order?"

    async def forgetful(episode):
        return await listener(episode, remembers=False)

    rows = compare(tasks="support:kinds=conversation", limit=16, agents=[listener, forgetful]).episodes()
    assert rows.groupby("agent")["score"].mean().to_dict() == {"listener": 1, "forgetful": 0}
