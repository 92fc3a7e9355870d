"""`atlas`: multi-hop questions about an invented land, which no model can answer from memory."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Annotated, Literal

from pydantic import Field

from planfirst.errors import InputError
from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.tasks.suites.atlas_world import MOST_TOWNS, Land
from planfirst.tasks.suites.published import pooled
from planfirst.tools.corpus import Source

Kind = Literal["chain", "comparison", "wide", "arithmetic", "ambiguous"]

DEMO_SIZE = 4
# Half are chains, which keeps the mix within the embedded model's reach.
DEFAULT_MIX: tuple[Kind, ...] = ("chain", "arithmetic", "chain", "comparison", "chain", "ambiguous", "chain", "wide")


@dataclass(frozen=True)
class Question:
    text: str
    answers: tuple[str, ...]
    gold_calls: list[tuple[str, str]]


@dataclass(frozen=True)
class Asker:
    land: Land
    random: Random
    hops: int
    width: int

    def chain(self) -> Question:
        """Each page names the next: a town its mayor, a mayor a birthplace."""
        name = subject = self.random.choice(self.land.plain_towns).name
        calls = [("Search", name)]
        for _ in range(self.hops - 1):
            if name in self.land.towns:
                name, subject = self.land.towns[name].mayor, f"the mayor of {subject}"
            else:
                name, subject = self.land.people[name].birthplace, f"the birthplace of {subject}"
            calls.append(("Search", name))
        if name in self.land.towns:
            return self._about_town(name, subject, calls)
        person = self.land.people[name]
        if self.random.random() < 0.5:
            return Question(f"In which year was {subject} born?", (str(person.born),), calls)
        return Question(f"What is the birthplace of {subject}?", (person.birthplace,), calls)

    def comparison(self) -> Question:
        first, second = self.random.sample(self.land.plain_towns, 2)
        if first.founded == second.founded:
            return self.comparison()
        text = f"Which town was founded earlier, {first.name} or {second.name}?"
        older = min(first, second, key=lambda town: town.founded)
        return Question(text, (older.name,), [("Search", first.name), ("Search", second.name)])

    def wide(self) -> Question:
        """Independent pages, of which one holds the answer."""
        towns = self.random.sample(self.land.plain_towns, self.width)
        wanted = self.random.choice(towns)
        if sum(town.export == wanted.export for town in towns) > 1:
            return self.wide()
        names = [town.name for town in towns]
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        text = f"Of {listed}, one exports {wanted.export}. Who is its mayor?"
        return Question(text, (wanted.mayor,), [("Search", name) for name in names])

    def arithmetic(self) -> Question:
        first, second = self.random.sample(self.land.plain_towns, 2)
        calls = [
            ("Search", first.name),
            ("Search", second.name),
            ("Calculator", f"{first.bridges} + {second.bridges}"),
        ]
        text = f"How many bridges do {first.name} and {second.name} have together?"
        return Question(text, (str(first.bridges + second.bridges),), calls)

    def ambiguous(self) -> Question:
        """The name opens a list of namesakes; which to read next depends on what the list says."""
        name = self.random.choice(list(self.land.namesakes))
        town = self.random.choice(self.land.namesakes[name])
        return self._about_town(
            town.name, f"the {town.setting} called {name}", [("Search", name), ("Search", town.name)]
        )

    def _about_town(self, name: str, subject: str, calls: list[tuple[str, str]]) -> Question:
        town = self.land.towns[name]
        rivers = (town.river, f"river {town.river}", f"{town.river} river")
        text, answers = self.random.choice(
            [
                (f"In which year was {subject} founded?", (str(town.founded),)),
                (f"On which river does {subject} lie?", rivers),
                (f"Who is the mayor of {subject}?", (town.mayor,)),
            ]
        )
        return Question(text, answers, calls)


def atlas(
    draw: Draw,
    *,
    size: Annotated[int, Field(ge=1, le=200_000)] | None = None,
    hops: tuple[Annotated[int, Field(ge=1, le=8)], ...] = (2,),
    width: tuple[Annotated[int, Field(ge=1, le=16)], ...] = (3,),
    kinds: tuple[Kind, ...] = DEFAULT_MIX,
    towns: Annotated[int, Field(ge=40, le=MOST_TOWNS)] = 1000,
) -> Suite:
    """Questions about an invented land. Nothing is downloaded. Its size is --limit, or 4.

    A larger size keeps the questions of a smaller one. The column `gold_calls` is the number of calls that a task
    needs, and a loop may take twice as many steps, plus two.

    - `kinds`: a `chain`'s pages each name the next. Those of a `comparison` or a `wide` question can be fetched at
      once. An `ambiguous` title opens a list of namesakes, which suits a loop. Half of the comparisons can be guessed.
    - `hops`, `width`: the pages in a chain, up to 8, and in a wide question, up to 16. With `1+2+4` they take turns.
    """
    land, corpus = _land_and_corpus(draw.seed, towns)
    random, turns = Random(f"atlas questions {draw.seed}"), Counter[Kind]()
    size = size or draw.limit or DEMO_SIZE
    tasks: dict[str, Task] = {}
    live: list[Kind] = list(kinds)
    while len(tasks) < size:
        if not live:
            raise InputError(f"atlas has only {len(tasks)} such questions. Lower its size, or raise towns=.")
        kind = live[len(tasks) % len(live)]
        asker = Asker(land, random, hops[turns[kind] % len(hops)], width[turns[kind] % len(width)])
        ask: Callable[[], Question] = getattr(asker, kind)
        question = next((q for _ in range(200) if (q := ask()).text not in tasks), None)
        if question is None:  # a very large suite uses up the kinds that have few questions
            live = [other for other in live if other != kind]
            continue
        turns[kind] += 1
        calls = len(question.gold_calls)
        tasks[question.text] = Task(
            f"atlas-{len(tasks) + 1}",
            question.text,
            question.answers,
            {"kind": kind, "gold_calls": str(calls)},
            max_steps=2 * calls + 2,
            private={"gold_calls": [list(call) for call in question.gold_calls]},
        )
    return Suite(
        list(tasks.values()),
        examples=built_in_examples("atlas"),
        corpus=corpus,
        tools=("calculator",),
        shuffled=True,
    )


@lru_cache(maxsize=1)
def _land_and_corpus(seed: int, towns: int) -> tuple[Land, Source]:
    """Making them takes longer than asking the questions, and a program's runs mostly share them."""
    land = Land(seed, towns)
    return land, pooled(land.pages())
