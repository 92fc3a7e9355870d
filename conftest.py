"""Sets the number of workers, and marks the tests that `make test-quick` leaves out."""

import inspect

import pytest

from planfirst.util.machine import cores

# What starts a server, a browser, a model or another process.
SLOW_NAMES = {"ScriptedServer", "ThreadingHTTPServer", "sync_playwright", "model_file"}
SLOW_NAMES |= {"ray", "subprocess", "Forked", "run_forked"}


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a time-out or for another process."""
    return cores() + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is slow if it or any fixture under it names one of those, or if it reads the public data sets."""
    for item in items:
        fixtures = [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]
        names = {
            name for function in (item.function, *fixtures) for name in names_in(inspect.unwrap(function).__code__)
        }
        if names & SLOW_NAMES or "data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def names_in(code):
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from names_in(inner)
