import pytest

import planfirst
from tests.scripted import by_role

LOOK, DONE = "Action: Search[Velm]", "Action: Finish[1802]"


@planfirst.tool(read_only=True)
def search(title: str) -> str:
    if title == "broken":
        raise OSError("down")
    return f"{title} was founded in 1802."


@pytest.fixture
def run(play):
    return lambda agent, tools=(search,), **scripts: play(
        agent, by_role(**scripts), tools=list(tools), concurrency=1, max_steps=4
    )


def roles(trace):
    return " ".join(call.role for call in trace.model_calls)
