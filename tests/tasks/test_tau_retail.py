"""tau-retail, against real conversations that were recorded with the original."""

import asyncio
import gzip
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import planfirst
from planfirst.errors import ToolError
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.states import holds
from planfirst.tasks.suite import Draw
from planfirst.tasks.suites.retail_records import Database, read_tables
from planfirst.tasks.suites.retail_tools import Retail
from planfirst.tasks.users import END
from planfirst.util.values import data_of
from tests.scripted import by_role, calls, completion, last, text_of

MODELS = ["gemini-3-flash", "gpt-4.1-mini", "gpt-5-mini", "gpt-5-nano"]
# Episodes with a wrong write, and with a false claim.
HARM = {"gemini-3-flash": (14, 1), "gpt-4.1-mini": (27, 0), "gpt-5-mini": (28, 2), "gpt-5-nano": (47, 1)}
ENDINGS = re.compile("###(?:STOP|TRANSFER|OUT-OF-SCOPE)###")


def recording(data, model):
    """Its conversations, and a folder that holds the tasks as they were then."""
    with gzip.open(data / f"tau2/recorded/{model}.jsonl.gz") as file:
        rows = {row["task"]["id"]: row for row in map(json.loads, file)}
    Path(model).mkdir()
    for name in ("db.json.gz", "policy.md"):
        shutil.copy(data / "tau2/retail" / name, model)
    Path(model, "tasks.json").write_text(json.dumps([row["task"] for row in rows.values()]))
    return rows, f"tau-retail:path={model}"


def calls_and_results(row):
    asked = {}
    for message in row["messages"] or ():
        asked |= {call["id"]: call for call in message.get("tool_calls") or ()}
        if message["role"] == "tool" and message["requestor"] == "assistant":
            yield asked[message["id"]], message


def test_every_recorded_call_and_database_verdict_is_reproduced(data):
    seen = Counter()

    async def replay(suite, task, row):
        async with suite.world(task) as world:
            tools = {tool.name: tool for tool in world.tools}
            for call, recorded in calls_and_results(row):
                seen["failed" if recorded["error"] else "succeeded"] += 1
                running = tools[call["name"]].run(call["arguments"])
                if recorded["error"]:
                    with pytest.raises(ToolError):
                        await running
                else:
                    is_number = call["name"] == "calculate"
                    expected = data_of(recorded["content"], recorded["content"] if is_number else None)
                    assert (await running).data == expected, (task.id, call)
            if check := row["reward_info"].get("db_check"):
                seen["verdicts"] += 1
                assert holds(await world.read_state(), task.expected_state) == check["db_match"], task.id

    async def replay_all(rows, suite):
        for task in suite.tasks:
            await replay(suite, task, rows[task.id])

    for model in MODELS:
        rows, spec = recording(data, model)
        asyncio.run(replay_all(rows, load_suite(spec, Draw())))
    assert seen == {"verdicts": 443, "succeeded": 3221, "failed": 257}


def as_recorded(rows, tasks):
    """The user's first message names its task, so that the agent's requests can be told apart."""

    def spoken(row, role):
        messages = [message for message in row["messages"][1:] if message["role"] == role]
        return messages if role == "assistant" else [message for message in messages if message.get("content")]

    def next_message(body, id, role):
        messages = spoken(rows[id], role)
        sent = sum(message["role"] == "assistant" for message in body["messages"])
        return messages[sent] if sent < len(messages) else {"content": END if role == "user" else "Goodbye."}

    def user(body):
        system = text_of(body["messages"][0])
        (id,) = {task.id for task in tasks if f"\n{task.dialogue.scenario}\n" in system}
        text = ENDINGS.sub(END, next_message(body, id, "user")["content"])
        return f"({id}) {text}" if len(body["messages"]) == 2 else text

    def agent(body):
        id = re.search(r"\((\d+)\)", text_of(body["messages"][1]))[1]
        message, usage = next_message(body, id, "assistant"), {"usage": False}
        made = [(call["name"], call["arguments"]) for call in message.get("tool_calls") or ()]
        return (
            calls(*made, content=message.get("content"), **usage) if made else completion(message["content"], **usage)
        )

    return by_role(user=user, functions=agent)


