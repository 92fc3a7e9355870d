"""The options of `external`. They stand alone so that listing them loads no server."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from planfirst.agents.architecture import Count
from planfirst.spec import split_spec

EXTERNAL = "external"

HOW_TO_SHARE_TOOLS = (
    "To change that state, it must call the run's tools. They are an MCP server, whose address it is given in the "
    "environment variable PLANFIRST_MCP_URL. See docs/agents.md."
)


@dataclass(frozen=True, kw_only=True)
class ExternalOptions:
    """The agent that you already have, unchanged: a function from question to answer, or any program.

    - `call`: `FILE.py:function` or `package.module:function`. It may be async.
    - `command`: a program that reads the question on standard input, and prints the answer.
    - `python`: that of the agent's own environment, 3.9 or later. It need not have planfirst.
    - `instructions=true`: put the run's instructions above the question. `instructions=FILE` puts that file there.
    - `max_calls`: the most model calls for one answer. It may make 20 times as many to the run's tools.
    - `idle`: after so many seconds with no request, it counts as hung.
    - `fresh=true`: a new process for each episode, for an agent that remembers earlier questions.
    - `remembers=true`: it keeps a conversation by itself, so it is given only the latest message.
    - `drop=NAME+NAME`: settings to take out of its requests, such as a `stop` that the model refuses.
    - `embeddings=MODEL`: where its embeddings go, if the run's server should not get them.
    """

    call: str | None = None
    command: str | None = None
    python: str | None = None
    instructions: bool = False
    max_calls: Count = 50
    idle: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 120.0
    fresh: bool = False
    remembers: bool = False
    drop: tuple[str, ...] = ()
    embeddings: str | None = None


def is_external(label: str) -> bool:
    return split_spec(label)[0] == EXTERNAL
