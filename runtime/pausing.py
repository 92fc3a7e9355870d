"""A request that waits for approval, as JSON text, and how it goes on.

No coroutine is kept. The state holds every reply and tool result so far, and the agent is played again on those, up to
where it paused. So an architecture needs no code for pausing.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from planfirst.approval import Decision, PendingCall
from planfirst.conversation import Conversation
from planfirst.errors import InputError, Reason, RunStopped, unknown
from planfirst.messages import Reply
from planfirst.runtime.results import Write
from planfirst.tool_use import Observed
from planfirst.util.text import scrub

T = TypeVar("T")

VERSION = 1  # users keep states, so every later release must read this one
CATCH_UP_SECONDS = 60.0  # that a new call may wait for parallel branches to be played again

CHANGED = (
    "This agent does not do what it did before the pause, so its tools, options or code have changed. Nothing was run. "
    "Resume with the agent that paused, or ask again."
)

Approve = bool | str | Collection[str | PendingCall]


class State(BaseModel):
    """It holds neither the request's context nor any key."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")

    version: int = VERSION
    id: str = Field(default_factory=lambda: uuid4().hex)
    asked_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    architecture: str
    question: str
    earlier: Conversation | None
    had_context: bool = False
    spent_usd: float = 0.0
    calls: int = 0  # that have ended, of models and tools, but for those inside another
    replies: dict[str, Reply] = {}
    results: dict[str, Observed] = {}
    writes: list[Write] = []
    decisions: list[Decision] = []
    pending: list[PendingCall] = []

    @classmethod
    def read(cls, text: str | bytes) -> "State":
        fix = "Give the `state` of a result whose status is needs_approval, as it was."
        try:
            fields = json.loads(text)
            if fields["version"] > VERSION:
                raise InputError("This state was made by a later release of planfirst. Upgrade, to resume it.")
            state = cls.model_validate(fields)
        except (json.JSONDecodeError, UnicodeError, RecursionError, ValidationError, LookupError, TypeError):
            raise InputError(f"This is not the state of a paused request. {fix}") from None
        if not state.pending:
            raise InputError(f"Nothing in this state waits for approval. {fix}")
        return state

    def decide(self, approve: Approve, reason: str) -> None:
        """A call that is not approved is declined."""
        approved = _approved_ids(approve, [call.id for call in self.pending])
        for call in self.pending:
            self.decisions.append(Decision(call.tool, call.arguments, call.id in approved, scrub(reason or "")))
        self.pending = []


def _approved_ids(approve: Any, ids: list[str]) -> list[str]:
    """Strictly, since the text "false" and {"call_1": False} would both pass for a yes."""
    if isinstance(approve, bool):
        return ids if approve else []
    if isinstance(approve, Mapping) or not isinstance(approve, Iterable):
        raise InputError(f"approve={approve!r} is not valid. Give True, False, or a list of the calls' ids.")
    named = [getattr(call, "id", call) for call in ([approve] if isinstance(approve, str) else approve)]
    for id in named:
        if id not in ids:
            raise unknown("pending call", str(id), ids, "Or give approve=True or False.")
    return named


class Journal:
    """Gives back what the state holds, and adds to it what is new. Nothing new happens until all has been given."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._unplayed = {*state.replies, *state.results}
        self._calls_left = state.calls
        self._counts: Counter[str] = Counter()
        self._caught_up = asyncio.Event()
        self._check_caught_up()

    @property
    def is_replaying(self) -> bool:
        return not self._caught_up.is_set()

    def next_key(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name} #{self._counts[name]}"

    async def reply(self, key: str, fetch: Callable[[], Awaitable[Reply]], *, may_be_early: bool) -> Reply:
        return await self._once(self._state.replies, key, fetch, may_be_early)

    async def result(self, key: str, fetch: Callable[[], Awaitable[Observed]], *, may_be_early: bool) -> Observed:
        return await self._once(self._state.results, key, fetch, may_be_early)

    def count_call(self) -> None:
        if self.is_replaying:
            self._calls_left -= 1
            self._check_caught_up()
        else:
            self._state.calls += 1

    def _check_caught_up(self) -> None:
        if self._calls_left <= 0 and not self._unplayed:
            self._caught_up.set()

    async def _once(self, kept: dict[str, T], key: str, fetch: Callable[[], Awaitable[T]], may_be_early: bool) -> T:
        """A call `may_be_early` if it can run beside others. Any other new one shows that the agent has changed."""
        if key not in kept:
            try:
                async with asyncio.timeout(CATCH_UP_SECONDS if may_be_early else 0):
                    await self._caught_up.wait()
            except TimeoutError:
                raise RunStopped(Reason.USER_CODE, CHANGED) from None
            kept[key] = await fetch()
        self._unplayed.discard(key)
        return kept[key]
