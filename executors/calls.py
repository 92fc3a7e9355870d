"""Make the calls that an agent asks for at one time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from planfirst.episode import Episode
from planfirst.toolspec import PageState
from planfirst.trace import ToolCall
from planfirst.util.gathering import gather_all

Call = tuple[str, str | Mapping[str, Any]]  # a tool's name, and its input


@dataclass
class Caller:
    """One line of work, with the page that it has left open."""

    episode: Episode
    step: str = ""
    page: PageState = field(default_factory=PageState)

    async def call_all(self, calls: Sequence[Call]) -> list[ToolCall]:
        """They run in parallel, unless one writes or reads the page."""
        tools = [self.episode.find_tool(name) for name, _ in calls]
        if len(calls) < 2 or any(tool and tool.is_ordered for tool in tools):
            return [await self._call(call, self.page) for call in calls]
        pages = [PageState() for _ in calls]
        results = await gather_all(self._call(call, page) for call, page in zip(calls, pages, strict=True))
        # The page left open is the last one written, not the last to arrive.
        self.page = next((page for page in reversed(pages) if page.sentences is not None), self.page)
        return results

    async def _call(self, call: Call, page: PageState) -> ToolCall:
        return await self.episode.call(*call, page=page, step=self.step)
