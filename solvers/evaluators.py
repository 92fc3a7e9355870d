"""Reflexion's evaluators: has this trial succeeded?"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.language.abstention import gives_up
from planfirst.messages import Request, say
from planfirst.solvers.review import approves, transcript
from planfirst.tools.languages import LANGUAGES
from planfirst.tools.sandbox import RAN_TO_THE_END, RUN
from planfirst.trace import Event, ToolCall
from planfirst.util.text import plural

Evaluator = Literal["model", "heuristic", "gold", "tests"]

MOST_REPEATS = 3
MOST_ACTIONS = 30
MOST_TESTS = 6


@dataclass
class Attempt:
    answer: str
    events: list[Event]
    ending: EpisodeEnded | None  # None if it returned an answer

    @property
    def work(self) -> str:
        return transcript(self.events)


Passes = Callable[[Attempt], Awaitable[bool]]


def by_model(episode: Episode) -> Passes:
    async def passes(attempt: Attempt) -> bool:
        return bool(attempt.answer) and await approves(episode, attempt.work, attempt.answer)

    return passes


def by_heuristic(episode: Episode) -> Passes:
    """In an environment, a trial passes only by reaching the end."""

    async def passes(attempt: Attempt) -> bool:
        if episode.in_environment:
            return attempt.ending is not None and attempt.ending.status == "answered"
        return not (is_stuck(attempt.events) or attempt.ending or gives_up(attempt.answer, as_status=True))

    return passes


def is_stuck(events: Sequence[Event]) -> bool:
    calls = Counter((event.tool, event.input, event.text) for event in events if isinstance(event, ToolCall))
    return max(calls.values(), default=0) > MOST_REPEATS or calls.total() > MOST_ACTIONS


def by_tests(episode: Episode) -> Passes:
    """The model writes them once, from the task alone."""
    stub, tests = episode.stub, None
    assert stub is not None
    language = LANGUAGES[stub.language]

    async def passes(attempt: Attempt) -> bool:
        nonlocal tests
        if tests is None:
            request = episode.render("tests.request", most=MOST_TESTS, form=language.assertion_form(stub.name))
            system = say("system", instructions=episode.render("tests.system"))
            messages = (system, say("user", question=episode.question, instructions=request))
            tests = language.assertions((await episode.send(Request(messages), "tests")).text, stub.name)[:MOST_TESTS]
        if not tests:  # with no tests, accept the answer
            episode.note("no_tests", "The model wrote no usable test.")
            return bool(attempt.answer)
        result = await episode.call(RUN, language.program(stub, attempt.answer, language.as_tests(tests)))
        attempt.events.append(replace(result, input="the code above, and its tests"))
        passed = result.text.startswith(RAN_TO_THE_END)
        episode.note("tests_passed" if passed else "tests_failed", plural(len(tests), "test"))
        return passed

    return passes


def by_gold(episode: Episode) -> Passes:
    return lambda attempt: episode.ask_oracle(attempt.answer)


EVALUATORS: dict[str, Callable[[Episode], Passes]] = {
    "model": by_model,
    "heuristic": by_heuristic,
    "gold": by_gold,
    "tests": by_tests,
}
