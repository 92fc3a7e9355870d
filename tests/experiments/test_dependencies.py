"""What a function that was given in Python depends on."""

import sys
from pathlib import Path
from types import ModuleType

import pytest

from planfirst.experiments.setup.dependencies import dependencies


@pytest.fixture
def run_script(monkeypatch, tmp_path):
    """Runs code as the main script, or as a notebook's cell, and gives what its `tool` depends on."""
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.startswith("tests.")]:  # a notebook would have them all hashed
        monkeypatch.delitem(sys.modules, name)
    Path("prices.py").write_text("PRICES = {'tea': 2}")

    def run(source, in_notebook=False):
        file = tmp_path / "script.py"
        file.write_text(source)
        main = ModuleType("__main__")
        if not in_notebook:
            main.__file__ = str(file)
        monkeypatch.setitem(sys.modules, "__main__", main)
        exec(compile(source, file, "exec"), vars(main))
        return dependencies(main.tool, None)

    yield run
    sys.modules.pop("prices", None)


@pytest.mark.parametrize("in_notebook", [False, True])
@pytest.mark.parametrize(
    "source", ["from prices import PRICES\ndef tool(): return PRICES", "def tool():\n import prices\n return prices"]
)
def test_an_imported_module_counts(run_script, source, in_notebook):
    assert "module:prices" in run_script(source, in_notebook)


def test_the_rest_of_the_script_may_change(run_script):
    tool = "def helper(): return 1\ndef tool(limit): return [helper() for _ in range(limit)]\n"
    before = run_script(f"{tool}limit = 1")
    assert list(before) == ["function:helper"]
    assert run_script(f"{tool}limit = 20\ndef other(): ...") == before


def test_a_variable_that_the_function_assigns_is_its_state(run_script):
    source = "calls, STEP = 0, 1\ndef tool():\n global calls\n calls += STEP\n return calls"
    assert list(run_script(source)) == ["value:STEP"]


def test_a_function_in_a_closure_is_followed(run_script):
    source = "def real(): ...\ndef wrap(inner):\n def outer(): return inner()\n return outer\ntool = wrap(real)"
    assert list(run_script(source)) == ["function:real"]


def test_a_lambda_among_other_arguments_is_followed(run_script):
    source = "def helper(): ...\ntool = dict(\n a=1, b=lambda: helper())['b']"
    assert list(run_script(source)) == ["function:helper"]


def test_of_methods_with_one_name_the_subclasses_is_hashed(run_script):
    source = "class Base:\n def run(self): return 0\nclass tool(Base):\n def run(self): return {}"
    assert run_script(source.format(1))["function:run"] != run_script(source.format(22))["function:run"]


def test_a_class_that_is_reloaded_in_place_is_read_again(run_script):
    source = "class Shop:\n price = {}\ndef tool(): return Shop.price"
    before = run_script(source.format(1))
    Path("script.py").write_text(source.format(22))
    assert dependencies(sys.modules["__main__"].tool, None)["function:Shop"] != before["function:Shop"]
