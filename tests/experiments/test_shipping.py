"""`planfirst.Agent`: the agent that was measured, in a service."""

import asyncio
import gc
import json
import re
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

import planfirst
from planfirst.agents.registry import AGENTS
from tests.conftest import many_tasks, traces, wait_until
from tests.scripted import atlas_reader, by_role, calls, completion, error, in_turn, last, role_of, tokens

QUESTION = "When was Velm founded?"
TOOLS = '''
def search(title: str) -> dict:
    """Finds a town."""
    return {"founded": 1802, "notes": "long " * 99}
'''


def searches_once(body):
    role, has_searched = role_of(body), "founded" in last(body).replace(QUESTION, "")
    if "temperature" in body:
        return error(400, "temperature is not supported")
    if role in ("draft", "reviser"):
        return json.dumps({"answer": "1802", "missing": "", "superfluous": "", "queries": ["Velm"], "citations": []})
    first = {
        "planner": "#E1 = search[Velm]\n",
        "react": "Thought: Look.\nAction: search[Velm]",
        "functions": calls(("search", {"title": "Velm"})),
        "codeact": "```python\nprint(search('Velm'))\n```",
        "script": "```python\nprint(search('Velm').founded)\n```",
    }
    if role in first and not has_searched:
        return first[role]
    return {"react": "Action: Finish[1802]", "review": "yes"}.get(role, "Answer: 1802")


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("name", AGENTS)
def test_the_shipped_agent_sends_the_requests_that_the_measured_one_did(compare, server, name, api):
    Path("tools.py").write_text(TOOLS)
    Path("rules.txt").write_text("Be brief.")
    name += ":samples=2" if "cot-sc" in name else ""
    given = {"tools": "tools.py", "instructions": "rules.txt", "observation_limit": 60, "api": api, "price": "1,2"}
    run = compare(searches_once, agents=name, **given)
    measured, row = (
        Counter(json.dumps(body) for body in server.sent if "temperature" not in body),
        run.episodes().iloc[0],
    )
    Path("tasks.jsonl").unlink()
    server.reset()
    with run.agent(name) as agent:
        result = agent.run_sync(QUESTION)
    assert Counter(map(json.dumps, server.sent)) == measured
    assert (result.text, result.status) == ("1802", row["status"])
    for figure in ("input_tokens", "output_tokens", "cost_usd"):
        assert getattr(result, figure) == pytest.approx(row[figure])


def test_an_agent_that_is_made_from_settings_sends_them_too(compare, ship, server):
    Path("tools.py").write_text(TOOLS)
    Path("page.txt").write_text("Velm is a town.")
    given = {"tools": "tools.py", "corpus": "page.txt", "shots": 1, "max_tokens": 77}
    compare(searches_once, agents="rewoo:serial=true", **given)
    measured = list(server.sent)
    server.reset()
    ship("rewoo:serial=true", **given).run_sync(QUESTION)
    assert server.sent == measured


def test_it_keeps_the_stored_prompts_after_an_upgrade_and_a_suites_documents(compare, server, upgrade):
    run = compare(atlas_reader(), tasks="atlas", limit=1, agents="react")
    (trace,), measured = traces(run), list(server.sent)
    upgrade()
    server.reset()
    with run.agent("react") as agent:
        assert agent.run_sync(next(iter(run._results.tasks.values())).question).text == trace.answer
    assert server.sent == measured


def test_a_change_since_it_was_measured_is_warned_of(compare):
    Path("tools.py").write_text(TOOLS)
    run = compare(agents="direct", tools="tools.py")
    Path("tools.py").write_text(TOOLS.replace("1802", "1803"))
    with pytest.warns(UserWarning, match="not quite the one that was measured: the code or options of --tools"):
        run.agent("direct").close()


def test_the_recommendation_prints_code_that_runs(compare, cli, capsys):
    run = compare(in_turn("x"), tasks=many_tasks(30), agents="direct,cot", out="runs/monday", margin=50, report=True)
    shown = cli("report", "runs/monday", "--details").out
    code = re.search(r"To ship it:\n((?: {4}.*\n)+)", shown)[1].replace("    ", "")
    assert 'planfirst.load("runs/monday").agent("direct")' in code
    assert code.splitlines()[1] in (run.folder / "summary.md").read_text()
    exec(code, {"question": QUESTION})
    assert capsys.readouterr().out == "x\n"


def test_what_cannot_be_shipped_is_refused(compare, ship):
    def weather(city: str): ...

    run = compare(agents="direct", tools=[weather])
    for make, message in [
        (lambda: run.agent("direct"), "Give them again"),
        (lambda: run.agent("rewoo", tools=[weather]), "Choose from: direct"),
        (lambda: compare(tasks="support", limit=1, agents="direct").agent("direct"), "belong to its tasks"),
        (lambda: ship("reflexion:evaluator=gold"), "gold answer|right answer"),
        (lambda: ship("react,rewoo"), "one architecture"),
        (lambda: ship(faults="error"), "setting for an agent"),
        (lambda: ship(budget=1), "needs a price"),
        (lambda: ship().run_sync(" "), "not empty"),
    ]:
        with pytest.raises(planfirst.InputError, match=message):
            make()


