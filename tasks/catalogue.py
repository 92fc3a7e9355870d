"""From a `--tasks` value to a suite."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from planfirst.errors import InputError, unknown
from planfirst.spec import read_options, split_spec
from planfirst.tasks.atlas import atlas
from planfirst.tasks.hotpotqa import hotpotqa
from planfirst.tasks.own import own_tasks
from planfirst.tasks.suite import Draw, Suite

SUITES: dict[str, Callable[..., Suite]] = {
    "atlas": atlas,
    "hotpotqa": hotpotqa,
}


def load_suite(spec: str, draw: Draw) -> Suite:
    name, options = split_spec(spec)
    if name in SUITES:
        suite = SUITES[name](draw, **read_options(name, SUITES[name], options))
    elif Path(name).suffix or Path(name).exists():
        suite = own_tasks(Path(name).expanduser())
    else:
        raise unknown("suite", name, SUITES, "Or give the path of a file of questions.")
    if not suite.tasks:
        raise InputError(f"{name} holds no task. Give a file with at least one question.")
    id, times = Counter(task.id for task in suite.tasks).most_common(1)[0]
    if times > 1:
        raise InputError(f"{name} has {times} tasks with the id {id!r}. Give each its own.")
    return suite
