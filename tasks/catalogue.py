"""From a `--tasks` value to a suite."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from planfirst.errors import InputError, unknown
from planfirst.spec import read_options, split_spec
from planfirst.tasks.loaders.own import own_file, own_values
from planfirst.tasks.loaders.own_environment import own_environment
from planfirst.tasks.suite import Draw, Suite
from planfirst.tasks.suites import alfworld, programming, question_sets, webshop
from planfirst.tasks.suites.atlas import atlas
from planfirst.tasks.suites.support import support
from planfirst.tasks.suites.tau_retail import tau_retail
from planfirst.util.user_code import UserCode

SUITES: dict[str, Callable[..., Suite]] = {
    "atlas": atlas,
    "support": support,
    "tau-retail": tau_retail,
    "hotpotqa": question_sets.hotpotqa,
    "musique": question_sets.musique,
    "2wikimultihopqa": question_sets.twowiki,
    "fever": question_sets.fever,
    "triviaqa": question_sets.triviaqa,
    "gsm8k": question_sets.gsm8k,
    "strategyqa": question_sets.strategyqa,
    "sports": question_sets.sports,
    "physics": question_sets.physics,
    "sotu": question_sets.sotu,
    "parallelqa": question_sets.parallelqa,
    "alfworld": alfworld.alfworld,
    "webshop": webshop.webshop,
    "humaneval": programming.humaneval,
    "mbpp": programming.mbpp,
    "code": programming.code,
}


def is_own_environment(spec: object) -> bool:
    return bool(re.search(r"\.py(:\w+)?$", spec)) if isinstance(spec, str) else isinstance(spec, type)


def load_suite(spec: object, draw: Draw, code: UserCode | None = None) -> Suite:
    name, options = split_spec(spec) if isinstance(spec, str) else ("tasks", {})
    if isinstance(spec, Suite):
        suite = spec
    elif is_own_environment(spec):
        suite = own_environment((code or UserCode()).function(name) if isinstance(spec, str) else spec)
    elif not isinstance(spec, str):
        suite = own_values(spec)
    elif name in SUITES:
        suite = SUITES[name](draw, **read_options(name, SUITES[name], options))
    elif Path(name).suffix or Path(name).exists():
        suite = own_file(Path(name).expanduser(), **read_options(name, own_file, options))
    else:
        raise unknown("suite", name, SUITES, "Or give the path of a file of questions.")
    if not suite.tasks:
        raise InputError(f"{name} holds no task. Give a header, and at least one question below it.")
    id, times = Counter(task.id for task in suite.tasks).most_common(1)[0]
    if times > 1:
        raise InputError(f"{name} has {times} tasks with the id {id!r}. Give each its own.")
    return suite
