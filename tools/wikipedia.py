"""`Search` and `Lookup` on live Wikipedia, through the MediaWiki API."""

import asyncio
import os
import re
import time
import warnings
from dataclasses import replace
from importlib.metadata import version
from typing import Annotated, Any

from asyncio_throttle import Throttler
from pydantic import Field

from planfirst.errors import InputError, Reason, RunStopped, ToolError
from planfirst.tools.corpus import Page, split_sentences
from planfirst.tools.search import LOOKUP, SIMILAR_TITLES, missed, opened, opened_instead, search_tool
from planfirst.toolspec import Arguments, Result, Tool
from planfirst.util.downloads import offline
from planfirst.util.stopwatch import off_the_clock
from planfirst.util.waits import MINUTE, retry_after

MOST_OPTIONS = 15
ANONYMOUS_RPM = 10  # what Wikipedia allows a client that gives no address
FIRST_WAIT = 5.0  # seconds, after a 429 that names none; it doubles with each try
LONGEST_WAIT = 300.0
TRIES = 5

_ADDRESS = re.compile(r"[^@\s]@[\w-]+\.\w|https?://[\w-]+\.\w")


def wikipedia(
    *,
    contact: str | None = None,
    language: Annotated[str, Field(pattern=r"^[a-z-]+$")] = "en",
    url: str | None = None,
    strict: bool = False,
    rpm: Annotated[int, Field(ge=1)] = 60,
) -> list[Tool]:
    """Search and Lookup on live Wikipedia, or the MediaWiki at url=. It needs your email address as contact=.

    `PLANFIRST_CONTACT` gives it too. Without an address or a URL, Wikipedia allows 10 requests a minute, and a search
    makes up to three. A pause that it asks for is not latency. An outage is a failure, and never "no such page".
    """
    contact = contact or os.environ.get("PLANFIRST_CONTACT")
    if not (contact and contact.isascii() and contact.isprintable()):
        raise InputError(
            "Wikipedia refuses clients that do not say whose they are. Add --tools wikipedia:contact=YOUR_EMAIL "
            "or set PLANFIRST_CONTACT; or give --corpus to search pages of your own."
        )
    if url is None and offline():
        raise InputError("PLANFIRST_OFFLINE forbids live Wikipedia. Unset it, or give --corpus.")
    if not _ADDRESS.search(contact) and rpm > ANONYMOUS_RPM:
        rpm = ANONYMOUS_RPM
        warnings.warn(
            f"contact={contact} is no email address or URL, so Wikipedia allows only {rpm} requests a minute.",
            stacklevel=1,
        )
    url = url or f"https://{language}.wikipedia.org/w/api.php"
    wiki = _Wiki(url, f"planfirst/{version('planfirst')} ({contact})", rpm)

    async def run(arguments: Arguments) -> Result:
        query = arguments["query"].strip()[:255]
        # A bar would ask for several titles at once.
        if query and "|" not in query and (page := await wiki.page(query)):
            return opened(page)
        titles = await wiki.titles(query) if query else []
        if titles and not strict and (page := await wiki.page(titles[0])):
            return opened_instead(page, 0, titles[1:])
        return missed(query, titles)

    return [replace(search_tool(run), rpm=rpm, version=wiki.url), LOOKUP]


class _Wiki:
    def __init__(self, url: str, user_agent: str, rpm: int) -> None:
        self.url = url
        self._headers = {"User-Agent": user_agent}
        self._requests = Throttler(rpm, period=MINUTE, retry_interval=0.02)
        self._turn = asyncio.Lock()  # whoever holds it while waiting makes every request wait

    async def page(self, title: str) -> Page | None:
        found = await self._query(
            titles=title, prop="extracts|pageprops", explaintext=1, ppprop="disambiguation", redirects=1
        )
        page: dict[str, Any] = next(iter(found.get("pages", ())), {})
        if not (text := re.sub(r"(?m)^=+ .* =+$", "", page.get("extract") or "").strip()):
            return None
        if "disambiguation" not in page.get("pageprops", {}):
            return Page(page["title"], split_sentences(text))
        options = [line.strip() for line in text.split("\n") if line.strip() and not line.rstrip().endswith(":")]
        return Page(
            page["title"], (f"{page['title']} may mean: {'; '.join(options[:MOST_OPTIONS])}.", *options[MOST_OPTIONS:])
        )

    async def titles(self, query: str) -> list[str]:
        found = await self._query(list="search", srsearch=query, srlimit=SIMILAR_TITLES, srprop="")
        return [hit["title"] for hit in found.get("search", ())]

    async def _query(self, **fields: str | int) -> dict[str, Any]:
        """Being told to wait is no failure of the tool, and no part of its latency."""
        fields |= {"action": "query", "format": "json", "formatversion": 2}
        wait = 0.0
        for attempt in range(TRIES):
            with off_the_clock():
                await self._wait_for_turn(wait)
            try:
                return await self._request(fields)
            except _TooMany as refusal:
                wait = FIRST_WAIT * 2**attempt if refusal.wait is None else refusal.wait
                if wait > LONGEST_WAIT:
                    break
        raise RunStopped(Reason.TOOL_UNAVAILABLE, "Wikipedia keeps answering HTTP 429. Wait, or lower :rpm=.")

    async def _wait_for_turn(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        async with self._turn:
            await asyncio.sleep(until - time.monotonic())
            await self._requests.acquire()

    async def _request(self, fields: dict[str, str | int]) -> dict[str, Any]:
        import aiohttp

        async with (
            aiohttp.ClientSession(headers=self._headers, trust_env=True) as session,
            session.get(self.url, params=fields) as response,
        ):
            wait = retry_after(response.headers)
            if response.status == 429 or (response.status == 503 and wait is not None):
                raise _TooMany(wait)
            # An outage must be an error: read as "no such page", it would be pinned for the whole run.
            if response.status != 200 or response.content_type != "application/json":
                raise ToolError(f"Wikipedia answered HTTP {response.status} ({response.content_type}).")
            body = await response.json()
        if "error" in body:
            raise ToolError(f"Wikipedia answered: {body['error'].get('info')}")
        return dict(body.get("query", {}))


class _TooMany(Exception):
    def __init__(self, wait: float | None) -> None:
        self.wait = wait
