"""Get one reply from one model: within the limits, with retries, and adapted to the server's quirks."""

import asyncio
import random
import warnings
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from planfirst.errors import EpisodeEnded, ModelError, Reason, RunStopped, Status
from planfirst.messages import LineListener, Reply, Request, Usage
from planfirst.models.adaptation import Adapter, is_outdated, unfair_change, with_smaller_cap
from planfirst.models.apis.forwarding import own_setting_named
from planfirst.models.apis.server import ModelApi
from planfirst.models.failures import FATAL, Failure
from planfirst.models.ledger import Ledger, NoLedger, ReplyCache
from planfirst.models.limits import Budget, Pace
from planfirst.models.model import MODEST_CAP, Model
from planfirst.models.prices import billed, context_window
from planfirst.models.quirks import ServerQuirks
from planfirst.models.reserving import billing_learnt, most_cost, overrun_warning
from planfirst.models.tokens import most_input_tokens

FIRST_BACKOFF = 0.5  # seconds; it doubles with each attempt
LONGEST_BACKOFF = 60.0
LONGEST_WAIT = 300.0  # a server that asks for a longer one stops the run
FAILED_CALLS_IN_A_ROW = 20  # the endpoint is down, and going on would only fill the run with errors
TRIES_AT_A_STRANGE_SERVER = 3

_CHECK_URL = "Check the base URL, which usually ends in /v1."
_FIXES = {"temperature": "add :temperature=default to the model's name", "max_tokens": "lower --max-tokens"}


@dataclass(slots=True)
class _Call:
    request: Request
    adapter: Adapter
    key: str | None
    on_line: LineListener | None
    has_streamed: bool = False
    has_overflowed: bool = False  # so its cap is its own
    rejection: Failure | None = None  # the last one before any guess
    guesses: Iterator[ServerQuirks] | None = None

    def pass_line(self, line: str, seconds: float) -> None:
        self.has_streamed = True
        if self.on_line:
            self.on_line(line, seconds)


