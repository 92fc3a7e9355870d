"""A script makes the writes that CPython would make, in its order, or is refused before any."""

import ast
import asyncio
import inspect
from contextlib import suppress
from textwrap import dedent

import pytest

import planfirst
from planfirst.executors.calls import Caller
from planfirst.executors.python.interpreter import Interpreter
from tests.scripted import ScriptedServer

CARDS = "cards = ['a', 'b', 'c', 'd']\n"

SAME = [
    "[charge(id) for id in cards]",
    "{type: charge(type) for _, type in enumerate(cards) if type != 'b'}",
    "[charge(input + str(max)) for input in cards for max in (len(input), min(2, 3))]",
    "any(map(charge, cards))",
    "all(map(charge, ['b', 'a', 'c']))",
    "any(charge(card) for card in cards)",
    "next(filter(charge, cards))",
    "next((card for card in cards if charge(card)), None)",
    "any(map(lambda card, times: charge(card * times), cards, [2, 1, 1]))",
    "any(charge(card + end) for card in cards for end in ['x', '', 'y'])",
    "any(done for done in (charge(card) for card in cards))",
    "any(map(bool, map(charge, cards)))",
    "any([charge(card) for card in cards])",
    "list(map(charge, cards))",
    "print(*(charge(card) for card in cards))",
    "sum(charge(card) for card in cards)",
    "sum(note(card) for card in cards)",
    "', '.join(note(card) for card in cards)",
    "sorted(cards, key=charge)",
    "max('b', 'a', key=charge)",
    "{note(card): charge(card) for card in cards}",
    "[(note(card), charge(card)) for card in cards if get_limit(card) > 1]",
    "[1 / done for done in (charge(card) for card in cards)]",
    "charge('a') or charge('b') or charge('c')",
    "for done in (charge(card) for card in cards):\n  if done:\n    break",
    "for done in map(charge, cards):\n  note(str(done))\n  if done:\n    break\nelse:\n  note('none')",
    "for place, done in enumerate(map(charge, cards), start=1):\n  if place == 2:\n    break",
    "for card, done in zip(cards[:2], (charge(card) for card in cards)):\n  note(card)",
    "for place, card in enumerate(cards):\n  note(card)\n  cards.remove(card)",
    "for letter in 'ab':\n  charge(letter)",
    "seen = set()\nfor card in (card for card in cards * 2 if card not in seen):\n  seen.add(card)\n  charge(card)",
    "seen = []\nnew = (c for c in cards * 2 if c not in seen)\nfor c in new:\n  seen.append(note(c) and c)",
    "for card in (card for card in cards * 2 if not get_charges(card)):\n  charge(card)",
    "once = (card for card in cards)\nfor _ in [1, 2]:\n  for card in once:\n    charge(card)",
    "rest = iter(cards)\nnext(card for card in rest if get_limit(card) > 1)\n[charge(card) for card in rest]",
    "import itertools\nnote(next(str(n) for n in itertools.count() if get_limit('a') < n))",
    "if any(get_limit(card) for card in ['a', 'unknown']):\n  charge('a')",
    "if all([get_limit(card) for card in ['a', 'unknown']]):\n  charge('a')",
    "total = 0\nfor amount in [total := total + get_limit(card) for card in cards]:\n  note(str(amount))",
    "def pay(card):\n  return charge(card)\nany(pay(card) for card in cards)",
    "def first(action, items):\n  return any(action(item) for item in items)\nfirst(charge, cards)",
    "def each(action):\n  return [action(str(get_limit(card))) + 1 for card in cards]\neach(note)",
    "actions = {'pay': charge}\nany(actions['pay'](card) for card in cards)",
    "import functools\npay = functools.partial(charge)\nany(map(pay, cards))",
    "def pay(cards):\n  return bool(cards) and (charge(cards[0]) or pay(cards[1:]))\npay(cards)",
    """
    class Till:
      def pay(self, card):
        return charge(card)
    any(Till().pay(card) for card in cards)
    """,
    """
    order = []
    def look(card):
      if card == 'a':
        get_limit(card)
      order.append(card)
      return get_limit(card)
    [look(card) for card in cards]
    [charge(card) for card in order]
    """,
    "[charge(card) for card in ['a', 'stolen', 'b']]",
    "try:\n  [charge(card) for card in ['a', 'stolen', 'b']]\nexcept ValueError as error:\n  note(str(error))",
    "try:\n  charge('stolen')\nexcept RuntimeError:\n  note('wrong branch')\nfinally:\n  note('always')",
    "try:\n  get_limit('unknown')\nexcept KeyError as error:\n  note(str(error))\nelse:\n  note('known')",
    "for c in ['stolen', *cards]:\n  try:\n    if charge(c):\n      break\n  except Exception:\n    continue",
    "def pay():\n  try:\n    return charge('a')\n  finally:\n    note('after')\npay()\nassert charge('a')\nnote('no')",
    "pairs = zip(cards, cards)\nfor _ in [1, 2]:\n  for card, _ in pairs:\n    charge(card)",
    "def keep(kept, c):\n  kept += [c]\n  return 1\nk = []\nany(keep(k, c) for c in cards)\n[*map(charge, k)]",
    "import sys\ntry:\n  sys.exit()\nexcept Exception:\n  note('caught')\ncharge('a')",
    "try:\n  [charge(card) for card in sorted(['b', 'A'], key=str.lower)]\nexcept Exception:\n  note('caught')",
    "try:\n  None.strip()\nexcept Exception:\n  note('caught')",
    "note = {'id': note('first')}\ncharge(note['id'])",
    "def make():\n  note('made')\n  return charge\nlist(map(make(), cards))",
    "import math\ndef one():\n  n = 0\n  n += math.floor(1.5)\n  return n\nnote(str(max(one() for _ in cards)))",
    "while not charge(cards.pop(0)):\n  note('declined')",
]
REFUSED = [
    "note('first')\ncharges = (charge(card) for card in cards)\nfor done in charges:\n  if done:\n    break",
    "note('first')\nmap(charge, cards)",
    "note('first')\nTrue in (charge(card) for card in cards)",
    "import itertools\nnote('first')\nlist(itertools.islice(map(charge, cards), 1))",
    "import itertools\nnote('first')\nlist(itertools.takewhile(charge, cards))",
    "note('first')\ncards.sort(key=charge)",
    "def charges():\n  for card in cards:\n    yield charge(card)\nnote('first')\nany(charges())",
    "note('first')\nany((last := card) == 'b' for card in cards)\ncharge(last)",
    "def pay(new):\n  for card in new:\n    charge(card)\npay(card for card in cards * 2 if not get_charges(card))",
    "note('first')\neval('any(charge(card) for card in cards)')",
    "note('first')\ntry:\n  import sqlite3\nexcept ImportError:\n  charge('a')",
    "note('first')\ntry:\n  charge('stolen')\nexcept (ConnectionError, ValueError):\n  note('second')",
    "new = []\nnew.extend(c for c in cards * 2 if c not in new)\n[charge(c) for c in new]",
    "note('first')\ntry:\n  'a'.format_map({})\nexcept Exception:\n  charge('a')",
    "import json\nnote('first')\ntry:\n  json.JSONEncoder()\nexcept Exception:\n  charge('a')",
    "import re\ntry:\n  re.sub('a', lambda found: 'b', 'a')\nexcept Exception:\n  charge('a')\nnote('last')",
    "note('first')\nclass Declined(Exception):\n  pass\ncharge('a')",
    """
    import asyncio
    async def pay(card):
      charge(card)
      note(card)
    await asyncio.gather(pay('a'), pay('b'))
    """,
]


