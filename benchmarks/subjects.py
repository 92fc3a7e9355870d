"""The same work done four ways: `python subjects.py NAME URL MODEL EPISODES[,EPISODES...] AT_ONCE`.

It prints the processor time of each size.
The peers run in an environment of their own, so each way imports only what it needs.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

SYSTEM = "Write each step as Action: Tool[x]. " + "Use the tool to look things up, and keep each thought short. " * 8


async def lookup(key: str) -> str:
    """Looks a key up."""
    return f"The record under {key} says that the answer is 42. " + "It goes on about other things. " * 8


def _all(episode: Callable[[str], Awaitable[object]], episodes: int, at_once: int, client: Any = None) -> None:
    questions = (f"Item {number}?" for number in range(episodes))

    async def lane() -> None:
        for question in questions:
            await episode(question)

    async def lanes() -> None:
        async with client or nullcontext():
            await asyncio.gather(*(lane() for _ in range(at_once)))

    asyncio.run(lanes())


def bare(url: str, model: str, episodes: int, at_once: int) -> None:
    import openai

    client = openai.AsyncOpenAI(base_url=url, api_key="none")

    async def episode(question: str) -> None:
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        while True:
            reply = await client.chat.completions.create(model=model, messages=messages, stop=["\nObservation"])
            if "Finish[" in (text := reply.choices[0].message.content):
                return
            result = await lookup(text.partition("[")[2].rstrip("]"))
            messages += [{"role": "assistant", "content": text}, {"role": "user", "content": f"Observation: {result}"}]

    _all(episode, episodes, at_once, client)


def ours(url: str, model: str, episodes: int, at_once: int) -> None:
    import planfirst

    tasks = [(f"Item {number}?", "42") for number in range(episodes)]
    where = {"model": model, "base_url": url, "concurrency": at_once, "price": "1,4"}
    run = planfirst.compare(tasks=tasks, tools=[lookup], agents="react", faults="none", **where)
    assert run.summary()["accuracy"][0] == 1


def langgraph(url: str, model: str, episodes: int, at_once: int) -> None:
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import create_react_agent

    agent = create_react_agent(ChatOpenAI(model=model, base_url=url, api_key="none"), [lookup], prompt="Use the tool.")

    async def episode(question: str) -> None:
        assert len((await agent.ainvoke({"messages": [("user", question)]}))["messages"]) == 8

    _all(episode, episodes, at_once)


def inspect(url: str, model: str, episodes: int, at_once: int) -> None:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import exact
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef

    samples = [Sample(f"Item {number}?", target="42") for number in range(episodes)]
    solver = [use_tools(ToolDef(lookup, parameters={"key": "What to look up."})), generate()]
    (log,) = inspect_ai.eval(
        inspect_ai.Task(samples, solver=solver, scorer=exact()),
        model=f"openai-api/scripted/{model}",
        model_base_url=url,
        model_args={"api_key": "none"},
        max_connections=at_once,
        display="none",
    )
    assert log.status == "success", log.error


if __name__ == "__main__":
    name, url, model, sizes, at_once = sys.argv[1:]
    for episodes in sizes.split(","):
        started = time.process_time()
        globals()[name](url, model, int(episodes), int(at_once))
        print(time.process_time() - started)