def test_it_pins_nothing_resets_nothing_and_makes_no_file(ship, server):
    looked_up, resets = [], []

    @planfirst.tool(read_only=True)
    def stock(item: str):
        looked_up.append(item)
        return len(looked_up)

    @planfirst.tool(stateful=True, reset=lambda: resets.append(1))
    def order(item: str): ...

    agent = ship("rewoo", by_role(planner="#E1 = stock[pen]", solver=last), tools=[stock, order])
    texts = [agent.run_sync(QUESTION).trace.tool_calls[0].text for _ in range(2)]
    assert (texts, len(server.requests), resets, list(Path().iterdir())) == (["1", "2"], 4, [], [])


def test_it_imports_neither_pandas_nor_matplotlib(compare, server):
    compare(agents="rewoo", out="run")
    code = f"""
import sys, planfirst
planfirst.Agent("react", model="m", base_url={server.url!r}, tools=["calculator"]).run_sync("Why?")
planfirst.Agent.from_run("run", "rewoo").run_sync("Why?")
print({{"pandas", "matplotlib"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("set()\n", "")


def test_it_leaves_the_hosts_loop_alone_and_runs_async_tools_on_it(ship):
    async def main():
        loop = asyncio.get_running_loop()

        async def where() -> bool:
            return asyncio.get_running_loop() is loop

        agent = ship("rewoo", by_role(planner="#E1 = where[]", solver="x"), tools=[where])
        results = await asyncio.gather(*(agent.run(QUESTION) for _ in range(20)))
        assert {result.trace.tool_calls[0].text for result in results} == {"true"}
        assert (loop.get_task_factory(), asyncio.all_tasks()) == (None, {asyncio.current_task()})
        assert agent.run_sync(QUESTION).text == "x"

    asyncio.run(main())


def test_a_cancelled_request_stops_its_call_and_the_next_one_works(ship, server):
    async def main():
        agent = ship(script=lambda body: asyncio.Event().wait() if "slow" in last(body) else "x")
        request = asyncio.create_task(agent.run("slow"))
        await asyncio.to_thread(wait_until, lambda: server.in_flight)
        request.cancel()
        with pytest.raises(asyncio.CancelledError):
            await request
        await asyncio.to_thread(wait_until, lambda: not server.in_flight)
        assert (await agent.run("quick")).text == "x"

    asyncio.run(main())


def test_each_request_has_its_own_limits(ship, server):
    step = completion("Action: LLM[more]", usage=tokens(1, 100))
    agent = ship("react", in_turn(step), price="0,100", max_tokens=100, budget=0.045)
    for budget, spent in [(None, 0.04), (None, 0.04), (0.025, 0.02)]:
        result = agent.run_sync(QUESTION, budget=budget)
        assert (result.status, result.text, result.cost_usd) == ("over_budget", "", pytest.approx(spent))
    server.script = lambda body: asyncio.Event().wait()
    assert agent.run_sync(QUESTION, timeout=0.1).status == "timeout"


def test_a_call_that_is_cut_off_is_not_shown_as_free(ship, server):
    agent = ship(script=lambda body: asyncio.Event().wait(), price="0,1000", max_tokens=10)

    async def cancelled():
        request = asyncio.create_task(agent.run(QUESTION))
        await asyncio.to_thread(wait_until, lambda: server.requests)
        request.cancel()
        try:
            await request
        except asyncio.CancelledError as error:
            return error.result

    result = asyncio.run(cancelled())
    assert (result.cost_usd, result.possibly_billed_usd) == (0, pytest.approx(0.02)), "10 tokens, in the dearest tier"


def test_an_endpoints_failure_is_a_status(ship):
    result = ship(script=in_turn(error(401, "Invalid API key"))).run_sync(QUESTION)
    assert (result.status, "OPENAI_API_KEY" in result.detail) == ("model_error", True)


def test_an_agent_that_is_dropped_leaves_no_thread(server):
    before = set(threading.enumerate())
    agent = planfirst.Agent("direct", model="m", base_url=server.url)
    (thread,) = set(threading.enumerate()) - before
    del agent
    gc.collect()
    thread.join(10)
    assert not thread.is_alive()


def test_an_agent_from_a_simulated_world_keeps_its_settings_with_real_tools(compare, server, shop):
    run = compare(lambda body: "Action: Finish[x]", tasks="support", limit=1, agents="react", temperature=0.3)
    with pytest.warns(UserWarning, match="not quite the one"):
        agent = run.agent("react", tools=shop.tools)
    with agent:
        assert agent.run_sync("Is it here?").text == "x"
    system = server.requests[-1]["messages"][0]["content"]
    assert (server.requests[-1]["temperature"], "Only a pending" in system, "add_note" in system) == (0.3, True, True)