class ModelClient:
    """Calls one model through its API. A run adds limits that all its clients share, a cache and a ledger."""

    def __init__(
        self,
        model: Model,
        api: ModelApi,
        *,
        retries: int = 6,
        budget: Budget | None = None,
        pace: Pace | None = None,
        slots: AbstractAsyncContextManager[object] | None = None,
        cache: ReplyCache | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self.model = model
        self.in_flight: set[asyncio.Task[Any] | None] = set()  # the tasks whose requests are being paid for
        self._api = api
        self._retries = retries
        self._budget = budget or Budget()
        self._pace = pace or Pace()
        self._slots = slots or nullcontext()
        self._cache = cache
        self._ledger = ledger or NoLedger()
        cap = model.sampling.max_tokens
        self.quirks = self._ledger.quirks(model.spec) or ServerQuirks(cap, cap, api.address.cap_field)
        self._failed_in_a_row = 0
        self._first_call = asyncio.Lock()
        self._closed = False

    async def complete(self, request: Request, *, key: str | None = None, on_line: LineListener | None = None) -> Reply:
        """With a cache and a key, the reply is stored before anyone sees it, and is never paid for twice.

        Raises `EpisodeEnded` if this prompt is at fault, `ModelError` if the retries ran out,
        and `RunStopped` if no call can succeed.
        """
        call = _Call(request, Adapter(self.model, request), key, on_line)
        if self._cache is not None and key:
            return await self._cache.reply(key, lambda: self._send(call))
        return await self._send(call)

    def close(self) -> None:
        """Retry nothing from now on."""
        self._closed = True

    async def _send(self, call: _Call) -> Reply:
        # Under a budget the first call goes alone, since only its reply shows how the server bills.
        if self._budget.is_set and not self.quirks.accepted:
            async with self._first_call:
                if not self.quirks.accepted:
                    return await self._send_adapting(call)
        return await self._send_adapting(call)

    async def _send_adapting(self, call: _Call) -> Reply:
        known = quirks = self.quirks
        while True:
            try:
                return await self._send_retrying(call, quirks)
            except Failure as failure:
                if failure.reason is Reason.CONTEXT_OVERFLOW:
                    # Some servers count the room kept for the reply: ask for less, in this call alone.
                    smaller = with_smaller_cap(quirks, str(failure)) or call.adapter.with_modest_cap(quirks)
                    if smaller is None:
                        raise _ending("context_overflow", failure) from None
                    quirks, call.has_overflowed = smaller, True
                elif call.has_streamed:
                    raise self._give_up(failure) from None
                elif self.quirks != known:  # another call has adapted meanwhile
                    quirks = known = self.quirks
                    call.guesses = None
                else:
                    quirks = self._adapted(call, quirks, failure)
                    self._check_fair(call, quirks)

    def _adapted(self, call: _Call, quirks: ServerQuirks, rejection: Failure) -> ServerQuirks:
        """What to try next. Raises if nothing is left to try."""
        adapter, error = call.adapter, str(rejection)
        if adapted := adapter.with_missing_reasoning(quirks, error):
            return adapted
        if adapted := adapter.with_smaller_default_cap(quirks, rejection):
            return adapted
        if rejection.reason is Reason.OVER_TOKEN_LIMIT:
            raise self._stop(rejection) from None
        if call.guesses is None and adapter.options(quirks) in self.quirks.accepted:  # so the prompt is the cause
            if call.request.forwarded:  # the agent wrote it, and may recover
                raise _ending("agent_error", rejection, f"The server rejected its request: {rejection}") from None
            raise self._give_up(rejection) from None
        call.rejection = rejection if call.guesses is None else call.rejection
        if adapted := adapter.without_what_is_named(quirks, error):
            return adapted
        hint = adapter.hint_if_final(error)
        if call.request.forwarded and (hint or own_setting_named(call.request.forwarded.body, error)):
            raise self._for_the_agent(rejection, hint or "") from None
        if hint:
            raise self._refused(rejection, hint) from None
        fair = (guess for guess in adapter.guesses(quirks) if not self._unfair_change(call, guess))
        call.guesses = call.guesses or fair
        if adapted := next(call.guesses, None):
            return adapted
        if call.request.forwarded:
            raise self._for_the_agent(call.rejection or rejection, rejection.hint) from None
        raise self._stop(call.rejection or rejection) from None

    def _for_the_agent(self, rejection: Failure, hint: str) -> EpisodeEnded:
        """An agent chose these settings itself, and may try others."""
        ended = _ending("agent_error", rejection, str(self._refused(rejection, hint)).strip())
        ended.reason = Reason.SETTING_REFUSED
        return ended

    def _unfair_change(self, call: _Call, quirks: ServerQuirks) -> str | None:
        if call.has_overflowed or (self.model.has_default_cap and (quirks.cap or 0) >= MODEST_CAP):
            quirks = replace(quirks, cap=self.quirks.cap)
        return unfair_change(self.quirks, quirks)

    def _check_fair(self, call: _Call, quirks: ServerQuirks) -> None:
        if name := self._unfair_change(call, quirks):
            fix = _FIXES.get(name, "leave out the agent whose calls are refused")
            hint = f"Earlier calls had this `{name}`, so changing it now would treat agents differently: {fix}."
            raise self._refused(call.rejection, hint) from None

    async def _send_retrying(self, call: _Call, quirks: ServerQuirks) -> Reply:
        """Raises a `Failure` only if a changed request might succeed."""
        attempt = 0
        while True:
            try:
                async with self._slots:
                    return await self._send_once(call, quirks)
            except Failure as failure:
                self._raise_unless_transient(failure)
                if failure.is_not_an_api and not self.quirks.accepted and attempt >= TRIES_AT_A_STRANGE_SERVER - 1:
                    raise self._stop(failure, f" No call has succeeded. {_CHECK_URL}") from None
                wait = failure.retry_after
                if wait is None:
                    wait = min(FIRST_BACKOFF * 2**attempt * random.uniform(0.75, 1.25), LONGEST_BACKOFF)
                if failure.reason is Reason.RATE_LIMIT:
                    self._pace.pause(wait)
                # Steps have already started on the lines of a broken stream, so it cannot begin again.
                if attempt >= self._retries or call.has_streamed:
                    raise self._give_up(failure) from None
            attempt += 1
            await asyncio.sleep(wait)

    def _raise_unless_transient(self, failure: Failure) -> None:
        if self._closed:
            raise RunStopped(Reason.CLOSED) from None
        if failure.reason is Reason.CONTENT_FILTER:
            raise _ending("refused", failure) from None
        if failure.reason in (Reason.REJECTED, Reason.CONTEXT_OVERFLOW, Reason.OVER_TOKEN_LIMIT):
            raise failure
        is_a_proxys_slip = failure.is_not_an_api and bool(self.quirks.accepted)  # the same address has worked
        if (failure.reason in FATAL and not is_a_proxys_slip) or (failure.retry_after or 0) > LONGEST_WAIT:
            raise self._stop(failure) from None

    async def _send_once(self, call: _Call, quirks: ServerQuirks) -> Reply:
        most_input = seen_input = most_input_tokens(call.request)
        why_so_much = ""
        if (forwarded := call.request.forwarded) and forwarded.unseen_tokens is None:
            most_input = context_window(self.model.spec)
            why_so_much = f", since it names input of unknown size, such as a file, of up to {most_input:,} tokens"
        elif forwarded:
            most_input += forwarded.unseen_tokens or 0
        reserved, cap = await self._reserve(call.request, most_input, quirks.cap, why_so_much)
        spent = 0.0
        try:
            likely_output = min(cap or 0, MODEST_CAP) if self.model.has_default_cap else cap or 0
            use = await self._pace.admit(seen_input + likely_output)
            attempt = self._ledger.begin_attempt(self.model.spec, reserved)
            spent = reserved or 0  # until the server says otherwise
            self.in_flight.add(asyncio.current_task())
            try:
                on_line = call.pass_line if call.on_line else None
                reply = await self._api.send(call.request, replace(quirks, cap=cap), on_line)
            except Failure as failure:
                if failure.usage:
                    spent = self._settle(attempt, failure.usage, most_input, cap)
                elif not failure.possibly_billed:
                    spent = 0
                    self._ledger.drop_attempt(attempt)
                    self._pace.correct(use, 0)
                raise
            self._pace.correct(use, reply.usage.input + reply.usage.output)
            if cap != quirks.cap and reply.reached_the_runs_cap:  # the budget cut it short, so it may not be scored
                spent = self._settle(attempt, reply.usage, most_input, cap)
                message = f"The budget is used up: it left room for {cap:,} tokens, and a reply needed more."
                raise RunStopped(Reason.BUDGET, f"{message} Raise --budget.")
            # While this call was out, another may have settled the model's settings otherwise.
            is_stale = is_outdated(quirks, call.adapter.options(quirks), self.quirks)
            with self._ledger.transaction():
                spent = self._settle(attempt, reply.usage, most_input, cap)
                if not (is_stale or self._unfair_change(call, quirks)):
                    self._keep(call, quirks, reply)
                    return reply
            if not is_stale:
                self._check_fair(call, quirks)
            raise Failure(Reason.REJECTED, "The model's settings were adapted while this call was under way.")
        finally:
            self.in_flight.discard(asyncio.current_task())
            self._budget.settle(reserved or 0, spent)

    async def _reserve(
        self, request: Request, most_input: int, cap: int | None, why_so_much: str
    ) -> tuple[float | None, int | None]:
        """The dollars, and the cap that they cover. A default cap is lowered if the budget cannot hold it."""
        try:
            return await self._budget.reserve(lambda: self._most_cost(request, most_input, cap), why_so_much), cap
        except RunStopped:
            if (smaller := self.model.smaller_default_cap(cap)) is None:
                raise
        return await self._reserve(request, most_input, smaller, why_so_much)

    def _most_cost(self, request: Request, most_input: int, cap: int | None) -> float | None:
        asked = request.forwarded.body if request.forwarded else ""
        for_an_hour = '"ttl": "1h"' in asked or "1h" in str(self.model.sampling.extra_body)
        dollars = most_cost(self.model, self.quirks, most_input, cap, caches_for_an_hour=for_an_hour)
        if dollars is None and self._budget.is_set:
            message = f"{self.model.spec} accepts no output cap, so no budget can hold. Run without --budget."
            raise RunStopped(Reason.NO_OUTPUT_CAP, message)
        return dollars

    def _settle(self, attempt: int, usage: Usage, most_input: int, cap: int | None) -> float:
        dollars = billed(usage, self.model.price)
        self._ledger.settle_attempt(attempt, usage, dollars)
        if learnt := billing_learnt(self.model, self.quirks, usage, most_input, cap):
            if learnt.longest_overrun and not self.quirks.longest_overrun:
                warnings.warn(overrun_warning(self.model.spec, learnt), stacklevel=1)
            self._remember(learnt)
        return dollars or 0

    def _keep(self, call: _Call, worked: ServerQuirks, reply: Reply) -> None:
        """Store the reply, and keep what made this call succeed for every later one."""
        if self._cache is not None and call.key:
            self._cache.save_reply(call.key, reply)
        self._failed_in_a_row = 0
        known, options = self.quirks, call.adapter.options(worked)
        names = [name for name in worked.left_out if name not in known.left_out]
        # A reply that is merely empty is asked for again, but is no reason to change every later call.
        if reply.finish == "stop_in_reasoning" and (reply.reasoning or reply.usage.reasoning):
            names.append("stop")
        # Cut off by a stop string, such reasoning would pass for the reply, and a call that it drafts would be made.
        if reply.reasoning_was_unmarked and "stop" not in (*names, *known.left_out):
            names.append("stop")
        learnt = known.without(*names) if names else known
        if worked.required != known.required:
            learnt = replace(learnt, required=tuple(dict.fromkeys((*known.required, *worked.required))))
        if worked.cap and learnt.cap and worked.cap < learnt.cap and not call.has_overflowed:
            learnt = replace(learnt, cap=worked.cap)
        if learnt != known or options not in known.accepted:
            self._remember(replace(learnt, accepted=tuple(dict.fromkeys((*known.accepted, options)))))

    def _remember(self, quirks: ServerQuirks) -> None:
        self.quirks = quirks
        self._ledger.save_quirks(self.model.spec, quirks)

    def _refused(self, rejection: Failure | None, hint: str) -> RunStopped:
        where = f"{self.model.spec} at {self._api.address.base_url}"
        return RunStopped(Reason.SETTING_REFUSED, f"{where}: {rejection or 'a request was refused.'} {hint}")

    def _give_up(self, failure: Failure) -> ModelError | RunStopped:
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= FAILED_CALLS_IN_A_ROW:
            return self._stop(failure, f" {FAILED_CALLS_IN_A_ROW} calls in a row have failed.")
        return ModelError(failure.reason, f"{failure} {failure.hint}".strip())

    def _stop(self, failure: Failure, more: str = "") -> RunStopped:
        address, hint = self._api.address, failure.hint
        if failure.reason is Reason.BAD_KEY:
            hint = f"Check {address.key_variable}." if address.key else f"No key was sent. Set {address.key_variable}."
        return RunStopped(failure.reason, f"{self.model.spec} at {address.base_url}: {failure}{more} {hint}".strip())


def _ending(status: Status, failure: Failure, detail: str = "") -> EpisodeEnded:
    ended = EpisodeEnded(status, detail or str(failure))
    ended.response = failure.response
    return ended
