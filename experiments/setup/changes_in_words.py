"""How two runs were set up differently, for `planfirst diff`."""

import re
import warnings
from collections.abc import Iterator
from itertools import zip_longest

from planfirst.experiments.setup.changes import changes_between
from planfirst.experiments.storage.manifest import Aspect, RunManifest
from planfirst.experiments.storage.scorings import SCORING_ASPECTS
from planfirst.util.text import clipped

_SHOWN = 200  # characters


def setup_changes(base: RunManifest, new: RunManifest) -> list[str]:
    with warnings.catch_warnings(record=True, action="always") as doubts:
        changes = changes_between(base.fingerprint, new.fingerprint)
    tools = list(_tools(base, new))
    told = [text for text, aspect in changes.items() if not (tools and aspect is Aspect.TOOLS)]
    return [
        *_grids(base, new),
        *(re.sub(r" \(which `planfirst rescore` can change\)", "", text) for text in told),
        *tools,
        *(str(doubt.message).partition(". ")[0] for doubt in doubts),
        *(
            f"the price of {model} has changed"
            for model, price in new.prices.items()
            if price and base.prices.get(model) not in (None, price)
        ),
        *(
            f"{name} was {base.versions[name]} and is now {now}"
            for name, now in new.versions.items()
            if base.versions.get(name, now) != now
        ),
    ]


def are_scored_alike(base: RunManifest, new: RunManifest) -> bool:
    same_scorers = all(
        base.fingerprint.get(each, {}).get("") == new.fingerprint.get(each, {}).get("") for each in SCORING_ASPECTS
    )
    return same_scorers and base.scoring_rules == new.scoring_rules


def _grids(base: RunManifest, new: RunManifest) -> Iterator[str]:
    for axis in ("agent", "model", "fault"):
        yield from _added_and_removed(axis, base.grid.axis(axis), new.grid.axis(axis))
    if base.grid.repeats != new.grid.repeats and not new.settings.get("gate"):
        yield f"--repeats was {base.grid.repeats} and is now {new.grid.repeats}"


def _tools(base: RunManifest, new: RunManifest) -> Iterator[str]:
    yield from _added_and_removed("tool", base.tools, new.tools)
    for name, now in new.defaults.tools.items():
        if (was := base.defaults.tools.get(name)) is None:
            continue
        if was.description != now.description:
            yield f"the description of the tool {name} has changed, {_from_and_to(was.description, now.description)}"
        before, after = (" ".join([text.usage, text.parameters, text.result]) for text in (was, now))
        if before != after:
            yield f"the parameters or the result of the tool {name} have changed, {_from_and_to(before, after)}"


def _from_and_to(was: str, now: str) -> str:
    """A long text is shown from just before the first difference."""
    pairs = enumerate(zip_longest(was, now))
    first_difference = next(place for place, (old, new) in pairs if old != new)
    start = max(0, first_difference - _SHOWN // 4) if max(len(was), len(now)) > _SHOWN else 0
    old, new = ("…" * bool(start) + clipped(" ".join(text[start:].split()), _SHOWN) for text in (was, now))
    return f'from "{old}" to "{new}"'


def _added_and_removed(kind: str, was: list[str], now: list[str]) -> Iterator[str]:
    yield from (f"the {kind} {name} is new" for name in now if name not in was)
    yield from (f"the {kind} {name} is gone" for name in was if name not in now)