class Bank:
    def __init__(self):
        self.writes = []

    def charge(self, card: str) -> bool:
        self.writes.append(card)
        if card == "stolen":
            raise ValueError("That card is stolen.")
        return card in ("b", "c")

    def note(self, text: str) -> str:
        self.writes.append(f"note {text}")
        return "Noted."

    def get_limit(self, card: str) -> int:
        return {"a": 1, "b": 2, "c": 3, "d": 4}[card]

    def get_charges(self, card: str) -> int:
        return self.writes.count(card)

    @property
    def tools(self):
        return [self.charge, self.note, self.get_limit, self.get_charges]


def writes_in_cpython(code):
    bank = Bank()
    compiled = compile(code, "script", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    with suppress(Exception, SystemExit):
        if inspect.iscoroutine(rest := eval(compiled, {tool.__name__: tool for tool in bank.tools})):
            asyncio.run(rest)
    return bank.writes


@pytest.fixture(scope="module")
def run():
    """Gives a script's writes, and its error."""
    bank, server = Bank(), ScriptedServer()

    async def run_the_question(episode):
        return (await Interpreter(Caller(episode)).run(episode.question)).error or ""

    def run(code):
        bank.writes = []
        result = agent.run_sync(code)
        assert result.status == "answered", result.detail
        return bank.writes, result.text

    with planfirst.Agent(run_the_question, tools=bank.tools, model="scripted", base_url=server.url) as agent:
        yield run
    server.close()


@pytest.mark.parametrize("script", SAME)
def test_the_writes_are_those_that_cpython_makes(run, script):
    code = CARDS + dedent(script)
    writes, error = run(code)
    assert writes == writes_in_cpython(code), error


@pytest.mark.parametrize("script", REFUSED)
def test_what_cannot_be_run_as_cpython_would_is_refused_before_any_write(run, script):
    code = CARDS + dedent(script)
    writes, error = run(code)
    assert writes_in_cpython(code)
    assert (writes, bool(error)) == ([], True)


@pytest.mark.parametrize(
    "script",
    [
        "def charge(card):\n  return True\ncharge('a')",
        "def Charge(card):\n  print('Charged')\nCharge('a')",
        "charge = lambda card: True\ncharge('a')",
        "charge: object = print\ncharge('a')",
        "def pay():\n  charge, _ = print, 1\n  charge('a')\npay()",
        "def pay(charge=print):\n  charge('a')\npay()",
        "try:\n  charge\nexcept NameError:\n  def charge(card): ...\ncharge('a')",
        "class Api:\n  def charge(self, card): ...\nApi().charge('a')",
    ],
)
def test_no_function_of_the_scripts_own_stands_in_for_a_tool(run, script):
    writes, error = run(script)
    assert (writes, "is a tool, and is there already" in error) == ([], True)


@pytest.mark.parametrize(
    "script",
    [
        "charge = charge('a')\nprint(charge)",
        "def show(charge): ...\nshow([charge for charge in 'x'])\ncharge('a')",
        "def Charge(c):\n  charge(c)\nCharge('a')",
    ],
)
def test_a_variable_or_a_wrapper_may_be_named_after_a_tool(run, script):
    assert run(script) == (["a"], "")
