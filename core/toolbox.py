"""One episode's tools: find one, read its input, and pass its call through the wrappers."""

from collections.abc import Mapping, Sequence
from typing import Any

from planfirst.arguments import read_arguments
from planfirst.chat_format import tool_definitions
from planfirst.errors import BadToolInput
from planfirst.secrecy import REDACTED
from planfirst.shared_state import Access, reset_tools
from planfirst.tool_use import Observed, Use
from planfirst.tool_wrappers import (
    InjectFault,
    KeepPageOpen,
    ShareResults,
    Show,
    TimeLimit,
    ToolBackend,
    Wrapper,
    begin,
    chain,
    notice_missing_data,
)
from planfirst.toolspec import Arguments, Fault, PageState, Result, Tool
from planfirst.util.values import LARGEST_VALUE


class Toolbox:
    def __init__(
        self,
        tools: Sequence[Tool],
        backend: ToolBackend,
        fault: Fault | None,
        timeout: float,
        observation_limit: int,
        retries: int = 0,
        pins_whole: bool = False,  # so that episodes with different observation limits can share a result
        watch: Wrapper | None = None,  # it sees each call as the agent does
        replay: Wrapper | None = None,  # it answers from recordings
        access: Access | None = None,  # to a state that other episodes share
    ) -> None:
        self._access = access
        self.tools = tools
        self.observation_limit = observation_limit
        self.retries = retries
        self.time_limit = TimeLimit(timeout)
        self._inject_fault = InjectFault(fault, timeout) if fault else None
        wrappers: list[Wrapper | None] = [
            access,
            watch,
            notice_missing_data,
            KeepPageOpen(fault),
            self._inject_fault,
            self.time_limit.keep_writes_in_order,
            Show(observation_limit) if pins_whole or replay else None,
            replay,
            ShareResults(backend),
            Show(LARGEST_VALUE if pins_whole or replay else observation_limit),
            begin,
            self.time_limit,
        ]
        self.observe = chain([wrapper for wrapper in wrappers if wrapper])

    def find(self, name: str) -> Tool | None:
        """By its own name, or else by the one that it has in native calls."""
        if found := next((tool for tool in self.tools if tool.name.casefold() == name.casefold()), None):
            return found
        offered = zip(self.tools, tool_definitions(self.tools), strict=True)
        return next((tool for tool, definition in offered if definition.name == name), None)

    async def reset(self) -> None:
        await self.time_limit.wait_for_writes()
        await reset_tools(tool for tool in self.tools if self._access is None or self._access.may_reset(tool))

    def read(self, name: str, given: str | Mapping[str, Any]) -> tuple[Tool, Arguments]:
        """Raises `BadToolInput` if there is no such tool, or the input does not fit it."""
        if (tool := self.find(name)) is None:
            names = ", ".join(tool.name for tool in self.tools) or "none"
            raise BadToolInput(f"There is no tool called {name}. The tools are: {names}.")
        arguments = read_arguments(tool, given)
        if tool.may_write and REDACTED in str(arguments):
            raise BadToolInput(f"{REDACTED} stands for a secret that was withheld, so it cannot be written anywhere.")
        return tool, arguments

    async def imitate_fault(self, name: str, arguments: Arguments, real: Observed) -> Observed | None:
        """Strike the result of a tool that an agent ran for itself. None if this fault cannot be imitated."""
        if self._inject_fault is None:
            return real

        async def result(_: Arguments) -> Result:
            return real.result

        async def observe(_: Use) -> Observed:
            return real

        tool = Tool(name, "", {}, result, "read_only", built_in=False)  # all that is touched is its result
        observed = await self._inject_fault(Use(tool, arguments, PageState()), observe)
        return None if observed.fault and not self._inject_fault.fault.can_be_imitated else observed
