"""`Search` opens a page, and `Lookup` reads on in it, as in the ReAct paper."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from planfirst.task_input import Example, ExampleStep
from planfirst.tools.corpus import Corpus, Page
from planfirst.toolspec import Arguments, PageState, Result, Tool, text_schema
from planfirst.util.text import fold
from planfirst.util.threads import in_thread

SIMILAR_TITLES = 5

_EXAMPLES = (
    Example(
        "When does the Alder Street depot open?",
        (
            ExampleStep(
                "Search for the depot's hours.",
                "Search",
                "Alder Street depot opening hours",
                "[Depots] The Alder Street depot opens at 7:30 and closes at 18:00.",
                "The depot opens at 7:30.",
            ),
        ),
        "7:30",
    ),
    Example(
        "Who looks after the seed library?",
        (
            ExampleStep(
                "Search for the seed library.",
                "Search",
                "seed library",
                "[Gardens] The seed library holds 300 kinds. Noor Havili looks after it.",
                "Noor Havili looks after the seed library.",
            ),
        ),
        "Noor Havili",
    ),
)


def search(corpus: Corpus, *, strict: bool = False) -> list[Tool]:
    """Search and Lookup over the corpus. With strict=true, a miss only lists titles, as in the paper.

    `Search` gives the first five sentences of the page with that title, or else the best passage by BM25 and the titles
    of other matches. `Lookup` gives the next sentence of the open page that holds a text. In a plan, that page is the
    nearest `Search` above.
    """

    def find(query: str) -> Result:
        if page := corpus.titled(query):
            return opened(page)
        hits = corpus.ranked(query, SIMILAR_TITLES)
        titles = [page.title for page, _ in hits]
        return missed(query, titles) if strict or not hits else opened_instead(*hits[0], titles[1:])

    async def run(arguments: Arguments) -> Result:
        return await in_thread(lambda: find(arguments["query"]))

    def decoy(real: Result, pick: float) -> Result:
        pages = (corpus.numbered(int(pick * corpus.size) + offset) for offset in range(2))
        return opened(next((page for page in pages if page.title != real.resource), Page("", ())))

    return [replace(search_tool(run), decoy=decoy), LOOKUP]


def search_tool(run: Callable[[Arguments], Awaitable[Result]]) -> Tool:
    description = "Opens the page with that title, or the one that matches best."
    return Tool("Search", description, text_schema("query"), run, "read_only", opens_page=True, examples=_EXAMPLES)


def opened(page: Page, first: int = 0) -> Result:
    return Result(" ".join(page.passage(first)), page.title, page.sentences)


def opened_instead(page: Page, first: int, others: Sequence[str]) -> Result:
    """A plan cannot react to a bare list of titles, so a miss opens the best match."""
    result = opened(page, first)
    more = f" (Other pages: {'; '.join(others)})" if others else ""
    return replace(result, text=f"[{page.title}] {result.text}{more}")


def missed(query: str, titles: Sequence[str]) -> Result:
    similar = f" Similar titles: {'; '.join(titles)}." if titles else ""
    return Result(f"No page is called {query}.{similar}")


async def _lookup(arguments: Arguments, page: PageState) -> Result:
    if page.sentences is None:
        return Result("No page is open. Search first.")
    wanted = fold(arguments["text"])
    matches = [sentence for sentence in page.sentences if wanted in fold(sentence)]
    read = page.matches_read.get(wanted, 0)
    if read >= len(matches):
        return Result("No more results.")
    page.matches_read[wanted] = read + 1
    return Result(f"(Result {read + 1} of {len(matches)}) {matches[read]}")


LOOKUP = Tool(
    "Lookup",
    "Gives the next sentence that holds that text, on the page that Search last opened.",
    text_schema("text"),
    _lookup,
    needs="page",
)
