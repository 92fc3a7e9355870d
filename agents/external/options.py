"""The options of `external`. They stand alone so that listing them loads no server."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from planfirst.agents.architecture import Count
from planfirst.spec import split_spec

EXTERNAL = "external"

HOW_TO_SHARE_TOOLS = (
    "To change that state, it must call the run's tools. They are an MCP server, whose address it is given in the "
    "environment variable PLANFIRST_MCP_URL. See docs/external.md."
)


@dataclass(frozen=True, kw_only=True)
class ExternalOptions:
    """The agent that you already have, unchanged: a function from question to answer, or any program."""

    call: str | None = None
    command: str | None = None
    python: str | None = None
    instructions: bool = False  # put the run's instructions above the question
    max_calls: Count = 50  # to the model, for one answer
    idle: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 120.0  # seconds with no request, before it is stopped
    fresh: bool = False  # a new process for each episode
    remembers: bool = False  # it keeps a conversation by itself, so it is given only the latest message
    drop: tuple[str, ...] = ()  # settings to take out of its requests
    embeddings: str | None = None  # the model that gets those, if the run's server should not


def is_external(label: str) -> bool:
    return split_spec(label)[0] == EXTERNAL
