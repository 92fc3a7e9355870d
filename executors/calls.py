"""Make the calls that an agent asks for at one time."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from planfirst.episode import Episode
from planfirst.tool_caller import Call
from planfirst.toolspec import PageState
from planfirst.trace import ToolCall
from planfirst.util.gathering import gather_all

Foresight = Callable[[], Awaitable[list[Call]]]  # gives the later calls whose arguments are known already


async def nothing_later() -> list[Call]:
    return []


@dataclass
class Caller:
    """One line of work, with the page that it has left open."""

    episode: Episode
    step: str = ""
    page: PageState = field(default_factory=PageState)
    later_steps: Foresight = nothing_later

    async def call_all(self, calls: Sequence[Call], rest_of_step: Foresight = nothing_later) -> list[ToolCall]:
        """They run in parallel, unless one writes or reads the page."""
        tools = [self.episode.find_tool(name) for name, _ in calls]
        if any(tool.needs_approval for tool in self.episode.tools):
            await self._ask_approval(calls, rest_of_step, writes=any(tool and tool.may_write for tool in tools))
        if len(calls) < 2 or any(tool and tool.is_ordered for tool in tools):
            return [await self._call(call, self.page) for call in calls]
        pages = [PageState() for _ in calls]
        results = await gather_all(self._call(call, page) for call, page in zip(calls, pages, strict=True))
        # The page left open is the last one written, not the last to arrive.
        self.page = next((page for page in reversed(pages) if page.sentences is not None), self.page)
        return results

    async def call_decided(self, calls: Sequence[Call]) -> list[ToolCall]:
        """Up to the first that no person has decided on, since those after it may rely on it."""
        tools, made = self.episode.parts.tools, []
        for call in calls:
            if not (asked := tools.needing_approval([call])) or tools.approvals.undecided(asked):
                break
            made.append(await self._call(call, self.page))
        return made

    async def _ask_approval(self, calls: Sequence[Call], rest_of_step: Foresight, *, writes: bool) -> None:
        """For all that is known together, and before the first write of any kind."""
        tools = self.episode.parts.tools
        is_first_write = writes and not tools.standing_writes
        if is_first_write or tools.approvals.undecided(tools.needing_approval(calls)):
            known = [*calls, *await rest_of_step(), *await self.later_steps()]
            tools.approvals.ask(tools.needing_approval(known), self.episode.parts.recorder)

    async def _call(self, call: Call, page: PageState) -> ToolCall:
        return await self.episode.call(*call, page=page, step=self.step)