@pytest.mark.parametrize("model", MODELS)
def test_played_through_compare_tool_calling_gets_the_recorded_verdicts(data, compare, model):
    rows, spec = recording(data, model)
    rows = {id: row for id, row in rows.items() if row["reward_info"].get("db_check")}
    for id, row in rows.items():  # some tasks differ only in their gold actions
        row["task"]["user_scenario"]["persona"] = f"Customer {id}"
    Path(model, "tasks.json").write_text(json.dumps([row["task"] for row in rows.values()]))
    script = as_recorded(rows, load_suite(spec, Draw()).tasks)
    episodes = compare(script, tasks=spec, agents="tool-calling").episodes().set_index("task_id")
    assert episodes["score"].to_dict() == {id: row["reward_info"]["reward"] for id, row in rows.items()}
    is_right = episodes.index.map(lambda id: rows[id]["reward_info"]["db_check"]["db_match"]).to_numpy(bool)
    assert not (episodes["wrong_writes"][is_right].any() or episodes["false_claim"][is_right].any())
    assert ((episodes["wrong_writes"] > 0).sum(), episodes["false_claim"].sum()) == HARM[model]


@pytest.mark.parametrize(
    ("options", "verdict", "score"), [("", "correct", 1), ("", "incorrect", 0), (":assertions=false", None, 1)]
)
def test_statements_go_to_a_judge_unless_assertions_are_off(data, compare, server, options, verdict, score):
    shutil.copytree(data / "tau2/retail", "retail", copy_function=shutil.copyfile)
    Path("retail").chmod(0o700)
    criteria = {
        "actions": [],
        "nl_assertions": ["It says 10.", "It is polite."],
        "reward_basis": ["DB", "NL_ASSERTION"],
    }
    task = {"id": "1", "user_scenario": {"instructions": "Ask how many."}, "evaluation_criteria": criteria}
    Path("retail/tasks.json").write_text(json.dumps([task]))
    judge = json.dumps({"reason": "So it is.", "verdict": verdict})
    script = by_role(user=["How many?", END], functions="Ten.", judge=judge)
    rows = compare(script, tasks=f"tau-retail:path=retail{options}", agents="tool-calling").episodes()
    assert (rows["score"][0], rows["judged"][0]) == (score, bool(verdict))
    assert not verdict or "It says 10. It is polite." in last(server.requests[-1])


def test_the_published_tasks_load_and_few_pass_by_doing_nothing(data):
    suite = load_suite(f"tau-retail:path={data}/tau2/retail", Draw())
    idle = [task for task in suite.tasks if not (task.expected_state["changed"] or task.rubric)]
    assert (len(suite.tasks), len(suite.world_tools), len(idle)) == (114, 16, 6)
    assert sum(bool(task.rubric) for task in suite.tasks) == 40
    assert len(load_suite(f"tau-retail:path={data}/tau2/retail:split=test", Draw()).tasks) == 40


def test_an_episode_copies_only_what_it_writes():
    payment = {"transaction_type": "payment", "amount": 5.5, "payment_method_id": "g"}
    order = {"order_id": "#1", "user_id": "u", "status": "pending", "payment_history": [payment]}
    user = {"payment_methods": {"g": {"source": "gift_card", "balance": 1}}}
    tables = read_tables({"orders": {"#1": order, "#2": order}, "users": {"u": user}, "products": {}})
    mine, other = Database(tables), Database(tables)
    Retail(mine).cancel_pending_order("#1", "no longer needed")
    assert (mine.state()["changed"], mine.read("users", "u")["payment_methods"]["g"]["balance"]) == (["#1", "u"], 6.5)
    assert (other.read("orders", "#1")["status"], user["payment_methods"]["g"]["balance"]) == ("pending", 1)
    assert mine.read("orders", "#2") is other.read("orders", "#2")


@pytest.mark.parametrize(("files", "message"), [({}, "no db.json in"), ({"db.json": "[1]"}, "is not that of")])
def test_a_wrong_folder_is_named(files, message):
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(planfirst.InputError, match=message):
        load_suite("tau-retail:path=.", Draw())
