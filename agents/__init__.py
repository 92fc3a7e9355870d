"""The architectures. Each is `async def agent(episode, *, options) -> answer`."""

from planfirst.agents.architecture import Architecture
from planfirst.agents.direct import direct
from planfirst.agents.react import react
from planfirst.agents.rewoo import rewoo

AGENTS = {
    "direct": Architecture(direct, lambda steps, _: (1, 1), uses_tools=False),
    "react": Architecture(react),
    "rewoo": Architecture(rewoo, lambda steps, _: (2, steps + 3)),
}
