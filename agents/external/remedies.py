"""What to change when a model's server refuses the settings of an agent, and the agent does not recover."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from planfirst.errors import EpisodeEnded
from planfirst.models.apis.forwarding import own_setting_named

Body = dict[str, Any]

_ASKS_FOR_NO_EFFORT = re.compile(r"reasoning.effort to \W?none")


@dataclass(frozen=True)
class Remedy:
    needs_no_effort: bool = False
    drop: tuple[str, ...] = ()  # of the agent's own settings

    def apply(self, body: Body) -> Body:
        changed = {name: value for name, value in body.items() if name not in self.drop}
        return changed | {"reasoning_effort": "none"} if self.needs_no_effort else changed


async def find_remedy(body: Body, error: str, send: Callable[[Body], Awaitable[object]]) -> Remedy | None:
    """Change the request as each error asks, until the server takes it. So the advice has been seen to work."""
    remedy = Remedy()
    while True:
        if _ASKS_FOR_NO_EFFORT.search(error):
            if remedy.needs_no_effort:  # the run's own effort took its place
                return remedy
            remedy = replace(remedy, needs_no_effort=True)
        elif (name := own_setting_named(json.dumps(remedy.apply(body)), error)) and name not in remedy.drop:
            remedy = replace(remedy, drop=(*remedy.drop, name))
        else:
            return None
        try:
            await send(remedy.apply(body))
        except EpisodeEnded as ended:
            error = str(ended)
        else:
            return remedy
